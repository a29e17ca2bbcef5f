//! Turning times that have come into jobs.
//!
//! The job and the schedule's next time are one commit, and the job's id is the schedule's and the
//! time's, so no occurrence runs twice whatever the clock or the process does.

use std::sync::Arc;

use futures_util::future::join_all;
use odinn_core::{
    audit::{Event, EventType},
    clock::Time,
    error::{Error, Kind, Result},
};
use serde_json::json;
use sqlx::SqliteConnection;

use super::{
    Cron,
    table::{self, ACTOR, ScheduleRow},
};
use crate::{
    jobs,
    runs::RunId,
    schedule_outcomes::{self, Occurrence},
};

/// A clock that goes back further than this was wrong, and schedules start over from the new time.
const CLOCK_CORRECTION_MILLISECONDS: i64 = 3 * 3_600_000;

impl Cron {
    /// The background task.
    pub async fn keep_time(self: Arc<Self>) {
        self.executor
            .clock
            .keep_deadlines(&self.changed, || self.tick())
            .await;
    }

    /// Deals with all that is due, and gives the next time that something is.
    pub async fn tick(self: &Arc<Self>) -> Result<Option<Time>> {
        let now = self.executor.clock.now();
        let ids = sqlx::query_scalar(
            "SELECT id FROM schedules WHERE enabled AND (next_run_at <= ? OR armed_at > ?)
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

    /// For a schedule that cannot be moved on, and would otherwise be due for ever.
    async fn pause(&self, id: String, error: &Error) -> Result<()> {
        let cause = self.executor.secrets.redactor().describe(error);
        let pausing = self.executor.audit.transact(move |db| {
            Box::pin(async move {
                sqlx::query("UPDATE schedules SET enabled = false WHERE id = ?")
                    .bind(&id)
                    .execute(&mut *db)
                    .await?;
                schedule_outcomes::note(db, &id, None, Occurrence::Failed(&cause)).await?;
                let event =
                    Event::standalone(EventType::CronSkipped, ACTOR, &json!({"scheduleId": id}));
                Ok(((), vec![event.saying(cause)]))
            })
        });
        pausing.await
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
        let due = row.pattern()?.due(row.next_run_at, now)?;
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
        if let Err(reason) = self.submit(db, &mut row, due.at).await? {
            let data = json!({"scheduleId": id, "scheduledFor": due.at});
            events.push(Event::standalone(EventType::CronSkipped, ACTOR, &data).saying(reason));
        }
        row.next_run_at = due.next;
        row.armed_at = now;
        row.save(db).await.map(|()| events)
    }

    /// The inner error is why the occurrence is skipped.
    async fn submit(
        &self,
        db: &mut SqliteConnection,
        row: &mut ScheduleRow,
        due: Time,
    ) -> Result<Result<(), String>> {
        if let Some(last) = &row.last_job
            && jobs::table::find(db, last)
                .await?
                .is_some_and(|job| !job.status.is_final())
        {
            return Ok(Err(format!("the job {last} has not ended")));
        }
        let id = RunId::made_here(format!("cron:{}:{due}", row.id));
        let mut job = jobs::table::NewJob::new(
            &self.executor,
            row.request(&self.executor.audit.private_key(), Some(id))?,
            row.timeout_ms,
        );
        job.occurrence = Some((row.id.clone(), due));
        match jobs::table::insert(db, &job).await {
            Ok(Some(job)) => row.last_job = Some(job.id),
            Ok(None) => return Ok(Err("this occurrence has run before".into())),
            Err(full) if full.kind == Kind::Busy => return Ok(Err(full.to_string())),
            Err(error) => return Err(error),
        }
        self.jobs.wake();
        Ok(Ok(()))
    }
}
