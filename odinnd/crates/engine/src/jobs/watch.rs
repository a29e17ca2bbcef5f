//! A run whose caller stays to watch, through all of its pauses.

use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use odinn_core::error::{Error, Result};
use odinn_proto::replies::News;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::Jobs;
use crate::runs::{Attempt, Ending, Happening, Observer, Request, RunId, TaskResult};

impl Jobs {
    /// Dropping the stream cancels the run.
    pub fn watch(
        self: &Arc<Self>,
        request: Request,
    ) -> impl Stream<Item = Happening> + Send + use<> {
        self.converse(request, mpsc::channel(1).1)
    }

    /// The same. The run's model gets `interjections` between its steps.
    pub fn converse(
        self: &Arc<Self>,
        request: Request,
        interjections: mpsc::Receiver<String>,
    ) -> impl Stream<Item = Happening> + Send + use<> {
        let cancel = self.executor.new_cancel_token();
        let (observer, happenings) = Observer::listening(cancel.clone());
        let on_drop = cancel.clone().drop_guard();
        let id = request.id.clone().unwrap_or_else(RunId::generate);
        self.start_observed(Attempt {
            observer: observer.interjecting(interjections),
            ..Attempt::first(id, request, cancel)
        });
        ReceiverStream::new(happenings).inspect(move |_| {
            let _held = &on_drop;
        })
    }

    /// Its observer is told all that happens, up to how it has ended.
    pub(super) fn start_observed(self: &Arc<Self>, attempt: Attempt) {
        let jobs = self.clone();
        self.executor.spawn(async move {
            let observer = attempt.observer.clone();
            let outcome = jobs.follow(attempt).await;
            observer.send(Happening::Ended(outcome)).await;
        });
    }

    async fn follow(&self, attempt: Attempt) -> Result<TaskResult> {
        let observer = attempt.observer.clone();
        let mut watching = self.executor.watch(&attempt);
        let mut ending = self.executor.begin(attempt).await?;
        while let Ending::Paused(pause) = &ending {
            for question in &pause.questions {
                let approval = Box::new(question.approval.clone());
                observer.tell(News::Approval(approval)).await;
            }
            let stretch = tokio::select! {
                biased;
                () = self.stop.cancelled() => {
                    let hint = "A run that waits for approval goes on once you answer.";
                    return Err(Error::shutting_down().hint(hint));
                }
                stretch = watching.until_answered() => stretch?,
            };
            ending = stretch.ending().await?;
        }
        ending.into_result()
    }
}
