//! Scoring a pool of memories against a query.
//!
//! FTS5 says where each term occurs, and BM25 is summed here. Its own `bm25()` would look up every
//! matching row, and would weigh words by how rare they are in all scopes, not in the one searched.

use std::collections::BTreeSet;

use futures_util::future::try_join_all;
use odinn_core::{error::Result, store::decode, text::words::Word};
use tokio::sync::Semaphore;

use super::{Library, filter::Filter, table::LENGTHS};

/// BM25's usual constants: how fast repeats stop counting, and how much length does.
const K1: f32 = 1.2;
const B: f32 = 0.75;

/// Look-ups leave half of the database's readers to everybody else.
static LOOK_UPS: Semaphore = Semaphore::const_new(2);

/// A query with more terms than this may hold much of the index in memory, so such queries take
/// turns.
const FEW_TERMS: usize = 32;
static LONG_QUERIES: Semaphore = Semaphore::const_new(1);

pub struct Scores {
    /// One for each memory in the pool.
    seqs: Vec<u32>,
    pub scores: Vec<f32>,
    pub related: Vec<bool>,
    /// Those of the query.
    pub terms: Vec<Term>,
    /// By `seq`, a memory's place in the lists above.
    places: Vec<Option<u32>>,
}

pub struct Term {
    pub text: String,
    pub rarity: f32,
    /// What it adds to the score of each memory that holds it, by that one's place.
    pub shares: Vec<(usize, f32)>,
}

/// How often a term occurs in one memory.
struct Posting {
    place: usize,
    count: f32,
    length: f32,
}

impl Scores {
    /// The pool and the terms are read side by side, on connections of their own.
    pub async fn by_words(library: &Library, filter: &Filter, words: &[Word]) -> Result<Self> {
        let terms: BTreeSet<&String> = words.iter().flat_map(|word| &word.terms).collect();
        let _turn = if terms.len() > FEW_TERMS {
            LONG_QUERIES.acquire().await.ok()
        } else {
            None
        };
        let look_up = |term| async move {
            let _reader = LOOK_UPS.acquire().await;
            let rows = sqlx::query_scalar(
                "SELECT json_group_array(doc) FROM memory_occurrences WHERE term = ?",
            );
            decode::<Vec<usize>>(rows.bind(term).fetch_one(&library.readers).await?)
        };
        let (pool, occurrences) = tokio::try_join!(
            library.pools.get(&library.readers, filter),
            try_join_all(terms.iter().copied().map(look_up))
        )?;
        let mut ranking = Self::zero(pool);
        let postings: Vec<_> = occurrences
            .into_iter()
            .map(|occurrences| ranking.postings(&occurrences))
            .collect();
        ranking.add_bm25(terms, &postings);
        Ok(ranking)
    }

    pub fn zero(seqs: Vec<u32>) -> Self {
        let mut places = vec![None; seqs.last().map_or(0, |&last| last as usize + 1)];
        for (place, &seq) in (0..).zip(&seqs) {
            places[seq as usize] = Some(place);
        }
        Self {
            scores: vec![0.0; seqs.len()],
            related: vec![false; seqs.len()],
            terms: Vec::new(),
            seqs,
            places,
        }
    }

    pub fn place(&self, seq: usize) -> Option<usize> {
        self.places.get(seq)?.map(|place| place as usize)
    }

    /// `occurrences` has a row's number once for each time that the term occurs in it.
    fn postings(&self, occurrences: &[usize]) -> Vec<Posting> {
        let posting = |same: &[usize]| {
            let place = self.place(same[0] / LENGTHS)?;
            Some(Posting {
                place,
                count: same.len() as f32,
                length: (same[0] % LENGTHS) as f32,
            })
        };
        occurrences
            .chunk_by(usize::eq)
            .filter_map(posting)
            .collect()
    }

    /// The mean length is that of the memories which match at all.
    fn add_bm25(&mut self, texts: BTreeSet<&String>, terms: &[Vec<Posting>]) {
        let pool_size = self.seqs.len() as f32;
        let mut matched = 0.0;
        let mut total_length = 0.0;
        for posting in terms.iter().flatten() {
            if !std::mem::replace(&mut self.related[posting.place], true) {
                matched += 1.0;
                total_length += posting.length;
            }
        }
        for (text, postings) in texts.into_iter().zip(terms) {
            let mut shares = Vec::with_capacity(postings.len());
            let holders = postings.len() as f32;
            let rarity = ((pool_size - holders + 0.5) / (holders + 0.5)).ln_1p();
            for &Posting {
                place,
                count,
                length,
            } in postings
            {
                let damping = K1 * (1.0 - B + B * length * matched / f32::max(total_length, 1.0));
                let share = rarity * count * (K1 + 1.0) / (count + damping);
                self.scores[place] += share;
                shares.push((place, share));
            }
            self.terms.push(Term {
                text: text.clone(),
                rarity,
                shares,
            });
        }
    }

    /// The best `count` related memories with their scores. Of equals, the newer comes first.
    pub fn best(&self, count: usize) -> Vec<(i64, f32)> {
        let better_first = |a: &(i64, f32), b: &(i64, f32)| b.1.total_cmp(&a.1).then(b.0.cmp(&a.0));
        let mut best = Vec::new();
        // Once `count` are known to be no worse than this, most of the pool needs no second look.
        let mut floor = f32::NEG_INFINITY;
        for (place, &score) in self.scores.iter().enumerate() {
            if score >= floor && self.related[place] {
                best.push((i64::from(self.seqs[place]), score));
                if best.len() > count.saturating_mul(2) {
                    floor = best.select_nth_unstable_by(count, better_first).1.1;
                    best.truncate(count);
                }
            }
        }
        best.sort_unstable_by(better_first);
        best.truncate(count);
        best
    }
}

#[cfg(test)]
mod tests {
    use odinn_core::testing::seeded;
    use proptest::prelude::*;

    use super::*;

    fn ranking(similarities: &[f32]) -> Scores {
        let mut scores = Scores::zero((1..=similarities.len() as u32).collect());
        scores.fuse(similarities.iter().copied().enumerate().collect(), 0.3);
        scores
    }

    #[test]
    fn context_reorders_the_related_and_adds_no_other() {
        let order: Vec<_> = ranking(&[0.45, 0.0, 0.0, 0.2, 0.9, 0.4])
            .best(9)
            .iter()
            .map(|(seq, _)| *seq)
            .collect();
        assert_eq!(order, [5, 6, 1]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_short_ranking_starts_the_long_one(
            tenths in prop::collection::vec(0..6_u8, 0..40),
            count in 0..20_usize,
        ) {
            let scores = ranking(&Vec::from_iter(tenths.iter().map(|&it| f32::from(it) / 10.0)));
            let short = scores.best(count);
            let long = scores.best(usize::MAX);
            prop_assert_eq!(&short[..], &long[..count.min(long.len())]);
            prop_assert!(long.is_sorted_by(|a, b| (a.1, a.0) > (b.1, b.0)));
        }
    }
}
