//! History in the order of `git log`: the newest pending commit next, and with a path, only the
//! line of ancestry that explains that path.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashSet},
};

use gix::{ObjectId, bstr::ByteSlice};
use odinn_core::{clock::Time, error::Result, json::Bounded, text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Identity, OrUnreadable, Repository, path::GitPath, revision::Revision};

const MAX_SUBJECT_BYTES: usize = 4096;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LogInput {
    path: Option<GitPath>,
    #[serde(rename = "ref")]
    revision: Revision,
    /// The most commits to return.
    limit: Bounded<1, 100, 20>,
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

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Commit {
    oid: String,
    parents: Vec<String>,
    committed_at: Time,
    subject: String,
}

/// The commits still to visit: newest first, and in the order found where times are equal.
#[derive(Default)]
struct Pending {
    queue: BinaryHeap<(i64, Reverse<usize>, ObjectId)>,
    seen: HashSet<ObjectId>,
}

impl Pending {
    fn add(&mut self, commit: &gix::Commit<'_>) {
        if self.seen.insert(commit.id) {
            // Like Git, take a commit whose time cannot be read as very old.
            self.queue.push((
                commit.time().map_or(0, |time| time.seconds),
                Reverse(self.seen.len()),
                commit.id,
            ));
        }
    }
}

impl Repository<'_> {
    pub fn log(
        &self,
        LogInput {
            path,
            revision,
            limit,
        }: LogInput,
    ) -> Result<History> {
        let shallow = self.git.shallow_commits().or_unreadable()?;
        let mut pending = Pending::default();
        self.resolve(&revision)?
            .iter()
            .for_each(|start| pending.add(start));

        let mut commits = Vec::new();
        while commits.len() <= limit.get()
            && let Some((seconds, _, id)) = pending.queue.pop()
        {
            self.workspace.interrupt.check()?;
            let commit = self.git.find_commit(id).or_unreadable()?;
            let is_cut_off = shallow
                .as_ref()
                .is_some_and(|boundary| boundary.contains(&id));
            let parents = commit
                .parent_ids()
                .filter(|_| !is_cut_off)
                .map(|parent| self.git.find_commit(parent));
            let parents = parents.collect::<Result<Vec<_>, _>>().or_unreadable()?;
            if let Some(path) = &path {
                let version = version_of(path, &commit)?;
                let versions = parents
                    .iter()
                    .map(|parent| version_of(path, parent))
                    .collect::<Result<Vec<_>>>()?;
                if let Some(unchanged) = versions.iter().position(|earlier| *earlier == version) {
                    pending.add(&parents[unchanged]);
                    continue;
                }
                if parents.is_empty() && version.is_none() {
                    continue;
                }
            }
            parents.iter().for_each(|parent| pending.add(parent));
            commits.push(Commit {
                oid: id.to_string(),
                parents: parents.iter().map(|parent| parent.id.to_string()).collect(),
                committed_at: Time(seconds.saturating_mul(1000)),
                subject: subject(&commit.message_raw_sloppy().to_str_lossy()),
            });
        }
        let truncated = commits.len() > limit.get();
        commits.truncate(limit.get());
        Ok(History {
            identity: self.identity("git.log")?,
            revision,
            path,
            commit_count: commits.len(),
            commits,
            truncated,
        })
    }
}

fn version_of(path: &GitPath, commit: &gix::Commit<'_>) -> Result<Option<(u16, ObjectId)>> {
    let entry = commit
        .tree()
        .or_unreadable()?
        .lookup_entry(path.as_str().split('/'))
        .or_unreadable()?;
    Ok(entry.map(|entry| (entry.mode().value(), entry.object_id())))
}

/// The first paragraph, on one line.
fn subject(message: &str) -> String {
    let lines = message
        .lines()
        .map(str::trim_end)
        .skip_while(|line| line.is_empty());
    let mut subject = lines
        .take_while(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join(" ");
    text::truncate(&mut subject, MAX_SUBJECT_BYTES);
    subject
}
