//! Asking again: a repeated id gets the recorded result, and a replay runs the recorded call
//! afresh.

use std::sync::Arc;

use odinn_core::{
    audit::{EventType, RunDetail, RunStatus},
    clock::Time,
    error::{Error, Result},
    json::{self, Object},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Caller, Claim, Executor, Product, Request, RunId, TaskResult};

/// What came before under an id.
pub enum Prior {
    None(Claim),
    /// The same request, which completed.
    Completed(Box<RunDetail>),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Opened {
    request_digest: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Started {
    input: Object,
    input_complete: bool,
}

#[derive(Deserialize)]
struct Completed {
    output: Value,
}

fn data_of<T: DeserializeOwned>(run: &RunDetail, kinds: &[EventType]) -> Result<Option<T>> {
    run.events()?
        .iter()
        .find(|event| kinds.contains(&event.kind))
        .map(|event| event.data())
        .transpose()
}

impl Executor {
    /// Stands for a request on the record, whatever the order of its keys.
    pub fn request_digest(&self, request: &impl Serialize) -> String {
        self.audit.private_key().digest(json::canonical(request))
    }

    pub(super) fn digest_of(&self, request: &Request) -> String {
        let call = (&request.tool, &request.input, &request.caller);
        // Nobody can send an agent's call again, so its keys need no sorting, which is slow for a
        // whole conversation.
        if request.id.is_none() && !request.caller.ancestors.is_empty() {
            self.audit.private_key().digest(json::to_string(&call))
        } else {
            self.request_digest(&call)
        }
    }

    /// Takes `id` whatever the record says of it, unless it is being run.
    pub fn hold(&self, id: &RunId) -> Option<Claim> {
        self.underway.claims.take(id)
    }

    /// Takes `id` for the request with this digest, unless that request has completed under it.
    pub async fn claim(&self, id: &RunId, digest: &str) -> Result<Prior> {
        // In this order: a claim is given up only after its run is on the record.
        let claim = self.underway.claims.take(id);
        let conflict =
            |why: &str| Error::conflict(format!("the id {id} {why}")).hint("Use a new id.");
        let Some(run) = self.audit.find_run(id.as_str()).await? else {
            let reserved =
                sqlx::query_scalar("SELECT EXISTS (SELECT 1 FROM reserved_run_ids WHERE id = ?)")
                    .bind(id.as_str());
            if reserved.fetch_one(&self.readers).await? {
                return Err(conflict("belongs to a job"));
            }
            return claim
                .map(Prior::None)
                .ok_or_else(|| conflict("is still running"));
        };
        let opened: Option<Opened> = data_of(&run, &[EventType::Policy, EventType::PlanStarted])?;
        match run.summary.status {
            _ if opened.is_none_or(|opened| opened.request_digest != digest) => {
                Err(conflict("belongs to another request"))
            }
            RunStatus::Completed => Ok(Prior::Completed(Box::new(run))),
            status if status.is_final() => Err(conflict("belongs to a run that did not complete")),
            RunStatus::AwaitingApproval => Err(conflict("is waiting for approval")),
            _ => Err(conflict("is still running")),
        }
    }

    pub(super) fn recorded_result(&self, id: &RunId, run: &RunDetail) -> Result<TaskResult> {
        let tool = self.registry.get(&run.summary.tool)?;
        let output = data_of(run, &[EventType::Completed])?
            .map_or(Value::Null, |Completed { output }| output);
        Ok(TaskResult {
            replayed: true,
            content_unavailable_on_replay: tool.record.drops_content,
            ..Product::plain(output).into_result(id, tool.declaration)
        })
    }

    /// Runs a recorded call again, under today's policy.
    pub async fn replay(
        self: &Arc<Self>,
        id: &str,
        new_id: Option<RunId>,
        caller: Caller,
    ) -> Result<TaskResult> {
        let run = self.audit.run(id).await?;
        let input = self.replayable_input(&run)?;
        let id = new_id.or_else(|| RunId::try_from(format!("{id}:replay:{}", Time::now().0)).ok());
        let reason = Some(format!("replay of {}", run.summary.id));
        self.run(Request {
            id,
            tool: run.summary.tool,
            input,
            caller,
            reason,
        })
        .await
    }

    pub fn replayable_input(&self, run: &RunDetail) -> Result<Object> {
        let refuse = |why| {
            Error::conflict(format!("this run cannot be replayed: {why}"))
                .hint("Send the call anew.")
        };
        let retry_safe = self
            .registry
            .get(&run.summary.tool)
            .is_ok_and(|tool| tool.declaration.safety.retry_safe);
        match data_of::<Started>(run, &[EventType::Started])? {
            None => Err(refuse("it started no tool")),
            Some(_) if !retry_safe => Err(refuse("its tool is not safe to run twice")),
            Some(started) if !started.input_complete => Err(refuse("its input was not kept whole")),
            Some(started) => Ok(started.input),
        }
    }
}
