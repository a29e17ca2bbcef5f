//! What the learning pass proposes, until the owner takes it or leaves it.

use odinn_core::{
    clock::Time,
    error::{Error, Result},
    json::{self, Nothing},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::{FromRow, SqliteConnection};

use super::{
    profile,
    record::{Origin, Via},
    table::StoredMemory,
    write,
};
use crate::records::{Label, new_id};

pub const SOURCE: &str = "learning";

/// Past this, the oldest make way.
const MAX_WAITING: u32 = 100;

#[derive(Serialize, JsonSchema, FromRow)]
#[serde(rename_all = "camelCase")]
pub struct Suggestion {
    id: String,
    at: Time,
    text: String,
    /// The id of the memory that it would correct.
    #[serde(skip_serializing_if = "Option::is_none")]
    replaces: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[sqlx(default)]
    replaces_text: Option<String>,
    session_id: String,
    /// Of the learning pass.
    run_id: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Suggestions {
    /// Oldest first.
    pub suggestions: Vec<Suggestion>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Acceptance {
    id: Label,
    #[serde(default)]
    pinned: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Dismissal {
    id: Label,
}

impl Suggestion {
    pub fn new(text: String, replaces: Option<String>, session_id: &str, run_id: &str) -> Self {
        Self {
            id: new_id("sug"),
            at: Time::now(),
            text,
            replaces,
            replaces_text: None,
            session_id: session_id.into(),
            run_id: run_id.into(),
        }
    }

    /// False if the same waits already.
    pub async fn propose(self, db: &mut SqliteConnection) -> Result<bool> {
        let added = sqlx::query(
            "DELETE FROM memory_suggestions WHERE rowid <= (SELECT max(rowid) - ?7 FROM memory_suggestions);
             INSERT INTO memory_suggestions SELECT ?1, ?2, ?3, ?4, ?5, ?6
             WHERE lower(?3) NOT IN (SELECT lower(text) FROM memory_suggestions) RETURNING id",
        ).bind(self.id).bind(self.at).bind(self.text).bind(self.replaces).bind(self.session_id).bind(self.run_id).bind(MAX_WAITING);
        Ok(!added.fetch_all(db).await?.is_empty())
    }

    pub async fn store(self, db: &mut SqliteConnection, authority: &str) -> Result<StoredMemory> {
        let origin = Origin {
            via: Via::Learning,
            run_id: self.run_id,
            session_id: Some(self.session_id),
        };
        let fields = json!({"targetId": self.replaces, "text": self.text, "kind": "preference", "source": SOURCE, "authority": authority});
        match self.replaces {
            Some(_) => write::correct(db, json::decode_field("suggestion", &fields)?, origin).await,
            None => write::remember(db, json::decode_field("suggestion", &fields)?, origin).await,
        }
    }
}

pub async fn list(db: &mut SqliteConnection, _: Nothing) -> Result<Suggestions> {
    let all = sqlx::query_as(
        "SELECT waiting.*, body ->> 'text' AS replaces_text FROM memory_suggestions waiting
         LEFT JOIN memories ON memories.id = replaces ORDER BY waiting.rowid",
    );
    Ok(Suggestions {
        suggestions: all.fetch_all(db).await?,
    })
}

pub async fn accept(
    db: &mut SqliteConnection,
    Acceptance { id, pinned }: Acceptance,
) -> Result<StoredMemory> {
    let mut stored = take(db, &id).await?.store(db, "user-reviewed").await?;
    if pinned {
        stored.memory = profile::set(db, &stored.memory.id, true).await?;
    }
    Ok(stored)
}

pub async fn dismiss(db: &mut SqliteConnection, dismissal: Dismissal) -> Result<Dismissal> {
    take(db, &dismissal.id).await?;
    // So that a scrub is owed.
    sqlx::query("UPDATE deletions SET count = count + 1")
        .execute(db)
        .await?;
    Ok(dismissal)
}

async fn take(db: &mut SqliteConnection, id: &str) -> Result<Suggestion> {
    let taken = sqlx::query_as("DELETE FROM memory_suggestions WHERE id = ? RETURNING *");
    let gone = || {
        Error::not_found("suggestion", id).hint("`odinn memory suggestions` lists those that wait.")
    };
    taken.bind(id).fetch_optional(db).await?.ok_or_else(gone)
}
