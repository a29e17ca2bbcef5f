use std::process::ExitCode;

use clap::Parser;
use odinnd::daemon;

fn main() -> ExitCode {
    daemon::main(daemon::Args::parse())
}
