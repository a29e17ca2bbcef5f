use clap::Args;
use odinn_proto::{Empty, InboxRequest, ToolName, UsageRequest, chore::Chore};

use crate::{
    daemon::Daemon,
    failure::{Failure, Result},
    human::{self, overview},
    output,
};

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
    /// This session's turns alone
    #[arg(long, value_name = "ID")]
    session: Option<String>,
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
            return output::followed(daemon.assistant().await?.follow_notices(Empty {}).await?)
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
                    session: self.session,
                })
                .await?,
        )
    }
}

pub async fn init(daemon: &Daemon) -> Result {
    output::document(daemon.client().await?.init(Empty {}).await?)
}

pub async fn status(daemon: &Daemon) -> Result {
    let mut client = daemon.client().await?;
    let status = client.status(Empty {}).await?;
    if !human::is_on() {
        return output::document(status);
    }
    let unmarked = InboxRequest { mark_read: false };
    let waiting = output::read(&daemon.assistant().await?.inbox(unmarked).await?)?;
    let diagnosis = output::read(&client.diagnose(Empty {}).await?)?;
    output::line(overview::status(output::read(&status)?, waiting, diagnosis))
}

/// When no daemon can start, `odinnd` is run only to say why.
pub async fn doctor(daemon: &Daemon) -> Result {
    let (diagnosis, has_failed) = match daemon.client().await {
        Ok(mut client) if human::is_on() => {
            let report = client.doctor(Empty {}).await?;
            (output::read(&report)?, report.get_ref().failed)
        }
        Err(_) if human::is_on() => (daemon.chore(&Chore::Doctor)?, true),
        Ok(mut client) => return output::document(client.doctor(Empty {}).await?),
        Err(_) => return daemon.print_chore(&Chore::Doctor),
    };
    output::line(overview::doctor(diagnosis))?;
    if has_failed {
        Err(Failure::CheckFailed)
    } else {
        Ok(())
    }
}
