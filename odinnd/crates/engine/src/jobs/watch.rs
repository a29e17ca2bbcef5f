//! A run whose caller stays to watch, through all of its pauses.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use futures_util::{Stream, StreamExt};
use odinn_core::error::{Error, Result};
use odinn_proto::replies::News;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;

use super::Jobs;
use crate::runs::{Attempt, Ending, Happening, Observer, Request, RunId, TaskResult};

#[derive(Default)]
pub struct Watchers(Mutex<HashMap<RunId, Watcher>>);

#[derive(Clone)]
pub struct Watcher {
    pub observer: Observer,
    pub cancel: CancellationToken,
    /// Told how each stretch after a pause ends.
    pub endings: mpsc::Sender<Result<Ending>>,
}

impl Watchers {
    pub fn of(&self, id: &RunId) -> Option<Watcher> {
        self.all().get(id).cloned()
    }

    fn all(&self) -> MutexGuard<'_, HashMap<RunId, Watcher>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Jobs {
    /// Dropping the stream cancels the run.
    pub fn watch(
        self: &Arc<Self>,
        request: Request,
    ) -> impl Stream<Item = Happening> + Send + use<> {
        let jobs = self.clone();
        let cancel = self.executor.new_cancel_token();
        let (observer, happenings) = Observer::listening(cancel.clone());
        let on_drop = cancel.clone().drop_guard();
        self.executor.spawn(async move {
            let id = request.id.clone().unwrap_or_else(RunId::generate);
            let (sender, endings) = mpsc::channel(1);
            let watcher = Watcher {
                observer: observer.clone(),
                cancel: cancel.clone(),
                endings: sender,
            };
            // A second request under this id is about to be refused, and must not displace the
            // first.
            let is_first = match jobs.watchers.all().entry(id.clone()) {
                Entry::Vacant(place) => Some(place.insert(watcher)).is_some(),
                Entry::Occupied(_) => false,
            };
            let attempt = Attempt {
                observer: observer.clone(),
                ..Attempt::first(id.clone(), request, cancel)
            };
            let outcome = jobs.follow(attempt, endings).await;
            if is_first {
                jobs.watchers.all().remove(&id);
            }
            observer.send(Happening::Ended(outcome)).await;
        });
        ReceiverStream::new(happenings).inspect(move |_| {
            let _held = &on_drop;
        })
    }

    async fn follow(
        &self,
        attempt: Attempt,
        mut endings: mpsc::Receiver<Result<Ending>>,
    ) -> Result<TaskResult> {
        let id = attempt.id.clone();
        let observer = attempt.observer.clone();
        let cancel = attempt.cancel.clone();
        let mut ending = self.executor.begin(attempt).await?;
        while let Ending::Paused(pause) = &ending {
            observer
                .tell(News::Approval(Box::new(pause.question.approval.clone())))
                .await;
            ending = tokio::select! {
                biased;
                Some(next) = endings.recv() => next?,
                () = self.stop.cancelled() => {
                    return Err(Error::shutting_down().hint("A run that waits for approval goes on once you answer."));
                }
                () = cancel.cancelled() => {
                    let abandoning = self.executor.audit.transact(move |db| {
                        Box::pin(async move { Ok(((), super::table::abandon(db, id.as_str(), "the run was cancelled").await?)) })
                    });
                    return abandoning.await.and(Err(Error::cancelled()));
                }
            };
        }
        ending.into_result()
    }
}
