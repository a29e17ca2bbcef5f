//! Confined, bounded access to the files under one folder.
//!
//! Everything is opened beneath a held directory without following links, and judged by what was
//! opened. Nothing is checked by path and then opened by path.

mod alter;
mod assigned;
mod beneath;
mod compare;
mod folders;
mod glob;
mod ignore;
mod interrupt;
mod likely;
mod lines;
mod list;
mod names;
mod page;
mod path;
mod read;
mod rules;
mod seal;
mod search;
mod site;
mod stand_in;
mod survey;
mod walk;
mod watch;

use std::{
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    sync::Arc,
};

use odinn_core::error::{Error, Result};

pub use self::{
    alter::{Seen, children, parent},
    assigned::{Assigned, WorkspaceRoot, default_root, make_default},
    beneath::Opened,
    folders::{Folder, Folders},
    glob::Glob,
    interrupt::Interrupt,
    path::WorkspacePath,
    read::{FileText, ReadTextInput},
    rules::{Rules, WorkspaceSecurity},
    site::Site,
    stand_in::clear_folder,
    survey::{Scope, Stamp, Survey, Surveyed},
    watch::{FolderChanges, FolderWatch},
};

/// The code of the error for a path that leads nowhere.
pub const NO_SUCH_FILE: &str = "NO_SUCH_FILE";

pub struct Workspace {
    /// The real path of `root`, or of the folder that it stands in for.
    path: PathBuf,
    root: OwnedFd,
    is_stand_in: bool,
    rules: Arc<Rules>,
    /// Odinn's own folders that lie inside, as lower-case relative paths.
    off_limits: Vec<String>,
    pub interrupt: Interrupt,
}

impl Workspace {
    pub fn open(
        root: &Path,
        rules: Arc<Rules>,
        off_limits: &[PathBuf],
        interrupt: Interrupt,
    ) -> Result<Self> {
        let path = real_folder(root)?;
        if off_limits.iter().any(|folder| path.starts_with(folder)) {
            return Err(
                Error::invalid("the workspace is inside one of Odinn's own folders")
                    .hint("Work in another folder."),
            );
        }
        let inside = off_limits
            .iter()
            .filter_map(|folder| folder.strip_prefix(&path).ok());
        let off_limits = inside
            .map(|folder| folder.to_string_lossy().to_lowercase())
            .collect();
        let root = beneath::open_root(&path).map_err(|errno| unusable_root(&path, errno.into()))?;
        Ok(Self {
            path,
            root,
            is_stand_in: false,
            rules,
            off_limits,
            interrupt,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether `path`, or a folder that it lies in, is kept from tools.
    pub fn is_sensitive(&self, path: &str) -> bool {
        with_folders(path).any(|path| self.is_itself_sensitive(path))
    }

    fn is_itself_sensitive(&self, path: &str) -> bool {
        let folded = path.to_lowercase();
        self.off_limits.contains(&folded) || self.rules.denies(&folded)
    }

    pub fn refuse_sensitive(&self, path: &str) -> Result<()> {
        if path != "." && self.is_sensitive(path) {
            return Err(Error::invalid("the path is sensitive")
                .about(path)
                .hint("policy.security.workspace.deniedPatterns lists what tools may not touch."));
        }
        Ok(())
    }

    pub fn require_folder(&self, path: &WorkspacePath) -> Result<OwnedFd> {
        match self.open_target(path)? {
            Opened::Folder(handle, _) => Ok(handle),
            _ => Err(Error::invalid("the path is not a folder")
                .about(path)
                .hint("Name the folder to start in.")),
        }
    }

    /// Opens what a caller named, if policy lets it be seen.
    fn open_target(&self, path: &WorkspacePath) -> Result<Opened> {
        self.refuse_sensitive(path.as_str())?;
        let absent = || {
            Error::invalid("no such file or folder")
                .coded(NO_SUCH_FILE)
                .about(path)
                .hint("Paths are relative to the workspace's root.")
        };
        self.open_unlinked(path.as_str())?.ok_or_else(absent)
    }

    fn open_unlinked(&self, path: &str) -> Result<Option<Opened>> {
        match self
            .open_entry(Path::new(path))
            .map_err(|error| error.about(path))?
        {
            Some(Opened::Link(_)) => Err(beneath::link_refused().about(path)),
            Some(Opened::File(_, stat)) if stat.st_nlink > 1 => {
                Err(Error::invalid("the file has other hard links")
                    .about(path)
                    .hint("Copy it to a file of its own."))
            }
            opened => Ok(opened),
        }
    }

    /// What lies at `path`, with no policy applied. `None` if nothing does.
    pub fn open_entry(&self, path: &Path) -> Result<Option<Opened>> {
        beneath::open(&self.root, path)
    }
}

/// The folders that lead to `path`, and then `path` itself.
pub fn with_folders(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/')
        .map(|(end, _)| &path[..end])
        .chain([path])
}

/// The real path of a folder that is to be a workspace.
pub fn real_folder(root: &Path) -> Result<PathBuf> {
    root.join(".")
        .canonicalize()
        .map_err(|error| unusable_root(root, error))
}

fn unusable_root(root: &Path, error: std::io::Error) -> Error {
    Error::invalid(format!(
        "cannot open the workspace {}: {error}",
        root.display()
    ))
    .hint("Make the folder, or name another with --workspace.")
}
