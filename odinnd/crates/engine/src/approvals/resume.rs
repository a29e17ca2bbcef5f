//! Carrying a paused run on once the call that it waited for has ended. Its run may be a job's, or
//! not.

use std::sync::Arc;

use odinn_core::{
    audit::{Event, EventType, RunStatus},
    error::{Error, Result},
};
use serde_json::json;

use super::pause::{self, PausedRun, Resumed};
use crate::{
    jobs::{
        JobStatus, Jobs,
        table::{self, Started},
    },
    runs::{Attempt, CommitRetries, Product, RunId},
};

/// A paused run that has been taken up again.
struct Parent {
    id: RunId,
    paused: PausedRun,
    job: Option<Started>,
}

impl Jobs {
    /// Does nothing unless a run waits for `child_id`. At shutdown, that is left to the next
    /// daemon.
    pub(crate) fn resume_parent(self: &Arc<Self>, child_id: String, answer: Result<Product>) {
        self.waiters.tell(&child_id, || answer.clone());
        let jobs = self.clone();
        self.executor.spawn(async move {
            let mut tries = CommitRetries::default();
            while !jobs.stop.is_cancelled() {
                match jobs.claim_parent(child_id.clone()).await {
                    Ok(Some(parent)) => return jobs.carry_on(parent, child_id, answer).await,
                    Err(error) if tries.again(&error, &jobs.stop).await => {}
                    Ok(None) | Err(_) => return,
                }
            }
        });
    }

    /// For a call that was denied, or that nobody answered.
    pub(super) fn tell_unapproved(self: &Arc<Self>, run_id: String, error: Error) {
        self.executor.underway.watchers.refuse(&run_id, &error);
        self.resume_parent(run_id, Err(error));
    }

    /// For the children that ended just before the last daemon did. Their live results are gone.
    pub async fn resume_unheard(self: Arc<Self>) -> Result<()> {
        let unheard = pause::unheard(&mut *self.executor.readers.acquire().await?).await?;
        for child_id in unheard {
            let child = self.executor.audit.run(&child_id).await?.summary;
            let answer = match child.status {
                RunStatus::Completed => Ok(Product::plain(json!({
                    "ok": true,
                    "notice": "It ran, but a restart made its result unavailable.",
                }))),
                _ => Err(Error::conflict(child.message.unwrap_or_default()).coded("INTERRUPTED")),
            };
            self.resume_parent(child_id, answer);
        }
        Ok(())
    }

    async fn claim_parent(&self, child_id: String) -> Result<Option<Parent>> {
        if !pause::is_awaited(&mut *self.executor.readers.acquire().await?, &child_id).await? {
            return Ok(None);
        }
        let key = self.executor.audit.private_key();
        let claiming = self.executor.audit.transact(move |db| {
            Box::pin(async move {
                let Some(pause) = pause::take_by_child(db, &child_id).await? else {
                    return Ok((None, Vec::new()));
                };
                let [parent, _] = pause.subjects();
                let data = json!({"childRunId": child_id});
                match pause.open(&key) {
                    Ok(paused) => {
                        let job = table::resume(db, &pause.run_id).await?;
                        Ok((
                            Some(Parent {
                                id: RunId::made_here(pause.run_id),
                                paused,
                                job,
                            }),
                            vec![Event::new(EventType::Resumed, &parent, &data)],
                        ))
                    }
                    Err(Error { message, .. }) => {
                        table::set(db, &pause.run_id, JobStatus::Failed, Some(&message), None)
                            .await?;
                        Ok((
                            None,
                            vec![Event::new(EventType::Failed, &parent, &data).saying(message)],
                        ))
                    }
                }
            })
        });
        claiming.await
    }

    async fn carry_on(self: Arc<Self>, parent: Parent, child_id: String, answer: Result<Product>) {
        let Parent { id, paused, job } = parent;
        let mut attempt =
            Attempt::first(id.clone(), paused.request, self.executor.new_cancel_token());
        attempt.resumed = Some(Resumed {
            state: paused.state,
            child_id,
            answer,
        });
        if let Err(error) = self.attempt_again(job, attempt).await {
            tracing::error!("{id} could not be resumed, and will need review: {error}");
        }
    }
}
