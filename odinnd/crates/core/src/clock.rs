//! Points in time as Odinn stores and shows them: UTC, to the millisecond.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tokio::sync::Notify;

use crate::error;

/// Milliseconds since the epoch, written as `2026-01-02T03:04:05.000Z`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, sqlx::Type)]
#[sqlx(transparent)]
pub struct Time(pub i64);

impl Time {
    pub const NEVER: Self = Self(i64::MAX);

    /// For serde, where a time comes as the number that a column holds.
    pub fn from_column<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        i64::deserialize(deserializer).map(Self)
    }

    pub fn now() -> Self {
        Timestamp::now().into()
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self(timestamp.as_millisecond())
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A file or a commit can claim any time at all.
        let nearest = if self.0 < 0 {
            Timestamp::MIN
        } else {
            Timestamp::MAX
        };
        write!(
            f,
            "{:.3}",
            Timestamp::from_millisecond(self.0).unwrap_or(nearest)
        )
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        // People write the last day of 9999 for "never", and that is just past what a timestamp holds.
        let parsed = if text.starts_with("9999-12-31T") {
            Ok(Timestamp::MAX)
        } else {
            text.trim().parse::<Timestamp>()
        };
        parsed
            .map(Self::from)
            .map_err(|_| serde::de::Error::custom("expected a time like 2026-01-02T03:04:05Z"))
    }
}

impl JsonSchema for Time {
    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date-time"})
    }
}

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
