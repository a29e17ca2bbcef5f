use std::path::PathBuf;

use clap::Subcommand;
use serde_json::json;

use super::Call;
use crate::{daemon::Daemon, failure::Result, input::absolute};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Capsule {
    /// Pack a run's record into a file
    Export {
        /// The run's id
        run: String,
        /// A new .odinn file in this folder [default: one in the state's capsules folder]
        #[arg(long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Check a capsule, and list its entries
    #[command(visible_alias = "inspect")]
    Verify {
        /// The capsule
        file: PathBuf,
    },
    /// Go through a capsule's run again
    Replay {
        /// The capsule
        file: PathBuf,
        /// Only check it, copy its events to a new run, or run its tools
        #[arg(long, value_parser = ["verification-only", "tool-mocked", "full"])]
        mode: Option<String>,
        /// For a full replay: a folder other than the run's own
        #[arg(long, value_name = "DIR")]
        workspace: Option<PathBuf>,
        /// Also run tools that use the network or a credential, or that cannot be undone
        #[arg(long)]
        approve_external: bool,
    },
}

impl Capsule {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let optional = |path: Option<PathBuf>| path.as_deref().map(absolute).transpose();
        let call = match self {
            Self::Export { run, output } => Call::of(
                "capsule.export",
                json!({"runId": run, "output": optional(output)?}),
            ),
            Self::Verify { file } => Call::of("capsule.verify", json!({"path": absolute(&file)?})),
            Self::Replay {
                file,
                mode,
                workspace,
                approve_external,
            } => Call::of(
                "capsule.replay",
                json!({
                    "path": absolute(&file)?,
                    "mode": mode,
                    "workspace": optional(workspace)?,
                    "approveExternal": approve_external,
                }),
            ),
        };
        call?.print(daemon).await
    }
}
