//! How long to keep at a commit that fails.

use std::time::Duration;

use odinn_core::error::{Error, Kind};
use tokio_util::sync::CancellationToken;

pub const RETRY: Duration = Duration::from_secs(1);

const MAX_FAULTS: u32 = 5;

/// A full disk is waited out, as the owner can mend that and nothing else can be written meanwhile.
/// Any other fault is the commit's own, and gets a few tries.
#[derive(Default)]
pub struct CommitRetries {
    faults: u32,
}

impl CommitRetries {
    /// Pauses, and says whether to try again.
    pub async fn again(&mut self, error: &Error, stop: &CancellationToken) -> bool {
        self.faults += u32::from(error.kind != Kind::Unavailable);
        if self.faults == MAX_FAULTS {
            tracing::error!("a commit was given up after {MAX_FAULTS} tries: {error}");
            return false;
        }
        stop.run_until_cancelled(tokio::time::sleep(RETRY))
            .await
            .is_some()
    }
}
