//! The one path: admit, approve, execute, record.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;
use sqlx::SqliteConnection;
use tokio_util::sync::CancellationToken;

use super::approvals::{self, Approval, Asked};
use super::tool::Step;
use super::trail::Trail;
use super::{Call, Executor, Projection, Request, RunId, TaskResult, Tool};
use crate::audit::{Closing, Event, EventType, Intent, Owed};
use crate::error::{Error, Kind, Result};
use crate::gate::{self, Ask, Declaration, Policy};
use crate::json::Object;

/// Between tries at a commit that the disk refused.
pub const RETRY: Duration = Duration::from_secs(1);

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
    pub approval: Option<Given>,
    pub keeper: Option<Arc<dyn Keeper>>,
    pub closings: Vec<Closing>,
}

#[derive(Clone)]
pub struct Given {
    pub id: String,
    /// See [`Explanation::binding`](super::Explanation::binding).
    pub binding: Option<String>,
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

#[derive(Clone)]
pub enum Ending {
    Completed {
        live: TaskResult,
        recorded: TaskResult,
    },
    /// Refused, failed or uncertain. `recorded` is the cause as the record has it.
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
    /// An error means that nothing was recorded and nothing changed, or else that the daemon is stopping.
    pub async fn attempt(&self, Attempt { id, request, number, cancel, books }: Attempt) -> Result<Ending> {
        let settings = self.config.settings();
        let policy = settings.get::<Policy>();
        let mut trail = self.trail(&id, &request);
        let decision = gate::decide(
            policy,
            Ask {
                tool: &request.tool,
                input: &request.input,
                parent: None,
                requested: None,
                is_submitted_job: request.caller.submitted,
            },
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
        let call = Call {
            id: id.clone(),
            site: self.site(policy, request.caller.workspace.clone()),
            key: self.audit.private_key(),
            settings: settings.clone(),
            intent: Intent::new(self.audit.clone()),
            cancel,
            approved: books.approval.as_ref().and_then(|given| given.binding.clone()),
        };
        if needs_approval {
            match self.covering_grant(tool.declaration, &call.site.root, &request.input).await? {
                Some(grant_id) => trail.granted(&grant_id),
                None => return self.ask(tool, call, request, books, trail).await,
            }
        }
        trail.started(tool, &call, &request.input, number, number > 1 || books.approval.is_some());
        self.execute(tool, call, &request.input, books, trail).await
    }

    async fn ask(
        &self,
        tool: &Tool,
        call: Call,
        request: Request,
        books: Books,
        mut trail: Trail,
    ) -> Result<Ending> {
        let (id, workspace) = (call.id.clone(), call.site.root.clone());
        let ending = match tool.explain(call, &request.input).await {
            Ok(explanation) => {
                let approval = self.new_approval(id, Asked { request, explanation }, workspace);
                trail.awaiting(&approval);
                Ending::Waiting(Box::new(approval))
            }
            Err(error) => stopped(error, &mut trail),
        };
        self.commit(books, ending, trail).await
    }

    async fn execute(
        &self,
        tool: &Tool,
        call: Call,
        input: &Object,
        mut books: Books,
        mut trail: Trail,
    ) -> Result<Ending> {
        let (id, cancel, intent) = (call.id.clone(), call.cancel.clone(), call.intent.clone());
        intent.open_with(std::mem::take(&mut trail.events));
        let running = AssertUnwindSafe(tool.run(call, input)).catch_unwind();
        let outcome = if tool.acts { Some(running.await) } else { cancel.run_until_cancelled(running).await };
        let Owed { opening, declared, closings } = intent.finish();
        (trail.events, books.closings) = (opening, closings);

        let (declaration, record) = (tool.declaration, tool.record);
        let ending = match outcome {
            Some(Ok(Ok(Step::Done(output)))) => completed(id, declaration, &record, output, &mut trail),
            Some(Ok(Ok(Step::Commit(change)))) => {
                let (books, mut its_trail) = (books.clone(), trail.clone());
                let committing = self.audit.transact(move |db| {
                    Box::pin(async move {
                        let ending = completed(id, declaration, &record, change(db).await?, &mut its_trail);
                        books.settle(db, ending, its_trail).await
                    })
                });
                match committing.await {
                    Ok(ending) => {
                        tool.follow_up().await;
                        return Ok(ending);
                    }
                    Err(error) if error.kind == Kind::Unavailable => return Err(error),
                    Err(error) => stopped(error, &mut trail),
                }
            }
            Some(Ok(Err(error))) if error.kind == Kind::Uncertain || !cancel.is_cancelled() => {
                stopped(error, &mut trail)
            }
            Some(Err(_panic)) => {
                let kind = if declared { Kind::Uncertain } else { Kind::Internal };
                stopped(Error::new(kind, "a bug in the tool stopped this run"), &mut trail)
            }
            None | Some(Ok(Err(_))) => {
                if books.keeper.is_none() {
                    trail.stopped(EventType::Cancelled, &cancelled());
                }
                Ending::Interrupted
            }
        };
        if declared {
            self.commit_at_last(books, ending, trail).await
        } else {
            self.commit(books, ending, trail).await
        }
    }

    /// An effect that has happened cannot be refused, so its outcome waits for the disk.
    async fn commit_at_last(&self, books: Books, ending: Ending, trail: Trail) -> Result<Ending> {
        loop {
            let committed = self.commit(books.clone(), ending.clone(), trail.clone()).await;
            if committed.is_ok()
                || self.underway.cancel_all.run_until_cancelled(tokio::time::sleep(RETRY)).await.is_none()
            {
                return committed;
            }
        }
    }

    async fn commit(&self, books: Books, ending: Ending, trail: Trail) -> Result<Ending> {
        let asks = matches!(ending, Ending::Waiting(_));
        if !asks && books.approval.is_none() && books.keeper.is_none() && books.closings.is_empty() {
            return self.audit.record(trail.events).await.map(|()| ending);
        }
        let ending = self.audit.transact_plainly(|db| Box::pin(books.settle(db, ending, trail))).await?;
        if asks {
            self.approval_asked.notify_one();
        }
        Ok(ending)
    }
}

fn stopped(error: Error, trail: &mut Trail) -> Ending {
    trail.stopped(
        if error.kind == Kind::Uncertain { EventType::NeedsReview } else { EventType::Failed },
        &error,
    );
    Ending::Stopped { recorded: trail.cause(&error), error }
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
            approvals::delete(db, &used.id).await?;
        }
        for closing in &self.closings {
            closing(db).await?;
        }
        if let Ending::Waiting(approval) = &ending {
            approval.insert(db).await?;
        }
        let mut events = trail.events;
        if let Some(keeper) = &self.keeper {
            events.extend(keeper.keep(db, &ending).await?);
        }
        Ok((ending, events))
    }
}
