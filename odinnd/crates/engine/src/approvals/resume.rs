//! Carrying a paused run on once the calls that it waited for have ended. Its run may be a job's,
//! or not.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use odinn_core::{
    audit::{Event, EventType, RunStatus},
    error::{Error, Result},
};
use serde_json::json;
use sqlx::SqliteConnection;

use super::pause::{self, Resumed};
use crate::{
    jobs::{
        JobStatus, Jobs,
        table::{self, Started},
    },
    runs::{Attempt, CommitRetries, Executor, Product, Request, RunId},
};

/// A paused run that has been taken up again.
struct Parent {
    id: RunId,
    request: Request,
    resumed: Resumed,
    job: Option<Started>,
}

/// Those of the children whose parents still wait for others. A live result is stored nowhere.
#[derive(Default)]
pub struct Outcomes(Mutex<HashMap<String, Result<Product>>>);

impl Outcomes {
    /// Gives all that are kept, having dropped those that are not `wanted` any more.
    fn add(
        &self,
        child_id: &str,
        outcome: Result<Product>,
        wanted: &[String],
    ) -> MutexGuard<'_, HashMap<String, Result<Product>>> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.insert(child_id.into(), outcome);
        all.retain(|id, _| wanted.contains(id));
        all
    }

    fn forget(&self, resumed: &Resumed) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|id, _| !resumed.outcomes.contains_key(id));
    }
}

impl Executor {
    /// For a child whose live result is gone.
    pub async fn outcome_on_record(&self, child_id: &str) -> Result<Product> {
        let child = self.audit.run(child_id).await?.summary;
        match child.status {
            RunStatus::Completed => Ok(Product::plain(json!({
                "ok": true,
                "notice": "It ran, but a restart made its result unavailable.",
            }))),
            _ => Err(Error::conflict(child.message.unwrap_or_default()).coded("INTERRUPTED")),
        }
    }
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
                match jobs.claim_parent(child_id.clone(), answer.clone()).await {
                    Ok(Some(parent)) => return jobs.carry_on(parent).await,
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
            let answer = self.executor.outcome_on_record(&child_id).await;
            self.resume_parent(child_id, answer);
        }
        Ok(())
    }

    async fn claim_parent(
        &self,
        child_id: String,
        outcome: Result<Product>,
    ) -> Result<Option<Parent>> {
        if !pause::is_awaited(&mut *self.executor.readers.acquire().await?, &child_id).await? {
            return Ok(None);
        }
        let executor = self.executor.clone();
        let claiming = self.executor.audit.transact(move |db| {
            Box::pin(async move { hear(db, &executor, child_id, outcome).await })
        });
        claiming.await
    }

    async fn carry_on(self: Arc<Self>, parent: Parent) {
        let Parent {
            id,
            request,
            resumed,
            job,
        } = parent;
        self.executor.underway.outcomes.forget(&resumed);
        let mut attempt = Attempt::first(id.clone(), request, self.executor.new_cancel_token());
        attempt.resumed = Some(resumed);
        if let Err(error) = self.attempt_again(job, attempt).await {
            tracing::error!("{id} could not be resumed, and will need review: {error}");
        }
    }
}

/// Gives the child's parent, if that can go on now.
async fn hear(
    db: &mut SqliteConnection,
    executor: &Executor,
    child_id: String,
    outcome: Result<Product>,
) -> Result<(Option<Parent>, Vec<Event>)> {
    let ready = pause::hear(db, &child_id).await?;
    let heard = pause::heard(db).await?;
    let taken = match ready {
        Some(run_id) => pause::take(db, &run_id).await?,
        None => None,
    };
    let outcomes = {
        let kept = executor.underway.outcomes.add(&child_id, outcome, &heard);
        let children = taken.iter().flat_map(|(_, children)| children);
        children
            .filter_map(|child| Some((child.child_id.clone(), kept.get(&child.child_id)?.clone())))
            .collect()
    };
    let Some((pause, _)) = taken else {
        return Ok((None, Vec::new()));
    };

    let subject = pause.subject();
    let data = json!({"childRunId": child_id});
    match pause.open(&executor.audit.private_key()) {
        Ok(paused) => {
            let parent = Parent {
                job: table::resume(db, &pause.run_id).await?,
                id: RunId::made_here(pause.run_id),
                request: paused.request,
                resumed: Resumed {
                    state: paused.state,
                    child_id: pause.child_id,
                    outcomes,
                },
            };
            Ok((
                Some(parent),
                vec![Event::new(EventType::Resumed, &subject, &data)],
            ))
        }
        Err(Error { message, .. }) => {
            table::set(db, &pause.run_id, JobStatus::Failed, Some(&message), None).await?;
            Ok((
                None,
                vec![Event::new(EventType::Failed, &subject, &data).saying(message)],
            ))
        }
    }
}
