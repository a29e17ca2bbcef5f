//! Making or editing one schedule, for a door or for a tool. What may block is done first, and the
//! rest in the caller's transaction.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use jiff::tz::TimeZone;
use odinn_core::{
    clock::{self, Time},
    digest,
    error::{Error, Result, check_version},
    secrets::Token,
};
use odinn_domains::{
    channels::queue::ReplyTo,
    files::workspace::{self, WorkspacePath},
};
use odinn_proto::replies::Schedule;
use schemars::JsonSchema;
use serde::Serialize;
use sqlx::SqliteConnection;

use super::{
    ScheduleFields, moment,
    table::{self, ScheduleRow},
    trigger::{HOOK, Trigger, WATCH},
};
use crate::runs::{Executor, RunId};

const MAX_SCHEDULES: i64 = 500;

/// Each takes a thread, and one of the 128 watchers that Linux gives a user.
const MAX_WATCHES: i64 = 50;

pub struct ScheduleChange {
    executor: Arc<Executor>,
    subject: Subject,
    fields: ScheduleFields,
    asked_at: Time,
}

enum Subject {
    New(Box<ScheduleRow>),
    Saved(String),
}

/// Where a schedule was asked for.
#[derive(Default)]
pub struct Birthplace {
    /// By default, the one that is assigned now.
    pub workspace: Option<PathBuf>,
    pub session_id: Option<String>,
    pub chat: Option<ReplyTo>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SavedSchedule {
    ok: bool,
    pub job: Schedule,
    /// Its next time in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
    /// The command line gets the next three times, in the machine's zone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    next_runs: Vec<String>,
    /// The bearer token of a hook. Odinn keeps only a digest of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    secret: Option<String>,
}

/// `None` if no time is to come.
pub fn next_in_words(schedule: &Schedule, now: Time) -> Option<String> {
    let next = *schedule
        .times
        .upcoming
        .first()
        .filter(|_| schedule.enabled)?;
    let when = moment::in_words(next, &clock::zone(&schedule.timezone).ok()?);
    Some(format!("{when}, {}", moment::from_now(next, now)))
}

impl SavedSchedule {
    pub fn with_next_runs(self, zone: &str) -> Self {
        // The schedule is saved by now, so a zone that the daemon lacks must not fail the reply.
        let zone = clock::zone(zone).unwrap_or(TimeZone::UTC);
        let local = |at: &Time| at.in_zone(&zone).strftime("%FT%T%:z").to_string();
        Self {
            next_runs: self.job.times.upcoming.iter().map(local).collect(),
            ..self
        }
    }
}

impl ScheduleChange {
    pub async fn creating(
        executor: &Arc<Executor>,
        mut fields: ScheduleFields,
        birthplace: Birthplace,
    ) -> Result<Self> {
        let workspace = birthplace
            .workspace
            .unwrap_or_else(|| executor.assigned.get());
        let workspace = workspace::real_folder(&workspace)?;
        let id = fields.id.take().map_or_else(
            || format!("cron_{}", &digest::bare(RunId::generate().as_str())[..16]),
            |id| id.to_string(),
        );
        let key = executor.audit.private_key();
        let mut row = ScheduleRow::new(
            id,
            workspace.to_string_lossy().into(),
            &key,
            executor.clock.now(),
        );
        row.session_id = birthplace.session_id;
        if let Some(chat) = birthplace.chat {
            row.deliver_to = Some(chat.address);
            row.deliver_sender = chat.sender;
        }
        Self::new(executor, Subject::New(Box::new(row)), fields, workspace).await
    }

    pub async fn editing(
        executor: &Arc<Executor>,
        id: String,
        fields: ScheduleFields,
    ) -> Result<Self> {
        if fields.id.is_some() {
            return Err(Error::invalid_field("id", "a schedule keeps its id"));
        }
        let row = table::get(&mut *executor.readers.acquire().await?, &id).await?;
        Self::new(executor, Subject::Saved(id), fields, row.workspace.into()).await
    }

    async fn new(
        executor: &Arc<Executor>,
        subject: Subject,
        mut fields: ScheduleFields,
        workspace: PathBuf,
    ) -> Result<Self> {
        if let Some(folder) = fields.watch.take() {
            let site = executor.site(executor.config.settings().get(), Some(workspace));
            let finding = site.work(move |workspace| {
                let folder = folder_in(workspace.path(), folder)?;
                workspace.require_folder(&folder).map(|_| folder)
            });
            fields.watch = Some(finding.await?.to_string());
        }
        Ok(Self {
            executor: executor.clone(),
            subject,
            fields,
            asked_at: executor.clock.now(),
        })
    }

    /// For a change that has waited for approval, so that it sets the time that was shown.
    pub fn asked_at(self, asked_at: Time) -> Self {
        Self { asked_at, ..self }
    }

    /// The schedule as it would be.
    pub async fn preview(&self) -> Result<Schedule> {
        let row = self
            .changed_row(&mut *self.executor.readers.acquire().await?)
            .await?;
        row.opened(&self.executor.audit.private_key(), self.asked_at, None)
    }

    pub async fn save(self, db: &mut SqliteConnection) -> Result<SavedSchedule> {
        let key = self.executor.audit.private_key();
        let mut row = self.changed_row(db).await?;
        let is_hook = matches!(row.trigger(), Trigger::Hook(_));
        let is_renewed = self.fields.new_secret == Some(true);
        if is_renewed && !is_hook {
            return Err(Error::invalid_field("newSecret", "only a hook has one"));
        }
        row.secret_digest.take_if(|_| is_renewed || !is_hook);
        let secret = (is_hook && row.secret_digest.is_none()).then(Token::random);
        if let Some(secret) = &secret {
            row.secret_digest = Some(key.digest(secret.expose()));
        }
        row.save(db).await?;

        let now = self.executor.clock.now();
        let active_job = row.active_job(db).await?;
        let job = row.opened(&key, now, active_job)?;
        Ok(SavedSchedule {
            ok: true,
            next: next_in_words(&job, now),
            job,
            next_runs: Vec::new(),
            secret: secret.map(|secret| secret.expose().into()),
        })
    }

    async fn changed_row(&self, db: &mut SqliteConnection) -> Result<ScheduleRow> {
        let mut row = match &self.subject {
            Subject::New(row) => (**row).clone(),
            Subject::Saved(id) => {
                let row = table::get(db, id).await?;
                check_version("schedule", self.fields.version, row.updated_at)?;
                row
            }
        };
        self.fields.apply(&self.executor, &mut row, self.asked_at)?;
        if matches!(self.subject, Subject::New(_)) && table::find(db, &row.id).await?.is_some() {
            let clash = Error::conflict(format!("there is a schedule {} already", row.id));
            return Err(clash.hint("Use a new id."));
        }
        check_room(db, &row).await.map(|()| row)
    }
}

/// The command line names a folder by its whole path.
fn folder_in(root: &Path, folder: String) -> Result<WorkspacePath> {
    let outside = || {
        Error::invalid_field("watch", "the folder is outside the schedule's workspace")
            .hint("Name a workspace that holds it, with --workspace.")
    };
    let relative = if Path::new(&folder).is_absolute() {
        let real = workspace::real_folder(folder.as_ref()).map_err(|_| {
            Error::invalid_field("watch", format_args!("{folder} is no folder"))
                .hint("Make it first.")
        })?;
        let inside = real.strip_prefix(root).map_err(|_| outside())?;
        format!("./{}", inside.display())
    } else {
        folder
    };
    WorkspacePath::try_from(relative).map_err(|reason| Error::invalid_field("watch", reason))
}

async fn check_room(db: &mut SqliteConnection, row: &ScheduleRow) -> Result<()> {
    let hook = match row.trigger() {
        Trigger::Hook(name) => Some(name),
        _ => None,
    };
    let (others, watches, namesakes) = sqlx::query_as::<_, (i64, i64, i64)>(
        "SELECT count(*), count(*) FILTER (WHERE schedule = ?),
             count(*) FILTER (WHERE schedule = ? AND target = ?)
         FROM schedules WHERE id != ?",
    )
    .bind(WATCH)
    .bind(HOOK)
    .bind(&hook)
    .bind(&row.id)
    .fetch_one(db)
    .await?;
    let full = |count, what| {
        Error::conflict(format!("there are {count} {what} already")).hint("Remove some.")
    };
    if others >= MAX_SCHEDULES {
        return Err(full(MAX_SCHEDULES, "schedules"));
    }
    if row.line() == WATCH && watches >= MAX_WATCHES {
        return Err(full(MAX_WATCHES, "watches"));
    }
    match hook {
        Some(name) if namesakes > 0 => {
            Err(Error::conflict(format!("there is a hook {name} already"))
                .hint("Use another name."))
        }
        _ => Ok(()),
    }
}
