//! What else speaks for a memory: when it was stored, and what a closer look at the best few shows.

use odinn_core::{error::Result, json, store::decode, text::words};
use sqlx::SqlitePool;

use super::{
    period::{self, Period},
    rank::Scores,
};

/// About as much as all of a query's words.
const IN_PERIOD: f32 = 3.0;

/// So many are looked at, in so many of their first characters.
const CANDIDATES: usize = 50;
const GLANCE_CHARS: u32 = 500;

/// For one whose subject, or a heading such as `Ada:`, is named in the query.
const LABEL: f32 = 2.6;
const MAX_HEADING_WORDS: usize = 3;

/// For one that says when something was, and more if the query asks that.
const DATED: f32 = 0.7;
const DATED_WHEN_ASKED: f32 = 1.7;

/// For the logarithm of its length, since a few words seldom hold a fact.
const LENGTH: f32 = 0.35;
const ENOUGH_WORDS: usize = 30;

impl Scores {
    /// A query that names nothing but a time asks for all of that time.
    pub async fn favour(&mut self, readers: &SqlitePool, period: &Period) -> Result<()> {
        let stored = sqlx::query_scalar(
            "SELECT json_group_array(seq) FROM memories WHERE at >= ? AND at < ?",
        );
        let stored = stored.bind(period.times.start).bind(period.times.end);
        for seq in decode::<Vec<usize>>(stored.fetch_one(readers).await?)? {
            if let Some(place) = self.place(seq) {
                self.scores[place] += IN_PERIOD;
                self.related[place] |= period.topic.is_empty();
            }
        }
        Ok(())
    }

    /// It only adds, so the best few stay ahead of the rest, and pages stay in order.
    pub async fn look_closer(&mut self, readers: &SqlitePool, query: &str) -> Result<()> {
        let seqs = Vec::from_iter(self.best(CANDIDATES).into_iter().map(|(seq, _)| seq));
        let glances = sqlx::query_scalar(
            "SELECT json_group_array(json_array(seq, nullif(subject, 'general'), substr(body ->> 'text', 1, ?)))
             FROM json_each(?) wanted CROSS JOIN memories ON seq = wanted.value",
        ).bind(GLANCE_CHARS).bind(json::to_string(&seqs));
        let glances: Vec<(usize, Option<String>, String)> =
            decode(glances.fetch_one(readers).await?)?;

        let dated = DATED + DATED_WHEN_ASKED * f32::from(period::asks_when(query));
        for (seq, subject, text) in glances {
            let heading = text.split_once(": ").map(|(heading, _)| heading);
            let heading = heading.filter(|heading| heading.split(' ').count() <= MAX_HEADING_WORDS);
            let is_named = subject
                .as_deref()
                .into_iter()
                .chain(heading)
                .any(|label| self.is_named(label));
            let length = text.split_whitespace().take(ENOUGH_WORDS).count() as f32;
            if let Some(place) = self.place(seq) {
                self.scores[place] += LABEL * f32::from(is_named)
                    + dated * f32::from(period::is_mentioned_in(&text))
                    + LENGTH * length.ln_1p();
            }
        }
        Ok(())
    }

    fn is_named(&self, label: &str) -> bool {
        let label = words::terms(label);
        self.terms.iter().any(|term| label.contains(&term.text))
    }
}
