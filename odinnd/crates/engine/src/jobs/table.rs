//! Jobs in the database. Each function works inside its caller's transaction.

use std::sync::Arc;

use odinn_core::{
    audit::{Event, EventType, Subject},
    clock::Time,
    error::{Error, Kind, Result},
    json,
};
use odinn_domains::{
    channels::queue::ReplyTo, files::changes, notices::queue::post_review, records::asides,
};
use odinn_proto::replies::JobPayload;
use serde_json::json;
use sqlx::{FromRow, SqliteConnection};

use super::{Job, JobStatus};
use crate::{
    approvals,
    runs::{Attempt, Executor, Registry, Request, RunId},
};

const MAX_QUEUED: i64 = 100_000;
const MAX_NAMED_PATHS: usize = 5;

/// What a [`Job`] is read from: all but the sealed request.
macro_rules! job_columns {
    () => {
        "1 AS schema_version, NOT live_only AS recovery_input_available, id, status, payload, attempts, timeout_ms, retry_safe,
         result, error, resolution, created_at, updated_at, started_at, completed_at, recovered_at, scheduled_for,
         digest, tool, actor"
    };
}
pub(super) use job_columns;

/// A job that is ready to be stored.
pub struct NewJob {
    pub id: RunId,
    subject: Arc<Subject>,
    pub(super) digest: String,
    payload: JobPayload,
    sealed: String,
    timeout_ms: u32,
    retry_safe: bool,
    is_live_only: bool,
    reply_to: Option<ReplyTo>,
    /// The schedule, and the time at which it was due.
    pub occurrence: Option<(String, Time)>,
}

/// A job that was just marked as running.
#[derive(FromRow)]
pub struct Started {
    pub id: String,
    pub attempts: u32,
    pub timeout_ms: u32,
    pub sealed: String,
    pub live_only: bool,
    pub schedule_id: Option<String>,
    reply_address: Option<String>,
    reply_sender: Option<i64>,
}

impl Started {
    pub fn reply_to(&self) -> Option<ReplyTo> {
        Some(ReplyTo {
            address: self.reply_address.clone()?,
            sender: self.reply_sender,
        })
    }
}

impl NewJob {
    pub fn new(executor: &Executor, mut request: Request, timeout_ms: u32) -> Self {
        let id = request
            .id
            .take()
            .unwrap_or_else(|| RunId::with_prefix("job"));
        let is_live_only = executor
            .registry
            .declaration(&request.tool)
            .is_some_and(|tool| tool.is_live_only);
        let key = if is_live_only {
            executor.fleeting_key.clone()
        } else {
            executor.audit.private_key()
        };
        Self {
            subject: executor.subject(id.as_str(), &request),
            digest: executor.request_digest(&(&request, timeout_ms)),
            payload: JobPayload {
                task: executor.recorded_task(&id, &request),
            },
            sealed: key.seal_value(id.as_str(), &request),
            is_live_only,
            retry_safe: executor
                .registry
                .declaration(&request.tool)
                .is_some_and(|tool| tool.safety.retry_safe),
            reply_to: request.caller.reply_to.clone(),
            occurrence: None,
            timeout_ms,
            id,
        }
    }

    pub fn for_child(executor: &Executor, Attempt { id, request, .. }: &Attempt) -> Self {
        let timeout_ms = super::usual_timeout(executor, &request.tool, &request.input);
        Self::new(
            executor,
            Request {
                id: Some(id.clone()),
                ..request.clone()
            },
            timeout_ms,
        )
    }
}

/// For the events of a job's run.
pub fn subject_of(job: &Job) -> Arc<Subject> {
    Subject::of_run(&job.id, &job.actor, &job.tool)
}

pub async fn find(db: &mut SqliteConnection, id: &str) -> Result<Option<Job>> {
    Ok(sqlx::query_as(concat!(
        "SELECT ",
        job_columns!(),
        " FROM jobs WHERE id = ?"
    ))
    .bind(id)
    .fetch_optional(db)
    .await?)
}

pub async fn get(db: &mut SqliteConnection, id: &str) -> Result<Job> {
    find(db, id)
        .await?
        .ok_or_else(|| Error::not_found("job", id).hint("`odinn job list` lists the jobs."))
}

/// `None` if a job or a run has this id already.
pub async fn insert(db: &mut SqliteConnection, job: &NewJob) -> Result<Option<Job>> {
    let insert = sqlx::query_as(concat!(
        "INSERT INTO jobs (id, status, tool, actor, digest, timeout_ms, retry_safe, created_at,
         updated_at,
            schedule_id, scheduled_for, payload, sealed, live_only, reply_address, reply_sender)
         SELECT ?1, 'queued', ?2, ?3, ?4, ?5, ?6, ?7, ?7, ?8, ?9, ?10, ?11, ?13, ?14, ?15
         WHERE (SELECT total(count) FROM job_counts WHERE status IN ('queued', 'running')) < ?12
           AND NOT EXISTS (SELECT 1 FROM runs WHERE id = ?1)
         ON CONFLICT (id) DO NOTHING RETURNING ",
        job_columns!()
    ));
    let (schedule_id, due) = job.occurrence.clone().unzip();
    let insert = insert
        .bind(job.id.as_str())
        .bind(&job.subject.tool)
        .bind(&job.subject.actor)
        .bind(&job.digest);
    let insert = insert
        .bind(job.timeout_ms)
        .bind(job.retry_safe)
        .bind(Time::now())
        .bind(schedule_id)
        .bind(due);
    let inserted = insert
        .bind(json::to_string(&job.payload))
        .bind(&job.sealed)
        .bind(MAX_QUEUED)
        .bind(job.is_live_only)
        .bind(job.reply_to.as_ref().map(|to| &to.address))
        .bind(job.reply_to.as_ref().and_then(|to| to.sender))
        .fetch_optional(&mut *db)
        .await?;
    if inserted.is_some() {
        return Ok(inserted);
    }
    let taken =
        sqlx::query_scalar("SELECT ?1 IN (SELECT id FROM jobs) OR ?1 IN (SELECT id FROM runs)");
    if taken.bind(job.id.as_str()).fetch_one(db).await? {
        return Ok(None);
    }
    Err(
        Error::new(Kind::Busy, format!("{MAX_QUEUED} jobs are queued already"))
            .hint("Wait for some to end, or cancel some."),
    )
}

/// For a call whose approval is asked for in this same commit. With a full queue, it runs as no
/// job.
pub async fn insert_waiting(db: &mut SqliteConnection, job: &NewJob) -> Result<()> {
    match insert(db, job).await {
        Err(error) if error.kind != Kind::Busy => return Err(error),
        _ => {}
    }
    sqlx::query(
        "UPDATE jobs SET status = 'awaiting-approval', attempts = 1, started_at = created_at
         WHERE id = ?",
    )
    .bind(job.id.as_str())
    .execute(db)
    .await?;
    Ok(())
}

/// Marks the oldest queued job as running, at the time `?1`.
macro_rules! start_next {
    () => {
        "UPDATE jobs SET status = 'running', attempts = attempts + 1, started_at = ?1,
         updated_at = ?1
         WHERE seq = (SELECT min(seq) FROM jobs INDEXED BY jobs_open WHERE completed_at IS NULL
         AND status = 'queued')
         RETURNING id, attempts, timeout_ms, sealed, live_only, schedule_id, reply_address,
         reply_sender"
    };
}

pub async fn start_next(db: &mut SqliteConnection) -> Result<Option<Started>> {
    Ok(sqlx::query_as(start_next!())
        .bind(Time::now())
        .fetch_optional(db)
        .await?)
}

/// [`set`] and [`start_next`] in one trip to SQLite's thread, which is what a busy queue waits for.
/// It is for a job that no schedule and no chat follows.
pub async fn complete_and_start_next(
    db: &mut SqliteConnection,
    id: &str,
    result: String,
) -> Result<Option<Started>> {
    let both = sqlx::query_as(concat!(
        "UPDATE jobs SET status = 'completed', error = NULL, result = ?2, updated_at = ?1,
         completed_at = ?1, sealed = NULL
         WHERE id = ?3;",
        start_next!()
    ));
    Ok(both
        .bind(Time::now())
        .bind(result)
        .bind(id)
        .fetch_all(db)
        .await?
        .pop())
}

/// Marks a job that was approved as running. `None` if the run is no job.
pub async fn resume(db: &mut SqliteConnection, id: &str) -> Result<Option<Started>> {
    let resume = sqlx::query_as(
        "UPDATE jobs SET status = 'running', updated_at = ? WHERE id = ?
         RETURNING id, attempts, timeout_ms, sealed, live_only, schedule_id, reply_address,
         reply_sender",
    );
    Ok(resume.bind(Time::now()).bind(id).fetch_optional(db).await?)
}

/// Does nothing for a run that is no job. A final status erases the sealed request.
pub async fn set(
    db: &mut SqliteConnection,
    id: &str,
    status: JobStatus,
    error: Option<&str>,
    result: Option<String>,
) -> Result<()> {
    let error = match error {
        Some(cause) if status.is_final() => Some(with_changes_so_far(db, id, cause).await?),
        error => error.map(Into::into),
    };
    if status == JobStatus::NeedsReview {
        post_review(db, id).await?;
    }
    if status.is_final() {
        super::followers::tell(db, id, status, error.as_deref()).await?;
    }
    sqlx::query(
        "UPDATE jobs SET status = ?1, error = ?2, result = ?3, updated_at = ?4,
            completed_at = iif(?5, ?4, NULL), sealed = iif(?5, NULL, sealed) WHERE id = ?6",
    )
    .bind(status)
    .bind(error)
    .bind(result)
    .bind(Time::now())
    .bind(status.is_final())
    .bind(id)
    .execute(db)
    .await?;
    Ok(())
}

/// A job that stops half way is put in the inbox, and says what it has left behind.
async fn with_changes_so_far(db: &mut SqliteConnection, id: &str, cause: &str) -> Result<String> {
    let paths = changes::paths_changed_by(db, id).await?;
    if paths.is_empty() {
        return Ok(cause.into());
    }
    sqlx::query(
        "REPLACE INTO unfinished_jobs (id)
     SELECT id FROM jobs WHERE id = ?",
    )
    .bind(id)
    .execute(db)
    .await?;
    let (named, others) = paths.split_at(paths.len().min(MAX_NAMED_PATHS));
    let more = if others.is_empty() {
        String::new()
    } else {
        format!(" and {} more", others.len())
    };
    Ok(format!(
        "{cause}. It had changed {}{more}; `odinn undo {id}` takes that back",
        named.join(", ")
    ))
}

/// Ends the pause of `run_id`, if it has one, and cancels each child that has had no answer. Gives
/// the events that say so.
pub async fn abandon(db: &mut SqliteConnection, run_id: &str, cause: &str) -> Result<Vec<Event>> {
    let Some((pause, children)) = approvals::pause::take(db, run_id).await? else {
        return Ok(Vec::new());
    };
    asides::delete_of_run(db, run_id).await?;
    let mut cancelled = vec![pause.subject()];
    for child in children {
        if approvals::table::withdraw_unanswered(db, &child.child_id).await? {
            set(db, &child.child_id, JobStatus::Cancelled, Some(cause), None).await?;
            cancelled.push(child.subject());
        }
    }
    let event =
        |subject| Event::new(EventType::Cancelled, subject, &json!({})).saying(cause.into());
    Ok(cancelled.iter().map(event).collect())
}

/// Ends a job that has not begun its work, or that is paused.
pub async fn cancel_unstarted(db: &mut SqliteConnection, job: &Job) -> Result<Vec<Event>> {
    let cause = "the job was cancelled";
    approvals::table::withdraw(db, &job.id).await?;
    set(db, &job.id, JobStatus::Cancelled, Some(cause), None).await?;
    let mut events = abandon(db, &job.id, cause).await?;
    if events.is_empty() {
        events.push(
            Event::new(EventType::Cancelled, &subject_of(job), &json!({})).saying(cause.into()),
        );
    }
    Ok(events)
}

/// Settles a running job that was cut short, and gives the event that says so.
pub async fn interrupt(
    db: &mut SqliteConnection,
    tools: &Registry,
    id: &str,
    cause: &str,
) -> Result<Event> {
    let job = get(db, id).await?;
    let cause = if job.status == JobStatus::Cancelling {
        "the job was cancelled"
    } else {
        cause
    };
    let can_repeat = job.retry_safe || tools.get(&job.tool).is_ok_and(|tool| tool.commits_once);
    let status = super::state::after_interruption(job.status, can_repeat, job.attempts);
    let (kind, message) = match status {
        JobStatus::Queued => (
            EventType::Interrupted,
            format!("{cause}; it will be tried again"),
        ),
        JobStatus::Failed => (
            EventType::Failed,
            format!("{cause}, on the last of {} attempts", job.attempts),
        ),
        JobStatus::Cancelled => (EventType::Cancelled, cause.into()),
        _ => (
            EventType::NeedsReview,
            format!("{cause}; check whether it took effect, then resolve it"),
        ),
    };
    approvals::table::withdraw(db, id).await?;
    set(db, id, status, Some(&message), None).await?;
    Ok(Event::new(
        kind,
        &subject_of(&job),
        &json!({"attemptNumber": job.attempts}),
    )
    .saying(message))
}

/// Settles the jobs that the last daemon left running.
pub async fn recover(db: &mut SqliteConnection, tools: &Registry) -> Result<Vec<Event>> {
    let ids = sqlx::query_scalar::<_, String>(
        "UPDATE jobs SET recovered_at = ? WHERE completed_at IS NULL
         AND status IN ('running', 'cancelling') RETURNING id",
    );
    let mut events = Vec::new();
    for id in ids.bind(Time::now()).fetch_all(&mut *db).await? {
        events.push(interrupt(db, tools, &id, "the daemon died while the job ran").await?);
    }
    Ok(events)
}

/// As if its last attempt had never started.
pub async fn requeue_untried(db: &mut SqliteConnection, id: &str) -> Result<()> {
    sqlx::query("UPDATE jobs SET status = 'queued', attempts = attempts - 1 WHERE id = ?")
        .bind(id)
        .execute(db)
        .await?;
    Ok(())
}
