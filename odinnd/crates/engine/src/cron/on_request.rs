//! Running a schedule's call because the owner says so: at once, even if it is disabled, and with
//! its next time left alone.

use std::{pin::pin, sync::Arc, time::Duration};

use odinn_core::{
    audit::{Event, EventType},
    error::{Error, Kind, Result},
};
use odinn_proto::replies::{JobReply, TaskResult};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use sqlx::SqliteConnection;

use super::{
    Cron, new_occasion,
    reminder::REMINDER,
    table::{self, ScheduleRow},
};
use crate::{
    jobs::{
        self,
        scheduled::{ScheduledRun, sequel_id},
    },
    runs::{Attempt, RunId},
};

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RanNow {
    ok: bool,
    /// With a `when`, that of the check.
    result: TaskResult,
    /// The job that such a check has started, as its result has changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    started_job: Option<String>,
}

impl Cron {
    /// The caller waits for the result.
    pub async fn run_now(&self, id: String) -> Result<RanNow> {
        let row = runnable(&mut *self.executor.readers.acquire().await?, &id).await?;
        let request = row.request(&self.executor.audit.private_key(), None)?;
        let cancel = self.executor.new_cancel_token();
        let mut attempt = Attempt::first(RunId::generate(), request, cancel.clone());
        attempt.extras.hook = ScheduledRun::of(&self.jobs, &attempt).map(|run| Arc::new(run) as _);

        let executor = self.executor.clone();
        let running = async move {
            let mut running = pin!(async { executor.begin(attempt).await?.into_result() });
            let limit = Duration::from_millis(row.timeout_ms.into());
            if let Ok(outcome) = tokio::time::timeout(limit, &mut running).await {
                return outcome;
            }
            cancel.cancel();
            let late = format!("the run took more than {} ms", row.timeout_ms);
            running.await.map_err(|_| Error::new(Kind::Timeout, late))
        };
        let result = self.executor.detach(running).await?;
        let sequel = self.jobs.find(sequel_id(&result.id).as_str()).await?;
        Ok(RanNow {
            ok: true,
            result,
            started_job: sequel.map(|job| job.id),
        })
    }

    /// As a job. If one of the schedule's has not ended, that is the reply.
    pub async fn start_now(self: &Arc<Self>, actor: &'static str, id: String) -> Result<JobReply> {
        let cron = self.clone();
        let starting = self.executor.audit.transact(move |db| {
            Box::pin(async move {
                let mut row = runnable(db, &id).await?;
                if let Some(active) = row.active_job(db).await? {
                    let reply = JobReply {
                        replayed: true,
                        ..jobs::table::get(db, &active.id).await?.into()
                    };
                    return Ok((reply, Vec::new()));
                }
                let request = row.request(&cron.executor.audit.private_key(), None)?;
                let now = cron.executor.clock.now();
                let job = cron
                    .submit(db, &mut row, request, &new_occasion(), now)
                    .await?;
                let job = job.ok_or_else(|| Error::internal("a new id was taken already"))?;
                row.save(db).await?;
                let data = json!({"scheduleId": id, "by": "request", "jobId": job.id});
                let event = Event::standalone(EventType::CronTriggered, actor, &data);
                Ok((job.into(), vec![event]))
            })
        });
        starting.await
    }
}

async fn runnable(db: &mut SqliteConnection, id: &str) -> Result<ScheduleRow> {
    let row = table::get(db, id).await?;
    if row.tool == REMINDER {
        return Err(Error::conflict("a reminder has no call to run")
            .hint("Give it another time, with `odinn cron edit --in`."));
    }
    Ok(row)
}
