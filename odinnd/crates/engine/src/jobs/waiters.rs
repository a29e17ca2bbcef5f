//! A single call whose caller stays for its result, through its approval.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use odinn_core::error::{Error, Result};
use odinn_core::json;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::Jobs;
use crate::runs::{Attempt, Ending, Request, RunId};

#[derive(Default)]
pub struct Waiters(Mutex<HashMap<String, oneshot::Sender<Result<Value>>>>);

impl Waiters {
    /// Does nothing unless somebody waits for that run.
    pub fn tell(&self, run_id: &str, answer: impl FnOnce() -> Result<Value>) {
        if let Some(waiter) = self.all().remove(run_id) {
            waiter.send(answer()).ok();
        }
    }

    fn all(&self) -> MutexGuard<'_, HashMap<String, oneshot::Sender<Result<Value>>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Jobs {
    /// Gives the call's output. Once `gone` fires, an approval that is still unanswered is withdrawn.
    pub async fn see_through(
        self: &Arc<Self>,
        request: Request,
        gone: CancellationToken,
    ) -> Result<Value> {
        let jobs = self.clone();
        let seeing = async move {
            if jobs
                .executor
                .registry
                .declaration(&request.tool)
                .is_some_and(|tool| tool.only_as_job)
            {
                return jobs.see_job_through(request, gone).await;
            }
            let (id, (waiter, answer)) = (RunId::generate(), oneshot::channel());
            jobs.waiters.all().insert(id.to_string(), waiter);
            let outcome = match jobs
                .executor
                .begin(Attempt::first(
                    id.clone(),
                    request,
                    jobs.executor.new_cancel_token(),
                ))
                .await
            {
                Ok(Ending::Waiting(approval)) => match gone.run_until_cancelled(answer).await {
                    Some(Ok(answer)) => answer,
                    _ => jobs
                        .deny(approval.id, "its caller, who left")
                        .await
                        .and(Err(Error::cancelled())),
                },
                ending => ending
                    .and_then(Ending::into_result)
                    .map(|result| result.output),
            };
            jobs.waiters.all().remove(id.as_str());
            outcome
        };
        self.executor.detach(seeing).await
    }

    async fn see_job_through(
        self: Arc<Self>,
        request: Request,
        gone: CancellationToken,
    ) -> Result<Value> {
        let id = self.submit(request, None).await?.job.id;
        let Some(ended) = gone.run_until_cancelled(self.wait(&id)).await else {
            return self.cancel(id).await.and(Err(Error::cancelled()));
        };
        let ended = ended?;
        let unfinished = || {
            Error::conflict(
                ended
                    .job
                    .error
                    .clone()
                    .unwrap_or_else(|| "its result is no longer kept".into()),
            )
        };
        ended
            .result
            .as_ref()
            .map(|result| json::to_value(result)["output"].take())
            .ok_or_else(unfinished)
    }
}
