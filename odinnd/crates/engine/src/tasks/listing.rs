//! Choosing and counting tasks.
//!
//! Those that are active are few, and are read whole. Those that have ended are counted from
//! `run_counts` and read from the latest back, so only a search by text or time grows with history.

use odinn_core::{
    clock::Time,
    error::{Error, Result},
    json::Text,
    paging::Pagination,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::{
    AssertSqlSafe, FromRow, SqliteConnection,
    sqlite::{SqliteArguments, SqliteRow},
};

pub const ACTIVE: [&str; 4] = ["queued", "running", "cancelling", "awaiting_approval"];
const REVIEW: [&str; 5] = ["failed", "denied", "blocked", "cancelled", "needs-review"];
const COMPLETED: &str = "completed";
const CATEGORIES: [&str; 4] = ["system", "automation", "agent", "user"];

/// These take the parameters of [`Conditions`].
const IN_CATEGORY: &str = "(?2 IS NULL OR category = ?2) AND (?3 OR category != 'system')";
const HAS_STATUS: &str = "instr(?1, ' ' || status || ' ')";
const HAS_TEXT: &str = "(?4 IS NULL OR concat_ws(char(10), replace(tool, '.', ' · '), tool, message, actor, category) REGEXP ?4)";
/// Its id starts with the text, or the name of its schedule or its chat has it.
const IS_NAMED: &str = "id IN (
    SELECT id FROM runs WHERE id >= ?5 AND id < ?5 || char(0x10ffff)
    UNION ALL SELECT id FROM jobs WHERE id >= ?5 AND id < ?5 || char(0x10ffff)
    UNION ALL SELECT jobs.id FROM schedules CROSS JOIN jobs ON schedule_id = schedules.id
        WHERE name REGEXP ?4
    UNION ALL SELECT run_id FROM sessions CROSS JOIN exchanges ON session_seq = seq
        WHERE title REGEXP ?4)";
const HAS_ENDED: &str = "status NOT IN ('running', 'awaiting_approval')";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Query {
    /// Part of the title, tool, message, actor or category, or of the name of its schedule or its
    /// chat, in any case. Or the start of its id.
    pub q: Option<Text<1024>>,
    /// `all`, one status, `active` or `review`.
    pub status: Option<String>,
    /// `all`, `system`, `automation`, `agent` or `user`.
    pub category: Option<String>,
    pub include_system: bool,
    /// Those that last changed between these two.
    #[schemars(with = "Option<String>")]
    pub from: Option<Time>,
    #[schemars(with = "Option<String>")]
    pub to: Option<Time>,
    pub page: Option<i64>,
    /// 25 by default, and held to 5..100.
    pub page_size: Option<i64>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "TaskSummary")]
pub struct Summary {
    total: i64,
    running: i64,
    completed: i64,
    needs_review: i64,
}

pub struct Listing {
    pub ids: Vec<String>,
    pub summary: Summary,
    pub pagination: Pagination,
}

/// A checked [`Query`].
struct Conditions {
    statuses: Vec<&'static str>,
    category: Option<String>,
    include_system: bool,
    pattern: Option<String>,
    text: Option<String>,
    period: Option<(Time, Time)>,
}

impl Conditions {
    fn of(query: &Query) -> Result<Self> {
        let all = ACTIVE.into_iter().chain(REVIEW).chain([COMPLETED]);
        let statuses: Vec<_> = match &*query
            .status
            .as_deref()
            .unwrap_or("all")
            .replace("awaiting-", "awaiting_")
        {
            "all" => all.collect(),
            "active" => ACTIVE.into(),
            "review" => REVIEW.into(),
            one => all.filter(|&status| status == one).collect(),
        };
        if statuses.is_empty() {
            return Err(Error::invalid_field(
                "status",
                "expected all, active, review or one status",
            ));
        }
        let category = query.category.clone().filter(|category| category != "all");
        if category
            .as_deref()
            .is_some_and(|category| !CATEGORIES.contains(&category))
        {
            return Err(Error::invalid_field(
                "category",
                format_args!("expected all, {}", CATEGORIES.join(", ")),
            ));
        }
        let pattern = query
            .q
            .as_deref()
            .map(|q| format!("(?i){}", regex::escape(q)));
        Ok(Self {
            statuses,
            category,
            include_system: query.include_system,
            pattern,
            text: query.q.as_deref().map(|q| q.trim().into()),
            period: (query.from.or(query.to)).map(|_| {
                (
                    query.from.unwrap_or_default(),
                    query.to.unwrap_or(Time::NEVER),
                )
            }),
        })
    }

    /// The `FROM` and `WHERE` of the matching runs that have ended.
    fn ended(&self) -> String {
        let (runs, rare) = match self.statuses.contains(&COMPLETED) {
            true => ("runs NOT INDEXED", "true"),
            false => ("runs INDEXED BY runs_incomplete", "status != 'completed'"),
        };
        // A run's text is its label's and its message, and one that completed has no message.
        format!(
            "FROM {runs} WHERE {rare}
             AND label IN (SELECT label FROM categories WHERE {IN_CATEGORY})
                AND {HAS_STATUS} AND {HAS_ENDED}
                AND (?6 IS NULL
                    OR (SELECT at FROM audit_events WHERE seq = last_seq) BETWEEN ?6 AND ?7)
                AND (?4 IS NULL OR {IS_NAMED} OR label IN (SELECT label
                FROM (SELECT *, '' AS message FROM categories) WHERE {HAS_TEXT})
                    OR status != 'completed'
                    AND (SELECT coalesce(body ->> 'message', '') FROM audit_events
                    WHERE seq = last_seq AND json_valid(body)) REGEXP ?4)"
        )
    }

    fn on<T: for<'r> FromRow<'r, SqliteRow>>(
        &self,
        sql: String,
    ) -> sqlx::query::QueryAs<'static, sqlx::Sqlite, T, SqliteArguments> {
        let statuses = format!(" {} ", self.statuses.join(" "));
        sqlx::query_as(AssertSqlSafe(sql))
            .bind(statuses)
            .bind(self.category.clone())
            .bind(self.include_system)
            .bind(self.pattern.clone())
            .bind(self.text.clone())
            .bind(self.period.map(|(from, _)| from))
            .bind(self.period.map(|(_, to)| to))
    }
}

pub async fn list(snapshot: &mut SqliteConnection, query: Query) -> Result<Listing> {
    let conditions = Conditions::of(&query)?;
    let active = format!(
        "FROM active_tasks WHERE {IN_CATEGORY} AND {HAS_STATUS} AND ({HAS_TEXT} OR {IS_NAMED})
         AND (?6 IS NULL OR updated_at BETWEEN ?6 AND ?7)"
    );
    let ended = conditions.ended();
    let ended_counts = match conditions.pattern.is_some() || conditions.period.is_some() {
        true => format!("SELECT status, count(*) {ended} GROUP BY status"),
        false => format!(
            "SELECT status, sum(count) FROM run_counts CROSS JOIN categories USING (label)
             WHERE {IN_CATEGORY} AND {HAS_STATUS} AND {HAS_ENDED} GROUP BY status"
        ),
    };
    let counts = conditions.on(format!(
        "SELECT status, count(*) {active} GROUP BY status UNION ALL {ended_counts}"
    ));
    let counts: Vec<(String, i64)> = counts.fetch_all(&mut *snapshot).await?;
    let count = |group: &[&str]| {
        counts
            .iter()
            .filter(|(status, _)| group.contains(&&**status))
            .map(|(_, count)| count)
            .sum()
    };
    let running = count(&ACTIVE);
    let completed = count(&[COMPLETED]);
    let needs_review = count(&REVIEW);
    let summary = Summary {
        total: running + completed + needs_review,
        running,
        completed,
        needs_review,
    };

    let pagination = Pagination::new(
        query.page,
        query.page_size.unwrap_or(25).clamp(5, 100),
        summary.total,
    );
    let ids = conditions.on::<(String,)>(format!(
        "SELECT id FROM (
            SELECT id, updated_at, position {active} UNION ALL
            SELECT id, (SELECT at FROM audit_events WHERE seq = last_seq), last_seq
            FROM (SELECT id, last_seq {ended} ORDER BY last_seq DESC LIMIT min(?8 + ?9, ?10))
         ) ORDER BY updated_at DESC, position DESC LIMIT ?8 OFFSET ?9"
    ));
    let ids = ids
        .bind(pagination.page_size)
        .bind(pagination.offset())
        .bind(completed + needs_review);
    Ok(Listing {
        ids: ids
            .fetch_all(snapshot)
            .await?
            .into_iter()
            .map(|(id,)| id)
            .collect(),
        summary,
        pagination,
    })
}
