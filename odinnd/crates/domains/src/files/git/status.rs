use gix::{bstr::ByteSlice, status::UntrackedFiles};
use odinn_core::{error::Result, json::Bounded};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{HeadState, Identity, OrUnreadable, Repository, path::GitPath};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StatusInput {
    path: Option<GitPath>,
    /// The most entries to return.
    limit: Bounded<1, 500, 100>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    #[serde(flatten)]
    identity: Identity,
    head_state: HeadState,
    #[serde(skip_serializing_if = "Option::is_none")]
    head_ref: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    head_oid: Option<String>,
    /// Tracked paths, then untracked files.
    entries: Vec<Entry>,
    entry_count: usize,
    truncated: bool,
}

/// `index` and `worktree` are the two letters of `git status --porcelain`.
#[derive(Serialize, JsonSchema)]
struct Entry {
    path: String,
    index: char,
    worktree: char,
}

impl Repository<'_> {
    pub fn status(&self, StatusInput { path, limit }: StatusInput) -> Result<Status> {
        let head = self.git.head().or_unreadable()?;
        let tree = self.git.head_tree_id_or_empty().or_unreadable()?.detach();
        let changes = self.changes(tree, path.as_ref(), UntrackedFiles::Files)?;
        let tracked = changes
            .tracked
            .iter()
            .map(|(path, change)| (path, change.index, change.worktree));
        let untracked = changes.untracked.iter().map(|path| (path, '?', '?'));
        let entries: Vec<_> = (tracked.chain(untracked).take(limit.get()))
            .map(|(path, index, worktree)| Entry {
                path: path[self.prefix.len()..].as_bstr().to_string(),
                index,
                worktree,
            })
            .collect();
        Ok(Status {
            identity: self.identity("git.status")?,
            head_state: HeadState::of(&head),
            head_ref: head.referent_name().map(|name| name.shorten().to_string()),
            head_oid: head.id().map(|id| id.to_string()),
            truncated: changes.tracked.len() + changes.untracked.len() > entries.len(),
            entry_count: entries.len(),
            entries,
        })
    }
}
