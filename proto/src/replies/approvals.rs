use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Object;
use crate::Time;

/// A call that waits for the operator.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Approval {
    pub id: String,
    pub r#type: String,
    pub status: ApprovalStatus,
    pub tool: String,
    pub run_id: String,
    /// The plan or the run that made the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_run_id: Option<String>,
    /// A grant would let such calls run unasked.
    pub grantable: bool,
    /// The folder that such a grant would be kept to. Without one, it covers the workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant_path: Option<String>,
    pub actor: String,
    pub summary: String,
    /// Why it would fail if it were approved now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    pub created_at: Time,
    /// In milliseconds since the epoch.
    pub expires_at: i64,
    pub effect: ApprovalEffect,
    /// Exactly what will run. A tool that changes files takes no `diff`, and has Odinn's own here
    /// under that name.
    pub input: Object,
    pub shown: Shown,
    /// Where it will run.
    pub workspace: String,
    #[serde(default)]
    pub origin: Origin,
}

/// What a run goes back to, as far as that is known.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Origin {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<Named>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<Named>,
    /// The start of the message that the run answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Named {
    pub id: String,
    pub name: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ApprovalStatus {
    Pending,
    /// It was given, and its call is running.
    Claimed,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalEffect {
    pub version: u8,
    pub tool: String,
    pub capability: Option<String>,
    pub summary: String,
    /// Keyed, as 64 hex digits.
    pub input_digest: String,
    /// `yes` or `uncertain`.
    pub reversible: String,
    /// `safe` or `unknown`.
    pub idempotency: String,
    /// What the tool has to add.
    #[serde(flatten)]
    pub more: Object,
}

/// What every door puts before the operator. Control codes, invisible characters and odd bytes are
/// escaped.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ApprovalShown")]
pub struct Shown {
    pub summary: String,
    pub workspace: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    /// What led to the change, for a draft.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    /// As indented JSON: every argument, but for the text that `diff` shows.
    pub arguments: String,
    /// Odinn's own account of a change to files. No argument ever appears here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

impl Shown {
    /// All that follows the summary and the workspace, in the order in which it is shown.
    pub fn details(&self) -> impl Iterator<Item = &str> {
        [
            self.warning.as_deref(),
            self.account.as_deref(),
            Some(&self.arguments),
            self.diff.as_deref(),
        ]
        .into_iter()
        .flatten()
    }
}

/// What was asked, and what came of the answer.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AnsweredApproval {
    pub id: String,
    pub tool: String,
    pub run_id: String,
    pub summary: String,
    pub input: Object,
    pub workspace: String,
    pub ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}
