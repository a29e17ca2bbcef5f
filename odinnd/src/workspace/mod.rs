//! Confined, bounded reading of the files under one folder.
//!
//! Everything is opened beneath a held directory without following links, and judged by what was
//! opened. Nothing is checked by path and then opened by path.

mod assigned;
mod beneath;
mod compare;
mod ignore;
mod interrupt;
mod list;
mod page;
mod path;
mod read;
mod rules;
mod search;
mod walk;

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::assigned::{Assigned, WorkspaceRoot, default_root, make_default};
pub use self::beneath::Opened;
pub use self::interrupt::Interrupt;
pub use self::path::WorkspacePath;
pub use self::rules::{Rules, WorkspaceSecurity};
use crate::error::{Error, Result};

pub struct Workspace {
    /// The real path of `root`.
    path: PathBuf,
    root: OwnedFd,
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
            return Err(Error::invalid("the workspace is inside one of Odinn's own folders")
                .hint("Work in another folder."));
        }
        let inside = off_limits.iter().filter_map(|folder| folder.strip_prefix(&path).ok());
        let off_limits = inside.map(|folder| folder.to_string_lossy().to_lowercase()).collect();
        let root = beneath::open_root(&path).map_err(|errno| unusable_root(&path, errno.into()))?;
        Ok(Self { path, root, rules, off_limits, interrupt })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether `path`, or a folder that it lies in, is kept from tools.
    pub fn is_sensitive(&self, path: &str) -> bool {
        let folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        folders.chain([path]).any(|path| self.is_itself_sensitive(path))
    }

    fn is_itself_sensitive(&self, path: &str) -> bool {
        let folded = path.to_lowercase();
        self.off_limits.contains(&folded) || self.rules.denies(&folded)
    }

    /// Opens what a caller named, if policy lets it be seen.
    fn open_target(&self, path: &WorkspacePath) -> Result<Opened> {
        if !path.is_root() && self.is_sensitive(path.as_str()) {
            return Err(Error::invalid("the path is sensitive")
                .about(path)
                .hint("policy.security.workspace.deniedPatterns lists what tools may not read."));
        }
        let refuse = |why: &str| Error::invalid(why).about(path);
        match self.open_entry(Path::new(path.as_str())).map_err(|error| error.about(path))? {
            Some(Opened::Link(_)) => Err(beneath::link_refused().about(path)),
            Some(Opened::File(_, stat)) if stat.st_nlink > 1 => {
                Err(refuse("the file has other hard links").hint("Copy it to a file of its own."))
            }
            Some(opened) => Ok(opened),
            None => Err(refuse("no such file or folder").hint("Paths are relative to the workspace's root.")),
        }
    }

    /// What lies at `path`, with no policy applied. `None` if nothing does.
    pub fn open_entry(&self, path: &Path) -> Result<Option<Opened>> {
        beneath::open(&self.root, path)
    }
}

/// The real path of a folder that is to be a workspace.
pub fn real_folder(root: &Path) -> Result<PathBuf> {
    root.join(".").canonicalize().map_err(|error| unusable_root(root, error))
}

fn unusable_root(root: &Path, error: std::io::Error) -> Error {
    Error::invalid(format!("cannot open the workspace {}: {error}", root.display()))
        .hint("Make the folder, or name another with --workspace.")
}
