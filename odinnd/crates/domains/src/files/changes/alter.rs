//! Making a plan true, and taking back one that was cut short.

use std::{borrow::Cow, collections::BTreeSet};

use odinn_core::error::{Error, Result};

use super::{
    plan::{self, ChangePlan},
    saved::Saved,
    state::{Entry, State},
    swap::{self, Swap},
};
use crate::files::{
    git::{Committer, TipMove},
    workspace::{self, Seen, Workspace},
};

const OWNER_BITS: u32 = 0o700;

/// Alters files for the checkpoint `id`, whose replaced bytes are in `saved` already.
pub struct Applier<'a> {
    pub workspace: &'a Workspace,
    pub saved: &'a Saved,
    pub id: &'a str,
}

impl Applier<'_> {
    /// Each path is looked at again just before it is altered, since other programs take no lock.
    pub fn carry_out(&self, plan: &ChangePlan) -> Result<()> {
        let workspace = self.workspace;
        let entries = plan.alterations().collect::<Vec<_>>();
        for Entry { path, before, .. } in &entries {
            if let State::Directory { mode } = before {
                self.confirm(path, before)?;
                // A read-only folder cannot be emptied.
                if mode & OWNER_BITS != OWNER_BITS {
                    workspace.set_folder_mode(path, mode | OWNER_BITS)?;
                }
            }
        }
        for Entry { path, before, .. } in entries.iter().rev().filter(|entry| entry.clears()) {
            if before.is_folder() {
                workspace.remove_empty_folder(path)?;
            } else {
                Swap::new(workspace, path, before, self.id).remove()?;
            }
        }
        for entry @ Entry {
            path,
            before,
            after,
        } in &entries
        {
            match after {
                State::File { mode, digest, .. } => {
                    let content = match plan.contents.get(path) {
                        Some(content) => Cow::from(content),
                        None => self.load(digest, path)?.into(),
                    };
                    let before = if entry.clears() {
                        &State::Missing
                    } else {
                        before
                    };
                    Swap::new(workspace, path, before, self.id).put(&content, *mode)?;
                }
                State::Directory { .. } if !before.is_folder() => workspace.make_folder(path)?,
                _ => {}
            }
        }
        // Last, and innermost first, since a folder's mode may shut its owner out.
        for Entry { path, after, .. } in entries.iter().rev() {
            if let State::Directory { mode } = after {
                workspace.set_folder_mode(path, *mode)?;
            }
        }
        parents(entries)
            .into_iter()
            .try_for_each(|folder| workspace.sync_folder(folder))?;
        plan.tip_moves
            .iter()
            .try_for_each(|tip_move| Committer::open(workspace)?.move_tip(tip_move))
    }

    /// Undoes however much of `entries` was carried out. A path that somebody has changed since is
    /// left alone.
    pub fn roll_back(&self, entries: &[Entry], tip_moves: &[TipMove]) -> Result<()> {
        for back in tip_moves.iter().rev().map(TipMove::reversed) {
            let committer = Committer::open(self.workspace)?;
            if committer.tip_of(&back.reference)? == back.from {
                committer.move_tip(&back)?;
            }
        }
        for folder in parents(entries) {
            // There is a staged file in at most one of them.
            self.workspace
                .remove_file(&format!("{folder}/{}", swap::staged_name(self.id)))
                .ok();
        }
        let mut back = ChangePlan::default();
        let mut going = BTreeSet::new();
        for entry in entries.iter().rev().filter(|entry| entry.alters()) {
            let Some(left) = self.left_by(entry) else {
                continue;
            };
            let undoing = Entry {
                path: entry.path.clone(),
                before: left,
                after: entry.before.clone(),
            };
            if undoing.clears() {
                if plan::holds_more(self.workspace, &entry.path, |child| going.contains(child))? {
                    continue;
                }
                going.insert(entry.path.as_str());
            }
            back.entries.push(undoing);
        }
        back.entries.reverse();
        self.carry_out(&back)
    }

    /// The state of the entry's path, if it is one that carrying the entry out passes through.
    fn left_by(&self, entry: &Entry) -> Option<State> {
        match self.workspace.look(&entry.path).ok()? {
            Seen::Missing => entry.clears().then_some(State::Missing),
            Seen::Folder { mode, .. } => {
                let was_opened = entry.before.is_folder()
                    && entry
                        .before
                        .mode()
                        .is_some_and(|old| old | OWNER_BITS == mode);
                (was_opened || entry.after.is_folder()).then_some(State::Directory { mode })
            }
            Seen::File(_) => self
                .confirm(&entry.path, &entry.after)
                .ok()
                .map(|()| entry.after.clone()),
        }
    }

    fn confirm(&self, path: &str, state: &State) -> Result<()> {
        plan::mismatch(self.workspace, path, state)?
            .map_or(Ok(()), |_| Err(plan::changed_meanwhile(path)))
    }

    fn load(&self, digest: &str, path: &str) -> Result<Vec<u8>> {
        self.saved
            .load(digest)
            .map_err(|_| Error::internal("the saved bytes are gone or damaged").about(path))
    }
}

fn parents<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> BTreeSet<&'a str> {
    entries
        .into_iter()
        .map(|entry| workspace::parent(&entry.path))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::{fs, sync::Arc};

    use proptest::prelude::*;

    use super::*;
    use crate::files::{
        changes::plan::{Budget, Planner, Tree},
        workspace::Rules,
    };

    /// Few names, so that a file on one side is often a folder on the other.
    fn files() -> impl Strategy<Value = Vec<(String, String)>> {
        prop::collection::vec(("[ab](/[ab]){0,2}", "[xy]"), 0..5)
    }

    fn lay_out(files: &[(String, String)], saved: &Saved) -> (tempfile::TempDir, Workspace, Tree) {
        let folder = tempfile::tempdir().unwrap();
        for (path, content) in files {
            let path = folder.path().join(path);
            // One that clashes with an earlier one is left out.
            fs::create_dir_all(path.parent().unwrap())
                .and_then(|()| fs::write(path, content))
                .ok();
            saved
                .keep(&odinn_core::digest::bare(content), || {
                    Ok(content.clone().into())
                })
                .unwrap();
        }
        let rules = Arc::new(Rules::compile(&Default::default()).unwrap());
        let workspace = Workspace::open(folder.path(), rules, &[], Default::default()).unwrap();
        let tree = survey(&workspace, saved);
        (folder, workspace, tree)
    }

    fn survey(workspace: &Workspace, saved: &Saved) -> Tree {
        let planner = Planner {
            workspace,
            saved,
            basis: &[],
            other_workspaces: &[],
        };
        planner
            .survey(
                ".",
                &mut Budget {
                    files: 99,
                    bytes: 99,
                },
                |_| Ok(true),
            )
            .unwrap()
            .unwrap()
    }

    proptest! {
            #![proptest_config(odinn_core::testing::seeded())]

            #[test]
            fn a_plan_arrives_whole_or_is_taken_back_whole(old in files(), new in files(), lost in prop::option::of("[xy]")) {
                let store = tempfile::tempdir().unwrap();
    let whole = Saved(store.path().join("whole"));
    let holed = Saved(store.path().join("holed"));
                let (_folder, workspace, before) = lay_out(&old, &whole);
                let after = lay_out(&new, &whole).2;
                lay_out(&new, &holed);
                holed.discard(&Vec::from_iter(lost.map(odinn_core::digest::bare)));

                let plan = ChangePlan::between(&before, &after);
                if (Applier { workspace: &workspace, saved: &holed, id: "c" }).carry_out(&plan).is_ok() {
                    prop_assert_eq!(survey(&workspace, &whole), after);
                }
                for _ in 0..2 {
                    Applier { workspace: &workspace, saved: &whole, id: "c" }.roll_back(&plan.entries, &[]).unwrap();
                    prop_assert_eq!(&survey(&workspace, &whole), &before);
                }
            }
        }
}
