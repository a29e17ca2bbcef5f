//! The parts of some tools' outputs that commands read. The whole is the tool's own type, in its
//! schema.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ChangeOutcome, Draft, DraftOutcome, Object, UndoScope};
use crate::Time;

/// Of `agent.run` and `model.chat`.
#[derive(Deserialize)]
pub struct ModelAnswer {
    pub provider: String,
    pub model: String,
    pub content: String,
    pub incomplete: Option<Shortfall>,
    pub draft: Option<DraftOutcome>,
    pub context: Option<ContextUse>,
}

/// An estimate. Near the limit, old results are cleared and old turns summarised.
#[derive(Clone, Copy, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContextUse {
    pub used_tokens: usize,
    /// What the model's context leaves beside the tools and an answer.
    pub limit_tokens: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Shortfall {
    /// The model ran out of tokens.
    Length,
    /// The model declined, or the provider's filter stopped it.
    Refused,
}

impl Shortfall {
    pub fn cause(self) -> &'static str {
        match self {
            Self::Length => "the model ran out of tokens",
            Self::Refused => "the provider refused to answer",
        }
    }

    /// For a reader who is shown the text alone.
    pub fn marked(text: &str, cause: &str) -> String {
        format!("{text}\n\n(This answer is incomplete: {cause}.)")
    }
}

/// Of `workbench.run`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CommandEnd {
    pub exit_code: Option<i64>,
    pub stopped_by: Option<String>,
}

/// Of `draft.apply`.
#[derive(Deserialize)]
pub struct DraftApplied {
    pub remaining: usize,
    #[serde(flatten)]
    pub outcome: ChangeOutcome,
}

/// Of `draft.list`.
#[derive(Deserialize)]
pub struct DraftList {
    pub drafts: Vec<Draft>,
}

/// Of a tool that makes a record.
#[derive(Deserialize)]
pub struct NewRecord {
    pub id: String,
}

/// Of `session.read` and `session.conversation`.
#[derive(Deserialize)]
pub struct Transcript {
    pub session: SessionHeading,
    pub messages: Vec<Said>,
}

#[derive(Deserialize)]
pub struct Said {
    pub role: String,
    pub content: String,
}

/// Of `session.list`.
#[derive(Deserialize)]
pub struct SessionList {
    pub sessions: Vec<SessionHeading>,
}

/// Of `session.search`.
#[derive(Deserialize)]
pub struct SessionHits {
    pub messages: Vec<SessionHit>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionHit {
    pub session_id: String,
    pub session_title: String,
    pub at: Time,
}

/// Of `git.diff`.
#[derive(Deserialize)]
pub struct GitPatch {
    pub patch: String,
    pub truncated: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionHeading {
    pub id: String,
    pub updated_at: Time,
    pub title: String,
    pub message_count: u64,
}

/// Of `restore.undo`.
#[derive(Deserialize)]
pub struct Undone {
    #[serde(flatten)]
    pub outcome: ChangeOutcome,
    #[serde(flatten)]
    pub scope: UndoScope,
}

/// Of `capability.issue`.
#[derive(Serialize, Deserialize)]
pub struct IssuedToken {
    pub token: String,
    pub claims: Object,
}

/// Of `counterfactual.create`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CandidateGroup {
    pub group_id: String,
    #[serde(flatten)]
    pub details: Object,
    /// The command adds it, if it goes on to run the candidates.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub execution: Option<Value>,
}

/// Of the tools that try a policy or a contract. One that only validates has neither field.
#[derive(Deserialize)]
pub struct Judgement {
    pub allowed: Option<bool>,
    pub passed: Option<bool>,
}
