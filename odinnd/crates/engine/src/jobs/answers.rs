//! How an approval ends: given, denied, expired, or cut short by a crash. Its run may be a job's, or not.

use std::sync::Arc;

use odinn_core::audit::{Event, EventType, Subject};
use odinn_core::clock::Time;
use odinn_core::error::{Error, Kind, Result};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use sqlx::SqliteConnection;

use super::table::{self, Started};
use super::{Jobs, Status};
use crate::runs::approvals::{self, ApprovalRow, Asked};
use crate::runs::{Attempt, Ending, Executor, Given, RunId, TaskResult};

const DENIED: &str = "the operator denied it";
const EXPIRED: &str = "the approval expired";
const ORPHANED: &str = "its session or its tool was removed while it waited for approval";

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Denied {
    ok: bool,
    approval_id: String,
    denied: bool,
    run_id: String,
}

/// A run's id, what was approved, and its job if it is one.
type Claimed = (String, Asked, Option<Started>);

fn open(executor: &Executor, approval: &ApprovalRow) -> Result<(Asked, Arc<Subject>)> {
    let asked = approval.open(&executor.audit.private_key())?;
    let subject = executor.subject(&approval.run_id, &asked.request);
    Ok((asked, subject))
}

impl Jobs {
    /// Runs exactly what was asked, under today's policy, and waits for it.
    pub async fn approve(
        self: &Arc<Self>,
        id: String,
        operator: &'static str,
    ) -> Result<TaskResult> {
        let jobs = self.clone();
        self.executor
            .detach(async move {
                jobs.clone()
                    .run_approved(jobs.claim(id.clone(), operator).await?, id)
                    .await
            })
            .await
    }

    /// The same, but it returns once the approval is on the record. `hear` is told the outcome.
    pub async fn approve_unwatched<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        id: String,
        operator: &'static str,
        hear: impl FnOnce(Result<TaskResult>) -> F + Send + 'static,
    ) -> Result<()> {
        let jobs = self.clone();
        let approving = async move {
            let running = jobs
                .clone()
                .run_approved(jobs.claim(id.clone(), operator).await?, id);
            jobs.executor.spawn(async { hear(running.await).await });
            Ok(())
        };
        self.executor.detach(approving).await
    }

    async fn run_approved(
        self: Arc<Self>,
        (
            run_id,
            Asked {
                request,
                explanation,
            },
            job,
        ): Claimed,
        id: String,
    ) -> Result<TaskResult> {
        let mut attempt = Attempt::first(
            RunId::made_here(run_id.clone()),
            request,
            self.executor.new_cancel_token(),
        );
        attempt.books.approval = Some(Given {
            id: id.clone(),
            binding: explanation.binding,
        });
        let is_awaited =
            !attempt.request.caller.ancestors.is_empty() || attempt.request.caller.model.is_some();
        let ending = match job {
            Some(job) => self.attempt(job, attempt).await.map(|(ending, _)| ending),
            None => self.executor.attempt(attempt).await,
        };
        if let Err(error) = &ending {
            let (jobs, run_id, error) = (self.clone(), run_id.clone(), error.clone());
            // It can be approved again once the disk has room.
            if error.kind == Kind::Unavailable {
                self.executor
                    .spawn(async move { jobs.wind_up(run_id, Some(id), error).await });
                return ending.and_then(Ending::into_result);
            }
            jobs.wind_up(run_id, Some(id), error).await;
        }
        let result = ending.and_then(Ending::into_result);
        if is_awaited {
            self.resume_parent(run_id, result.clone().map(|result| result.output));
        }
        result
    }

    async fn claim(&self, id: String, operator: &'static str) -> Result<Claimed> {
        let executor = self.executor.clone();
        let claiming = self.executor.audit.transact(move |db| {
            Box::pin(async move {
                let approval = approvals::pending(db, &id, executor.clock.now()).await?;
                let (asked, subject) = open(&executor, &approval)?;
                approvals::set_claimed(db, &id, true).await?;
                let job = table::resume(db, &approval.run_id).await?;
                let event = Event::new(
                    EventType::ApprovalGranted,
                    &subject,
                    &json!({"approvalId": id, "operator": operator}),
                );
                Ok(((approval.run_id, asked, job), vec![event]))
            })
        });
        claiming.await
    }

    pub async fn deny(self: &Arc<Self>, id: String, operator: &'static str) -> Result<Denied> {
        let jobs = self.clone();
        let denying = async move {
            let denied = jobs.refuse(id, operator).await?;
            jobs.resume_parent(
                denied.run_id.clone(),
                Err(Error::conflict(DENIED).coded(approvals::DENIED)),
            );
            Ok(denied)
        };
        self.executor.detach(denying).await
    }

    async fn refuse(&self, id: String, operator: &'static str) -> Result<Denied> {
        let executor = self.executor.clone();
        let denying = self.executor.audit.transact(move |db| {
            Box::pin(async move {
                let approval = approvals::pending(db, &id, executor.clock.now()).await?;
                let (cause, data) = (DENIED, json!({"approvalId": id, "operator": operator}));
                let event = Event::new(
                    EventType::ApprovalDenied,
                    &open(&executor, &approval)?.1,
                    &data,
                );
                approvals::delete(db, &id).await?;
                table::set(db, &approval.run_id, Status::Cancelled, Some(cause), None).await?;
                let denied = Denied {
                    ok: true,
                    approval_id: id,
                    denied: true,
                    run_id: approval.run_id,
                };
                Ok((denied, vec![event.denying().saying(cause.into())]))
            })
        });
        denying.await
    }

    /// The background task that fails the runs which nobody answered in time.
    pub async fn expire_approvals(self: Arc<Self>) {
        self.executor
            .clock
            .keep_deadlines(&self.executor.approval_asked, || self.expire_due())
            .await;
    }

    /// Gives the time at which the next one expires.
    pub async fn expire_due(self: &Arc<Self>) -> Result<Option<Time>> {
        loop {
            let urgent =
                approvals::most_urgent(&mut *self.executor.readers.acquire().await?).await?;
            if urgent
                .as_ref()
                .is_none_or(|approval| approval.expires_at > self.executor.clock.now())
            {
                return Ok(urgent.map(|approval| approval.expires_at));
            }
            let executor = self.executor.clone();
            let expiring = self.executor.audit.transact(move |db| {
                Box::pin(async move {
                    // It may have been answered since it was read.
                    let due = approvals::most_urgent(db)
                        .await?
                        .filter(|approval| approval.expires_at <= executor.clock.now());
                    let Some(due) = due else {
                        return Ok((None, Vec::new()));
                    };
                    let error = match due.is_orphaned() {
                        true => Error::orphaned(ORPHANED),
                        false => Error::new(Kind::Timeout, EXPIRED)
                            .coded(approvals::EXPIRED)
                            .hint("Ask again, and answer in time."),
                    };
                    let event = fail(db, &executor, &due, &error.message).await?;
                    Ok((Some((due.run_id, error)), vec![event]))
                })
            });
            if let Some((run_id, error)) = expiring.await? {
                self.resume_parent(run_id, Err(error));
            }
        }
    }

    /// Settles all that the last daemon left under way.
    pub async fn recover(&self) -> Result<()> {
        self.flag_open_intents().await?;
        let executor = self.executor.clone();
        let recovering = self.executor.audit.transact(move |db| {
            Box::pin(async move {
                let mut events = table::recover(db, &executor.registry).await?;
                // These runs are no jobs, and declared no intent.
                for approval in approvals::claimed(db).await? {
                    events.push(
                        fail(
                            db,
                            &executor,
                            &approval,
                            "the daemon died before the approved call took effect",
                        )
                        .await?,
                    );
                }
                Ok(((), events))
            })
        });
        recovering.await
    }
}

async fn fail(
    db: &mut SqliteConnection,
    executor: &Executor,
    approval: &ApprovalRow,
    cause: &str,
) -> Result<Event> {
    let (status, kind) = match approval.is_orphaned() {
        true => (Status::Cancelled, EventType::Cancelled),
        false => (Status::Failed, EventType::Failed),
    };
    approvals::delete(db, &approval.id).await?;
    table::set(db, &approval.run_id, status, Some(cause), None).await?;
    // One that cannot be read must end too, or it would hold up all that expire after it.
    let unnamed = || {
        Arc::new(Subject {
            run_id: approval.run_id.clone(),
            actor: "daemon".into(),
            tool: None,
            capability: None,
        })
    };
    let subject = open(executor, approval).map_or_else(|_| unnamed(), |(_, subject)| subject);
    Ok(Event::new(kind, &subject, &json!({"approvalId": approval.id})).saying(cause.into()))
}
