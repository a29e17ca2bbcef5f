use clap::{Args, Subcommand};
use odinn_proto::replies::outputs::IssuedToken;
use serde_json::json;

use super::{Call, flag};
use crate::{daemon::Daemon, failure::Result, input::List, output};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Capability {
    /// Make a token for one run and one tool
    Issue {
        #[command(flatten)]
        target: Target,
        /// A label for the step
        #[arg(long)]
        step: String,
        /// Labels that the token carries
        #[arg(long, value_name = "A,B")]
        scope: Option<List>,
        /// The values that fields of the call must have, such as {"path": "a.txt"}
        #[arg(long, value_name = "JSON")]
        constraints: Option<String>,
        /// How long it lasts [default: 60000]
        #[arg(long, value_name = "MS")]
        expires_ms: Option<u64>,
        /// How often it may be used [default: 1]
        #[arg(long, value_name = "N")]
        max_uses: Option<u32>,
        /// Print the token, which cannot be had later
        #[arg(long)]
        show_token: bool,
    },
    /// Check a token, and count one use
    Use {
        /// What `issue --show-token` printed
        #[arg(long)]
        token: String,
        #[command(flatten)]
        target: Target,
        /// The fields to hold against its constraints
        #[arg(long, value_name = "JSON")]
        resource: Option<String>,
    },
    /// List a run's tokens
    List {
        /// The run's id
        run: String,
    },
    /// End a token
    Revoke {
        /// The id in its claims
        id: String,
    },
}

#[derive(Args)]
pub struct Target {
    /// The id that the run will have
    #[arg(long, value_name = "ID")]
    run: String,
    /// The tool's name
    #[arg(long)]
    tool: String,
}

impl Capability {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let call = match self {
            Self::Issue {
                target,
                step,
                scope,
                constraints,
                expires_ms,
                max_uses,
                show_token,
            } => {
                let terms = json!({
                    "runId": target.run, "toolName": target.tool, "stepId": step,
                    "scopes": scope, "expiresInMs": expires_ms, "maxUses": max_uses,
                });
                let call = Call::of("capability.issue", terms)?
                    .with("resourceConstraints", flag("--constraints", constraints));
                let mut reply = call.send(daemon).await?;
                if !show_token
                    && let Some(mut issued) = output::read_unless_pending::<IssuedToken>(&reply)?
                {
                    issued.token = "[hidden; issue one with --show-token to see it]".into();
                    reply.get_mut().json = serde_json::to_string(&issued)?;
                }
                return output::document(reply);
            }
            Self::Use {
                token,
                target,
                resource,
            } => {
                let presented =
                    json!({"token": token, "runId": target.run, "toolName": target.tool});
                Call::of("capability.use", presented)?
                    .with("resource", flag("--resource", resource))
            }
            Self::List { run } => Call::of("capability.list", json!({"runId": run}))?,
            Self::Revoke { id } => Call::of("capability.revoke", json!({"id": id}))?,
        };
        call.print(daemon).await
    }
}
