//! Remembering, correcting and forgetting.

use odinn_core::{clock::Time, error::Result, json::Text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::SqliteConnection;

use super::{
    profile,
    record::{Kind, NewMemory, Origin},
    table::{self, StoredMemory},
};
use crate::records::{Label, Prose, ShortText, Stamp, Tags};

pub async fn remember(
    db: &mut SqliteConnection,
    new: NewMemory,
    origin: Origin,
) -> Result<StoredMemory> {
    let mut memory = new.finish()?;
    memory.origin = Some(origin);
    memory.scope.confirm(db).await?;
    let is_pinned = memory.pinned;
    let mut stored = table::insert(db, memory).await?;
    if is_pinned && stored.duplicate {
        stored.memory = profile::set(db, &stored.memory.id, true).await?;
    }
    Ok(stored)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Correction {
    target_id: Label,
    text: Prose,
    reason: Option<ShortText>,
    /// `user-correction` by default.
    authority: Option<Label>,
    /// The target's by default.
    tags: Option<Tags<32>>,
    /// The target's by default.
    confidence: Option<f64>,
    source: Option<Label>,
}

/// Nothing can read a superseded memory, or forget it, so it is deleted here.
pub async fn correct(
    db: &mut SqliteConnection,
    input: Correction,
    origin: Origin,
) -> Result<StoredMemory> {
    let target = table::remove(db, &input.target_id).await?;
    let tags = input.tags.unwrap_or(target.tags);
    let confidence = input.confidence.or(Some(target.confidence));
    let new = NewMemory {
        text: input.text,
        kind: Kind::Correction,
        tags,
        confidence,
        source: input.source,
        ..NewMemory::default()
    };
    let mut memory = new.finish()?;
    memory.subject = target.subject;
    memory.namespace = target.namespace;
    memory.scope = target.scope;
    memory.expires_at = target.expires_at;
    memory.pinned = target.pinned;
    memory.safe_to_act = target.safe_to_act;
    memory.avoid = target.avoid;
    memory.origin = Some(origin);
    memory.authority = Text::or(input.authority, "user-correction");
    memory.supersedes = Some(target.id);
    memory.reason = Some(Text::or(input.reason, "correction"));
    table::insert(db, memory).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Forget {
    target_id: Label,
    reason: Option<ShortText>,
    source: Option<Label>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Forgotten {
    #[serde(flatten)]
    stamp: Stamp,
    target_id: Label,
    status: &'static str,
    reason: String,
    forgotten: bool,
    memory: Trace,
}

#[derive(Serialize, JsonSchema)]
struct Trace {
    id: String,
    subject: String,
}

pub async fn forget(
    db: &mut SqliteConnection,
    Forget {
        target_id,
        reason,
        source,
    }: Forget,
) -> Result<Forgotten> {
    let target = table::remove(db, &target_id).await?;
    // An expired memory cannot be named, so this is the only way for one to go. It may say the same
    // as the target.
    sqlx::query("DELETE FROM memories WHERE expires_at <= ?")
        .bind(Time::now())
        .execute(db)
        .await?;
    Ok(Forgotten {
        stamp: Stamp::change("memory.deactivation", source),
        target_id,
        status: "inactive",
        reason: Text::or(reason, "forgotten by user"),
        forgotten: true,
        memory: Trace {
            id: target.id,
            subject: target.subject,
        },
    })
}
