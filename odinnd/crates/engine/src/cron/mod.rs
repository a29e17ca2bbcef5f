//! Schedules: a tool call or a reminder, and the times or the events at which it is due.

mod change;
mod fields;
mod hooks;
pub mod moment;
mod on_request;
mod pattern;
pub mod reminder;
mod table;
mod ticker;
mod trigger;
mod watches;

use std::{path::PathBuf, sync::Arc};

use odinn_core::{
    audit::{Event, EventType},
    clock::Time,
    error::{Error, Kind, Result},
};
use odinn_proto::replies::{Job, Schedule, ScheduleList};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use sqlx::SqliteConnection;
use tokio::sync::Notify;

use self::table::{ACTOR, ScheduleRow};
pub use self::{
    change::{Birthplace, SavedSchedule, ScheduleChange, next_in_words},
    fields::ScheduleFields,
    hooks::{HookCall, Hooked, MAX_HOOK_BYTES},
    pattern::Pattern,
    table::{remove, start_afresh},
    trigger::TriggerInput,
};
pub use crate::jobs::scheduled::AGENT;
use crate::{
    jobs::{self, Jobs, table::NewJob},
    occurrences::outcome::{self, Occurrence},
    runs::{Executor, Request, RunId},
};

const HOUR_MILLISECONDS: i64 = 3_600_000;

pub struct Cron {
    executor: Arc<Executor>,
    jobs: Arc<Jobs>,
    changes: Arc<ScheduleSignal>,
    started_at: Time,
}

/// Wakes the tasks that keep the times and the watches.
#[derive(Default)]
pub struct ScheduleSignal {
    times: Notify,
    watches: Notify,
}

impl ScheduleSignal {
    /// Once a change to a schedule is durable.
    pub fn announce(&self) {
        self.times.notify_one();
        self.watches.notify_one();
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Removed {
    ok: bool,
}

#[derive(Serialize, JsonSchema, sqlx::FromRow)]
pub struct PausedSchedule {
    pub id: String,
    name: String,
    pub reason: String,
}

impl Executor {
    /// By name, then id.
    pub async fn schedules(&self) -> Result<Vec<Schedule>> {
        // One snapshot, or a schedule would seem idle between its check and the run that follows.
        let db = &mut *self.readers.begin().await?;
        let rows: Vec<ScheduleRow> = sqlx::query_as("SELECT * FROM schedules ORDER BY name, id")
            .fetch_all(&mut *db)
            .await?;
        let mut schedules = Vec::new();
        for row in rows {
            let active_job = row.active_job(db).await?;
            schedules.push(row.opened(&self.audit.private_key(), self.clock.now(), active_job)?);
        }
        Ok(schedules)
    }

    pub async fn schedule(&self, id: &str) -> Result<Schedule> {
        let row = table::get(&mut *self.readers.acquire().await?, id).await?;
        row.opened(&self.audit.private_key(), self.clock.now(), None)
    }
}

impl Cron {
    pub fn new(executor: Arc<Executor>, jobs: Arc<Jobs>, changes: Arc<ScheduleSignal>) -> Self {
        Self {
            started_at: executor.clock.now(),
            executor,
            jobs,
            changes,
        }
    }

    pub async fn list(&self) -> Result<ScheduleList> {
        Ok(ScheduleList {
            enabled: true,
            jobs: self.executor.schedules().await?,
            next_wake: self.next_wake().await?,
        })
    }

    /// Those that were disabled for failing.
    pub async fn paused(&self) -> Result<Vec<PausedSchedule>> {
        Ok(sqlx::query_as("SELECT * FROM paused_schedules")
            .fetch_all(&self.executor.readers)
            .await?)
    }

    async fn next_wake(&self) -> Result<Option<Time>> {
        let first = sqlx::query_scalar(
            "SELECT min(next_run_at) FROM schedules WHERE enabled AND next_run_at < ?",
        );
        Ok(first
            .bind(Time::NEVER)
            .fetch_one(&self.executor.readers)
            .await?)
    }

    /// Whether any schedule waits for a time or an event.
    pub async fn has_work(&self) -> Result<bool> {
        let any = sqlx::query_scalar("SELECT EXISTS (SELECT 1 FROM schedules WHERE enabled)");
        Ok(any.fetch_one(&self.executor.readers).await?)
    }

    /// It keeps `workspace`, or else the one that is assigned now.
    pub async fn create(
        &self,
        actor: &'static str,
        fields: ScheduleFields,
        workspace: Option<PathBuf>,
    ) -> Result<SavedSchedule> {
        let birthplace = Birthplace {
            workspace,
            ..Birthplace::default()
        };
        let change = ScheduleChange::creating(&self.executor, fields, birthplace).await?;
        self.save(change, EventType::CronCreated, actor).await
    }

    pub async fn update(
        &self,
        actor: &'static str,
        id: String,
        fields: ScheduleFields,
    ) -> Result<SavedSchedule> {
        let change = ScheduleChange::editing(&self.executor, id, fields).await?;
        self.save(change, EventType::CronUpdated, actor).await
    }

    pub async fn remove(&self, actor: &'static str, id: String) -> Result<Removed> {
        let audit = self.executor.audit.clone();
        let event = Event::standalone(EventType::CronRemoved, actor, &json!({"scheduleId": id}));
        let removing = async move {
            audit
                .transact(|db| Box::pin(async move { Ok((remove(db, &id).await?, vec![event])) }))
                .await
        };
        self.announced(removing)
            .await
            .map(|()| Removed { ok: true })
    }

    async fn save(
        &self,
        change: ScheduleChange,
        kind: EventType,
        actor: &'static str,
    ) -> Result<SavedSchedule> {
        let audit = self.executor.audit.clone();
        let saving = async move {
            let committing = audit.transact(move |db| {
                Box::pin(async move {
                    let saved = change.save(db).await?;
                    let data = json!({
                        "scheduleId": saved.job.id,
                        "schedule": saved.job.schedule,
                        "timezone": saved.job.timezone,
                        "tool": saved.job.tool,
                        "enabled": saved.job.enabled,
                    });
                    Ok((saved, vec![Event::standalone(kind, actor, &data)]))
                })
            });
            committing.await
        };
        self.announced(saving).await
    }

    /// Makes a change and then announces it, even if the caller stops waiting.
    async fn announced<T: Send + 'static>(
        &self,
        change: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let changes = self.changes.clone();
        let changing = async move { change.await.inspect(|_| changes.announce()) };
        self.executor.detach(changing).await
    }

    /// For a schedule that can no longer be kept.
    async fn pause(&self, id: String, error: &Error) -> Result<()> {
        let cause = self.executor.secrets.redactor().describe(error);
        let pausing = self.executor.audit.transact(move |db| {
            Box::pin(async move {
                outcome::note(db, &id, None, Occurrence::Failed(&cause)).await?;
                let event =
                    Event::standalone(EventType::CronSkipped, ACTOR, &json!({"scheduleId": id}));
                Ok(((), vec![event.saying(cause)]))
            })
        });
        pausing.await
    }

    /// Makes `request` the job `cron:<schedule id>:<occasion>`, and that the row's latest. `None` if
    /// there has been such a job.
    async fn submit(
        &self,
        db: &mut SqliteConnection,
        row: &mut ScheduleRow,
        request: Request,
        occasion: &str,
        due: Time,
    ) -> Result<Option<Job>> {
        let request = Request {
            id: Some(job_id(row, occasion)),
            ..request
        };
        let mut job = NewJob::new(&self.executor, request, row.timeout_ms);
        job.occurrence = Some((row.id.clone(), due));
        let job = jobs::table::insert(db, &job).await?;
        if let Some(job) = &job {
            row.last_job = Some(job.id.clone());
            self.jobs.wake();
        }
        Ok(job)
    }

    /// The same for an event, within the schedule's rate. `news` is what the event has brought.
    async fn submit_event(
        &self,
        db: &mut SqliteConnection,
        mut row: ScheduleRow,
        occasion: &str,
        news: &str,
    ) -> Result<Vec<Event>> {
        let now = self.executor.clock.now();
        let lately = sqlx::query_scalar::<_, u32>(
            "SELECT count(*) FROM jobs WHERE schedule_id = ? AND scheduled_for > ?",
        );
        let lately = lately.bind(&row.id).bind(now.0 - HOUR_MILLISECONDS);
        let limit = row.max_per_hour.unwrap_or(u32::MAX);
        if lately.fetch_one(&mut *db).await? >= limit {
            let cause = format!("it has started work {limit} times in the last hour");
            return Err(Error::new(Kind::Busy, cause).hint(
                "Try again later, or raise the limit with `odinn cron edit --max-per-hour`.",
            ));
        }
        let mut request = row.request(&self.executor.audit.private_key(), None)?;
        jobs::scheduled::attach(&request.tool, &mut request.input, news);
        let job = self.submit(db, &mut row, request, occasion, now).await?;
        row.save(db).await?;
        let triggered = |job: Job| {
            let data = json!({"scheduleId": row.id, "by": row.line(), "jobId": job.id});
            Event::standalone(EventType::CronTriggered, ACTOR, &data)
        };
        Ok(Vec::from_iter(job.map(triggered)))
    }
}

fn job_id(row: &ScheduleRow, occasion: &str) -> RunId {
    RunId::made_here(format!("cron:{}:{occasion}", row.id))
}

/// For work that no set time has brought about.
fn new_occasion() -> String {
    uuid::Uuid::now_v7().to_string()
}
