//! Changing files and going back. A command here serialises to the input of its tool.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use odinn_proto::{
    Answers, Document, MAX_REQUEST_BYTES, RunRequest, UndoRequest,
    replies::{Approval, ChangeOutcome, Conflict, Pending, TaskResult, outputs::Undone},
};
use serde::Serialize;
use serde_json::{Value, json};
use tonic::Response;

use crate::{
    daemon::Daemon,
    failure::{self, Failure, Result},
    input::{self, List, Workspace, boolean},
    output, terminal,
};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Change {
    /// Write a file, make a folder, or remove or move either
    Mutate(Mutate),
    /// Replace literal text in a file
    Patch(Patch),
}

#[derive(Args, Serialize)]
pub struct Mutate {
    /// What to do
    #[arg(long, value_parser = ["write", "mkdir", "remove", "move"])]
    operation: String,
    /// The file or folder, relative to the workspace
    #[arg(long)]
    path: Option<String>,
    /// What to write
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    content: Option<String>,
    /// Read what to write from a file, or from stdin with -
    #[arg(long, value_name = "FILE", conflicts_with = "content")]
    #[serde(skip)]
    content_file: Option<PathBuf>,
    /// The permission bits, in octal, such as 644
    #[arg(long, value_parser = |digits: &str| u32::from_str_radix(digits.trim_start_matches("0o"), 8))]
    mode: Option<u32>,
    /// What to move
    #[arg(long, value_name = "PATH")]
    from: Option<String>,
    /// Where to move it
    #[arg(long, value_name = "PATH")]
    to: Option<String>,
    /// Whether to remove a folder that is not empty [default: true]
    #[arg(long, value_name = "BOOL", value_parser = boolean())]
    recursive: Option<bool>,
    #[command(flatten)]
    #[serde(flatten)]
    terms: Terms,
}

#[derive(Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Patch {
    /// Implied by the other flags
    #[arg(long, value_parser = ["edit", "applyPatch"], hide = true)]
    operation: Option<String>,
    /// The file, relative to the workspace
    #[arg(long)]
    path: String,
    /// Literal text that occurs exactly once
    #[arg(
        long,
        value_name = "TEXT",
        allow_hyphen_values = true,
        required_unless_present = "patches",
        requires = "replace"
    )]
    find: Option<String>,
    /// What takes its place
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    replace: Option<String>,
    /// Replace every occurrence
    #[arg(long)]
    replace_all: bool,
    /// Up to 16 edits, made in order or not at all: [{"find": "a", "replace": "b"}]
    #[arg(long, value_name = "JSON", value_parser = json_value, conflicts_with = "find")]
    patches: Option<Value>,
    #[command(flatten)]
    #[serde(flatten)]
    terms: Terms,
}

#[derive(Args, Serialize)]
#[serde(rename_all = "camelCase")]
struct Terms {
    /// Make the change; without this, preview it
    #[arg(long)]
    apply: bool,
    /// Change nothing unless the path is so: {"exists": true, "digest": "…"}
    #[arg(long, value_name = "JSON", value_parser = json_value)]
    expected: Option<Value>,
    /// The most bytes in a file, or in a folder's files [default: 1000000]
    #[arg(long, value_name = "N")]
    max_bytes: Option<u64>,
    /// The most files in a folder [default: 256]
    #[arg(long, value_name = "N")]
    max_files: Option<u64>,
    #[command(flatten)]
    #[serde(skip)]
    run: Run,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    workspace: Workspace,
    /// An id for the run; the same call with the same id runs only once
    #[arg(long, value_name = "ID", id = "run_id", alias = "id")]
    run_id: Option<String>,
    /// From `odinn capability issue`, while that module is on
    #[arg(long, value_name = "TOKEN")]
    capability_token: Option<String>,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Checkpoint {
    /// Take a snapshot of files and folders, to rewind to
    Create {
        /// Relative to the workspace
        #[arg(value_name = "PATH", required_unless_present = "listed")]
        paths: Vec<String>,
        /// The same, as one list
        #[arg(long = "paths", alias = "path", value_name = "A,B")]
        listed: Option<List>,
        /// A note for `checkpoint list`
        #[arg(long, value_name = "TEXT")]
        label: Option<String>,
        #[command(flatten)]
        run: Run,
    },
    /// Say what undoing one change would do
    Preview {
        /// The change's checkpointId
        id: String,
        #[command(flatten)]
        run: Run,
    },
    /// Undo one change, unless that would overwrite later work
    Apply {
        /// The change's checkpointId
        id: String,
        /// The manifestDigest of the change or of its preview
        #[arg(long, alias = "checkpoint-manifest-digest")]
        digest: String,
        #[command(flatten)]
        run: Run,
    },
    /// List the workspace's changes and snapshots, latest first
    List {
        /// How many to list [default: 20]
        #[arg(long, value_name = "N")]
        limit: Option<u32>,
        #[command(flatten)]
        run: Run,
    },
}

#[derive(Args)]
pub struct Rewind {
    /// The snapshot's id
    id: String,
    /// Rewind; without this, list what would be written and removed
    #[arg(long)]
    apply: bool,
    #[command(flatten)]
    run: Run,
}

#[derive(Args)]
pub struct Undo {
    /// Undo all that this run or plan changed [default: the last change]
    run: Option<String>,
    /// Undo so many of the latest changes
    #[arg(long, value_name = "N", conflicts_with = "run")]
    last: Option<u32>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    workspace: Workspace,
}

fn json_value(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text)
}

impl Run {
    fn request(&self, tool: &str, mut input: Value) -> Result<RunRequest> {
        input["capabilityToken"] = json!(self.capability_token);
        Ok(RunRequest {
            workspace: self.workspace.path()?,
            id: self.run_id.clone(),
            ..input::call(tool, input)
        })
    }
}

/// Prints a task result, and fails if it reports a conflict.
fn print_result(reply: Response<Document>) -> Result {
    let result = output::read_unless_pending::<TaskResult<ChangeOutcome>>(&reply)?;
    print(reply, result.map(|result| result.output))
}

/// The same for a tool's bare output.
fn print_output(reply: Response<Document>) -> Result {
    let outcome = output::read_unless_pending(&reply)?;
    print(reply, outcome)
}

fn print(mut reply: Response<Document>, outcome: Option<ChangeOutcome>) -> Result {
    reply.get_mut().failed = outcome.is_some_and(|outcome| !outcome.conflicts.is_empty());
    output::document(reply)
}

impl Change {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let request = match self {
            Self::Mutate(mut mutate) => {
                if let Some(file) = &mutate.content_file {
                    let not_text = |_| {
                        Failure::new(
                            format_args!("{} is not UTF-8", file.display()),
                            "Only text can be written.",
                        )
                    };
                    mutate.content = Some(
                        String::from_utf8(input::read(file, MAX_REQUEST_BYTES)?)
                            .map_err(not_text)?,
                    );
                }
                mutate
                    .terms
                    .run
                    .request("workspace.mutate", json!(mutate))?
            }
            Self::Patch(mut patch) => {
                patch.operation.get_or_insert(
                    if patch.patches.is_some() {
                        "applyPatch"
                    } else {
                        "edit"
                    }
                    .into(),
                );
                patch.terms.run.request("workspace.patch", json!(patch))?
            }
        };
        print_result(daemon.client().await?.run(request).await?)
    }
}

impl Checkpoint {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let mut client = daemon.client().await?;
        match self {
            Self::Create {
                mut paths,
                listed,
                label,
                run,
            } => {
                paths.extend(listed.into_iter().flat_map(|List(listed)| listed));
                let input = json!({"paths": paths, "label": label});
                output::document(client.call(run.request("snapshot.create", input)?).await?)
            }
            Self::Preview { id, run } => {
                let input = json!({"checkpointId": id});
                print_result(client.run(run.request("restore.create", input)?).await?)
            }
            Self::Apply { id, digest, run } => {
                let input = json!({"checkpointId": id, "checkpointManifestDigest": digest});
                print_result(client.run(run.request("restore.apply", input)?).await?)
            }
            Self::List { limit, run } => {
                let input = json!({"limit": limit});
                output::document(client.call(run.request("restore.list", input)?).await?)
            }
        }
    }
}

impl Rewind {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let request = self.run.request(
            "snapshot.restore",
            json!({"snapshotId": self.id, "apply": self.apply}),
        )?;
        print_output(daemon.client().await?.call(request).await?)
    }
}

impl Undo {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let request = UndoRequest {
            run: self.run,
            last: self.last,
            folder: self.workspace.path()?,
            is_exact: self.workspace.is_named(),
            manifest_digest: None,
        };
        let confirm = async || {
            if self.yes {
                Ok(())
            } else {
                terminal::confirm("Undo?")
            }
        };
        let undone = undo(daemon, request, confirm).await?;
        output::in_brief(undone, "Undone. Another `odinn undo` brings it back.")
    }
}

/// Undoes a run in each folder that it has changed, and gives the last reply.
pub async fn undo(
    daemon: &Daemon,
    request: UndoRequest,
    mut confirm: impl AsyncFnMut() -> Result,
) -> Result<Response<Document>> {
    let mut undone = undo_in_one_folder(daemon, request.clone(), &mut confirm).await?;
    let Some(Undone { scope: first, .. }) = without_conflicts(&undone)? else {
        return Ok(undone);
    };
    let mut done = first.workspace;
    for folder in first.other_workspaces {
        failure::tell(format_args!(
            "Undone in {done}. It has changed {folder} too."
        ));
        done.clone_from(&folder);
        let request = UndoRequest {
            folder,
            ..request.clone()
        };
        undone = undo_in_one_folder(daemon, request, &mut confirm).await?;
    }
    Ok(undone)
}

/// Shows the diff, lets `confirm` object, and undoes exactly what was shown.
async fn undo_in_one_folder(
    daemon: &Daemon,
    mut request: UndoRequest,
    confirm: &mut impl AsyncFnMut() -> Result,
) -> Result<Response<Document>> {
    let mut effects = daemon.effects().await?;
    let previewed = effects.undo(request.clone()).await?;
    let Some(preview) = without_conflicts(&previewed)? else {
        return submit_unseen(
            daemon,
            output::read::<Pending>(&previewed)?.pending_approval,
        )
        .await;
    };
    let scope = preview.scope;
    failure::tell(format_args!(
        "Undoing {} in {}:",
        scope.run_ids.join(", "),
        scope.workspace
    ));
    terminal::show_diff(&scope.diff.unwrap_or_default());
    confirm().await?;
    request.manifest_digest = preview.outcome.manifest_digest;
    let undone = effects.undo(request).await?;
    without_conflicts(&undone).map(|_| undone)
}

/// Where policy holds even the preview, the undoing itself is put up for approval, which shows the
/// diff.
async fn submit_unseen(daemon: &Daemon, mut held: Approval) -> Result<Response<Document>> {
    daemon
        .work()
        .await?
        .answer_approvals(Answers {
            ids: vec![held.id],
            ..Answers::default()
        })
        .await?;
    held.input.insert("apply".into(), true.into());
    held.input.remove("diff");
    let request = RunRequest {
        workspace: held.workspace,
        ..input::call("restore.undo", held.input.into())
    };
    Ok(daemon.client().await?.run(request).await?)
}

/// The output, or `None` if the call waits for approval.
fn without_conflicts(reply: &Response<Document>) -> Result<Option<Undone>> {
    let Some(TaskResult { output, .. }) = output::read_unless_pending::<TaskResult<Undone>>(reply)?
    else {
        return Ok(None);
    };
    if output.outcome.conflicts.is_empty() {
        return Ok(Some(output));
    }
    let line = |conflict: &Conflict| format!("\n  {}: {}", conflict.path, conflict.message);
    let conflicts: String = output.outcome.conflicts.iter().map(line).collect();
    Err(Failure::new(
        format_args!("nothing was undone, as these are not as the change left them:{conflicts}"),
        "Take the later work back first. `odinn undo --last N` undoes several changes together.",
    ))
}
