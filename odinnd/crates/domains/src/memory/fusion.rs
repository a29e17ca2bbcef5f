//! One score from a memory's words, its meaning, and those of the memories stored around it.
//!
//! What is stored in a row tends to be about one thing: an answer follows its question. So the
//! neighbours count for much, but they only reorder, and make no memory related. The weights here
//! and in `details` were fitted together; `docs/benchmark.md` says how.

use odinn_core::text::words;
use odinn_encoder::Passage;

use super::rank::Scores;

/// For BM25, as a share of the best memory's.
const WORDS: f32 = 1.6;
/// The same, where each term counts as it does in the best of the memories within reach.
const WORDS_NEARBY: f32 = 2.1;
const WORDS_REACH: usize = 2;

/// For cosine similarity, and for the best one within reach.
const MEANING: f32 = 2.6;
const MEANING_NEARBY: f32 = 7.2;
const MEANING_REACH: usize = 4;

/// For the better of the two that are next to it.
const NEIGHBOURS_WORDS: f32 = 0.55;
const NEIGHBOURS_MEANING: f32 = 0.9;

/// The rarity that a stop word is taken to have.
const STOP_WORD_RARITY: f32 = 0.3;

impl Scores {
    /// A name that half of the memories hold says little about which is meant, so it counts little
    /// in the query's vector too.
    pub fn emphasised(&self, query: &str) -> Passage {
        let mut end = 0;
        let weigh = |word: &str| {
            end += word.len();
            let own = words::terms(word);
            let rarities = self
                .terms
                .iter()
                .filter(|term| own.contains(&term.text))
                .map(|term| term.rarity);
            (
                end,
                rarities.reduce(f32::max).unwrap_or(STOP_WORD_RARITY) / STOP_WORD_RARITY,
            )
        };
        Passage {
            emphasis: query
                .split_inclusive(char::is_whitespace)
                .map(weigh)
                .collect(),
            text: query.into(),
        }
    }

    /// Each similarity comes with its place. One of `least` makes a memory related.
    pub fn fuse(&mut self, similarities: Vec<(usize, f32)>, least: f32) {
        let best = self
            .scores
            .iter()
            .copied()
            .fold(f32::MIN_POSITIVE, f32::max);
        let by_words = Vec::from_iter(self.scores.iter().map(|score| score / best));
        let words_nearby = self.words_nearby();
        let meaning_reach = if similarities.is_empty() {
            0
        } else {
            MEANING_REACH
        };
        let mut by_meaning = vec![0.0; by_words.len()];
        for (place, similarity) in similarities {
            by_meaning[place] = similarity;
            self.related[place] |= similarity >= least;
        }

        let as_neighbour = |place: usize| {
            Some(NEIGHBOURS_WORDS * by_words.get(place)? + NEIGHBOURS_MEANING * by_meaning[place])
        };
        for (place, score) in self.scores.iter_mut().enumerate() {
            if self.related[place] {
                let nearby = &by_meaning[around(place, meaning_reach, by_meaning.len())];
                let neighbours = [place.wrapping_sub(1), place + 1].map(as_neighbour);
                *score = WORDS * by_words[place]
                    + WORDS_NEARBY * words_nearby[place] / best
                    + MEANING * by_meaning[place]
                    + MEANING_NEARBY * nearby.iter().copied().fold(0.0, f32::max)
                    + neighbours.into_iter().flatten().fold(0.0, f32::max);
            }
        }
    }

    fn words_nearby(&self) -> Vec<f32> {
        let mut sums = vec![0.0; self.scores.len()];
        // For each place, the last term that reached it, and that term's best share.
        let mut reached = vec![(u32::MAX, 0.0); sums.len()];
        for (number, term) in (0..).zip(&self.terms) {
            for &(holder, share) in &term.shares {
                for place in around(holder, WORDS_REACH, sums.len()) {
                    let (last, best) = reached[place];
                    let counted = if last == number { best } else { 0.0 };
                    sums[place] += (share - counted).max(0.0);
                    reached[place] = (number, share.max(counted));
                }
            }
        }
        sums
    }
}

fn around(place: usize, reach: usize, count: usize) -> std::ops::Range<usize> {
    place.saturating_sub(reach)..(place + reach + 1).min(count)
}
