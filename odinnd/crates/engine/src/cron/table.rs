//! Schedules in the database.

use odinn_core::{
    clock::Time,
    error::{Error, Result},
    json::Object,
    secrets::PrivateKey,
};
use odinn_domains::channels::queue::ReplyTo;
use odinn_proto::replies::Schedule;
use sqlx::{FromRow, SqliteConnection};

use super::pattern::Pattern;
use crate::runs::{Caller, Request, RunId, ScheduleRef};

pub const ACTOR: &str = "cron";

#[derive(Clone, Default, FromRow)]
pub struct ScheduleRow {
    pub id: String,
    pub name: String,
    pub schedule: String,
    pub timezone: String,
    pub enabled: bool,
    pub tool: String,
    pub workspace: String,
    pub timeout_ms: u32,
    pub deliver_to: Option<String>,
    pub next_run_at: Time,
    pub created_at: Time,
    pub updated_at: Time,
    pub last_run_at: Option<Time>,
    /// Empty after a success.
    pub last_error: Option<String>,
    /// In a row.
    pub failures: u32,
    /// When `next_run_at` was worked out.
    pub armed_at: Time,
    pub last_job: Option<String>,
    /// The input.
    sealed: String,
}

impl ScheduleRow {
    /// With the defaults, and no times yet.
    pub fn new(id: String, workspace: String, created_at: Time) -> Self {
        let name = id.clone();
        let timezone = "UTC".into();
        let tool = "agent.run".into();

        Self {
            id,
            name,
            timezone,
            enabled: true,
            tool,
            workspace,
            created_at,
            ..Self::default()
        }
    }

    pub fn pattern(&self) -> Result<Pattern> {
        Pattern::new(&self.schedule, &self.timezone)
    }

    pub fn arm(&mut self, now: Time) -> Result<()> {
        self.next_run_at = self.pattern()?.next_after(now)?;
        self.armed_at = now;
        Ok(())
    }

    pub fn seal(&mut self, key: &PrivateKey, input: &Object) {
        self.sealed = key.seal_value(&self.id, input);
    }

    /// As its owner sees it.
    pub fn opened(mut self, key: &PrivateKey, now: Time) -> Result<Schedule> {
        // Nothing moves a disabled schedule on.
        if !self.enabled && self.next_run_at <= now {
            self.arm(now)?;
        }
        let last_status = self
            .last_error
            .as_ref()
            .map(|error| if error.is_empty() { "ok" } else { "error" });
        let times = self
            .pattern()
            .map(|pattern| pattern.upcoming(self.next_run_at))
            .unwrap_or_default();
        Ok(Schedule {
            input: key.unseal_value(&self.id, &self.sealed)?,
            id: self.id,
            name: self.name,
            schedule: self.schedule,
            timezone: self.timezone,
            enabled: self.enabled,
            tool: self.tool,
            workspace: self.workspace,
            timeout_ms: self.timeout_ms,
            deliver_to: self.deliver_to,
            next_run_at: self.next_run_at,
            times,
            created_at: self.created_at,
            updated_at: self.updated_at,
            last_run_at: self.last_run_at,
            last_status: last_status.map(Into::into),
            last_error: self.last_error,
            failures: self.failures,
        })
    }

    pub fn request(&self, key: &PrivateKey, id: Option<RunId>) -> Result<Request> {
        let caller = Caller {
            workspace: Some(self.workspace.clone().into()),
            schedule: Some(ScheduleRef {
                id: self.id.clone(),
                name: self.name.clone(),
            }),
            reply_to: self.deliver_to.clone().map(ReplyTo::chat),
            ..Caller::named(ACTOR)
        };
        let input = key.unseal_value(&self.id, &self.sealed)?;
        let reason = Some(format!("schedule {}", self.id));
        Ok(Request {
            id,
            tool: self.tool.clone(),
            input,
            caller,
            reason,
        })
    }

    pub async fn save(&self, db: &mut SqliteConnection) -> Result<()> {
        sqlx::query(
            "REPLACE INTO schedules (id, name, schedule, timezone, enabled, tool, workspace, timeout_ms,
                 created_at, updated_at, next_run_at, armed_at,
                 last_job, last_run_at, last_error, failures, sealed,
                 deliver_to)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        )
            .bind(&self.id)
            .bind(&self.name)
            .bind(&self.schedule)
            .bind(&self.timezone)
            .bind(self.enabled)
            .bind(&self.tool)
            .bind(&self.workspace)
            .bind(self.timeout_ms)
            .bind(self.created_at)
            .bind(self.updated_at)
            .bind(self.next_run_at)
            .bind(self.armed_at)
            .bind(&self.last_job).bind(self.last_run_at)
            .bind(&self.last_error)
            .bind(self.failures)
            .bind(&self.sealed)
            .bind(&self.deliver_to)
            .execute(db)
            .await?;
        Ok(())
    }
}

pub async fn find(db: &mut SqliteConnection, id: &str) -> Result<Option<ScheduleRow>> {
    Ok(sqlx::query_as("SELECT * FROM schedules WHERE id = ?")
        .bind(id)
        .fetch_optional(db)
        .await?)
}

pub async fn get(db: &mut SqliteConnection, id: &str) -> Result<ScheduleRow> {
    find(db, id).await?.ok_or_else(|| {
        Error::not_found("schedule", id).hint("`odinn cron list` lists the schedules.")
    })
}

/// Has every schedule wait for its next time from now, as those that have passed may have run
/// elsewhere.
pub async fn start_afresh(db: &mut SqliteConnection) -> Result<()> {
    for mut row in sqlx::query_as::<_, ScheduleRow>("SELECT * FROM schedules")
        .fetch_all(&mut *db)
        .await?
    {
        // A zone that this machine lacks must not fail a restore.
        row.enabled &= row.arm(Time::now()).is_ok();
        row.last_job = None;
        row.save(db).await?;
    }
    Ok(())
}
