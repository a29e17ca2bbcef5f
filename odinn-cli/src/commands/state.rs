//! Looking after the state folder. These work whether or not a daemon runs, or can.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use odinn_proto::chore::Chore;

use crate::{
    daemon::Daemon,
    failure::{Failure, Result},
    input,
};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum State {
    /// Check the whole state, and list its formats and backups
    Status,
    /// Say what the next start would migrate
    Migrate {
        /// Required: only a start migrates
        #[arg(long, required = true)]
        dry_run: bool,
    },
    /// Copy the state, without its credentials, while it is in use
    Backup(Backup),
    /// Replace the state with a backup, after backing it up
    Restore(Restore),
}

#[derive(Args)]
pub struct Backup {
    /// A folder that does not exist yet [default: one in <state>.backups]
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
}

#[derive(Args)]
pub struct Restore {
    /// The backup's folder
    #[arg(long, value_name = "DIR")]
    input: PathBuf,
    /// Accept that the present state is replaced
    #[arg(long)]
    confirm: bool,
}

impl State {
    pub fn run(self, daemon: &Daemon) -> Result {
        daemon.print_chore(&match self {
            Self::Status => Chore::Status,
            Self::Migrate { .. } => Chore::PlanMigration,
            Self::Backup(Backup { output }) => Chore::Backup {
                output: output
                    .as_deref()
                    .map(input::absolute)
                    .transpose()?
                    .map(Into::into),
            },
            Self::Restore(Restore { confirm: false, .. }) => {
                return Err(Failure::new(
                    "nothing was restored, as that replaces the present state",
                    "Add --confirm.",
                ));
            }
            Self::Restore(Restore { input, .. }) => Chore::Restore {
                input: input::absolute(&input)?.into(),
            },
        })
    }
}
