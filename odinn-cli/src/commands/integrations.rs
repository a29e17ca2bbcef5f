use std::path::PathBuf;

use clap::{Args, Subcommand};
use odinn_proto::{IntegrationChange, IntegrationName, JsonText, replies::IntegrationChanged};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    daemon::Daemon,
    failure::{Result, tell},
    input::{self, List},
    output,
};

const NAMES: [&str; 5] = [
    "github",
    "microsoft-graph",
    "remote-node",
    "node-responder",
    "searxng",
];

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Integration {
    /// Describe an integration, or change what the flags name; a new one is off until it is enabled
    Add {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        fields: Box<Fields>,
        #[command(flatten)]
        impact: Impact,
    },
    /// Sign in to Microsoft 365 with a code, and stay signed in; with --confirm-impact, also enable it
    Login {
        /// The integration
        #[arg(value_parser = ["microsoft-graph"])]
        name: String,
        /// The id of your app in Microsoft Entra, which must allow public client flows
        #[arg(long, value_name = "GUID")]
        client_id: Option<String>,
        /// The app's tenant, if it serves only that one
        #[arg(long, value_name = "ID")]
        tenant: Option<String>,
        #[command(flatten)]
        impact: Impact,
    },
    /// Turn one on, and grant its tools what they need
    Enable {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        impact: Impact,
    },
    /// Turn one off, and keep its settings
    Disable(Which),
    /// Remove one; its token stays stored
    Remove {
        #[command(flatten)]
        which: Which,
        /// For remote-node: this node alone
        #[arg(long, value_name = "ID")]
        node_id: Option<String>,
    },
    /// Print the settings of all
    List,
}

#[derive(Args)]
pub struct Impact {
    /// For microsoft-graph: let scheduled prompts read it; their answers may quote mail, and are stored and sent on
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", require_equals = true, value_parser = input::boolean())]
    allow_schedules: Option<bool>,
    /// Accept what it lets tools and models reach
    #[arg(long)]
    confirm_impact: bool,
}

#[derive(Args)]
pub struct Which {
    /// The integration
    #[arg(value_parser = NAMES)]
    name: String,
}

#[derive(Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fields {
    /// The variable that holds its token
    #[arg(long, value_name = "VAR")]
    token_env: Option<String>,
    /// For github: all that may be read, each as owner/name
    #[arg(long, value_name = "A,B")]
    repositories: Option<List>,
    /// For microsoft-graph: the user's object id
    #[arg(long, value_name = "GUID", value_parser = |id: &str| Ok::<_, String>(id.trim().to_lowercase()))]
    account_id: Option<String>,
    /// For microsoft-graph: email, calendar or both
    #[arg(long, value_name = "A,B")]
    resources: Option<List>,
    /// For remote-node and node-responder: the node's name
    #[arg(long, value_name = "ID")]
    node_id: Option<String>,
    /// For remote-node: https://host:port, as its certificate has it
    #[arg(long, value_name = "URL")]
    origin: Option<String>,
    /// For remote-node: the IP addresses to dial
    #[arg(long, value_name = "A,B")]
    addresses: Option<List>,
    /// For remote-node: the only authority to trust, as PEM
    #[arg(long, value_name = "FILE", value_parser = absolute)]
    ca_file: Option<PathBuf>,
    /// For node-responder: such as 0.0.0.0:9443
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
    /// For node-responder: its certificate chain, as PEM
    #[arg(long, value_name = "FILE", value_parser = absolute)]
    cert_file: Option<PathBuf>,
    /// For node-responder: its private key, as PEM
    #[arg(long, value_name = "FILE", value_parser = absolute)]
    key_file: Option<PathBuf>,
    /// For searxng: where it serves
    #[arg(long)]
    url: Option<String>,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Computer {
    /// Print the desktop's settings, and whether it would work
    Show,
    /// Let tools capture a Mac's screen, and act on it with your approval
    Enable {
        /// A name for this machine [default: local-macos]
        #[arg(long, value_name = "ID")]
        node_id: Option<String>,
        /// main, or display-1 to display-16 [default: main]
        #[arg(long, value_name = "ID")]
        display_id: Option<String>,
        /// Accept that
        #[arg(long)]
        confirm_impact: bool,
    },
    /// Turn the desktop's tools off, and revoke their capabilities
    Disable,
}

fn absolute(path: &str) -> std::io::Result<PathBuf> {
    std::path::absolute(path)
}

async fn change(
    daemon: &Daemon,
    name: &str,
    step: &str,
    fields: Value,
    confirm_impact: bool,
) -> Result {
    let fields: Option<JsonText> = input::call("", fields).input;
    let change = IntegrationChange {
        name: name.into(),
        step: step.into(),
        fields,
        confirm_impact,
    };
    let reply = daemon.client().await?.change_integration(change).await?;
    if output::read::<IntegrationChanged>(&reply)?.restart_required {
        output::notices(&["run `odinn restart` to put this in force".into()]);
    }
    output::document(reply)
}

impl Impact {
    fn beside(&self, mut fields: Value) -> Value {
        fields["allowSchedules"] = self.allow_schedules.into();
        fields
    }
}

async fn login(daemon: &Daemon, request: IntegrationChange) -> Result {
    let mut replies = daemon
        .ecosystem()
        .await?
        .sign_in_to_graph(request)
        .await?
        .into_inner();
    while let Some(reply) = replies.message().await?.map(tonic::Response::new) {
        let fields: Value = output::read(&reply)?;
        match fields["url"].as_str().zip(fields["userCode"].as_str()) {
            Some((url, code)) => tell(format_args!(
                "Open {url} on any device, and enter the code {code}"
            )),
            None => output::document(reply)?,
        }
    }
    Ok(())
}

async fn describe(daemon: &Daemon, name: Option<&str>) -> Result {
    output::document(
        daemon
            .client()
            .await?
            .describe_integrations(IntegrationName {
                name: name.map(Into::into),
            })
            .await?,
    )
}

impl Integration {
    pub async fn run(self, daemon: &Daemon) -> Result {
        match self {
            Self::Add {
                which,
                fields,
                impact,
            } => {
                change(
                    daemon,
                    &which.name,
                    "add",
                    impact.beside(json!(fields)),
                    impact.confirm_impact,
                )
                .await
            }
            Self::Enable { which, impact } => {
                change(
                    daemon,
                    &which.name,
                    "enable",
                    impact.beside(json!({})),
                    impact.confirm_impact,
                )
                .await
            }
            Self::Login {
                name,
                client_id,
                tenant,
                impact,
            } => {
                let fields = Some(input::flags(
                    impact.beside(json!({"clientId": client_id, "tenant": tenant})),
                ));
                login(
                    daemon,
                    IntegrationChange {
                        name,
                        step: "login".into(),
                        fields,
                        confirm_impact: impact.confirm_impact,
                    },
                )
                .await
            }
            Self::Disable(which) => change(daemon, &which.name, "disable", json!({}), false).await,
            Self::Remove { which, node_id } => {
                change(
                    daemon,
                    &which.name,
                    "remove",
                    json!({"nodeId": node_id}),
                    false,
                )
                .await
            }
            Self::List => describe(daemon, None).await,
        }
    }
}

impl Computer {
    pub async fn run(self, daemon: &Daemon) -> Result {
        match self {
            Self::Show => describe(daemon, Some("computer")).await,
            Self::Enable {
                node_id,
                display_id,
                confirm_impact,
            } => {
                change(
                    daemon,
                    "computer",
                    "enable",
                    json!({"nodeId": node_id, "displayId": display_id}),
                    confirm_impact,
                )
                .await
            }
            Self::Disable => change(daemon, "computer", "disable", json!({}), false).await,
        }
    }
}
