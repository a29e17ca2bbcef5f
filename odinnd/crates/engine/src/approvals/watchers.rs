//! Staying with a run while it waits for the operator. Whoever answers carries the run on, and
//! hands each new stretch of it to its watcher.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use odinn_core::{
    audit::{Event, EventType, Subject},
    error::{Error, Result},
};
use serde_json::json;
use sqlx::SqliteConnection;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::table;
use crate::{
    jobs,
    runs::{Attempt, Caller, CommitHook, Ending, Executor, Observer},
};

#[derive(Default)]
pub struct Watchers(Mutex<HashMap<String, Watcher>>);

#[derive(Clone)]
struct Watcher {
    observer: Observer,
    cancel: CancellationToken,
    hook: Option<Arc<dyn CommitHook>>,
    stretches: mpsc::UnboundedSender<Stretch>,
}

/// A run's work from one answer to its next ending. A run has one at a time.
pub struct Stretch(oneshot::Receiver<Result<Ending>>);

/// The run is watched until this is dropped.
pub struct Watching {
    executor: Arc<Executor>,
    subject: Arc<Subject>,
    cancel: CancellationToken,
    stretches: mpsc::UnboundedReceiver<Stretch>,
    is_registered: bool,
}

impl Watchers {
    /// Makes `attempt` its watcher's, if it has one, and gives the place for its ending.
    pub(crate) fn adopt(&self, attempt: &mut Attempt) -> Option<oneshot::Sender<Result<Ending>>> {
        let watcher = self.all().get(attempt.id.as_str())?.clone();
        attempt.observer = watcher.observer.clone();
        attempt.cancel = watcher.cancel.clone();
        attempt.extras.hook = watcher.hook.clone();
        Some(watcher.begin_stretch())
    }

    /// That of the run which has made a call. Nobody listens to it if that run is not watched.
    pub(crate) fn observer_of_parent(&self, caller: &Caller) -> Observer {
        let watchers = self.all();
        let watcher = caller.ancestors.last().and_then(|id| watchers.get(id));
        watcher
            .map(|watcher| watcher.observer.clone())
            .unwrap_or_default()
    }

    /// For a run whose own approval was not given.
    pub(crate) fn refuse(&self, run_id: &str, error: &Error) {
        if let Some(watcher) = self.all().get(run_id) {
            watcher.begin_stretch().send(Err(error.clone())).ok();
        }
    }

    fn all(&self) -> MutexGuard<'_, HashMap<String, Watcher>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Watcher {
    fn begin_stretch(&self) -> oneshot::Sender<Result<Ending>> {
        let (sender, ending) = oneshot::channel();
        self.stretches.send(Stretch(ending)).ok();
        sender
    }
}

impl Stretch {
    pub async fn ending(self) -> Result<Ending> {
        self.0.await.map_err(|_| Error::shutting_down())?
    }
}

impl Executor {
    /// To be called before the attempt begins, since an answer can come at once.
    pub fn watch(self: &Arc<Self>, attempt: &Attempt) -> Watching {
        let (sender, stretches) = mpsc::unbounded_channel();
        // A second request under this id is about to be refused, and must not displace the first.
        let is_registered = match self.underway.watchers.all().entry(attempt.id.to_string()) {
            Entry::Occupied(_) => false,
            Entry::Vacant(place) => {
                place.insert(Watcher {
                    observer: attempt.observer.clone(),
                    cancel: attempt.cancel.clone(),
                    hook: attempt.extras.hook.clone(),
                    stretches: sender,
                });
                true
            }
        };
        Watching {
            executor: self.clone(),
            subject: self.subject(attempt.id.as_str(), &attempt.request),
            cancel: attempt.cancel.clone(),
            stretches,
            is_registered,
        }
    }
}

impl Watching {
    /// If the run is cancelled first, its question is withdrawn.
    pub async fn until_answered(&mut self) -> Result<Stretch> {
        tokio::select! {
            biased;
            Some(stretch) = self.stretches.recv() => return Ok(stretch),
            () = self.cancel.cancelled() => {}
        }
        let subject = self.subject.clone();
        let withdrawing = self.executor.audit.transact(|db| {
            Box::pin(
                async move { Ok(((), withdraw(db, &subject, "the run was cancelled").await?)) },
            )
        });
        withdrawing.await.and(Err(Error::cancelled()))
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        if self.is_registered {
            let watchers = &self.executor.underway.watchers;
            watchers.all().remove(&self.subject.run_id);
        }
    }
}

/// Ends a run that waits, for its own approval or for a child's. Gives the events that say so.
pub async fn withdraw(
    db: &mut SqliteConnection,
    run: &Arc<Subject>,
    cause: &str,
) -> Result<Vec<Event>> {
    if table::withdraw_unanswered(db, &run.run_id).await? {
        let event = Event::new(EventType::Cancelled, run, &json!({}));
        return Ok(vec![event.saying(cause.into())]);
    }
    jobs::table::abandon(db, &run.run_id, cause).await
}
