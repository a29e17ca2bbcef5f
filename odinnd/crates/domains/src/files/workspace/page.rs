//! What listing and searching share: their options, their budgets and their cursor.
//!
//! A cursor is the last path examined, sealed to everything that decides what a walk finds. It is
//! encrypted because that path may be a sensitive file's.

use odinn_core::{
    error::{Error, Result},
    json::{self, Bounded},
    secrets::PrivateKey,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Glob, Opened, Workspace, WorkspacePath,
    read::{Location, MaxBytes},
    rules::IgnoreFileNames,
    walk::{Found, Walk},
};

/// Room for the counters and flags, which are known only once the page is full.
const COUNTER_BYTES: usize = 64;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Traversal {
    /// The folder to start in; the whole workspace by default. A search may name one file.
    path: WorkspacePath,
    pub glob: Option<Glob>,
    #[serde(flatten)]
    pub limits: Limits,
    /// Replaces the policy's list of ignore files; `[]` ignores nothing.
    ignore_files: Option<IgnoreFileNames>,
    /// Only to go on after a result that had a `nextCursor`.
    cursor: Option<String>,
}

impl Traversal {
    /// If `path` is a file, this becomes a walk of its folder that picks it alone, ignored or not.
    pub fn narrow_to_file(&mut self, workspace: &Workspace) -> Result<bool> {
        if !matches!(workspace.open_target(&self.path)?, Opened::File(..)) {
            return Ok(false);
        }
        let file = std::mem::take(&mut self.path);
        let invalid = |reason: &str| Error::invalid_field("path", reason);
        self.path = super::parent(file.as_str())
            .to_owned()
            .try_into()
            .map_err(invalid)?;
        self.glob = Some(Glob::exactly(file.as_str()).map_err(|reason| invalid(&reason))?);
        self.ignore_files = Some(IgnoreFileNames(Vec::new()));
        Ok(true)
    }

    pub fn picks(&self, path: &str) -> bool {
        self.glob
            .as_ref()
            .is_none_or(|glob| glob.picks(path, &self.path))
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Limits {
    /// Entries, or files with matches, on a page.
    pub limit: Bounded<1, 1000, 100>,
    /// 0 is the folder's own children, 1 adds theirs.
    max_depth: Bounded<0, 32, 8>,
    /// Entries examined for a page.
    pub max_files: Bounded<1, 100_000, 10_000>,
    /// The size of the page as JSON, and the bytes that a search scans for it.
    pub max_bytes: MaxBytes<{ 4 << 20 }>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PageFacts {
    #[serde(flatten)]
    location: Location,
    /// Null on the last page.
    next_cursor: Option<String>,
    /// Entries examined, with those left out.
    visited: usize,
    omitted_sensitive: usize,
    /// Files and folders that the daemon has no permission to read.
    #[serde(skip_serializing_if = "Option::is_none")]
    omitted_unreadable: Option<usize>,
    /// `maxDepth` kept the walk out of a folder.
    #[serde(skip_serializing_if = "json::is_false")]
    depth_limited: bool,
    limits: Limits,
    result_bytes: usize,
}

/// A reply that is one page of a walk.
pub trait Paged: Serialize {
    fn facts(&mut self) -> &mut PageFacts;
}

/// Fills one page.
pub struct Pager<'a, P> {
    pub page: P,
    key: &'a PrivateKey,
    cursor_context: String,
    items: usize,
    bytes: usize,
    last_examined: Option<String>,
}

impl<'a, P: Paged> Pager<'a, P> {
    /// `request` is whatever else must stay the same from page to page.
    pub fn begin(
        workspace: &'a Workspace,
        key: &'a PrivateKey,
        traversal: &'a Traversal,
        recursive: bool,
        request: impl Serialize,
        empty_page: impl FnOnce(PageFacts) -> P,
    ) -> Result<(Self, Walk<'a>)> {
        let Traversal {
            path,
            glob,
            limits,
            ignore_files,
            cursor,
        } = traversal;
        let ignore_files = ignore_files
            .as_ref()
            .unwrap_or(workspace.rules.ignore_files());
        let max_depth = recursive.then_some(limits.max_depth.get());
        let mut walk = Walk::of_page(workspace, path, ignore_files, max_depth, cursor.is_some())?;
        let place = (
            workspace.path.as_os_str(),
            &workspace.rules.section,
            walk.ignore_rules(),
        );
        let glob = glob.as_ref().map(Glob::as_str);
        let cursor_context =
            json::to_string(&(place, path, glob, limits, ignore_files, recursive, request));
        if let Some(cursor) = cursor {
            let last = key
                .unseal(cursor_context.as_bytes(), cursor)
                .and_then(|path| String::from_utf8(path).ok());
            walk.resume_after(&last.ok_or_else(|| {
                Error::invalid(
                    "the cursor is damaged, or the request, the policy or the ignore rules have changed",
                )
                .hint("Start again without a cursor.")
            })?)?;
        }
        let page = empty_page(PageFacts {
            location: Location::of(path),
            next_cursor: None,
            visited: 0,
            omitted_sensitive: 0,
            omitted_unreadable: None,
            depth_limited: false,
            limits: *limits,
            result_bytes: 0,
        });
        let bytes = json::size(&page) + COUNTER_BYTES;
        Ok((
            Self {
                page,
                key,
                cursor_context,
                items: 0,
                bytes,
                last_examined: None,
            },
            walk,
        ))
    }

    /// Counts an entry, with the item that it adds to the page, if any. Gives false, having counted
    /// nothing, when the page is full. A page at its limit goes on until the next item, so that the
    /// last page has no cursor even when it is exactly full.
    pub fn admit(&mut self, path: &str, found: Found, item: Option<&impl Serialize>) -> bool {
        let facts = self.page.facts();
        let bytes = self.bytes + item.map_or(0, |item| json::size(item) + 1);
        if facts.visited == facts.limits.max_files.get()
            || (item.is_some() && self.items == facts.limits.limit.get())
            || bytes + PrivateKey::sealed_length(path.len()) > facts.limits.max_bytes.get()
        {
            return false;
        }
        facts.visited += 1;
        facts.omitted_sensitive += usize::from(found == Found::Sensitive);
        facts.depth_limited |= found == Found::FolderTooDeep;
        if found == Found::FolderUnreadable {
            self.count_unreadable();
        }
        self.items += usize::from(item.is_some());
        self.bytes = bytes;
        path.clone_into(self.last_examined.get_or_insert_default());
        true
    }

    /// Takes room for something that the page can do without. Gives false if little is left.
    pub fn spare_room_for(&mut self, extra: &impl Serialize) -> bool {
        let bytes = self.bytes + json::size(extra) + COUNTER_BYTES;
        let fits = bytes <= self.page.facts().limits.max_bytes.get() / 4;
        if fits {
            self.bytes = bytes;
        }
        fits
    }

    pub fn count_unreadable(&mut self) {
        *self.page.facts().omitted_unreadable.get_or_insert(0) += 1;
    }

    /// `left_over` is the entry that the page had no room for.
    pub fn finish(mut self, left_over: Option<&str>) -> Result<P> {
        let too_small = || {
            Error::invalid("`maxBytes` is too small for even one item").hint("Raise `maxBytes`.")
        };
        if let Some(left_over) = left_over {
            let last = self
                .last_examined
                .ok_or_else(|| too_small().about(left_over))?;
            self.page.facts().next_cursor = Some(
                self.key
                    .seal(self.cursor_context.as_bytes(), last.as_bytes()),
            );
        }
        // The size includes its own digits, which so far are one zero.
        let without_digits = json::size(&self.page) - 1;
        let size = (1..)
            .map(|digits| (without_digits + digits, digits))
            .find(|(size, digits)| size.to_string().len() == *digits);
        let facts = self.page.facts();
        facts.result_bytes = size.map_or(0, |(size, _)| size);
        if facts.result_bytes > facts.limits.max_bytes.get() {
            Err(too_small())
        } else {
            Ok(self.page)
        }
    }
}
