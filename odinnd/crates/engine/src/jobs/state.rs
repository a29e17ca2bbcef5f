//! What moves a job from one status to the next. No I/O.

use odinn_proto::replies::JobStatus;

const MAX_ATTEMPTS: u32 = 3;

pub fn after_cancel(status: JobStatus) -> JobStatus {
    match status {
        JobStatus::Queued | JobStatus::AwaitingApproval => JobStatus::Cancelled,
        JobStatus::Running => JobStatus::Cancelling,
        settled => settled,
    }
}

/// For a running job that a time-out, a cancel, a shutdown or a crash has cut short.
pub fn after_interruption(status: JobStatus, can_repeat: bool, attempts: u32) -> JobStatus {
    match status {
        _ if !can_repeat => JobStatus::NeedsReview,
        JobStatus::Cancelling => JobStatus::Cancelled,
        _ if attempts < MAX_ATTEMPTS => JobStatus::Queued,
        _ => JobStatus::Failed,
    }
}

#[cfg(test)]
mod tests {
    use super::JobStatus::*;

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
            assert_eq!(
                super::after_interruption(status, retry_safe, attempts),
                expected
            );
        }
    }
}
