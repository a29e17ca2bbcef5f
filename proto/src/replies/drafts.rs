use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Approval, is_false};
use crate::Time;

/// Changes that a model has made in a copy of a workspace.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Draft {
    pub id: String,
    pub workspace: String,
    /// The conversation whose next turn with `draft` goes on with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    /// The run that worked in it last.
    pub run_id: String,
    /// The question about it, while that waits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<String>,
    pub created_at: Time,
    pub updated_at: Time,
    /// The start of what was first asked for.
    pub request: String,
    /// The model's last answer. There is none if its turn has not ended with one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// How many files and folders it changes.
    pub paths: u32,
    /// A turn is at work in it, so it cannot be applied or discarded.
    pub busy: bool,
}

/// All that the owner judges a draft by.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DraftReview {
    #[serde(flatten)]
    pub draft: Draft,
    /// Of the changes. Given to `draft.apply`, it makes sure that they are still these.
    pub digest: String,
    pub files: Vec<DraftFile>,
    /// The latest 200, oldest first.
    pub commands: Vec<DraftCommand>,
    pub command_count: u32,
    /// The first 50 of the paths that were changed in the copy, and cannot be applied.
    pub left_out: Vec<LeftOut>,
    pub left_out_count: u32,
    /// The paths that conflict with the workspace now.
    pub conflicts: Vec<String>,
    /// The paths that conflicted when a turn took the draft up again, and were left to the model.
    pub earlier_conflicts: Vec<String>,
    /// `draft.apply` may commit here.
    pub can_commit: bool,
    /// What Git itself would do for a commit, and Odinn does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit_warning: Option<String>,
    /// All but the files, in words, with control codes and invisible characters escaped.
    pub account: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DraftFile {
    pub path: String,
    /// Such as `changed`, `file removed` or `mode 644 becomes 755`.
    pub change: String,
    /// Escaped like the account.
    pub diff: String,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DraftCommand {
    pub command: String,
    /// Null if it was stopped.
    pub exit_code: Option<i64>,
    #[serde(default, skip_serializing_if = "is_false")]
    pub network: bool,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct LeftOut {
    pub path: String,
    pub reason: String,
}

/// What a turn in a draft has left for the owner.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct DraftOutcome {
    pub id: String,
    pub paths: u32,
    /// The one question. If it could not be asked, the turn's notices say why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
}
