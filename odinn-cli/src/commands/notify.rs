use clap::{Args, Subcommand};
use odinn_proto::{Empty, Id};
use serde::Serialize;
use serde_json::json;

use super::providers::read_secret;
use crate::{
    daemon::Daemon,
    failure::Result,
    input::{self, List},
    output,
};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Notify {
    /// Have reminders, scheduled answers and questions sent somewhere; it replaces a target of that name
    Add(Fields),
    /// List the targets, and how each is doing
    List,
    /// Send a target one notice now
    Test(Named),
    /// Remove a target
    Remove(Named),
}

#[derive(Args)]
pub struct Named {
    /// The target's name
    name: String,
}

#[derive(Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fields {
    /// Where they go
    #[arg(value_name = "TYPE", value_parser = ["desktop", "webhook", "channel"], ignore_case = true)]
    r#type: String,
    /// A name of your choice
    name: String,
    /// A webhook's address, which is kept as a secret; - reads it from stdin, or asks for it
    #[arg(long)]
    url: Option<String>,
    /// What a webhook is sent [default: by its host, or else json]
    #[arg(long, value_parser = ["json", "slack", "discord", "ntfy"], ignore_case = true)]
    format: Option<String>,
    /// A channel's chat [default: the one that is on an allowlist]
    #[arg(long, value_name = "CHANNEL:CHAT")]
    chat: Option<String>,
    /// Of reminder, answer, question, paused, review and finished [default: all but finished]
    #[arg(long, value_name = "A,B")]
    kinds: Option<List>,
    /// Hold notices back in these hours, such as 22:00-07:00
    #[arg(long, value_name = "FROM-TO")]
    quiet_hours: Option<String>,
    /// The IANA zone of those hours [default: this machine's]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
}

impl Notify {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let mut ecosystem = daemon.ecosystem().await?;
        output::document(match self {
            Self::Add(mut fields) => {
                if fields.url.as_deref() == Some("-") {
                    fields.url = Some(read_secret("the webhook's address")?);
                }
                fields.r#type.make_ascii_lowercase();
                fields.format = fields.format.map(|format| format.to_lowercase());
                ecosystem.add_target(input::flags(json!(fields))).await?
            }
            Self::List => ecosystem.list_targets(Empty {}).await?,
            Self::Test(Named { name }) => ecosystem.test_target(Id { id: name }).await?,
            Self::Remove(Named { name }) => ecosystem.remove_target(Id { id: name }).await?,
        })
    }
}
