//! The folder of installed versions. Everything leads through the link `current`, so one rename
//! switches all.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use odinn_core::error::{Context, Error, Result};
use semver::Version;
use serde::{Deserialize, Serialize};

use super::staging;

pub const CURRENT: &str = "current";
pub const PREVIOUS: &str = "previous";
/// In each version's folder. It marks that as Odinn's.
pub const RECEIPT: &str = ".odinn-version.json";
const LAUNCHERS: [(&str, &str); 3] = [
    ("bin/odinn", "../current/bin/odinn"),
    ("bin/odinnd", "../current/bin/odinnd"),
    ("share", "current/share"),
];

pub struct Prefix(PathBuf);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Installed {
    pub id: String,
    pub version: Version,
    pub commit: String,
}

impl Prefix {
    /// Fails unless all that Odinn would replace or remove there is its own.
    pub fn inspect(path: Option<PathBuf>) -> Result<Self> {
        let path = path
            .or_else(odinn_proto::default_prefix)
            .ok_or_else(|| Error::invalid("there is no home folder").hint("Give --prefix."))?;
        let prefix = Self(path.components().collect());
        let links_to = |name: &str, is_own: &dyn Fn(&Path) -> bool| {
            let path = prefix.0.join(name);
            (path.symlink_metadata().is_ok()
                && !path.read_link().is_ok_and(|target| is_own(&target)))
            .then_some(path)
        };
        let folders = [prefix.0.clone(), prefix.0.join("bin"), prefix.versions()]
            .into_iter()
            .filter(|folder| folder.is_symlink() || folder.is_file());
        let launchers = LAUNCHERS
            .iter()
            .filter_map(|(name, own)| links_to(name, &|target| target == Path::new(own)));
        let pointers = [CURRENT, PREVIOUS].into_iter().filter_map(|name| {
            links_to(name, &|target| {
                target.parent() == Some(Path::new("versions"))
            })
        });
        let versions = prefix
            .version_folders()
            .into_iter()
            .filter(|folder| folder.is_symlink() || receipt(folder).is_none());
        if let Some(foreign) = folders
            .chain(launchers)
            .chain(pointers)
            .chain(versions)
            .next()
        {
            let refusal =
                Error::conflict("nothing was changed, as this is a link or is not Odinn's")
                    .about(foreign.display());
            return Err(refusal.hint("Name another --prefix, or move that away."));
        }
        Ok(prefix)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn versions(&self) -> PathBuf {
        self.0.join("versions")
    }

    pub fn program(&self, version: &Installed) -> PathBuf {
        self.versions().join(&version.id).join("bin/odinn")
    }

    /// The sole right to change the prefix, until dropped.
    pub fn lock(&self) -> Result<File> {
        let folder = fs::create_dir_all(&self.0)
            .and_then(|()| File::open(&self.0))
            .context(format_args!("open {}", self.0.display()))?;
        folder.try_lock().map_err(|_| {
            Error::conflict("another update is under way").hint("Wait for it to end.")
        })?;
        Ok(folder)
    }

    pub fn installed(&self, pointer: &str) -> Option<Installed> {
        receipt(&self.0.join(pointer))
    }

    /// `None` removes the pointer.
    pub fn point(&self, pointer: &str, version: Option<&Installed>) -> Result<()> {
        let path = self.0.join(pointer);
        let staging = self.0.join(format!(".{pointer}.new"));
        let point = || {
            remove_link(&staging)?;
            match version {
                Some(version) => symlink(Path::new("versions").join(&version.id), &staging)
                    .and_then(|()| fs::rename(&staging, &path))?,
                None => remove_link(&path)?,
            }
            File::open(&self.0)?.sync_all()
        };
        point().context(format_args!("switch {}", path.display()))
    }

    pub fn add_launchers(&self) -> Result<()> {
        let mut lacking = LAUNCHERS
            .iter()
            .map(|(name, target)| (self.0.join(name), target))
            .filter(|(path, _)| !path.is_symlink());
        fs::create_dir_all(self.0.join("bin"))
            .and_then(|()| lacking.try_for_each(|(path, target)| symlink(target, path)))
            .context("make the launchers")
    }

    /// Removes the versions that no pointer names.
    pub fn sweep(&self) -> Result<()> {
        let kept = [CURRENT, PREVIOUS].map(|pointer| self.installed(pointer));
        for folder in self
            .version_folders()
            .into_iter()
            .filter(|folder| !kept.contains(&receipt(folder)))
        {
            // Moved first, so that a kill leaves no version without its receipt.
            let bin = staging::Staging::within(&self.versions())?;
            fs::rename(&folder, bin.scratch())
                .context(format_args!("remove {}", folder.display()))?;
        }
        Ok(())
    }

    /// Gives what it removed. Files of the owner's stay.
    pub fn empty(&self) -> Result<Vec<PathBuf>> {
        let links = LAUNCHERS
            .iter()
            .map(|(name, _)| *name)
            .chain([CURRENT, PREVIOUS])
            .map(|name| self.0.join(name));
        let mut removed: Vec<PathBuf> = links.filter(|link| link.is_symlink()).collect();
        removed
            .iter()
            .try_for_each(fs::remove_file)
            .context("remove the launchers")?;
        if self.versions().exists() {
            self.sweep()?;
            fs::remove_dir_all(self.versions()).context("remove the versions")?;
            removed.push(self.versions());
        }
        if !removed.is_empty() {
            [self.0.join("bin"), self.0.clone()]
                .iter()
                .for_each(|folder| drop(fs::remove_dir(folder)));
        }
        Ok(removed)
    }

    fn version_folders(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.versions())
            .into_iter()
            .flatten()
            .flatten();
        let is_litter = |name: &str| name.starts_with(staging::PREFIX) || name == ".DS_Store";
        entries
            .filter(|entry| !is_litter(&entry.file_name().to_string_lossy()))
            .map(|entry| entry.path())
            .collect()
    }
}

fn receipt(folder: &Path) -> Option<Installed> {
    serde_json::from_slice(&fs::read(folder.join(RECEIPT)).ok()?).ok()
}

fn remove_link(path: &Path) -> io::Result<()> {
    if path.is_symlink() {
        fs::remove_file(path)
    } else {
        Ok(())
    }
}
