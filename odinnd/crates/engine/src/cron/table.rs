//! Schedules in the database.

use odinn_core::clock::Time;
use odinn_core::error::{Error, Result};
use odinn_core::json::Object;
use odinn_core::secrets::PrivateKey;
use schemars::JsonSchema;
use serde::Serialize;
use sqlx::{FromRow, SqliteConnection};

use super::pattern::{Outlook, Pattern};
use crate::runs::{Caller, Request, RunId, Schedule};

pub const ACTOR: &str = "cron";

#[derive(Clone, Default, Serialize, JsonSchema, FromRow)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Schedule")]
pub struct Row {
    pub id: String,
    pub name: String,
    pub schedule: String,
    pub timezone: String,
    pub enabled: bool,
    pub tool: String,
    /// Empty until [`Row::opened`].
    #[sqlx(skip)]
    input: Object,
    pub workspace: String,
    pub timeout_ms: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deliver_to: Option<String>,
    pub next_run_at: Time,
    #[serde(flatten)]
    #[sqlx(skip)]
    pub outlook: Outlook,
    pub created_at: Time,
    pub updated_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_run_at: Option<Time>,
    /// `ok` or `error`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[sqlx(skip)]
    last_status: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_error: Option<String>,
    /// In a row. The fifth disables it.
    pub failures: u32,
    #[serde(skip)]
    pub armed_at: Time,
    #[serde(skip)]
    pub last_job: Option<String>,
    #[serde(skip)]
    sealed: String,
}

impl Row {
    /// With the defaults, and no times yet.
    pub fn new(id: String, workspace: String, created_at: Time) -> Self {
        let (name, timezone, tool) = (id.clone(), "UTC".into(), "agent.run".into());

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
        (self.next_run_at, self.armed_at) = (self.pattern()?.next_after(now)?, now);
        Ok(())
    }

    pub fn seal(&mut self, key: &PrivateKey, input: &Object) {
        self.sealed = key.seal_value(&self.id, input);
    }

    /// As its owner sees it.
    pub fn opened(mut self, key: &PrivateKey, now: Time) -> Result<Self> {
        // Nothing moves a disabled schedule on.
        if !self.enabled && self.next_run_at <= now {
            self.arm(now)?;
        }
        let last_status = self
            .last_error
            .as_ref()
            .map(|error| if error.is_empty() { "ok" } else { "error" });
        let outlook = self
            .pattern()
            .map(|pattern| pattern.outlook(self.next_run_at))
            .unwrap_or_default();
        Ok(Self {
            outlook,
            input: key.unseal_value(&self.id, &self.sealed)?,
            last_status,
            ..self
        })
    }

    pub fn request(&self, key: &PrivateKey, id: Option<RunId>) -> Result<Request> {
        let caller = Caller {
            workspace: Some(self.workspace.clone().into()),
            schedule: Some(Schedule {
                id: self.id.clone(),
                name: self.name.clone(),
            }),
            ..Caller::named(ACTOR)
        };
        let (input, reason) = (
            key.unseal_value(&self.id, &self.sealed)?,
            Some(format!("schedule {}", self.id)),
        );
        Ok(Request {
            id,
            tool: self.tool.clone(),
            input,
            caller,
            reason,
        })
    }

    pub async fn save(&self, db: &mut SqliteConnection) -> Result<()> {
        let save = sqlx::query(
            "REPLACE INTO schedules VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        );
        let save = save
            .bind(&self.id)
            .bind(&self.name)
            .bind(&self.schedule)
            .bind(&self.timezone)
            .bind(self.enabled);
        let save = save
            .bind(&self.tool)
            .bind(&self.workspace)
            .bind(self.timeout_ms)
            .bind(self.created_at);
        let save = save
            .bind(self.updated_at)
            .bind(self.next_run_at)
            .bind(self.armed_at)
            .bind(&self.last_job);
        save.bind(self.last_run_at)
            .bind(&self.last_error)
            .bind(self.failures)
            .bind(&self.sealed)
            .bind(&self.deliver_to)
            .execute(db)
            .await?;
        Ok(())
    }
}

pub async fn find(db: &mut SqliteConnection, id: &str) -> Result<Option<Row>> {
    Ok(sqlx::query_as("SELECT * FROM schedules WHERE id = ?")
        .bind(id)
        .fetch_optional(db)
        .await?)
}

pub async fn get(db: &mut SqliteConnection, id: &str) -> Result<Row> {
    find(db, id).await?.ok_or_else(|| {
        Error::not_found("schedule", id).hint("`odinn cron list` lists the schedules.")
    })
}

/// Has every schedule wait for its next time from now, as those that have passed may have run elsewhere.
pub async fn start_afresh(db: &mut SqliteConnection) -> Result<()> {
    for mut row in sqlx::query_as::<_, Row>("SELECT * FROM schedules")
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
