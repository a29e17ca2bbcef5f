//! Which commit last changed each line of a file.

use gix::{blame::BlameRanges, bstr::ByteSlice, repository::blame_file::Options};
use odinn_core::{
    error::{Error, Result},
    json::Bounded,
    text,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Identity, OrUnreadable, Repository, commit::CommitHeading, path::GitPath, revision::Revision,
};

const MAX_FILE_BYTES: u64 = 8 << 20;
const MAX_LINE_BYTES: usize = 2048;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct BlameInput {
    path: GitPath,
    #[serde(default, rename = "ref")]
    revision: Revision,
    /// From 1, in the file as it was committed.
    #[serde(default)]
    start_line: Bounded<1, { 8 << 20 }, 1>,
    /// The most lines to return.
    #[serde(default)]
    limit: Bounded<1, 5000, 200>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Blame {
    #[serde(flatten)]
    identity: Identity,
    path: GitPath,
    hunks: Vec<Hunk>,
    /// Of the whole file.
    line_count: usize,
    /// More lines follow.
    truncated: bool,
}

/// Lines in a row that one commit brought.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Hunk {
    commit: CommitHeading,
    start_line: usize,
    lines: Vec<String>,
}

impl Repository<'_> {
    pub fn blame(&self, input: BlameInput) -> Result<Blame> {
        let commit = self.resolve_one(&input.revision)?;
        let path = self.path_in_repository(Some(&input.path));
        if self.path_in_workspace(path.as_ref()).is_none() {
            return Err(Error::invalid("the path is sensitive").about(input.path.as_str()));
        }
        let content = self
            .text_in(&commit, &path)
            .map_err(|error| error.about(input.path.as_str()))?;
        let lines: Vec<&[u8]> = content.lines().collect();
        let first = input.start_line.get();
        let last = lines.len().min(first + input.limit.get() - 1);
        if first > lines.len() {
            return Err(Error::invalid_field(
                "startLine",
                format_args!("the committed file has {} lines", lines.len()),
            ));
        }

        let options = Options {
            diff_algorithm: Some(gix::diff::blob::Algorithm::Histogram),
            ranges: BlameRanges::from_one_based_inclusive_range(first as u32..=last as u32)
                .or_unreadable()?,
            rewrites: Some(Default::default()),
            since: None,
        };
        let outcome = self
            .git
            .blame_file(path.as_ref(), commit.id, options)
            .or_unreadable()?;
        let shown =
            |line: &&[u8]| text::first_bytes(&line.to_str_lossy(), MAX_LINE_BYTES).to_owned();
        let hunks = outcome.entries.iter().map(|entry| {
            let range = entry.range_in_blamed_file();
            Ok(Hunk {
                commit: CommitHeading::of(&self.git.find_commit(entry.commit_id).or_unreadable()?),
                start_line: range.start + 1,
                lines: lines
                    .get(range)
                    .unwrap_or_default()
                    .iter()
                    .map(shown)
                    .collect(),
            })
        });
        Ok(Blame {
            identity: self.identity("git.blame")?,
            path: input.path,
            hunks: hunks.collect::<Result<_>>()?,
            line_count: lines.len(),
            truncated: last < lines.len(),
        })
    }

    fn text_in(&self, commit: &gix::Commit<'_>, path: &[u8]) -> Result<Vec<u8>> {
        let entry = commit
            .tree()
            .or_unreadable()?
            .lookup_entry(path.split(|&byte| byte == b'/'))
            .or_unreadable()?;
        let Some(entry) = entry.filter(|entry| entry.mode().is_blob()) else {
            return Err(Error::invalid("the commit has no such file")
                .hint("Name a file that is committed."));
        };
        let unfit = || {
            Error::invalid("the file is binary, or larger than 8 MiB")
                .hint("`git.log` with its path lists who changed it.")
        };
        if self
            .git
            .find_header(entry.object_id())
            .or_unreadable()?
            .size()
            > MAX_FILE_BYTES
        {
            return Err(unfit());
        }
        let content = entry.object().or_unreadable()?.detach().data;
        if content.contains(&0) {
            Err(unfit())
        } else {
            Ok(content)
        }
    }
}
