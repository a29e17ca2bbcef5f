//! Recording an attempt's ending, with all that must be settled in the same commit.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use odinn_core::{
    audit::{Event, FinalWrite},
    error::{Error, Kind, Result},
};
use odinn_domains::notices::queue::post_review;
use sqlx::SqliteConnection;

use super::{CommitRetries, Ending, Executor, trail::Trail};
use crate::approvals::{self, UsedApproval};

/// What else goes into the commit that records an attempt.
#[derive(Clone, Default)]
pub struct CommitExtras {
    /// The operator gave it for this very request.
    pub approval: Option<UsedApproval>,
    pub hook: Option<Arc<dyn CommitHook>>,
    pub final_writes: Vec<FinalWrite>,
}

/// For whoever keeps state of their own about a run.
pub trait CommitHook: Send + Sync {
    /// After an interruption, the events that it returns must say where that leaves the run.
    fn on_commit<'a>(
        &'a self,
        db: &'a mut SqliteConnection,
        ending: &'a Ending,
    ) -> BoxFuture<'a, Result<Vec<Event>>>;
}

impl Executor {
    pub(super) async fn commit(
        &self,
        extras: CommitExtras,
        ending: Ending,
        trail: Trail,
    ) -> Result<Ending> {
        let asks = ending.waits();
        if !asks && !ending.needs_review() && extras.are_none() {
            return self.audit.record(trail.events).await.map(|()| ending);
        }
        let ending = self
            .audit
            .transact(|db| Box::pin(extras.write(db, ending, trail)))
            .await?;
        if asks {
            self.approval_asked.notify_one();
        }
        Ok(ending)
    }

    /// An effect that has happened cannot be refused. If its outcome cannot be recorded, that fact
    /// is.
    pub(super) async fn commit_after_effect(
        &self,
        extras: CommitExtras,
        ending: Ending,
        trail: Trail,
        mut without_outcome: Trail,
    ) -> Result<Ending> {
        let mut tries = CommitRetries::default();
        let stop = &self.underway.cancel_all;
        let error = loop {
            match self
                .commit(extras.clone(), ending.clone(), trail.clone())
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
        let ending = without_outcome.end_with(unrecorded.clone());
        let extras = CommitExtras {
            final_writes: Vec::new(),
            ..extras
        };
        self.commit(extras, ending, without_outcome)
            .await
            .or(Err(unrecorded))
    }
}

impl CommitExtras {
    fn are_none(&self) -> bool {
        self.approval.is_none() && self.hook.is_none() && self.final_writes.is_empty()
    }

    pub(super) async fn write(
        self,
        db: &mut SqliteConnection,
        ending: Ending,
        trail: Trail,
    ) -> Result<(Ending, Vec<Event>)> {
        if let Some(used) = &self.approval {
            approvals::table::delete(db, &used.id).await?;
        }
        for write in &self.final_writes {
            write(db).await?;
        }
        match &ending {
            Ending::Waiting(question) => question.store(db).await?,
            Ending::Paused(pause) => pause.store(db).await?,
            ending if ending.needs_review() => post_review(db, &trail.subject.run_id).await?,
            _ => {}
        }
        let mut events = trail.events;
        if let Some(hook) = &self.hook {
            events.extend(hook.on_commit(db, &ending).await?);
        }
        Ok((ending, events))
    }
}
