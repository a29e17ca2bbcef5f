//! Sending what the database has queued. Each part is marked as sent once the service has taken it.

use odinn_core::{
    error::{Error, Kind, Result},
    json,
};
use odinn_domains::channels::config::{Address, ChannelConfig};
use odinn_engine::runs::Executor;
use odinn_proto::replies::Shown;
use sqlx::FromRow;

use super::{
    questions,
    service::{self, Service, ServiceError},
};

/// An approval that is longer cannot be read on a phone, so it gets no buttons.
const MAX_APPROVAL_PARTS: usize = 5;

#[derive(FromRow)]
pub struct Outgoing {
    seq: i64,
    address: String,
    sender: Option<i64>,
    approval_id: Option<String>,
    /// `None` for an approval, and for an answer whose session has been deleted.
    text: Option<String>,
    parts_sent: u32,
}

/// The oldest that is not for one of the `held` chats.
pub async fn next(executor: &Executor, channel: &str, held: &[i64]) -> Result<Option<Outgoing>> {
    let oldest = sqlx::query_as(
        "SELECT outbox.seq, address, sender, approval_id, coalesce(notice, content) AS text,
         parts_sent
         FROM channel_outbox outbox LEFT JOIN messages ON messages.seq = message_seq
         WHERE instr(address, ?1 || ':') = 1
            AND NOT EXISTS (SELECT 1 FROM json_each(?2)
            WHERE instr(address || ':', ?1 || ':' || value || ':') = 1)
         ORDER BY outbox.seq LIMIT 1",
    );
    Ok(oldest
        .bind(channel)
        .bind(json::to_string(&held))
        .fetch_optional(&executor.readers)
        .await?)
}

/// Messages follow once the owner has listed the new id.
pub async fn note_move(
    executor: &Executor,
    channel: String,
    old_chat: i64,
    new_chat: i64,
) -> Result<()> {
    let noting = executor.audit.change(move |db| {
        Box::pin(async move {
            sqlx::query(
                "REPLACE INTO channel_moves (channel, old_chat, new_chat)
             VALUES (?, ?, ?)",
            )
            .bind(channel)
            .bind(old_chat)
            .bind(new_chat)
            .execute(db)
            .await?;
            Ok(())
        })
    });
    noting.await
}

impl Outgoing {
    pub fn chat(&self) -> Option<i64> {
        Address::parse(&self.address).map(|address| address.chat)
    }

    /// Sends its next part, or else is done with it.
    pub async fn send_part<S: Service>(
        mut self,
        executor: &Executor,
        config: &ChannelConfig,
        service: &S,
    ) -> Result<(), ServiceError> {
        let ours = |error| ServiceError::Passing(error, None);
        let to = self.destination(executor, config).await.map_err(ours)?;
        let parts = self.parts(executor, S::MAX_UNITS).await.map_err(ours)?;
        let is_last = self.parts_sent as usize + 1 >= parts.len();
        let buttons = self.approval_id.clone().filter(|_| is_last);
        let sent = match (&to, parts.get(self.parts_sent as usize)) {
            (None, _) => Err(ServiceError::Refused(Error::invalid(
                "its chat is not on the allowlist",
            ))),
            (Some(to), Some(part)) => service.send(to, part, buttons.as_deref()).await.map(Some),
            (Some(_), None) => Ok(None),
        };
        let statement = match &sent {
            Ok(_) if !is_last => {
                "UPDATE channel_outbox SET parts_sent = parts_sent + 1 WHERE seq = ?1"
            }
            Ok(_) => {
                "DELETE FROM unread WHERE message_seq = (SELECT message_seq FROM channel_outbox
                 WHERE seq = ?1);
                 DELETE FROM channel_outbox WHERE seq = ?1"
            }
            // An answer that cannot be delivered stays in the inbox.
            Err(ServiceError::Refused(_)) => "DELETE FROM channel_outbox WHERE seq = ?1",
            Err(_) => return sent.map(drop),
        };
        let message_id = sent.as_ref().ok().copied().flatten();
        let marking = executor.audit.change(move |db| {
            Box::pin(async move {
                if let (Some(to), Some(message_id), Some(approval_id)) = (to, message_id, buttons) {
                    questions::note(db, &to, message_id, &approval_id).await?;
                }
                Ok(sqlx::query(statement)
                    .bind(self.seq)
                    .execute(db)
                    .await
                    .map(drop)?)
            })
        });
        marking.await.map_err(ours).and(sent.map(drop))
    }

    /// `None` unless the allowlist admits it now.
    async fn destination(
        &self,
        executor: &Executor,
        config: &ChannelConfig,
    ) -> Result<Option<Address>> {
        let Some(to) = Address::parse(&self.address) else {
            return Ok(None);
        };
        let moved = sqlx::query_scalar::<_, i64>(
            "SELECT new_chat FROM channel_moves WHERE channel = ? AND old_chat = ?",
        );
        Ok(
            match moved
                .bind(&to.channel)
                .bind(to.chat)
                .fetch_optional(&executor.readers)
                .await?
            {
                Some(chat) => config.allows(chat).then_some(Address { chat, ..to }),
                None => config.admits(to.chat, self.sender).then_some(to),
            },
        )
    }

    /// None, if there is no longer anything to say.
    async fn parts(&mut self, executor: &Executor, max_units: usize) -> Result<Vec<String>> {
        let redactor = executor.secrets.redactor();
        let Some(id) = &self.approval_id else {
            let text = redactor.redact_content(self.text.as_deref().unwrap_or_default());
            return Ok(service::split(&text, max_units)
                .into_iter()
                .map(Into::into)
                .collect());
        };
        let approval = match executor.pending_approval(id).await {
            Err(passing) if passing.kind == Kind::Unavailable => return Err(passing),
            Err(_) => return Ok(Vec::new()),
            Ok(approval) => approval,
        };
        let whole = in_words(&approval.shown);
        let parts = service::split_exactly(&whole, max_units);
        // Nobody may approve what they cannot see whole.
        if redactor.redact_content(&whole) != whole || parts.len() > MAX_APPROVAL_PARTS {
            self.approval_id = None;
            let tool = approval.tool;
            return Ok(vec![format!(
                "{tool} waits for approval, but cannot be shown whole here. Answer in the console."
            )]);
        }
        Ok(parts)
    }
}

fn in_words(shown: &Shown) -> String {
    let heading = format!("{}, in {}:", shown.summary, shown.workspace);
    Vec::from_iter([&*heading].into_iter().chain(shown.details())).join("\n\n")
}
