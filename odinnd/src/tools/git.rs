//! Reading the workspace's Git repository. No path, ref, patch or subject goes on the record.

use std::time::Duration;

use crate::error::{Error, Kind, Result};
use crate::gate::{Capability, Content, Declaration, Safety};
use crate::git::{self, Repository};
use crate::runs::{Call, Keep, Projection, Tool};

const DEADLINE: Duration = Duration::from_secs(10);

const fn declare(name: &'static str, description: &'static str) -> Declaration {
    Declaration {
        name,
        description,
        capabilities: &[Capability::GIT_READ],
        legacy_grant: None,
        safety: Safety::READ,
        content: Content::Private,
    }
}

const fn keep_only(input: &'static [&'static str], output: &'static [&'static str]) -> Projection {
    Projection { input: Keep::Only(input), output: Keep::Only(output), drops_content: true }
}

async fn in_repository<T: Send + 'static>(
    call: &Call,
    read: impl FnOnce(&Repository<'_>) -> Result<T> + Send + 'static,
) -> Result<T> {
    let reading = call.in_workspace(|workspace| read(&Repository::open(workspace)?));
    tokio::time::timeout(DEADLINE, reading).await.map_err(|_| {
        Error::new(Kind::Timeout, format!("reading the repository took more than {DEADLINE:?}"))
            .hint("Narrow it with `path`.")
    })?
}

pub struct Status;

impl Tool for Status {
    const DECLARATION: Declaration =
        declare("git.status", "Lists what is staged, changed and untracked in the Git checkout.");
    const RECORD: Projection = keep_only(
        &["limit"],
        &["type", "repositoryId", "worktreeId", "truncated", "headState", "entryCount"],
    );
    type Input = git::StatusInput;
    type Output = git::Status;

    async fn run(&self, call: &Call, input: Self::Input) -> Result<Self::Output> {
        in_repository(call, |repository| repository.status(input)).await
    }
}

pub struct Diff;

impl Tool for Diff {
    const DECLARATION: Declaration =
        declare("git.diff", "Gives the patch from a commit to the working tree, or to the index.");
    const RECORD: Projection = keep_only(
        &["staged", "maxBytes"],
        &[
            "type",
            "repositoryId",
            "worktreeId",
            "truncated",
            "staged",
            "patchBytes",
            "patchDigest",
            "digestComplete",
        ],
    );
    type Input = git::DiffInput;
    type Output = git::Patch;

    async fn run(&self, call: &Call, input: Self::Input) -> Result<Self::Output> {
        in_repository(call, |repository| repository.diff(input)).await
    }
}

pub struct Log;

impl Tool for Log {
    const DECLARATION: Declaration = declare("git.log", "Lists commits, newest first.");
    const RECORD: Projection =
        keep_only(&["limit"], &["type", "repositoryId", "worktreeId", "truncated", "commitCount"]);
    type Input = git::LogInput;
    type Output = git::History;

    async fn run(&self, call: &Call, input: Self::Input) -> Result<Self::Output> {
        in_repository(call, |repository| repository.log(input)).await
    }
}
