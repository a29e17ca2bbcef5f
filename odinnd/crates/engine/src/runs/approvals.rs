//! Calls that wait for the operator. What will run is sealed on disk, and shown whole to the live caller.

use std::path::PathBuf;
use std::sync::Arc;

use futures_util::Stream;
use odinn_core::clock::Time;
use odinn_core::error::{Error, Result};
use odinn_core::json::{self, Object};
use odinn_core::secrets::PrivateKey;
use odinn_core::store::scan;
use odinn_domains::records::new_id;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::{FromRow, SqliteConnection};

use super::explanation::Shown;
use super::{Executor, Explanation, Request, RunId};
use crate::gate::{Capability, Declaration};

const PATIENCE_SECONDS: i64 = 300;

/// For work that started with nobody watching.
const UNATTENDED_PATIENCE_SECONDS: i64 = 24 * 3600;

const MAX_LISTED: u32 = 500;
/// The code of the error that a parent gets when nobody has answered for its child.
pub const EXPIRED: &str = "APPROVAL_EXPIRED";
pub const DENIED: &str = "APPROVAL_DENIED";

#[derive(Clone, FromRow)]
pub struct ApprovalRow {
    seq: i64,
    pub id: String,
    pub run_id: String,
    /// It was given, and its run is under way.
    pub claimed: bool,
    created_at: Time,
    pub expires_at: Time,
    sealed: String,
}

/// What an approval seals.
#[derive(Serialize, Deserialize)]
pub struct Asked {
    pub request: Request,
    pub explanation: Explanation,
}

#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Approval {
    #[serde(skip)]
    row: ApprovalRow,
    pub id: String,
    r#type: &'static str,
    /// `pending`, or `claimed` while it runs.
    status: &'static str,
    pub tool: String,
    pub run_id: String,
    /// The plan or the run that made the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    parent_run_id: Option<String>,
    /// A grant would let such calls run unasked.
    grantable: bool,
    actor: String,
    pub summary: String,
    /// Why it would fail if it were approved now.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
    created_at: Time,
    /// In milliseconds since the epoch.
    expires_at: i64,
    effect: Effect,
    /// Exactly what will run. A tool that changes files takes no `diff`, and has Odinn's own here under that name.
    pub input: Object,
    pub shown: Shown,
    /// Where it will run.
    pub workspace: String,
}

#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "ApprovalEffect")]
struct Effect {
    version: u8,
    tool: String,
    capability: Option<Capability>,
    summary: &'static str,
    /// Keyed, as 64 hex digits.
    input_digest: String,
    /// `yes` or `uncertain`.
    reversible: &'static str,
    /// `safe` or `unknown`.
    idempotency: &'static str,
    /// What the tool has to add.
    #[serde(flatten)]
    more: Object,
}

impl ApprovalRow {
    /// Its session or its tool is gone, and the commit that removed that has set its time to -1.
    pub fn is_orphaned(&self) -> bool {
        self.expires_at.0 == -1
    }

    pub fn open(&self, key: &PrivateKey) -> Result<Asked> {
        key.unseal_value(&self.id, &self.sealed)
    }
}

impl Approval {
    fn new(row: ApprovalRow, asked: Asked, tool: Option<&Declaration>, key: &PrivateKey) -> Self {
        let Request {
            tool: name,
            mut input,
            caller,
            ..
        } = asked.request;
        let summary = format!("{} asks to {}", caller.actor, asked.explanation.summary);
        let workspace = caller
            .workspace
            .clone()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let shown = Shown::new(&summary, &workspace, &input, &asked.explanation);
        let Explanation {
            warning,
            diff,
            effect: more,
            ..
        } = asked.explanation;
        let input_digest = hex::encode(key.sign("digest", &[json::canonical(&input).as_bytes()]));
        let can_be_undone = diff.is_some();
        input.extend(diff.map(|diff| ("diff".into(), diff.into())));
        let only_reads = tool.is_some_and(|tool| tool.safety.retry_safe);
        Self {
            id: row.id.clone(),
            r#type: "approval.required",
            status: if row.claimed { "claimed" } else { "pending" },
            run_id: row.run_id.clone(),
            grantable: tool.is_some_and(|tool| tool.safety.is_grantable) && caller.heeds_grants(),
            parent_run_id: caller.ancestors.last().cloned(),
            summary,
            shown,
            warning,
            created_at: row.created_at,
            expires_at: row.expires_at.0,
            effect: Effect {
                version: 1,
                tool: name.clone(),
                capability: tool.map(Declaration::main_capability),
                summary: tool.map_or("", |tool| tool.description),
                input_digest,
                reversible: if only_reads || can_be_undone {
                    "yes"
                } else {
                    "uncertain"
                },
                idempotency: if only_reads { "safe" } else { "unknown" },
                more,
            },
            workspace,
            actor: caller.actor,
            tool: name,
            input,
            row,
        }
    }

    pub(super) fn seconds_to_answer(&self) -> i64 {
        (self.expires_at - self.created_at.0) / 1000
    }

    pub(super) fn into_pending(self) -> Error {
        let reply =
            json!({"ok": true, "id": self.run_id, "tool": self.tool, "pendingApproval": self});
        self.pending(reply)
    }

    pub(super) fn pending(&self, reply: serde_json::Value) -> Error {
        Error::pending(format!("{} waits for approval", self.tool), reply).hint(format!(
            "Answer with `odinn approve {0}` or `odinn deny {0}`.",
            self.id
        ))
    }

    pub(super) async fn insert(&self, db: &mut SqliteConnection) -> Result<()> {
        let ApprovalRow {
            id,
            run_id,
            created_at,
            expires_at,
            sealed,
            ..
        } = &self.row;
        let insert = sqlx::query("INSERT INTO approvals VALUES (NULL, ?, ?, false, ?, ?, ?)");
        insert
            .bind(id)
            .bind(run_id)
            .bind(created_at)
            .bind(expires_at)
            .bind(sealed)
            .execute(db)
            .await?;
        Ok(())
    }
}

pub async fn delete(db: &mut SqliteConnection, id: &str) -> Result<()> {
    sqlx::query("DELETE FROM approvals WHERE id = ?")
        .bind(id)
        .execute(db)
        .await?;
    Ok(())
}

/// Deletes the approval that a run waits for or runs on, if there is one.
pub async fn withdraw(db: &mut SqliteConnection, run_id: &str) -> Result<()> {
    sqlx::query("DELETE FROM approvals WHERE run_id = ?")
        .bind(run_id)
        .execute(db)
        .await?;
    Ok(())
}

/// The same, unless its run is under way. Says whether there was one.
pub async fn withdraw_unanswered(db: &mut SqliteConnection, run_id: &str) -> Result<bool> {
    Ok(
        sqlx::query("DELETE FROM approvals WHERE run_id = ? AND NOT claimed")
            .bind(run_id)
            .execute(db)
            .await?
            .rows_affected()
            > 0,
    )
}

/// Nobody can answer any longer for a tool whose name starts so. [`Executor::note_removal`] then ends their runs.
pub async fn orphan(db: &mut SqliteConnection, tools: &str) -> Result<()> {
    let orphan = sqlx::query(
        "UPDATE approvals SET expires_at = -1 WHERE NOT claimed AND EXISTS (
            SELECT 1 FROM runs CROSS JOIN audit_labels label ON label.id = runs.label
            WHERE runs.id = approvals.run_id AND instr(label.tool, ?) = 1)",
    );
    Ok(orphan.bind(tools).execute(db).await.map(drop)?)
}

/// The oldest that can still be answered, as many as fit a batch.
pub async fn unanswered(
    readers: &sqlx::SqlitePool,
    now: Time,
    limit: u32,
) -> Result<Vec<ApprovalRow>> {
    let rows = sqlx::query_as(
        "SELECT * FROM approvals WHERE NOT claimed AND expires_at > ? ORDER BY seq LIMIT ?",
    );
    scan::batch(
        rows.bind(now).bind(limit).fetch(readers),
        |row: &ApprovalRow| row.sealed.len(),
    )
    .await
}

/// One that can still be answered.
pub async fn pending(db: &mut SqliteConnection, id: &str, now: Time) -> Result<ApprovalRow> {
    let row = sqlx::query_as::<_, ApprovalRow>(
        "SELECT * FROM approvals WHERE id = ? AND (claimed OR expires_at > ?)",
    );
    match row.bind(id).bind(now).fetch_optional(db).await? {
        None => Err(Error::not_found("approval", id)
            .hint("It may be used or expired. `odinn approvals` lists the rest.")),
        Some(row) if row.claimed => {
            Err(Error::conflict("this approval is running already").hint("Wait for its run."))
        }
        Some(row) => Ok(row),
    }
}

pub async fn set_claimed(db: &mut SqliteConnection, id: &str, claimed: bool) -> Result<()> {
    sqlx::query("UPDATE approvals SET claimed = ? WHERE id = ?")
        .bind(claimed)
        .bind(id)
        .execute(db)
        .await?;
    Ok(())
}

pub async fn claimed(db: &mut SqliteConnection) -> Result<Vec<ApprovalRow>> {
    Ok(sqlx::query_as("SELECT * FROM approvals WHERE claimed")
        .fetch_all(db)
        .await?)
}

/// The unanswered one that expires first.
pub async fn most_urgent(db: &mut SqliteConnection) -> Result<Option<ApprovalRow>> {
    Ok(
        sqlx::query_as("SELECT * FROM approvals WHERE NOT claimed ORDER BY expires_at LIMIT 1")
            .fetch_optional(db)
            .await?,
    )
}

/// An approval without its input, for reports.
#[derive(Serialize, JsonSchema, FromRow)]
#[serde(rename_all = "camelCase")]
pub struct PendingApproval {
    pub id: String,
    pub run_id: String,
    /// In milliseconds since the epoch.
    expires_at: i64,
}

impl Executor {
    /// The workspace is fixed now, so that the call runs where the operator saw that it would.
    pub(super) fn new_approval(
        &self,
        run_id: RunId,
        mut asked: Asked,
        workspace: PathBuf,
    ) -> Approval {
        let request = &mut asked.request;
        (request.id, request.caller.workspace) = (None, Some(workspace));
        let seconds = if request.caller.schedule.is_some() {
            UNATTENDED_PATIENCE_SECONDS
        } else {
            PATIENCE_SECONDS
        };
        let (id, created_at, key) = (
            new_id("approval"),
            self.clock.now(),
            self.audit.private_key(),
        );
        let (sealed, expires_at) = (
            key.seal_value(&id, &asked),
            Time(created_at.0 + seconds * 1000),
        );
        let row = ApprovalRow {
            seq: 0,
            id,
            run_id: run_id.to_string(),
            claimed: false,
            created_at,
            expires_at,
            sealed,
        };
        let tool = self.registry.declaration(&asked.request.tool);
        Approval::new(row, asked, tool, &key)
    }

    fn show_approval(&self, row: ApprovalRow) -> Result<Approval> {
        let key = self.audit.private_key();
        let asked = row.open(&key)?;
        let tool = self.registry.declaration(&asked.request.tool);
        Ok(Approval::new(row, asked, tool, &key))
    }

    /// For a list, which one damaged row must not spoil. That one fails when it expires.
    pub fn show_if_readable(&self, row: ApprovalRow) -> Option<Approval> {
        self.show_approval(row)
            .inspect_err(|error| tracing::error!("an approval cannot be read: {error}"))
            .ok()
    }

    /// One that can still be answered.
    pub async fn pending_approval(&self, id: &str) -> Result<Approval> {
        self.show_approval(
            pending(&mut *self.readers.acquire().await?, id, self.clock.now()).await?,
        )
    }

    /// A JSON array, oldest first.
    pub fn approvals(self: &Arc<Self>) -> impl Stream<Item = Result<String>> + Send + use<> {
        let executor = self.clone();
        scan::json_array(0, Some(MAX_LISTED), move |after| {
            let executor = executor.clone();
            async move {
                let rows = sqlx::query_as(
                    "SELECT * FROM approvals WHERE seq > ? AND (claimed OR expires_at > ?) ORDER BY seq",
                );
                let rows = rows
                    .bind(after)
                    .bind(executor.clock.now())
                    .fetch(&executor.readers);
                let rows = scan::batch(rows, |row: &ApprovalRow| row.sealed.len()).await?;
                let readable = rows
                    .into_iter()
                    .filter_map(|row| executor.show_if_readable(row));
                Ok(readable
                    .map(|approval| (approval.row.seq, json::to_string(&approval)))
                    .collect())
            }
        })
    }

    /// The oldest 500.
    pub async fn pending_approvals(&self) -> Result<Vec<PendingApproval>> {
        let rows = sqlx::query_as(
            "SELECT id, run_id, expires_at FROM approvals WHERE NOT claimed AND expires_at > ? ORDER BY seq LIMIT ?",
        );
        Ok(rows
            .bind(self.clock.now())
            .bind(MAX_LISTED)
            .fetch_all(&self.readers)
            .await?)
    }
}
