//! The workspace's Git repository. No path, ref, patch or subject goes on the record.

use std::time::Duration;

use odinn_core::{
    error::{Error, Kind, Result},
    json::Object,
};
use odinn_domains::files::{changes::Commit, git::Repository};
use odinn_engine::{
    gate::{Capability, Declaration, Safety},
    runs::{Input, Keep, Offer, Output, Place, Projection, Tool},
};
use serde_json::Value;

use super::{Domains, views::git as view};

pub const COMMIT: &str = "git.commit";

const DEADLINE: Duration = Duration::from_secs(10);
const MAX_PATCH_BYTES: usize = 262_144;
const REVISION: (&str, &str) = ("ref", "Such as HEAD~3, a branch, a tag, or a..b");

const RECORD: Projection = Projection {
    input: Keep::Only(&["limit", "staged", "maxBytes", "folder"]),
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

pub fn tools(domains: &Domains) -> Vec<Tool> {
    vec![status(), diff(), log(), show(), blame(), commit(domains)]
}

fn commit(Domains { changes, .. }: &Domains) -> Tool {
    let description = "Commits the named files to Git, in the owner's name. It never pushes.";
    let declaration = Declaration {
        safety: Safety::COMMIT,
        ..Declaration::reading(COMMIT, description, &[Capability::GIT_WRITE]).with_paths(&["paths"])
    };
    let record = Projection {
        input: Keep::Only(&[]),
        output: Keep::Only(&["commitId", "checkpointId", "manifestDigest"]),
        drops_content: true,
    };
    let offer = Offer::of(&["message", "paths"])
        .hinting(&[])
        .without_noise(&["manifestDigest"]);
    super::changes::proposing::<Commit>(changes, declaration, record)
        .offered(offer.only(Place::OutsideDraft))
}

fn status() -> Tool {
    let description = "Lists what is staged, changed and untracked in Git.";
    let offer =
        offer(&["path"], view::status).everyday(5, "see which files have uncommitted changes");
    tool("git.status", description, |git, input| git.status(input)).offered(offer)
}

fn diff() -> Tool {
    let description =
        "Gives the patch since a commit or of a range; by default, what is not committed.";
    let offer = offer(&["ref", "path", "staged"], view::diff)
        .hinting(&[REVISION])
        .completed_for_agent_by(with_whole_patch);
    tool("git.diff", description, |git, input| git.diff(input)).offered(offer)
}

fn log() -> Tool {
    let description = "Lists Git commits with their authors, messages and files, newest first.";
    let offer = offer(
        &["ref", "path", "since", "until", "author", "limit"],
        view::log,
    )
    .hinting(&[("since", "A date, or such as 7 days ago")])
    .everyday(6, "see what was committed, when and by whom");
    tool("git.log", description, |git, input| git.log(input)).offered(offer)
}

fn show() -> Tool {
    let description = "Gives one commit with its patch.";
    let offer =
        offer(&["ref", "path"], view::shown_commit).completed_for_agent_by(with_whole_patch);
    tool("git.show", description, |git, input| git.show(input)).offered(offer)
}

fn blame() -> Tool {
    let description = "Says which commit last changed each line of a file.";
    let offer = offer(&["path", "startLine", "limit"], view::blame);
    tool("git.blame", description, |git, input| git.blame(input)).offered(offer)
}

fn offer(fields: &'static [&'static str], view: fn(&mut Value)) -> Offer {
    Offer::of(fields)
        .hinting(&[])
        .completed_by(with_plain_path)
        .viewed_by(view)
}

/// What is too long for the model is kept aside, which is better than cut.
fn with_whole_patch(input: &mut Object) {
    super::set_default(input, "maxBytes", MAX_PATCH_BYTES);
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
    let declaration = Declaration::reading(name, description, &[Capability::GIT_READ])
        .with_paths(&["path"])
        .in_any_folder();
    Tool::reading(declaration, RECORD, move |call, input| async move {
        let edits = match &call.draft {
            Some(draft) => draft.differences().await?.edits,
            None => Vec::new(),
        };
        let drafted = edits.into_iter().map(|edit| edit.entry.path).collect();
        let reading = call.site.work(move |workspace| {
            read(&Repository::open(workspace)?.with_drafted(drafted), input)
        });
        tokio::time::timeout(DEADLINE, reading).await.map_err(|_| {
            Error::new(
                Kind::Timeout,
                format!("reading the repository took more than {DEADLINE:?}"),
            )
            .hint("Narrow it with `path`.")
        })?
    })
}
