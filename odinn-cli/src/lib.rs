//! The `odinn` command: parse, make one call to the daemon, print.

mod acp;
mod attachments;
mod commands;
mod completion;
mod daemon;
mod failure;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod guide;
mod human;
mod input;
mod keyboard;
mod markdown;
mod output;
mod question;
mod review;
mod service;
mod short_ids;
mod terminal;
mod tui;
mod turn;

use std::{mem::ManuallyDrop, path::PathBuf, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser};
use odinn_proto::StatePaths;

use crate::{
    commands::Command,
    daemon::Daemon,
    failure::{Failure, Result},
};

/// A personal assistant whose every action is admitted by policy and put on a signed record.
#[derive(Parser)]
#[command(name = "odinn", disable_help_subcommand = true, max_term_width = 100)]
struct Cli {
    /// The state folder [default: $ODINN_STATE_DIR, else ~/.odinn]
    #[arg(long, global = true, value_name = "DIR", display_order = 100)]
    state: Option<PathBuf>,

    /// Print tables and short pages for a person to read
    #[arg(long, global = true, display_order = 101, conflicts_with = "json")]
    human: bool,

    /// Print JSON, whatever cli.output says
    #[arg(long, global = true, display_order = 102)]
    json: bool,

    /// Print the version
    #[arg(short = 'V', long)]
    version: bool,

    #[command(subcommand)]
    command: Option<Command>,
}

pub fn main() -> ExitCode {
    run().map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn run() -> Result {
    // The process ends with this function, and freeing the grammar would be time lost.
    let mut grammar = ManuallyDrop::new(Cli::command());
    let matches = grammar
        .try_get_matches_from_mut(std::env::args_os())
        .map_err(guide::with_examples)?;
    let cli = Cli::from_arg_matches(&matches).map_err(Failure::Usage)?;
    if cli.version {
        return output::line(odinn_proto::VERSION);
    }
    let daemon = Daemon::at(StatePaths::locate(cli.state)?);
    if cli.human || !cli.json && human::is_preferred(&daemon.state) {
        human::switch_on();
    }
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(async {
        let command = short_ids::spell_out(&daemon, &grammar, &matches).await?;
        let help = || Command::Help(Default::default());
        let command = command.or(cli.command).unwrap_or_else(help);
        command.run(&daemon).await
    });
    // A read of stdin may still be waiting.
    runtime.shutdown_background();
    outcome
}
