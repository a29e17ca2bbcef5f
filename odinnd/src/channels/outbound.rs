//! Sending what the database has queued. Each part is marked as sent once the service has taken it.

use sqlx::FromRow;

use super::service::{self, Service, Trouble};
use crate::channel_config::Address;
use crate::error::{Kind, Result};
use crate::runs::Executor;

/// An approval that is longer cannot be read on a phone, so it gets no buttons.
const MAX_APPROVAL_PARTS: usize = 5;

#[derive(FromRow)]
pub struct Letter {
    seq: i64,
    address: String,
    approval_id: Option<String>,
    /// `None` for an approval, and for an answer whose session has been deleted.
    text: Option<String>,
    parts_sent: u32,
}

pub async fn next(executor: &Executor, channel: &str) -> Result<Option<Letter>> {
    let oldest = sqlx::query_as(
        "SELECT outbox.seq, address, approval_id, coalesce(notice, content) AS text, parts_sent
         FROM channel_outbox outbox LEFT JOIN messages ON messages.seq = message_seq
         WHERE instr(address, ? || ':') = 1 ORDER BY outbox.seq LIMIT 1",
    );
    Ok(oldest.bind(channel).fetch_optional(&executor.readers).await?)
}

impl Letter {
    /// Sends its next part, or else is done with it.
    pub async fn send_part<S: Service>(mut self, executor: &Executor, service: &S) -> Result<(), Trouble> {
        let ours = |error| Trouble::Passing(error, None);
        let text = self.text(executor, S::MAX_UNITS).await.map_err(ours)?;
        let text = executor.secrets.redactor().redact_content(&text);
        let (parts, place) = (service::split(&text, S::MAX_UNITS), self.parts_sent as usize);
        let is_last = place + 1 >= parts.len();
        let sent = match Address::parse(&self.address).zip(parts.get(place)) {
            Some((to, part)) => {
                service.send(&to, part, self.approval_id.as_deref().filter(|_| is_last)).await
            }
            None => Ok(()),
        };
        let statement = match &sent {
            Ok(()) if !is_last => "UPDATE channel_outbox SET parts_sent = parts_sent + 1 WHERE seq = ?1",
            Ok(()) => {
                "DELETE FROM unread WHERE message_seq = (SELECT message_seq FROM channel_outbox WHERE seq = ?1);
                 DELETE FROM channel_outbox WHERE seq = ?1"
            }
            // An answer that cannot be delivered stays in the inbox.
            Err(Trouble::Refused(_)) => "DELETE FROM channel_outbox WHERE seq = ?1",
            Err(_) => return sent,
        };
        let marking = executor.audit.transact(move |db| {
            Box::pin(async move {
                Ok((sqlx::query(statement).bind(self.seq).execute(db).await.map(drop)?, Vec::new()))
            })
        });
        marking.await.map_err(ours).and(sent)
    }

    /// Empty if there is no longer anything to say.
    async fn text(&mut self, executor: &Executor, max_units: usize) -> Result<String> {
        let Some(id) = &self.approval_id else { return Ok(self.text.take().unwrap_or_default()) };
        let approval = match executor.pending_approval(id).await {
            Err(gone) if matches!(gone.kind, Kind::NotFound | Kind::Conflict) => return Ok(String::new()),
            approval => approval?,
        };
        let input = serde_json::Value::from(approval.input);
        let what = input["diff"].as_str().map_or_else(|| format!("{input:#}"), Into::into);
        let whole = format!("{}, in {}:\n\n{what}", approval.summary, approval.workspace);
        // Nobody may approve what they cannot see whole.
        let is_masked = executor.secrets.redactor().redact_content(&whole) != whole;
        if is_masked || service::split(&whole, max_units).len() > MAX_APPROVAL_PARTS {
            self.approval_id = None;
            return Ok(format!(
                "{} waits for approval, but cannot be shown whole here. Answer in the console.",
                approval.tool
            ));
        }
        Ok(whole)
    }
}
