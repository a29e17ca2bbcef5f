use std::path::PathBuf;

use clap::{Args, Subcommand};
use odinn_proto::{Chunk, Client, Empty, MAX_IMPORT_BYTES, ModelSource};
use serde::Serialize;
use tonic::codegen::tokio_stream;

use super::records::{self, OneSession, Page, Scope, Source};
use crate::{
    daemon::Daemon,
    failure::Result,
    input::{self, List},
    output, terminal,
};

const KINDS: [&str; 8] = [
    "project",
    "person",
    "artifact",
    "correction",
    "procedure",
    "decision",
    "preference",
    "system",
];
const CHUNK_BYTES: usize = 1 << 20;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Memory {
    #[command(flatten)]
    Tool(Box<MemoryTool>),
    /// Print every memory as JSON Lines, oldest first
    Export,
    /// Store all the memories in a JSON Lines file, or none
    Import {
        /// The file, or - for stdin. A line needs only "text"
        #[arg(long)]
        file: PathBuf,
    },
    /// Manage the model that lets recall find by meaning
    #[command(subcommand)]
    Model(Model),
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Model {
    /// Download all-MiniLM-L6-v2 (91 MB) from Hugging Face
    Install {
        /// Take paraphrase-multilingual-MiniLM-L12-v2 (480 MB), which reads 50 languages
        #[arg(long)]
        multilingual: bool,
        /// Copy it from this folder instead
        #[arg(long, value_name = "DIR")]
        from: Option<PathBuf>,
    },
    /// Say whether it is installed, and how many memories are yet to be embedded
    Status,
    /// Delete it, and recall by words alone
    Remove,
}

#[derive(Subcommand, Serialize)]
#[command(defer = true)]
#[serde(tag = "tool", content = "input", rename_all_fields = "camelCase")]
pub enum MemoryTool {
    /// Store a memory
    #[serde(rename = "memory.remember")]
    Remember(NewMemory),
    /// Find the memories that bear on a question
    #[serde(rename = "memory.recall")]
    Recall {
        /// Plain text, with no operators
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        query: String,
        #[command(flatten)]
        #[serde(flatten)]
        filter: Filter,
    },
    /// Find memories by their words, or by filters alone
    #[serde(rename = "memory.search")]
    Search {
        /// Plain text, with no operators
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        query: Option<String>,
        #[command(flatten)]
        #[serde(flatten)]
        filter: Filter,
    },
    /// List a namespace, newest first
    #[serde(rename = "memory.browse")]
    Browse {
        /// This namespace and those below it
        #[arg(long)]
        namespace: Option<String>,
        #[command(flatten)]
        #[serde(flatten)]
        page: Page,
    },
    /// List memories by kind
    #[serde(rename = "memory.curate")]
    Curate(Page),
    /// Print one memory
    #[serde(rename = "memory.open")]
    Open {
        /// The memory's id
        #[arg(long)]
        id: String,
    },
    /// Replace a memory with a correction
    #[serde(rename = "memory.correct")]
    Correct {
        #[command(flatten)]
        #[serde(flatten)]
        target: Target,
        /// What is true instead
        #[arg(long, allow_hyphen_values = true)]
        text: String,
        /// Who vouches for it
        #[arg(long)]
        authority: Option<String>,
    },
    /// Erase a memory
    #[serde(rename = "memory.forget")]
    Forget(Target),
    /// Store a session's last turns as its summary
    #[serde(rename = "memory.compact")]
    Compact(OneSession),
    /// Put a memory in the profile, which a model gets with every request
    #[serde(rename = "memory.pin")]
    Pin(Pinned),
    /// Take a memory out of the profile
    #[serde(rename = "memory.unpin")]
    Unpin(Pinned),
    /// List the pinned memories, and the room that they take
    #[serde(rename = "memory.profile")]
    Profile {},
    /// Look for lasting facts in your latest chats now, without waiting for them to go quiet
    #[serde(rename = "memory.learn")]
    Learn {},
    /// List what Odinn would remember from your chats
    #[serde(rename = "memory.suggestions")]
    Suggestions {},
    /// Store a suggested memory
    #[serde(rename = "memory.accept")]
    Accept {
        /// The suggestion's id
        id: String,
        /// Pin it too
        #[arg(long = "pin")]
        pinned: bool,
    },
    /// Erase a suggested memory
    #[serde(rename = "memory.dismiss")]
    Dismiss {
        /// The suggestion's id
        id: String,
    },
}

#[derive(Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NewMemory {
    /// What to remember
    #[arg(long, allow_hyphen_values = true)]
    text: String,
    /// What sort of thing it is [default: project]
    #[arg(long, value_parser = KINDS)]
    kind: Option<String>,
    /// Who or what it is about [default: general]
    #[arg(long)]
    subject: Option<String>,
    /// A path such as team/on-call [default: from the kind and the subject]
    #[arg(long)]
    namespace: Option<String>,
    /// Its level of detail [default: l1]
    #[arg(long, value_parser = ["l0", "l1", "l2"])]
    tier: Option<String>,
    /// Up to 32 tags
    #[arg(long, value_name = "A,B")]
    tags: Option<List>,
    /// A short form [default: the first 280 characters]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    summary: Option<String>,
    /// When it stops being true, such as 2027-01-02T03:04:05Z
    #[arg(long, value_name = "TIME")]
    expires_at: Option<String>,
    /// Who vouches for it [default: user-reviewed]
    #[arg(long)]
    authority: Option<String>,
    /// What may be done on the strength of it
    #[arg(long, value_name = "TEXT")]
    safe_to_act: Option<String>,
    /// What must not be
    #[arg(long, value_name = "TEXT")]
    avoid: Option<String>,
    /// Put it in the profile, which a model gets with every request
    #[arg(long = "pin")]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pinned: bool,
    #[command(flatten)]
    #[serde(flatten)]
    scope: Scope,
    #[command(flatten)]
    #[serde(flatten)]
    source: Source,
}

#[derive(Args, Serialize)]
pub struct Filter {
    /// Only memories of this kind
    #[arg(long, value_parser = KINDS)]
    kind: Option<String>,
    /// Only those whose subject holds this
    #[arg(long)]
    subject: Option<String>,
    /// Only this namespace and those below it
    #[arg(long)]
    namespace: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    scope: Scope,
    #[command(flatten)]
    #[serde(flatten)]
    page: Page,
}

#[derive(Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    /// The memory's id
    #[arg(long = "target", value_name = "ID")]
    target_id: String,
    /// Why
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    source: Source,
}

// `open` takes `--id` and `forget` takes `--target`, so either is understood.
#[derive(Args, Serialize)]
#[group(required = true, multiple = false)]
pub struct Pinned {
    /// The memory's id
    #[serde(rename = "targetId", skip_serializing_if = "Option::is_none")]
    memory: Option<String>,
    /// The same
    #[arg(long, alias = "id", value_name = "ID")]
    #[serde(rename = "targetId", skip_serializing_if = "Option::is_none")]
    target: Option<String>,
}

impl Memory {
    pub async fn run(self, daemon: &Daemon) -> Result {
        match self {
            Self::Tool(command) => records::call(daemon, &command).await,
            Self::Export => {
                output::streamed(daemon.client().await?.export_memory(Empty {}).await?).await
            }
            Self::Import { file } => {
                let content = input::read(&file, MAX_IMPORT_BYTES)?;
                let chunks: Vec<_> = content
                    .chunks(CHUNK_BYTES)
                    .map(|data| Chunk { data: data.into() })
                    .collect();
                output::document(
                    daemon
                        .client()
                        .await?
                        .import_memory(tokio_stream::iter(chunks))
                        .await?,
                )
            }
            Self::Model(command) => {
                let mut client = daemon.client().await?;
                match command {
                    Model::Install { from, multilingual } => {
                        install(&mut client, from, multilingual).await?
                    }
                    Model::Remove => return output::document(client.remove_model(Empty {}).await?),
                    Model::Status => {}
                }
                output::document(client.model_status(Empty {}).await?)
            }
        }
    }
}

/// The bar is drawn on stderr, and only on a terminal.
pub async fn install(client: &mut Client, from: Option<PathBuf>, multilingual: bool) -> Result {
    let source = ModelSource {
        folder: from.as_deref().map(input::absolute).transpose()?,
        multilingual,
    };
    let bar = terminal::download_bar();
    let mut reports = client.install_model(source).await?.into_inner();
    while let Some(progress) = reports.message().await? {
        bar.set_length(progress.total);
        bar.set_position(progress.done);
    }
    Ok(())
}
