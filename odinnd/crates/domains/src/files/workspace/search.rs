//! Searching files. They are scanned on all cores, then put back in the walk's order.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use odinn_core::{
    digest,
    error::Result,
    json::Bounded,
    secrets::PrivateKey,
    text::matching::{MatchedLine, Pattern, Syntax},
};
use rayon::iter::{ParallelBridge, ParallelIterator};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Workspace, beneath,
    page::{PageFacts, Paged, Pager, Traversal},
    read::Location,
    walk::{self, Found, Step, Walk},
};

const BYTES_PER_FILE: usize = 32 << 20;
/// A file counts for no more against a page's `maxBytes`, so that a large one still fits a page.
const MAX_CHARGED_BYTES: usize = 1_000_000;
/// Most binary files give themselves away this early, and need not be read further.
const SNIFF_BYTES: usize = 8192;
const MAX_NAMED_UNREAD: usize = 20;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SearchInput {
    /// Text within one line, of up to 1,024 characters.
    query: String,
    /// `query` is a regular expression.
    #[serde(default)]
    regex: bool,
    /// How many lines to give before and after each match.
    #[serde(default)]
    context: Bounded<0, 20, 0>,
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
    /// Up to 20 of the files and folders that were not read, or not to their end.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unread: Vec<Unread>,
    /// How many there were in all.
    #[serde(skip_serializing_if = "Option::is_none")]
    unread_count: Option<usize>,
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
    /// Only the file's first 32 MiB were searched.
    truncated: bool,
    /// Its first 100 matching lines.
    matches: Vec<MatchedLine>,
    /// How many other lines match.
    #[serde(skip_serializing_if = "Option::is_none")]
    more_matches: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct Unread {
    path: String,
    reason: Obstacle,
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Obstacle {
    Binary,
    HardLinked,
    NoPermission,
    TooDeep,
    TooLarge,
}

impl Paged for Findings {
    fn facts(&mut self) -> &mut PageFacts {
        &mut self.facts
    }
}

/// What came of one step of the walk.
#[derive(Default)]
struct Scan {
    /// `None` unless it is a file that was searched.
    bytes: Option<usize>,
    matches: Option<Box<FileMatches>>,
    obstacle: Option<Obstacle>,
}

impl Scan {
    fn stopped_by(obstacle: Obstacle) -> Self {
        Self {
            obstacle: Some(obstacle),
            ..Self::default()
        }
    }

    fn charged_bytes(&self) -> usize {
        self.bytes.unwrap_or(0).min(MAX_CHARGED_BYTES)
    }
}

impl Workspace {
    pub fn search(&self, key: &PrivateKey, mut input: SearchInput) -> Result<Findings> {
        let recursive = !input.traversal.narrow_to_file(self)?;
        let pattern = Pattern::new(&input.query, input.syntax(), input.case_sensitive)?;
        let empty = |facts| Findings {
            query: input.query.clone(),
            matches: Vec::new(),
            searched_files: 0,
            searched_bytes: 0,
            unread: Vec::new(),
            unread_count: None,
            facts,
        };
        let request = (
            "search",
            pattern.as_str(),
            input.case_sensitive,
            input.context,
        );
        let (mut pager, walk) =
            Pager::begin(self, key, &input.traversal, recursive, request, empty)?;

        let mut charged_bytes = 0;
        for (path, found, scan) in input.scan_enough(walk, &pattern)? {
            charged_bytes += scan.charged_bytes();
            if charged_bytes > input.traversal.limits.max_bytes.get()
                || !pager.admit(&path, found, scan.matches.as_ref())
            {
                return pager.finish(Some(&path));
            }
            if found == Found::File && scan.obstacle == Some(Obstacle::NoPermission) {
                pager.count_unreadable();
            }
            if let Some(reason) = scan.obstacle {
                note_unread(&mut pager, Unread { path, reason });
            }
            pager.page.searched_files += usize::from(scan.bytes.is_some());
            pager.page.searched_bytes += scan.bytes.unwrap_or(0);
            pager
                .page
                .matches
                .extend(scan.matches.map(|matches| *matches));
        }
        pager.finish(None)
    }
}

fn note_unread(pager: &mut Pager<'_, Findings>, unread: Unread) {
    *pager.page.unread_count.get_or_insert(0) += 1;
    // Binary files are common, and must leave room for the causes that may hide a match.
    let most = if unread.reason == Obstacle::Binary {
        MAX_NAMED_UNREAD / 2
    } else {
        MAX_NAMED_UNREAD
    };
    if pager.page.unread.len() < most && pager.spare_room_for(&unread) {
        pager.page.unread.push(unread);
    }
}

impl SearchInput {
    fn syntax(&self) -> Syntax {
        match (self.regex, self.any_separator) {
            (true, _) => Syntax::Regex,
            (false, true) => Syntax::Words,
            (false, false) => Syntax::Literal,
        }
    }

    /// It stops only once it has more than a page can take, so fewer mean that the walk has ended.
    fn scan_enough(&self, walk: Walk<'_>, pattern: &Pattern) -> Result<Vec<(String, Found, Scan)>> {
        let limits = self.traversal.limits;
        let bytes_charged = AtomicUsize::new(0);
        let files_matched = AtomicUsize::new(0);
        let wants_more = || {
            bytes_charged.load(Relaxed) <= limits.max_bytes.get()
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
                let scan = self.scan(&step, pattern, buffer)?;
                bytes_charged.fetch_add(scan.charged_bytes(), Relaxed);
                files_matched.fetch_add(usize::from(scan.matches.is_some()), Relaxed);
                Ok((order, (step.path, step.found, scan)))
            });
        let mut scans = scans.collect::<Result<Vec<_>>>()?;
        scans.sort_unstable_by_key(|(order, _)| *order);
        Ok(scans.into_iter().map(|(_, scan)| scan).collect())
    }

    fn scan(&self, step: &Step, pattern: &Pattern, buffer: &mut Vec<u8>) -> Result<Scan> {
        match step.found {
            Found::File if self.traversal.picks(&step.path) => {}
            Found::FolderTooDeep => return Ok(Scan::stopped_by(Obstacle::TooDeep)),
            Found::FolderUnreadable => return Ok(Scan::stopped_by(Obstacle::NoPermission)),
            _ => return Ok(Scan::default()),
        }
        let (file, size) = match beneath::open_file(&step.parent, step.name()) {
            Ok(Some((file, stat))) if stat.st_nlink == 1 => (file, beneath::size(&stat)),
            Ok(Some(_)) => return Ok(Scan::stopped_by(Obstacle::HardLinked)),
            Err(errno) if walk::is_forbidden(errno) => {
                return Ok(Scan::stopped_by(Obstacle::NoPermission));
            }
            Err(errno) if !walk::is_gone(errno) => {
                return Err(beneath::unreadable(errno).about(&step.path));
            }
            _ => return Ok(Scan::default()),
        };
        buffer.clear();
        beneath::fill(&file, buffer, size.min(SNIFF_BYTES))?;
        if memchr::memchr(0, buffer).is_some() {
            return Ok(Scan::stopped_by(Obstacle::Binary));
        }
        beneath::fill(&file, buffer, size.min(BYTES_PER_FILE))?;

        let truncated = size > buffer.len();
        let found = pattern.find_in(buffer, self.context.get());
        let matches = (!found.lines.is_empty()).then(|| FileMatches {
            location: Location::of(&step.path),
            digest: digest::labelled(&buffer),
            digest_complete: !truncated,
            truncated,
            matches: found.lines,
            more_matches: (found.more > 0).then_some(found.more),
        });
        Ok(Scan {
            bytes: Some(buffer.len()),
            matches: matches.map(Box::new),
            obstacle: truncated.then_some(Obstacle::TooLarge),
        })
    }
}
