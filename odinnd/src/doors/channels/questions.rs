//! The messages whose buttons answer an approval. The buttons go once it has ended, wherever that
//! was.

use odinn_core::error::Result;
use odinn_domains::channels::config::Address;
use odinn_engine::runs::Executor;
use sqlx::SqliteConnection;

use super::service::{Service, ServiceError};

pub async fn note(
    db: &mut SqliteConnection,
    to: &Address,
    message_id: i64,
    approval_id: &str,
) -> Result<()> {
    sqlx::query(
        "REPLACE INTO channel_questions (address, message_id, approval_id) VALUES (?, ?, ?)",
    )
    .bind(to.to_string())
    .bind(message_id)
    .bind(approval_id)
    .execute(db)
    .await?;
    Ok(())
}

/// The id of the approval that a message asks about.
pub async fn asked_by(
    executor: &Executor,
    address: &Address,
    message_id: i64,
) -> Result<Option<String>> {
    let asked = sqlx::query_scalar(
        "SELECT approval_id FROM channel_questions WHERE address = ? AND message_id = ?",
    );
    Ok(asked
        .bind(address.to_string())
        .bind(message_id)
        .fetch_optional(&executor.readers)
        .await?)
}

/// Takes the buttons off one message that needs them no more. False if there is none.
pub async fn close_one(
    executor: &Executor,
    channel: &str,
    service: &impl Service,
) -> Result<bool, ServiceError> {
    let ours = |error| ServiceError::Passing(error, None);
    let ended = sqlx::query_as::<_, (String, i64)>(
        "SELECT address, message_id FROM channel_questions WHERE instr(address, ? || ':') = 1
         AND approval_id NOT IN (SELECT id FROM approvals WHERE NOT claimed) LIMIT 1",
    );
    let ended = ended.bind(channel).fetch_optional(&executor.readers).await;
    let Some((address, message_id)) = ended.map_err(|error| ours(error.into()))? else {
        return Ok(false);
    };
    // A button that stays does no harm, so this is tried once and holds up no message.
    if let Some(address) = Address::parse(&address) {
        service.remove_buttons(&address, message_id).await.ok();
    }
    let forgetting = executor.audit.change(move |db| {
        Box::pin(async move {
            let delete =
                sqlx::query("DELETE FROM channel_questions WHERE address = ? AND message_id = ?");
            delete.bind(address).bind(message_id).execute(db).await?;
            Ok(true)
        })
    });
    forgetting.await.map_err(ours)
}
