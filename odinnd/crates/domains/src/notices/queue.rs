//! Making notices. Each function works inside its caller's transaction.

use odinn_core::{clock::Time, error::Result};
use odinn_proto::replies::NoticeKind;
use sqlx::SqliteConnection;

use crate::channels::queue::ReplyTo;

const KEPT_MILLISECONDS: i64 = 30 * 86_400_000;

pub struct NewNotice<'a> {
    pub kind: NoticeKind,
    pub subject: &'a str,
    /// Its text, if that is a session's message.
    pub message_seq: Option<i64>,
    pub due_at: Option<Time>,
    /// A target that is this chat leaves it out.
    pub told: Option<&'a ReplyTo>,
}

impl<'a> NewNotice<'a> {
    pub fn about(kind: NoticeKind, subject: &'a str) -> Self {
        Self {
            kind,
            subject,
            message_seq: None,
            due_at: None,
            told: None,
        }
    }

    pub async fn post(self, db: &mut SqliteConnection) -> Result<()> {
        sqlx::query(
            "DELETE FROM notices WHERE at < ?1 - ?7;
             INSERT INTO notices (at, kind, subject, message_seq, due_at, told)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
        )
        .bind(Time::now())
        .bind(self.kind)
        .bind(self.subject)
        .bind(self.message_seq)
        .bind(self.due_at)
        .bind(self.told.map(|chat| &chat.address))
        .bind(KEPT_MILLISECONDS)
        .execute(db)
        .await?;
        Ok(())
    }
}

/// A session's message that nobody was there to see.
pub struct Unread<'a> {
    pub kind: NoticeKind,
    /// The run that made it, or a reminder's schedule.
    pub run_id: &'a str,
    pub message_seq: i64,
    pub due_at: Option<Time>,
    /// The chat that it was asked for in.
    pub chat: Option<&'a ReplyTo>,
}

impl Unread<'_> {
    /// Puts it in the inbox, and sends it to its chat and to the targets.
    pub async fn post(self, db: &mut SqliteConnection) -> Result<()> {
        sqlx::query("INSERT INTO unread (message_seq, run_id, kind, due_at) VALUES (?, ?, ?, ?)")
            .bind(self.message_seq)
            .bind(self.run_id)
            .bind(self.kind)
            .bind(self.due_at)
            .execute(&mut *db)
            .await?;
        if let Some(chat) = self.chat {
            chat.queue_answer(db, self.message_seq).await?;
            // The reply to a message in a chat is no news anywhere else.
            if self.kind == NoticeKind::Finished {
                return Ok(());
            }
        }
        let notice = NewNotice {
            message_seq: Some(self.message_seq),
            due_at: self.due_at,
            told: self.chat,
            ..NewNotice::about(self.kind, self.run_id)
        };
        notice.post(db).await
    }
}

/// A run and its job may both come to need review, and the owner is told once.
pub async fn post_review(db: &mut SqliteConnection, run_id: &str) -> Result<()> {
    let is_told = sqlx::query_scalar(
        "SELECT EXISTS (SELECT 1 FROM notices WHERE subject = ? AND kind = 'review')",
    );
    if is_told.bind(run_id).fetch_one(&mut *db).await? {
        return Ok(());
    }
    NewNotice::about(NoticeKind::Review, run_id).post(db).await
}
