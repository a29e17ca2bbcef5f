use std::path::PathBuf;

use clap::{Args, Subcommand};
use odinn_proto::{AuditRequest, Empty, ExportRequest, PruneRequest, VerifyRequest, chore::Chore};

use crate::{daemon::Daemon, failure::Result, input, output};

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
    #[arg(long, value_parser = ["recorded", "running", "approval", "completed", "failed", "denied"])]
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

    /// Print events as they come, one a line; with --limit, start that many back
    #[arg(short, long)]
    follow: bool,

    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Action {
    /// Check every signature, and name the first bad event
    Verify {
        /// Count events without a signature, and do not fail on them
        #[arg(long)]
        allow_unsigned: bool,
        /// Check this export instead; that needs no daemon and no state folder
        #[arg(long, requires = "public_key", conflicts_with = "allow_unsigned")]
        file: Option<PathBuf>,
        /// The publicKey that `audit export` printed
        #[arg(long, value_name = "HEX", requires = "file")]
        public_key: Option<String>,
    },
    /// Write every event to a new file, with a signed manifest
    Export {
        /// The file to make
        #[arg(long, value_name = "FILE")]
        output: PathBuf,
    },
    /// Remove old events that an export holds, and give their space back
    Prune {
        /// Remove what is from before this time, or before this UTC day
        #[arg(long, value_name = "DATE")]
        before: String,
    },
    /// Sign with a new key from now on; the old one is kept to verify with
    RotateKey,
    /// Accept a database that the signed head does not match, and record that
    ResetHead,
}

impl Audit {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let Self {
            query: q,
            kind,
            tool,
            actor,
            outcome,
            from,
            to,
            limit,
            follow,
            action,
        } = self;
        if let Some(Action::Verify {
            file: Some(file),
            public_key: Some(key),
            ..
        }) = &action
        {
            return daemon.print_chore(&Chore::VerifyExport {
                file: input::absolute(file)?.into(),
                public_key: key.clone(),
            });
        }
        let mut client = daemon.client().await?;
        let request = AuditRequest {
            q,
            r#type: kind,
            tool,
            actor,
            outcome,
            from,
            to,
            limit,
        };
        output::document(match action {
            Some(Action::Verify { allow_unsigned, .. }) => {
                client
                    .verify_audit(VerifyRequest { allow_unsigned })
                    .await?
            }
            Some(Action::Export { output }) => {
                client
                    .export_audit(ExportRequest {
                        path: input::absolute(&output)?,
                    })
                    .await?
            }
            Some(Action::Prune { before }) => client.prune_audit(PruneRequest { before }).await?,
            Some(Action::RotateKey) => client.rotate_audit_key(Empty {}).await?,
            Some(Action::ResetHead) => client.reset_audit_head(Empty {}).await?,
            None if follow => return output::followed(client.follow_audit(request).await?).await,
            None => return output::pieces(client.list_audit(request).await?).await,
        })
    }
}
