//! How much of a session a model is still shown. Its messages all stay stored.

use odinn_core::{error::Result, secrets::PrivateKey};
use sqlx::{FromRow, SqliteConnection};

#[derive(Default, FromRow)]
pub struct Compaction {
    /// The summary stands for the messages before this one.
    pub first_shown_seq: i64,
    sealed_summary: Option<String>,
    /// The results of calls before this message are cleared.
    pub first_whole_seq: i64,
}

impl Compaction {
    /// `summary` is a new one, with the first message that it does not cover.
    pub fn new(
        key: &PrivateKey,
        session_id: &str,
        summary: Option<(&str, i64)>,
        first_whole_seq: i64,
    ) -> Self {
        Self {
            first_shown_seq: summary.map_or(0, |(_, seq)| seq),
            sealed_summary: summary.map(|(text, _)| key.seal_value(&purpose(session_id), &text)),
            first_whole_seq,
        }
    }

    pub async fn of(db: &mut SqliteConnection, session_id: &str) -> Result<Self> {
        let row = sqlx::query_as("SELECT * FROM compactions WHERE session_id = ?").bind(session_id);
        Ok(row.fetch_optional(db).await?.unwrap_or_default())
    }

    pub fn summary(&self, key: &PrivateKey, session_id: &str) -> Option<String> {
        key.unseal_value(&purpose(session_id), self.sealed_summary.as_ref()?)
            .ok()
    }

    /// It only moves forwards, so of two runs that overlap, the one that got further holds.
    pub async fn save(&self, db: &mut SqliteConnection, session_id: &str) -> Result<()> {
        sqlx::query(
            "INSERT INTO compactions (session_id, first_shown_seq, sealed_summary, first_whole_seq)
             VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT (session_id) DO UPDATE SET
                 sealed_summary = iif(?2 > first_shown_seq, ?3, sealed_summary),
                 first_shown_seq = max(?2, first_shown_seq),
                 first_whole_seq = max(?4, first_whole_seq)",
        )
        .bind(session_id)
        .bind(self.first_shown_seq)
        .bind(&self.sealed_summary)
        .bind(self.first_whole_seq)
        .execute(db)
        .await?;
        Ok(())
    }
}

fn purpose(session_id: &str) -> String {
    format!("summary:{session_id}")
}
