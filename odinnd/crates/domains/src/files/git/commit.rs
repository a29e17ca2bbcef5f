//! What the tools say of one commit.

use gix::bstr::ByteSlice;
use odinn_core::{clock::Time, error::Result, text};
use schemars::JsonSchema;
use serde::Serialize;

use super::{OrUnreadable, Repository};

const MAX_SUBJECT_BYTES: usize = 4096;
const MAX_BODY_BYTES: usize = 16 << 10;
const MAX_NAME_BYTES: usize = 256;
const MAX_FILES: usize = 100;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommitHeading {
    oid: String,
    committed_at: Time,
    subject: String,
    author: String,
    author_email: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Commit {
    #[serde(flatten)]
    heading: CommitHeading,
    parents: Vec<String>,
    /// What follows the subject. Past 16 KiB it ends in `…`.
    body: String,
    /// Up to 100 of those that differ from its first parent's and that tools may see.
    files: Vec<ChangedFile>,
    /// How many differ in all. It is null if a partial clone lacks the trees.
    file_count: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct ChangedFile {
    path: String,
    /// `A`, `M` or `D`.
    status: char,
}

impl CommitHeading {
    pub fn of(commit: &gix::Commit<'_>) -> Self {
        let author = commit.author().unwrap_or_default();
        let name = |bytes: &[u8]| {
            text::first_bytes(bytes.to_str_lossy().trim(), MAX_NAME_BYTES).to_owned()
        };
        Self {
            oid: commit.id.to_string(),
            committed_at: Time(seconds_of(commit).saturating_mul(1000)),
            subject: subject_and_body(commit).0,
            author: name(author.name),
            author_email: name(author.email),
        }
    }

    pub fn is_by(&self, wanted: &str) -> bool {
        format!("{} <{}>", self.author, self.author_email)
            .to_lowercase()
            .contains(&wanted.to_lowercase())
    }
}

/// Like Git, it takes a commit whose time cannot be read as very old.
pub fn seconds_of(commit: &gix::Commit<'_>) -> i64 {
    commit.time().map_or(0, |time| time.seconds)
}

impl Repository<'_> {
    /// A commit at the edge of a shallow clone has none.
    pub(super) fn parents_of(&self, commit: &gix::Commit<'_>) -> Result<Vec<gix::Commit<'_>>> {
        let edge = self.git.shallow_commits().or_unreadable()?;
        if edge.is_some_and(|edge| edge.contains(&commit.id)) {
            return Ok(Vec::new());
        }
        commit
            .parent_ids()
            .map(|parent| self.git.find_commit(parent).or_unreadable())
            .collect()
    }

    pub(super) fn describe(&self, commit: &gix::Commit<'_>, parents: &[gix::Commit<'_>]) -> Commit {
        let changes = self.files_changed(parents.first(), Some(commit)).ok();
        let files = changes.iter().flatten().filter_map(|change| {
            let path = self.path_in_workspace(change.path.as_ref())?.to_string();
            Some(ChangedFile {
                path,
                status: change.letter(),
            })
        });
        Commit {
            heading: CommitHeading::of(commit),
            parents: parents.iter().map(|parent| parent.id.to_string()).collect(),
            body: subject_and_body(commit).1,
            files: files.take(MAX_FILES).collect(),
            file_count: changes.as_ref().map(Vec::len),
        }
    }
}

/// The first paragraph on one line, and the rest.
fn subject_and_body(commit: &gix::Commit<'_>) -> (String, String) {
    let message = commit.message_raw_sloppy().to_str_lossy();
    let mut lines = message
        .lines()
        .map(str::trim_end)
        .skip_while(|line| line.is_empty());
    let mut subject = lines
        .by_ref()
        .take_while(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join(" ");
    text::truncate(&mut subject, MAX_SUBJECT_BYTES);
    let mut body = lines
        .collect::<Vec<_>>()
        .join("\n")
        .trim_matches('\n')
        .to_owned();
    if text::truncate(&mut body, MAX_BODY_BYTES) {
        body.push('…');
    }
    (subject, body)
}
