use clap::Subcommand;
use odinn_proto::{FeatureChange, FeatureName};

use super::{capability, capsule, counterfactual};
use crate::{daemon::Daemon, failure::Result, output};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Experimental {
    /// List the plugin modules, and whether each is on
    #[command(visible_alias = "status")]
    List {
        /// Only this one
        feature: Option<String>,
    },
    /// Turn a module on
    Enable {
        /// capabilities, capsules or counterfactual
        feature: String,
        /// Accept that it may change or go in any release
        #[arg(long)]
        confirm_impact: bool,
    },
    /// Turn a module off
    Disable {
        /// capabilities, capsules or counterfactual
        feature: String,
    },
    /// The same as `odinn capability`
    #[command(subcommand, hide = true, alias = "capability")]
    Capabilities(capability::Capability),
    /// The same as `odinn capsule`
    #[command(subcommand, hide = true, alias = "capsule")]
    Capsules(capsule::Capsule),
    /// The same as `odinn counterfactual`
    #[command(subcommand, hide = true)]
    Counterfactual(counterfactual::Counterfactual),
}

impl Experimental {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let change = match self {
            Self::List { feature } => {
                return output::document(
                    daemon
                        .modules()
                        .await?
                        .list_features(FeatureName { id: feature })
                        .await?,
                );
            }
            Self::Enable {
                feature,
                confirm_impact,
            } => FeatureChange {
                id: feature,
                enabled: true,
                confirm_impact,
            },
            Self::Disable { feature } => FeatureChange {
                id: feature,
                ..FeatureChange::default()
            },
            Self::Capabilities(command) => return command.run(daemon).await,
            Self::Capsules(command) => return command.run(daemon).await,
            Self::Counterfactual(command) => return command.run(daemon).await,
        };
        output::document(daemon.modules().await?.switch_feature(change).await?)
    }
}
