//! Which lines differ, in time that grows no faster than the input.
//!
//! Myers' algorithm takes minutes on a megabyte of repeated lines. So a long text is first cut at
//! the lines that each side has just once, and a stretch that is still too long counts as replaced
//! whole.

use std::ops::Range;

use gix::diff::blob::{Algorithm, Hunk, InternedInput, Token, diff_with_slider_heuristics};

/// Up to so many on both sides together, the result is Git's own.
const MAX_COMPARED_LINES: usize = 16_000;

/// A stretch this short costs so little that it is always compared.
const CHEAP_LINES: usize = 64;

type Lines<'a> = InternedInput<&'a [u8]>;

pub fn find(input: &Lines<'_>) -> Vec<Hunk> {
    if input.before.len() + input.after.len() <= MAX_COMPARED_LINES {
        return compare(input);
    }
    let mut hunks = Vec::new();
    let mut lines_left = MAX_COMPARED_LINES;
    let mut start = (0, 0);
    for end in anchors(input)
        .into_iter()
        .chain([(input.before.len(), input.after.len())])
    {
        let (before, after) = without_common_ends(input, start.0..end.0, start.1..end.1);
        start = (end.0 + 1, end.1 + 1);
        let cost = Some(before.len() + after.len())
            .filter(|&lines| lines > CHEAP_LINES)
            .unwrap_or(0);
        if before.is_empty() || after.is_empty() || cost > lines_left {
            let whole = Hunk {
                before: narrow(&before),
                after: narrow(&after),
            };
            hunks.extend((!before.is_empty() || !after.is_empty()).then_some(whole));
        } else {
            lines_left -= cost;
            hunks.extend(compare_stretch(input, before, after));
        }
    }
    hunks
}

fn compare(input: &Lines<'_>) -> Vec<Hunk> {
    diff_with_slider_heuristics(Algorithm::Myers, input)
        .hunks()
        .collect()
}

fn compare_stretch(input: &Lines<'_>, before: Range<usize>, after: Range<usize>) -> Vec<Hunk> {
    let text = |&token: &Token| input.interner[token];
    let mut stretch = Lines::default();
    stretch.update_before(input.before[before.clone()].iter().map(text));
    stretch.update_after(input.after[after.clone()].iter().map(text));
    let shift = |lines: Range<u32>, by: usize| lines.start + by as u32..lines.end + by as u32;
    let place = |hunk: Hunk| Hunk {
        before: shift(hunk.before, before.start),
        after: shift(hunk.after, after.start),
    };
    compare(&stretch).into_iter().map(place).collect()
}

fn narrow(lines: &Range<usize>) -> Range<u32> {
    lines.start as u32..lines.end as u32
}

fn without_common_ends(
    input: &Lines<'_>,
    before: Range<usize>,
    after: Range<usize>,
) -> (Range<usize>, Range<usize>) {
    let old = &input.before[before.clone()];
    let new = &input.after[after.clone()];
    let head = old
        .iter()
        .zip(new)
        .take_while(|(old, new)| old == new)
        .count();
    let tail = old[head..]
        .iter()
        .rev()
        .zip(new[head..].iter().rev())
        .take_while(|(old, new)| old == new)
        .count();
    (
        before.start + head..before.end - tail,
        after.start + head..after.end - tail,
    )
}

/// The places, before and after, of the most lines that are unique on both sides and keep their
/// order.
fn anchors(input: &Lines<'_>) -> Vec<(usize, usize)> {
    // For each distinct line, how often it occurs and where it last does.
    let tally = |side: &[Token]| {
        let mut seen = vec![(0_u32, 0_u32); input.interner.num_tokens() as usize];
        for (place, token) in (0..).zip(side) {
            seen[token.0 as usize] = (seen[token.0 as usize].0 + 1, place);
        }
        seen
    };
    let old = tally(&input.before);
    let new = tally(&input.after);
    let unique = input.before.iter().filter_map(|token| {
        match (old[token.0 as usize], new[token.0 as usize]) {
            ((1, before), (1, after)) => Some((before as usize, after as usize)),
            _ => None,
        }
    });
    longest_rising(&unique.collect::<Vec<_>>())
}

/// Patience sorting, by the second of each pair.
fn longest_rising(pairs: &[(usize, usize)]) -> Vec<(usize, usize)> {
    let mut tops = Vec::<usize>::new();
    let mut previous = Vec::with_capacity(pairs.len());
    for (index, pair) in pairs.iter().enumerate() {
        let pile = tops.partition_point(|&top| pairs[top].1 < pair.1);
        previous.push(pile.checked_sub(1).map(|left| tops[left]));
        match tops.get_mut(pile) {
            Some(top) => *top = index,
            None => tops.push(index),
        }
    }
    let backwards = std::iter::successors(tops.last().copied(), |&index| previous[index]);
    let mut rising: Vec<_> = backwards.map(|index| pairs[index]).collect();
    rising.reverse();
    rising
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn changes(before: &str, after: &str) -> Vec<Hunk> {
        find(&InternedInput::new(before.as_bytes(), after.as_bytes()))
    }

    #[test]
    fn edits_far_apart_in_a_long_file_stay_small_and_repetition_is_replaced_whole() {
        let before: String = (0..MAX_COMPARED_LINES)
            .map(|number| format!("line {number}\n\n"))
            .collect();
        let after = before
            .replace("line 5\n", "five\n")
            .replace("line 15000\n", "");
        let expected = [
            Hunk {
                before: 10..11,
                after: 10..11,
            },
            Hunk {
                before: 30_000..30_001,
                after: 30_000..30_000,
            },
        ];
        assert_eq!(changes(&before, &after), expected);
        assert_eq!(
            changes(&"\n".repeat(40_000), &"\n\nx\n".repeat(10_000)).len(),
            1
        );
    }

    proptest! {
            #![proptest_config(ProptestConfig { cases: 32, ..crate::testing::seeded() })]

            #[test]
            fn the_hunks_turn_one_side_into_the_other(old in "([a-h]\n){0,24}", new in "([a-h]\n){0,24}") {
                let padding = "\n".repeat(MAX_COMPARED_LINES);
    let old = old + &padding;
    let new = new + &padding;
                let (mut lines, wanted): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
                for Hunk { before, after } in changes(&old, &new).into_iter().rev() {
                    let added = wanted[after.start as usize..after.end as usize].iter().copied();
                    lines.splice(before.start as usize..before.end as usize, added);
                }
                prop_assert!(lines == wanted);
            }
        }
}
