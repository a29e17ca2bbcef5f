//! Candidates in the database.

use odinn_core::error::{Error, Result};
use odinn_domains::files::{changes::copy::RecordedBaseline, workspace};
use odinn_engine::runs::Call;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, SqliteConnection, types::Json};

use super::Alternative;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema, sqlx::Type)]
#[serde(rename_all = "kebab-case")]
#[sqlx(rename_all = "kebab-case")]
#[schemars(rename = "CandidateStatus")]
pub enum Status {
    Created,
    /// It stays so if the daemon died meanwhile.
    Running,
    Verified,
    CompletedUnverified,
    Failed,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "AssertionTally")]
pub struct Tally {
    pub status: String,
    pub count: usize,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Candidate {
    pub run_id: String,
    pub status: Status,
    pub plan: Alternative,
    pub workspace_root: std::path::PathBuf,
    pub proof: Vec<Tally>,
}

#[derive(FromRow)]
struct Row {
    run_id: String,
    status: Status,
    proof: Json<Vec<Tally>>,
    plan: String,
}

/// Relative to the workspace.
pub fn copy_of(group_id: &str, plan: &Alternative) -> String {
    format!(".odinn-worktrees/{group_id}/{}", plan.id)
}

/// A group is known only in the workspace that it was made in.
pub async fn group(call: &Call, id: &str) -> Result<Vec<Candidate>> {
    let root = workspace::real_folder(&call.site.root)?;
    let rows = sqlx::query_as::<_, Row>(
        "SELECT run_id, status, proof, plan FROM candidates WHERE group_id = ? AND workspace = ?
         ORDER BY rowid",
    )
    .bind(id)
    .bind(root.to_string_lossy())
    .fetch_all(&call.executor.readers)
    .await?;
    if rows.is_empty() {
        return Err(Error::not_found("group", id).hint("Ask in the workspace that it was made in."));
    }
    let open = |Row {
                    run_id,
                    status,
                    proof,
                    plan,
                }| {
        let plan = call.key.unseal_value(&run_id, &plan)?;
        Ok(Candidate {
            workspace_root: root.join(copy_of(id, &plan)),
            run_id,
            status,
            plan,
            proof: proof.0,
        })
    };
    rows.into_iter().map(open).collect()
}

pub async fn baseline(call: &Call, run_id: &str) -> Result<RecordedBaseline> {
    let baseline = sqlx::query_scalar::<_, Json<RecordedBaseline>>(
        "SELECT baseline FROM candidates WHERE run_id = ?",
    )
    .bind(run_id);
    Ok(baseline.fetch_one(&call.executor.readers).await?.0)
}

/// Fails unless it is the first to.
pub async fn start(db: &mut SqliteConnection, group_id: String) -> Result<()> {
    let start = sqlx::query(
        "UPDATE candidates SET status = 'running' WHERE group_id = ? AND status = 'created'",
    );
    match start.bind(group_id).execute(db).await?.rows_affected() {
        0 => Err(Error::conflict("the group has been executed")
            .hint("See `odinn counterfactual compare`.")),
        _ => Ok(()),
    }
}

pub async fn settle(
    db: &mut SqliteConnection,
    run_id: String,
    status: Status,
    proof: Vec<Tally>,
) -> Result<()> {
    let settle = sqlx::query("UPDATE candidates SET status = ?, proof = ? WHERE run_id = ?");
    Ok(settle
        .bind(status)
        .bind(Json(proof))
        .bind(run_id)
        .execute(db)
        .await
        .map(drop)?)
}
