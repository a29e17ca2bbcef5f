use clap::{Args, Subcommand};
use odinn_proto::{CapabilityChange, ConfigChange, ConfigKey, DomainList, Empty, SecurityChange};

use super::accounts::{self, Accounts};
use super::{channel, integrations, modules, providers};
use crate::{
    daemon::Daemon,
    failure::Result,
    input::{List, boolean},
    output,
};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Config {
    /// Print one setting, or the whole configuration
    Get {
        /// A dotted name, such as policy.maxInputBytes
        key: Option<String>,
    },
    /// Change one setting, and leave the rest of the file as it is
    Set {
        /// A dotted name, such as gateway.port
        key: String,
        /// JSON, or else a string; null goes back to the default
        #[arg(allow_negative_numbers = true)]
        value: String,
        #[command(flatten)]
        impact: Impact,
    },
    /// Print or change what tools may reach
    Security {
        #[command(subcommand)]
        action: Option<Security>,
    },
    /// Add, list and remove the services that run models
    #[command(subcommand)]
    Provider(providers::Provider),
    /// List the models, and choose the default
    #[command(subcommand)]
    Model(providers::Model),
    /// Connect GitHub, Microsoft 365, other nodes and a search engine
    #[command(subcommand)]
    Integration(integrations::Integration),
    /// Let tools see and drive a Mac's desktop
    #[command(subcommand)]
    Computer(integrations::Computer),
    /// Turn the plugin modules on and off, as `odinn experimental` does
    #[command(subcommand)]
    Experimental(modules::Experimental),
    /// Let people write to Odinn on Telegram
    #[command(subcommand)]
    Channel(channel::Channel),
    /// Choose where notices are sent
    #[command(subcommand)]
    Notify(super::notify::Notify),
    /// Add, try and remove IMAP accounts
    #[command(subcommand)]
    Mail(Accounts<accounts::Mail>),
    /// Add, try and remove CalDAV and iCalendar sources
    #[command(subcommand)]
    Calendar(Accounts<accounts::Calendar>),
    /// Let tools reach other folders
    #[command(subcommand)]
    Folder(super::folder::Folder),
    /// Store keys
    #[command(subcommand)]
    Secret(providers::Secret),
    /// Grant or revoke a capability
    #[command(subcommand)]
    Capability(Capability),
}

#[derive(Args)]
pub struct Impact {
    /// Accept a change that widens what tools may reach
    #[arg(long)]
    confirm_impact: bool,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Security {
    /// Print the web, browser and workspace rules
    Show,
    /// Change the web or browser rules that the flags name
    Set(Surface),
}

#[derive(Args)]
pub struct Surface {
    /// Whose rules to change
    #[arg(long, value_parser = ["web", "browser"])]
    surface: String,

    /// Whether its tools may run
    #[arg(long, value_name = "BOOL", value_parser = boolean())]
    enabled: Option<bool>,

    /// Whether it may reach this machine and its private network
    #[arg(long, value_name = "BOOL", value_parser = boolean())]
    allow_private_network: Option<bool>,

    /// The only domains that it may reach; an empty list clears this
    #[arg(long, value_name = "A,B")]
    allowed_domains: Option<List>,

    /// Domains that it may not reach; an empty list clears this
    #[arg(long, value_name = "A,B")]
    blocked_domains: Option<List>,

    /// Whether a browser asks before it acts
    #[arg(long, value_name = "BOOL", value_parser = boolean())]
    require_approval: Option<bool>,

    #[command(flatten)]
    impact: Impact,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Capability {
    /// Let tools use a capability
    Grant(Grant),
    /// Take a capability away
    Revoke(Grant),
}

#[derive(Args)]
pub struct Grant {
    /// An id from capabilityRegistry in `odinn status`
    capability: String,

    /// For this tool alone
    #[arg(long)]
    tool: Option<String>,
}

impl Config {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let mut client = daemon.client().await?;
        output::document(match self {
            Self::Provider(command) => return command.run(daemon).await,
            Self::Model(command) => return command.run(daemon).await,
            Self::Experimental(command) => return command.run(daemon).await,
            Self::Channel(command) => return command.run(daemon).await,
            Self::Notify(command) => return command.run(daemon).await,
            Self::Mail(command) => return command.run(daemon).await,
            Self::Calendar(command) => return command.run(daemon).await,
            Self::Folder(command) => return command.run(daemon).await,
            Self::Secret(command) => return command.run(daemon).await,
            Self::Integration(command) => return command.run(daemon).await,
            Self::Computer(command) => return command.run(daemon).await,
            Self::Get { key } => client.get_config(ConfigKey { key }).await?,
            Self::Set {
                key,
                value,
                impact: Impact { confirm_impact },
            } => {
                client
                    .set_config(ConfigChange {
                        key,
                        value,
                        confirm_impact,
                    })
                    .await?
            }
            Self::Security {
                action: None | Some(Security::Show),
            } => client.get_security(Empty {}).await?,
            Self::Security {
                action: Some(Security::Set(surface)),
            } => client.set_security(surface.change()).await?,
            Self::Capability(Capability::Grant(grant)) => {
                client.set_capability(grant.change(true)).await?
            }
            Self::Capability(Capability::Revoke(grant)) => {
                client.set_capability(grant.change(false)).await?
            }
        })
    }
}

impl Surface {
    fn change(self) -> SecurityChange {
        let domains = |List(domains)| DomainList { domains };
        SecurityChange {
            surface: self.surface,
            enabled: self.enabled,
            allow_private_network: self.allow_private_network,
            allowed_domains: self.allowed_domains.map(domains),
            blocked_domains: self.blocked_domains.map(domains),
            require_approval: self.require_approval,
            confirm_impact: self.impact.confirm_impact,
        }
    }
}

impl Grant {
    fn change(self, granted: bool) -> CapabilityChange {
        CapabilityChange {
            capability: self.capability,
            tool: self.tool,
            granted,
        }
    }
}
