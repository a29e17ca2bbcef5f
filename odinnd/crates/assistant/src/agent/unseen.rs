//! An answer that nobody was there to see, on its way to its owner.

use std::sync::Arc;

use odinn_core::error::Result;
use odinn_domains::{channels::queue::ReplyTo, notices::queue::Unread};
use odinn_engine::{
    occurrences::Delivery,
    runs::{Call, Exposure, ScheduleRef},
};
use odinn_proto::replies::NoticeKind;
use sqlx::SqliteConnection;

pub struct Unseen {
    run_id: String,
    chat: Option<ReplyTo>,
    schedule: Option<Arc<ScheduleRef>>,
    exposure: Exposure,
}

impl Unseen {
    pub fn of(call: &Call, exposure: Exposure) -> Self {
        Self {
            run_id: call.id.to_string(),
            chat: call.caller.reply_to.clone(),
            schedule: call.caller.schedule.clone(),
            exposure,
        }
    }

    /// For the answer `text`, which is that message of that session. If its schedule was asked for
    /// in another, a copy goes there.
    pub async fn post(
        &self,
        db: &mut SqliteConnection,
        session_id: &str,
        message_seq: i64,
        text: &str,
    ) -> Result<()> {
        let mut unread = Unread {
            kind: NoticeKind::Finished,
            run_id: &self.run_id,
            message_seq,
            due_at: None,
            chat: self.chat.as_ref(),
        };
        if let Some(schedule) = &self.schedule {
            if let Some(asked_in) = schedule.asked_in(db).await?.filter(|id| id != session_id) {
                let delivery = Delivery {
                    schedule,
                    kind: NoticeKind::Answer,
                    run_id: &self.run_id,
                    text: &format!("{text}\n\n(From the schedule “{}”.)", schedule.name),
                    exposure: self.exposure,
                    chat: self.chat.as_ref(),
                };
                return delivery.post(db, &asked_in).await;
            }
            unread.kind = NoticeKind::Answer;
            unread.due_at = schedule.late.as_ref().map(|late| late.due_at);
        }
        unread.post(db).await
    }
}
