//! A change that has been worked out, and not yet made.

use std::collections::BTreeMap;

use odinn_core::{
    digest,
    error::{Error, Result},
    json,
};
use odinn_proto::replies::{Conflict, ConflictCode};
use serde::{Deserialize, Serialize};

use super::{
    saved::Saved,
    state::{Entry, State},
    table::Checkpoint,
};
use crate::files::{
    git::{NewCommit, TipMove},
    workspace::{self, Seen, Workspace},
};

/// By path. In this order a folder comes before all that is in it.
pub type Tree = BTreeMap<String, State>;

#[derive(Default)]
pub struct ChangePlan {
    /// Sorted by path.
    pub entries: Vec<Entry>,
    pub conflicts: Vec<Conflict>,
    /// By path, the bytes that the plan writes and that are in no file yet.
    pub contents: BTreeMap<String, Vec<u8>>,
    /// A state of the present to keep, which can be rewound to.
    pub snapshot: Option<Snapshot>,
    /// It joins `tip_moves` once its objects have been written.
    pub commit: Option<NewCommit>,
    /// What happens to Git's branches, in order, once the files are altered.
    pub tip_moves: Vec<TipMove>,
}

#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    pub tree: Tree,
    /// What was sensitive then. A rewind leaves it alone, whatever the patterns are by then.
    pub left_out: Vec<String>,
    pub label: Option<String>,
}

impl ChangePlan {
    pub fn conflicting(code: ConflictCode, path: &str) -> Self {
        Self {
            conflicts: vec![code.at(path)],
            ..Self::default()
        }
    }

    /// A path that is on one side only is missing on the other.
    pub fn between(before: &Tree, after: &Tree) -> Self {
        let mut paths: Vec<&String> = before.keys().chain(after.keys()).collect();
        paths.sort_unstable();
        paths.dedup();
        let state = |tree: &Tree, path: &str| tree.get(path).cloned().unwrap_or(State::Missing);
        let entry = |path: &String| Entry {
            path: path.clone(),
            before: state(before, path),
            after: state(after, path),
        };
        Self {
            entries: paths.into_iter().map(entry).collect(),
            ..Self::default()
        }
    }

    pub fn digest(&self) -> String {
        let mut whole = json::to_string(&self.entries);
        whole.extend(self.commit.as_ref().map(NewCommit::fingerprint));
        whole.extend(self.tip_moves.iter().map(json::to_string));
        digest::bare(whole)
    }

    /// Applying it would leave a checkpoint.
    pub fn has_object(&self) -> bool {
        self.snapshot.is_some()
            || self.commit.is_some()
            || !self.tip_moves.is_empty()
            || self
                .entries
                .iter()
                .any(|entry| entry.alters() || entry.after.exists())
    }

    pub fn alterations(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.alters())
    }

    pub fn entry(&self, path: &str) -> Option<&Entry> {
        self.entries
            .binary_search_by(|entry| entry.path.as_str().cmp(path))
            .ok()
            .map(|index| &self.entries[index])
    }
}

/// What a plan is made from.
pub struct Planner<'a> {
    pub workspace: &'a Workspace,
    pub saved: &'a Saved,
    /// The checkpoints that the proposal asked for, oldest first.
    pub basis: &'a [Checkpoint],
    /// Where the run that it asked for has changed files too.
    pub other_workspaces: &'a [String],
}

/// How much a survey may take in.
pub struct Budget {
    pub files: usize,
    pub bytes: usize,
}

/// So that a tree of nothing but folders is bounded too.
const MAX_FOLDERS: usize = 10_000;

impl Planner<'_> {
    /// The state of `root` and, as far as `admits` agrees, of all that is in it. `None` if that is
    /// over the budget.
    pub fn survey(
        &self,
        root: &str,
        budget: &mut Budget,
        mut admits: impl FnMut(&str) -> Result<bool>,
    ) -> Result<Option<Tree>> {
        let mut tree = Tree::new();
        let mut unseen = vec![root.to_owned()];
        let mut folders = 0;
        while let Some(path) = unseen.pop() {
            let state = match self.workspace.look(&path)? {
                Seen::Missing => State::Missing,
                Seen::File(file) if budget.files == 0 || budget.bytes < file.size() => {
                    return Ok(None);
                }
                Seen::File(file) => {
                    budget.files -= 1;
                    budget.bytes -= file.size();
                    State::file(&file.content(&path)?, file.mode())
                }
                Seen::Folder { .. } if folders == MAX_FOLDERS => return Ok(None),
                Seen::Folder { handle, mode } => {
                    folders += 1;
                    for child in workspace::children(&handle, &path)? {
                        if admits(&child)? {
                            unseen.push(child);
                        }
                    }
                    State::Directory { mode }
                }
            };
            tree.insert(path, state);
        }
        Ok(Some(tree))
    }

    /// Adds the conflicts of entries that lack a folder to be in, or that remove one which holds
    /// more.
    pub fn check_folders(&self, plan: &mut ChangePlan) -> Result<()> {
        let mut conflicts = Vec::new();
        for entry in plan.alterations() {
            let parent = workspace::parent(&entry.path);
            let has_parent = match plan.entry(parent) {
                Some(parent) => parent.after.is_folder(),
                None => matches!(self.workspace.look(parent)?, Seen::Folder { .. }),
            };
            if entry.after.exists() && !has_parent {
                conflicts.push(ConflictCode::ParentInvalid.at(&entry.path));
            }
            if entry.clears()
                && holds_more(self.workspace, &entry.path, |child| {
                    plan.entry(child).is_some()
                })?
            {
                conflicts.push(ConflictCode::DirectoryNotEmpty.at(&entry.path));
            }
        }
        plan.conflicts.extend(conflicts);
        Ok(())
    }

    /// Adds the conflicts of entries whose bytes cannot be brought back.
    pub fn check_saved(&self, plan: &mut ChangePlan) {
        let lacking = |entry: &Entry| {
            Some(
                self.saved
                    .load(entry.after.digest()?)
                    .err()?
                    .at(&entry.path),
            )
        };
        let conflicts: Vec<_> = plan.alterations().filter_map(lacking).collect();
        plan.conflicts.extend(conflicts);
    }
}

/// Whether `path` is a folder with something in it that is not `known`.
pub fn holds_more(workspace: &Workspace, path: &str, known: impl Fn(&str) -> bool) -> Result<bool> {
    let Seen::Folder { handle, .. } = workspace.look(path)? else {
        return Ok(false);
    };
    Ok(workspace::children(&handle, path)?
        .iter()
        .any(|child| !known(child)))
}

/// The first way in which `path` is not in the state `wanted`. A file of another size is not read.
pub fn mismatch(workspace: &Workspace, path: &str, wanted: &State) -> Result<Option<ConflictCode>> {
    Ok(wanted.mismatch(&match workspace.look(path)? {
        Seen::Missing => State::Missing,
        Seen::File(file) if wanted.bytes() == Some(file.size()) => {
            State::file(&file.content(path)?, file.mode())
        }
        Seen::File(file) => State::File {
            mode: file.mode(),
            bytes: file.size(),
            digest: String::new(),
        },
        Seen::Folder { mode, .. } => State::Directory { mode },
    }))
}

/// The bytes of a file that was surveyed as `state`. Anything else has none.
pub fn content(workspace: &Workspace, path: &str, state: &State) -> Result<Vec<u8>> {
    let State::File { bytes, digest, .. } = state else {
        return Ok(Vec::new());
    };
    let content = match workspace.look(path)? {
        Seen::File(file) if file.size() == *bytes => Some(file.content(path)?),
        _ => None,
    };
    content
        .filter(|content| digest::bare(content) == *digest)
        .ok_or_else(|| changed_meanwhile(path))
}

pub fn changed_meanwhile(path: &str) -> Error {
    Error::invalid("another program changed a file meanwhile")
        .about(path)
        .hint("Look at it, then try again.")
}

/// Whether `path` is `root`, or is somewhere beneath it.
pub fn lies_in(path: &str, root: &str) -> bool {
    root == "."
        || path
            .strip_prefix(root)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub fn overlap(one: &str, other: &str) -> bool {
    lies_in(one, other) || lies_in(other, one)
}
