//! Getting the state folder's lock, which another daemon may be about to give up.

use std::time::Duration;

use odinn_core::{
    error::Result,
    state::{Lock, StateDir},
};
use odinn_proto::Empty;
use tokio::time::{Instant, sleep, timeout};

/// For a holder that does not answer, as it is starting or stopping.
const SILENT_HOLDER: Duration = Duration::from_secs(1);

/// For one that has agreed to stop.
const LEAVING_HOLDER: Duration = Duration::from_secs(15);

const RETRY: Duration = Duration::from_millis(10);

/// `None` if another daemon keeps it. With `ask_for_it`, one that was started on demand gives way.
pub async fn take(state: &StateDir, ask_for_it: bool) -> Result<Option<Lock>> {
    let mut deadline = Instant::now() + SILENT_HOLDER;
    loop {
        let lock = state.try_lock()?;
        if lock.is_some() || !ask_for_it || Instant::now() > deadline {
            return Ok(lock);
        }
        match timeout(SILENT_HOLDER, agrees_to_stop(state))
            .await
            .ok()
            .flatten()
        {
            Some(true) => deadline = Instant::now() + LEAVING_HOLDER,
            Some(false) => return Ok(None),
            None => {}
        }
        sleep(RETRY).await;
    }
}

async fn agrees_to_stop(state: &StateDir) -> Option<bool> {
    match odinn_proto::connect(state.paths())
        .await
        .ok()??
        .control()
        .hand_over(Empty {})
        .await
    {
        Ok(_) => Some(true),
        Err(refusal) => refusal
            .metadata()
            .contains_key(odinn_proto::NEXT_ACTION)
            .then_some(false),
    }
}
