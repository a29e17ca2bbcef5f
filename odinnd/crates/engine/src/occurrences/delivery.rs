//! Putting what a schedule has to say where it was asked for.

use odinn_core::error::Result;
use odinn_domains::{
    channels::queue::ReplyTo,
    notices::queue::Unread,
    records::{
        messages::{Role, Utterance},
        owners,
    },
};
use odinn_proto::replies::NoticeKind;
use sqlx::SqliteConnection;

use crate::runs::{CHILD_ACTOR, Exposure, ScheduleRef};

pub struct Delivery<'a> {
    pub schedule: &'a ScheduleRef,
    pub kind: NoticeKind,
    pub run_id: &'a str,
    pub text: &'a str,
    /// What the text brings into its session.
    pub exposure: Exposure,
    pub chat: Option<&'a ReplyTo>,
}

impl ScheduleRef {
    /// The key of its own session.
    pub fn owner(&self) -> String {
        format!("schedule:{}", self.id)
    }

    pub async fn own_session(&self, db: &mut SqliteConnection, actor: &str) -> Result<String> {
        owners::session_of(db, &self.owner(), &self.name, actor).await
    }

    /// The session in which it was asked for, unless that has been deleted.
    pub async fn asked_in(&self, db: &mut SqliteConnection) -> Result<Option<String>> {
        let found = sqlx::query_scalar("SELECT id FROM sessions WHERE id = ?");
        Ok(found.bind(&self.session_id).fetch_optional(db).await?)
    }

    /// With the remark that it is late, if it is.
    pub fn marked(&self, text: &str) -> String {
        match &self.late {
            Some(late) => format!("{text}\n\n(Late: it was due on {}.)", late.in_words),
            None => text.into(),
        }
    }
}

impl Delivery<'_> {
    /// As an unread message of that session.
    pub async fn post(self, db: &mut SqliteConnection, session_id: &str) -> Result<()> {
        let message = Utterance {
            role: Role::Assistant,
            actor: CHILD_ACTOR,
            content: self.text,
            model: None,
        };
        let Some(message_seq) = message.add_to(db, session_id).await? else {
            return Ok(());
        };
        sqlx::query(
            "INSERT INTO exchanges (message_seq, session_seq, exposure, sealed)
             SELECT seq, session_seq, ?, '' FROM messages WHERE seq = ?",
        )
        .bind(self.exposure)
        .bind(message_seq)
        .execute(&mut *db)
        .await?;
        let unread = Unread {
            kind: self.kind,
            run_id: self.run_id,
            message_seq,
            due_at: self.schedule.late.as_ref().map(|late| late.due_at),
            chat: self.chat,
        };
        unread.post(db).await
    }
}
