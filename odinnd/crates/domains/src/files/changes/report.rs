//! The reply to a change, or to its preview.

use odinn_proto::replies::{ChangeOutcome, Conflict};
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Applied,
    plan::ChangePlan,
    state::{Entry, State},
};

/// What a caller must know of the reply to any [`Proposal`](super::Proposal).
pub trait ChangeReport: Send + 'static {
    /// With any, nothing was changed.
    fn conflicts(&self) -> &[Conflict];

    fn checkpoint_id(&self) -> Option<&str>;
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "ChangeReport")]
pub struct Report {
    ok: bool,
    operation: String,
    /// `ready`, or `conflict` if nothing can change.
    status: &'static str,
    preview: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    apply: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    applied: Option<bool>,
    ceilings: Ceilings,
    usage: Usage,
    covered_paths: Vec<String>,
    pub entries: Vec<ShownEntry>,
    #[serde(flatten)]
    pub outcome: ChangeOutcome,
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ceilings {
    pub max_bytes: usize,
    pub max_files: usize,
}

/// Files and bytes count both sides.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ChangeUsage")]
struct Usage {
    paths: usize,
    files: usize,
    bytes: usize,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShownEntry {
    path: String,
    before: ShownState,
    after: ShownState,
    #[serde(skip_serializing_if = "Option::is_none")]
    result_digest: Option<String>,
    /// In a restore: `modify`, `restore`, `remove`, `restore-directory` or `remove-directory`.
    #[serde(skip_serializing_if = "Option::is_none")]
    action: Option<&'static str>,
}

#[derive(Serialize, JsonSchema)]
struct ShownState {
    path: String,
    exists: bool,
    #[serde(flatten)]
    state: State,
}

impl Report {
    /// `apply` is whether that was asked for.
    pub fn new(
        operation: String,
        ceilings: Ceilings,
        apply: bool,
        plan: ChangePlan,
        applied: Option<&Applied>,
    ) -> Self {
        let ChangePlan {
            entries, conflicts, ..
        } = plan;
        let kept = applied.filter(|applied| !applied.checkpoint_id.is_empty());
        let sizes = || {
            entries
                .iter()
                .flat_map(|entry| [entry.before.bytes(), entry.after.bytes()])
                .flatten()
        };
        Self {
            ok: true,
            operation,
            status: if conflicts.is_empty() {
                "ready"
            } else {
                "conflict"
            },
            preview: !apply,
            apply: apply.then_some(true),
            applied: apply.then_some(applied.is_some()),
            ceilings,
            usage: Usage {
                paths: entries.len(),
                files: sizes().count(),
                bytes: sizes().sum(),
            },
            covered_paths: entries.iter().map(|entry| entry.path.clone()).collect(),
            entries: entries.into_iter().map(ShownEntry::of).collect(),
            outcome: ChangeOutcome {
                conflicts,
                checkpoint_id: kept.map(|kept| kept.checkpoint_id.clone()),
                commit_id: kept.and_then(|kept| kept.commit_id.clone()),
                manifest_digest: kept.map(|kept| kept.manifest_digest.clone()),
            },
        }
    }
}

impl ChangeReport for Report {
    fn conflicts(&self) -> &[Conflict] {
        &self.outcome.conflicts
    }

    fn checkpoint_id(&self) -> Option<&str> {
        self.outcome.checkpoint_id.as_deref()
    }
}

impl ShownEntry {
    fn of(
        Entry {
            path,
            before,
            after,
        }: Entry,
    ) -> Self {
        let shown = |state: State| ShownState {
            path: path.clone(),
            exists: state.exists(),
            state,
        };
        let result_digest = after.digest().map(Into::into);
        Self {
            before: shown(before),
            after: shown(after),
            result_digest,
            action: None,
            path,
        }
    }

    pub fn name_action(&mut self) {
        self.action = Some(match (&self.before.state, &self.after.state) {
            (_, State::Directory { .. }) => "restore-directory",
            (State::Directory { .. }, State::Missing) => "remove-directory",
            (_, State::Missing) => "remove",
            (State::File { .. }, State::File { .. }) => "modify",
            (_, State::File { .. }) => "restore",
        });
    }
}
