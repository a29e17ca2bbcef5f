//! The wall clock, and keeping deadlines by it.

use std::{sync::Arc, time::Duration};

pub use odinn_proto::Time;
use tokio::sync::Notify;

use crate::error;

/// A timer stands still while a laptop sleeps, and the wall clock can be set, so no wait is longer.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// After a tick that failed, as on a full disk.
const RETRY: Duration = Duration::from_secs(1);

/// The wall clock that deadlines are kept by.
#[derive(Clone)]
pub struct Clock(Arc<dyn Fn() -> Time + Send + Sync>);

impl Clock {
    pub fn new(now: impl Fn() -> Time + Send + Sync + 'static) -> Self {
        Self(Arc::new(now))
    }

    pub fn now(&self) -> Time {
        self.0()
    }

    /// Calls `tick` now, whenever the deadline that it gave comes, and whenever `changed` is told.
    /// With no deadline, no timer runs.
    pub async fn keep_deadlines<F: Future<Output = error::Result<Option<Time>>>>(
        &self,
        changed: &Notify,
        tick: impl Fn() -> F,
    ) {
        let mut was_failing = false;
        loop {
            let outcome = tick().await;
            if let (Err(error), false) = (
                &outcome,
                std::mem::replace(&mut was_failing, outcome.is_err()),
            ) {
                tracing::error!(
                    "something that is due could not be done, and will be tried again: {error}"
                );
            }
            let until = |deadline: Time| {
                Duration::from_millis((deadline.0 - self.now().0).max(0).unsigned_abs())
            };
            match outcome.map_or(Some(RETRY), |deadline| deadline.map(until)) {
                Some(wait) => tokio::time::timeout(wait.min(LONGEST_WAIT), changed.notified())
                    .await
                    .unwrap_or(()),
                None => changed.notified().await,
            }
        }
    }
}
