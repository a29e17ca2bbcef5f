use clap::{Args, Subcommand};
use odinn_proto::{Answers, Empty, GrantRequest, Id, replies::Approval};

use crate::{daemon::Daemon, failure::Result, human, input::Workspace, output, terminal};

#[derive(Args)]
struct Answer {
    /// One or more ids from `odinn approvals`
    #[arg(required = true, value_name = "ID", value_delimiter = ',')]
    ids: Vec<String>,
}

#[derive(Args)]
pub struct Approve {
    #[command(flatten)]
    answer: Answer,
    /// Also let the tool run unasked in the same folder for so long, such as 1h
    #[arg(long, value_name = "LENGTH")]
    grant: Option<String>,
}

#[derive(Args)]
pub struct Deny {
    #[command(flatten)]
    answer: Answer,
    /// What the model that made the call is told, such as what to do instead
    #[arg(long, value_name = "WORDS")]
    reason: Option<String>,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Grant {
    /// Let one tool run in one place without asking, for a while
    Add {
        /// The tool's name
        #[arg(long)]
        tool: String,
        #[command(flatten)]
        workspace: Workspace,
        /// Only calls whose paths all lie in this folder of the workspace
        #[arg(long, value_name = "DIR")]
        path: Option<String>,
        /// How long it lasts, such as 90m, 8h or 2d
        #[arg(long, value_name = "LENGTH", default_value = "1h")]
        expires_in: String,
    },
    /// List the grants in force
    List,
    /// End a grant now
    Revoke {
        /// The grant's id
        id: String,
    },
}

pub async fn list(daemon: &Daemon) -> Result {
    let listed = daemon.work().await?.list_approvals(Empty {}).await?;
    if !human::is_on() {
        return output::pieces(listed).await;
    }
    // A table would cut what is to be approved.
    let mut json = Vec::new();
    output::copy(listed, &mut json).await?;
    let approvals: Vec<Approval> = serde_json::from_slice(&json)?;
    for Approval { id, shown, .. } in &approvals {
        for line in output::question(shown).lines() {
            output::line(terminal::diff_line(line))?;
        }
        output::line(format_args!(
            "`odinn approve {id}`, or `odinn deny` with that id\n"
        ))?;
    }
    output::line(format_args!("Waiting: {}", approvals.len()))
}

impl Approve {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let answers = Answers {
            ids: self.answer.ids,
            approved: true,
            grant_for: self.grant,
            reason: None,
        };
        output::document(daemon.work().await?.answer_approvals(answers).await?)
    }
}

impl Deny {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let answers = Answers {
            ids: self.answer.ids,
            reason: self.reason,
            ..Answers::default()
        };
        output::document(daemon.work().await?.answer_approvals(answers).await?)
    }
}

impl Grant {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let mut work = daemon.work().await?;
        output::document(match self {
            Self::Add {
                tool,
                workspace,
                path,
                expires_in,
            } => {
                work.add_grant(GrantRequest {
                    tool,
                    workspace: workspace.path()?,
                    path,
                    expires_in,
                })
                .await?
            }
            Self::List => work.list_grants(Empty {}).await?,
            Self::Revoke { id } => work.revoke_grant(Id { id }).await?,
        })
    }
}
