//! Where a run's answers and questions go, and queueing them in the commit that makes them so.

use odinn_core::error::Result;
use serde::{Deserialize, Serialize};
use sqlx::SqliteConnection;

use super::config::Address;

/// A chat. Its channel asks the allowlist again before it sends anything there.
#[derive(Clone, Serialize, Deserialize)]
pub struct ReplyTo {
    /// As [`Address`] writes it.
    pub address: String,
    /// Who wrote the message that is being answered.
    pub sender: Option<i64>,
}

impl ReplyTo {
    /// For what answers nobody's message.
    pub fn chat(address: String) -> Self {
        Self {
            address,
            sender: None,
        }
    }

    /// Others than the owner may read along there.
    pub fn is_group(&self) -> bool {
        Address::parse(&self.address).is_none_or(|address| address.chat < 0)
    }

    /// The text stays in its session, so that it is erased with that.
    pub async fn queue_answer(&self, db: &mut SqliteConnection, message_seq: i64) -> Result<()> {
        sqlx::query("INSERT INTO channel_outbox (address, sender, message_seq) VALUES (?, ?, ?)")
            .bind(&self.address)
            .bind(self.sender)
            .bind(message_seq)
            .execute(db)
            .await?;
        Ok(())
    }

    pub async fn queue_approval(&self, db: &mut SqliteConnection, approval_id: &str) -> Result<()> {
        sqlx::query("INSERT INTO channel_outbox (address, sender, approval_id) VALUES (?, ?, ?)")
            .bind(&self.address)
            .bind(self.sender)
            .bind(approval_id)
            .execute(db)
            .await?;
        Ok(())
    }

    pub async fn queue_notice(&self, db: &mut SqliteConnection, notice: &str) -> Result<()> {
        sqlx::query("INSERT INTO channel_outbox (address, sender, notice) VALUES (?, ?, ?)")
            .bind(&self.address)
            .bind(self.sender)
            .bind(notice)
            .execute(db)
            .await?;
        Ok(())
    }
}

/// Makes way for a conversation's next message. False if the job answers none.
pub async fn close_message(db: &mut SqliteConnection, job_id: &str) -> Result<bool> {
    let deleted = sqlx::query("DELETE FROM channel_inbox WHERE job_id = ?")
        .bind(job_id)
        .execute(db)
        .await?;
    Ok(deleted.rows_affected() > 0)
}
