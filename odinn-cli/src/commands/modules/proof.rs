use std::path::PathBuf;

use clap::Subcommand;
use serde_json::json;

use super::Call;
use crate::{daemon::Daemon, failure::Result, input::Workspace};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Proof {
    /// Work with contract files
    #[command(subcommand)]
    Contract(Contract),
    /// Check a contract's assertions, and fail unless all hold
    Run {
        /// The run's id, which the contract names too
        run: String,
        /// The contract, as JSON
        #[arg(long, value_name = "FILE")]
        contract: PathBuf,
        #[command(flatten)]
        workspace: Workspace,
    },
    /// Print what was asserted of a run, and found
    Show {
        /// The run's id
        run: String,
    },
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Contract {
    /// Check that a contract is well formed
    Validate {
        /// The contract, as JSON
        file: PathBuf,
    },
}

impl Proof {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let call = match self {
            Self::Contract(Contract::Validate { file }) => {
                Call::of("proof.validate", json!({}))?.with_file("contract", &file)?
            }
            Self::Run {
                run,
                contract,
                workspace,
            } => Call::of("proof.run", json!({"runId": run}))?
                .within(&workspace)?
                .with_file("contract", &contract)?,
            Self::Show { run } => Call::of("proof.show", json!({"runId": run}))?,
        };
        call.judge(daemon).await
    }
}
