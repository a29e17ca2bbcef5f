use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Approval, Object};

/// What a run tells a caller who stays to watch. None of it is recorded.
#[derive(Serialize)]
#[serde(untagged)]
pub enum News {
    Delta(Delta),
    Progress(Progress),
    ToolCall(ToolCallNews),
    Output(CommandOutput),
    Approval(Box<Approval>),
    Answered(Answered),
}

impl News {
    /// The name of the event that ends a stream. Its data is a task result, or a
    /// [`Pending`](super::Pending).
    pub const RESULT: &str = "result";

    /// The event's name, on either door.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Delta(_) => "delta",
            Self::Progress(_) => "progress",
            Self::ToolCall(_) => "tool",
            Self::Output(_) => "output",
            Self::Approval(_) => "approval",
            Self::Answered(_) => "answered",
        }
    }

    /// `None` for an event of another name.
    pub fn read(name: &str, json: &str) -> serde_json::Result<Option<Self>> {
        Ok(Some(match name {
            "delta" => Self::Delta(serde_json::from_str(json)?),
            "progress" => Self::Progress(serde_json::from_str(json)?),
            "tool" => Self::ToolCall(serde_json::from_str(json)?),
            "output" => Self::Output(serde_json::from_str(json)?),
            "approval" => Self::Approval(serde_json::from_str(json)?),
            "answered" => Self::Answered(serde_json::from_str(json)?),
            _ => return Ok(None),
        }))
    }
}

/// An approval has had its answer, at whichever door.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Answered {
    pub approval_id: String,
    pub approved: bool,
}

/// A piece of what a command on the workbench prints, or of how an MCP server is getting on.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CommandOutput {
    pub run_id: String,
    pub output: String,
}

/// A memory that a model was shown.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct GivenMemory {
    pub id: String,
    pub summary: String,
}

/// A piece of the answer.
#[derive(Serialize, Deserialize)]
pub struct Delta {
    pub delta: String,
}

#[derive(Serialize, Deserialize)]
pub struct Progress {
    #[serde(flatten)]
    pub stage: Stage,
    pub message: String,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "stage", rename_all = "kebab-case")]
pub enum Stage {
    RecallingMemory,
    MemoryRecalled {
        count: usize,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        memories: Vec<GivenMemory>,
    },
    DraftingAnswer {
        turn: usize,
    },
    AttachmentCut,
    Summarising,
    /// The message is the summary that now stands for the earlier conversation.
    Compacted,
    /// The model is not shown something, and the message says what.
    LeftOut,
    Fallback,
    /// The text so far was no part of the answer.
    TextWithdrawn,
    /// The message is one that the owner has sent meanwhile, and the model now gets.
    Heard,
    /// One that only a newer daemon has.
    #[serde(other)]
    Unknown,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolCallNews {
    pub run_id: String,
    pub parent_run_id: String,
    pub tool: String,
    pub status: CallStatus,
    /// When it starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Object>,
    /// In a few words: when it starts, what it is about, and when it has completed, what it gave.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub gist: String,
    /// It has failed because the owner said no.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub denied: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint_id: Option<String>,
    /// Why it or its command failed, or why it completed without changing anything.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CallStatus {
    Started,
    Completed,
    Failed,
}
