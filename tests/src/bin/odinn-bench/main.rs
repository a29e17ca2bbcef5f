//! Measures the release build, and prints each figure beside its peer or floor from the same run.

mod files;
mod measure;
mod spine;

use clap::{Parser, ValueEnum};

#[derive(Parser)]
struct Args {
    /// The parts to measure [default: all]
    parts: Vec<Part>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Spine,
    Files,
}

fn main() {
    let args = Args::parse();
    println!("| Measure | Odinn | Peer or floor | Target | Met |\n|---|---|---|---|---|");
    for part in if args.parts.is_empty() { Part::value_variants() } else { &args.parts } {
        match part {
            Part::Spine => spine::measure(),
            Part::Files => files::measure(),
        }
    }
}
