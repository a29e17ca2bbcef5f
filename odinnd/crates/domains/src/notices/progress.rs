//! How far each target has come through the notices.

use odinn_core::{audit::Audit, error::Result, json};
use schemars::JsonSchema;
use serde::Serialize;
use sqlx::{FromRow, SqliteConnection, SqlitePool};

use super::config::Targets;

/// After so many failures in a row, the owner is told of them.
pub const REPORTED_FAILURES: u32 = 3;

#[derive(Default, Serialize, JsonSchema, FromRow)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "TargetProgress")]
pub struct Progress {
    pub name: String,
    /// How many notices it has yet to be offered.
    pub waiting: u32,
    /// In a row.
    pub failures: u32,
    pub last_error: Option<String>,
}

/// By name.
pub async fn all(readers: &SqlitePool) -> Result<Vec<Progress>> {
    let rows = sqlx::query_as(
        "SELECT *, (SELECT count(*) FROM notices WHERE seq > sent_seq) AS waiting
         FROM notice_targets ORDER BY name",
    );
    Ok(rows.fetch_all(readers).await?)
}

pub async fn failing(readers: &SqlitePool) -> Result<Vec<Progress>> {
    let mut targets = all(readers).await?;
    targets.retain(|target| target.failures >= REPORTED_FAILURES);
    Ok(targets)
}

/// The last notice that the target is done with, if there is a later one.
pub async fn place_before_news(readers: &SqlitePool, name: &str) -> Result<Option<i64>> {
    let place = sqlx::query_scalar(
        "SELECT sent_seq FROM notice_targets
         WHERE name = ? AND sent_seq < (SELECT max(seq) FROM notices)",
    );
    Ok(place.bind(name).fetch_optional(readers).await?)
}

/// For a restored backup, whose notices may have been sent since.
pub async fn pass_over_all(db: &mut SqliteConnection) -> Result<()> {
    sqlx::query("DELETE FROM notice_targets")
        .execute(db)
        .await?;
    Ok(())
}

/// Has a new target start with the next notice, and forgets those that are gone.
pub async fn keep_for(targets: &Targets, readers: &SqlitePool, audit: &Audit) -> Result<()> {
    let kept = all(readers).await?;
    if kept.iter().map(|target| &target.name).eq(targets.0.keys()) {
        return Ok(());
    }
    let names = json::to_string(&Vec::from_iter(targets.0.keys()));
    let keeping = audit.change(|db| {
        Box::pin(async move {
            sqlx::query(
                "DELETE FROM notice_targets WHERE name NOT IN (SELECT value FROM json_each(?1));
                 INSERT OR IGNORE INTO notice_targets (name, sent_seq)
                 SELECT value, (SELECT coalesce(max(seq), 0) FROM notices) FROM json_each(?1)",
            )
            .bind(names)
            .execute(db)
            .await?;
            Ok(())
        })
    });
    keeping.await
}

pub async fn move_past(db: &mut SqliteConnection, name: &str, seq: i64) -> Result<()> {
    sqlx::query("UPDATE notice_targets SET sent_seq = max(sent_seq, ?) WHERE name = ?")
        .bind(seq)
        .bind(name)
        .execute(db)
        .await?;
    Ok(())
}

/// Without a `failure`, the try has succeeded.
pub async fn note_try(db: &mut SqliteConnection, name: &str, failure: Option<&str>) -> Result<()> {
    sqlx::query(
        "UPDATE notice_targets SET failures = iif(?1 IS NULL, 0, failures + 1), last_error = ?1
         WHERE name = ?2",
    )
    .bind(failure)
    .bind(name)
    .execute(db)
    .await?;
    Ok(())
}
