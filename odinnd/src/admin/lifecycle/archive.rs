//! Unpacking a release, which may hold nothing but files and folders beneath its root.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::OpenOptionsExt,
    path::{Component, Path},
};

use flate2::read::GzDecoder;
use odinn_core::error::{Context, Result};
use tar::{Archive, EntryType};

use super::release::untrusted;

const MAX_UNPACKED_BYTES: u64 = 2 << 30;
const MAX_ENTRIES: usize = 10_000;

/// Puts what is in the archive's folder `root` into `to`.
pub fn unpack(archive: &Path, root: &str, to: &Path) -> Result<()> {
    let broken = |error: io::Error| untrusted("the archive cannot be unpacked").about(error);
    let mut archive = Archive::new(GzDecoder::new(
        File::open(archive).context("read the archive")?,
    ));
    let mut bytes: u64 = 0;
    for (count, entry) in archive.entries().map_err(broken)?.enumerate() {
        let mut entry = entry.map_err(broken)?;
        bytes = bytes.saturating_add(entry.size());
        if count == MAX_ENTRIES || bytes > MAX_UNPACKED_BYTES {
            return Err(untrusted(
                "the archive unpacks to more than 2 GiB or 10,000 entries",
            ));
        }
        let path = entry.path().map_err(broken)?.into_owned();
        let kind = entry.header().entry_type();
        if kind == EntryType::XGlobalHeader {
            continue;
        }
        let inner = path
            .strip_prefix(".")
            .unwrap_or(&path)
            .strip_prefix(root)
            .ok();
        let inner = inner.filter(|inner| {
            inner
                .components()
                .all(|part| matches!(part, Component::Normal(_)))
        });
        let target = to.join(inner.ok_or_else(|| {
            untrusted("the archive has a path outside its root").about(path.display())
        })?);
        let mode = if entry.header().mode().map_err(broken)? & 0o100 == 0 {
            0o644
        } else {
            0o755
        };
        let written = match kind {
            EntryType::Directory => fs::create_dir_all(&target),
            EntryType::Regular => fs::create_dir_all(target.parent().unwrap_or(to))
                .and_then(|()| {
                    File::options()
                        .write(true)
                        .create_new(true)
                        .mode(mode)
                        .open(&target)
                })
                .and_then(|mut file| io::copy(&mut entry, &mut file).map(drop)),
            _ => {
                return Err(
                    untrusted("the archive holds a link or a special file").about(path.display())
                );
            }
        };
        written.map_err(broken)?;
    }
    Ok(())
}
