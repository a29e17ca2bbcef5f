//! Telling a job's schedule, or the chat that it answers, that it has ended.

use odinn_core::{clock::Time, error::Result, json};
use odinn_domains::channels::queue::{self, ReplyTo};
use sqlx::{FromRow, SqliteConnection};

use super::JobStatus;
use crate::occurrences::outcome::{self, Occurrence};

#[derive(FromRow)]
struct Followers {
    /// Only while this is the schedule's latest job. Those of a hook may overlap.
    schedule_id: Option<String>,
    scheduled_for: Option<Time>,
    reply_address: Option<String>,
    reply_sender: Option<i64>,
}

/// In the commit that ends the job, and before its row says so. A job ends only once.
pub async fn tell(
    db: &mut SqliteConnection,
    id: &str,
    status: JobStatus,
    error: Option<&str>,
) -> Result<()> {
    let followers = sqlx::query_as::<_, Followers>(
        "SELECT schedules.id AS schedule_id, scheduled_for, reply_address, reply_sender
         FROM jobs LEFT JOIN schedules ON schedules.id = schedule_id
             AND (last_job = jobs.id OR schedule = '@hook')
         WHERE jobs.id = ? AND completed_at IS NULL",
    );
    let Some(followers) = followers.bind(id).fetch_optional(&mut *db).await? else {
        return Ok(());
    };
    if let Some((schedule_id, at)) = followers.schedule_id.zip(followers.scheduled_for) {
        let cause = error.unwrap_or_default();
        let occurrence = match status {
            JobStatus::Completed => Occurrence::Completed,
            JobStatus::Cancelled => Occurrence::Cancelled(cause),
            _ => Occurrence::Failed(cause),
        };
        outcome::note(db, &schedule_id, Some(at), occurrence).await?;
    }
    let Some(address) = followers.reply_address else {
        return Ok(());
    };
    let answers_a_message = queue::close_message(db, id).await?;
    if answers_a_message && status != JobStatus::Completed {
        let cause = error.map_or_else(|| json::word(&status), Into::into);
        let chat = ReplyTo {
            address,
            sender: followers.reply_sender,
        };
        chat.queue_notice(db, &format!("I could not finish that: {cause}."))
            .await?;
    }
    Ok(())
}
