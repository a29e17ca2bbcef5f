//! The durable queue. Whatever was acknowledged is done once, or plainly marked for review.

mod followers;
mod results;
mod review;
pub(crate) mod scheduled;
mod state;
pub mod table;
pub mod turns;
mod waiters;
mod watch;
mod worker;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, atomic::AtomicUsize},
    time::Duration,
};

use futures_util::{Stream, future::BoxFuture};
use odinn_core::{
    config::Section,
    error::{Error, Result},
    json::{self, Bounded, Object},
    store::scan,
};
pub use odinn_proto::replies::{Job, JobReply, JobStatus};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sqlx::{FromRow, Row, SqliteConnection, sqlite::SqliteRow};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

pub use self::review::{Resolution, close_all};
use self::{
    results::Results,
    table::{NewJob, job_columns},
};
use crate::runs::{Executor, Request};

const MAX_LISTED: u32 = 500;

/// Someone who waits for a job looks no more often than this, however busy the audit is.
const GLANCE: Duration = Duration::from_millis(5);

/// For each attempt, in milliseconds.
pub type Timeout = Bounded<1, 86_400_000, 120_000>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct JobsSection {
    concurrency: Bounded<1, 64, 4>,
}

impl Section for JobsSection {
    const KEY: &str = "jobs";
}

pub struct Jobs {
    pub(crate) executor: Arc<Executor>,
    /// No job starts after this.
    pub(crate) stop: CancellationToken,
    queued: Notify,
    workers: AtomicUsize,
    running: Mutex<HashMap<String, CancellationToken>>,
    results: Results,
    pub(crate) waiters: waiters::Waiters,
    pub turns: turns::Turns,
}

#[derive(Serialize, JsonSchema)]
pub struct LiveResult {
    ok: bool,
    /// A task result, or for an agent graph its `outputs`.
    #[schemars(with = "Object")]
    result: Arc<RawValue>,
}

#[derive(Serialize)]
pub struct Ended {
    /// It completed.
    pub ok: bool,
    job: Job,
    /// The live one, while it is kept.
    result: Option<Arc<RawValue>>,
}

#[derive(Default, Serialize, JsonSchema, FromRow)]
#[serde(rename_all = "camelCase")]
pub struct JobCounts {
    total: i64,
    pub queued: i64,
    pub running: i64,
    awaiting_approval: i64,
    failed: i64,
    pub needs_review: i64,
    completed: i64,
}

impl JobCounts {
    pub async fn read(readers: &sqlx::SqlitePool) -> Result<Self> {
        let counts = sqlx::query_as(
            "SELECT coalesce(sum(count), 0) AS total,
                coalesce(sum(count * (status = 'queued')), 0) AS queued,
                coalesce(sum(count * (status IN ('running', 'cancelling'))), 0) AS running,
                coalesce(sum(count * (status = 'awaiting-approval')), 0) AS awaiting_approval,
                coalesce(sum(count * (status = 'failed')), 0) AS failed,
                coalesce(sum(count * (status = 'needs-review')), 0) AS needs_review,
                coalesce(sum(count * (status = 'completed')), 0) AS completed
             FROM job_counts",
        );
        Ok(counts.fetch_one(readers).await?)
    }
}

impl Jobs {
    pub fn new(executor: Arc<Executor>, stop: CancellationToken) -> Self {
        let (queued, workers, running, results, waiters, turns) = Default::default();
        Self {
            executor,
            stop,
            queued,
            workers,
            running,
            results,
            waiters,
            turns,
        }
    }

    /// Says that a job was stored, or that there may be room for one more to run.
    pub fn wake(&self) {
        self.queued.notify_one();
    }

    /// Returns once the job is durable. Policy is asked when it runs.
    pub async fn submit(
        self: &Arc<Self>,
        mut request: Request,
        timeout: Option<Timeout>,
    ) -> Result<JobReply> {
        request.check()?;
        request.caller.submitted = true;
        let timeout_ms = timeout.map_or_else(
            || usual_timeout(&self.executor, &request.tool, &request.input),
            |given| given.get() as u32,
        );
        self.submit_with(NewJob::new(&self.executor, request, timeout_ms), |_, _| {
            Box::pin(async { Ok(()) })
        })
        .await
    }

    /// The same for a job that is ready, with more in its commit. `also` is told whether the job is
    /// new, and may refuse it.
    pub async fn submit_with<F>(self: &Arc<Self>, new: NewJob, also: F) -> Result<JobReply>
    where
        F: for<'c> FnOnce(&'c mut SqliteConnection, bool) -> BoxFuture<'c, Result<()>>
            + Send
            + 'static,
    {
        let jobs = self.clone();
        let submitting = self.executor.audit.change(move |db| {
            Box::pin(async move {
                // Held until the commit, so that a run cannot take the id meanwhile.
                let claim = jobs.executor.hold(&new.id);
                let reply = store(db, &new, claim.is_some()).await?;
                also(db, !reply.replayed).await?;
                // From in here, since the caller may stop waiting. The dispatcher's commit comes
                // after this one.
                jobs.wake();
                Ok((reply, claim))
            })
        });
        submitting.await.map(|(reply, _claim)| reply)
    }

    pub async fn find(&self, id: &str) -> Result<Option<Job>> {
        table::find(&mut *self.executor.readers.acquire().await?, id).await
    }

    pub async fn get(&self, id: &str) -> Result<Job> {
        table::get(&mut *self.executor.readers.acquire().await?, id).await
    }

    /// A JSON array of the jobs most recently updated, latest first.
    pub async fn list(
        &self,
        status: Option<JobStatus>,
        limit: Option<u32>,
    ) -> Result<impl Stream<Item = Result<String>> + Send + use<>> {
        let readers = self.executor.readers.clone();
        let seqs = sqlx::query_scalar(match status {
            None | Some(JobStatus::Completed) => {
                "SELECT json_group_array(seq) FROM (
                    SELECT seq FROM jobs WHERE ?1 IS NULL OR status = ?1
                    ORDER BY updated_at DESC, seq DESC LIMIT ?2)"
            }
            Some(_) => {
                "SELECT json_group_array(seq) FROM (
                    SELECT seq, updated_at FROM jobs INDEXED BY jobs_open
                    WHERE completed_at IS NULL AND status = ?1
                    UNION ALL
                    SELECT seq, updated_at FROM jobs INDEXED BY jobs_unsuccessful
                    WHERE completed_at IS NOT NULL AND status != 'completed' AND status = ?1
                    ORDER BY updated_at DESC, seq DESC LIMIT ?2)"
            }
        });
        let seqs: String = seqs
            .bind(status)
            .bind(limit.unwrap_or(MAX_LISTED).min(MAX_LISTED))
            .fetch_one(&readers)
            .await?;
        Ok(scan::json_array(-1, None, move |after| {
            let readers = readers.clone();
            let seqs = seqs.clone();
            async move {
                let rows = sqlx::query(concat!(
                    "SELECT place, ",
                    job_columns!(),
                    " FROM (SELECT key AS place, value AS wanted FROM json_each(?) WHERE key > ?)
                     CROSS JOIN jobs ON seq = wanted"
                ));
                let shown = |row: SqliteRow| {
                    Ok((
                        row.try_get("place")?,
                        json::to_string(&Job::from_row(&row)?),
                    ))
                };
                scan::batch(
                    rows.bind(seqs).bind(after).try_map(shown).fetch(&readers),
                    |(_, job): &(i64, String)| job.len(),
                )
                .await
            }
        }))
    }

    pub async fn result(&self, id: &str) -> Result<LiveResult> {
        let status = self.get(id).await?.status;
        let result = self
            .results
            .get(id)
            .filter(|_| status == JobStatus::Completed)
            .ok_or_else(|| match status {
                JobStatus::Completed => Error::conflict("the live result is no longer kept")
                    .hint("The job has its recorded form."),
                _ => Error::conflict(format!(
                    "the job is {}, so it has no result",
                    json::word(&status)
                ))
                .hint("See the job itself."),
            })?;
        Ok(LiveResult { ok: true, result })
    }

    /// Returns once the job is final.
    pub async fn wait(&self, id: &str) -> Result<Ended> {
        let job = self.wait_until(id, |_| false).await?;
        let ok = job.status == JobStatus::Completed;
        Ok(Ended {
            ok,
            job,
            result: self.results.get(id).filter(|_| ok),
        })
    }

    /// Returns once the job is final, or has a status that will do.
    pub async fn wait_until(&self, id: &str, will_do: fn(JobStatus) -> bool) -> Result<Job> {
        let mut commits = self.executor.audit.commits();
        loop {
            let job = self.get(id).await?;
            if job.status.is_final() || will_do(job.status) {
                return Ok(job);
            }
            tokio::time::sleep(GLANCE).await;
            let woken = self.stop.run_until_cancelled(commits.changed()).await;
            woken
                .and_then(Result::ok)
                .ok_or_else(Error::shutting_down)?;
        }
    }

    pub async fn cancel(self: &Arc<Self>, id: String) -> Result<JobReply> {
        let jobs = self.clone();
        let cancelling = self.executor.audit.transact(move |db| {
            Box::pin(async move {
                let job = table::get(db, &id).await?;
                let mut events = Vec::new();
                match state::after_cancel(job.status) {
                    unchanged if unchanged == job.status => {}
                    JobStatus::Cancelling => {
                        table::set(db, &id, JobStatus::Cancelling, None, None).await?;
                        jobs.cancel_token(&id).cancel();
                    }
                    _ => events = table::cancel_unstarted(db, &job).await?,
                }
                Ok((table::get(db, &id).await?, events))
            })
        });
        let job = cancelling.await?;
        if job.status == JobStatus::Cancelled {
            self.resume_parent(
                job.id.clone(),
                Err(Error::conflict("the operator cancelled it").coded(crate::approvals::DENIED)),
            );
        }
        Ok(job.into())
    }

    pub async fn counts(&self) -> Result<JobCounts> {
        JobCounts::read(&self.executor.readers).await
    }

    /// Whether any job or approval is yet to end.
    pub async fn has_work(&self) -> Result<bool> {
        let any = "SELECT EXISTS (SELECT 1 FROM jobs WHERE completed_at IS NULL) OR EXISTS (SELECT 1 FROM approvals)";
        Ok(sqlx::query_scalar(any)
            .fetch_one(&self.executor.readers)
            .await?)
    }
}

pub fn usual_timeout(executor: &Executor, tool: &str, input: &Object) -> u32 {
    let patience = executor
        .registry
        .get(tool)
        .ok()
        .and_then(|tool| (tool.patience)(&executor.config.settings(), input));
    patience.unwrap_or(Timeout::default().get() as u32)
}

async fn store(db: &mut SqliteConnection, new: &NewJob, id_is_held: bool) -> Result<JobReply> {
    if id_is_held && let Some(job) = table::insert(db, new).await? {
        return Ok(job.into());
    }
    let same = table::find(db, new.id.as_str())
        .await?
        .filter(|job| job.digest == new.digest);
    let clash = || {
        Error::conflict(format!("the id {} belongs to another request", new.id))
            .hint("Use a new id.")
    };
    Ok(JobReply {
        replayed: true,
        ..same.ok_or_else(clash)?.into()
    })
}
