//! A folder that appears whole or not at all.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::Path,
};

use odinn_core::error::{Context, Result};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

pub const PREFIX: &str = ".odinn-draft-";

/// It is removed when dropped. One whose process was killed goes when the next is made beside it.
pub struct Staging {
    folder: TempDir,
    _in_use: File,
}

impl Staging {
    pub fn within(parent: &Path) -> Result<Self> {
        let make = || {
            fs::create_dir_all(parent)?;
            for entry in fs::read_dir(parent)?
                .flatten()
                .filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX))
            {
                // An empty one may be about to be locked.
                let is_begun =
                    fs::read_dir(entry.path()).is_ok_and(|mut inside| inside.next().is_some());
                if is_begun
                    && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
                {
                    fs::remove_dir_all(entry.path()).ok();
                }
            }
            let outer = tempfile::Builder::new().prefix(PREFIX).tempdir_in(parent)?;
            let in_use = File::open(outer.path())?;
            in_use.lock()?;
            fs::create_dir(outer.path().join("new")).map(|()| Self {
                folder: outer,
                _in_use: in_use,
            })
        };
        make().context(format_args!("make a folder in {}", parent.display()))
    }

    pub fn path(&self) -> std::path::PathBuf {
        self.folder.path().join("new")
    }

    /// For a file that is not to be published.
    pub fn scratch(&self) -> std::path::PathBuf {
        self.folder.path().join("scratch")
    }

    /// Makes all of it durable, and then gives it its name.
    pub fn publish(self, destination: &Path) -> Result<()> {
        let publish = || {
            sync_tree(&self.path())?;
            fs::rename(self.path(), destination)?;
            File::open(destination.parent().unwrap_or(destination))?.sync_all()
        };
        publish().context(format_args!("write {}", destination.display()))
    }
}

fn sync_tree(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| sync_tree(&entry?.path()))?;
    }
    File::open(path)?.sync_all()
}

/// Digests what passes through it.
pub struct Digesting<W> {
    inner: W,
    hasher: Sha256,
    bytes: u64,
}

impl<W: Write> Digesting<W> {
    pub fn new(inner: W) -> Self {
        Self {
            inner,
            hasher: Sha256::new(),
            bytes: 0,
        }
    }

    /// The size, and the SHA-256 in hex, of all that was written and then of `rest`.
    pub fn finish(mut self, rest: impl Read) -> io::Result<(u64, String)> {
        io::copy(&mut io::BufReader::with_capacity(1 << 20, rest), &mut self)?;
        Ok((self.bytes, hex::encode(self.hasher.finalize())))
    }
}

impl<W: Write> Write for Digesting<W> {
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(piece)?;
        self.hasher.update(&piece[..written]);
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
