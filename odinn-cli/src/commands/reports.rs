use clap::Args;
use odinn_proto::{Empty, ToolName};

use crate::daemon::Daemon;
use crate::failure::Result;
use crate::output;

#[derive(Args)]
pub struct Tools {
    /// Describe this tool alone
    name: Option<String>,
}

impl Tools {
    pub async fn run(self, daemon: &Daemon) -> Result {
        output::document(daemon.client().await?.list_tools(ToolName { name: self.name }).await?)
    }
}

pub async fn init(daemon: &Daemon) -> Result {
    output::document(daemon.client().await?.init(Empty {}).await?)
}

pub async fn status(daemon: &Daemon) -> Result {
    output::document(daemon.client().await?.status(Empty {}).await?)
}

/// When no daemon can start, `odinnd` is run only to say why.
pub async fn doctor(daemon: &Daemon) -> Result {
    match daemon.client().await {
        Ok(mut client) => output::document(client.doctor(Empty {}).await?),
        Err(_) => daemon.check_alone(&["--doctor".as_ref()]),
    }
}
