//! Filtering, paging and counting events.

use std::sync::Arc;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use jiff::{civil::Date, tz::TimeZone};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{
    json,
    value::{RawValue, to_raw_value},
};
use sqlx::{
    FromRow, Sqlite, SqliteConnection, SqlitePool,
    sqlite::{SqliteArguments, SqliteRow},
};

use super::{Audit, event::Recorded};
use crate::{
    clock::Time,
    error::{Context, Error, Result},
    paging::Pagination,
    store::scan,
};

const MAX_SEARCH_CHARS: usize = 1024;
const MILLISECONDS_PER_DAY: i64 = 86_400_000;

/// More matches than this lie so close together that reading the log finds a page of them sooner
/// than sorting them all.
const MAX_SORTED: i64 = 50_000;

/// Filters combine.
#[derive(Default, Deserialize, JsonSchema)]
pub struct Filter {
    /// Text that the event's JSON contains, in any case.
    pub q: Option<String>,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub tool: Option<String>,
    pub actor: Option<String>,
    /// `recorded`, `running`, `approval`, `completed`, `failed` or `denied`.
    pub outcome: Option<String>,
    /// A time, or a date for the start of that UTC day.
    pub from: Option<String>,
    /// A time, or a date for the end of that UTC day.
    pub to: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Query {
    #[serde(flatten)]
    filter: Filter,
    page: Option<i64>,
    /// 25 by default, and held to 10..100.
    page_size: Option<i64>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EventPage {
    /// Newest first. One that is damaged has only `seq`, `at` and the type `unreadable`.
    #[schemars(with = "Vec<Recorded<'static>>")]
    events: Vec<Box<RawValue>>,
    pagination: Pagination,
    summary: Summary,
    filtered_summary: Summary,
    facets: Facets,
}

#[derive(Clone, Serialize, JsonSchema, FromRow)]
#[serde(rename_all = "camelCase")]
struct Summary {
    events: i64,
    runs: i64,
    model_runs: i64,
    errors: i64,
    total_tokens: i64,
    first_at: Option<Time>,
    last_at: Option<Time>,
    /// The matching events lie between these.
    #[serde(skip)]
    first_seq: i64,
    #[serde(skip)]
    last_seq: i64,
}

#[derive(Serialize, JsonSchema)]
struct Facets {
    types: Vec<Facet>,
    tools: Vec<Facet>,
    actors: Vec<Facet>,
    outcomes: Vec<Facet>,
}

#[derive(Serialize, JsonSchema, FromRow)]
struct Facet {
    value: String,
    count: i64,
}

/// SQL around the events that [`Conditions`] select. It takes parameters 1 to 7.
///
/// `in_order` goes through the log, and `by_label` through an index of the labels that fit. That
/// reads no other event, but cannot stop early and cannot look for text.
macro_rules! matching {
    (in_order, $select:expr, $rest:literal) => {
        concat!(
            fitting_labels!(),
            $select,
            " FROM audit_events event CROSS JOIN audit_labels label ON label.id = event.label
              WHERE +event.label IN (SELECT id FROM fitting) AND at BETWEEN ?5 AND ?6
                AND (?7 IS NULL OR body REGEXP ?7) ",
            $rest
        )
    };
    (by_label, $select:expr, $rest:literal) => {
        concat!(
            fitting_labels!(),
            $select,
            " FROM fitting label CROSS JOIN audit_events event INDEXED BY audit_events_by_label
              ON event.label = label.id WHERE at BETWEEN ?5 AND ?6 AND ?7 IS NULL ",
            $rest
        )
    };
}

macro_rules! fitting_labels {
    () => {
        "WITH fitting AS MATERIALIZED (
            SELECT id, type, tool, outcome, events, tokens FROM audit_labels
            WHERE (?1 IS NULL OR type = ?1) AND (?2 IS NULL OR tool = ?2)
                AND (?3 IS NULL OR actor = ?3) AND (?4 IS NULL OR outcome = ?4)
        ) "
    };
}

macro_rules! facet {
    ($column:literal) => {
        concat!(
            "SELECT ",
            $column,
            " AS value, sum(events) AS count FROM audit_labels
             WHERE value IS NOT NULL GROUP BY value ORDER BY count DESC, value"
        )
    };
}

/// The figures of a summary that the labels keep count of.
macro_rules! sums_of_labels {
    () => {
        "SELECT coalesce(sum(events), 0) AS events,
            coalesce(sum(events) FILTER (WHERE type = 'task.started' AND tool = 'model.chat'), 0)
                AS model_runs,
            coalesce(sum(events) FILTER (WHERE outcome IN ('failed', 'denied')), 0) AS errors,
            coalesce(sum(tokens), 0) AS total_tokens,
            0 AS first_seq, 1 << 62 AS last_seq, "
    };
}

const WHOLE_SUMMARY: &str = concat!(
    sums_of_labels!(),
    "(SELECT coalesce(sum(count), 0) FROM run_counts) AS runs,
        (SELECT at FROM audit_events ORDER BY seq LIMIT 1) AS first_at,
        (SELECT at FROM audit_events ORDER BY seq DESC LIMIT 1) AS last_at
    FROM audit_labels"
);

const MOST_RUNS_END_FITTING: &str = concat!(
    fitting_labels!(),
    "SELECT total(count) FILTER (WHERE label IN (SELECT id FROM fitting)) > 0.75 * total(count)
    FROM run_counts"
);

/// For labels alone. Runs are counted by their last event, so only those that end on another label
/// are looked into.
const SUMMARY_OF_MOST: &str = concat!(
    fitting_labels!(),
    sums_of_labels!(),
    "(SELECT sum(count) FROM run_counts WHERE label IN (SELECT id FROM fitting)) + (
            SELECT count(*) FROM runs WHERE label NOT IN (SELECT id FROM fitting) AND EXISTS (
                SELECT 1 FROM audit_events
                WHERE run_id = runs.id AND +label IN (SELECT id FROM fitting))
        ) AS runs,
        min((SELECT min(at) FROM audit_events WHERE label = fitting.id)) AS first_at,
        max((SELECT max(at) FROM audit_events WHERE label = fitting.id)) AS last_at
    FROM fitting"
);

macro_rules! summary {
    () => {
        "SELECT count(*) AS events, count(DISTINCT run_id) AS runs,
            count(*) FILTER (WHERE type = 'task.started' AND tool = 'model.chat') AS model_runs,
            count(*) FILTER (WHERE outcome IN ('failed', 'denied')) AS errors,
            coalesce(sum(body ->> '$.data.output.usage.totalTokens')
                FILTER (WHERE type = 'task.completed' AND tool = 'model.chat'), 0) AS total_tokens,
            min(at) AS first_at, max(at) AS last_at,
            coalesce(min(seq), 0) AS first_seq, coalesce(max(seq), 0) AS last_seq"
    };
}

const SUMMARY_BY_LABEL: &str = matching!(by_label, summary!(), "");

/// If no label fits, it reads no event.
const SUMMARY_IN_ORDER: &str = matching!(
    in_order,
    summary!(),
    "AND seq > (SELECT iif(count(*), 0, 1 << 62) FROM fitting)"
);

const PAGE_BY_LABEL: &str = matching!(
    by_label,
    "SELECT seq, at, body FROM audit_events WHERE seq IN (SELECT seq",
    "AND seq BETWEEN ?8 AND ?9 ORDER BY seq DESC LIMIT ?10 OFFSET ?11) ORDER BY seq DESC"
);

const PAGE_IN_ORDER: &str = matching!(
    in_order,
    "SELECT seq, at, body",
    "AND seq BETWEEN ?8 AND ?9 ORDER BY seq DESC LIMIT ?10 OFFSET ?11"
);

/// Where a follower begins.
pub enum Start {
    /// After this event, or else with the next to come.
    After(Option<i64>),
    /// With so many of those there are.
    Newest(u32),
}

/// A checked [`Filter`].
#[derive(Default, PartialEq)]
struct Conditions {
    labels: [Option<String>; 4],
    from: Option<Time>,
    to: Option<Time>,
    pattern: Option<String>,
}

impl Conditions {
    fn of(
        Filter {
            q,
            kind,
            tool,
            actor,
            outcome,
            from,
            to,
        }: Filter,
    ) -> Result<Self> {
        if q.as_ref()
            .is_some_and(|q| q.chars().count() > MAX_SEARCH_CHARS)
        {
            return Err(Error::invalid_field(
                "q",
                format_args!("it is over {MAX_SEARCH_CHARS} characters"),
            ));
        }
        Ok(Self {
            labels: [kind, tool, actor, outcome],
            from: from.map(|text| moment("from", &text, 0)).transpose()?,
            to: to
                .map(|text| moment("to", &text, MILLISECONDS_PER_DAY - 1))
                .transpose()?,
            pattern: q.map(|q| format!("(?i){}", regex::escape(&q))),
        })
    }

    async fn summary(&self, snapshot: &mut SqliteConnection) -> Result<Summary> {
        let has_times = self.from.is_some() || self.to.is_some();
        let sql = if self.pattern.is_some() {
            SUMMARY_IN_ORDER
        } else if !has_times && self.fit_most_runs(snapshot).await? {
            SUMMARY_OF_MOST
        } else {
            SUMMARY_BY_LABEL
        };
        Ok(self.on(sql).fetch_one(snapshot).await?)
    }

    async fn fit_most_runs(&self, snapshot: &mut SqliteConnection) -> Result<bool> {
        let (fit,) = self.on(MOST_RUNS_END_FITTING).fetch_one(snapshot).await?;
        Ok(fit)
    }

    async fn batch(
        self: Arc<Self>,
        readers: SqlitePool,
        after: i64,
        end: i64,
    ) -> Result<Vec<(i64, String)>> {
        let rows = self.on(matching!(
            in_order,
            "SELECT seq, body",
            "AND seq > ?8 AND seq <= ?9 ORDER BY seq"
        ));
        scan::batch(
            rows.bind(after).bind(end).fetch(&readers),
            |(_, body): &(i64, String)| body.len(),
        )
        .await
    }

    fn on<T: for<'r> FromRow<'r, SqliteRow>>(
        &self,
        sql: &'static str,
    ) -> sqlx::query::QueryAs<'static, Sqlite, T, SqliteArguments> {
        let by_label = self
            .labels
            .iter()
            .fold(sqlx::query_as(sql), |query, label| {
                query.bind(label.clone())
            });
        by_label
            .bind(self.from.unwrap_or(Time(i64::MIN)))
            .bind(self.to.unwrap_or(Time(i64::MAX)))
            .bind(self.pattern.clone())
    }
}

/// A timestamp, or so many milliseconds into a date.
pub(super) fn moment(field: &str, text: &str, into_day: i64) -> Result<Time> {
    if let Ok(timestamp) = text.parse::<jiff::Timestamp>() {
        return Ok(timestamp.into());
    }
    let midnight =
        Date::strptime("%F", text).and_then(|date| TimeZone::UTC.to_timestamp(date.at(0, 0, 0, 0)));
    midnight
        .map(|midnight| Time(midnight.as_millisecond() + into_day))
        .map_err(|_| {
            Error::invalid_field(
                field,
                "expected a date or a time, like 2026-01-02 or 2026-01-02T03:04:05Z",
            )
        })
}

impl Audit {
    pub async fn query(
        &self,
        Query {
            filter,
            page,
            page_size,
        }: Query,
    ) -> Result<EventPage> {
        let conditions = Conditions::of(filter)?;
        let mut snapshot = self.readers.begin().await?;
        let summary: Summary = sqlx::query_as(WHOLE_SUMMARY)
            .fetch_one(&mut *snapshot)
            .await?;
        let is_filtered = conditions != Conditions::default();
        let is_by_label = is_filtered && conditions.pattern.is_none();
        let filtered_summary: Summary = if is_filtered {
            conditions.summary(&mut snapshot).await?
        } else {
            summary.clone()
        };
        let pagination = Pagination::new(
            page,
            page_size.unwrap_or(25).clamp(10, 100),
            filtered_summary.events,
        );
        let sql = if is_by_label && filtered_summary.events <= MAX_SORTED {
            PAGE_BY_LABEL
        } else {
            PAGE_IN_ORDER
        };
        let bodies = conditions
            .on::<(i64, Time, String)>(sql)
            .bind(filtered_summary.first_seq)
            .bind(filtered_summary.last_seq)
            .bind(pagination.page_size)
            .bind(pagination.offset())
            .fetch_all(&mut *snapshot)
            .await?;
        let read = |(seq, at, body)| {
            let stand_in = || json!({"seq": seq, "at": at, "type": "unreadable"});
            RawValue::from_string(body).or_else(|_| to_raw_value(&stand_in()))
        };
        let events = bodies.into_iter().map(read).collect::<Result<_, _>>();
        let facets = facets(&mut snapshot).await?;
        Ok(EventPage {
            events: events.context("read a stored event")?,
            pagination,
            summary,
            filtered_summary,
            facets,
        })
    }

    /// The matching events as a JSON array, oldest first. With a limit, the newest so many.
    pub async fn events(
        &self,
        filter: Filter,
        limit: Option<u32>,
    ) -> Result<impl Stream<Item = Result<String>> + Send + use<>> {
        let conditions = Arc::new(Conditions::of(filter)?);
        let end = self.tip.borrow().seq;
        let start = self.before_newest(&conditions, limit, end).await?;
        let readers = self.readers.clone();
        Ok(scan::json_array(start, None, move |after| {
            conditions.clone().batch(readers.clone(), after, end)
        }))
    }

    /// Each matching event with its `seq`, without end. A reader is only a position, so one that
    /// stalls holds nothing up.
    pub async fn follow(
        &self,
        filter: Filter,
        start: Start,
    ) -> Result<impl Stream<Item = Result<(i64, String)>> + Send + use<>> {
        let conditions = Arc::new(Conditions::of(filter)?);
        let readers = self.readers.clone();
        let now = self.tip.borrow().seq;
        let start = match start {
            Start::After(seq) => seq.map_or(now, |seq| seq.min(now)),
            Start::Newest(count) => self.before_newest(&conditions, Some(count), now).await?,
        };
        let batches = stream::try_unfold((self.tip.clone(), start), move |(mut tip, after)| {
            let readers = readers.clone();
            let conditions = conditions.clone();
            async move {
                let Ok(end) = tip.wait_for(|tip| tip.seq > after).await.map(|tip| tip.seq) else {
                    return Ok(None);
                };
                let batch = conditions.batch(readers, after, end).await?;
                let reached = batch.last().map_or(end, |(seq, _)| *seq);
                Ok::<_, Error>(Some((stream::iter(batch).map(Ok), (tip, reached))))
            }
        });
        Ok(batches.try_flatten())
    }

    /// The event after which the newest `count` that match begin.
    async fn before_newest(
        &self,
        conditions: &Conditions,
        count: Option<u32>,
        end: i64,
    ) -> Result<i64> {
        let Some(count) = count else { return Ok(0) };
        let left_out = conditions.on(matching!(
            in_order,
            "SELECT seq",
            "AND seq <= ?8 ORDER BY seq DESC LIMIT 1 OFFSET ?9"
        ));
        let (seq,) = left_out
            .bind(end)
            .bind(count)
            .fetch_optional(&self.readers)
            .await?
            .unwrap_or_default();
        Ok(seq)
    }
}

async fn facets(snapshot: &mut SqliteConnection) -> Result<Facets> {
    Ok(Facets {
        types: sqlx::query_as(facet!("type"))
            .fetch_all(&mut *snapshot)
            .await?,
        tools: sqlx::query_as(facet!("tool"))
            .fetch_all(&mut *snapshot)
            .await?,
        actors: sqlx::query_as(facet!("actor"))
            .fetch_all(&mut *snapshot)
            .await?,
        outcomes: sqlx::query_as(facet!("outcome"))
            .fetch_all(&mut *snapshot)
            .await?,
    })
}
