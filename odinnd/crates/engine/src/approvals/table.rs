//! The calls that wait, in the database. What will run is sealed.

use odinn_core::{
    clock::Time,
    error::{Error, Result},
    secrets::PrivateKey,
    store::scan,
};
use odinn_proto::replies::{Grounds, Origin};
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, SqliteConnection};

use super::Explanation;
use crate::runs::Request;

#[derive(Clone, FromRow)]
pub struct ApprovalRow {
    pub(super) seq: i64,
    pub id: String,
    pub run_id: String,
    /// It was given, and its run is under way.
    pub claimed: bool,
    pub(super) created_at: Time,
    pub expires_at: Time,
    pub(super) sealed: String,
}

/// What an approval seals.
#[derive(Serialize, Deserialize)]
pub struct SealedCall {
    pub request: Request,
    pub explanation: Explanation,
    #[serde(default)]
    pub origin: Origin,
    #[serde(default)]
    pub grounds: Grounds,
}

impl ApprovalRow {
    /// Its session or its tool is gone, and the commit that removed that has set its time to -1.
    pub fn is_orphaned(&self) -> bool {
        self.expires_at.0 == -1
    }

    pub fn open(&self, key: &PrivateKey) -> Result<SealedCall> {
        key.unseal_value(&self.id, &self.sealed)
    }
}

pub(super) async fn insert(db: &mut SqliteConnection, row: &ApprovalRow) -> Result<()> {
    sqlx::query(
        "INSERT INTO approvals (id, run_id, created_at, expires_at, sealed) VALUES (?, ?, ?, ?, ?)",
    )
    .bind(&row.id)
    .bind(&row.run_id)
    .bind(row.created_at)
    .bind(row.expires_at)
    .bind(&row.sealed)
    .execute(db)
    .await?;
    Ok(())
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

/// Nobody can answer any longer for a tool whose name starts so. `Executor::note_removal` then ends
/// their runs.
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
