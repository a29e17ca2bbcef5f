//! The `folders` section: other folders that the operator has opened to the file tools.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use odinn_core::{
    config::Section,
    error::{Error, Kind, Result},
    text,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_FOLDERS: usize = 32;

/// By name.
#[derive(Default, Deserialize)]
pub struct Folders(pub BTreeMap<String, Folder>);

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Folder {
    pub path: PathBuf,
    /// Its files may be changed.
    #[serde(default)]
    pub write: bool,
}

impl Section for Folders {
    const KEY: &str = "folders";

    fn check(&self) -> Result<()> {
        if self.0.len() > MAX_FOLDERS {
            return Err(Error::invalid_field(
                Self::KEY,
                format_args!("expected at most {MAX_FOLDERS}"),
            ));
        }
        for (name, folder) in &self.0 {
            let field = format!("folders.{name}");
            if !text::is_name(name, "-_", 1..=64) {
                return Err(Error::invalid_field(
                    &field,
                    "expected a name of up to 64 letters, digits, _ and -",
                ));
            }
            if folder.path.is_relative() {
                return Err(Error::invalid_field(
                    &format!("{field}.path"),
                    "expected an absolute path",
                ));
            }
        }
        Ok(())
    }
}

impl Folders {
    /// Refuses a folder that is not listed, and a change to one that is only to be read.
    pub fn root(&self, name: &str, is_to_change: bool) -> Result<&Path> {
        let Some(folder) = self.0.get(name) else {
            return Err(Error::new(Kind::Policy, "no folder has that name")
                .about(name)
                .hint("`odinn config folder list` lists them."));
        };
        if is_to_change && !folder.write {
            return Err(
                Error::new(Kind::Policy, format!("the folder {name} may only be read"))
                    .hint("Add it again with `odinn config folder add --write`."),
            );
        }
        Ok(&folder.path)
    }

    /// The name of the innermost one that holds the absolute `path`, and the path within it.
    pub fn holding<'a>(&self, path: &'a Path) -> Option<(&str, &'a Path)> {
        let holders = self.0.iter().filter_map(|(name, folder)| {
            Some((name.as_str(), path.strip_prefix(&folder.path).ok()?))
        });
        holders.min_by_key(|(_, within)| within.components().count())
    }

    /// In words, what these let tools do that `before` did not.
    pub fn widenings(&self, before: &Self) -> Vec<String> {
        let was_open = |new: &Folder| {
            before
                .0
                .values()
                .any(|old| old.path == new.path && old.write >= new.write)
        };
        let describe = |folder: &Folder| {
            let verb = if folder.write { "change" } else { "read" };
            format!("tools can {verb} {}", folder.path.display())
        };
        self.0
            .values()
            .filter(|folder| !was_open(folder))
            .map(describe)
            .collect()
    }
}
