//! The one path. An attempt is admitted (`admit`), its tool runs (`execute`), and its ending is
//! recorded (`commit`).

use std::sync::Arc;

use odinn_core::error::{Error, Kind, Result};
use tokio_util::sync::CancellationToken;

use super::{
    CommitExtras, Executor, Observer, Product, Request, Resumed, RunId, Stopwatch, TaskResult,
    admit::Admission, trail::Trail,
};
use crate::approvals::{
    Question,
    pause::{HeldCall, Pause},
};

/// One try at a run, under an id that the caller has the right to.
pub struct Attempt {
    pub id: RunId,
    pub request: Request,
    /// From 1.
    pub number: u32,
    pub cancel: CancellationToken,
    pub extras: CommitExtras,
    pub observer: Observer,
    pub resumed: Option<Resumed>,
    pub stopwatch: Stopwatch,
}

impl Attempt {
    pub fn first(id: RunId, request: Request, cancel: CancellationToken) -> Self {
        Self {
            id,
            request,
            number: 1,
            cancel,
            extras: CommitExtras::default(),
            observer: Observer::default(),
            resumed: None,
            stopwatch: Stopwatch::start(),
        }
    }

    pub(super) fn has_consent(&self) -> bool {
        self.extras.approval.is_some() || self.resumed.is_some()
    }
}

/// What becomes of a call that a run makes.
pub enum Child {
    Ended(Result<Product>),
    /// It needs approval. Unless the parent pauses with it, it has never been.
    Held(Box<HeldCall>),
}

#[derive(Clone)]
pub enum Ending {
    Completed {
        live: Box<TaskResult>,
        recorded: Box<TaskResult>,
    },
    /// Refused, failed or uncertain. `recorded` is the cause as the record has it.
    Stopped {
        error: Error,
        recorded: String,
    },
    Interrupted,
    Waiting(Box<Question>),
    /// Calls that it made are waiting.
    Paused(Box<Pause>),
}

impl Ending {
    /// It goes on once the operator has answered.
    pub fn waits(&self) -> bool {
        matches!(self, Self::Waiting(_) | Self::Paused(_))
    }

    pub fn needs_review(&self) -> bool {
        matches!(self, Self::Stopped { error, .. } if error.kind == Kind::Uncertain)
    }

    pub fn into_result(self) -> Result<TaskResult> {
        match self {
            Self::Completed { live, .. } => Ok(*live),
            Self::Stopped { error, .. } => Err(error),
            Self::Interrupted => Err(Error::cancelled()),
            Self::Waiting(question) => Err(question.into_pending()),
            Self::Paused(pause) => Err(pause.into_pending()),
        }
    }
}

impl Executor {
    /// An error means that the outcome was not recorded. Unless it is `Kind::Uncertain` or the
    /// daemon is stopping, nothing has changed.
    pub async fn attempt(self: &Arc<Self>, mut attempt: Attempt) -> Result<Ending> {
        let mut trail = self.trail(&attempt.id, &attempt.request);
        let admission = self.admit(&mut attempt, &mut trail).await?;
        self.conclude(admission, attempt, trail).await
    }

    pub async fn attempt_child(self: &Arc<Self>, mut attempt: Attempt) -> Child {
        let mut trail = self.trail(&attempt.id, &attempt.request);
        let ending = match self.admit(&mut attempt, &mut trail).await {
            Ok(Admission::Asks(question)) => {
                return Child::Held(Box::new(HeldCall {
                    question: *question,
                    events: trail.events,
                }));
            }
            Ok(admission) => self.conclude(admission, attempt, trail).await,
            Err(error) => Err(error),
        };
        Child::Ended(ending.and_then(Ending::into_result).map(Product::from))
    }

    /// The child, if it would wait for approval. Otherwise nothing comes of the attempt.
    pub async fn hold_child(self: &Arc<Self>, mut attempt: Attempt) -> Option<HeldCall> {
        let mut trail = self.trail(&attempt.id, &attempt.request);
        match self.clear(&mut attempt, &mut trail).await.ok()? {
            Admission::Asks(question) => Some(HeldCall {
                question: *question,
                events: trail.events,
            }),
            Admission::Runs(..) | Admission::Fails(_) => None,
        }
    }

    async fn conclude(
        &self,
        admission: Admission<'_>,
        attempt: Attempt,
        trail: Trail,
    ) -> Result<Ending> {
        let Attempt {
            request, extras, ..
        } = attempt;
        match admission {
            Admission::Runs(tool, call) => self.execute(tool, *call, request, extras, trail).await,
            Admission::Asks(question) => {
                self.commit(extras, Ending::Waiting(question), trail).await
            }
            Admission::Fails(ending) => self.commit(extras, *ending, trail).await,
        }
    }
}
