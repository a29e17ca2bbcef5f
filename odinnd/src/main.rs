use std::process::ExitCode;

use clap::Parser;
use odinn_documents::child;
use odinnd::daemon;

fn main() -> ExitCode {
    if std::env::args_os().skip(1).eq([child::FLAG]) {
        return child::main().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    daemon::main(daemon::Args::parse())
}
