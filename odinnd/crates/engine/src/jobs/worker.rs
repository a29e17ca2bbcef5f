//! Running what is queued.
//!
//! A job is marked as running, durably, before it starts. A worker takes its next job in the commit
//! that ends its last, so a busy queue costs one commit a job.

use std::{
    pin::pin,
    sync::{Arc, Mutex, OnceLock, PoisonError, atomic::Ordering::SeqCst},
    time::Duration,
};

use futures_util::future::BoxFuture;
use odinn_core::{
    audit::{Event, EventType},
    error::{Error, Kind, Result},
    json,
};
use serde_json::json;
use sqlx::SqliteConnection;
use tokio_util::sync::CancellationToken;

use super::{
    JobStatus, Jobs, JobsSection,
    scheduled::ScheduledRun,
    table::{self, Started},
};
use crate::{
    approvals,
    runs::{Attempt, CommitHook, CommitRetries, Ending, RETRY, RunId, Stopwatch},
};

/// A worker's place, which another may have until this is dropped.
struct LentPlace<'a>(&'a Jobs);

impl Drop for LentPlace<'_> {
    fn drop(&mut self) {
        self.0.workers.fetch_add(1, SeqCst);
    }
}

/// Keeps one job's row in step with one attempt.
struct JobHook {
    jobs: Arc<Jobs>,
    id: String,
    takes_next: bool,
    /// A schedule or a chat must hear of its end.
    is_followed: bool,
    scheduled: Option<ScheduledRun>,
    timed_out: OnceLock<String>,
    next: Mutex<Option<Started>>,
}

impl Jobs {
    /// The background task that starts workers.
    pub async fn dispatch(self: Arc<Self>) {
        loop {
            while self.workers.load(SeqCst) < self.concurrency() {
                match self.executor.detach(self.clone().hire()).await {
                    Ok(true) => {}
                    Ok(false) => break,
                    Err(_) => tokio::time::sleep(RETRY).await,
                }
            }
            self.queued.notified().await;
        }
    }

    /// Starts a worker, if there is a job for it.
    async fn hire(self: Arc<Self>) -> Result<bool> {
        let starting = self
            .executor
            .audit
            .change(|db| Box::pin(async { table::start_next(db).await }));
        let Some(job) = starting.await? else {
            return Ok(false);
        };
        self.workers.fetch_add(1, SeqCst);
        self.executor.spawn(self.clone().work(job));
        Ok(true)
    }

    fn concurrency(&self) -> usize {
        self.executor
            .config
            .settings()
            .get::<JobsSection>()
            .concurrency
            .get()
    }

    async fn work(self: Arc<Self>, first: Started) {
        let mut next = Some(first);
        while let Some(job) = next {
            let id = job.id.clone();
            let gone =
                |_| Error::conflict("a live-only tool's input is unavailable after a restart");
            let request = match job.live_only {
                true => self
                    .executor
                    .fleeting_key
                    .unseal_value(&id, &job.sealed)
                    .map_err(gone),
                false => self
                    .executor
                    .audit
                    .private_key()
                    .unseal_value(&id, &job.sealed),
            };
            let ended = match request {
                Ok(request) => {
                    let attempt = Attempt::first(
                        RunId::made_here(id.clone()),
                        request,
                        CancellationToken::new(),
                    );
                    self.attempt(job, attempt).await.map(|(_, next)| next)
                }
                // A job never runs on the recorded form of its input.
                Err(error) => Err(error),
            };
            next = match ended {
                Ok(next) => next,
                Err(error) => {
                    self.wind_up(id, None, error).await;
                    None
                }
            };
        }
        self.workers.fetch_sub(1, SeqCst);
        self.queued.notify_one();
    }

    /// For a run that goes on after an approval or a pause, and that may be no job.
    pub(crate) async fn attempt_again(
        self: &Arc<Self>,
        job: Option<Started>,
        mut attempt: Attempt,
    ) -> Result<Ending> {
        let watcher = self.executor.underway.watchers.adopt(&mut attempt);
        let ending = match job {
            Some(job) => self.attempt(job, attempt).await.map(|(ending, _)| ending),
            None => {
                if let Some(run) = ScheduledRun::of(self, &attempt) {
                    attempt.extras.hook = Some(Arc::new(run));
                }
                self.executor.attempt(attempt).await
            }
        };
        if let Some(watcher) = watcher {
            watcher.send(ending.clone()).ok();
        }
        ending
    }

    /// Gives the ending, and the job that this worker has taken next. An approved or resumed job
    /// has no worker.
    async fn attempt(
        self: &Arc<Self>,
        job: Started,
        mut attempt: Attempt,
    ) -> Result<(Ending, Option<Started>)> {
        let (timed_out, next) = Default::default();
        let hook = Arc::new(JobHook {
            jobs: self.clone(),
            id: job.id.clone(),
            takes_next: attempt.extras.approval.is_none() && attempt.resumed.is_none(),
            is_followed: job.schedule_id.is_some() || job.reply_to().is_some(),
            scheduled: ScheduledRun::of(self, &attempt),
            timed_out,
            next,
        });
        // The row has it even for a job that was sealed in format 13, whose request does not.
        let caller = &mut attempt.request.caller;
        caller.reply_to = caller.reply_to.take().or(job.reply_to());
        let cancel = self.cancel_token(&job.id);
        attempt.number = job.attempts;
        attempt.cancel = cancel.clone();
        attempt.extras.hook = Some(hook.clone());
        let stopwatch = attempt.stopwatch.clone();
        let mut running = pin!(self.executor.attempt(attempt));
        let in_time = tokio::select! {
            biased;
            ending = &mut running => Some(ending),
            () = stopwatch.reaches(Duration::from_millis(job.timeout_ms.into())) => None,
            () = self.make_way_while_held(&stopwatch), if hook.takes_next => None,
        };
        let ending = match in_time {
            Some(ending) => ending,
            None => {
                hook.timed_out
                    .get_or_init(|| format!("the job took more than {} ms", job.timeout_ms));
                cancel.cancel();
                running.await
            }
        };
        Ok((
            ending?,
            hook.next
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .take(),
        ))
    }

    /// A job that waits for the operator holds up no other.
    async fn make_way_while_held(&self, stopwatch: &Stopwatch) {
        loop {
            stopwatch.until_held().await;
            self.workers.fetch_sub(1, SeqCst);
            let _lent = LentPlace(self);
            self.wake();
            stopwatch.until_running().await;
        }
    }

    /// Whichever comes first, the worker or a cancel, makes the token.
    pub(super) fn cancel_token(&self, id: &str) -> CancellationToken {
        let mut running = self.running.lock().unwrap_or_else(PoisonError::into_inner);
        running
            .entry(id.into())
            .or_insert_with(|| self.executor.new_cancel_token())
            .clone()
    }

    fn forget_token(&self, id: &str) {
        self.running
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .remove(id);
    }

    /// For an attempt whose ending was not committed. If the disk was full, nothing has happened,
    /// so the start is undone once there is room. After any other fault the run fails, as it would
    /// only meet that fault again.
    pub(crate) async fn wind_up(&self, id: String, approval: Option<String>, error: Error) {
        self.forget_token(&id);
        let mut tries = CommitRetries::default();
        let mut fault = (error.kind == Kind::Unavailable).then(|| error.clone());
        loop {
            if let Some(fault) = &fault
                && !tries.again(fault, &self.stop).await
            {
                return;
            }
            let id = id.clone();
            let approval = approval.clone();
            let error = error.clone();
            let cause = self.executor.secrets.redactor().describe(&error);
            let winding_up = self.executor.audit.transact(move |db| match error.kind {
                Kind::Unavailable => Box::pin(unstart(db, id, approval)),
                kind => Box::pin(fail(db, id, kind, cause)),
            });
            match winding_up.await {
                Ok(()) => return self.executor.approval_asked.notify_one(),
                Err(error) => fault = Some(error),
            }
        }
    }
}

async fn fail(
    db: &mut SqliteConnection,
    id: String,
    kind: Kind,
    cause: String,
) -> Result<((), Vec<Event>)> {
    let (status, event) = match kind {
        Kind::Uncertain => (JobStatus::NeedsReview, EventType::NeedsReview),
        _ => (JobStatus::Failed, EventType::Failed),
    };
    approvals::table::withdraw(db, &id).await?;
    table::set(db, &id, status, Some(&cause), None).await?;
    let job = table::find(db, &id).await?;
    Ok((
        (),
        Vec::from_iter(
            job.map(|job| Event::new(event, &table::subject_of(&job), &json!({})).saying(cause)),
        ),
    ))
}

async fn unstart(
    db: &mut SqliteConnection,
    id: String,
    approval: Option<String>,
) -> Result<((), Vec<Event>)> {
    if let Some(approval) = &approval {
        approvals::table::set_claimed(db, approval, false).await?;
    }
    match (table::find(db, &id).await?, approval) {
        (Some(job), _) if job.status == JobStatus::Cancelling => {
            return Ok(((), table::cancel_unstarted(db, &job).await?));
        }
        (Some(job), Some(_)) if job.status == JobStatus::Running => {
            table::set(db, &id, JobStatus::AwaitingApproval, None, None).await?
        }
        (Some(job), None) if job.status == JobStatus::Running => {
            table::requeue_untried(db, &id).await?
        }
        _ => {}
    }
    Ok(((), Vec::new()))
}

impl CommitHook for JobHook {
    fn on_commit<'a>(
        &'a self,
        db: &'a mut SqliteConnection,
        ending: &'a Ending,
    ) -> BoxFuture<'a, Result<Vec<Event>>> {
        Box::pin(async move {
            let Self { jobs, id, .. } = self;
            // Here, among the commits, no cancel and no new attempt can come between.
            jobs.forget_token(id);
            if let Ending::Completed { live, .. } = ending {
                // Before the commit, so that whoever sees the job completed finds its result.
                match jobs
                    .executor
                    .registry
                    .get(&live.tool)
                    .is_ok_and(|tool| tool.has_bare_result)
                {
                    true => jobs.results.keep(id, &live.output),
                    false => jobs.results.keep(id, live),
                }
            }
            if let Some(run) = &self.scheduled {
                run.follow_up(db, ending).await?;
            }
            let has_room =
                !jobs.stop.is_cancelled() && jobs.workers.load(SeqCst) <= jobs.concurrency();
            let (events, next) = match (ending, self.takes_next && has_room) {
                (Ending::Completed { recorded, .. }, true) if !self.is_followed => (
                    Vec::new(),
                    table::complete_and_start_next(db, id, json::to_string(recorded)).await?,
                ),
                (_, true) => (self.settle(db, ending).await?, table::start_next(db).await?),
                (_, false) => (self.settle(db, ending).await?, None),
            };
            *self.next.lock().unwrap_or_else(PoisonError::into_inner) = next;
            Ok(events)
        })
    }
}

impl JobHook {
    async fn settle(&self, db: &mut SqliteConnection, ending: &Ending) -> Result<Vec<Event>> {
        let id = &self.id;
        match ending {
            Ending::Completed { recorded, .. } => {
                table::set(
                    db,
                    id,
                    JobStatus::Completed,
                    None,
                    Some(json::to_string(recorded)),
                )
                .await?;
            }
            Ending::Stopped { recorded, error } => {
                let status = match error.kind {
                    Kind::Uncertain => JobStatus::NeedsReview,
                    _ if error.is_orphaned() => JobStatus::Cancelled,
                    _ => JobStatus::Failed,
                };
                let explained = error
                    .is_explained()
                    .then(|| self.jobs.executor.secrets.redactor().describe(error));
                table::set(
                    db,
                    id,
                    status,
                    Some(explained.as_ref().unwrap_or(recorded)),
                    None,
                )
                .await?;
            }
            Ending::Waiting(_) | Ending::Paused(_) => match table::get(db, id).await? {
                job if job.status == JobStatus::Cancelling => {
                    return table::cancel_unstarted(db, &job).await;
                }
                _ => table::set(db, id, JobStatus::AwaitingApproval, None, None).await?,
            },
            Ending::Interrupted => {
                let cause = self
                    .timed_out
                    .get()
                    .map_or("the daemon stopped while the job ran", String::as_str);
                self.jobs.queued.notify_one();
                return Ok(vec![
                    table::interrupt(db, &self.jobs.executor.registry, id, cause).await?,
                ]);
            }
        }
        Ok(Vec::new())
    }
}
