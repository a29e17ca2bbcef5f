//! What a schedule keeps of how its runs went. It is apart from `cron`, as jobs report here too.

use odinn_core::{clock::Time, error::Result};
use odinn_domains::channels::queue::ReplyTo;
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
    failures: u32,
    deliver_to: Option<String>,
}

/// `at` is `None` if no run could be made.
pub async fn note(
    db: &mut SqliteConnection,
    schedule_id: &str,
    at: Option<Time>,
    occurrence: Occurrence<'_>,
) -> Result<()> {
    let tally =
        sqlx::query_as::<_, Tally>("SELECT name, failures, deliver_to FROM schedules WHERE id = ?");
    let Some(tally) = tally.bind(schedule_id).fetch_optional(&mut *db).await? else {
        return Ok(());
    };
    let (failures, cause) = match occurrence {
        Occurrence::Completed => (0, ""),
        Occurrence::Cancelled(cause) => (tally.failures, cause),
        Occurrence::Failed(cause) => (tally.failures + 1, cause),
    };
    let is_paused = failures >= MAX_FAILURES;
    sqlx::query(
        "UPDATE schedules SET last_run_at = coalesce(?, last_run_at), last_error = ?, failures = ?,
             enabled = enabled AND NOT ?
         WHERE id = ?",
    )
    .bind(at)
    .bind(cause)
    .bind(failures)
    .bind(is_paused)
    .bind(schedule_id)
    .execute(&mut *db)
    .await?;

    if let (Occurrence::Failed(_), Some(address)) = (occurrence, tally.deliver_to) {
        let ending = if is_paused { " It is now paused." } else { "" };
        let notice = format!("The schedule {} failed: {cause}.{ending}", tally.name);
        ReplyTo::chat(address).queue_notice(db, &notice).await?;
    }
    Ok(())
}
