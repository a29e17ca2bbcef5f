//! Finding the lines of a text that match a query.

use regex::bytes::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::Serialize;

use crate::error::{Error, Result};

const MAX_QUERY_CHARS: usize = 1024;
const MAX_COMPILED_BYTES: usize = 4 << 20;
const MAX_LINES: usize = 100;
const MAX_LINE_BYTES: usize = 2048;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Literal,
    /// A space also stands for `_`, `-` or nothing.
    Words,
    Regex,
}

/// It works on bytes, so one that is no UTF-8 hides nothing else.
#[derive(Clone)]
pub struct Pattern(Regex);

#[derive(Serialize, JsonSchema)]
pub struct MatchedLine {
    /// From 1.
    pub line: usize,
    pub text: String,
    /// With `context`: the lines around it, without those that another match has.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub before: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
}

#[derive(Default)]
pub struct Matches {
    /// The first 100.
    pub lines: Vec<MatchedLine>,
    /// How many others there are.
    pub more: usize,
}

impl Pattern {
    pub fn new(query: &str, syntax: Syntax, case_sensitive: bool) -> Result<Self> {
        if !(1..=MAX_QUERY_CHARS).contains(&query.chars().count()) || query.contains('\0') {
            return Err(Error::invalid(
                "`query` must have 1 to 1,024 characters, and no NUL",
            ));
        }
        let source = match syntax {
            Syntax::Literal => regex::escape(query),
            Syntax::Words => {
                // Only between words, as a space at either end is there to mark a word's edge.
                let words = regex::escape(query.trim());
                regex::escape(query).replacen(&words, &words.replace(' ', "[ _-]?"), 1)
            }
            Syntax::Regex => query.into(),
        };
        let regex = RegexBuilder::new(&source)
            .case_insensitive(!case_sensitive)
            .multi_line(true)
            .crlf(true)
            .size_limit(MAX_COMPILED_BYTES)
            .build();
        regex.map(Self).map_err(|error| {
            Error::invalid_field("query", error)
                .hint("Correct the expression, or search without `regex`.")
        })
    }

    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    /// Each with up to `context` lines on either side.
    pub fn find_in(&self, text: &[u8], context: usize) -> Matches {
        let mut matches = Matches::default();
        // Most texts have none, which one pass shows.
        if !self.0.is_match(text) {
            return matches;
        }
        let mut earlier = std::collections::VecDeque::new();
        let mut owed_after = 0;
        for (number, line) in (1..).zip(lines(text)) {
            if !self.0.is_match(line) {
                if let Some(last) = matches.lines.last_mut().filter(|_| owed_after > 0) {
                    last.after.push(shown(line));
                    owed_after -= 1;
                } else {
                    earlier.push_back(line);
                    earlier.drain(..earlier.len().saturating_sub(context));
                }
            } else if matches.lines.len() < MAX_LINES {
                let before = earlier.drain(..).map(shown).collect();
                matches.lines.push(MatchedLine {
                    line: number,
                    text: shown(line),
                    before,
                    after: Vec::new(),
                });
                owed_after = context;
            } else {
                matches.more += 1;
                owed_after = 0;
            }
        }
        matches
    }
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n').map(|line| {
        line.strip_suffix(b"\r\n")
            .or(line.strip_suffix(b"\n"))
            .unwrap_or(line)
    })
}

fn shown(line: &[u8]) -> String {
    // With enough over the limit to keep the last character whole.
    let start = &line[..line.len().min(MAX_LINE_BYTES + 4)];
    super::first_bytes(&String::from_utf8_lossy(start), MAX_LINE_BYTES).into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn agrees_with_searching_line_by_line(
            text in "[aAþÞ.\r\n]{0,40}",
            query in "[aÞ.\r\n]{1,2}",
        ) {
            let pattern = Pattern::new(&query, Syntax::Literal, false).unwrap();
            let found = pattern.find_in(text.as_bytes(), 0).lines;
            let expected = (1..)
                .zip(text.lines())
                .filter(|(_, line)| line.to_lowercase().contains(&query.to_lowercase()));
            prop_assert!(found.iter().map(|one| (one.line, one.text.as_str())).eq(expected));
        }

        #[test]
        fn each_line_near_a_match_is_given_once(text in "([xab]\n){0,30}", context in 0..4_usize) {
            let pattern = Pattern::new("^x$", Syntax::Regex, true).unwrap();
            let mut given = Vec::new();
            for found in pattern.find_in(text.as_bytes(), context).lines {
                let first = found.line - found.before.len();
                given.extend((first..).zip([found.before, vec![found.text], found.after].concat()));
            }
            let all: Vec<(usize, String)> = (1..).zip(text.lines().map(String::from)).collect();
            let is_near = |number: usize| {
                all.iter().any(|(other, line)| line == "x" && other.abs_diff(number) <= context)
            };
            let expected = all.iter().filter(|(number, _)| is_near(*number));
            prop_assert!(given.iter().eq(expected));
        }
    }
}
