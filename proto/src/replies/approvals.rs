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
    #[serde(flatten)]
    pub grounds: Grounds,
}

/// What helps the operator to decide. None of it ever lets a call through.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Grounds {
    /// Why it is asked, each a clause such as "this chat has read mail".
    pub reasons: Vec<String>,
    /// Of each address, recipient and path in a model's call.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<TextSource>,
    /// If a model's reply has made several calls that wait: the ids of all their approvals, in
    /// order. They are one question, and the run goes on once each has its answer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub together: Vec<String>,
}

/// Where a text first appeared in a model's context.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct TextSource {
    pub text: String,
    pub from: Provenance,
    /// For `content`: which page, mail, file or other.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Provenance {
    /// The owner's own words.
    Owner,
    Content,
    /// The model was the first to write it.
    Nowhere,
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
    /// Who asks and why, and where the call's addresses came from, a line for each.
    #[serde(default)]
    pub grounds: Vec<String>,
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
        let rest = [
            self.warning.as_deref(),
            self.account.as_deref(),
            Some(&self.arguments),
            self.diff.as_deref(),
        ];
        self.grounds
            .iter()
            .map(String::as_str)
            .chain(rest.into_iter().flatten())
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
