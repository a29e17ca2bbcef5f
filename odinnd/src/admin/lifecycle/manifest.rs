//! What a backup says of itself, and checking that it is so.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::Path,
};

use odinn_core::{
    clock::Time,
    digest,
    error::{Context, Error, Result},
    text,
};
use serde::{Deserialize, Serialize};

use super::{formats::Versions, staging::Digesting};

pub const FILE_NAME: &str = "backup-manifest.json";
pub const KIND: &str = "odinn-state-backup";
/// Each backup has these. It may have `config.json` and `AGENTS.md` too, and files under `saved/`.
const CORE_FILES: [&str; 3] = ["audit.head", "odinn.db", "audit.keys"];
const MAX_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub schema_version: u8,
    pub kind: String,
    pub created_at: Time,
    pub source_application: Application,
    pub state_schemas: Versions,
    pub includes_sensitive_state: bool,
    pub excluded: Vec<String>,
    pub files: Vec<Listed>,
}

#[derive(Serialize, Deserialize)]
pub struct Application {
    pub version: String,
    pub commit: String,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Listed {
    path: String,
    bytes: u64,
    sha256: String,
}

fn refusal(cause: &str, path: impl std::fmt::Display) -> Error {
    Error::invalid(format!("nothing was restored, as {cause}"))
        .about(path)
        .hint("Use another backup, or another copy of this one.")
}

/// Every file but the manifest, by its path in `root`.
fn files_in(root: &Path) -> Result<BTreeSet<String>> {
    let mut files = BTreeSet::new();
    let mut folders = vec![String::new()];
    while let Some(folder) = folders.pop() {
        for entry in
            fs::read_dir(root.join(&folder)).context(format_args!("read {}", root.display()))?
        {
            let (name, metadata) = entry
                .and_then(|entry| Ok((entry.file_name(), entry.metadata()?)))
                .context("read the backup")?;
            let path = format!("{folder}{}", name.display());
            if metadata.is_dir() && path == "saved" {
                folders.push(path + "/");
            } else if !metadata.is_dir() && (!metadata.is_file() || metadata.nlink() > 1) {
                return Err(refusal("the backup holds a link", path));
            } else if path != FILE_NAME && name != ".DS_Store" {
                files.insert(path);
            }
        }
    }
    Ok(files)
}

pub fn list(root: &Path) -> Result<Vec<Listed>> {
    let listed = |path: String| {
        let digested =
            File::open(root.join(&path)).and_then(|file| Digesting::new(io::sink()).finish(file));
        digested
            .context("read the backup")
            .map(|(bytes, sha256)| Listed {
                path,
                bytes,
                sha256,
            })
    };
    files_in(root)?.into_iter().map(listed).collect()
}

impl Manifest {
    pub fn read(root: &Path) -> Result<Self> {
        let path = root.join(FILE_NAME);
        let mut content = Vec::new();
        let not_one = |cause: String| {
            Error::invalid(format!("{} is not a backup", root.display()))
                .about(cause)
                .hint("Name a folder that `odinn backup` made.")
        };
        if !path.is_file() {
            return Err(not_one(format!("it has no {FILE_NAME}")));
        }
        File::open(&path)
            .and_then(|file| file.take(MAX_BYTES).read_to_end(&mut content))
            .map_err(|error| not_one(error.to_string()))?;
        match serde_json::from_slice::<Self>(text::without_bom(&content)) {
            Ok(manifest) if manifest.kind == KIND && manifest.schema_version == 1 => Ok(manifest),
            Ok(_) => Err(not_one("its manifest is of another kind".into())),
            Err(error) => Err(not_one(error.to_string())),
        }
    }

    /// Checks the very bytes that it copies, so the backup cannot change in between.
    pub fn copy_checked(&self, from: &Path, to: &Path) -> Result<()> {
        let present = files_in(from)?;
        let listed = self
            .files
            .iter()
            .map(|file| file.path.clone())
            .collect::<BTreeSet<_>>();
        let belongs = |path: &str| {
            CORE_FILES.contains(&path)
                || ["config.json", "AGENTS.md"].contains(&path)
                || path.strip_prefix("saved/").is_some_and(digest::is_bare)
        };
        if let Some(stray) = present
            .difference(&listed)
            .chain(listed.iter().filter(|path| !belongs(path)))
            .next()
        {
            return Err(refusal("a file does not belong in the backup", stray));
        }
        if let Some(missing) = listed
            .iter()
            .map(String::as_str)
            .chain(CORE_FILES)
            .find(|path| !present.contains(*path))
        {
            return Err(refusal("the backup lacks a file", missing));
        }
        fs::create_dir(to.join("saved")).context("copy the backup")?;
        for Listed {
            path,
            bytes,
            sha256,
        } in &self.files
        {
            let copy = || {
                Digesting::new(File::create(to.join(path))?)
                    .finish(File::open(from.join(path))?.take(bytes.saturating_add(1)))
            };
            if copy().context("copy the backup")? != (*bytes, sha256.to_lowercase()) {
                return Err(refusal("a file of the backup was altered", path));
            }
        }
        Ok(())
    }
}
