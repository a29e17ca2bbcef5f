use clap::Args;
use odinn_proto::{Empty, InboxRequest, ToolName, UsageRequest, chore::Chore};

use crate::{daemon::Daemon, failure::Result, output};

#[derive(Args)]
pub struct Tools {
    /// Describe this tool alone
    name: Option<String>,
}

#[derive(Args)]
pub struct Inbox {
    /// Mark the listed answers as read
    #[arg(long)]
    read: bool,
    /// Print what waits and then each new notice, a line of JSON for each, until interrupted
    #[arg(long, short, conflicts_with = "read")]
    follow: bool,
}

#[derive(Args)]
pub struct Usage {
    /// How many days, today included [default: 30]
    #[arg(long, value_name = "N")]
    days: Option<u32>,
    /// This run alone
    #[arg(long, value_name = "ID")]
    run: Option<String>,
}

impl Tools {
    pub async fn run(self, daemon: &Daemon) -> Result {
        output::document(
            daemon
                .client()
                .await?
                .list_tools(ToolName { name: self.name })
                .await?,
        )
    }
}

impl Inbox {
    pub async fn run(self, daemon: &Daemon) -> Result {
        if self.follow {
            return output::streamed(daemon.assistant().await?.follow_notices(Empty {}).await?)
                .await;
        }
        output::document(
            daemon
                .assistant()
                .await?
                .inbox(InboxRequest {
                    mark_read: self.read,
                })
                .await?,
        )
    }
}

impl Usage {
    pub async fn run(self, daemon: &Daemon) -> Result {
        output::document(
            daemon
                .assistant()
                .await?
                .usage(UsageRequest {
                    days: self.days,
                    run: self.run,
                })
                .await?,
        )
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
        Err(_) => daemon.print_chore(&Chore::Doctor),
    }
}
