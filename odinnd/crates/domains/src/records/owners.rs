//! The session that a schedule, a chat or a workspace writes to.

use odinn_core::{error::Result, json, text};
use serde_json::json;
use sqlx::SqliteConnection;

use super::sessions;

/// The `source` of what the assistant writes.
pub const SOURCE: &str = "agent";

const TITLE_CHARS: usize = 80;

pub async fn owned_by(db: &mut SqliteConnection, owner: &str) -> Result<Option<String>> {
    let session_id = sqlx::query_scalar("SELECT session_id FROM session_owners WHERE owner = ?");
    Ok(session_id.bind(owner).fetch_optional(db).await?)
}

/// It is made if the owner has none.
pub async fn session_of(
    db: &mut SqliteConnection,
    owner: &str,
    title: &str,
    actor: &str,
) -> Result<String> {
    if let Some(session_id) = owned_by(db, owner).await? {
        return Ok(session_id);
    }
    let session_id = create_session(db, title, actor).await?;
    give(db, owner, &session_id).await.map(|()| session_id)
}

pub async fn give(db: &mut SqliteConnection, owner: &str, session_id: &str) -> Result<()> {
    sqlx::query("REPLACE INTO session_owners (owner, session_id) VALUES (?, ?)")
        .bind(owner)
        .bind(session_id)
        .execute(db)
        .await?;
    Ok(())
}

/// Its title is the start of `words`.
pub async fn create_session(db: &mut SqliteConnection, words: &str, actor: &str) -> Result<String> {
    let title = Vec::from_iter(text::first_chars(words, TITLE_CHARS).split_whitespace()).join(" ");
    let fields = json!({"title": title, "actor": actor, "source": SOURCE});
    let session = sessions::create(db, json::decode_field("session", &fields)?).await?;
    Ok(session.stamp.id)
}
