//! The hunks of a unified diff, laid out as Git lays them out.

use std::ops::Range;

use gix::{
    bstr::ByteSlice,
    diff::blob::{InternedInput, Token},
};

use super::differences;

const CONTEXT_LINES: u32 = 3;
const MAX_HEADING_BYTES: usize = 80;

/// Whether a hunk's `@@` line repeats the nearest line above it that starts a definition.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Headings {
    Shown,
    Omitted,
}

/// The hunks that turn `before` into `after`. Bytes that are not UTF-8 become U+FFFD.
pub fn hunks(before: &[u8], after: &[u8], headings: Headings) -> String {
    exact_hunks(before, after, headings)
        .to_str_lossy()
        .into_owned()
}

pub fn exact_hunks(before: &[u8], after: &[u8], headings: Headings) -> Vec<u8> {
    let input = InternedInput::new(before, after);
    let changes = differences::find(&input);
    let mut out = Vec::new();
    let mut heading: &[u8] = b"";
    let mut searched_for_heading = 0;
    for group in changes.chunk_by(|a, b| b.before.start - a.before.end <= 2 * CONTEXT_LINES) {
        let first = &group[0];
        let last = &group[group.len() - 1];
        let above = first.before.start.min(CONTEXT_LINES);
        let below = (input.before.len() as u32 - last.before.end).min(CONTEXT_LINES);
        let old = first.before.start - above..last.before.end + below;
        let new = first.after.start - above..last.after.end + below;

        out.extend(format!("@@ -{} +{} @@", span(&old), span(&new)).bytes());
        if headings == Headings::Shown {
            let mut unseen = lines(&input, &input.before, searched_for_heading..old.start);
            heading = unseen
                .rfind(|line| starts_definition(line))
                .unwrap_or(heading);
            searched_for_heading = old.start;
            if !heading.is_empty() {
                out.push(b' ');
                out.extend(heading[..heading.len().min(MAX_HEADING_BYTES)].trim_ascii_end());
            }
        }
        out.push(b'\n');

        let mut next = old.start;
        for change in group {
            write_lines(
                &mut out,
                b' ',
                lines(&input, &input.before, next..change.before.start),
            );
            write_lines(
                &mut out,
                b'-',
                lines(&input, &input.before, change.before.clone()),
            );
            write_lines(
                &mut out,
                b'+',
                lines(&input, &input.after, change.after.clone()),
            );
            next = change.before.end;
        }
        write_lines(&mut out, b' ', lines(&input, &input.before, next..old.end));
    }
    out
}

fn lines<'a>(
    input: &InternedInput<&'a [u8]>,
    side: &[Token],
    range: Range<u32>,
) -> impl DoubleEndedIterator<Item = &'a [u8]> {
    side[range.start as usize..range.end as usize]
        .iter()
        .map(|&token| input.interner[token])
}

fn starts_definition(line: &[u8]) -> bool {
    line.first()
        .is_some_and(|&byte| byte.is_ascii_alphabetic() || byte == b'_' || byte == b'$')
}

fn span(lines: &Range<u32>) -> String {
    match lines.len() {
        0 => format!("{},0", lines.start),
        1 => format!("{}", lines.start + 1),
        count => format!("{},{count}", lines.start + 1),
    }
}

fn write_lines<'a>(out: &mut Vec<u8>, sign: u8, lines: impl Iterator<Item = &'a [u8]>) {
    for line in lines {
        out.push(sign);
        out.extend(line);
        if !line.ends_with(b"\n") {
            out.extend(b"\n\\ No newline at end of file\n");
        }
    }
}
