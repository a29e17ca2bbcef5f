use std::path::PathBuf;

use clap::{Args, Subcommand};
use odinn_proto::{Id, Limit, PlanRequest, RunRequest};

use crate::{
    daemon::Daemon,
    failure::Result,
    input::{self, ToolInput, Workspace},
    output,
};

#[derive(Args)]
#[command(subcommand_negates_reqs = true)]
pub struct Run {
    /// The tool's name, as `odinn tools` lists it
    #[arg(long, required = true)]
    tool: Option<String>,

    #[command(flatten)]
    input: ToolInput,

    #[command(flatten)]
    workspace: Workspace,

    /// Follow the tool's cursor to the end, and join the pages
    #[arg(long)]
    all: bool,

    /// An id for the run; the same call with the same id runs only once
    #[arg(long)]
    id: Option<String>,

    /// Why it is run, for the record
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,

    #[command(subcommand)]
    ledger: Option<Ledger>,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Ledger {
    /// Print a run's ledger
    Show(RunId),
    /// Print the events in a run's ledger
    Events(RunId),
    /// Check the signatures of a run's events
    Verify(RunId),
}

#[derive(Args)]
struct RunId {
    /// The run's id
    id: String,
}

#[derive(Args)]
pub struct Plan {
    /// A JSON file, or - for stdin: {"steps": [{"tool": "git.status", "input": {}}]}
    #[arg(long)]
    file: PathBuf,

    #[command(flatten)]
    workspace: Workspace,
}

#[derive(Args)]
pub struct Runs {
    /// How many to list
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: u32,
}

#[derive(Args)]
pub struct Show {
    /// The run's id
    #[arg(long, value_name = "ID")]
    run: String,
}

impl Run {
    pub async fn run(self, daemon: &Daemon) -> Result {
        output::document(match self.ledger {
            Some(Ledger::Show(RunId { id })) => {
                daemon.client().await?.get_ledger(Id { id }).await?
            }
            Some(Ledger::Events(RunId { id })) => {
                daemon.client().await?.get_ledger_events(Id { id }).await?
            }
            Some(Ledger::Verify(RunId { id })) => {
                daemon.client().await?.verify_run(Id { id }).await?
            }
            None => {
                let request = RunRequest {
                    tool: self.tool.unwrap_or_default(),
                    input: self.input.read()?,
                    workspace: self.workspace.path()?,
                    id: self.id,
                    reason: self.reason,
                    all_pages: self.all,
                };
                daemon.client().await?.run(request).await?
            }
        })
    }
}

impl Plan {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let request = PlanRequest {
            plan: Some(input::json_file(&self.file)?),
            workspace: self.workspace.path()?,
        };
        output::document(daemon.client().await?.plan(request).await?)
    }
}

impl Runs {
    pub async fn run(self, daemon: &Daemon) -> Result {
        output::pieces(
            daemon
                .client()
                .await?
                .list_runs(Limit {
                    limit: Some(self.limit),
                })
                .await?,
        )
        .await
    }
}

impl Show {
    pub async fn run(self, daemon: &Daemon) -> Result {
        output::document(daemon.client().await?.get_run(Id { id: self.run }).await?)
    }
}
