use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::claims::Claims;
use super::tool::Step;
use super::trail::Trail;
use super::{Call, Prior, Registry, Request, RunId, TaskResult, Tool};
use crate::audit::{Audit, EventType};
use crate::config::Config;
use crate::error::{Error, Kind, Result};
use crate::gate::{self, Admitted, Ask, Decision, Denial, Policy};
use crate::secrets::Secrets;
use crate::workspace::Assigned;

const MAX_LABEL_CHARS: usize = 256;

/// Runs tools for every door and every driver.
pub struct Executor {
    pub registry: Registry,
    pub config: Arc<Config>,
    pub audit: Arc<Audit>,
    pub secrets: Arc<Secrets>,
    pub assigned: Assigned,
    off_limits: Arc<[PathBuf]>,
    pub(super) claims: Claims,
    tasks: TaskTracker,
    cancel_all: CancellationToken,
}

impl Executor {
    pub fn new(
        registry: Registry,
        config: Arc<Config>,
        audit: Arc<Audit>,
        secrets: Arc<Secrets>,
        assigned: Assigned,
        off_limits: Vec<PathBuf>,
    ) -> Self {
        let (claims, tasks, cancel_all) = Default::default();
        Self {
            registry,
            config,
            audit,
            secrets,
            assigned,
            off_limits: off_limits.into(),
            claims,
            tasks,
            cancel_all,
        }
    }

    /// The run goes on to its end, and is recorded, even if the caller stops waiting.
    pub async fn run(self: &Arc<Self>, request: Request) -> Result<TaskResult> {
        self.run_until(request, self.cancel_all.clone()).await
    }

    /// The run is cancelled, and recorded as such, if the caller stops waiting.
    pub async fn run_while_awaited(self: &Arc<Self>, request: Request) -> Result<TaskResult> {
        let cancel = self.cancel_all.child_token();
        let _on_drop = cancel.clone().drop_guard();
        self.run_until(request, cancel).await
    }

    /// Does `work` in a task that outlives the caller, and that shutdown waits for.
    pub async fn detach<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        if self.cancel_all.is_cancelled() {
            return Err(Error::shutting_down());
        }
        self.tasks.spawn(work).await?
    }

    pub fn is_idle(&self) -> bool {
        self.tasks.is_empty()
    }

    /// Gives what is running `grace` to end, cancels the rest, and waits until all is recorded.
    pub async fn drain(&self, grace: Duration) {
        self.tasks.close();
        tokio::time::timeout(grace, self.tasks.wait()).await.ok();
        self.cancel_all.cancel();
        self.tasks.wait().await;
    }

    /// What a tool would be given in `workspace`, or else in the assigned one.
    pub fn call(&self, policy: &Policy, workspace: Option<PathBuf>) -> Call {
        Call {
            workspace_root: workspace.unwrap_or_else(|| self.assigned.get()),
            key: self.audit.private_key(),
            rules: policy.workspace_rules.clone(),
            off_limits: self.off_limits.clone(),
        }
    }

    async fn run_until(self: &Arc<Self>, request: Request, cancel: CancellationToken) -> Result<TaskResult> {
        check_label("tool", &request.tool)?;
        check_label("actor", &request.caller.actor)?;
        let executor = self.clone();
        self.detach(async move { executor.admit_execute_record(request, cancel).await }).await
    }

    async fn admit_execute_record(&self, request: Request, cancel: CancellationToken) -> Result<TaskResult> {
        let digest = self.request_digest(&(&request.tool, &request.input, &request.caller));
        let (id, _claim) = match &request.id {
            None => (RunId::generate(), None),
            Some(id) => match self.claim(id, &digest).await? {
                Prior::None(claim) => (id.clone(), Some(claim)),
                Prior::Completed(run) => return self.recorded_result(id, &run),
            },
        };

        let settings = self.config.settings();
        let policy = settings.get::<Policy>();
        let declaration = policy.declaration(&request.tool);
        let mut trail =
            Trail::new(&id, &request, declaration, self.audit.private_key(), self.secrets.redactor());
        let ask = Ask { tool: &request.tool, input: &request.input, parent: None, requested: None };
        let decision = gate::decide(policy, ask);
        trail.decided(&request, &digest, &decision);

        let admitted = match admit(decision, &request.tool, &mut trail) {
            Ok(admitted) => admitted,
            Err(refusal) => return self.audit.record(trail.into_events()).await.and(Err(refusal)),
        };
        let output = self.execute(&admitted, policy, &request, trail, cancel).await?;
        Ok(TaskResult::new(id, admitted.declaration(), output))
    }

    async fn execute(
        &self,
        admitted: &Admitted,
        policy: &Policy,
        request: &Request,
        mut trail: Trail,
        cancel: CancellationToken,
    ) -> Result<Value> {
        let (tool, call) =
            (self.registry.admitted(admitted), self.call(policy, request.caller.workspace.clone()));
        trail.started(tool.declaration, &tool.record, &call, &request.input);

        let running = AssertUnwindSafe(tool.run(call, &request.input)).catch_unwind();
        let (ending, error) = match cancel.run_until_cancelled(running).await {
            Some(Ok(Ok(step))) => match self.complete(tool, step, trail.clone()).await {
                Ok(output) => return Ok(output),
                Err(error) => (EventType::Failed, error),
            },
            Some(Ok(Err(error))) => (EventType::Failed, error),
            Some(Err(_)) => (EventType::Failed, Error::internal("a bug in the tool stopped this run")),
            None => (
                EventType::Cancelled,
                Error::new(Kind::Unavailable, "the run was cancelled").hint("Run it again."),
            ),
        };
        trail.stopped(ending, &error);
        self.audit.record(trail.into_events()).await.and(Err(error))
    }

    /// Commits the run's events, together with its change if it makes one.
    async fn complete(&self, tool: &Tool, step: Step, mut trail: Trail) -> Result<Value> {
        let record = tool.record;
        let output = match step {
            Step::Done(output) => {
                trail.completed(&record, &output);
                self.audit.record(trail.into_events()).await.map(|()| output)?
            }
            Step::Commit(change) => {
                let committing = self.audit.transact(move |connection| {
                    Box::pin(async move {
                        let output = change(connection).await?;
                        trail.completed(&record, &output);
                        Ok((output, trail.into_events()))
                    })
                });
                committing.await?
            }
        };
        for follow_up in &tool.follow_ups {
            follow_up().await;
        }
        Ok(output)
    }
}

fn admit(decision: Decision, tool: &str, trail: &mut Trail) -> Result<Admitted> {
    let wants_approval = decision.approval_invariant().map(|evaluation| evaluation.invariant_id.clone());
    let refuse =
        |denial: &Denial, reason: String| Error::new(Kind::Policy, reason).hint(denial.next_action());
    match (decision.verdict, wants_approval) {
        (Ok(admitted), None) => Ok(admitted),
        (Err(denial), _) => Err(refuse(&denial, denial.reason(tool))),
        // Nobody can be asked, so the rule fails closed.
        (Ok(_), Some(invariant_id)) => {
            let reason = format!("the invariant {invariant_id} requires an approval for {tool}");
            let denial = Denial::PolicyInvariantBlocked { invariant_id };
            trail.blocked(&denial, reason.clone());
            Err(refuse(&denial, reason))
        }
    }
}

/// For the short texts by which events are grouped.
pub fn check_label(field: &str, label: &str) -> Result<()> {
    if label.trim().is_empty() || label.chars().count() > MAX_LABEL_CHARS || label.contains(char::is_control)
    {
        return Err(Error::invalid_field(
            field,
            format_args!("expected 1 to {MAX_LABEL_CHARS} printable characters"),
        ));
    }
    Ok(())
}
