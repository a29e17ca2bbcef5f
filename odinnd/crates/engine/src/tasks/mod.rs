//! Runs and jobs in one list, for a person to look through.

mod daily;
mod listing;

use odinn_core::{
    audit::{Recorded, RunDetail, RunSummary},
    clock::Time,
    error::{Error, Result},
    json,
    paging::Pagination,
};
use odinn_proto::replies::Origin;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;
use sqlx::FromRow;

use self::listing::{ACTIVE, Listing, Summary};
pub use self::{
    daily::{Days, Span},
    listing::Query,
};
use crate::{
    approvals::origin,
    jobs::{Job, Jobs},
    runs::{Executor, Ledger},
};

/// The tasks with these ids, in their order. A job that is open knows more than its run does.
const ROWS: &str = "
    SELECT *, (SELECT category FROM categories
    WHERE (tool, actor) = (task.tool, task.actor)) AS category FROM (
        SELECT value AS id, coalesce(label.tool, jobs.tool) AS tool,
        coalesce(label.actor, jobs.actor) AS actor,
            replace(iif(jobs.completed_at IS NULL, coalesce(jobs.status, runs.status),
            coalesce(runs.status, jobs.status)),
                'awaiting-', 'awaiting_') AS status,
            coalesce(jobs.started_at, (SELECT at FROM audit_events
            WHERE seq = first_seq), jobs.created_at) AS started_at,
            max(coalesce(last.at, 0), coalesce(jobs.updated_at, 0)) AS updated_at,
            coalesce(runs.events, 0) AS event_count, jobs.id IS NOT NULL AS has_job,
            iif(runs.status = 'completed', '',
            coalesce(iif(json_valid(last.body), last.body ->> 'message'), jobs.error, '')) AS message
        FROM json_each(?) LEFT JOIN runs ON runs.id = value LEFT JOIN jobs ON jobs.id = value
        LEFT JOIN audit_events last ON last.seq = last_seq
        LEFT JOIN audit_labels label ON label.id = runs.label
        WHERE runs.id IS NOT NULL OR jobs.id IS NOT NULL ORDER BY key
    ) task";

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
    /// The first 500 runs that this one made, oldest first.
    children: Vec<RunSummary>,
    origin: Origin,
}

pub async fn list(executor: &Executor, query: Query) -> Result<TaskPage> {
    let mut snapshot = executor.readers.begin().await?;
    let Listing {
        ids,
        summary,
        pagination,
    } = listing::list(&mut snapshot, query).await?;
    let rows: Vec<Row> = sqlx::query_as(ROWS)
        .bind(json::to_string(&ids))
        .fetch_all(&mut *snapshot)
        .await?;
    drop(snapshot);

    let mut tasks = Vec::new();
    for row in rows {
        // A damaged event hides no other task, and `audit verify` names it.
        let run = executor.audit.find_run(&row.id).await.ok().flatten();
        tasks.push(Task::of(executor, row, run.as_ref()));
    }
    Ok(TaskPage {
        tasks,
        summary,
        pagination,
    })
}

pub async fn get(executor: &Executor, jobs: &Jobs, id: &str) -> Result<TaskDetail> {
    let row = sqlx::query_as(ROWS)
        .bind(json::to_string(&[id]))
        .fetch_optional(&executor.readers)
        .await?;
    let row =
        row.ok_or_else(|| Error::not_found("task", id).hint("`odinn tasks` lists the tasks."))?;
    let run = executor.audit.find_run(id).await?;
    let events = run
        .as_ref()
        .map(|run| run.events.clone())
        .unwrap_or_default();
    let task = Task {
        events: Some(events),
        ..Task::of(executor, row, run.as_ref())
    };
    Ok(TaskDetail {
        task,
        ledger: run.as_ref().map(Ledger::retell).transpose()?,
        run,
        job: jobs.find(id).await?,
        children: executor.audit.children(id).await?,
        origin: origin::of(&mut *executor.readers.acquire().await?, id).await?,
    })
}

impl Task {
    fn of(executor: &Executor, row: Row, run: Option<&RunDetail>) -> Self {
        let Row {
            id,
            tool,
            status,
            actor,
            category,
            started_at,
            updated_at,
            event_count,
            message,
            has_job,
        } = row;
        let replay = run.map_or_else(
            || Err(Error::conflict("it has not run yet")),
            |run| executor.replayable_input(run),
        );
        Self {
            title: tool
                .split('.')
                .map(capitalised)
                .collect::<Vec<_>>()
                .join(" · "),
            source: if has_job {
                "job".into()
            } else {
                category.clone()
            },
            duration_ms: (updated_at.0 - started_at.0).max(0),
            evidence_count: 0,
            replayable: replay.is_ok(),
            replay_reason: replay.map_or_else(
                |error| error.to_string(),
                |_| "its tool is safe to run again".into(),
            ),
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
    characters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(characters)
        .collect()
}
