use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Approval, is_false};

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "TaskResult")]
pub struct TaskResult<Output = Value> {
    pub id: String,
    pub tool: String,
    pub capability: String,
    pub capabilities: Vec<String>,
    pub ok: bool,
    pub output: Output,
    /// The id had completed before: nothing ran, and `output` is the recorded form.
    #[serde(default, skip_serializing_if = "is_false")]
    pub replayed: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    pub content_unavailable_on_replay: bool,
    #[serde(skip)]
    pub assessment: Assessment,
}

/// What a tool says of its own output, so that no rule has to look into that. It stays in the
/// daemon.
#[derive(Clone, Default)]
pub struct Assessment {
    /// The run has completed, but for this reason nothing was written.
    pub conflict: Option<String>,
    /// The run has completed, but for this reason the command that it ran has not succeeded.
    pub command_failure: Option<String>,
    /// What to restore, to undo its change to files.
    pub checkpoint_id: Option<String>,
    /// The output quotes these sessions, and so carries whatever they were exposed to.
    pub quoted_sessions: Vec<String>,
    /// It stored a memory that was not there before.
    pub has_learned: bool,
    /// The output quotes something private, or a stranger's words, beyond what its tool declares.
    pub quotes_private: bool,
    pub quotes_untrusted: bool,
    /// For a model to look at.
    pub pictures: Vec<Picture>,
}

impl Assessment {
    /// `exit_code` is `None` for one that was stopped.
    pub fn of_command(exit_code: Option<i64>) -> Self {
        let command_failure = match exit_code {
            Some(0) => None,
            Some(code) => Some(format!("exit code {code}")),
            None => Some("it was stopped at a limit".into()),
        };
        Self {
            command_failure,
            ..Self::default()
        }
    }
}

/// A picture in a size and a format that providers take.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Picture {
    pub media_type: String,
    /// In base64.
    pub data: String,
}

/// Stands in for any reply when the call waits for approval.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pending {
    pub ok: bool,
    pub id: String,
    pub tool: String,
    pub pending_approval: Approval,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolEntry {
    pub name: String,
    pub description: String,
    pub capabilities: Vec<String>,
    /// The policy admits it, invariants aside.
    pub allowed: bool,
    /// `agent.run` may offer it.
    pub for_models: bool,
    pub safety: ToolSafety,
    pub content: String,
    pub input_schema: Value,
    pub output_schema: Value,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "ToolEntrySafety")]
pub struct ToolSafety {
    pub effects: Vec<String>,
    pub reversibility: String,
    pub retry_safe: bool,
    pub requires_approval: bool,
}
