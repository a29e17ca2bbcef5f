//! Graphs in the database. A trigger ends each along with its job.

use std::path::PathBuf;

use odinn_core::{
    clock::Time,
    error::{Error, Result},
    json::{self, Bounded},
    secrets::PrivateKey,
};
use odinn_engine::gate::Capabilities;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, SqliteConnection, types::Json};

use super::spec::Checked;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, sqlx::Type)]
#[serde(rename_all = "kebab-case")]
#[sqlx(rename_all = "kebab-case")]
#[schemars(rename = "GraphStatus")]
pub enum Status {
    /// Of a graph alone, as is `publishing`. That lasts no time, since results are published in the
    /// commit that ends it.
    Validated,
    Publishing,
    /// Of a node alone, as is `blocked`.
    Queued,
    Blocked,
    Running,
    Completed,
    Failed,
    Cancelled,
    NeedsReview,
}

#[derive(Serialize, JsonSchema, FromRow)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "AgentGraph")]
pub struct Graph {
    pub graph_run_id: String,
    /// Its job's id.
    pub parent_run_id: String,
    pub status: Status,
    #[serde(flatten)]
    #[sqlx(json)]
    pub facts: Facts,
    #[serde(skip)]
    #[sqlx(json)]
    pub authority: Authority,
    created_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    started_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    completed_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error_code: Option<String>,
    /// The job that it was reassigned to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub successor_job_id: Option<String>,
    #[sqlx(skip)]
    pub nodes: Vec<Node>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "GraphFacts")]
pub struct Facts {
    graph_digest: String,
    manifests_digest: String,
    graph_bytes: usize,
    manifests_bytes: usize,
    pub principal_namespace: String,
    pub request_digest: String,
    max_concurrency: usize,
    max_run_ms: usize,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Authority {
    pub capabilities: Capabilities,
    /// `None` for the assigned one.
    pub workspace: Option<PathBuf>,
}

#[derive(Serialize, JsonSchema, FromRow)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "GraphNode")]
pub struct Node {
    pub node_id: String,
    pub status: Status,
    #[serde(flatten)]
    #[sqlx(json)]
    facts: NodeFacts,
    #[serde(skip_serializing_if = "Option::is_none")]
    execution_run_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    audit_ref: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error_code: Option<String>,
    created_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    started_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    settled_at: Option<Time>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct NodeFacts {
    manifest_id: String,
    manifest_digest: String,
    input_ref: String,
    input_digest: String,
    result_ref: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "GraphFilter")]
pub struct Filter {
    status: Option<Status>,
    parent_run_id: Option<String>,
    #[serde(default)]
    limit: Bounded<1, 200, 20>,
}

/// Keyed, since a prompt or an answer may be short enough to guess.
pub fn private_digest(key: &PrivateKey, content: &impl Serialize) -> String {
    hex::encode(key.sign("digest", &[json::canonical(content).as_bytes()]))
}

pub struct NewGraph {
    pub facts: Facts,
    pub authority: Authority,
    nodes: Vec<(String, NodeFacts)>,
}

impl NewGraph {
    pub fn of(
        checked: Checked,
        authority: Authority,
        request_digest: String,
        key: &PrivateKey,
    ) -> Self {
        let Checked {
            principal,
            nodes,
            max_concurrency,
            max_run_ms,
            graph,
            manifests,
        } = checked;
        let node = |node: super::spec::Node| {
            let facts = NodeFacts {
                input_digest: private_digest(key, &node.input),
                manifest_id: node.manifest_id,
                manifest_digest: node.manifest_digest,
                input_ref: node.input_ref,
                result_ref: node.result_ref,
            };
            (node.id, facts)
        };
        let facts = Facts {
            graph_digest: graph.0,
            manifests_digest: manifests.0,
            graph_bytes: graph.1,
            manifests_bytes: manifests.1,
            principal_namespace: principal,
            request_digest,
            max_concurrency,
            max_run_ms,
        };
        Self {
            facts,
            authority,
            nodes: nodes.into_iter().map(node).collect(),
        }
    }

    pub async fn insert(&self, db: &mut SqliteConnection, job_id: &str) -> Result<()> {
        let insert = sqlx::query(
            "INSERT INTO graphs (graph_run_id, parent_run_id, status, facts, authority, created_at)
             VALUES ('graph:' || lower(hex(randomblob(24))), ?1, 'validated', ?2, ?3, ?4)
             ON CONFLICT DO NOTHING RETURNING seq",
        )
        .bind(job_id)
        .bind(Json(&self.facts))
        .bind(Json(&self.authority))
        .bind(Time::now());
        if insert.fetch_optional(&mut *db).await?.is_none() {
            return Err(Error::conflict("an earlier graph had this id").hint("Use a new id."));
        }
        sqlx::query(
            "INSERT INTO graph_nodes (parent_run_id, node_id, status, facts)
             SELECT ?, value ->> 0, 'queued', value ->> 1 FROM json_each(?)",
        )
        .bind(job_id)
        .bind(Json(&self.nodes))
        .execute(db)
        .await?;
        Ok(())
    }
}

async fn with_nodes(db: &mut SqliteConnection, mut graph: Graph) -> Result<Graph> {
    let nodes = sqlx::query_as(
        "SELECT *, 'audit:' || execution_run_id AS audit_ref, ? AS created_at FROM graph_nodes
         WHERE parent_run_id = ?",
    );
    graph.nodes = nodes
        .bind(graph.created_at)
        .bind(&graph.parent_run_id)
        .fetch_all(db)
        .await?;
    Ok(graph)
}

/// By its own id, or its job's.
pub async fn get(db: &mut SqliteConnection, id: &str) -> Result<Graph> {
    let graph = sqlx::query_as(
        "SELECT * FROM graphs WHERE graph_run_id = ?1 OR parent_run_id = ?1 ORDER BY seq",
    )
    .bind(id);
    let absent = || Error::not_found("graph", id).hint("`odinn graph list` lists the graphs.");
    let graph = graph.fetch_optional(&mut *db).await?.ok_or_else(absent)?;
    with_nodes(db, graph).await
}

pub async fn list(
    db: &mut SqliteConnection,
    Filter {
        status,
        parent_run_id,
        limit,
    }: Filter,
) -> Result<Vec<Graph>> {
    let rows = sqlx::query_as(match (&parent_run_id, status) {
        (Some(_), _) => {
            "SELECT * FROM graphs WHERE parent_run_id = ?1 AND (?2 IS NULL OR status = ?2) LIMIT ?3"
        }
        (None, Some(_)) => "SELECT * FROM graphs WHERE status = ?2 ORDER BY seq DESC LIMIT ?3",
        (None, None) => "SELECT * FROM graphs ORDER BY seq DESC LIMIT ?3",
    });
    let mut graphs = Vec::new();
    for graph in rows
        .bind(parent_run_id)
        .bind(status)
        .bind(limit.get() as i64)
        .fetch_all(&mut *db)
        .await?
    {
        graphs.push(with_nodes(db, graph).await?);
    }
    Ok(graphs)
}

/// Gives the graph's id.
pub async fn start(db: &mut SqliteConnection, job_id: String) -> Result<String> {
    sqlx::query_scalar(
        "UPDATE graphs SET status = 'running', started_at = ? WHERE parent_run_id = ?
         AND status = 'validated' RETURNING graph_run_id",
    )
    .bind(Time::now())
    .bind(job_id)
    .fetch_optional(db)
    .await?
    .ok_or_else(super::not_submitted)
}

/// For a live graph that has no job to end it.
pub async fn quarantine(db: &mut SqliteConnection, graph_run_id: &str) -> Result<()> {
    let update = sqlx::query(
        "UPDATE graphs SET status = 'needs-review', error_code = 'GRAPH_PARENT_JOB_MISSING',
         completed_at = ?
         WHERE graph_run_id = ? AND completed_at IS NULL",
    );
    Ok(update
        .bind(Time::now())
        .bind(graph_run_id)
        .execute(db)
        .await
        .map(drop)?)
}

/// One change to one node. A node that has settled takes no more, so a late result is ignored.
#[derive(Clone)]
pub struct Move {
    pub job_id: String,
    pub node_id: String,
    pub status: Status,
    pub run_id: Option<String>,
    pub result_digest: Option<String>,
    pub error_code: Option<&'static str>,
}

impl Move {
    pub async fn make(self, db: &mut SqliteConnection) -> Result<()> {
        let update = sqlx::query(
            "UPDATE graph_nodes SET status = ?3, execution_run_id = ?4, result_digest = ?5,
             error_code = ?6,
                started_at = iif(?3 = 'running', ?7, started_at),
                settled_at = iif(?3 = 'running', NULL, ?7)
             WHERE parent_run_id = ?1 AND node_id = ?2 AND settled_at IS NULL",
        )
        .bind(self.job_id)
        .bind(self.node_id)
        .bind(self.status)
        .bind(self.run_id);
        Ok(update
            .bind(self.result_digest)
            .bind(self.error_code)
            .bind(Time::now())
            .execute(db)
            .await
            .map(drop)?)
    }
}

/// The runs of the nodes that wait for the operator.
pub async fn waiting_runs(db: &mut SqliteConnection) -> Result<Vec<String>> {
    let ids = sqlx::query_scalar(
        "SELECT run_id FROM (SELECT run_id FROM pauses UNION ALL SELECT run_id FROM approvals)
         WHERE run_id IN (SELECT execution_run_id FROM graph_nodes)",
    );
    Ok(ids.fetch_all(db).await?)
}
