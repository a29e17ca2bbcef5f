//! Agent graphs: a few agents in an order, as one job. Each holds part of its parent's authority,
//! and no more.

mod control;
mod run;
mod spec;
mod table;

use std::sync::Arc;

use odinn_core::{
    error::{Error, Result},
    json::{self, Object},
};
use odinn_domains::models::Runtime;
use odinn_engine::{
    gate::{Capabilities, Capability, Declaration, Policy, Safety, Switch},
    jobs::{JobReply, table::NewJob},
    runs::{Bounds, Caller, Keep, Projection, Request, RunId, Tool},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    control::{NodeCheckpoint, Reassignment, cancel, checkpoint, reassign},
    run::withdraw_questions,
    table::Filter,
};
use self::{
    spec::{Delegation, TO_RUN},
    table::{Authority, Graph, NewGraph},
};
use crate::services::Services;

const TOOL: &str = "agent.delegate";
const KIND: &str = "agent-graph";

/// A job outlasts its graph by this much, so that the graph ends first.
const JOB_MARGIN_MS: usize = 30_000;

const SWITCH: Switch = Switch {
    is_on: |settings| settings.get::<Runtime>().enable_agent_graphs,
    hint: "Run `odinn config set runtime.enableAgentGraphs true`.",
};

pub fn tools() -> Vec<Tool> {
    let declaration = Declaration {
        safety: Safety::MODEL,
        only_as_job: true,
        switch: SWITCH,
        ..Declaration::reading(TOOL, "Runs an agent graph.", &[Capability::AGENT_DELEGATE])
            .or_legacy(TOOL)
    };
    let record = Projection {
        input: Keep::Only(&["maxConcurrency", "maxRunMs"]),
        output: Keep::Only(&["graphRunId"]),
        drops_content: true,
    };
    vec![
        Tool::acting(declaration, record, &Arc::new(()), |_, call, input| {
            run::run(call, input)
        })
        .with_bare_result(),
    ]
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct GraphJob {
    id: Option<RunId>,
    kind: String,
    parent_capabilities: Capabilities,
    task: Task,
}

#[derive(Deserialize)]
struct Task {
    tool: String,
    input: Object,
    reason: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Graphs {
    /// Newest first.
    graphs: Vec<Graph>,
}

#[derive(Serialize, JsonSchema)]
pub struct OneGraph {
    graph: Graph,
}

fn not_submitted() -> Error {
    Error::invalid(format!(
        "`kind: \"{KIND}\"` and the tool {TOOL} need each other"
    ))
    .hint("Use `odinn graph submit`.")
}

/// Whether the body of a job's submission is for this module.
pub fn is_meant(body: &Object) -> bool {
    let tool = body
        .get("task")
        .and_then(|task| task.get("tool"))
        .or(body.get("tool"));
    tool.is_some_and(|tool| tool == TOOL) || body.get("kind").is_some_and(|kind| kind == KIND)
}

/// Checks all of it, and stores nothing. `key` is its id unless it has one.
fn prepare(
    services: &Services,
    body: &Object,
    key: Option<RunId>,
    caller: Caller,
) -> Result<(NewJob, NewGraph)> {
    let executor = &services.executor;
    let settings = services.config.settings();
    SWITCH.require(TOOL, &settings)?;
    if !body.contains_key("kind") {
        return Err(not_submitted());
    }
    let GraphJob {
        id,
        kind,
        parent_capabilities: parent,
        task,
    } = json::decode(body)?;
    if kind != KIND || task.tool != TOOL {
        return Err(not_submitted());
    }
    let invalid = |reason: String| Error::invalid_field("parentCapabilities", reason);
    Capabilities::from_iter(TO_RUN)
        .within(&parent)
        .map_err(|missing| invalid(format!("it lacks {missing}")))?;
    let granted = settings.get::<Policy>().general_capabilities();
    parent.within(granted).map_err(|more| {
        invalid(format!("policy does not grant {more}"))
            .hint("Grant it with `odinn config capability grant`.")
    })?;
    let checked = json::decode::<Delegation>(&task.input)
        .and_then(|input| input.check(&executor.registry, &parent));
    let checked = checked.map_err(|error| error.under("task.input"))?;

    let timeout_ms = (checked.max_run_ms + JOB_MARGIN_MS) as u32;
    let secret = executor.audit.private_key();
    let request_digest = table::private_digest(&secret, &(&parent, &task.input));
    let authority = Authority {
        capabilities: parent.clone(),
        workspace: caller.workspace.clone(),
    };
    let caller = Caller {
        submitted: true,
        bounds: Bounds {
            capabilities: Some(parent),
            cannot_wait: false,
        },
        ..caller.composed()
    };
    let request = Request {
        id: id.or(key),
        tool: task.tool,
        input: task.input,
        caller,
        reason: task.reason,
    };
    Ok((
        NewJob::new(executor, request, timeout_ms),
        NewGraph::of(checked, authority, request_digest, &secret),
    ))
}

pub async fn submit(
    services: &Services,
    body: &Object,
    key: Option<RunId>,
    caller: Caller,
) -> Result<JobReply> {
    let (job, graph) = prepare(services, body, key, caller)?;
    let job_id = job.id.to_string();
    let submitting = services.jobs.submit_with(job, move |db, is_new| {
        Box::pin(async move {
            if is_new {
                graph.insert(db, &job_id).await
            } else {
                Ok(())
            }
        })
    });
    submitting.await
}

pub async fn list(services: &Services, filter: Filter) -> Result<Graphs> {
    Ok(Graphs {
        graphs: table::list(&mut *services.executor.readers.begin().await?, filter).await?,
    })
}

pub async fn get(services: &Services, id: &str) -> Result<OneGraph> {
    Ok(OneGraph {
        graph: table::get(&mut *services.executor.readers.begin().await?, id).await?,
    })
}
