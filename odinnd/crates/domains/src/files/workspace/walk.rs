//! Visits a tree in a fixed order: names by their bytes, and a folder's contents right after it.
//! The order is what lets a cursor be no more than a path.

use std::{os::fd::OwnedFd, path::Path, sync::Arc};

use odinn_core::error::Result;
use rustix::{fs::FileType, io::Errno};

use super::{
    Workspace, WorkspacePath, beneath,
    ignore::IgnoreRules,
    names::{self, Names},
    rules::IgnoreFileNames,
};

pub struct Walk<'a> {
    workspace: &'a Workspace,
    ignore_files: &'a IgnoreFileNames,
    /// `None` stays in the start folder.
    max_depth: Option<usize>,
    /// From the folders above the start folder, outermost first.
    inherited: Vec<IgnoreRules>,
    /// The start folder, then each one on the way to the next entry.
    open: Vec<Folder>,
    /// It is finding its way back to where an earlier page ended.
    is_resuming: bool,
}

struct Folder {
    handle: Arc<OwnedFd>,
    /// Its path with a closing slash; empty for the root.
    prefix: String,
    ignore: IgnoreRules,
    names: Names,
    visited: usize,
}

/// One entry that was examined.
pub struct Step {
    pub path: String,
    pub parent: Arc<OwnedFd>,
    pub found: Found,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Found {
    Sensitive,
    /// Ignored, or gone since its folder was read.
    LeftOut,
    Link,
    File,
    Special,
    Folder,
    FolderTooDeep,
    FolderUnreadable,
}

impl Step {
    pub fn name(&self) -> &Path {
        Path::new(self.path.rsplit('/').next().unwrap_or_default())
    }
}

impl<'a> Walk<'a> {
    pub fn new(
        workspace: &'a Workspace,
        start: &WorkspacePath,
        ignore_files: &'a IgnoreFileNames,
        max_depth: Option<usize>,
    ) -> Result<Self> {
        Self::of_page(workspace, start, ignore_files, max_depth, false)
    }

    /// One that `is_resuming` goes on with [`Self::resume_after`].
    pub fn of_page(
        workspace: &'a Workspace,
        start: &WorkspacePath,
        ignore_files: &'a IgnoreFileNames,
        max_depth: Option<usize>,
        is_resuming: bool,
    ) -> Result<Self> {
        let handle = workspace.require_folder(start)?;
        let prefix = if start.is_root() {
            String::new()
        } else {
            format!("{start}/")
        };
        let unreadable = |errno| beneath::unreadable(errno).about(start);
        let mut inherited = Vec::new();
        let mut above = String::new();
        for name in prefix.split_inclusive('/') {
            let folder = beneath::open_folder(&workspace.root, &Path::new(".").join(&above))
                .map_err(unreadable)?;
            inherited.push(IgnoreRules::read(&folder, &above, ignore_files, |_| true));
            above.push_str(name);
        }
        let open =
            vec![Folder::read(handle, prefix, ignore_files, is_resuming).map_err(unreadable)?];
        Ok(Self {
            workspace,
            ignore_files,
            max_depth,
            inherited,
            open,
            is_resuming,
        })
    }

    /// The rules that apply in the start folder, before the first step.
    pub fn ignore_rules(&self) -> Vec<Vec<String>> {
        self.rules().map(IgnoreRules::spelt_out).collect()
    }

    /// Moves past `path`, whether or not it still exists, entering only the folders that lead to
    /// it.
    pub fn resume_after(&mut self, path: &str) -> Result<()> {
        let below_start = path.strip_prefix(&self.open[0].prefix).unwrap_or_default();
        for (depth, name) in below_start.split('/').enumerate() {
            let Some(folder) = self.open.get_mut(depth) else {
                break;
            };
            let passed = folder
                .names
                .partition_point(|(earlier, _)| earlier.as_str() <= name);
            folder.visited = passed;
            if let Some((name, kind)) = folder.names[..passed]
                .last()
                .filter(|(same, _)| same == name)
                .cloned()
            {
                self.examine(depth, &name, kind)?;
            }
        }
        self.is_resuming = false;
        Ok(())
    }

    /// Goes on after the folder that the last step has entered.
    pub fn pass_over_folder(&mut self) {
        self.open.pop();
    }

    fn rules(&self) -> impl DoubleEndedIterator<Item = &IgnoreRules> {
        self.inherited
            .iter()
            .chain(self.open.iter().map(|folder| &folder.ignore))
    }

    /// Judges an entry of the innermost open folder, and enters it if it is a folder to visit.
    fn examine(&mut self, depth: usize, name: &str, kind: FileType) -> Result<Step> {
        self.workspace.interrupt.check()?;
        let parent = self.open[depth].handle.clone();
        let path = [&self.open[depth].prefix, name].concat();
        let is_folder = kind == FileType::Directory;
        let found = match kind {
            _ if self.workspace.is_itself_sensitive(&path) => Found::Sensitive,
            _ if self
                .rules()
                .rev()
                .find_map(|rules| rules.verdict(&path, is_folder))
                == Some(true) =>
            {
                Found::LeftOut
            }
            FileType::Unknown => Found::LeftOut,
            FileType::Symlink => Found::Link,
            FileType::RegularFile => Found::File,
            FileType::Directory => match self.max_depth {
                None => Found::Folder,
                Some(max_depth) if depth >= max_depth => Found::FolderTooDeep,
                Some(_) => self.enter(&parent, name, &path)?,
            },
            _ => Found::Special,
        };
        Ok(Step {
            path,
            parent,
            found,
        })
    }

    fn enter(&mut self, parent: &OwnedFd, name: &str, path: &str) -> Result<Found> {
        let handle = beneath::open_folder(parent, Path::new(name));
        match handle.and_then(|handle| {
            Folder::read(
                handle,
                format!("{path}/"),
                self.ignore_files,
                self.is_resuming,
            )
        }) {
            Ok(folder) => self.open.push(folder),
            Err(errno) if is_gone(errno) => return Ok(Found::LeftOut),
            Err(errno) if is_forbidden(errno) => return Ok(Found::FolderUnreadable),
            Err(errno) => return Err(beneath::unreadable(errno).about(path)),
        }
        Ok(Found::Folder)
    }
}

impl Iterator for Walk<'_> {
    type Item = Result<Step>;

    fn next(&mut self) -> Option<Result<Step>> {
        loop {
            let folder = self.open.last_mut()?;
            folder.visited += 1;
            match folder.names.get(folder.visited - 1).cloned() {
                Some((name, kind)) => return Some(self.examine(self.open.len() - 1, &name, kind)),
                None => names::forget(&self.open.pop()?.names),
            }
        }
    }
}

impl Folder {
    fn read(
        handle: OwnedFd,
        prefix: String,
        ignore_files: &IgnoreFileNames,
        is_resuming: bool,
    ) -> Result<Self, Errno> {
        let names = if is_resuming {
            names::recall(&handle)?
        } else {
            names::read(&handle)?
        };
        let is_present = |wanted: &str| {
            names
                .binary_search_by(|(name, _)| name.as_str().cmp(wanted))
                .is_ok()
        };
        let ignore = IgnoreRules::read(&handle, &prefix, ignore_files, is_present);
        Ok(Self {
            handle: Arc::new(handle),
            prefix,
            ignore,
            names,
            visited: 0,
        })
    }
}

/// It was removed, or replaced by something else, after its folder was read.
pub fn is_gone(errno: Errno) -> bool {
    matches!(errno, Errno::NOENT | Errno::NOTDIR | Errno::LOOP)
}

pub fn is_forbidden(errno: Errno) -> bool {
    matches!(errno, Errno::ACCESS | Errno::PERM)
}
