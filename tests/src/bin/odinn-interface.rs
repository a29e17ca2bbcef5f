//! Prints what a checkout offers to programs. A release keeps that in `tests/fixtures/interfaces`.

use std::path::PathBuf;

use clap::Parser;

#[derive(Parser)]
struct Arguments {
    #[arg(default_value = ".")]
    checkout: PathBuf,
}

fn main() {
    for line in odinn_tests::interface::of(&Arguments::parse().checkout) {
        println!("{line}");
    }
}
