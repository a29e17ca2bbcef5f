//! The owner's messages that wait for the learning pass.

use odinn_core::{clock::Time, error::Result, json};
use sqlx::{SqliteConnection, SqlitePool};

/// A pass reads no more than so many, and leaves the rest to the next.
const MAX_MESSAGES: u32 = 20;

/// What one pass reads of one chat.
pub struct Lesson {
    pub session_id: String,
    /// The one that answered there last, so that no other provider is sent the chat.
    pub model: Option<String>,
    /// With their numbers.
    pub messages: Vec<(i64, String)>,
}

pub async fn add(
    db: &mut SqliteConnection,
    session_id: &str,
    message_seq: i64,
    due_at: Time,
) -> Result<()> {
    sqlx::query("REPLACE INTO unlearned VALUES (?, ?, ?)")
        .bind(message_seq)
        .bind(session_id)
        .bind(due_at)
        .execute(db)
        .await?;
    Ok(())
}

/// Each chat with such messages, and when it will have been quiet for long enough. Soonest first.
pub async fn waiting(readers: &SqlitePool) -> Result<Vec<(String, Time)>> {
    let chats =
        sqlx::query_as("SELECT session_id, max(due_at) FROM unlearned GROUP BY 1 ORDER BY 2");
    Ok(chats.fetch_all(readers).await?)
}

pub async fn postpone(db: &mut SqliteConnection, session_id: &str, until: Time) -> Result<()> {
    sqlx::query("UPDATE unlearned SET due_at = ? WHERE session_id = ?")
        .bind(until)
        .bind(session_id)
        .execute(db)
        .await?;
    Ok(())
}

impl Lesson {
    pub async fn of(readers: &SqlitePool, session_id: String) -> Result<Self> {
        let messages = sqlx::query_as(
            "SELECT seq, content FROM unlearned CROSS JOIN messages ON seq = message_seq
             WHERE session_id = ? ORDER BY seq LIMIT ?",
        )
        .bind(&session_id)
        .bind(MAX_MESSAGES);
        let model = sqlx::query_scalar(
            "SELECT provider || ':' || model FROM sessions CROSS JOIN messages ON session_seq = sessions.seq
             WHERE sessions.id = ? AND provider || model IS NOT NULL ORDER BY messages.seq DESC LIMIT 1",
        ).bind(&session_id);
        Ok(Self {
            messages: messages.fetch_all(readers).await?,
            model: model.fetch_optional(readers).await?,
            session_id,
        })
    }

    /// False if its chat has been deleted meanwhile, or another pass has been faster.
    pub async fn finish(&self, db: &mut SqliteConnection) -> Result<bool> {
        let seqs = Vec::from_iter(self.messages.iter().map(|(seq, _)| seq));
        let deleted = sqlx::query(
            "DELETE FROM unlearned WHERE message_seq IN (SELECT value FROM json_each(?))",
        );
        Ok(deleted
            .bind(json::to_string(&seqs))
            .execute(db)
            .await?
            .rows_affected()
            > 0)
    }
}
