//! What a schedule keeps of how its runs went.

use odinn_core::{clock::Time, error::Result};
use odinn_domains::{channels::queue::ReplyTo, notices::queue::NewNotice};
use odinn_proto::replies::NoticeKind;
use sqlx::{FromRow, SqliteConnection};

/// So many failures in a row pause a schedule. The view `paused_schedules` has the same figure.
const MAX_FAILURES: u32 = 5;

/// How one run of a schedule ended, with the cause.
#[derive(Clone, Copy)]
pub enum Occurrence<'a> {
    Completed,
    /// It counts neither way.
    Cancelled(&'a str),
    Failed(&'a str),
}

#[derive(FromRow)]
struct Tally {
    name: String,
    enabled: bool,
    failures: u32,
    deliver_to: Option<String>,
    deliver_sender: Option<i64>,
    /// It was to run once, and its time has come.
    is_spent: bool,
}

/// `at` is `None` if no run could be made, and a failure then pauses the schedule at once.
pub async fn note(
    db: &mut SqliteConnection,
    schedule_id: &str,
    at: Option<Time>,
    occurrence: Occurrence<'_>,
) -> Result<()> {
    let tally = sqlx::query_as::<_, Tally>(
        "SELECT name, enabled, failures, deliver_to, deliver_sender,
             once_at IS NOT NULL AND next_run_at = ? AS is_spent
         FROM schedules WHERE id = ?",
    );
    let tally = tally.bind(Time::NEVER).bind(schedule_id);
    let Some(tally) = tally.fetch_optional(&mut *db).await? else {
        return Ok(());
    };
    let (failures, cause) = match occurrence {
        Occurrence::Failed(cause) => (tally.failures + 1, cause),
        _ if tally.is_spent => return delete(db, schedule_id).await,
        Occurrence::Completed => (0, ""),
        Occurrence::Cancelled(cause) => (tally.failures, cause),
    };
    let has_failed = matches!(occurrence, Occurrence::Failed(_));
    let is_paused = failures >= MAX_FAILURES || tally.is_spent || at.is_none();
    // A change that was not dealt with must count as one the next time too.
    sqlx::query(
        "UPDATE schedules SET last_run_at = coalesce(?, last_run_at), last_error = ?, failures = ?,
             enabled = enabled AND NOT ?, seen_digest = iif(?, NULL, seen_digest)
         WHERE id = ?",
    )
    .bind(at)
    .bind(cause)
    .bind(failures)
    .bind(is_paused)
    .bind(has_failed)
    .bind(schedule_id)
    .execute(&mut *db)
    .await?;

    let chat = tally.deliver_to.map(|address| ReplyTo {
        address,
        sender: tally.deliver_sender,
    });
    if let Some(chat) = chat.as_ref().filter(|_| has_failed) {
        let ending = if is_paused { " It is now paused." } else { "" };
        let words = format!("The schedule {} failed: {cause}.{ending}", tally.name);
        chat.queue_notice(db, &words).await?;
    }
    if is_paused && tally.enabled {
        let notice = NewNotice {
            told: chat.as_ref(),
            ..NewNotice::about(NoticeKind::Paused, schedule_id)
        };
        notice.post(db).await?;
    }
    Ok(())
}

/// Its session stays, but is no longer that of a later schedule with the same id.
pub async fn delete(db: &mut SqliteConnection, schedule_id: &str) -> Result<()> {
    sqlx::query(
        "DELETE FROM schedules WHERE id = ?1;
         DELETE FROM session_owners WHERE owner = 'schedule:' || ?1",
    )
    .bind(schedule_id)
    .execute(db)
    .await?;
    Ok(())
}
