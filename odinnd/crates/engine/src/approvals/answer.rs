//! The operator's answer. The call that waits may be a job, or not.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use odinn_core::{
    audit::{Event, EventType},
    error::{Error, Kind, Result},
    json,
};
use odinn_proto::replies::{Answered, AnsweredApproval, News};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::{
    Approval, DENIED,
    table::{self, SealedCall},
};
use crate::{
    jobs::{self, JobStatus, Jobs, table::Started},
    runs::{Attempt, Caller, Ending, Observer, Product, RunId, TaskResult},
};

const DENIAL: &str = "the operator denied it";

/// The operator's words to whoever made a call. They are not recorded.
pub type Reason = json::Text<4000>;

#[derive(Clone)]
pub enum Answer {
    Approve,
    Deny(Option<Reason>),
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Denied {
    ok: bool,
    approval_id: String,
    denied: bool,
    run_id: String,
}

/// The approval that an attempt runs on. The commit of the outcome deletes it.
#[derive(Clone)]
pub struct UsedApproval {
    pub id: String,
    /// See [`Explanation::binding`](super::Explanation::binding).
    pub binding: Option<String>,
}

/// An approval that is on the record as given, and that nobody else can answer now.
struct ClaimedApproval {
    id: String,
    run_id: String,
    call: SealedCall,
    job: Option<Started>,
}

impl Jobs {
    /// Runs exactly what was asked, under today's policy, and waits for it.
    pub async fn approve(
        self: &Arc<Self>,
        id: String,
        operator: &'static str,
    ) -> Result<TaskResult> {
        let jobs = self.clone();
        let approving = async move {
            let claimed = jobs.claim(id, operator).await?;
            jobs.run_approved(claimed).await
        };
        self.executor.detach(approving).await
    }

    /// The same, but it returns once the approval is on the record. `hear` is told the outcome.
    pub async fn approve_unwatched<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        id: String,
        operator: &'static str,
        hear: impl FnOnce(Result<TaskResult>) -> F + Send + 'static,
    ) -> Result<()> {
        let jobs = self.clone();
        let approving = async move {
            let claimed = jobs.claim(id, operator).await?;
            let running = jobs.clone().run_approved(claimed);
            jobs.executor.spawn(async { hear(running.await).await });
            Ok(())
        };
        self.executor.detach(approving).await
    }

    /// Lets calls like these run unasked for so long. It goes before their approval, so that a run
    /// which goes on at once finds the grant.
    pub async fn grant_like(
        &self,
        ids: &[String],
        length: &str,
        operator: &'static str,
    ) -> Result<()> {
        for approval in self.all_pending(ids).await? {
            self.executor
                .add_grant_like(operator, &approval, length.into())
                .await?;
        }
        Ok(())
    }

    /// Answers in order. If an id is unknown, none is answered.
    pub async fn answer_each(
        self: &Arc<Self>,
        ids: &[String],
        answer: Answer,
        operator: &'static str,
    ) -> Result<Vec<AnsweredApproval>> {
        let give = |approval| self.answer_one(approval, answer.clone(), operator);
        Ok(stream::iter(self.all_pending(ids).await?)
            .then(give)
            .collect()
            .await)
    }

    async fn all_pending(&self, ids: &[String]) -> Result<Vec<Approval>> {
        let mut approvals: Vec<Approval> = Vec::new();
        for id in ids {
            if approvals.iter().all(|earlier| earlier.id != *id) {
                approvals.push(self.executor.pending_approval(id).await?);
            }
        }
        Ok(approvals)
    }

    async fn answer_one(
        self: &Arc<Self>,
        approval: Approval,
        answer: Answer,
        operator: &'static str,
    ) -> AnsweredApproval {
        let Approval {
            id,
            tool,
            run_id,
            summary,
            input,
            workspace,
            ..
        } = approval;
        let outcome = match answer {
            Answer::Approve => {
                let result = self.approve(id.clone(), operator).await;
                result.map(|result| (json::to_value(&result), result.assessment.conflict))
            }
            Answer::Deny(reason) => {
                let denied = self.deny(id.clone(), operator, reason).await;
                denied.map(|denied| (json::to_value(&denied), None))
            }
        };
        let (result, error) = match outcome {
            Ok((result, conflict)) => (
                Some(result),
                conflict.map(|cause| format!("nothing was written: {cause}")),
            ),
            Err(error) => (
                None,
                Some(self.executor.secrets.redactor().describe(&error)),
            ),
        };
        AnsweredApproval {
            id,
            tool,
            run_id,
            summary,
            input,
            workspace,
            ok: error.is_none(),
            result,
            error,
        }
    }

    async fn claim(&self, id: String, operator: &'static str) -> Result<ClaimedApproval> {
        let executor = self.executor.clone();
        let claiming = self.executor.audit.transact(move |db| {
            Box::pin(async move {
                let row = table::pending(db, &id, executor.clock.now()).await?;
                let call = row.open(&executor.audit.private_key())?;
                table::set_claimed(db, &id, true).await?;
                let job = jobs::table::resume(db, &row.run_id).await?;
                let subject = executor.subject(&row.run_id, &call.request);
                let data = json!({"approvalId": id, "operator": operator});
                let event = Event::new(EventType::ApprovalGranted, &subject, &data);
                Ok((
                    ClaimedApproval {
                        id,
                        run_id: row.run_id,
                        call,
                        job,
                    },
                    vec![event],
                ))
            })
        });
        claiming.await
    }

    async fn run_approved(self: Arc<Self>, claimed: ClaimedApproval) -> Result<TaskResult> {
        let ClaimedApproval {
            id,
            run_id,
            call,
            job,
        } = claimed;
        let caller = &call.request.caller;
        let is_awaited = !caller.ancestors.is_empty() || caller.model.is_some();
        let observer = self.tell_answered(caller, &id, true);
        let cancel = self.executor.new_cancel_token();
        let mut attempt = Attempt::first(RunId::made_here(run_id.clone()), call.request, cancel);
        attempt.observer = observer;
        attempt.extras.approval = Some(UsedApproval {
            id: id.clone(),
            binding: call.explanation.binding,
        });

        let ending = self.attempt_again(job, attempt).await;
        if let Err(error) = &ending {
            let jobs = self.clone();
            let run_id = run_id.clone();
            let error = error.clone();
            // It can be approved again once the disk has room, so its parent goes on waiting.
            if error.kind == Kind::Unavailable {
                self.executor
                    .spawn(async move { jobs.wind_up(run_id, Some(id), error).await });
                return ending.and_then(Ending::into_result);
            }
            jobs.wind_up(run_id, Some(id), error).await;
        }
        let result = ending.and_then(Ending::into_result);
        if is_awaited {
            self.resume_parent(run_id, result.clone().map(Product::from));
        }
        result
    }

    /// Ends the question where it was put first. Gives the observer that has been told.
    fn tell_answered(&self, caller: &Caller, approval_id: &str, approved: bool) -> Observer {
        let observer = self.executor.underway.watchers.observer_of_parent(caller);
        let approval_id = approval_id.into();
        observer.tell_if_room(News::Answered(Answered {
            approval_id,
            approved,
        }));
        observer
    }

    pub async fn deny(
        self: &Arc<Self>,
        id: String,
        operator: &'static str,
        reason: Option<Reason>,
    ) -> Result<Denied> {
        let jobs = self.clone();
        let denying = async move {
            let (denied, caller) = jobs.record_denial(id, operator).await?;
            jobs.tell_answered(&caller, &denied.approval_id, false);
            let mut error = Error::conflict(DENIAL).coded(DENIED);
            if let Some(reason) = reason.filter(|reason| !reason.trim().is_empty()) {
                error = error.about(format_args!("they say: {}", reason.trim()));
            }
            jobs.tell_unapproved(denied.run_id.clone(), error);
            Ok(denied)
        };
        self.executor.detach(denying).await
    }

    async fn record_denial(&self, id: String, operator: &'static str) -> Result<(Denied, Caller)> {
        let executor = self.executor.clone();
        let recording = self.executor.audit.transact(move |db| {
            Box::pin(async move {
                let row = table::pending(db, &id, executor.clock.now()).await?;
                let call = row.open(&executor.audit.private_key())?;
                table::delete(db, &id).await?;
                jobs::table::set(db, &row.run_id, JobStatus::Cancelled, Some(DENIAL), None).await?;
                let subject = executor.subject(&row.run_id, &call.request);
                let data = json!({"approvalId": id, "operator": operator});
                let event = Event::new(EventType::ApprovalDenied, &subject, &data)
                    .denying()
                    .saying(DENIAL.into());
                let denied = Denied {
                    ok: true,
                    approval_id: id,
                    denied: true,
                    run_id: row.run_id,
                };
                Ok(((denied, call.request.caller), vec![event]))
            })
        });
        recording.await
    }
}
