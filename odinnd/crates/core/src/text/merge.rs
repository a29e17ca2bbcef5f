//! Merging what two sides have done to one text.
//!
//! Unlike Git, it takes changes to neighbouring lines as independent. They conflict only where both
//! sides replace the same line, or add lines at the same place.

use std::ops::Range;

use gix::{bstr::ByteSlice, diff::blob::InternedInput};

use super::differences;

#[derive(Clone, Copy)]
pub struct Side<'a> {
    /// For the markers around a conflict.
    pub name: &'a str,
    pub text: &'a [u8],
}

pub struct Merged {
    /// Where the sides conflict, it has both, between Git's markers.
    pub text: Vec<u8>,
    pub has_conflicts: bool,
}

/// What one side has in the place of some lines of the base.
struct Replacement {
    side: usize,
    of: Range<usize>,
    text: Vec<u8>,
}

pub fn three_way(base: &[u8], sides: [Side<'_>; 2]) -> Merged {
    let lines: Vec<&[u8]> = base.lines_with_terminator().collect();
    let mut replacements: Vec<_> = (0..2)
        .flat_map(|side| replacements(base, side, sides[side].text))
        .collect();
    replacements.sort_by_key(|replacement| (replacement.of.start, replacement.of.end));

    let mut merged = Merged {
        text: Vec::new(),
        has_conflicts: false,
    };
    let mut done = 0;
    let mut rest = replacements.as_slice();
    while !rest.is_empty() {
        let (count, span) = first_overlapping(rest);
        let group;
        (group, rest) = rest.split_at(count);
        merged.push(&lines[done..span.start].concat());
        done = span.end;

        let [one, other] = [0, 1].map(|side| version(&lines, span.clone(), group, side));
        if count == 1 {
            merged.push(&group[0].text);
        } else if one == other {
            merged.push(&one);
        } else {
            merged.has_conflicts = true;
            merged.push(format!("<<<<<<< {}\n", sides[0].name).as_bytes());
            merged.push(&one);
            merged.push(b"=======\n");
            merged.push(&other);
            merged.push(format!(">>>>>>> {}\n", sides[1].name).as_bytes());
        }
    }
    merged.push(&lines[done..].concat());
    merged
}

impl Merged {
    /// One side's last line may have no line break, and must not run into the other's.
    fn push(&mut self, lines: &[u8]) {
        if !lines.is_empty() && self.text.last().is_some_and(|&last| last != b'\n') {
            self.text.push(b'\n');
        }
        self.text.extend(lines);
    }
}

fn replacements(base: &[u8], side: usize, text: &[u8]) -> Vec<Replacement> {
    let input = InternedInput::new(base, text);
    let widen = |lines: Range<u32>| lines.start as usize..lines.end as usize;
    let hunks = differences::find(&input).into_iter();
    hunks
        .map(|hunk| Replacement {
            side,
            of: widen(hunk.before),
            text: input.after[widen(hunk.after)]
                .iter()
                .flat_map(|&token| input.interner[token])
                .copied()
                .collect(),
        })
        .collect()
}

/// How many at the start overlap one another, and the lines that they span.
fn first_overlapping(replacements: &[Replacement]) -> (usize, Range<usize>) {
    let mut span = replacements[0].of.clone();
    let mut count = 1;
    while let Some(next) = replacements.get(count)
        && (next.of.start < span.end || next.of == span)
    {
        span.end = span.end.max(next.of.end);
        count += 1;
    }
    (count, span)
}

/// The lines of `span`, as `side` has them.
fn version(lines: &[&[u8]], span: Range<usize>, group: &[Replacement], side: usize) -> Vec<u8> {
    let mut text = Vec::new();
    let mut done = span.start;
    for replacement in group.iter().filter(|replacement| replacement.side == side) {
        text.extend(lines[done..replacement.of.start].concat());
        text.extend(&replacement.text);
        done = replacement.of.end;
    }
    text.extend(lines[done..span.end].concat());
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn merge(base: &str, one: &str, other: &str) -> (String, bool) {
        let side = |name, text| Side {
            name,
            text: str::as_bytes(text),
        };
        let merged = three_way(base.as_bytes(), [side("one", one), side("other", other)]);
        (
            String::from_utf8(merged.text).unwrap(),
            merged.has_conflicts,
        )
    }

    #[test]
    fn changes_to_different_lines_are_both_kept() {
        let cases = [
            ("a\nb\nc\n", "A\nb\nc\n", "a\nb\nC\n", "A\nb\nC\n"),
            ("a\nb\n", "A\nb\n", "a\nB\n", "A\nB\n"),
            ("a\nb\n", "a\nx\nb\n", "a\nB\n", "a\nx\nB\n"),
            ("a\nb\nc\n", "a\nc\n", "a\nb\nc\nd\n", "a\nc\nd\n"),
            ("a\nb\n", "A\nb\n", "A\nb\nc\n", "A\nb\nc\n"),
            ("a\r\nb\r\n", "A\r\nb\r\n", "a\r\nB\r\n", "A\r\nB\r\n"),
            ("a\nb\n", "a\nB", "a\nb\nc\n", "a\nB\nc\n"),
        ];
        for (base, one, other, merged) in cases {
            assert_eq!(merge(base, one, other), (merged.into(), false));
            assert_eq!(merge(base, other, one), (merged.into(), false));
        }
    }

    #[test]
    fn a_conflict_holds_both_sides() {
        let marked =
            |one, other| format!("a\n<<<<<<< one\n{one}=======\n{other}>>>>>>> other\nz\n");
        let cases = [
            ("m\n", "1\n", "2\n"),
            ("", "1\n", "2\n"),
            ("m\n", "", "2\n"),
            ("m\nn\n", "1\n", "m\n2\nn\n"),
        ];
        for (base, one, other) in cases {
            let within = |lines| format!("a\n{lines}z\n");
            let merged = merge(&within(base), &within(one), &within(other));
            assert_eq!(merged, (marked(one, other), true));
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_side_that_adds_nothing_changes_nothing(base in "[ab\n]{0,30}", changed in "[ab\n]{0,30}") {
            prop_assert_eq!(merge(&base, &base, &changed), (changed.clone(), false));
            prop_assert_eq!(merge(&base, &changed, &base), (changed.clone(), false));
            prop_assert_eq!(merge(&base, &changed, &changed), (changed, false));
        }

        #[test]
        fn no_new_line_is_lost(base in "([ab]\n){0,12}", one in "([ab1]\n){0,12}", other in "([ab2]\n){0,12}") {
            let (merged, _) = merge(&base, &one, &other);
            prop_assert_eq!(merged.matches('1').count(), one.matches('1').count());
            prop_assert_eq!(merged.matches('2').count(), other.matches('2').count());
        }
    }
}
