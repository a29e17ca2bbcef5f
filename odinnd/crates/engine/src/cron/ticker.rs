//! Turning times that have come into jobs and reminders.
//!
//! The job and the schedule's next time are one commit, and the job's id is the schedule's and the
//! time's, so no occurrence runs twice whatever the clock or the process does.

use std::sync::Arc;

use futures_util::future::join_all;
use odinn_core::{
    audit::{Event, EventType},
    clock::{self, Time},
    error::{Kind, Result},
};
use serde_json::json;
use sqlx::SqliteConnection;

use super::{
    Cron, moment,
    pattern::{Due, Pattern},
    reminder::{self, REMINDER},
    table::{self, ACTOR, ScheduleRow},
    trigger::Trigger,
};
use crate::{
    occurrences::outcome::{self, Occurrence},
    runs::Late,
};

/// What comes later than this after its time is marked as late.
const PUNCTUAL_MILLISECONDS: i64 = 2000;

/// A clock that goes back further than this was wrong, and schedules start over from the new time.
const CLOCK_CORRECTION_MILLISECONDS: i64 = 3 * 3_600_000;

impl Cron {
    /// The background task.
    pub async fn keep_time(self: Arc<Self>) {
        self.executor
            .clock
            .keep_deadlines(&self.changes.times, || self.tick())
            .await;
    }

    /// Deals with all that is due, and gives the next time that something is.
    pub async fn tick(self: &Arc<Self>) -> Result<Option<Time>> {
        let now = self.executor.clock.now();
        let ids = sqlx::query_scalar(
            "SELECT id FROM schedules WHERE enabled AND (next_run_at <= ? OR armed_at > ? AND once_at IS NULL)
             ORDER BY next_run_at, id",
        );
        let ids: Vec<String> = ids
            .bind(now)
            .bind(now.0 + CLOCK_CORRECTION_MILLISECONDS)
            .fetch_all(&self.executor.readers)
            .await?;
        let advance = |id: String| async move {
            let cron = self.clone();
            let own = id.clone();
            let advancing = self.executor.audit.transact(move |db| {
                Box::pin(async move { Ok(((), cron.advance(db, own, now).await?)) })
            });
            match advancing.await {
                Err(error) if error.kind != Kind::Unavailable => self.pause(id, &error).await,
                advanced => advanced,
            }
        };
        join_all(ids.into_iter().map(advance))
            .await
            .into_iter()
            .collect::<Result<()>>()?;
        self.next_wake().await
    }

    async fn advance(
        &self,
        db: &mut SqliteConnection,
        id: String,
        now: Time,
    ) -> Result<Vec<Event>> {
        let Some(mut row) = table::find(db, &id).await?.filter(|row| row.enabled) else {
            return Ok(Vec::new());
        };
        if row.next_run_at > now {
            row.arm(now)?;
            return row.save(db).await.map(|()| Vec::new());
        }
        let first = row.next_run_at;
        let due = match row.trigger() {
            Trigger::Times(line) => Pattern::new(&line, &row.timezone)?.due(first, now)?,
            _ => Due {
                at: first,
                missed: 0,
                next: Time::NEVER,
            },
        };
        let mut events = Vec::new();
        if due.missed > 0 {
            let data = json!({
                "scheduleId": id,
                "missed": due.missed,
                "firstMissedAt": first,
                "scheduledFor": due.at,
            });
            events.push(Event::standalone(EventType::CronMissed, ACTOR, &data));
        }
        row.next_run_at = due.next;
        row.armed_at = now;

        let late = self.lateness(&row, due.at, now)?;
        let mut skipped = None;
        if row.tool == REMINDER {
            events
                .push(reminder::deliver(db, &self.executor.audit.private_key(), &row, late).await?);
        } else {
            skipped = self.submit_due(db, &mut row, due.at, late).await?.err();
        }
        row.save(db).await?;
        if row.tool == REMINDER {
            outcome::note(db, &id, Some(due.at), Occurrence::Completed).await?;
        }
        if let Some(reason) = skipped {
            // There is no later time to make up for it.
            if due.next == Time::NEVER {
                outcome::note(db, &id, None, Occurrence::Failed(&reason)).await?;
            }
            let data = json!({"scheduleId": id, "scheduledFor": due.at});
            events.push(Event::standalone(EventType::CronSkipped, ACTOR, &data).saying(reason));
        }
        Ok(events)
    }

    /// Work that comes round again is about the present whenever it runs, and so is never late.
    fn lateness(&self, row: &ScheduleRow, due_at: Time, now: Time) -> Result<Option<Late>> {
        let can_be_late = row.tool == REMINDER || row.next_run_at == Time::NEVER;
        let is_late = due_at < self.started_at || now.0 - due_at.0 > PUNCTUAL_MILLISECONDS;
        if !(can_be_late && is_late) {
            return Ok(None);
        }
        let in_words = moment::in_words(due_at, &clock::zone(&row.timezone)?);
        Ok(Some(Late { due_at, in_words }))
    }

    /// The inner error is why the occurrence is skipped.
    async fn submit_due(
        &self,
        db: &mut SqliteConnection,
        row: &mut ScheduleRow,
        due: Time,
        late: Option<Late>,
    ) -> Result<Result<(), String>> {
        if let Some(job) = row.active_job(db).await? {
            return Ok(Err(format!("the job {} has not ended", job.id)));
        }
        let request = row.request(&self.executor.audit.private_key(), late)?;
        match self.submit(db, row, request, &due.to_string(), due).await {
            Ok(Some(_)) => Ok(Ok(())),
            Ok(None) => Ok(Err("this occurrence has run before".into())),
            Err(full) if full.kind == Kind::Busy => Ok(Err(full.to_string())),
            Err(error) => Err(error),
        }
    }
}
