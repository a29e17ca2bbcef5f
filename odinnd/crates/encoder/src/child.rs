//! The child's side: for each line of passages on stdin, their vectors on stdout.

use std::{
    io::{self, Write},
    path::Path,
};

use rayon::prelude::*;
use tokenizers::{Tokenizer, TruncationParams};

use crate::{DIMENSIONS, Passage, TOKENIZER, WEIGHTS, bert::Bert};

/// Followed by a model's folder, it makes `odinnd` this child.
pub const FLAG: &str = "--encode-with";

/// The most that the models were trained on.
const MAX_TOKENS: usize = 256;

/// It ends with its stdin, and so with the daemon.
pub fn main(folder: &Path) -> tokenizers::Result<()> {
    let (tokenizer, bert) = rayon::join(
        || Tokenizer::from_file(folder.join(TOKENIZER)),
        || Bert::load(&folder.join(WEIGHTS)),
    );
    let (mut tokenizer, bert) = (tokenizer?, bert?);
    let truncation = TruncationParams {
        max_length: MAX_TOKENS,
        ..TruncationParams::default()
    };
    tokenizer
        .with_padding(None)
        .with_truncation(Some(truncation))?;

    for line in io::stdin().lines() {
        let passages: Vec<Passage> = serde_json::from_str(&line?)?;
        let vectors = passages
            .par_iter()
            .map(|passage| embed(&tokenizer, &bert, passage));
        let numbers = vectors.collect::<Result<Vec<_>, _>>()?.concat();
        io::stdout().write_all(&Vec::from_iter(
            numbers.into_iter().flat_map(f32::to_le_bytes),
        ))?;
        io::stdout().flush()?;
    }
    Ok(())
}

/// The sum of its tokens' states, which points the same way as their mean.
fn embed(
    tokenizer: &Tokenizer,
    bert: &Bert,
    passage: &Passage,
) -> tokenizers::Result<[f32; DIMENSIONS]> {
    let tokens = tokenizer.encode(passage.text.as_str(), true)?;
    let states = bert.states(tokens.get_ids())?;
    let mut vector = [0.0; DIMENSIONS];
    for (state, &(start, end)) in states.chunks(DIMENSIONS).zip(tokens.get_offsets()) {
        let stretch = passage
            .emphasis
            .iter()
            .find(|(limit, _)| start < end && end <= *limit);
        let weight = stretch.map_or(1.0, |(_, weight)| *weight);
        for (sum, number) in vector.iter_mut().zip(state) {
            *sum += weight * number;
        }
    }
    Ok(vector)
}
