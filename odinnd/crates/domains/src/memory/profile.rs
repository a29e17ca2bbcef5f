//! The pinned memories, which a model gets with every request.

use odinn_core::{
    clock::Time,
    error::{Error, Result},
    json,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::SqliteConnection;

use super::{
    filter::Filter,
    record::Memory,
    table::{self, Row},
};
use crate::records::Label;

/// For all of them together: about a thousand tokens of English.
const MAX_CHARS: usize = 4000;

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

impl Memory {
    /// As a model is shown it in the profile.
    pub fn with_warnings(&self) -> String {
        let warnings = [("Safe to do", &self.safe_to_act), ("Avoid", &self.avoid)];
        let stated = warnings.into_iter().filter(|(_, words)| !words.is_empty());
        stated.fold(self.text.clone(), |text, (label, words)| {
            format!("{text} ({label}: {words})")
        })
    }

    fn characters(&self) -> usize {
        self.with_warnings().chars().count()
    }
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
        max_characters: MAX_CHARS,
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
        check_room(db, &memory).await?;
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

pub(super) async fn check_room(db: &mut SqliteConnection, memory: &Memory) -> Result<()> {
    let left = MAX_CHARS.saturating_sub(read(db, Filter::default()).await?.characters);
    let needed = memory.characters();
    if needed > left {
        let cause = format!(
            "the profile is full: this has {needed} characters, and {left} of {MAX_CHARS} are left"
        );
        return Err(Error::conflict(cause)
            .hint("Shorten it, or unpin one of those that `odinn memory profile` lists."));
    }
    Ok(())
}
