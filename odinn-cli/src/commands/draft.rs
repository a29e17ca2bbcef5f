use clap::{Args, Subcommand};
use odinn_proto::{
    Document,
    replies::{DraftReview, outputs::DraftList},
};
use serde_json::{Value, json};
use tonic::Response;

use crate::{
    daemon::Daemon,
    failure::{Failure, Result},
    input,
    keyboard::Keyboard,
    output, review, terminal,
    turn::Turn,
};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Draft {
    /// List the drafts of every workspace, latest first
    List,
    /// Print a draft: the model's summary, the commands that ran, and each file's diff
    Show {
        #[command(flatten)]
        draft: Which,
        /// Print it for a person to read, not as JSON
        #[arg(long)]
        diff: bool,
    },
    /// Make its changes in the workspace, so that one `odinn undo` takes them back
    Apply {
        #[command(flatten)]
        draft: Which,
        /// Only these, relative to the workspace; the rest stays in the draft
        #[arg(value_name = "PATH")]
        paths: Vec<String>,
        /// Also commit them to Git, with this message
        #[arg(long, value_name = "MESSAGE")]
        commit: Option<String>,
        /// From `draft show`: apply nothing if the draft has changed since
        #[arg(long)]
        digest: Option<String>,
    },
    /// Send it back to the model with a comment
    Revise {
        #[command(flatten)]
        draft: Which,
        /// What to change [default: to finish it]
        #[arg(value_name = "WORDS")]
        words: Vec<String>,
        /// The model [default: defaultModel in the configuration]
        #[arg(long, value_name = "PROVIDER:MODEL")]
        model: Option<String>,
        /// The run's result, without waiting for an approval.
        #[arg(from_global)]
        json: bool,
    },
    /// Delete it
    Discard(Which),
}

#[derive(Args)]
pub struct Which {
    /// The draft's id, or `last` for the latest of this folder
    id: String,
}

impl Draft {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let reply = match self {
            Self::List => call(daemon, "draft.list", json!({})).await?,
            Self::Show { draft, diff } => {
                let shown = call(
                    daemon,
                    "draft.show",
                    json!({"draftId": draft.id(daemon).await?}),
                )
                .await?;
                if diff && let Some(review) = output::read_unless_pending::<DraftReview>(&shown)? {
                    let files = String::from_iter(review.files.into_iter().map(|file| file.diff));
                    return output::line(format!("{}\n\n{files}", review.account).trim());
                }
                shown
            }
            Self::Apply {
                draft,
                paths,
                commit,
                digest,
            } => {
                let paths = Some(paths).filter(|paths| !paths.is_empty());
                let choice = json!({"draftId": draft.id(daemon).await?, "paths": paths, "commitMessage": commit, "digest": digest});
                call(daemon, "draft.apply", choice).await?
            }
            Self::Revise {
                draft,
                words,
                model,
                json,
            } => {
                let request = review::revision(
                    &draft.id(daemon).await?,
                    &words.join(" "),
                    json!({"model": model}),
                );
                if !json {
                    let mut keyboard = terminal::is_attended()
                        .then(|| Keyboard::new(None))
                        .transpose()?;
                    return Turn::new(daemon, keyboard.as_mut()).play(request).await;
                }
                daemon.client().await?.run(request).await?
            }
            Self::Discard(draft) => {
                call(
                    daemon,
                    "draft.discard",
                    json!({"draftId": draft.id(daemon).await?}),
                )
                .await?
            }
        };
        output::document(reply)
    }
}

impl Which {
    async fn id(self, daemon: &Daemon) -> Result<String> {
        if self.id != "last" {
            return Ok(self.id);
        }
        let here = std::env::current_dir()?;
        let DraftList { drafts } = output::read(&call(daemon, "draft.list", json!({})).await?)?;
        let latest = drafts
            .into_iter()
            .find(|draft| here.starts_with(&draft.workspace));
        latest.map(|draft| draft.id).ok_or_else(|| {
            Failure::new("this folder has no draft", "`odinn draft list` lists all.")
        })
    }
}

async fn call(daemon: &Daemon, tool: &str, input: Value) -> Result<Response<Document>> {
    Ok(daemon
        .client()
        .await?
        .call(input::call(tool, input))
        .await?)
}
