//! Work whose outcome is unknown, and what the operator finds out about it. Its run may be a job's,
//! or not.

use odinn_core::{
    audit::{Event, EventType, RunStatus, Subject},
    clock::Time,
    error::{Error, Result},
    json::{self, Text},
};
use odinn_domains::notices::queue::post_review;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::SqliteConnection;

use super::{Job, JobStatus, Jobs, table};
use crate::{approvals, runs::CHILD_ACTOR};

#[derive(Deserialize, JsonSchema)]
pub struct Resolution {
    /// `completed` if it took effect.
    outcome: ReviewedOutcome,
    /// It goes on the record, redacted.
    #[serde(default)]
    note: Text<4096>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ReviewedOutcome {
    Completed,
    Failed,
    Cancelled,
}

#[derive(Serialize, JsonSchema)]
pub struct Resolved {
    ok: bool,
    /// Null for a run that is no job.
    job: Option<Job>,
}

impl Jobs {
    pub async fn resolve(
        &self,
        id: String,
        Resolution { outcome, note }: Resolution,
        operator: &'static str,
    ) -> Result<Resolved> {
        let note = self
            .executor
            .secrets
            .redactor()
            .redact(note.trim())
            .into_owned();
        let (status, run_status) = match outcome {
            ReviewedOutcome::Completed => (JobStatus::Completed, RunStatus::Completed),
            ReviewedOutcome::Failed => (JobStatus::Failed, RunStatus::Failed),
            ReviewedOutcome::Cancelled => (JobStatus::Cancelled, RunStatus::Cancelled),
        };
        let subject = match self.executor.audit.find_run(&id).await? {
            Some(run) => run.summary.subject(),
            None => table::subject_of(&self.get(&id).await?),
        };
        let resolving = self.executor.audit.transact(move |db| {
            Box::pin(async move {
                let waits = sqlx::query_scalar(
                    "SELECT ? IN (SELECT id FROM runs WHERE status = 'needs-review')",
                )
                .bind(&id);
                if !waits.fetch_one(&mut *db).await? {
                    return Err(Error::conflict("it does not need review")
                        .hint("Only work that does can be resolved."));
                }
                let found = json!({
                    "outcome": outcome,
                    "note": note,
                    "operator": operator,
                    "at": Time::now(),
                });
                let message = format!("the operator resolved it as {}", json::word(&outcome));
                table::set(
                    db,
                    &id,
                    status,
                    (status != JobStatus::Completed).then_some(&message),
                    None,
                )
                .await?;
                sqlx::query("UPDATE jobs SET resolution = ? WHERE id = ?")
                    .bind(found.to_string())
                    .bind(&id)
                    .execute(&mut *db)
                    .await?;
                let event = Event::new(EventType::JobResolved, &subject, &found)
                    .leaving(run_status)
                    .saying(message);
                Ok((
                    Resolved {
                        ok: true,
                        job: table::find(db, &id).await?,
                    },
                    vec![event],
                ))
            })
        });
        resolving.await
    }

    /// The ids of the latest 100 runs that need review.
    pub async fn for_review(&self) -> Result<Vec<String>> {
        let ids = sqlx::query_scalar(
            "SELECT id FROM runs WHERE status = 'needs-review' ORDER BY last_seq DESC LIMIT 100",
        );
        Ok(ids.fetch_all(&self.executor.readers).await?)
    }

    /// Marks the runs that are no jobs, and that the last daemon left with an intent but no
    /// outcome.
    pub(crate) async fn flag_open_intents(&self) -> Result<()> {
        let audit = &self.executor.audit;
        for id in audit.running_ids().await? {
            let run = audit.run(&id).await?;
            if run
                .events()?
                .last()
                .is_some_and(|last| matches!(last.kind, EventType::Started | EventType::Resumed))
                && self.find(&id).await?.is_none()
            {
                // Its parent is marked too, and one review will do for a model's turn.
                let is_pure = self
                    .executor
                    .registry
                    .declaration(&run.summary.tool)
                    .is_some_and(|tool| tool.safety.is_pure());
                let (kind, message) = match is_pure && run.summary.actor == CHILD_ACTOR {
                    true => (EventType::Failed, "the daemon died while it ran"),
                    false => (
                        EventType::NeedsReview,
                        "the daemon died while it ran; check whether it took effect, then resolve it",
                    ),
                };
                let event =
                    Event::new(kind, &run.summary.subject(), &json!({})).saying(message.into());
                audit
                    .transact(move |db| {
                        Box::pin(async move {
                            if kind == EventType::NeedsReview {
                                post_review(db, &id).await?;
                            }
                            Ok((approvals::table::withdraw(db, &id).await?, vec![event]))
                        })
                    })
                    .await?;
            }
        }
        Ok(())
    }
}

/// Ends all that a restored backup has open. Any of it may have run since, so none is run now.
pub async fn close_all(db: &mut SqliteConnection) -> Result<Vec<Event>> {
    let open = sqlx::query_as::<_, (String, String, String, bool)>(
        "SELECT id, tool, actor, retry_safe FROM jobs WHERE completed_at IS NULL UNION ALL
         SELECT runs.id, tool, actor, false FROM runs
         CROSS JOIN audit_labels ON audit_labels.id = runs.label
         WHERE status = 'awaiting_approval' AND runs.id NOT IN (SELECT id FROM jobs)",
    );
    let mut events = Vec::new();
    for (run_id, tool, actor, only_reads) in open.fetch_all(&mut *db).await? {
        let (status, kind, message) = match only_reads {
            true => (
                JobStatus::Cancelled,
                EventType::Cancelled,
                "it was open when the restored backup was made",
            ),
            false => (
                JobStatus::NeedsReview,
                EventType::NeedsReview,
                "it may have run after the restored backup was made",
            ),
        };
        table::set(db, &run_id, status, Some(message), None).await?;
        let subject = Subject::of_run(&run_id, &actor, &tool);
        events.push(Event::new(kind, &subject, &json!({})).saying(message.into()));
    }
    Ok(events)
}
