//! A session's past, put together again as its model was shown it.

use odinn_core::{error::Result, store};
use odinn_domains::{
    memory,
    models::{Message, Part, Role},
    records::sessions::Session,
};
use odinn_engine::{gate::Policy, runs::Call};
use sqlx::SqliteConnection;

use super::{context::Fit, exchange::Exchange, note::MemoryTexts};

/// No model is shown more of a session than this.
const MAX_BYTES: u32 = 4 << 20;
const NOT_SHOWN: &str =
    "(Earlier messages of this conversation are not shown. session_search finds them.)";
const REFUSED_QUESTION: &str = "(A request that the provider refused is left out here.)";
const REFUSED_ANSWER: &str = "(refused)";

#[derive(Default)]
pub struct History {
    /// Oldest first, with the calls that went between them.
    pub messages: Vec<Message>,
    /// That of the latest run, with the index of the message that it answered.
    pub latest_fit: Option<(Fit, usize)>,
}

/// A message's number, role and text, its exchange, and that exchange with the results that are not
/// kept.
type Row = (i64, Role, String, Option<String>, Option<String>);

impl History {
    /// At most `limit` of its latest messages.
    pub async fn of(
        db: &mut SqliteConnection,
        call: &Call,
        session: &Session,
        limit: usize,
    ) -> Result<Self> {
        let total = session.message_count as usize;
        let count = window(total, limit);
        let mut entries = Vec::new();
        for (seq, role, content, lasting, fleeting) in latest_rows(db, session.seq, count).await? {
            let exchange = Exchange::unseal(&call.executor.fleeting_key, seq, fleeting.as_deref())
                .or_else(|| Exchange::unseal(&call.key, seq, lasting.as_deref()));
            entries.push((Message::new(role, content), exchange.unwrap_or_default()));
        }
        let memories = recalled_texts(db, call, &entries).await?;
        let mut history = Self::assemble(call, entries, &memories);
        if count < total {
            history.say_that_more_came_before();
        }
        Ok(history)
    }

    fn assemble(call: &Call, entries: Vec<(Message, Exchange)>, memories: &MemoryTexts) -> Self {
        let redactor = call.executor.secrets.redactor();
        let mut history = Self::default();
        let mut entries = entries.into_iter().peekable();
        while let Some((mut message, exchange)) = entries.next() {
            if exchange.was_refused {
                entries.next_if(|(next, _)| next.role == Role::Assistant);
                history
                    .messages
                    .push(Message::new(Role::User, REFUSED_QUESTION));
                history
                    .messages
                    .push(Message::new(Role::Assistant, REFUSED_ANSWER));
                continue;
            }
            if let Some(note) = exchange.note.filter(|_| message.role == Role::User) {
                note.add_to(&mut message, memories, &redactor);
            }
            history.latest_fit = exchange
                .fit
                .map(|fit| (fit, history.messages.len()))
                .or(history.latest_fit);
            history.messages.push(exchange.answer.unwrap_or(message));
            history.messages.extend(exchange.steps);
        }
        history
    }

    fn say_that_more_came_before(&mut self) {
        if let Some(first) = self
            .messages
            .iter_mut()
            .find(|message| message.role == Role::User)
        {
            first.parts.insert(0, Part::Note(NOT_SHOWN.into()));
        }
    }
}

/// How many of `total` messages are shown. The start moves by a quarter of `limit` at a time, so
/// mostly it holds still.
fn window(total: usize, limit: usize) -> usize {
    total
        - total
            .saturating_sub(limit)
            .next_multiple_of((limit / 4).max(1))
}

async fn latest_rows(
    db: &mut SqliteConnection,
    session_seq: i64,
    count: usize,
) -> Result<Vec<Row>> {
    let rows = sqlx::query_scalar(
        "SELECT json_group_array(json_array(seq, role, content, exchanges.sealed,
         fleeting_steps.sealed) ORDER BY seq)
         FROM (
             SELECT seq, total(bytes) OVER (ORDER BY seq DESC) AS so_far FROM (
                 SELECT seq, octet_length(content) + coalesce(octet_length(sealed), 0) AS bytes
                 FROM messages LEFT JOIN exchanges ON message_seq = seq
                 WHERE messages.session_seq = ? ORDER BY seq DESC LIMIT ?))
         CROSS JOIN messages USING (seq)
         LEFT JOIN exchanges ON exchanges.message_seq = seq
         LEFT JOIN fleeting_steps ON fleeting_steps.message_seq = seq
         WHERE so_far <= ? AND role IN ('system', 'user', 'assistant')",
    );
    store::decode(
        rows.bind(session_seq)
            .bind(count as i64)
            .bind(MAX_BYTES)
            .fetch_one(db)
            .await?,
    )
}

/// None, once policy has taken recall away.
async fn recalled_texts(
    db: &mut SqliteConnection,
    call: &Call,
    entries: &[(Message, Exchange)],
) -> Result<MemoryTexts> {
    let notes = entries
        .iter()
        .filter_map(|(_, exchange)| exchange.note.as_ref());
    let ids: Vec<_> = notes.flat_map(|note| &note.memory_ids).collect();
    let recall = call.executor.registry.get("memory.recall")?;
    if ids.is_empty()
        || call
            .settings
            .get::<Policy>()
            .permits(recall.declaration)
            .is_err()
    {
        return Ok(MemoryTexts::new());
    }
    memory::texts_by_id(db, &ids).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_keeps_to_its_limit_and_seldom_moves() {
        let mut starts: Vec<_> = (0..=80).map(|total| total - window(total, 40)).collect();
        starts.dedup();
        assert_eq!(starts, [0, 10, 20, 30, 40]);
        assert_eq!([3, 9, 10].map(|total| window(total, 4)), [3, 4, 4]);
    }
}
