//! History in the order of `git log`: the newest pending commit next, and with a path, only the
//! line of ancestry that explains that path.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashSet},
};

use gix::{ObjectId, bstr::BString};
use jiff::ZonedDateTime;
use odinn_core::{error::Result, json::Bounded};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Identity, OrUnreadable, Repository,
    commit::{self, Commit, CommitHeading},
    path::GitPath,
    revision::{Revision, Span},
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LogInput {
    path: Option<GitPath>,
    #[serde(rename = "ref")]
    revision: Revision,
    /// The most commits to return.
    limit: Bounded<1, 100, 20>,
    /// A date, a time, or a span such as `2 weeks ago`.
    #[schemars(length(min = 1))]
    since: Option<String>,
    /// The same, for the other end.
    #[schemars(length(min = 1))]
    until: Option<String>,
    /// A part of a name or an address.
    author: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct History {
    #[serde(flatten)]
    identity: Identity,
    #[serde(rename = "ref")]
    revision: Revision,
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<GitPath>,
    /// Newest first.
    commits: Vec<Commit>,
    commit_count: usize,
    /// There are more.
    truncated: bool,
}

/// The commits still to visit: newest first, and in the order found where times are equal.
#[derive(Default)]
struct Pending {
    queue: BinaryHeap<(i64, Reverse<usize>, ObjectId)>,
    seen: HashSet<ObjectId>,
    /// For a range, all the commits that are in it.
    range: Option<HashSet<ObjectId>>,
}

impl Pending {
    fn add(&mut self, commit: &gix::Commit<'_>) {
        let is_wanted = self
            .range
            .as_ref()
            .is_none_or(|range| range.contains(&commit.id));
        if is_wanted && self.seen.insert(commit.id) {
            self.queue.push((
                commit::seconds_of(commit),
                Reverse(self.seen.len()),
                commit.id,
            ));
        }
    }
}

impl Repository<'_> {
    pub fn log(&self, input: LogInput) -> Result<History> {
        let period = crate::moment::period(
            input.since.as_deref(),
            input.until.as_deref(),
            &ZonedDateTime::now(),
        )?;
        let path = input
            .path
            .as_ref()
            .map(|path| self.path_in_repository(Some(path)));
        let mut pending = self.starts_of(&input.revision)?;

        let mut commits = Vec::new();
        let mut truncated = false;
        while let Some((seconds, _, id)) = pending.queue.pop()
            && seconds >= *period.start()
        {
            self.workspace.interrupt.check()?;
            let commit = self.git.find_commit(id).or_unreadable()?;
            let parents = self.parents_of(&commit)?;
            if let Some(path) = &path
                && let Some(sources) = unchanged_from(path, &commit, &parents)?
            {
                sources.iter().for_each(|parent| pending.add(parent));
                continue;
            }
            parents.iter().for_each(|parent| pending.add(parent));
            let is_by_author = |author: &str| CommitHeading::of(&commit).is_by(author);
            if !period.contains(&seconds) || !input.author.as_deref().is_none_or(is_by_author) {
                continue;
            }
            if commits.len() == input.limit.get() {
                truncated = true;
                break;
            }
            commits.push(self.describe(&commit, &parents));
        }
        Ok(History {
            identity: self.identity("git.log")?,
            revision: input.revision,
            path: input.path,
            commit_count: commits.len(),
            commits,
            truncated,
        })
    }

    fn starts_of(&self, revision: &Revision) -> Result<Pending> {
        let (starts, hidden) = match self.resolve(revision)? {
            Span::One(commit) => (Vec::from_iter(commit), None),
            Span::Range { from, to } => (vec![to], Some(from.id)),
            Span::Diverging { left, right, base } => (vec![left, right], base.map(|base| base.id)),
        };
        let mut pending = Pending::default();
        if let Some(hidden) = hidden {
            let walk = self
                .git
                .rev_walk(starts.iter().map(|start| start.id))
                .with_hidden([hidden]);
            let ids = walk.all().or_unreadable()?.map(|step| {
                self.workspace.interrupt.check()?;
                Ok(step.or_unreadable()?.id)
            });
            pending.range = Some(ids.collect::<Result<_>>()?);
        }
        starts.iter().for_each(|start| pending.add(start));
        Ok(pending)
    }
}

/// `None` if the commit has changed `path`. Otherwise the parent that it has it from, if any.
fn unchanged_from<'p, 'r>(
    path: &BString,
    commit: &gix::Commit<'_>,
    parents: &'p [gix::Commit<'r>],
) -> Result<Option<&'p [gix::Commit<'r>]>> {
    let version = version_of(path, commit)?;
    for parent in parents {
        if version_of(path, parent)? == version {
            return Ok(Some(std::slice::from_ref(parent)));
        }
    }
    Ok((parents.is_empty() && version.is_none()).then_some(parents))
}

fn version_of(path: &BString, commit: &gix::Commit<'_>) -> Result<Option<(u16, ObjectId)>> {
    let entry = commit
        .tree()
        .or_unreadable()?
        .lookup_entry(path.split(|&byte| byte == b'/'))
        .or_unreadable()?;
    Ok(entry.map(|entry| (entry.mode().value(), entry.object_id())))
}
