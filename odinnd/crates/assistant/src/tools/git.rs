//! Reading the workspace's Git repository. No path, ref, patch or subject goes on the record.

use std::time::Duration;

use odinn_core::{
    error::{Error, Kind, Result},
    json::Object,
};
use odinn_domains::files::git::Repository;
use odinn_engine::{
    gate::{Capability, Declaration},
    runs::{Input, Keep, Offer, Output, Projection, Tool},
};
use serde_json::Value;

const DEADLINE: Duration = Duration::from_secs(10);

const RECORD: Projection = Projection {
    input: Keep::Only(&["limit", "staged", "maxBytes"]),
    output: Keep::Only(&[
        "type",
        "repositoryId",
        "worktreeId",
        "truncated",
        "headState",
        "entryCount",
        "commitCount",
        "staged",
        "patchBytes",
        "patchDigest",
        "digestComplete",
    ]),
    drops_content: true,
};

pub fn tools() -> Vec<Tool> {
    vec![
        tool(
            "git.status",
            "Lists what is staged, changed and untracked in the Git checkout.",
            |git, input| git.status(input),
        )
        .offered(offer(&[]).everyday(5, "see which files have uncommitted changes")),
        tool(
            "git.diff",
            "Gives the patch from a commit to the working tree or the index; by default, what is \
             not committed.",
            |git, input| git.diff(input),
        )
        .offered(offer(&["ref", "path", "staged"])),
        tool(
            "git.log",
            "Lists Git commits with their messages, newest first.",
            |git, input| git.log(input),
        )
        .offered(offer(&["ref", "path", "limit"]).everyday(6, "see what was committed")),
    ]
}

fn offer(fields: &'static [&'static str]) -> Offer {
    Offer::of(fields)
        .completed_by(with_plain_path)
        .without_noise(&[
            "type",
            "repositoryId",
            "worktreeId",
            "patchBytes",
            "patchDigest",
            "digestComplete",
            "parents",
        ])
}

/// Models write `./src/` and `.`, which the workspace's tools take and Git's paths never have.
fn with_plain_path(input: &mut Object) {
    let Some(written) = input.get("path").and_then(Value::as_str) else {
        return;
    };
    match written
        .trim_start_matches("./")
        .trim_end_matches('/')
        .to_owned()
    {
        root if matches!(root.as_str(), "" | ".") => input.remove("path"),
        plain => input.insert("path".into(), plain.into()),
    };
}

fn tool<I: Input, O: Output + Send>(
    name: &'static str,
    description: &'static str,
    read: fn(&Repository<'_>, I) -> Result<O>,
) -> Tool {
    let declaration =
        Declaration::reading(name, description, &[Capability::GIT_READ]).with_paths(&["path"]);
    Tool::reading(declaration, RECORD, move |call, input| async move {
        let reading = call
            .site
            .work(move |workspace| read(&Repository::open(workspace)?, input));
        tokio::time::timeout(DEADLINE, reading).await.map_err(|_| {
            Error::new(
                Kind::Timeout,
                format!("reading the repository took more than {DEADLINE:?}"),
            )
            .hint("Narrow it with `path`.")
        })?
    })
}
