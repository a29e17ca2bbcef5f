use std::path::PathBuf;

use clap::Subcommand;
use odinn_proto::{GraphFilter, Id, PlanRequest};

use crate::{
    daemon::Daemon,
    failure::Result,
    input::{self, Workspace},
    output,
};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Graph {
    /// Check a graph and queue it; `odinn job wait` then gives its answers
    Submit {
        /// A graph job as JSON, or - for stdin
        #[arg(long)]
        file: PathBuf,
        #[command(flatten)]
        workspace: Workspace,
    },
    /// List graphs, newest first
    List {
        /// Only those with this status
        #[arg(long)]
        status: Option<String>,
        /// Only this job's
        #[arg(long, value_name = "ID")]
        job: Option<String>,
        /// How many to list [default: 20]
        #[arg(long, value_name = "N")]
        limit: Option<u32>,
    },
    /// Print a graph with its nodes
    Show {
        /// The graph's id, or its job's
        id: String,
    },
    /// Stop a graph
    Cancel {
        /// The graph's id, or its job's
        id: String,
    },
}

impl Graph {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let mut modules = daemon.modules().await?;
        output::document(match self {
            Self::Submit { file, workspace } => {
                modules
                    .submit_graph(PlanRequest {
                        plan: Some(input::json_file(&file)?),
                        workspace: workspace.path()?,
                    })
                    .await?
            }
            Self::List { status, job, limit } => {
                modules
                    .list_graphs(GraphFilter { status, job, limit })
                    .await?
            }
            Self::Show { id } => modules.get_graph(Id { id }).await?,
            Self::Cancel { id } => modules.cancel_graph(Id { id }).await?,
        })
    }
}
