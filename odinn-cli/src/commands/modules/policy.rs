use std::path::PathBuf;

use clap::Subcommand;
use serde_json::json;

use super::Call;
use crate::{daemon::Daemon, failure::Result, input::ToolInput};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Policy {
    /// Check that a policy file is well formed
    Validate {
        /// The policy, as JSON
        file: PathBuf,
    },
    /// Say what a policy file would make of a call, and fail unless it allows it
    Test {
        /// The policy, as JSON
        file: PathBuf,
        /// The tool's name
        #[arg(long)]
        tool: String,
        #[command(flatten)]
        input: ToolInput,
    },
}

impl Policy {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let (call, file) = match self {
            Self::Validate { file } => (Call::of("policy.validate", json!({}))?, file),
            Self::Test { file, tool, input } => (
                Call::of("policy.evaluate", json!({"toolName": tool}))?
                    .with("input", input.read()?),
                file,
            ),
        };
        call.with_file("policy", &file)?.judge(daemon).await
    }
}
