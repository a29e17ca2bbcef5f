use futures_util::StreamExt;
use odinn_core::{audit::RunSummary, error::Result, json::Object};
use odinn_engine::{
    plans::{Plan, PlanResult},
    runs::{Caller, Happening, Request, RunId, TaskResult},
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::doors::http::{
    api::Api,
    context::Context,
    reply::{Events, Rows},
};

pub fn routes(api: Api) -> Api {
    api.route("POST /run", "Runs one tool.", run)
        .route(
            "POST /run/stream",
            "Runs one tool, and sends events up to a `result` or an `error`.",
            stream,
        )
        .route("POST /plan", "Runs steps in order, until one fails.", plan)
        .route(
            "GET /runs",
            "Runs, latest first.",
            |http, Limit { limit }| async move {
                Ok(Rows::<RunSummary>::new(http.services.audit.runs(limit)))
            },
        )
        .route(
            "GET /runs/{runId}",
            "One run and its events.",
            |http, Run { run_id }| async move { http.services.audit.run(&run_id).await },
        )
        .route(
            "POST /runs/{runId}/replay",
            "Runs a recorded call again, under today's policy.",
            replay,
        )
}

#[derive(Deserialize, JsonSchema)]
pub struct Limit {
    pub limit: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Run {
    run_id: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Task {
    tool: String,
    input: Option<Object>,
    /// Makes the call idempotent, as does an `Idempotency-Key` header.
    id: Option<RunId>,
    /// A label for the record; `gateway` by default.
    actor: Option<String>,
    reason: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Replay {
    run_id: String,
    /// The id of the new run.
    id: Option<RunId>,
}

impl Task {
    pub fn into_request(self, http: &Context) -> Result<Request> {
        let actor = self.actor.filter(|actor| !actor.trim().is_empty());
        Ok(Request {
            id: http.id_or_key(self.id)?,
            tool: self.tool,
            input: self.input.unwrap_or_default(),
            caller: Caller::named(actor.as_deref().unwrap_or(Context::ACTOR)),
            reason: self.reason,
        })
    }
}

async fn run(http: Context, task: Task) -> Result<TaskResult> {
    http.services.executor.run(task.into_request(&http)?).await
}

async fn stream(http: Context, task: Task) -> Result<Events> {
    let mut request = task.into_request(&http)?;
    // A chat is its session's own way in, as the session's routes are.
    request.caller.is_composed = request.tool == "agent.run"
        && request
            .input
            .get("converse")
            .is_some_and(|flag| flag == true);
    let frames = http.services.jobs.watch(request).map(Happening::encode);
    Ok(Events::of_run(frames, http))
}

async fn plan(http: Context, mut plan: Plan) -> Result<PlanResult> {
    plan.id = http.id_or_key(plan.id)?;
    plan.check(Caller::named(Context::ACTOR))?
        .run(&http.services.executor)
        .await
}

async fn replay(http: Context, Replay { run_id, id }: Replay) -> Result<TaskResult> {
    http.services
        .executor
        .replay(
            &run_id,
            http.id_or_key(id)?,
            Caller::named("gateway-replay"),
        )
        .await
}
