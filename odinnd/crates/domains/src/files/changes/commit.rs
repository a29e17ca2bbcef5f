//! A Git commit as a change: one that alters no file, and is undone like any other.

use odinn_core::{error::Result, json::Text};
use odinn_proto::replies::{ChangeOutcome, Conflict};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Applied, ChangeReport, Proposal,
    plan::{ChangePlan, Planner},
};
use crate::files::{git::Committer, workspace::WorkspacePath};

#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "CommitInput")]
pub struct Commit {
    message: Text<65_536>,
    /// Files or folders, committed as they are in the workspace. All else stays as it is, staged or
    /// not.
    paths: Vec<WorkspacePath>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Committed {
    /// Left out if `HEAD` is detached.
    #[serde(skip_serializing_if = "Option::is_none")]
    branch: Option<String>,
    files: Vec<String>,
    #[serde(flatten)]
    outcome: ChangeOutcome,
}

impl Proposal for Commit {
    type Report = Committed;

    fn applies(&self) -> bool {
        true
    }

    fn plan(&self, planner: &Planner<'_>) -> Result<ChangePlan> {
        let commit = Committer::open(planner.workspace)?.plan(&self.message, &self.paths)?;
        Ok(ChangePlan {
            commit: Some(commit),
            ..ChangePlan::default()
        })
    }

    fn report(
        &self,
        _: &Planner<'_>,
        plan: ChangePlan,
        applied: Option<Applied>,
    ) -> Result<Committed> {
        let mut outcome = ChangeOutcome {
            conflicts: plan.conflicts,
            ..ChangeOutcome::default()
        };
        if let Some(applied) = applied {
            outcome.checkpoint_id = Some(applied.checkpoint_id);
            outcome.manifest_digest = Some(applied.manifest_digest);
            outcome.commit_id = applied.commit_id;
        }
        Ok(Committed {
            branch: plan.commit.as_ref().and_then(|commit| commit.branch()),
            files: plan.commit.map(|commit| commit.paths()).unwrap_or_default(),
            outcome,
        })
    }
}

impl ChangeReport for Committed {
    fn conflicts(&self) -> &[Conflict] {
        &self.outcome.conflicts
    }

    fn checkpoint_id(&self) -> Option<&str> {
        self.outcome.checkpoint_id.as_deref()
    }
}
