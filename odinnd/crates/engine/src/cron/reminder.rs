//! A schedule that only says something. It needs no job, so it arrives in the very commit that finds
//! it due.

use odinn_core::{
    audit::{Event, EventType},
    error::{Error, Result},
    json::Object,
    secrets::PrivateKey,
};
use odinn_domains::records::owners;
use odinn_proto::replies::NoticeKind;
use serde_json::json;
use sqlx::SqliteConnection;

use super::table::{ACTOR, ScheduleRow};
use crate::{
    occurrences::Delivery,
    runs::{Exposure, Late},
};

/// What such a schedule has for a tool.
pub const REMINDER: &str = "reminder";

/// Its message starts so.
pub const HEADING: &str = "Reminder: ";

pub const MAX_CHARS: usize = 4000;

pub fn text_in(input: &Object) -> Result<&str> {
    let text = input.get("text").and_then(|text| text.as_str());
    text.filter(|text| (1..=MAX_CHARS).contains(&text.trim().chars().count()))
        .ok_or_else(|| {
            Error::invalid_field("text", format_args!("expected 1 to {MAX_CHARS} characters"))
        })
}

pub async fn deliver(
    db: &mut SqliteConnection,
    key: &PrivateKey,
    row: &ScheduleRow,
    late: Option<Late>,
) -> Result<Event> {
    let data = json!({"scheduleId": row.id, "late": late.is_some()});
    let schedule = row.reference(late);
    let (session_id, exposure) = match schedule.asked_in(db).await? {
        Some(session_id) => (session_id, Exposure::NONE),
        // A model may have written it from what it had read elsewhere.
        None => (
            owners::session_of(db, "reminders", "Reminders", ACTOR).await?,
            Exposure::PRIVATE,
        ),
    };
    let text = schedule.marked(&format!("{HEADING}{}", text_in(&row.input(key)?)?));
    let chat = row.chat();
    let delivery = Delivery {
        schedule: &schedule,
        kind: NoticeKind::Reminder,
        run_id: &row.id,
        text: &text,
        exposure,
        chat: chat.as_ref(),
    };
    delivery.post(db, &session_id).await?;
    Ok(Event::standalone(EventType::CronReminded, ACTOR, &data))
}
