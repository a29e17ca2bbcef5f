use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Object, Stored, is_false};
use crate::Time;

#[derive(Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "sqlx", derive(sqlx::FromRow))]
#[serde(rename_all = "camelCase")]
pub struct Job {
    pub schema_version: u8,
    pub id: String,
    pub status: JobStatus,
    /// `task` in its recorded form.
    pub payload: Stored,
    pub attempts: u32,
    pub timeout_ms: u32,
    pub retry_safe: bool,
    /// The real input outlasts a restart.
    pub recovery_input_available: bool,
    /// The task result in its recorded form.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Stored>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// What the operator found, after `needs-review`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolution: Option<Stored>,
    pub created_at: Time,
    pub updated_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completed_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recovered_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduled_for: Option<Time>,
    #[serde(skip)]
    pub digest: String,
    #[serde(skip)]
    pub tool: String,
    #[serde(skip)]
    pub actor: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(rename_all = "kebab-case"))]
pub enum JobStatus {
    Queued,
    Running,
    AwaitingApproval,
    Cancelling,
    Completed,
    Failed,
    Cancelled,
    /// It may or may not have had its effect, and will never run again.
    NeedsReview,
}

impl JobStatus {
    pub fn is_final(self) -> bool {
        matches!(
            self,
            Self::Completed | Self::Failed | Self::Cancelled | Self::NeedsReview
        )
    }
}

/// What [`Job::payload`] holds.
#[derive(Serialize, Deserialize)]
pub struct JobPayload {
    pub task: RecordedTask,
}

/// A call in the form that may be stored in the clear.
#[derive(Serialize, Deserialize)]
pub struct RecordedTask {
    pub id: String,
    pub tool: String,
    pub input: Object,
    pub actor: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct JobReply {
    pub ok: bool,
    /// The same job was there already.
    #[serde(default, skip_serializing_if = "is_false")]
    pub replayed: bool,
    pub job: Job,
}

impl From<Job> for JobReply {
    fn from(job: Job) -> Self {
        Self {
            ok: true,
            replayed: false,
            job,
        }
    }
}
