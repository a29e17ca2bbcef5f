//! How many runs ended on each of the last days.

use jiff::{Timestamp, ToSpan, tz::TimeZone};
use odinn_core::{
    clock::Time,
    error::{Context, Result},
    json::{self, Bounded},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, SqlitePool};

#[derive(Deserialize, JsonSchema)]
pub struct Span {
    /// How many days, today included.
    #[serde(default)]
    days: Bounded<1, 90, 14>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "TaskDays")]
pub struct Days {
    /// Oldest first.
    days: Vec<Day>,
}

#[derive(Serialize, JsonSchema, FromRow)]
#[schemars(rename = "TaskDay")]
struct Day {
    /// In the machine's time zone.
    day: String,
    /// Without those of the `system` category.
    runs: i64,
    /// Those of them that did not complete.
    incomplete: i64,
}

/// Events are in order of time, so each day's first is found by bisection. Its runs are those of
/// whole stretches of `run_counts`, corrected by the runs that lie `ahead` of either end in its stretch.
/// The schema fixes a stretch at 2^14 events.
const DAYS: &str = "
    WITH RECURSIVE search (day, start, low, high) AS (
        SELECT key, value,
            coalesce((SELECT min(seq) FROM audit_events), 0),
            coalesce((SELECT max(seq) + 1 FROM audit_events), 0)
        FROM json_each(?)
        UNION ALL
        SELECT day, start, iif(at < start, seq + 1, low), iif(at < start, high, seq)
        FROM search CROSS JOIN audit_events ON seq = (low + high) / 2 WHERE low < high
    ),
    hidden AS MATERIALIZED (
        SELECT label FROM categories WHERE category = 'system' AND label IS NOT NULL
    ),
    starts AS MATERIALIZED (
        SELECT day, first, (
            SELECT count(*) FROM runs
            WHERE last_seq >= first >> 14 << 14 AND last_seq < first AND label NOT IN hidden
        ) AS ahead
        FROM (SELECT day, max(low) AS first FROM search GROUP BY day)
    ),
    spans AS (
        SELECT day, first, lead(first, 1, 1 << 62) OVER days AS next,
            lead(ahead, 1, 0) OVER days - ahead AS correction
        FROM starts WINDOW days AS (ORDER BY day)
    )
    SELECT day,
        correction + (
            SELECT coalesce(sum(count), 0) FROM run_counts
            WHERE stretch >= first >> 14 AND stretch < next >> 14 AND label NOT IN hidden
        ) AS runs,
        (
            SELECT count(*) FROM runs INDEXED BY runs_incomplete
            WHERE status != 'completed' AND last_seq >= first AND last_seq < next
                AND label NOT IN hidden
        ) AS incomplete
    FROM spans ORDER BY day";

impl Days {
    pub async fn until(readers: &SqlitePool, now: Time, Span { days }: Span) -> Result<Self> {
        let zone = TimeZone::system();
        let today = Timestamp::from_millisecond(now.0)
            .unwrap_or_default()
            .to_zoned_datetime(zone.clone())
            .date();
        let mut starts = json::Object::new();
        for date in today.series(-1.day()).take(days.get()) {
            let midnight = zone
                .to_timestamp(date.at(0, 0, 0, 0))
                .context("find the start of a day")?;
            starts.insert(date.to_string(), midnight.as_millisecond().into());
        }
        Ok(Self {
            days: sqlx::query_as(DAYS)
                .bind(json::to_string(&starts))
                .fetch_all(readers)
                .await?,
        })
    }
}
