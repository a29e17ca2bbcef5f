//! Memories in and out of the database.

use std::collections::HashMap;

use futures_util::stream::BoxStream;
use odinn_core::{
    clock::Time,
    digest,
    error::{Error, Result},
    json,
    text::words,
};
use schemars::JsonSchema;
use serde::Serialize;
use sqlx::{FromRow, Row as _, SqliteConnection, sqlite::SqliteRow};

use super::record::{Memory, caseless};

/// A row of `memory_words` is numbered `seq * LENGTHS + length`.
pub const LENGTHS: usize = 1024;

/// For all pinned memories together: about a thousand tokens of English.
pub const MAX_PROFILE_CHARS: usize = 4000;

pub struct Row {
    pub seq: i64,
    pub memory: Memory,
}

impl Row {
    /// Its position and rough size, for paging.
    pub fn measure(&self) -> (i64, usize) {
        (self.seq, self.memory.text.len())
    }
}

impl FromRow<'_, SqliteRow> for Row {
    fn from_row(row: &SqliteRow) -> sqlx::Result<Self> {
        let memory = serde_json::from_str(row.try_get("body")?)
            .map_err(|error| sqlx::Error::Decode(error.into()))?;
        Ok(Self {
            seq: row.try_get("seq")?,
            memory,
        })
    }
}

/// Of those that are still there.
pub async fn texts_by_id(
    db: &mut SqliteConnection,
    ids: &[&String],
) -> Result<HashMap<String, String>> {
    let texts = sqlx::query_as(
        "SELECT id, body ->> 'text' FROM memories WHERE id IN (SELECT value FROM json_each(?))
         AND expires_at > ?",
    );
    Ok(texts
        .bind(json::to_string(&ids))
        .bind(Time::now())
        .fetch_all(db)
        .await?
        .into_iter()
        .collect())
}

#[derive(Serialize, JsonSchema)]
pub struct StoredMemory {
    #[serde(flatten)]
    pub memory: Memory,
    /// This one was there already, and nothing was stored.
    #[serde(skip_serializing_if = "json::is_false")]
    pub duplicate: bool,
}

/// A memory with all that is indexed about it.
pub struct Indexed {
    pub memory: Memory,
    terms: String,
    length: usize,
    likeness: i64,
}

impl Memory {
    /// The terms by which it is found.
    pub fn terms(&self) -> Vec<String> {
        let own_summary = (!self.text.starts_with(&self.summary)).then_some(&self.summary);
        // Else every question with "project" in it would find all that was stored with the
        // defaults.
        let filed_under = [&self.namespace, &self.subject]
            .into_iter()
            .filter(|name| !["project/general", "general"].contains(&name.as_str()));
        let fields = filed_under
            .chain([&self.text])
            .chain(own_summary)
            .chain(&self.tags.0);
        fields.flat_map(|field| words::terms(field)).collect()
    }

    /// Equal for duplicates.
    fn identity(&self) -> String {
        let texts = [&self.subject, &self.namespace, &self.text].map(|text| caseless(text));
        json::to_string(&(self.kind, self.tier, self.scope.key(), texts))
    }

    pub fn indexed(self) -> Indexed {
        let terms = self.terms();
        let likeness = digest::short(self.identity());
        Indexed {
            length: terms.len().min(LENGTHS - 1),
            terms: terms.join(" "),
            likeness,
            memory: self,
        }
    }
}

/// Terms on their way into the index. FTS5 writes a segment for each statement, so many go in one.
#[derive(Default)]
pub struct Unindexed(Vec<(i64, String)>);

impl Unindexed {
    pub async fn flush(&mut self, db: &mut SqliteConnection) -> Result<()> {
        sqlx::query(
            "INSERT INTO memory_words (rowid, terms) SELECT value ->> 0, value ->> 1
             FROM jsonb_each(?)",
        )
        .bind(json::to_string(&std::mem::take(&mut self.0)))
        .execute(db)
        .await?;
        Ok(())
    }
}

/// Stores it, unless an active memory says the same.
pub async fn insert(db: &mut SqliteConnection, memory: Memory) -> Result<StoredMemory> {
    let mut unindexed = Unindexed::default();
    let stored = insert_one_of_many(db, memory.indexed(), &mut unindexed).await?;
    unindexed.flush(db).await.map(|()| stored)
}

pub async fn insert_one_of_many(
    db: &mut SqliteConnection,
    indexed: Indexed,
    unindexed: &mut Unindexed,
) -> Result<StoredMemory> {
    let Indexed {
        memory,
        terms,
        length,
        likeness,
    } = indexed;
    let alike = sqlx::query_as::<_, Row>(
        "SELECT seq, body FROM memories WHERE likeness = ? AND +expires_at > ?",
    )
    .bind(likeness)
    .bind(Time::now())
    .fetch_all(&mut *db)
    .await?;
    if let Some(same) = alike
        .into_iter()
        .find(|row| row.memory.identity() == memory.identity())
    {
        return Ok(StoredMemory {
            memory: same.memory,
            duplicate: true,
        });
    }
    if memory.pinned {
        check_room_in_profile(db, &memory).await?;
    }
    let insert = sqlx::query("INSERT INTO memories (id, scope, kind, namespace, subject, tier, at, expires_at, likeness, length, pinned, body)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")
    .bind(&memory.id)
    .bind(memory.scope.key())
    .bind(memory.kind)
    .bind(&memory.namespace)
    .bind(caseless(&memory.subject))
    .bind(memory.tier)
    .bind(memory.at)
    .bind(memory.expires_at.unwrap_or(Time::NEVER))
    .bind(likeness)
    .bind(length as i64).bind(memory.pinned);
    match insert.bind(json::to_string(&memory)).execute(db).await {
        Err(sqlx::Error::Database(error)) if error.is_unique_violation() => {
            Err(Error::conflict("another memory has this id")
                .about(memory.id)
                .hint("Leave the id out to get a new one."))
        }
        inserted => {
            unindexed.0.push((
                inserted?.last_insert_rowid() * LENGTHS as i64 + length as i64,
                terms,
            ));
            Ok(StoredMemory {
                memory,
                duplicate: false,
            })
        }
    }
}

pub async fn check_room_in_profile(db: &mut SqliteConnection, memory: &Memory) -> Result<()> {
    let pinned = sqlx::query_as::<_, Row>(
        "SELECT seq, body FROM memories INDEXED BY memories_pinned WHERE pinned AND +expires_at > ?",
    );
    let pinned = pinned.bind(Time::now()).fetch_all(db).await?;
    let taken = pinned.iter().map(|row| row.memory.characters()).sum();
    let left = MAX_PROFILE_CHARS.saturating_sub(taken);
    let needed = memory.characters();
    if needed > left {
        let cause = format!(
            "the profile is full: this has {needed} characters, and {left} of {MAX_PROFILE_CHARS} are left"
        );
        return Err(Error::conflict(cause)
            .hint("Shorten it, or unpin one of those that `odinn memory profile` lists."));
    }
    Ok(())
}

pub async fn get(db: &mut SqliteConnection, id: &str) -> Result<Memory> {
    let row =
        sqlx::query_as::<_, Row>("SELECT seq, body FROM memories WHERE id = ? AND expires_at > ?")
            .bind(id)
            .bind(Time::now())
            .fetch_optional(db)
            .await?;
    row.map(|row| row.memory).ok_or_else(|| {
        Error::not_found("memory", id).hint(
            "It may be forgotten, corrected or expired. `odinn memory search` lists the rest.",
        )
    })
}

/// Those of `seqs` that exist, in that order.
pub fn in_order<'c>(
    db: &'c mut SqliteConnection,
    seqs: &[i64],
) -> BoxStream<'c, sqlx::Result<Row>> {
    sqlx::query_as(
        "SELECT seq, body FROM json_each(?) wanted CROSS JOIN memories ON seq = wanted.value",
    )
    .bind(json::to_string(&seqs))
    .fetch(db)
}

/// Takes an active memory out. A trigger deletes its terms and its vector.
pub async fn remove(db: &mut SqliteConnection, id: &str) -> Result<Memory> {
    let memory = get(db, id).await?;
    sqlx::query("DELETE FROM memories WHERE id = ?")
        .bind(id)
        .execute(db)
        .await?;
    Ok(memory)
}
