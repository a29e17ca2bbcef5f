use clap::Subcommand;
use odinn_proto::{CapabilityList, PreviewRequest};

use crate::{
    daemon::Daemon,
    failure::Result,
    input::{List, ToolInput},
    output,
};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Gatewatch {
    /// Print the whole decision on a call, without running it
    Preview {
        /// The tool's name
        #[arg(long)]
        tool: String,

        #[command(flatten)]
        input: ToolInput,

        /// What a delegating parent holds [default: what policy grants the tool]
        #[arg(long, value_name = "A,B")]
        parent_capabilities: Option<List>,

        /// What the call asks for [default: what the tool declares]
        #[arg(long, value_name = "A,B")]
        request_capabilities: Option<List>,

        /// What a skill declares; this grants nothing
        #[arg(long, value_name = "A,B")]
        skill_capabilities: Option<List>,

        /// What an MCP server declares; this grants nothing
        #[arg(long, value_name = "A,B")]
        mcp_capabilities: Option<List>,
    },
}

impl Gatewatch {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let Self::Preview {
            tool,
            input,
            parent_capabilities,
            request_capabilities,
            skill_capabilities,
            mcp_capabilities,
        } = self;
        let [parent, requested, skill, mcp] = [
            parent_capabilities,
            request_capabilities,
            skill_capabilities,
            mcp_capabilities,
        ]
        .map(|list| list.map(|List(ids)| CapabilityList { ids }));
        let request = PreviewRequest {
            tool,
            input: input.read()?,
            parent,
            requested,
            skill,
            mcp,
        };
        output::document(daemon.client().await?.preview(request).await?)
    }
}
