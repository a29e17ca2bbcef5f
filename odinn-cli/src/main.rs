//! The `odinn` command: parse, make one call to the daemon, print.

mod attachments;
mod commands;
mod daemon;
mod failure;
mod input;
mod keyboard;
mod output;
mod question;
mod review;
mod service;
mod terminal;
mod tui;
mod turn;

use std::{path::PathBuf, process::ExitCode};

use clap::Parser;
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

    /// Print the version
    #[arg(short = 'V', long)]
    version: bool,

    #[command(subcommand)]
    command: Option<Command>,
}

fn main() -> ExitCode {
    let outcome = Cli::try_parse().map_err(Failure::Usage).and_then(run);
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn run(cli: Cli) -> Result {
    if cli.version {
        return output::line(odinn_proto::VERSION);
    }
    let command = cli
        .command
        .unwrap_or_else(|| Command::Help(Default::default()));
    let daemon = Daemon::at(StatePaths::locate(cli.state)?);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(command.run(&daemon));
    // A read of stdin may still be waiting.
    runtime.shutdown_background();
    outcome
}
