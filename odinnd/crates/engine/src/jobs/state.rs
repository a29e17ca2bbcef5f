//! A job's states, and what moves it between them. No I/O.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_ATTEMPTS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, sqlx::Type)]
#[serde(rename_all = "kebab-case")]
#[sqlx(rename_all = "kebab-case")]
#[schemars(rename = "JobStatus")]
pub enum Status {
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

impl Status {
    pub fn is_final(self) -> bool {
        matches!(
            self,
            Self::Completed | Self::Failed | Self::Cancelled | Self::NeedsReview
        )
    }

    pub fn after_cancel(self) -> Self {
        match self {
            Self::Queued | Self::AwaitingApproval => Self::Cancelled,
            Self::Running => Self::Cancelling,
            settled => settled,
        }
    }

    /// For a running job that a time-out, a cancel, a shutdown or a crash has cut short.
    pub fn after_interruption(self, can_repeat: bool, attempts: u32) -> Self {
        match self {
            _ if !can_repeat => Self::NeedsReview,
            Self::Cancelling => Self::Cancelled,
            _ if attempts < MAX_ATTEMPTS => Self::Queued,
            _ => Self::Failed,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Status::*;

    #[test]
    fn only_a_retry_safe_job_runs_again() {
        for (status, retry_safe, attempts, expected) in [
            (Running, true, 1, Queued),
            (Running, true, 2, Queued),
            (Running, true, 3, Failed),
            (Cancelling, true, 1, Cancelled),
            (Running, false, 1, NeedsReview),
            (Cancelling, false, 1, NeedsReview),
        ] {
            assert_eq!(status.after_interruption(retry_safe, attempts), expected);
        }
    }
}
