//! A session's past, put together again as its model was shown it.

use odinn_core::{error::Result, store};
use odinn_domains::{
    memory,
    models::{Message, Part, Role},
    records::sessions::Session,
};
use odinn_engine::runs::Call;
use sqlx::SqliteConnection;

use super::{compaction::Compaction, context::Fit, exchange::Exchange, note::MemoryTexts};

/// No more of a session is read than this.
const MAX_BYTES: usize = 32 << 20;
/// Cleared results are still read for each turn, so past this much it is time for a summary.
const COMFORTABLE_BYTES: usize = 6 << 20;
/// A lower `historyLimit` is a wish for a short memory. A higher one is kept by summarising.
const MIN_SUMMARISED_LIMIT: usize = 20;
/// Of a session that has grown without a summary, no more are summarised than these.
const MAX_MESSAGES: usize = 1000;
const NOT_SHOWN: &str =
    "(Earlier messages of this conversation are not shown. session_search finds them.)";
const REFUSED_QUESTION: &str = "(A request that the provider refused is left out here.)";
const REFUSED_ANSWER: &str = "(refused)";

#[derive(Default)]
pub struct History {
    /// Oldest first, with the calls that went between them.
    pub messages: Vec<Message>,
    /// The number of the message that each of those belongs to.
    pub seqs: Vec<i64>,
    /// It stands for all that came before them.
    pub summary: Option<String>,
    /// How many of them are shown without their results.
    pub cleared: usize,
    /// If a summary is due, how many turns to leave out of it.
    pub turns_to_keep: Option<usize>,
    /// That of the latest run.
    pub latest_fit: Option<Fit>,
}

/// A message's number, role and text, its exchange, and that exchange with the results that are not
/// kept.
type Row = (i64, Role, String, Option<String>, Option<String>);

type Entry = (i64, Message, Exchange);

impl History {
    /// What its summary does not cover. At most `limit` of those messages will be shown.
    pub async fn of(
        db: &mut SqliteConnection,
        call: &Call,
        session_id: &str,
        session: &Session,
        limit: usize,
    ) -> Result<Self> {
        let compaction = Compaction::of(db, session_id).await?;
        let total = match compaction.first_shown_seq {
            0 => session.message_count as usize,
            first => count_from(db, session.seq, first).await?,
        };
        let is_summarised = limit >= MIN_SUMMARISED_LIMIT;
        let count = window(total, if is_summarised { MAX_MESSAGES } else { limit });

        let mut entries = Vec::new();
        let mut bytes = 0;
        for (seq, role, content, lasting, fleeting) in latest_rows(db, session.seq, count).await? {
            bytes += content.len() + lasting.as_ref().map_or(0, String::len);
            let exchange = Exchange::unseal(&call.executor.fleeting_key, seq, fleeting.as_deref())
                .or_else(|| Exchange::unseal(&call.key, seq, lasting.as_deref()));
            entries.push((
                seq,
                Message::new(role, content),
                exchange.unwrap_or_default(),
            ));
        }
        let is_overfull = is_summarised && (count > limit || bytes > COMFORTABLE_BYTES);
        let turns_to_keep = is_overfull.then_some(count.min(limit) / 8);

        let memories = recalled_texts(db, call, &entries).await?;
        let mut history = Self::assemble(call, entries, &memories);
        history.summary = compaction.summary(&call.key, session_id);
        history.cleared = history
            .seqs
            .partition_point(|&seq| seq < compaction.first_whole_seq);
        history.turns_to_keep = turns_to_keep;
        if count < total && is_summarised {
            // So that each later summary is told of it too.
            history.summary = Some(history.summary.unwrap_or_default() + NOT_SHOWN);
        } else if count < total {
            history.say_that_more_came_before();
        }
        Ok(history)
    }

    fn assemble(call: &Call, entries: Vec<Entry>, memories: &MemoryTexts) -> Self {
        let redactor = call.executor.secrets.redactor();
        let mut history = Self::default();
        let mut entries = entries.into_iter().peekable();
        while let Some((seq, message, exchange)) = entries.next() {
            if exchange.was_refused || exchange.is_command {
                entries.next_if(|(_, next, _)| next.role == Role::Assistant);
            }
            history.latest_fit = exchange.fit.or(history.latest_fit);
            if exchange.is_command {
                continue;
            }
            if exchange.was_refused {
                history
                    .messages
                    .push(Message::new(Role::User, REFUSED_QUESTION));
                history
                    .messages
                    .push(Message::new(Role::Assistant, REFUSED_ANSWER));
            } else {
                let mut message = exchange.question.or(exchange.answer).unwrap_or(message);
                if let Some(note) = exchange.note.filter(|_| message.role == Role::User) {
                    note.add_to(&mut message, memories, &redactor);
                }
                history.messages.push(message);
                history.messages.extend(exchange.steps);
            }
            history.seqs.resize(history.messages.len(), seq);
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

async fn count_from(db: &mut SqliteConnection, session_seq: i64, first: i64) -> Result<usize> {
    let count = sqlx::query_scalar::<_, i64>(
        "SELECT count(*) FROM messages WHERE session_seq = ? AND seq >= ?",
    );
    Ok(count.bind(session_seq).bind(first).fetch_one(db).await? as usize)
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
            .bind(MAX_BYTES as i64)
            .fetch_one(db)
            .await?,
    )
}

/// None, once policy has taken recall away.
async fn recalled_texts(
    db: &mut SqliteConnection,
    call: &Call,
    entries: &[Entry],
) -> Result<MemoryTexts> {
    let notes = entries
        .iter()
        .filter_map(|(.., exchange)| exchange.note.as_ref());
    let ids: Vec<_> = notes.flat_map(|note| &note.memory_ids).collect();
    if ids.is_empty() || !call.may_use("memory.recall") {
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
