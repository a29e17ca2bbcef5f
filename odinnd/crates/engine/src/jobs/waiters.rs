//! A single call whose caller stays for its result, through its approval.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use odinn_core::{
    error::{Error, Result},
    json,
};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::Jobs;
use crate::runs::{Attempt, Ending, Product, Request, RunId};

#[derive(Default)]
pub struct Waiters(Mutex<HashMap<String, oneshot::Sender<Result<Product>>>>);

impl Waiters {
    /// Does nothing unless somebody waits for that run.
    pub fn tell(&self, run_id: &str, answer: impl FnOnce() -> Result<Product>) {
        if let Some(waiter) = self.all().remove(run_id) {
            waiter.send(answer()).ok();
        }
    }

    fn all(&self) -> MutexGuard<'_, HashMap<String, oneshot::Sender<Result<Product>>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Jobs {
    /// Gives the call's output. Once `gone` fires, an approval that is still unanswered is
    /// withdrawn.
    pub async fn see_through(
        self: &Arc<Self>,
        request: Request,
        gone: CancellationToken,
    ) -> Result<Product> {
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
            let id = RunId::generate();
            let (waiter, answer) = oneshot::channel();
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
                Ok(Ending::Waiting(question)) => match gone.run_until_cancelled(answer).await {
                    Some(Ok(answer)) => answer,
                    _ => jobs
                        .deny(question.approval.id, "its caller, who left", None)
                        .await
                        .and(Err(Error::cancelled())),
                },
                ending => ending.and_then(Ending::into_result).map(Product::from),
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
    ) -> Result<Product> {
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
            .map(|result| Product::plain(json::to_value(result)["output"].take()))
            .ok_or_else(unfinished)
    }
}
