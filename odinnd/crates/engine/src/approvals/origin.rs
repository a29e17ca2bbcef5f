//! Which chat or schedule a run goes back to.

use odinn_core::error::Result;
use odinn_proto::replies::{Named, Origin};
use sqlx::SqliteConnection;

const REQUEST_CHARS: u32 = 200;

/// That of the run itself, or else of its parent, whose id its own starts with.
pub async fn of(db: &mut SqliteConnection, run_id: &str) -> Result<Origin> {
    let parent_id = run_id.rsplit_once(':').map(|(parent, _)| parent);
    let schedule = sqlx::query_as::<_, (String, String)>(
        "SELECT schedules.id, name FROM jobs CROSS JOIN schedules ON schedules.id = schedule_id
         WHERE jobs.id IN (?, ?)",
    )
    .bind(run_id)
    .bind(parent_id)
    .fetch_optional(&mut *db)
    .await?;
    let message = sqlx::query_as::<_, (String, String, String)>(
        "SELECT sessions.id, title,
             iif(length(content) > ?3, substr(content, 1, ?3) || '…', content)
         FROM exchanges CROSS JOIN messages ON messages.seq = message_seq
         CROSS JOIN sessions ON sessions.seq = exchanges.session_seq
         WHERE run_id IN (?1, ?2)",
    )
    .bind(run_id)
    .bind(parent_id)
    .bind(REQUEST_CHARS)
    .fetch_optional(db)
    .await?;
    let (session, request) = message
        .map(|(id, name, request)| (Named { id, name }, request))
        .unzip();
    Ok(Origin {
        schedule: schedule.map(|(id, name)| Named { id, name }),
        session,
        request,
    })
}
