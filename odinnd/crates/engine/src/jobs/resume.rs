//! Carrying a paused run on once the call that it waited for has ended. Its run may be a job's, or not.

use std::sync::Arc;

use odinn_core::audit::{Event, EventType, RunStatus};
use odinn_core::error::{Error, Result};
use serde_json::{Value, json};

use super::table::{self, Started};
use super::{Jobs, Status};
use crate::runs::pauses::{self, Sealed};
use crate::runs::{Attempt, Resumed, RunId, Tries};

impl Jobs {
    /// Does nothing unless a run waits for `child_id`. At shutdown, that is left to the next daemon.
    pub(super) fn resume_parent(self: &Arc<Self>, child_id: String, answer: Result<Value>) {
        self.waiters.tell(&child_id, || answer.clone());
        let jobs = self.clone();
        self.executor.spawn(async move {
            let mut tries = Tries::default();
            while !jobs.stop.is_cancelled() {
                match jobs.claim_parent(child_id.clone()).await {
                    Ok(Some((id, Sealed { request, state }, job))) => {
                        let first = Attempt::first(id, request, jobs.executor.new_cancel_token());
                        return jobs
                            .carry_on(
                                Attempt {
                                    resumed: Some(Resumed {
                                        state,
                                        child_id,
                                        answer,
                                    }),
                                    ..first
                                },
                                job,
                            )
                            .await;
                    }
                    Err(error) if tries.again(&error, &jobs.stop).await => {}
                    Ok(None) | Err(_) => return,
                }
            }
        });
    }

    /// For the children that ended just before the last daemon did. Their live results are gone.
    pub async fn resume_unheard(self: Arc<Self>) -> Result<()> {
        let unheard = pauses::unheard(&mut *self.executor.readers.acquire().await?).await?;
        for child_id in unheard {
            let child = self.executor.audit.run(&child_id).await?.summary;
            let answer = match child.status {
                RunStatus::Completed => Ok(
                    json!({"ok": true, "notice": "It ran, but a restart made its result unavailable."}),
                ),
                _ => Err(Error::conflict(child.message.unwrap_or_default()).coded("INTERRUPTED")),
            };
            self.resume_parent(child_id, answer);
        }
        Ok(())
    }

    async fn claim_parent(
        &self,
        child_id: String,
    ) -> Result<Option<(RunId, Sealed, Option<Started>)>> {
        if !pauses::is_awaited(&mut *self.executor.readers.acquire().await?, &child_id).await? {
            return Ok(None);
        }
        let key = self.executor.audit.private_key();
        let claiming = self.executor.audit.transact(move |db| {
            Box::pin(async move {
                let Some(pause) = pauses::take_by_child(db, &child_id).await? else {
                    return Ok((None, Vec::new()));
                };
                let ([parent, _], data) = (pause.subjects(), json!({"childRunId": child_id}));
                match pause.open(&key) {
                    Ok(sealed) => {
                        let job = table::resume(db, &pause.run_id).await?;
                        Ok((
                            Some((RunId::made_here(pause.run_id), sealed, job)),
                            vec![Event::new(EventType::Resumed, &parent, &data)],
                        ))
                    }
                    Err(Error { message, .. }) => {
                        table::set(db, &pause.run_id, Status::Failed, Some(&message), None).await?;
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

    async fn carry_on(self: Arc<Self>, mut attempt: Attempt, job: Option<Started>) {
        let id = attempt.id.clone();
        let watcher = self.watchers.of(&id);
        if let Some(watcher) = &watcher {
            (attempt.cancel, attempt.observer) = (watcher.cancel.clone(), watcher.observer.clone());
        }
        let ending = match job {
            Some(job) => self.attempt(job, attempt).await.map(|(ending, _)| ending),
            None => self.executor.attempt(attempt).await,
        };
        if let Err(error) = &ending {
            tracing::error!("{id} could not be resumed, and will need review: {error}");
        }
        if let Some(watcher) = watcher {
            watcher.endings.send(ending).await.ok();
        }
    }
}
