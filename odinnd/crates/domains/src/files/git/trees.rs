//! Which files differ between two commits.

use gix::{
    ObjectId,
    bstr::BString,
    diff::tree::{Recorder, State, recorder::Change},
    objs::{TreeRefIter, tree::EntryMode},
};
use odinn_core::error::Result;

use super::{OrUnreadable, Repository};

pub struct FileChange {
    /// In the repository.
    pub path: BString,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub mode: u32,
    pub id: ObjectId,
}

impl Repository<'_> {
    /// By path. A missing commit has no files.
    pub(super) fn files_changed(
        &self,
        old: Option<&gix::Commit<'_>>,
        new: Option<&gix::Commit<'_>>,
    ) -> Result<Vec<FileChange>> {
        let old = self.tree_of(old)?;
        let new = self.tree_of(new)?;
        let [old, new] =
            [&old, &new].map(|tree| TreeRefIter::from_bytes(&tree.data, self.git.object_hash()));
        let mut recorder = Recorder::default();
        gix::diff::tree(old, new, State::default(), &self.git.objects, &mut recorder)
            .or_unreadable()?;
        let changes = recorder.records.into_iter().map(FileChange::from);
        let mut files: Vec<_> = changes
            .filter(|change| change.old.is_some() || change.new.is_some())
            .collect();
        files.sort_by(|one, other| one.path.cmp(&other.path));
        Ok(files)
    }

    pub(super) fn tree_of<'r>(&'r self, commit: Option<&gix::Commit<'r>>) -> Result<gix::Tree<'r>> {
        commit
            .map_or_else(|| Ok(self.git.empty_tree()), gix::Commit::tree)
            .or_unreadable()
    }
}

impl From<Change> for FileChange {
    fn from(change: Change) -> Self {
        let file = |mode: EntryMode, id| {
            (!mode.is_tree()).then(|| Entry {
                mode: mode.kind() as u32,
                id,
            })
        };
        match change {
            Change::Addition {
                entry_mode,
                oid,
                path,
                ..
            } => Self {
                path,
                old: None,
                new: file(entry_mode, oid),
            },
            Change::Deletion {
                entry_mode,
                oid,
                path,
                ..
            } => Self {
                path,
                old: file(entry_mode, oid),
                new: None,
            },
            Change::Modification {
                previous_entry_mode,
                previous_oid,
                entry_mode,
                oid,
                path,
            } => Self {
                path,
                old: file(previous_entry_mode, previous_oid),
                new: file(entry_mode, oid),
            },
        }
    }
}

impl FileChange {
    pub fn letter(&self) -> char {
        match (self.old, self.new) {
            (None, _) => 'A',
            (_, None) => 'D',
            _ => 'M',
        }
    }

    /// An empty `folder` holds all.
    pub fn lies_in(&self, folder: &[u8]) -> bool {
        let rest = self.path.strip_prefix(folder);
        folder.is_empty() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(b"/"))
    }
}
