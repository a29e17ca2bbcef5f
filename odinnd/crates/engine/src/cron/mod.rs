//! Schedules: a tool call, and the times at which it becomes a job.

mod pattern;
mod table;
mod ticker;

use std::{path::PathBuf, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use jiff::{Timestamp, tz::TimeZone};
use odinn_core::{
    audit::{Event, EventType},
    clock::Time,
    digest,
    error::{Error, Kind, Result, check_version},
    json::{self, Object},
    text,
};
use odinn_domains::{channels::config::ChannelConfigs, files::workspace};
use odinn_proto::replies::{Schedule, ScheduleList};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::SqliteConnection;
use tokio::sync::Notify;

use self::table::ScheduleRow;
pub use self::{pattern::PatternInput, table::start_afresh};
use crate::{
    jobs::{self, Jobs, Timeout},
    runs::{Executor, RunId, TaskResult},
    schedule_outcomes::{self, Occurrence},
};

const MAX_SCHEDULES: i64 = 500;
const NAME_CHARS: usize = 120;

/// Every input is in the one list of schedules.
const MAX_INPUT_BYTES: usize = 256 << 10;

pub struct Cron {
    executor: Arc<Executor>,
    jobs: Arc<Jobs>,
    changed: Notify,
}

/// A new schedule needs `schedule` and `tool`. A change takes any but `id`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ScheduleFields {
    pub id: Option<RunId>,
    /// For a change: the `updatedAt` that was read. If the schedule has been edited since, the
    /// change is refused.
    pub version: Option<Time>,
    /// Cut to 120 characters; the id by default.
    pub name: Option<String>,
    /// A crontab line's five fields, or `@hourly` to `@yearly`.
    pub schedule: Option<String>,
    /// An IANA name; `UTC` by default.
    pub timezone: Option<String>,
    pub tool: Option<String>,
    /// Up to 256 KiB.
    pub input: Option<Object>,
    pub enabled: Option<bool>,
    pub timeout_ms: Option<Timeout>,
    /// A chat on a channel's allowlist, as `<channel>:<chat id>`, that gets its answers and
    /// approvals. Empty for none.
    pub deliver_to: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "SavedSchedule")]
pub struct SavedSchedule {
    ok: bool,
    job: Schedule,
    /// The command line gets the next three times, in the machine's zone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    next_runs: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Removed {
    ok: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct RanNow {
    ok: bool,
    result: TaskResult,
}

#[derive(Serialize, JsonSchema, sqlx::FromRow)]
pub struct PausedSchedule {
    pub id: String,
    name: String,
    pub reason: String,
}

impl SavedSchedule {
    pub fn with_next_runs(mut self, zone: &str) -> Self {
        // The schedule is saved by now, so a zone that the daemon lacks must not fail the reply.
        let zone = pattern::zone(zone).unwrap_or(TimeZone::UTC);
        for at in &self.job.times.upcoming {
            let local = Timestamp::from_millisecond(at.0)
                .unwrap_or_default()
                .to_zoned_datetime(zone.clone());
            self.next_runs.push(local.strftime("%FT%T%:z").to_string());
        }
        self
    }
}

impl Cron {
    pub fn new(executor: Arc<Executor>, jobs: Arc<Jobs>) -> Self {
        Self {
            executor,
            jobs,
            changed: Notify::new(),
        }
    }

    pub async fn list(&self) -> Result<ScheduleList> {
        let rows: Vec<ScheduleRow> = sqlx::query_as("SELECT * FROM schedules ORDER BY name, id")
            .fetch_all(&self.executor.readers)
            .await?;
        let next_wake = rows
            .iter()
            .filter(|row| row.enabled)
            .map(|row| row.next_run_at)
            .min();
        Ok(ScheduleList {
            enabled: true,
            jobs: rows
                .into_iter()
                .map(|row| self.open(row))
                .collect::<Result<_>>()?,
            next_wake,
        })
    }

    /// Those that were disabled for failing.
    pub async fn paused(&self) -> Result<Vec<PausedSchedule>> {
        Ok(sqlx::query_as("SELECT * FROM paused_schedules")
            .fetch_all(&self.executor.readers)
            .await?)
    }

    pub async fn next_wake(&self) -> Result<Option<Time>> {
        Ok(
            sqlx::query_scalar("SELECT min(next_run_at) FROM schedules WHERE enabled")
                .fetch_one(&self.executor.readers)
                .await?,
        )
    }

    /// It keeps `workspace`, or else the one that is assigned now.
    pub async fn create(
        self: &Arc<Self>,
        actor: &'static str,
        mut fields: ScheduleFields,
        workspace: Option<PathBuf>,
    ) -> Result<SavedSchedule> {
        let workspace =
            workspace::real_folder(&workspace.unwrap_or_else(|| self.executor.assigned.get()))?;
        let id = fields.id.take().map_or_else(
            || format!("cron_{}", &digest::bare(RunId::generate().as_str())[..16]),
            |id| id.to_string(),
        );
        let mut row = ScheduleRow::new(
            id,
            workspace.to_string_lossy().into(),
            self.executor.clock.now(),
        );
        fields.input.get_or_insert_default();
        self.apply(fields, &mut row)?;
        let creating = self.change(move |cron, db| {
            Box::pin(async move {
                if table::find(db, &row.id).await?.is_some() {
                    return Err(
                        Error::conflict(format!("there is a schedule {} already", row.id))
                            .hint("Use a new id."),
                    );
                }
                if sqlx::query_scalar::<_, i64>("SELECT count(*) FROM schedules")
                    .fetch_one(&mut *db)
                    .await?
                    >= MAX_SCHEDULES
                {
                    return Err(Error::conflict(format!(
                        "there are {MAX_SCHEDULES} schedules already"
                    ))
                    .hint("Remove some."));
                }
                row.save(db).await?;
                cron.saved(EventType::CronCreated, actor, row)
            })
        });
        creating.await
    }

    pub async fn update(
        self: &Arc<Self>,
        actor: &'static str,
        id: String,
        fields: ScheduleFields,
    ) -> Result<SavedSchedule> {
        if fields.id.is_some() {
            return Err(Error::invalid_field("id", "a schedule keeps its id"));
        }
        let updating = self.change(move |cron, db| {
            Box::pin(async move {
                let mut row = table::get(db, &id).await?;
                check_version("schedule", fields.version, row.updated_at)?;
                cron.apply(fields, &mut row)?;
                row.save(db).await?;
                cron.saved(EventType::CronUpdated, actor, row)
            })
        });
        updating.await
    }

    pub async fn remove(&self, actor: &'static str, id: String) -> Result<Removed> {
        let removing = self.executor.audit.transact(move |db| {
            Box::pin(async move {
                table::get(db, &id).await?;
                sqlx::query("DELETE FROM schedules WHERE id = ?")
                    .bind(&id)
                    .execute(db)
                    .await?;
                Ok((
                    Removed { ok: true },
                    vec![Event::standalone(
                        EventType::CronRemoved,
                        actor,
                        &json!({"scheduleId": id}),
                    )],
                ))
            })
        });
        removing.await
    }

    /// Runs it at once, even if it is disabled, and leaves its next time alone.
    pub async fn run_now(self: &Arc<Self>, id: String) -> Result<RanNow> {
        let row = table::get(&mut *self.executor.readers.acquire().await?, &id).await?;
        let executor = self.executor.clone();
        let at = self.executor.clock.now();
        let request = row.request(&executor.audit.private_key(), None)?;
        let running = async move {
            let outcome = executor
                .run_within(request, Duration::from_millis(row.timeout_ms.into()))
                .await;
            if let Err(
                waiting @ Error {
                    kind: Kind::Pending,
                    ..
                },
            ) = outcome
            {
                return Err(waiting);
            }
            let cause = outcome
                .as_ref()
                .err()
                .map(|error| executor.kept_cause(&row.tool, error));
            let noting = executor.audit.change(move |db| {
                Box::pin(async move {
                    let occurrence = cause
                        .as_deref()
                        .map_or(Occurrence::Completed, Occurrence::Failed);
                    schedule_outcomes::note(db, &id, Some(at), occurrence).await
                })
            });
            // The run is on the record, and its caller must hear of it even if this is not.
            noting.await.ok();
            outcome.map(|result| RanNow { ok: true, result })
        };
        self.executor.detach(running).await
    }

    /// Commits a change and then wakes the ticker, even if the caller stops waiting.
    async fn change<F>(self: &Arc<Self>, change: F) -> Result<SavedSchedule>
    where
        F: for<'c> FnOnce(
                Arc<Self>,
                &'c mut SqliteConnection,
            ) -> BoxFuture<'c, Result<(SavedSchedule, Vec<Event>)>>
            + Send
            + 'static,
    {
        let cron = self.clone();
        let changing = self.clone();
        let committing = async move {
            let saved = cron
                .executor
                .audit
                .transact(move |db| change(changing, db))
                .await;
            saved.inspect(|_| cron.changed.notify_one())
        };
        self.executor.detach(committing).await
    }

    fn apply(&self, fields: ScheduleFields, row: &mut ScheduleRow) -> Result<()> {
        let ScheduleFields {
            name,
            schedule,
            timezone,
            tool,
            input,
            enabled,
            timeout_ms,
            deliver_to,
            ..
        } = fields;
        let changes_call = tool.is_some() || input.is_some();
        let before = (row.schedule.clone(), row.timezone.clone(), row.enabled);
        let given = |text: Option<String>| {
            text.map(|text| text.trim().to_owned())
                .filter(|text| !text.is_empty())
        };
        row.name = text::first_chars(&given(name).unwrap_or(row.name.clone()), NAME_CHARS).into();
        row.schedule = schedule.map_or(row.schedule.clone(), |schedule| schedule.trim().into());
        row.timezone = given(timezone).unwrap_or(row.timezone.clone());
        if deliver_to.is_some() {
            let unlisted = || {
                Error::invalid_field(
                    "deliverTo",
                    "expected <channel>:<chat id>, with the chat on that channel's allowlist",
                )
            };
            let settings = self.executor.config.settings();
            row.deliver_to = given(deliver_to)
                .map(|to| {
                    settings
                        .get::<ChannelConfigs>()
                        .destination(&to)
                        .ok_or_else(unlisted)
                })
                .transpose()?;
        }
        let usual_timeout = |tool: &str| jobs::usual_timeout(&self.executor, tool, &Object::new());
        let has_own_timeout = row.timeout_ms != 0 && row.timeout_ms != usual_timeout(&row.tool);
        row.tool = given(tool).unwrap_or(row.tool.clone());
        if !has_own_timeout {
            row.timeout_ms = usual_timeout(&row.tool);
        }
        if enabled == Some(true) {
            row.failures = 0;
        }
        row.enabled = enabled.unwrap_or(row.enabled);
        row.timeout_ms = timeout_ms.map_or(row.timeout_ms, |timeout| timeout.get() as u32);
        row.updated_at = self.executor.clock.now();
        if row.schedule.is_empty()
            || before != (row.schedule.clone(), row.timezone.clone(), row.enabled)
        {
            row.arm(row.updated_at)?;
        }
        let unfit = match self.executor.registry.declaration(&row.tool) {
            // One whose tool has gone can still be paused or renamed.
            None if !changes_call => None,
            None => Some(format!("there is no tool named {}", row.tool)),
            Some(tool) => tool
                .is_live_only
                .then(|| format!("{} is live-only, so no schedule may call it", row.tool)),
        };
        if let Some(reason) = unfit {
            return Err(Error::invalid_field("tool", reason).hint("`odinn tools` lists the tools."));
        }
        match input {
            Some(input) if json::size(&input) > MAX_INPUT_BYTES => {
                return Err(Error::invalid_field("input", "it is over 256 KiB"));
            }
            Some(input) => row.seal(&self.executor.audit.private_key(), &input),
            None => {}
        }
        if changes_call {
            let input = row.request(&self.executor.audit.private_key(), None)?.input;
            self.executor
                .registry
                .get(&row.tool)?
                .check_saved_input(&input)
                .map_err(|error| error.under("input"))?;
        }
        Ok(())
    }

    fn open(&self, row: ScheduleRow) -> Result<Schedule> {
        row.opened(
            &self.executor.audit.private_key(),
            self.executor.clock.now(),
        )
    }

    fn saved(
        &self,
        kind: EventType,
        actor: &str,
        row: ScheduleRow,
    ) -> Result<(SavedSchedule, Vec<Event>)> {
        let ScheduleRow {
            id,
            schedule,
            timezone,
            tool,
            enabled,
            ..
        } = &row;
        let data = json!({
            "scheduleId": id,
            "schedule": schedule,
            "timezone": timezone,
            "tool": tool,
            "enabled": enabled,
        });
        Ok((
            SavedSchedule {
                ok: true,
                job: self.open(row)?,
                next_runs: Vec::new(),
            },
            vec![Event::standalone(kind, actor, &data)],
        ))
    }
}
