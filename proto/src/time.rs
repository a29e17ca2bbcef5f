//! Points in time as Odinn stores and shows them: UTC, to the millisecond.

use std::{borrow::Cow, fmt};

use jiff::{Timestamp, ZonedDateTime, tz::TimeZone};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Milliseconds since the epoch, written as `2026-01-02T03:04:05.000Z`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(transparent))]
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

    /// A file or a commit can claim any time at all, so this is the nearest that can be held.
    fn nearest(self) -> Timestamp {
        let limit = if self.0 < 0 {
            Timestamp::MIN
        } else {
            Timestamp::MAX
        };
        Timestamp::from_millisecond(self.0).unwrap_or(limit)
    }

    pub fn in_zone(self, zone: &TimeZone) -> ZonedDateTime {
        self.nearest().to_zoned_datetime(zone.clone())
    }
}

/// The IANA name of this machine's zone. One with no zone set, as containers are, keeps UTC.
pub fn machine_zone() -> Option<String> {
    let zone = TimeZone::system();
    let now = Timestamp::now();
    let is_utc = zone.to_offset(now).is_zero() && zone.following(now).next().is_none();
    zone.iana_name().or(is_utc.then_some("UTC")).map(Into::into)
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self(timestamp.as_millisecond())
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}", self.nearest())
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
        // People write the last day of 9999 for "never", and that is just past what a timestamp
        // holds.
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
