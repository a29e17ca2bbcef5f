use clap::{Args, Subcommand};
use odinn_proto::{AuditRequest, Empty, VerifyRequest};

use crate::daemon::Daemon;
use crate::failure::Result;
use crate::output;

#[derive(Args)]
pub struct Audit {
    /// Only events whose JSON holds this text, in any case
    #[arg(short, long, alias = "q", value_name = "TEXT")]
    query: Option<String>,

    /// Only events of this type, such as task.failed
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<String>,

    /// Only events of this tool
    #[arg(long)]
    tool: Option<String>,

    /// Only events of this actor, such as cli or gateway
    #[arg(long)]
    actor: Option<String>,

    /// Only events with this outcome
    #[arg(long, value_parser = ["recorded", "running", "completed", "failed", "denied"])]
    outcome: Option<String>,

    /// From this time, or from the start of this UTC day
    #[arg(long, value_name = "TIME")]
    from: Option<String>,

    /// Up to this time, or to the end of this UTC day
    #[arg(long, value_name = "TIME")]
    to: Option<String>,

    /// Only the newest so many
    #[arg(long, value_name = "N")]
    limit: Option<u32>,

    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Check every signature, and name the first bad event
    Verify {
        /// Count events without a signature, and do not fail on them
        #[arg(long)]
        allow_unsigned: bool,
    },
    /// Sign with a new key from now on; the old one is kept to verify with
    RotateKey,
    /// Accept a database that the signed head does not match, and record that
    ResetHead,
}

impl Audit {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let Self { query: q, kind, tool, actor, outcome, from, to, limit, action } = self;
        let mut client = daemon.client().await?;
        output::document(match action {
            Some(Action::Verify { allow_unsigned }) => {
                client.verify_audit(VerifyRequest { allow_unsigned }).await?
            }
            Some(Action::RotateKey) => client.rotate_audit_key(Empty {}).await?,
            Some(Action::ResetHead) => client.reset_audit_head(Empty {}).await?,
            None => {
                let request = AuditRequest { q, r#type: kind, tool, actor, outcome, from, to, limit };
                return output::pieces(client.list_audit(request).await?).await;
            }
        })
    }
}
