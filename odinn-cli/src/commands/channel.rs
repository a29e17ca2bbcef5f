use clap::{Args, Subcommand};
use odinn_proto::{ChannelChange, Empty};
use serde::Serialize;
use serde_json::json;

use crate::{
    daemon::Daemon,
    failure::Result,
    input::{self, List, boolean},
    output,
};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Channel {
    /// Describe a channel, or change what the flags name; a new one is off until it is enabled
    Add(Fields),
    /// List the channels, and how each is doing
    List,
    /// Start a channel
    Enable(Named),
    /// Stop a channel
    Disable(Named),
    /// Remove a channel
    Remove(Named),
}

#[derive(Args)]
pub struct Named {
    /// The channel's name
    name: String,
}

#[derive(Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fields {
    /// telegram
    #[arg(value_name = "TYPE")]
    r#type: String,
    /// A name of your choice
    #[serde(skip)]
    name: String,
    /// The variable that holds the bot's token
    #[arg(long, value_name = "VAR")]
    token_env: Option<String>,
    /// The users and chats that may write, such as telegram:123
    #[arg(long, value_name = "A,B")]
    allowlist: Option<List>,
    /// The model that answers [default: defaultModel]
    #[arg(long = "model", value_name = "PROVIDER:MODEL")]
    default_model: Option<String>,
    /// How many earlier messages it is shown [default: 40]
    #[arg(long, value_name = "N")]
    history_limit: Option<u32>,
    /// Whether a message in a group must mention the bot [default: true]
    #[arg(long, value_name = "BOOL", value_parser = boolean())]
    require_mention: Option<bool>,
}

impl Channel {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let mut ecosystem = daemon.ecosystem().await?;
        let (name, fields) = match self {
            Self::List => return output::document(ecosystem.list_channels(Empty {}).await?),
            Self::Add(fields) => (fields.name.clone(), Some(json!(fields))),
            Self::Enable(Named { name }) => (name, Some(json!({"enabled": true}))),
            Self::Disable(Named { name }) => (name, Some(json!({"enabled": false}))),
            Self::Remove(Named { name }) => (name, None),
        };
        output::document(
            ecosystem
                .change_channel(ChannelChange {
                    name,
                    fields: fields.map(input::flags),
                })
                .await?,
        )
    }
}
