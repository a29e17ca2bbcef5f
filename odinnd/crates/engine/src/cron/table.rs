//! Schedules in the database.

use std::sync::Arc;

use odinn_core::{
    clock::Time,
    error::{Error, Result},
    json::Object,
    secrets::PrivateKey,
};
use odinn_domains::channels::queue::ReplyTo;
use odinn_proto::replies::{ActiveJob, Condition, Schedule};
use sqlx::{FromRow, SqliteConnection};

use super::trigger::{HOOK, ONCE, Trigger, WATCH};
use crate::{
    jobs::scheduled::AGENT,
    occurrences::outcome,
    runs::{Caller, Late, Request, ScheduleRef, Sequel},
};

pub const ACTOR: &str = "cron";

#[derive(Clone, Default, FromRow)]
pub struct ScheduleRow {
    pub id: String,
    pub name: String,
    /// These three are the [`Trigger`].
    schedule: String,
    once_at: Option<Time>,
    target: Option<String>,
    pub timezone: String,
    pub enabled: bool,
    pub tool: String,
    pub workspace: String,
    pub timeout_ms: u32,
    pub deliver_to: Option<String>,
    pub deliver_sender: Option<i64>,
    pub session_id: Option<String>,
    pub to_inbox: bool,
    pub shows_last_answer: bool,
    pub max_per_hour: Option<u32>,
    pub secret_digest: Option<String>,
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
    sealed_condition: Option<String>,
    seen_digest: Option<String>,
}

impl ScheduleRow {
    /// With the defaults, and no trigger yet.
    pub fn new(id: String, workspace: String, key: &PrivateKey, created_at: Time) -> Self {
        Self {
            name: id.clone(),
            sealed: key.seal_value(&id, &Object::new()),
            id,
            timezone: "UTC".into(),
            enabled: true,
            tool: AGENT.into(),
            shows_last_answer: true,
            workspace,
            created_at,
            ..Self::default()
        }
    }

    pub fn trigger(&self) -> Trigger {
        match (self.schedule.as_str(), self.once_at, self.target.clone()) {
            (ONCE, Some(at), _) => Trigger::Once(at),
            (HOOK, _, Some(name)) => Trigger::Hook(name),
            (WATCH, _, Some(folder)) => Trigger::Watch(folder),
            (line, ..) => Trigger::Times(line.into()),
        }
    }

    pub fn set_trigger(&mut self, trigger: Trigger) {
        (self.schedule, self.once_at, self.target) = match trigger {
            Trigger::Times(line) => (line, None, None),
            Trigger::Once(at) => (ONCE.into(), Some(at), None),
            Trigger::Hook(name) => (HOOK.into(), None, Some(name)),
            Trigger::Watch(folder) => (WATCH.into(), None, Some(folder)),
        };
    }

    /// The column as a reply has it.
    pub fn line(&self) -> &str {
        &self.schedule
    }

    pub fn arm(&mut self, now: Time) -> Result<()> {
        self.next_run_at = self.trigger().next_after(&self.timezone, now)?;
        self.armed_at = now;
        Ok(())
    }

    pub fn input(&self, key: &PrivateKey) -> Result<Object> {
        key.unseal_value(&self.id, &self.sealed)
    }

    pub fn set_input(&mut self, key: &PrivateKey, input: &Object) {
        self.sealed = key.seal_value(&self.id, input);
    }

    pub fn condition(&self, key: &PrivateKey) -> Result<Option<Condition>> {
        let open = |sealed: &String| key.unseal_value(&format!("{} when", self.id), sealed);
        self.sealed_condition.as_ref().map(open).transpose()
    }

    /// Another condition's first result is a change.
    pub fn set_condition(&mut self, key: &PrivateKey, condition: Option<&Condition>) {
        let sealed =
            condition.map(|condition| key.seal_value(&format!("{} when", self.id), condition));
        if sealed != self.sealed_condition {
            self.seen_digest = None;
        }
        self.sealed_condition = sealed;
    }

    pub fn chat(&self) -> Option<ReplyTo> {
        Some(ReplyTo {
            address: self.deliver_to.clone()?,
            sender: self.deliver_sender,
        })
    }

    /// As its owner sees it.
    pub fn opened(
        mut self,
        key: &PrivateKey,
        now: Time,
        active_job: Option<ActiveJob>,
    ) -> Result<Schedule> {
        // Nothing moves a disabled schedule on.
        if !self.enabled && self.next_run_at <= now {
            self.arm(now)?;
        }
        let last_status = self
            .last_error
            .as_ref()
            .map(|error| if error.is_empty() { "ok" } else { "error" });
        let times = self.trigger().outlook(&self.timezone, self.next_run_at);
        Ok(Schedule {
            input: self.input(key)?,
            when: self.condition(key)?,
            at: self.once_at,
            hook: self.target.clone().filter(|_| self.schedule == HOOK),
            watch: self.target.filter(|_| self.schedule == WATCH),
            max_per_hour: self.max_per_hour,
            id: self.id,
            name: self.name,
            schedule: self.schedule,
            timezone: self.timezone,
            enabled: self.enabled,
            last_answer: self.shows_last_answer && self.tool == AGENT,
            tool: self.tool,
            to_inbox: self.to_inbox,
            session_id: self.session_id,
            workspace: self.workspace,
            timeout_ms: self.timeout_ms,
            deliver_to: self.deliver_to,
            next_run_at: self.next_run_at,
            times: times.unwrap_or_default(),
            created_at: self.created_at,
            updated_at: self.updated_at,
            last_run_at: self.last_run_at,
            last_status: last_status.map(Into::into),
            last_error: self.last_error,
            last_job_id: self.last_job,
            failures: self.failures,
            active_job,
        })
    }

    pub fn reference(&self, late: Option<Late>) -> ScheduleRef {
        ScheduleRef {
            id: self.id.clone(),
            name: self.name.clone(),
            session_id: self.session_id.clone(),
            // A model's answer goes there in any case.
            to_inbox: self.to_inbox && self.tool != AGENT,
            shows_last_answer: self.shows_last_answer,
            late,
            sequel: None,
        }
    }

    /// Its first call: that of its condition, if it has one.
    pub fn request(&self, key: &PrivateKey, late: Option<Late>) -> Result<Request> {
        let mut schedule = self.reference(late);
        let own = Sequel {
            tool: self.tool.clone(),
            input: self.input(key)?,
            timeout_ms: self.timeout_ms,
        };
        let (tool, input) = match self.condition(key)? {
            Some(Condition { tool, input }) => {
                schedule.sequel = Some(own);
                (tool, input)
            }
            None => (own.tool, own.input),
        };
        let caller = Caller {
            workspace: Some(self.workspace.clone().into()),
            schedule: Some(Arc::new(schedule)),
            reply_to: self.chat(),
            ..Caller::named(ACTOR)
        };
        Ok(Request {
            reason: Some(format!("schedule {}", self.id)),
            ..Request::new(&tool, input, caller)
        })
    }

    /// Its latest job, unless that has ended.
    pub async fn active_job(&self, db: &mut SqliteConnection) -> Result<Option<ActiveJob>> {
        let Some(id) = &self.last_job else {
            return Ok(None);
        };
        let job =
            sqlx::query_as("SELECT id, status FROM jobs WHERE id = ? AND completed_at IS NULL");
        Ok(job.bind(id).fetch_optional(db).await?)
    }

    pub async fn save(&self, db: &mut SqliteConnection) -> Result<()> {
        sqlx::query(
            "REPLACE INTO schedules (id, name, schedule, once_at, target, timezone, enabled, tool,
                 workspace, timeout_ms, deliver_to, deliver_sender, session_id, to_inbox,
                 shows_last_answer, max_per_hour, secret_digest, next_run_at, created_at,
                 updated_at, last_run_at, last_error, failures, armed_at, last_job, sealed,
                 sealed_condition, seen_digest)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?,
                 ?, ?)",
        )
        .bind(&self.id)
        .bind(&self.name)
        .bind(&self.schedule)
        .bind(self.once_at)
        .bind(&self.target)
        .bind(&self.timezone)
        .bind(self.enabled)
        .bind(&self.tool)
        .bind(&self.workspace)
        .bind(self.timeout_ms)
        .bind(&self.deliver_to)
        .bind(self.deliver_sender)
        .bind(&self.session_id)
        .bind(self.to_inbox)
        .bind(self.shows_last_answer)
        .bind(self.max_per_hour)
        .bind(&self.secret_digest)
        .bind(self.next_run_at)
        .bind(self.created_at)
        .bind(self.updated_at)
        .bind(self.last_run_at)
        .bind(&self.last_error)
        .bind(self.failures)
        .bind(self.armed_at)
        .bind(&self.last_job)
        .bind(&self.sealed)
        .bind(&self.sealed_condition)
        .bind(&self.seen_digest)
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

pub async fn remove(db: &mut SqliteConnection, id: &str) -> Result<()> {
    get(db, id).await?;
    outcome::delete(db, id).await
}

/// Has every schedule wait for its next time from now, as those that have passed may have run
/// elsewhere. One that was to run once by now is paused, and so is a hook, whose secret may have
/// been replaced.
pub async fn start_afresh(db: &mut SqliteConnection) -> Result<()> {
    let now = Time::now();
    for mut row in sqlx::query_as::<_, ScheduleRow>("SELECT * FROM schedules")
        .fetch_all(&mut *db)
        .await?
    {
        // A zone that this machine lacks must not fail a restore.
        row.enabled &= row.arm(now).is_ok() && row.next_run_at > now;
        row.enabled &= row.secret_digest.is_none();
        row.last_job = None;
        row.save(db).await?;
    }
    Ok(())
}
