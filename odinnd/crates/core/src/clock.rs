//! The wall clock, and keeping deadlines by it.

use std::{sync::Arc, time::Duration};

use jiff::tz::TimeZone;
pub use odinn_proto::Time;
use tokio::sync::Notify;

use crate::error::{Error, Result};

/// A timer stands still while a laptop sleeps, and the wall clock can be set, so no wait is longer.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// After a tick that failed, as on a full disk.
const RETRY_MILLISECONDS: i64 = 1000;

/// The zone with this IANA name.
pub fn zone(name: &str) -> Result<TimeZone> {
    TimeZone::get(name)
        .ok()
        .filter(|zone| zone.iana_name().is_some())
        .ok_or_else(|| {
            Error::invalid_field("timezone", format_args!("there is no zone named {name}")).hint(
                "Use an IANA name, such as Europe/Berlin or UTC. The machine needs the tzdata \
                 package.",
            )
        })
}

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

    /// Returns at `deadline`, or sooner for the caller to look at the clock again.
    pub async fn sleep_towards(&self, deadline: Time) {
        let left = (deadline.0 - self.now().0).max(0).unsigned_abs();
        tokio::time::sleep(Duration::from_millis(left).min(LONGEST_WAIT)).await;
    }

    /// Calls `tick` now, whenever the deadline that it gave comes, and whenever `changed` is told.
    /// With no deadline, no timer runs.
    pub async fn keep_deadlines<F: Future<Output = Result<Option<Time>>>>(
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
            let retry_at = Time(self.now().0 + RETRY_MILLISECONDS);
            match outcome.unwrap_or(Some(retry_at)) {
                Some(deadline) => tokio::select! {
                    () = self.sleep_towards(deadline) => {}
                    () = changed.notified() => {}
                },
                None => changed.notified().await,
            }
        }
    }
}
