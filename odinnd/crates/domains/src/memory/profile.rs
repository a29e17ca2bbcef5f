//! The pinned memories, which a model gets with every request.

use odinn_core::{clock::Time, error::Result, json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::SqliteConnection;

use super::{
    filter::Filter,
    record::Memory,
    table::{self, MAX_PROFILE_CHARS, Row},
};
use crate::records::Label;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Profile {
    /// Oldest first.
    pub memories: Vec<Memory>,
    pub characters: usize,
    max_characters: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "PinTarget")]
pub struct Target {
    pub target_id: Label,
}

pub async fn is_empty(db: &mut SqliteConnection) -> Result<bool> {
    let is_empty = sqlx::query_scalar("SELECT NOT EXISTS (SELECT 1 FROM memories WHERE pinned)");
    Ok(is_empty.fetch_one(db).await?)
}

pub async fn read(db: &mut SqliteConnection, filter: Filter) -> Result<Profile> {
    let mut sql = filter.select_from("seq, body", "memories INDEXED BY memories_pinned");
    sql.push(" AND pinned AND +expires_at > ")
        .push_bind(Time::now())
        .push(" ORDER BY seq");
    let rows: Vec<Row> = sql.build_query_as().fetch_all(db).await?;
    let memories = Vec::from_iter(rows.into_iter().map(|row| row.memory));
    Ok(Profile {
        characters: memories.iter().map(Memory::characters).sum(),
        max_characters: MAX_PROFILE_CHARS,
        memories,
    })
}

pub async fn pin(db: &mut SqliteConnection, target: Target) -> Result<Memory> {
    set(db, &target.target_id, true).await
}

pub async fn unpin(db: &mut SqliteConnection, target: Target) -> Result<Memory> {
    set(db, &target.target_id, false).await
}

pub(super) async fn set(db: &mut SqliteConnection, id: &str, pinned: bool) -> Result<Memory> {
    let mut memory = table::get(db, id).await?;
    if pinned && !memory.pinned {
        table::check_room_in_profile(db, &memory).await?;
    }
    memory.pinned = pinned;
    sqlx::query("UPDATE memories SET pinned = ?, body = ? WHERE id = ?")
        .bind(pinned)
        .bind(json::to_string(&memory))
        .bind(id)
        .execute(db)
        .await?;
    Ok(memory)
}
