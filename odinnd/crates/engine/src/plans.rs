//! A list of tool calls, run in order until one fails.

use std::{collections::HashSet, sync::Arc};

use odinn_core::{
    audit::{Audit, Event, EventType, Recorded, RunStatus, Subject},
    error::{Error, Kind, Result},
    json::Object,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::runs::{Caller, Claim, Executor, Prior, Request, RunId, TaskResult, check_label};

const MAX_STEPS: usize = 1000;

/// What a plan's own run has for a tool.
const TOOL: &str = "plan";

#[derive(Deserialize, JsonSchema)]
pub struct Plan {
    /// Makes the plan idempotent. Its steps run as `<id>:<step id>`.
    pub id: Option<RunId>,
    name: Option<String>,
    /// 1 to 1,000.
    steps: Vec<Step>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "PlanStep")]
struct Step {
    /// `step-<n>` by default, from 1.
    id: Option<String>,
    tool: String,
    input: Option<Object>,
}

#[derive(Serialize, JsonSchema)]
pub struct PlanResult {
    id: RunId,
    name: String,
    ok: bool,
    steps: Vec<StepResult>,
}

#[derive(Serialize, JsonSchema)]
struct StepResult {
    id: String,
    ok: bool,
    result: TaskResult,
}

impl PlanResult {
    /// Whether a step was to change files, and could not.
    pub fn has_conflict(&self) -> bool {
        self.steps
            .iter()
            .any(|step| step.result.assessment.conflict.is_some())
    }
}

/// A plan whose every step could start.
pub struct Checked {
    id: RunId,
    name: String,
    caller: Caller,
    steps: Vec<(String, Request)>,
}

impl Plan {
    pub fn check(self, caller: Caller) -> Result<Checked> {
        if !(1..=MAX_STEPS).contains(&self.steps.len()) {
            return Err(Error::invalid_field(
                "steps",
                format_args!("expected 1 to {MAX_STEPS} steps"),
            ));
        }
        let id = self.id.unwrap_or_else(RunId::generate);
        let name = self
            .name
            .filter(|name| !name.trim().is_empty())
            .unwrap_or_else(|| id.to_string());
        check_label("name", &name)?;

        let mut steps = Vec::new();
        let mut taken = HashSet::new();
        for (index, step) in self.steps.into_iter().enumerate() {
            check_label(&format!("steps[{index}].tool"), &step.tool)?;
            let invalid_id =
                |reason: String| Error::invalid_field(&format!("steps[{index}].id"), reason);
            let step_id = step.id.unwrap_or_else(|| format!("step-{}", index + 1));
            let run_id = RunId::try_from(step_id.clone()).and_then(|step_id| id.child(step_id));
            let run_id = run_id.map_err(|error| invalid_id(error.to_string()))?;
            if !taken.insert(step_id.clone()) {
                return Err(invalid_id(format!(
                    "an earlier step is also called {step_id}"
                )));
            }
            let input = step.input.unwrap_or_default();
            let caller = caller.clone().under(&id);
            steps.push((
                step_id,
                Request {
                    id: Some(run_id),
                    tool: step.tool,
                    input,
                    caller,
                    reason: None,
                },
            ));
        }
        Ok(Checked {
            id,
            name,
            caller,
            steps,
        })
    }
}

impl Checked {
    /// The plan goes on to its end even if the caller stops waiting.
    pub async fn run(self, executor: &Arc<Executor>) -> Result<PlanResult> {
        executor.detach(self.run_and_record(executor.clone())).await
    }

    async fn run_and_record(self, executor: Arc<Executor>) -> Result<PlanResult> {
        let Self {
            id,
            name,
            caller,
            steps,
        } = self;
        let calls: Vec<_> = steps
            .iter()
            .map(|(id, step)| (id, &step.tool, &step.input))
            .collect();
        let digest = executor.request_digest(&(TOOL, calls, &caller));
        let mut done = Vec::new();
        let prior = match resumable(&executor, &id, &digest).await? {
            Some(claim) => Prior::None(claim),
            None => executor.claim(&id, &digest).await?,
        };
        let Prior::None(_claim) = prior else {
            // Each step answers from the record, so there is nothing to add to it.
            run_steps(&executor, steps, &mut done)
                .await
                .map_err(|(_, error)| error)?;
            return Ok(PlanResult {
                id,
                name,
                ok: true,
                steps: done,
            });
        };

        let subject = Subject::of_run(id.as_str(), &caller.actor, TOOL);
        let mut data =
            json!({"name": executor.secrets.redactor().redact(&name), "steps": steps.len()});
        let started =
            json!({"name": data["name"], "steps": data["steps"], "requestDigest": digest});
        executor
            .audit
            .record(vec![Event::new(EventType::PlanStarted, &subject, &started)])
            .await?;
        match run_steps(&executor, steps, &mut done).await {
            Ok(()) => {
                executor
                    .audit
                    .record(vec![Event::new(EventType::PlanCompleted, &subject, &data)])
                    .await?;
                Ok(PlanResult {
                    id,
                    name,
                    ok: true,
                    steps: done,
                })
            }
            Err((step_id, error)) => {
                data["completedSteps"] = done.len().into();
                let waits = error.kind == Kind::Pending;
                let why = if waits {
                    "waits for approval"
                } else {
                    "did not complete"
                };
                if waits {
                    data["awaitingStep"] = step_id.clone().into();
                    data["requestDigest"] = digest.into();
                }
                let failed = Event::new(EventType::PlanFailed, &subject, &data);
                executor
                    .audit
                    .record(vec![failed.saying(format!("step {step_id} {why}"))])
                    .await?;
                Err(error.within(format_args!("step {step_id} of plan {id}")))
            }
        }
    }
}

/// A plan that stopped at a step which waited for approval may be sent again, once that step has
/// completed.
async fn resumable(executor: &Executor, id: &RunId, digest: &str) -> Result<Option<Claim>> {
    let claim = executor.hold(id);
    let Some(plan) = executor.audit.find_run(id.as_str()).await? else {
        return Ok(None);
    };
    let last: Value = plan
        .events()?
        .last()
        .map(Recorded::data)
        .transpose()?
        .unwrap_or_default();
    let Some(step) = last["awaitingStep"]
        .as_str()
        .filter(|_| last["requestDigest"] == digest)
    else {
        return Ok(None);
    };
    let step = executor.audit.run(id.child(step)?.as_str()).await?;
    Ok(claim.filter(|_| step.summary.status == RunStatus::Completed))
}

/// Fails with the id of the step that did.
async fn run_steps(
    executor: &Arc<Executor>,
    steps: Vec<(String, Request)>,
    done: &mut Vec<StepResult>,
) -> Result<(), (String, Error)> {
    for (id, request) in steps {
        match executor.run(request).await {
            Ok(result) => done.push(StepResult {
                id,
                ok: true,
                result,
            }),
            Err(error) => return Err((id, error)),
        }
    }
    Ok(())
}

/// Ends the plans that were under way when the last daemon died. Their finished steps stay done.
pub async fn settle_interrupted(audit: &Audit) -> Result<()> {
    for id in audit.running_ids().await? {
        let run = audit.run(&id).await?.summary;
        if run.tool == TOOL {
            let failed = Event::new(
                EventType::PlanFailed,
                &run.subject(),
                &json!({"interrupted": true}),
            );
            audit
                .record(vec![
                    failed.saying("the daemon stopped before the plan ended".into()),
                ])
                .await?;
        }
    }
    Ok(())
}
