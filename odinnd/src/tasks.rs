//! Runs and jobs in one list, for a person to look through. The `tasks` view joins the two.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sqlx::FromRow;
use sqlx::sqlite::{SqliteArguments, SqliteRow};

use crate::audit::{Recorded, RunDetail};
use crate::clock::Time;
use crate::error::{Error, Result};
use crate::jobs::Jobs;
use crate::jobs::table::Job;
use crate::json::Text;
use crate::paging::Pagination;
use crate::runs::{Executor, Ledger};

const ACTIVE: [&str; 4] = ["queued", "running", "cancelling", "awaiting_approval"];
const REVIEW: [&str; 5] = ["failed", "denied", "blocked", "cancelled", "needs-review"];
const CATEGORIES: [&str; 4] = ["system", "automation", "agent", "user"];

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Query {
    /// Part of the title, tool, message, actor or category, in any case.
    pub q: Option<Text<1024>>,
    /// `all`, one status, `active` or `review`.
    pub status: Option<String>,
    /// `all`, `system`, `automation`, `agent` or `user`.
    pub category: Option<String>,
    pub include_system: bool,
    pub page: Option<i64>,
    /// 25 by default, and held to 5..100.
    pub page_size: Option<i64>,
}

#[derive(FromRow)]
struct Row {
    id: String,
    tool: String,
    status: String,
    actor: String,
    category: String,
    started_at: Time,
    updated_at: Time,
    event_count: i64,
    message: String,
    has_job: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "TaskRow")]
struct Task {
    id: String,
    title: String,
    tool: String,
    status: String,
    actor: String,
    category: String,
    /// `job`, else the category.
    source: String,
    started_at: Time,
    updated_at: Time,
    duration_ms: i64,
    event_count: i64,
    /// Always 0: no tool attaches evidence.
    evidence_count: u8,
    message: String,
    replayable: bool,
    replay_reason: String,
    cancellable: bool,
    /// Only where one task is asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Vec<Recorded<'static>>>")]
    events: Option<Vec<Box<RawValue>>>,
}

#[derive(Serialize, JsonSchema, FromRow)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "TaskSummary")]
struct Summary {
    total: i64,
    running: i64,
    completed: i64,
    needs_review: i64,
}

#[derive(Serialize, JsonSchema)]
pub struct TaskPage {
    tasks: Vec<Task>,
    summary: Summary,
    pagination: Pagination,
}

#[derive(Serialize, JsonSchema)]
pub struct TaskDetail {
    task: Task,
    #[serde(skip_serializing_if = "Option::is_none")]
    run: Option<RunDetail>,
    #[serde(skip_serializing_if = "Option::is_none")]
    job: Option<Job>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ledger: Option<Ledger>,
}

/// SQL around the rows that [`Conditions`] select. It takes parameters 1 to 4.
macro_rules! matching {
    ($select:literal, $rest:literal) => {
        concat!(
            $select,
            " FROM tasks WHERE (?1 IS NULL OR instr(?1, ' ' || status || ' ')) AND (?2 IS NULL OR category = ?2)
                AND (?3 OR category != 'system')
                AND (?4 IS NULL OR concat_ws(char(10), replace(tool, '.', ' · '), tool, message, actor, category) REGEXP ?4) ",
            $rest
        )
    };
}

/// A checked [`Query`].
struct Conditions {
    statuses: Option<String>,
    category: Option<String>,
    include_system: bool,
    pattern: Option<String>,
}

fn listed(words: &[&str]) -> String {
    format!(" {} ", words.join(" "))
}

impl Conditions {
    fn of(query: &Query) -> Result<Self> {
        let statuses = match &*query.status.as_deref().unwrap_or("all").replace("awaiting-", "awaiting_") {
            "all" => None,
            "active" => Some(listed(&ACTIVE)),
            "review" => Some(listed(&REVIEW)),
            one if one == "completed" || ACTIVE.contains(&one) || REVIEW.contains(&one) => {
                Some(listed(&[one]))
            }
            _ => return Err(Error::invalid_field("status", "expected all, active, review or one status")),
        };
        let category = query.category.clone().filter(|category| category != "all");
        if category.as_deref().is_some_and(|category| !CATEGORIES.contains(&category)) {
            return Err(Error::invalid_field(
                "category",
                format_args!("expected all, {}", CATEGORIES.join(", ")),
            ));
        }
        let pattern = query.q.as_deref().map(|q| format!("(?i){}", regex::escape(q)));
        Ok(Self { statuses, category, include_system: query.include_system, pattern })
    }

    fn on<T: for<'r> FromRow<'r, SqliteRow>>(
        &self,
        sql: &'static str,
    ) -> sqlx::query::QueryAs<'static, sqlx::Sqlite, T, SqliteArguments> {
        sqlx::query_as(sql)
            .bind(self.statuses.clone())
            .bind(self.category.clone())
            .bind(self.include_system)
            .bind(self.pattern.clone())
    }
}

pub async fn list(executor: &Executor, query: Query) -> Result<TaskPage> {
    let conditions = Conditions::of(&query)?;
    let mut snapshot = executor.readers.begin().await?;
    let summary = conditions.on::<Summary>(matching!(
        "SELECT count(*) AS total, count(*) FILTER (WHERE instr(?5, ' ' || status || ' ')) AS running,
            count(*) FILTER (WHERE status = 'completed') AS completed,
            count(*) FILTER (WHERE instr(?6, ' ' || status || ' ')) AS needs_review",
        ""
    ));
    let summary = summary.bind(listed(&ACTIVE)).bind(listed(&REVIEW)).fetch_one(&mut *snapshot).await?;
    let pagination = Pagination::new(query.page, query.page_size.unwrap_or(25).clamp(5, 100), summary.total);
    let rows = conditions
        .on::<Row>(matching!("SELECT *", "ORDER BY updated_at DESC, position DESC LIMIT ?5 OFFSET ?6"));
    let rows = rows.bind(pagination.page_size).bind(pagination.offset()).fetch_all(&mut *snapshot).await?;
    drop(snapshot);

    let mut tasks = Vec::new();
    for row in rows {
        let run = executor.audit.find_run(&row.id).await?;
        tasks.push(Task::of(executor, row, run.as_ref()));
    }
    Ok(TaskPage { tasks, summary, pagination })
}

pub async fn get(executor: &Executor, jobs: &Jobs, id: &str) -> Result<TaskDetail> {
    let row =
        sqlx::query_as("SELECT * FROM tasks WHERE id = ?").bind(id).fetch_optional(&executor.readers).await?;
    let row = row.ok_or_else(|| Error::not_found("task", id).hint("`odinn tasks` lists the tasks."))?;
    let run = executor.audit.find_run(id).await?;
    let events = run.as_ref().map(|run| run.events.clone()).unwrap_or_default();
    let task = Task { events: Some(events), ..Task::of(executor, row, run.as_ref()) };
    Ok(TaskDetail {
        task,
        ledger: run.as_ref().map(Ledger::retell).transpose()?,
        run,
        job: jobs.find(id).await?,
    })
}

impl Task {
    fn of(executor: &Executor, row: Row, run: Option<&RunDetail>) -> Self {
        let Row { id, tool, status, actor, category, started_at, updated_at, event_count, message, has_job } =
            row;
        let replay = run
            .map_or_else(|| Err(Error::conflict("it has not run yet")), |run| executor.replayable_input(run));
        Self {
            title: tool.split('.').map(capitalised).collect::<Vec<_>>().join(" · "),
            source: if has_job { "job".into() } else { category.clone() },
            duration_ms: (updated_at.0 - started_at.0).max(0),
            evidence_count: 0,
            replayable: replay.is_ok(),
            replay_reason: replay
                .map_or_else(|error| error.to_string(), |_| "its tool is safe to run again".into()),
            cancellable: has_job && ACTIVE.contains(&&*status),
            events: None,
            id,
            tool,
            status,
            actor,
            category,
            started_at,
            updated_at,
            event_count,
            message,
        }
    }
}

fn capitalised(word: &str) -> String {
    let mut characters = word.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}
