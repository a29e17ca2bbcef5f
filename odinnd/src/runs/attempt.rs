//! The one path: admit, approve, execute, record.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;
use sqlx::SqliteConnection;
use tokio_util::sync::CancellationToken;

use super::approvals::{self, Approval};
use super::tool::Step;
use super::trail::Trail;
use super::{Call, Executor, Projection, Request, RunId, TaskResult, Tool};
use crate::audit::{Event, EventType};
use crate::error::{Error, Kind, Result};
use crate::gate::{self, Ask, Declaration, Policy};

/// One try at a run, under an id that the caller has the right to.
pub struct Attempt {
    pub id: RunId,
    pub request: Request,
    /// From 1.
    pub number: u32,
    pub cancel: CancellationToken,
    pub books: Books,
}

/// What else is settled in the commit that records an attempt.
#[derive(Clone, Default)]
pub struct Books {
    /// The operator gave this approval for this very request. It is used up.
    pub approval: Option<String>,
    pub keeper: Option<Arc<dyn Keeper>>,
}

/// Whoever keeps state of their own about a run.
pub trait Keeper: Send + Sync {
    /// After an interruption, the events that it returns must say where that leaves the run.
    fn keep<'a>(
        &'a self,
        db: &'a mut SqliteConnection,
        ending: &'a Ending,
    ) -> BoxFuture<'a, Result<Vec<Event>>>;
}

pub enum Ending {
    Completed {
        live: TaskResult,
        recorded: TaskResult,
    },
    /// Refused or failed. `recorded` is the cause as the record has it.
    Stopped {
        error: Error,
        recorded: String,
    },
    Interrupted,
    Waiting(Box<Approval>),
}

impl Ending {
    pub fn into_result(self) -> Result<TaskResult> {
        match self {
            Self::Completed { live, .. } => Ok(live),
            Self::Stopped { error, .. } => Err(error),
            Self::Interrupted => Err(cancelled()),
            Self::Waiting(approval) => Err(approval.into_pending()),
        }
    }
}

fn cancelled() -> Error {
    Error::new(Kind::Unavailable, "the run was cancelled").hint("Run it again.")
}

impl Executor {
    /// An error means that nothing was recorded, and nothing changed.
    pub async fn attempt(&self, Attempt { id, request, number, cancel, books }: Attempt) -> Result<Ending> {
        let settings = self.config.settings();
        let policy = settings.get::<Policy>();
        let mut trail = self.trail(&id, &request);
        let decision = gate::decide(
            policy,
            Ask { tool: &request.tool, input: &request.input, parent: None, requested: None },
        );
        trail.decided(&request, &self.digest_of(&request), &decision);

        let needs_approval = decision.needs_approval() && books.approval.is_none();
        let tool = match decision.verdict {
            Ok(admitted) => self.registry.admitted(&admitted),
            Err(denial) => {
                let error = Error::new(Kind::Policy, denial.reason(&request.tool)).hint(denial.next_action());
                return self
                    .commit(books, Ending::Stopped { recorded: trail.cause(&error), error }, trail)
                    .await;
            }
        };
        let call = self.call(policy, request.caller.workspace.clone());
        if needs_approval {
            match self.covering_grant(tool.declaration, &call.workspace_root, &request.input).await? {
                Some(grant_id) => trail.granted(&grant_id),
                None => {
                    let approval = self.new_approval(id, request, call.workspace_root);
                    trail.awaiting(&approval);
                    return self.commit(books, Ending::Waiting(Box::new(approval)), trail).await;
                }
            }
        }
        trail.started(tool, &call, &request.input, number, number > 1 || books.approval.is_some());
        self.execute(tool, call, Attempt { id, request, number, cancel, books }, trail).await
    }

    async fn execute(&self, tool: &Tool, call: Call, attempt: Attempt, mut trail: Trail) -> Result<Ending> {
        let Attempt { id, request, cancel, books, .. } = attempt;
        let running = AssertUnwindSafe(tool.run(call, &request.input)).catch_unwind();
        let Some(outcome) = cancel.run_until_cancelled(running).await else {
            if books.keeper.is_none() {
                trail.stopped(EventType::Cancelled, &cancelled());
            }
            return self.commit(books, Ending::Interrupted, trail).await;
        };
        let (declaration, record) = (tool.declaration, tool.record);
        let error = match outcome {
            Ok(Ok(Step::Done(output))) => {
                let ending = completed(id, declaration, &record, output, &mut trail);
                return self.commit(books, ending, trail).await;
            }
            Ok(Ok(Step::Commit(change))) => {
                let (books, mut trail) = (books.clone(), trail.clone());
                let committing = self.audit.transact(move |db| {
                    Box::pin(async move {
                        let ending = completed(id, declaration, &record, change(db).await?, &mut trail);
                        books.settle(db, ending, trail).await
                    })
                });
                match committing.await {
                    Ok(ending) => {
                        tool.follow_up().await;
                        return Ok(ending);
                    }
                    Err(error) if error.kind == Kind::Unavailable => return Err(error),
                    Err(error) => error,
                }
            }
            Ok(Err(error)) => error,
            Err(_) => Error::internal("a bug in the tool stopped this run"),
        };
        trail.stopped(EventType::Failed, &error);
        self.commit(books, Ending::Stopped { recorded: trail.cause(&error), error }, trail).await
    }

    async fn commit(&self, books: Books, ending: Ending, trail: Trail) -> Result<Ending> {
        let asks = matches!(ending, Ending::Waiting(_));
        if !asks && books.approval.is_none() && books.keeper.is_none() {
            return self.audit.record(trail.into_events()).await.map(|()| ending);
        }
        let ending = self.audit.transact_plainly(|db| Box::pin(books.settle(db, ending, trail))).await?;
        if asks {
            self.approval_asked.notify_one();
        }
        Ok(ending)
    }
}

fn completed(
    id: RunId,
    tool: &'static Declaration,
    record: &Projection,
    output: Value,
    trail: &mut Trail,
) -> Ending {
    let recorded = TaskResult::new(id.clone(), tool, trail.completed(record, &output));
    let recorded = TaskResult { content_unavailable_on_replay: record.drops_content, ..recorded };
    Ending::Completed { live: TaskResult::new(id, tool, output), recorded }
}

impl Books {
    async fn settle(
        self,
        db: &mut SqliteConnection,
        ending: Ending,
        trail: Trail,
    ) -> Result<(Ending, Vec<Event>)> {
        if let Some(used) = &self.approval {
            approvals::delete(db, used).await?;
        }
        if let Ending::Waiting(approval) = &ending {
            approval.insert(db).await?;
        }
        let mut events = trail.into_events();
        if let Some(keeper) = &self.keeper {
            events.extend(keeper.keep(db, &ending).await?);
        }
        Ok((ending, events))
    }
}
