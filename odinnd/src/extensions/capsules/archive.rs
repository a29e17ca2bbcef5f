//! A capsule's bytes: a ZIP whose every entry is listed with its checksum. No I/O.

use std::{
    collections::BTreeMap,
    io::{Cursor, Read, Write},
};

use odinn_core::{
    digest,
    error::{Context, Error, Result},
    json::Bounded,
};
use odinn_domains::files::workspace::WorkspacePath;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zip::{ZipArchive, ZipWriter, write::SimpleFileOptions};

pub const MAX_PACKED_BYTES: usize = 64 << 20;
const MAX_UNPACKED_BYTES: usize = 128 << 20;
const MAX_ENTRY_BYTES: usize = 32 << 20;
const MAX_ENTRIES: usize = 512;

pub const MANIFEST: &str = "manifest.json";
pub const RUN: &str = "run.json";
pub const EVENTS: &str = "events.jsonl";
pub const ENVIRONMENT: &str = "environment.json";
const CHECKSUMS: &str = "checksums.sha256";

/// Each entry's record in a ZIP's directory starts with this.
const DIRECTORY_RECORD: &[u8] = b"PK\x01\x02";

pub type Entries = BTreeMap<String, Vec<u8>>;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "CapsuleManifest")]
pub struct Manifest {
    pub format_version: Bounded<1, 1, 1>,
    pub odinn_version: String,
    pub run_id: String,
    pub created_at: String,
}

pub fn invalid(why: impl std::fmt::Display) -> Error {
    Error::invalid("CAPSULE_INVALID")
        .about(why)
        .hint("Export the run again.")
}

fn tampered(name: &str) -> Error {
    Error::invalid("CAPSULE_TAMPERED: an entry and its checksum do not agree")
        .about(name)
        .hint("Export the run again.")
}

pub fn pack(mut entries: Entries) -> Result<Vec<u8>> {
    let checksums: String = entries
        .iter()
        .map(|(name, content)| format!("{}  {name}\n", digest::bare(content)))
        .collect();
    entries.insert(CHECKSUMS.into(), checksums.into());
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in entries {
        zip.start_file(name, SimpleFileOptions::default())
            .context("pack the capsule")?;
        zip.write_all(&content).context("pack the capsule")?;
    }
    let packed = zip.finish().context("pack the capsule")?.into_inner();
    // What could not be opened again must not be handed out.
    unpack(&packed)
        .map_err(|error| error.hint("This run is too large for a capsule."))
        .map(|_| packed)
}

pub fn unpack(packed: &[u8]) -> Result<(Manifest, Entries)> {
    if packed.len() > MAX_PACKED_BYTES {
        return Err(invalid("it is over 64 MiB"));
    }
    let mut zip = ZipArchive::new(Cursor::new(packed)).map_err(invalid)?;
    // The reader keeps one of each name, and so would hide the others.
    let directory = packed
        .get(zip.central_directory_start() as usize..)
        .unwrap_or_default();
    if zip.len() > MAX_ENTRIES
        || memchr::memmem::find_iter(directory, DIRECTORY_RECORD).count() != zip.len()
    {
        return Err(invalid("it has over 512 entries, or two of one name"));
    }
    let mut entries = Entries::new();
    let mut room = MAX_UNPACKED_BYTES;
    for index in 0..zip.len() {
        let entry = zip.by_index(index).map_err(invalid)?;
        let name = str::from_utf8(entry.name_raw())
            .map_err(invalid)?
            .to_owned();
        let bare = if entry.is_dir() {
            name.trim_end_matches('/')
        } else {
            &name
        };
        if entry.is_symlink()
            || !WorkspacePath::try_from(bare.to_owned()).is_ok_and(|path| path.as_str() == bare)
        {
            return Err(invalid(format_args!("the name {name:?} is not safe")));
        }
        if entry.is_dir() {
            continue;
        }
        let limit = room.min(MAX_ENTRY_BYTES);
        let mut content = Vec::new();
        entry
            .take(limit as u64 + 1)
            .read_to_end(&mut content)
            .map_err(|_| tampered(&name))?;
        if content.len() > limit {
            return Err(invalid("an entry is over 32 MiB, or all are over 128 MiB"));
        }
        room -= content.len();
        entries.insert(name, content);
    }
    if let Some(missing) = [MANIFEST, RUN, EVENTS, ENVIRONMENT, CHECKSUMS]
        .iter()
        .find(|name| !entries.contains_key(**name))
    {
        return Err(invalid(format_args!("it has no {missing}")));
    }
    check_sums(&entries)?;
    Ok((
        serde_json::from_slice(&entries[MANIFEST]).map_err(invalid)?,
        entries,
    ))
}

fn check_sums(entries: &Entries) -> Result<()> {
    let text = String::from_utf8_lossy(&entries[CHECKSUMS]);
    let mut listed = BTreeMap::new();
    for line in text.lines().filter(|line| !line.is_empty()) {
        // `sha256sum --binary` marks each name with a star.
        let (sum, name) = line
            .split_once("  ")
            .or(line.split_once(" *"))
            .ok_or_else(|| tampered(CHECKSUMS))?;
        if listed.insert(name, sum).is_some()
            || entries
                .get(name)
                .is_none_or(|content| digest::bare(content) != sum)
        {
            return Err(tampered(name));
        }
    }
    entries
        .keys()
        .find(|name| *name != CHECKSUMS && !listed.contains_key(name.as_str()))
        .map_or(Ok(()), |name| Err(tampered(name)))
}
