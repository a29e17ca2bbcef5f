//! Finding the messages of past chats by their words, and then by their time and their meaning.

use odinn_core::{clock::Time, error::Result, json};

use super::{Library, period::Period};
use crate::records::messages::{self, Hit, Hits, Search};

/// They fill up a first page that the words have left room on, and there are no further pages of them.
const MAX_RELATED: usize = 10;

pub async fn search(library: &Library, search: Search) -> Result<Hits> {
    let mut hits = messages::search(&mut *library.readers.acquire().await?, &search).await?;
    let room = (search.limit.get() - hits.messages.len()).min(MAX_RELATED);
    if room == 0 || search.cursor.is_some() {
        return Ok(hits);
    }

    let period = Period::in_query(&search.query, Time::now());
    let mut seqs = Vec::new();
    if let Some(period) = &period {
        seqs = of_period(library, period).await?;
    }
    let topic = period
        .as_ref()
        .map_or(&*search.query, |period| &period.topic);
    if !topic.is_empty() {
        seqs.extend(library.meaning.related_messages(topic).await?);
    }
    seqs.retain(|seq| hits.messages.iter().all(|hit| hit.message.seq != *seq));

    let times = period.map_or(Time(i64::MIN)..Time::NEVER, |period| period.times);
    let related = sqlx::query_as::<_, Hit>(
        "SELECT messages.*, sessions.id AS session_id, title AS session_title, 1 AS related
         FROM (SELECT value, min(key) AS place FROM json_each(?1) GROUP BY value)
         CROSS JOIN messages ON messages.seq = value CROSS JOIN sessions ON sessions.seq = session_seq
         WHERE (?2 IS NULL OR project_id = ?2) AND (?3 IS NULL OR sessions.id = ?3) AND at >= ?4 AND at < ?5
         ORDER BY place LIMIT ?6",
    ).bind(json::to_string(&seqs)).bind(search.project_id.as_deref()).bind(search.session_id.as_deref()).bind(times.start).bind(times.end).bind(room as i64);
    hits.messages
        .extend(related.fetch_all(&library.readers).await?);
    Ok(hits)
}

/// The latest that hold its topic's words. Without a topic, what the user opened each chat with.
async fn of_period(library: &Library, Period { times, topic }: &Period) -> Result<Vec<i64>> {
    let sql = if topic.is_empty() {
        "SELECT opening FROM (
             SELECT (SELECT min(seq) FROM messages
                     WHERE session_seq = sessions.seq AND role = 'user' AND at >= ?1 AND at < ?2) AS opening
             FROM sessions WHERE updated_at >= ?1 AND created_at < ?2)
         WHERE opening IS NOT NULL AND ?3 = '' ORDER BY opening DESC LIMIT 200"
    } else {
        "SELECT seq FROM message_words CROSS JOIN messages ON seq = message_words.rowid
         WHERE message_words MATCH ?3 AND at >= ?1 AND at < ?2 ORDER BY message_words.rowid DESC LIMIT 200"
    };
    let seqs = sqlx::query_scalar(sql)
        .bind(times.start)
        .bind(times.end)
        .bind(messages::holding_all_of(topic));
    Ok(seqs.fetch_all(&library.readers).await?)
}
