//! Changing files and going back. Each route is one tool, with the run's id beside its input.

use odinn_core::{
    error::Result,
    json::{self, Object},
};
use odinn_engine::runs::{Caller, Registry, Request, RunId, TaskResult};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::doors::http::{api::Api, context::Context, openapi::Operation};

/// These give a task result.
const GOVERNED: [(&str, &str); 4] = [
    ("POST /governed/workspace/mutate", "workspace.mutate"),
    ("POST /governed/workspace/patch", "workspace.patch"),
    ("POST /governed/restore/create", "restore.create"),
    ("POST /governed/restore/apply", "restore.apply"),
];

/// These give the tool's bare output.
const SNAPSHOTS: [(&str, &str); 2] = [
    ("POST /checkpoints", TAKE),
    ("POST /rewind/{snapshotId}", "snapshot.restore"),
];
const TAKE: &str = "snapshot.create";

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Ids {
    /// Makes the call idempotent. A preview and its apply need different ones.
    run_id: Option<RunId>,
    /// Needed while `experimental.capabilities` is on.
    #[serde(rename = "capabilityToken")]
    _token: Option<String>,
    #[schemars(skip)]
    id: Option<RunId>,
    #[schemars(skip)]
    task_id: Option<RunId>,
}

pub fn routes(api: Api, tools: &Registry) -> Api {
    let operation = |route, name| {
        Operation::of_tool(
            route,
            tools.get(name).expect("each of these routes names a tool"),
        )
        .also_taking::<Ids>()
    };
    let api = GOVERNED.into_iter().fold(api, |api, (route, tool)| {
        api.add(
            operation(route, tool).giving::<TaskResult>(),
            move |http, body| run(http, tool, body),
        )
    });
    SNAPSHOTS.into_iter().fold(api, |api, (route, tool)| {
        api.add(operation(route, tool), move |http, body| async move {
            Ok::<Value, _>(run(http, tool, body).await?.output)
        })
    })
}

async fn run(http: Context, tool: &str, mut input: Object) -> Result<TaskResult> {
    let Ids {
        run_id,
        id,
        task_id,
        ..
    } = json::decode(&input)?;
    input.retain(|name, _| !["runId", "id", "taskId"].contains(&name.as_str()));
    let id = match (tool, task_id, http.id_or_key(run_id.or(id))?) {
        (TAKE, Some(task_id), _) => Some(task_id),
        // There `runId` names the run that the snapshot is for.
        (TAKE, None, Some(served)) => Some(format!("checkpoint-create-{served}").try_into()?),
        (.., id) => id,
    };
    let caller = Caller::named(Context::ACTOR);
    http.services
        .executor
        .run(Request {
            id,
            tool: tool.into(),
            input,
            caller,
            reason: None,
        })
        .await
}
