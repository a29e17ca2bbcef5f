//! Approvals that end without an answer: too late, orphaned, or cut short by a crash.

use std::sync::Arc;

use odinn_core::{
    audit::{Event, EventType, Subject},
    clock::Time,
    error::{Error, Kind, Result},
};
use serde_json::json;
use sqlx::SqliteConnection;

use super::{
    EXPIRED,
    table::{self, ApprovalRow},
};
use crate::{
    jobs::{self, JobStatus, Jobs},
    runs::Executor,
};

impl Jobs {
    /// The background task that fails the runs which nobody answered in time.
    pub async fn expire_approvals(self: Arc<Self>) {
        self.executor
            .clock
            .keep_deadlines(&self.executor.approval_asked, || self.expire_due())
            .await;
    }

    /// Gives the time at which the next one expires.
    pub async fn expire_due(self: &Arc<Self>) -> Result<Option<Time>> {
        loop {
            let urgent = table::most_urgent(&mut *self.executor.readers.acquire().await?).await?;
            let deadline = urgent.map(|approval| approval.expires_at);
            if deadline.is_none_or(|deadline| deadline > self.executor.clock.now()) {
                return Ok(deadline);
            }
            if let Some((run_id, error)) = self.expire_most_urgent().await? {
                self.tell_unapproved(run_id, error);
            }
        }
    }

    /// Gives its run's id and what to tell that run's parent, unless it was answered meanwhile.
    async fn expire_most_urgent(&self) -> Result<Option<(String, Error)>> {
        let executor = self.executor.clone();
        let expiring = self.executor.audit.transact(move |db| {
            Box::pin(async move {
                let urgent = table::most_urgent(db).await?;
                let Some(due) =
                    urgent.filter(|approval| approval.expires_at <= executor.clock.now())
                else {
                    return Ok((None, Vec::new()));
                };
                let error = if due.is_orphaned() {
                    Error::orphaned(
                        "its session or its tool was removed while it waited for approval",
                    )
                } else {
                    Error::new(Kind::Timeout, "the approval expired")
                        .coded(EXPIRED)
                        .hint("Ask again, and answer in time.")
                };
                let event = fail(db, &executor, &due, &error.message).await?;
                Ok((Some((due.run_id, error)), vec![event]))
            })
        });
        expiring.await
    }

    /// Settles all that the last daemon left under way.
    pub async fn recover(&self) -> Result<()> {
        self.flag_open_intents().await?;
        let executor = self.executor.clone();
        let recovering = self.executor.audit.transact(move |db| {
            Box::pin(async move {
                let mut events = jobs::table::recover(db, &executor.registry).await?;
                // These runs are no jobs, and declared no intent.
                for approval in table::claimed(db).await? {
                    let cause = "the daemon died before the approved call took effect";
                    events.push(fail(db, &executor, &approval, cause).await?);
                }
                Ok(((), events))
            })
        });
        recovering.await
    }
}

async fn fail(
    db: &mut SqliteConnection,
    executor: &Executor,
    approval: &ApprovalRow,
    cause: &str,
) -> Result<Event> {
    let (status, kind) = if approval.is_orphaned() {
        (JobStatus::Cancelled, EventType::Cancelled)
    } else {
        (JobStatus::Failed, EventType::Failed)
    };
    table::delete(db, &approval.id).await?;
    jobs::table::set(db, &approval.run_id, status, Some(cause), None).await?;
    let subject = match approval.open(&executor.audit.private_key()) {
        Ok(call) => executor.subject(&approval.run_id, &call.request),
        // One that cannot be read must end too, or it would hold up all that expire after it.
        Err(_) => Arc::new(Subject {
            run_id: approval.run_id.clone(),
            actor: "daemon".into(),
            tool: None,
            capability: None,
        }),
    };
    Ok(Event::new(kind, &subject, &json!({"approvalId": approval.id})).saying(cause.into()))
}
