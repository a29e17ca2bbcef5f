//! The one path: admit, approve, execute, record.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use odinn_core::audit::{Closing, Event, EventType, Intent, Owed};
use odinn_core::error::{Error, Kind, Result};
use serde_json::Value;
use sqlx::SqliteConnection;
use tokio_util::sync::CancellationToken;

use super::approvals::{self, Approval, Asked};
use super::pauses::{Held, Pause, PauseRow, Sealed};
use super::tool::Step;
use super::trail::Trail;
use super::{
    Call, Executor, Observer, Projection, Request, Resumed, RunId, Stage, TaskResult, Tool, Tries,
};
use crate::gate::{self, Ask, Declaration, Policy};

/// One try at a run, under an id that the caller has the right to.
pub struct Attempt {
    pub id: RunId,
    pub request: Request,
    /// From 1.
    pub number: u32,
    pub cancel: CancellationToken,
    pub books: Books,
    pub observer: Observer,
    pub resumed: Option<Resumed>,
}

impl Attempt {
    pub fn first(id: RunId, request: Request, cancel: CancellationToken) -> Self {
        Self {
            id,
            request,
            number: 1,
            cancel,
            books: Books::default(),
            observer: Observer::default(),
            resumed: None,
        }
    }
}

/// What becomes of a call that a run makes.
pub enum Child {
    Ended(Result<TaskResult>),
    /// It needs approval. Unless the parent pauses with it, it has never been.
    Held(Box<Held>),
}

/// How a call stands before anything is committed.
enum Admission<'a> {
    Runs(&'a Tool, Box<Call>),
    Asks(Box<Approval>),
    Fails(Box<Ending>),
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
    /// A call that it made is waiting.
    Paused(Box<Pause>),
}

impl Ending {
    pub fn into_result(self) -> Result<TaskResult> {
        match self {
            Self::Completed { live, .. } => Ok(live),
            Self::Stopped { error, .. } => Err(error),
            Self::Interrupted => Err(Error::cancelled()),
            Self::Waiting(approval) => Err(approval.into_pending()),
            Self::Paused(pause) => Err(pause.into_pending()),
        }
    }
}

impl Executor {
    /// An error means that the outcome was not recorded. Unless it is [`Kind::Uncertain`] or the daemon is
    /// stopping, nothing has changed.
    pub async fn attempt(self: &Arc<Self>, mut attempt: Attempt) -> Result<Ending> {
        let mut trail = self.trail(&attempt.id, &attempt.request);
        let admission = self.admit(&mut attempt, &mut trail).await?;
        self.conclude(admission, attempt, trail).await
    }

    pub async fn attempt_child(self: &Arc<Self>, mut attempt: Attempt) -> Child {
        let mut trail = self.trail(&attempt.id, &attempt.request);
        match self.admit(&mut attempt, &mut trail).await {
            Ok(Admission::Asks(approval)) => Child::Held(Box::new(Held {
                approval: *approval,
                events: trail.events,
            })),
            Ok(admission) => Child::Ended(
                self.conclude(admission, attempt, trail)
                    .await
                    .and_then(Ending::into_result),
            ),
            Err(error) => Child::Ended(Err(error)),
        }
    }

    async fn admit(
        self: &Arc<Self>,
        attempt: &mut Attempt,
        trail: &mut Trail,
    ) -> Result<Admission<'_>> {
        let Attempt {
            id,
            request,
            number,
            cancel,
            books,
            observer,
            resumed,
        } = attempt;
        let (settings, Request { input, caller, .. }) = (self.config.settings(), &*request);
        let policy = settings.get::<Policy>();
        let (is_submitted_job, is_withheld) = (
            caller.submitted && !caller.bounds.cannot_wait,
            caller.model.is_some_and(|choice| !choice.was_offered),
        );
        let ask = Ask {
            tool: &request.tool,
            input,
            parent: caller.bounds.capabilities.clone(),
            requested: None,
            is_submitted_job,
            is_withheld,
            is_scheduled: caller.schedule.is_some(),
            is_operators: caller.is_operator(),
        };
        let decision = gate::decide(policy, ask);
        trail.decided(request, &self.digest_of(request), &decision);

        let (policy_asks, was_let_through) = (
            decision.needs_approval(),
            books.approval.is_some() || resumed.is_some(),
        );
        let tool = match decision.verdict {
            Ok(admitted) => self.registry.admitted(&admitted),
            Err(denial) => {
                let error = Error::new(Kind::Policy, denial.reason(&request.tool))
                    .hint(denial.next_action());
                return Ok(Admission::Fails(Box::new(Ending::Stopped {
                    recorded: trail.cause(&error),
                    error,
                })));
            }
        };
        let mut call = Call {
            id: id.clone(),
            subject: trail.subject.clone(),
            site: self.site(policy, caller.workspace.clone()),
            key: self.audit.private_key(),
            settings: settings.clone(),
            intent: Intent::new(self.audit.clone()),
            cancel: cancel.clone(),
            approved: books
                .approval
                .as_ref()
                .and_then(|given| given.binding.clone()),
            caller: caller.clone(),
            executor: self.clone(),
            observer: observer.clone(),
            resumed: resumed.take(),
        };
        if !was_let_through
            && (policy_asks
                || caller
                    .model
                    .is_some_and(|choice| tool.needs_consent(choice)))
        {
            if let Err(error) = self.vet(&call, request, Stage::Asking).await {
                return blocked(error, trail);
            }
            match self
                .covering_grant(tool.declaration, &call.site.root, input)
                .await?
                .filter(|_| caller.heeds_grants())
            {
                Some(grant_id) => trail.granted(&grant_id),
                None => match tool.explain(call.clone(), input).await {
                    Ok(explanation) if explanation.is_harmless && !policy_asks => {
                        call.approved = explanation.binding
                    }
                    Ok(_) if caller.bounds.cannot_wait => {
                        let error = Error::new(
                            Kind::Policy,
                            "the call needs approval, and its parent cannot wait for that",
                        );
                        return blocked(
                            error.coded("APPROVAL_REQUIRED").hint("Call it yourself."),
                            trail,
                        );
                    }
                    Ok(explanation) => {
                        let approval = self.new_approval(
                            call.id,
                            Asked {
                                request: request.clone(),
                                explanation,
                            },
                            call.site.root,
                        );
                        trail.awaiting(&approval);
                        return Ok(Admission::Asks(Box::new(approval)));
                    }
                    Err(error) => return Ok(Admission::Fails(Box::new(stopped(error, trail)))),
                },
            }
        }
        if let Err(error) = self.vet(&call, request, Stage::Dispatch).await {
            return blocked(error, trail);
        }
        trail.started(tool, &call, input, *number, *number > 1 || was_let_through);
        Ok(Admission::Runs(tool, Box::new(call)))
    }

    async fn conclude(
        &self,
        admission: Admission<'_>,
        attempt: Attempt,
        trail: Trail,
    ) -> Result<Ending> {
        match admission {
            Admission::Runs(tool, call) => {
                self.execute(tool, *call, attempt.request, attempt.books, trail)
                    .await
            }
            Admission::Asks(approval) => {
                self.commit(attempt.books, Ending::Waiting(approval), trail)
                    .await
            }
            Admission::Fails(ending) => self.commit(attempt.books, *ending, trail).await,
        }
    }

    async fn execute(
        &self,
        tool: &Tool,
        call: Call,
        mut request: Request,
        mut books: Books,
        mut trail: Trail,
    ) -> Result<Ending> {
        let root = call.site.root.clone();
        let (id, cancel, intent) = (call.id.clone(), call.cancel.clone(), call.intent.clone());
        intent.open_with(std::mem::take(&mut trail.events));
        let running = AssertUnwindSafe(tool.run(call, &request.input)).catch_unwind();
        let outcome = if tool.acts {
            Some(running.await)
        } else {
            cancel.run_until_cancelled(running).await
        };
        let Owed {
            opening,
            declared,
            closings,
        } = intent.finish();
        trail.events = opening;
        let without_outcome = declared.then(|| trail.clone());
        books.closings.extend(closings);

        let (declaration, record) = (tool.declaration, tool.record);
        let ending = match outcome {
            Some(Ok(Ok(Step::Done(output)))) => {
                completed(id, declaration, &record, output, &mut trail)
            }
            Some(Ok(Ok(Step::Commit(change)))) => {
                let (books, mut its_trail) = (books.clone(), trail.clone());
                let committing = self.audit.transact(move |db| {
                    Box::pin(async move {
                        let ending =
                            completed(id, declaration, &record, change(db).await?, &mut its_trail);
                        books.settle(db, ending, its_trail).await
                    })
                });
                match committing.await {
                    Ok(ending) => {
                        if tool.removes {
                            self.note_removal();
                        }
                        tool.follow_up().await;
                        return Ok(ending);
                    }
                    Err(error) if error.kind == Kind::Unavailable => return Err(error),
                    Err(error) => stopped(error, &mut trail),
                }
            }
            Some(Ok(Ok(Step::Pause {
                mut child,
                state,
                so_far,
            }))) => {
                trail.paused(&mut child);
                request.caller.workspace = Some(root);
                let row = PauseRow::new(
                    &trail.subject,
                    &child.approval,
                    &Sealed { request, state },
                    &self.audit.private_key(),
                );
                Ending::Paused(Box::new(Pause {
                    approval: child.approval,
                    so_far: TaskResult::new(id, declaration, so_far),
                    row,
                }))
            }
            Some(Ok(Err(error))) if error.kind == Kind::Uncertain || !cancel.is_cancelled() => {
                stopped(error, &mut trail)
            }
            Some(Err(_panic)) => {
                let kind = if declared {
                    Kind::Uncertain
                } else {
                    Kind::Internal
                };
                stopped(
                    Error::new(kind, "a bug in the tool stopped this run"),
                    &mut trail,
                )
            }
            None | Some(Ok(Err(_))) => {
                if books.keeper.is_none() {
                    trail.stopped(EventType::Cancelled, &Error::cancelled());
                }
                Ending::Interrupted
            }
        };
        match without_outcome {
            Some(without_outcome) => {
                self.commit_at_last(books, ending, trail, without_outcome)
                    .await
            }
            None => self.commit(books, ending, trail).await,
        }
    }

    /// An effect that has happened cannot be refused. If its outcome cannot be recorded, that fact is.
    async fn commit_at_last(
        &self,
        books: Books,
        ending: Ending,
        trail: Trail,
        mut without_outcome: Trail,
    ) -> Result<Ending> {
        let (mut tries, stop) = (Tries::default(), &self.underway.cancel_all);
        let error = loop {
            match self
                .commit(books.clone(), ending.clone(), trail.clone())
                .await
            {
                Err(error) if tries.again(&error, stop).await => {}
                Err(error) if !stop.is_cancelled() => break error,
                committed => return committed,
            }
        };
        let unrecorded = Error::new(
            Kind::Uncertain,
            "it ran, but its outcome could not be recorded",
        )
        .about(error);
        let ending = stopped(unrecorded.clone(), &mut without_outcome);
        let books = Books {
            closings: Vec::new(),
            ..books
        };
        self.commit(books, ending, without_outcome)
            .await
            .or(Err(unrecorded))
    }

    async fn commit(&self, books: Books, ending: Ending, trail: Trail) -> Result<Ending> {
        let asks = matches!(ending, Ending::Waiting(_) | Ending::Paused(_));
        if !asks && books.approval.is_none() && books.keeper.is_none() && books.closings.is_empty()
        {
            return self.audit.record(trail.events).await.map(|()| ending);
        }
        let ending = self
            .audit
            .transact(|db| Box::pin(books.settle(db, ending, trail)))
            .await?;
        if asks {
            self.approval_asked.notify_one();
        }
        Ok(ending)
    }
}

/// Anything but a refusal is the daemon's own failure, which leaves no record.
fn blocked<'a>(error: Error, trail: &mut Trail) -> Result<Admission<'a>> {
    if error.kind != Kind::Policy {
        return Err(error);
    }
    let recorded = trail.cause(&error);
    trail.blocked(&serde_json::json!({"code": error.code()}), recorded.clone());
    Ok(Admission::Fails(Box::new(Ending::Stopped {
        error,
        recorded,
    })))
}

fn stopped(error: Error, trail: &mut Trail) -> Ending {
    let kind = match error.kind {
        Kind::Uncertain => EventType::NeedsReview,
        _ if error.is_orphaned() => EventType::Cancelled,
        _ => EventType::Failed,
    };
    trail.stopped(kind, &error);
    Ending::Stopped {
        recorded: trail.cause(&error),
        error,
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
    let recorded = TaskResult {
        content_unavailable_on_replay: record.drops_content,
        ..recorded
    };
    Ending::Completed {
        live: TaskResult::new(id, tool, output),
        recorded,
    }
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
        match &ending {
            Ending::Waiting(approval) => approval.insert(db).await?,
            Ending::Paused(pause) => pause
                .approval
                .insert(db)
                .await
                .and(pause.row.insert(db).await)?,
            _ => {}
        }
        let mut events = trail.events;
        if let Some(keeper) = &self.keeper {
            events.extend(keeper.keep(db, &ending).await?);
        }
        Ok((ending, events))
    }
}
