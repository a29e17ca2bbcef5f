//! What the operator can do to a graph. Each act is on the record before it begins, and again once
//! it has ended.

use std::sync::Arc;

use odinn_core::{
    audit::{Event, EventType},
    error::{Error, Kind, Result},
    json::{self, Object},
};
use odinn_engine::{
    jobs::{self, JobReply},
    runs::{Bounds, Caller, Request, RunId, TaskResult},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::SqliteConnection;

use super::{
    get, prepare,
    table::{self, Graph, NewGraph, Status},
};
use crate::services::Services;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "CancelledGraph")]
pub struct Cancelled {
    #[serde(flatten)]
    job: JobReply,
    graph: Graph,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reassignment {
    id: String,
    expected_request_digest: String,
    /// A whole graph job, with a new id.
    replacement: Object,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reassigned {
    #[serde(flatten)]
    pub job: JobReply,
    reassigned_from: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "GraphCheckpoint")]
pub struct NodeCheckpoint {
    id: String,
    run_id: RunId,
    node_id: String,
    expected_result_digest: String,
    /// `workspace.mutate` or `workspace.patch`. The other fields are its input.
    tool: String,
    #[serde(flatten)]
    input: Object,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Checkpointed {
    ok: bool,
    graph_run_id: String,
    node_id: String,
    result: TaskResult,
}

/// It goes on to its outcome even if the caller stops waiting.
async fn recorded<T: Send + 'static>(
    services: &Arc<Services>,
    actor: &'static str,
    [intent, outcome]: [EventType; 2],
    mut data: Value,
    act: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let audit = services.audit.clone();
    let acting = async move {
        audit
            .record(vec![Event::standalone(intent, actor, &data)])
            .await?;
        let acted = act.await;
        data["ok"] = acted.is_ok().into();
        let event = Event::standalone(outcome, actor, &data);
        let event = match &acted {
            Err(error) if error.kind == Kind::Pending => event.saying(error.message.clone()),
            Err(error) => event.denying().saying(error.message.clone()),
            Ok(_) => event,
        };
        audit.record(vec![event]).await.and(acted)
    };
    services.executor.detach(acting).await
}

pub async fn cancel(services: &Arc<Services>, actor: &'static str, id: &str) -> Result<Cancelled> {
    let Graph {
        graph_run_id: id,
        parent_run_id: job_id,
        ..
    } = get(services, id).await?.graph;
    let data = json!({"graphRunId": id, "jobId": job_id});
    let own = services.clone();
    let cancelling = async move {
        if own.jobs.find(&job_id).await?.is_none() {
            let quarantining = own.audit.change(|db| {
                Box::pin(async move {
                    table::quarantine(db, &id)
                        .await
                        .and(table::get(db, &id).await)
                })
            });
            let cause = "the graph's job is gone";
            let graph = quarantining.await?;
            return Err(Error::conflict(cause)
                .replying(json!({"ok": false, "error": cause, "graph": graph})));
        }
        own.jobs.cancel(job_id.clone()).await?;
        let job = own.jobs.wait_until(&job_id, |_| false).await?.into();
        Ok(Cancelled {
            job,
            graph: get(&own, &id).await?.graph,
        })
    };
    recorded(
        services,
        actor,
        [EventType::GraphCancelRequested, EventType::GraphCancelled],
        data,
        cancelling,
    )
    .await
}

pub async fn reassign(
    services: &Arc<Services>,
    actor: &'static str,
    Reassignment {
        id,
        expected_request_digest,
        replacement,
    }: Reassignment,
    key: Option<RunId>,
) -> Result<Reassigned> {
    let old = get(services, &id).await?.graph;
    let has_id = key.is_some() || replacement.get("id").is_some_and(|id| !id.is_null());
    let caller = Caller {
        workspace: old.authority.workspace.clone(),
        ..Caller::named(actor)
    };
    let (job, new) =
        prepare(services, &replacement, key, caller).map_err(|error| error.under("replacement"))?;
    let id = old.graph_run_id.clone();
    let job_id = job.id.to_string();
    if !has_id || job_id == old.parent_run_id {
        return Err(Error::invalid_field(
            "replacement.id",
            "it needs a new one, here or as Idempotency-Key",
        ));
    }
    let data = json!({"graphRunId": id, "successorJobId": job_id});
    let jobs = services.jobs.clone();
    let reassigning = async move {
        let forbidden =
            |why: String| Error::new(Kind::Forbidden, why).hint("Submit it as a graph of its own.");
        let wider = new
            .authority
            .capabilities
            .within(&old.authority.capabilities);
        wider.map_err(|more| forbidden(format!("the first graph did not hold {more}")))?;
        if new.facts.principal_namespace != old.facts.principal_namespace {
            return Err(forbidden("the replacement names another principal".into()));
        }
        // In the commit that stores the job, so that of several at once exactly one wins.
        let submitting = jobs.submit_with(job, move |db, is_new| {
            Box::pin(async move {
                let old = table::get(db, &old.graph_run_id).await?;
                succeed(db, &old, &expected_request_digest, new, &job_id, is_new).await
            })
        });
        Ok(Reassigned {
            job: submitting.await?,
            reassigned_from: id,
        })
    };
    recorded(
        services,
        actor,
        [
            EventType::GraphReassignRequested,
            EventType::GraphReassigned,
        ],
        data,
        reassigning,
    )
    .await
}

/// Makes `new` the successor of `old`. `is_new` is false if its job was there before.
async fn succeed(
    db: &mut SqliteConnection,
    old: &Graph,
    expected_request_digest: &str,
    new: NewGraph,
    job_id: &str,
    is_new: bool,
) -> Result<()> {
    let has_ended = jobs::table::find(db, &old.parent_run_id)
        .await?
        .is_some_and(|job| job.status.is_final());
    let conflict = match &old.successor_job_id {
        _ if old.facts.request_digest != expected_request_digest => {
            "that is not the graph's request digest"
        }
        Some(successor) if successor == job_id && !is_new => return Ok(()),
        Some(_) => "the graph has another successor",
        None if !matches!(
            old.status,
            Status::Failed | Status::Cancelled | Status::NeedsReview
        ) =>
        {
            "only a graph that failed, was cancelled or needs review can be reassigned"
        }
        None if !has_ended => "the graph's job is still live, or is gone",
        None if !is_new => "the replacement's id belongs to another job",
        None => {
            sqlx::query("UPDATE graphs SET successor_job_id = ? WHERE graph_run_id = ?")
                .bind(job_id)
                .bind(&old.graph_run_id)
                .execute(&mut *db)
                .await?;
            return new.insert(db, job_id).await;
        }
    };
    Err(Error::conflict(conflict))
}

pub async fn checkpoint(
    services: &Arc<Services>,
    actor: &'static str,
    asked: NodeCheckpoint,
) -> Result<Checkpointed> {
    let NodeCheckpoint {
        id,
        run_id,
        node_id,
        expected_result_digest,
        tool,
        input,
    } = asked;
    super::SWITCH.require(super::TOOL, &services.config.settings())?;
    if !["workspace.mutate", "workspace.patch"].contains(&&*tool) {
        return Err(Error::invalid_field(
            "tool",
            "expected workspace.mutate or workspace.patch",
        ));
    }
    let Graph {
        graph_run_id,
        status,
        authority,
        nodes,
        ..
    } = get(services, &id).await?.graph;
    let node = nodes
        .into_iter()
        .find(|node| node.node_id == node_id)
        .ok_or_else(|| Error::not_found("node", &node_id))?;
    let data = json!({
        "graphRunId": graph_run_id,
        "nodeId": node_id,
        "resultDigest": node.result_digest,
        "tool": tool,
        "changeRunId": run_id,
    });
    let executor = services.executor.clone();
    let changing = async move {
        if (status, node.status) != (Status::Completed, Status::Completed) {
            return Err(Error::conflict(format!(
                "the graph is {}, not completed",
                json::word(&status)
            )));
        }
        if node.result_digest != Some(expected_result_digest) {
            return Err(Error::conflict(
                "that is not the digest of the node's result",
            ));
        }
        let needed = executor.registry.get(&tool)?.declaration.capabilities();
        if needed.within(&authority.capabilities).is_err() {
            return Err(Error::new(
                Kind::Forbidden,
                format!("the graph's parentCapabilities lack {tool}"),
            ));
        }
        let bounds = Bounds {
            capabilities: Some(authority.capabilities),
            cannot_wait: false,
        };
        let caller = Caller {
            workspace: authority.workspace,
            bounds,
            ..Caller::named(actor)
        };
        let request = Request {
            id: Some(run_id),
            ..Request::new(&tool, input, caller)
        };
        let result = executor.run(request).await?;
        Ok(Checkpointed {
            ok: true,
            graph_run_id,
            node_id,
            result,
        })
    };
    recorded(
        services,
        actor,
        [
            EventType::GraphCheckpointRequested,
            EventType::GraphCheckpointed,
        ],
        data,
        changing,
    )
    .await
}
