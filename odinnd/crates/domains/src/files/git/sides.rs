//! A file's versions: in a tree, in the index, and as `git add` would store it.

use std::{ffi::OsStr, io::Read, os::unix::ffi::OsStrExt, path::Path};

use gix::{bstr::BStr, worktree::IndexPersistedOrInMemory};
use odinn_core::error::Result;

use super::{
    OrUnreadable, Repository,
    letters::Change,
    patch::{EXECUTABLE, FILE, LINK, SUBMODULE, Version},
};
use crate::files::workspace::Opened;

/// A larger file is reported as a binary one that differs.
pub const MAX_FILE_BYTES: u64 = 32 << 20;

pub struct Sides<'a> {
    repository: &'a Repository<'a>,
    tree: gix::Tree<'a>,
    pub index: IndexPersistedOrInMemory,
    filters: gix::filter::Pipeline<'a>,
}

impl<'a> Sides<'a> {
    pub fn new(repository: &'a Repository<'a>, tree: gix::Tree<'a>) -> Result<Self> {
        let (filters, index) = repository.git.filter_pipeline(None).or_unreadable()?;
        Ok(Self {
            repository,
            tree,
            index,
            filters,
        })
    }

    pub fn in_tree(&self, path: &BStr) -> Result<Option<Version>> {
        let entry = self
            .tree
            .lookup_entry(path.split(|&byte| byte == b'/'))
            .or_unreadable()?;
        let entry = entry.filter(|entry| !entry.mode().is_tree());
        entry
            .map(|entry| {
                self.repository
                    .stored(entry.mode().kind() as u32, entry.object_id())
            })
            .transpose()
    }

    pub fn in_index(&self, path: &BStr) -> Result<Option<Version>> {
        self.index
            .entry_by_path(path)
            .map(|entry| self.repository.stored(entry.mode.bits(), entry.id))
            .transpose()
    }

    /// What `git add` would store.
    pub fn on_disk(&mut self, path: &BStr, change: &Change) -> Result<Option<Version>> {
        if let Some(head) = change.submodule_head {
            return self.repository.stored(SUBMODULE, head).map(Some);
        }
        if change.worktree == 'D' && !change.unmerged {
            return Ok(None);
        }
        let in_workspace = OsStr::from_bytes(&path[self.repository.prefix.len()..]);
        match self
            .repository
            .workspace
            .open_entry(in_workspace.as_ref())?
        {
            Some(Opened::Link(target)) => self.version(LINK, target).map(Some),
            Some(Opened::File(file, stat)) => self
                .as_added(
                    path,
                    file,
                    stat.st_size.unsigned_abs(),
                    stat.st_mode & 0o100 != 0,
                )
                .map(Some),
            _ => Ok(None),
        }
    }

    /// With line endings and encodings converted as the repository asks.
    pub fn as_added(
        &mut self,
        path: &BStr,
        file: impl Read,
        bytes: u64,
        executable: bool,
    ) -> Result<Version> {
        let mode = self.mode_of_file(path, executable);
        if bytes > MAX_FILE_BYTES {
            return Ok(Version {
                mode,
                id: self.repository.git.object_hash().null(),
                content: None,
            });
        }
        let mut content = Vec::new();
        let path = Path::new(OsStr::from_bytes(path));
        let converted = self
            .filters
            .convert_to_git(file.take(MAX_FILE_BYTES), path, &self.index);
        converted
            .or_unreadable()?
            .read_to_end(&mut content)
            .or_unreadable()?;
        self.version(mode, content)
    }

    fn version(&self, mode: u32, content: Vec<u8>) -> Result<Version> {
        let id = gix::objs::compute_hash(
            self.repository.git.object_hash(),
            gix::objs::Kind::Blob,
            &content,
        );
        Ok(Version {
            mode,
            id: id.or_unreadable()?,
            content: Some(content),
        })
    }

    fn mode_of_file(&self, path: &BStr, executable: bool) -> u32 {
        let trusts = |key| {
            self.repository
                .git
                .config_snapshot()
                .boolean(key)
                .unwrap_or(true)
        };
        match self
            .index
            .entry_by_path(path)
            .map(|entry| entry.mode.bits())
        {
            Some(LINK) if !trusts("core.symlinks") => LINK,
            Some(indexed @ (FILE | EXECUTABLE)) if !trusts("core.fileMode") => indexed,
            _ if executable => EXECUTABLE,
            _ => FILE,
        }
    }
}
