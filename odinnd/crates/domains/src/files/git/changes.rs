//! Which paths differ between a tree, the index and the working tree. Status and diff both start
//! here.

use std::collections::{BTreeMap, BTreeSet};

use gix::{
    ObjectId,
    bstr::BString,
    diff::index::ChangeRef,
    index::entry::Mode,
    status::{
        Item, Submodule, UntrackedFiles,
        index_worktree::Item as Unstaged,
        plumbing::index_as_worktree::{Change as Difference, Conflict, EntryStatus},
        tree_index::TrackRenames,
    },
};
use odinn_core::error::{Error, Result};

use super::{OrUnreadable, Repository, letters::Change, path::GitPath, sides::Sides};
use crate::files::changes::lies_in;

/// Each by its path in the repository.
#[derive(Default)]
pub struct Changes {
    pub tracked: BTreeMap<BString, Change>,
    pub untracked: BTreeSet<BString>,
}

impl Repository<'_> {
    pub(super) fn changes(
        &self,
        tree: ObjectId,
        path: Option<&GitPath>,
        untracked: UntrackedFiles,
    ) -> Result<Changes> {
        let index = self.git.index_or_empty().or_unreadable()?;
        if index.is_sparse() {
            return Err(Error::invalid(
                "the repository has a sparse index, which Odinn cannot read",
            )
            .hint("`git sparse-checkout reapply --no-sparse-index` converts it."));
        }
        // A submodule is judged by its HEAD alone; its files are never looked at.
        let submodules = Submodule::Given {
            ignore: gix::submodule::config::Ignore::Dirty,
            check_dirty: false,
        };
        let within = self.path_in_repository(path);
        let pathspec = (!within.is_empty())
            .then(|| BString::from([b":(top,literal)", within.as_slice()].concat()));
        let walk_options = self.git.dirwalk_options().or_unreadable()?;
        let status = (self.git.status(gix::progress::Discard).or_unreadable()?)
            // `status.showUntrackedFiles = no` would have switched the walk off.
            .index_worktree_options_mut(|options| options.dirwalk_options = Some(walk_options))
            .untracked_files(untracked)
            .head_tree(tree)
            .tree_index_track_renames(TrackRenames::Disabled)
            .index_worktree_rewrites(None)
            .index_worktree_submodules(submodules)
            .should_interrupt_owned(self.workspace.interrupt.flag());
        // Git notes in the index which tree it holds, until something is staged.
        let is_nothing_staged = index
            .tree()
            .is_some_and(|noted| noted.num_entries.is_some() && noted.id == tree);
        let items: Box<dyn Iterator<Item = Result<Item>>> = if is_nothing_staged {
            let unstaged = status.into_index_worktree_iter(pathspec).or_unreadable()?;
            Box::new(unstaged.map(|item| item.map(Item::IndexWorktree).or_unreadable()))
        } else {
            let all = status.into_iter(pathspec).or_unreadable()?;
            Box::new(all.map(OrUnreadable::or_unreadable))
        };

        let mut changes = Changes::default();
        for item in items {
            let item = item?;
            if self.path_in_workspace(item.location()).is_some() {
                changes.add(item);
            }
        }
        self.add_drafted(&mut changes, path, untracked)?;
        Ok(changes)
    }

    /// Git has compared the owner's files, so each that a draft has changed is judged again.
    fn add_drafted(
        &self,
        changes: &mut Changes,
        within: Option<&GitPath>,
        untracked: UntrackedFiles,
    ) -> Result<()> {
        if self.drafted.is_empty() {
            return Ok(());
        }
        let mut sides = Sides::new(self, self.git.empty_tree())?;
        for path in self
            .drafted
            .iter()
            .filter(|path| lies_in(path, within.map_or(".", GitPath::as_str)))
        {
            let path = BString::from([self.prefix.as_slice(), path.as_bytes()].concat());
            let drafted = sides.on_disk(path.as_ref(), &Change::default())?;
            changes.untracked.remove(&path);
            let letter = match (sides.index.entry_by_path(path.as_ref()), drafted) {
                (None, drafted) => {
                    changes.untracked.extend(
                        (drafted.is_some() && untracked != UntrackedFiles::None).then_some(path),
                    );
                    continue;
                }
                (Some(_), None) => 'D',
                (Some(indexed), Some(drafted))
                    if (indexed.mode.bits(), indexed.id) == (drafted.mode, drafted.id) =>
                {
                    ' '
                }
                (Some(_), Some(_)) => 'M',
            };
            changes.tracked.entry(path).or_default().worktree = letter;
        }
        changes
            .tracked
            .retain(|_, change| [change.index, change.worktree] != [' ', ' ']);
        Ok(())
    }
}

impl Changes {
    fn add(&mut self, item: Item) {
        match item {
            Item::TreeIndex(staged) => {
                let change = self.tracked.entry(staged.location().into()).or_default();
                if !change.unmerged {
                    change.index = staged_letter(&staged);
                }
            }
            Item::IndexWorktree(Unstaged::Modification {
                rela_path, status, ..
            }) => {
                if !matches!(status, EntryStatus::NeedsUpdate(_)) {
                    self.tracked
                        .entry(rela_path)
                        .or_default()
                        .note_unstaged(status);
                }
            }
            Item::IndexWorktree(Unstaged::DirectoryContents { entry, .. }) => {
                use gix::dir::entry::{Kind, Status};
                let mut path = entry.rela_path;
                match (entry.status, entry.disk_kind) {
                    (Status::Untracked, Some(Kind::File | Kind::Symlink)) => {}
                    (Status::Untracked, Some(Kind::Repository)) => path.push(b'/'),
                    _ => return,
                }
                self.untracked.insert(path);
            }
            // Renames are not looked for.
            Item::IndexWorktree(Unstaged::Rewrite { .. }) => {}
        }
    }
}

impl Change {
    fn note_unstaged(&mut self, status: EntryStatus<(), gix::submodule::Status>) {
        self.worktree = match status {
            EntryStatus::Conflict { summary, .. } => {
                let (ours, theirs) = conflict_letters(summary);
                self.index = ours;
                self.unmerged = true;
                theirs
            }
            EntryStatus::IntentToAdd => 'A',
            EntryStatus::Change(Difference::Removed) => 'D',
            EntryStatus::Change(Difference::Type { .. }) => 'T',
            EntryStatus::Change(Difference::Modification { .. }) => 'M',
            EntryStatus::Change(Difference::SubmoduleModification(submodule)) => {
                self.submodule_head = submodule.checked_out_head_id;
                'M'
            }
            EntryStatus::NeedsUpdate(_) => ' ',
        };
    }
}

fn staged_letter(change: &ChangeRef<'_, '_>) -> char {
    let file_type = |mode: &Mode| mode.bits() & 0o170_000;
    match change {
        ChangeRef::Addition { .. } | ChangeRef::Rewrite { .. } => 'A',
        ChangeRef::Deletion { .. } => 'D',
        ChangeRef::Modification {
            previous_entry_mode,
            entry_mode,
            ..
        } => {
            if file_type(previous_entry_mode) == file_type(entry_mode) {
                'M'
            } else {
                'T'
            }
        }
    }
}

fn conflict_letters(conflict: Conflict) -> (char, char) {
    match conflict {
        Conflict::BothDeleted => ('D', 'D'),
        Conflict::AddedByUs => ('A', 'U'),
        Conflict::DeletedByThem => ('U', 'D'),
        Conflict::AddedByThem => ('U', 'A'),
        Conflict::DeletedByUs => ('D', 'U'),
        Conflict::BothAdded => ('A', 'A'),
        Conflict::BothModified => ('U', 'U'),
    }
}
