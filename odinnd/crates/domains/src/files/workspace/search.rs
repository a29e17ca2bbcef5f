//! Literal search. Files are scanned on all cores, then put back in the walk's order.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use odinn_core::{
    error::{Error, Result},
    secrets::PrivateKey,
    text,
};
use rayon::iter::{ParallelBridge, ParallelIterator};
use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Workspace, beneath,
    page::{PageFacts, Paged, Pager, Traversal},
    read::{Excerpt, Location},
    walk::{self, Found, Step},
};

const MAX_QUERY_CHARS: usize = 1024;
const BYTES_PER_FILE: usize = 1_000_000;
const LINES_PER_FILE: usize = 100;
const BYTES_PER_LINE: usize = 2048;

/// Most binary files give themselves away this early, and need not be read further.
const SNIFF_BYTES: usize = 8192;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SearchInput {
    /// Text within one line, of up to 1,024 characters. One or two words find the most.
    query: String,
    #[serde(default)]
    case_sensitive: bool,
    /// A space in `query` also stands for `_`, `-` or nothing, so that words find the names made of
    /// them.
    #[serde(default)]
    any_separator: bool,
    #[serde(flatten)]
    traversal: Traversal,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Findings {
    query: String,
    matches: Vec<FileMatches>,
    searched_files: usize,
    searched_bytes: usize,
    #[serde(flatten)]
    facts: PageFacts,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct FileMatches {
    #[serde(flatten)]
    location: Location,
    digest: String,
    digest_complete: bool,
    /// Only the file's first 1,000,000 bytes were searched.
    truncated: bool,
    /// Its first 100 matching lines.
    matches: Vec<MatchedLine>,
}

#[derive(Serialize, JsonSchema)]
struct MatchedLine {
    /// From 1.
    line: usize,
    text: String,
}

impl Paged for Findings {
    fn facts(&mut self) -> &mut PageFacts {
        &mut self.facts
    }
}

enum Scan {
    Skipped,
    Unreadable,
    Text {
        bytes: usize,
        matches: Option<Box<FileMatches>>,
    },
}

impl Workspace {
    pub fn search(&self, key: &PrivateKey, input: SearchInput) -> Result<Findings> {
        let SearchInput {
            query,
            case_sensitive,
            any_separator,
            traversal,
        } = &input;
        let pattern = compile(query, *case_sensitive, *any_separator)?;
        let empty = |facts| Findings {
            query: query.clone(),
            matches: Vec::new(),
            searched_files: 0,
            searched_bytes: 0,
            facts,
        };
        let (mut pager, walk) = Pager::begin(
            self,
            key,
            traversal,
            true,
            ("search", pattern.as_str(), case_sensitive),
            empty,
        )?;

        // Scanning stops only once it has more than the page can take, so running out of scans
        // below means that the walk has ended.
        let limits = traversal.limits;
        let bytes_scanned = AtomicUsize::new(0);
        let files_matched = AtomicUsize::new(0);
        let wants_more = || {
            bytes_scanned.load(Relaxed) <= limits.max_bytes.get()
                && files_matched.load(Relaxed) <= limits.limit.get()
        };
        let steps = walk
            .take(limits.max_files.get() + 1)
            .take_while(|_| wants_more())
            .enumerate();
        // A shared pattern would lend its scratch space through a lock.
        let own_tools = || (pattern.clone(), Vec::new());
        let scans = steps
            .par_bridge()
            .map_init(own_tools, |(pattern, buffer), (order, step)| {
                let step = step?;
                let scan = scan(&step, pattern, buffer)?;
                if let Scan::Text { bytes, matches } = &scan {
                    bytes_scanned.fetch_add(*bytes, Relaxed);
                    files_matched.fetch_add(usize::from(matches.is_some()), Relaxed);
                }
                Ok((order, step.path, step.found, scan))
            });
        let mut scans = scans.collect::<Result<Vec<_>>>()?;
        scans.sort_unstable_by_key(|(order, ..)| *order);

        for (_, path, found, scan) in scans {
            let (bytes, item) = match &scan {
                Scan::Text { bytes, matches } => (*bytes, matches.as_ref()),
                Scan::Skipped | Scan::Unreadable => (0, None),
            };
            if pager.page.searched_bytes + bytes > limits.max_bytes.get()
                || !pager.admit(&path, found, item)
            {
                return pager.finish(Some(&path));
            }
            match scan {
                Scan::Skipped => {}
                Scan::Unreadable => pager.count_unreadable(),
                Scan::Text { bytes, matches } => {
                    pager.page.searched_files += 1;
                    pager.page.searched_bytes += bytes;
                    pager.page.matches.extend(matches.map(|matches| *matches));
                }
            }
        }
        pager.finish(None)
    }
}

fn compile(query: &str, case_sensitive: bool, any_separator: bool) -> Result<Regex> {
    if !(1..=MAX_QUERY_CHARS).contains(&query.chars().count()) || query.contains('\0') {
        return Err(Error::invalid(
            "`query` must have 1 to 1,024 characters, and no NUL",
        ));
    }
    let mut pattern = regex::escape(query);
    if any_separator {
        // Only between words, as a space at either end is there to mark a word's edge.
        let words = regex::escape(query.trim());
        pattern = pattern.replacen(&words, &words.replace(' ', "[ _-]?"), 1);
    }
    let pattern = RegexBuilder::new(&pattern)
        .case_insensitive(!case_sensitive)
        .build();
    pattern.map_err(|_| Error::internal("the query could not be compiled"))
}

fn scan(step: &Step, pattern: &Regex, buffer: &mut Vec<u8>) -> Result<Scan> {
    if step.found != Found::File {
        return Ok(Scan::Skipped);
    }
    let (file, size) = match beneath::open_file(&step.parent, step.name()) {
        Ok(Some((file, stat))) if stat.st_nlink == 1 => (file, beneath::size(&stat)),
        Err(errno) if walk::is_forbidden(errno) => return Ok(Scan::Unreadable),
        Err(errno) if !walk::is_gone(errno) => {
            return Err(beneath::unreadable(errno).about(&step.path));
        }
        _ => return Ok(Scan::Skipped),
    };
    buffer.clear();
    beneath::fill(&file, buffer, size.min(SNIFF_BYTES))?;
    if size > SNIFF_BYTES && memchr::memchr(0, buffer).is_none() {
        beneath::fill(&file, buffer, size.min(BYTES_PER_FILE))?;
    }
    let excerpt = Excerpt {
        bytes: std::mem::take(buffer),
        size,
    };
    let scan = excerpt.text().map_or(Scan::Skipped, |text| {
        let lines = matching_lines(text, pattern);
        let matches = (!lines.is_empty()).then(|| {
            let location = Location::of(&step.path);
            let truncated = excerpt.is_cut();
            let digest = excerpt.digest();
            Box::new(FileMatches {
                location,
                digest,
                digest_complete: !truncated,
                truncated,
                matches: lines,
            })
        });
        Scan::Text {
            bytes: excerpt.bytes.len(),
            matches,
        }
    });
    *buffer = excerpt.bytes;
    Ok(scan)
}

/// Searches the whole text at once, and looks for line ends only around a match.
fn matching_lines(text: &str, pattern: &Regex) -> Vec<MatchedLine> {
    let mut lines = Vec::new();
    let mut number = 1;
    let mut counted = 0;
    let mut from = 0;
    while lines.len() < LINES_PER_FILE
        && from < text.len()
        && let Some(found) = pattern.find_at(text, from)
    {
        let start = text[..found.start()]
            .rfind('\n')
            .map_or(0, |newline| newline + 1);
        let line = text[start..].lines().next().unwrap_or_default();
        number += memchr::memchr_iter(b'\n', &text.as_bytes()[counted..start]).count();
        counted = start;
        from = start + line.len().max(found.start() - start) + 1;
        if found.end() <= start + line.len() {
            lines.push(MatchedLine {
                line: number,
                text: text::first_bytes(line, BYTES_PER_LINE).into(),
            });
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use odinn_core::testing::seeded;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn agrees_with_searching_line_by_line(text in "[aAþÞ.\r\n]{0,40}", query in "[aÞ.\r\n]{1,2}") {
            let found = matching_lines(&text, &compile(&query, false, false).unwrap());
            let expected = (1..).zip(text.lines()).filter(|(_, line)| line.to_lowercase().contains(&query.to_lowercase()));
            prop_assert!(found.iter().map(|found| (found.line, found.text.as_str())).eq(expected));
        }
    }
}
