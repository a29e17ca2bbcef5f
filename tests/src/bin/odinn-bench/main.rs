//! Measures the release build, and prints each figure beside its peer or floor from the same run.

mod accounts;
mod agent;
mod backup;
mod bounds;
mod console;
mod context;
mod drafts;
mod ecosystem;
mod files;
mod graphs;
mod jobs;
mod languages;
mod many_tools;
mod measure;
mod memory;
mod model;
mod questions;
mod reminders;
mod sandbox;
mod sessions;
mod soak;
mod spine;
mod year;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use odinn_tests::drill::Needs;

#[derive(Parser)]
struct Args {
    /// The parts to measure [default: all]
    parts: Vec<Part>,

    /// For `memory`: LoCoMo conversations, as [{turns: [{id, text}], questions: [{question,
    /// evidence}]}]
    #[arg(long, value_name = "FILE")]
    locomo: Option<PathBuf>,

    /// For `memory`: a folder with the embedding model
    #[arg(long, value_name = "DIR")]
    model: Option<PathBuf>,

    /// For `languages`: a folder with the multilingual model too
    #[arg(long, value_name = "DIR")]
    multilingual_model: Option<PathBuf>,
    /// For `context`: the `odinnd` of 1.0.0, to compare with
    #[arg(long, value_name = "FILE")]
    first_release: Option<PathBuf>,

    /// For `idle`: how long to wait. The figure is scaled to an hour
    #[arg(long, value_name = "N", default_value_t = 60)]
    idle_minutes: u32,

    /// For `soak`: how long it lasts
    #[arg(long, value_name = "N", default_value_t = 120)]
    soak_minutes: u32,

    /// For `soak`: send mail too, which needs root, Dovecot and aiosmtpd
    #[arg(long)]
    mail: bool,

    #[command(flatten)]
    trial: model::Trial,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Spine,
    Files,
    Jobs,
    Reminders,
    Sandbox,
    Drafts,
    Agent,
    Context,
    Graphs,
    Ecosystem,
    Questions,
    ManyTools,
    Accounts,
    Backup,
    Bounds,
    Sessions,
    Console,
    Memory,
    Languages,
    Model,
    Year,
    Soak,
    Idle,
}

fn main() {
    let args = Args::parse();
    println!("| Measure | Odinn | Peer or floor | Target | Met |\n|---|---|---|---|---|");
    for part in if args.parts.is_empty() {
        Part::value_variants()
    } else {
        &args.parts
    } {
        match part {
            Part::Spine => spine::measure(),
            Part::Files => files::measure(),
            Part::Jobs => jobs::measure(),
            Part::Reminders => reminders::measure(),
            Part::Idle => reminders::measure_idle(args.idle_minutes),
            Part::Sandbox => match odinn_tests::Engine::named() {
                Some(engine) => sandbox::measure(&engine),
                None => eprintln!("The sandbox was not measured: it needs ODINN_TEST_ENGINE."),
            },
            Part::Drafts => drafts::measure(odinn_tests::Engine::named().as_ref()),
            Part::Agent => agent::measure(),
            Part::Context => context::measure(args.first_release.as_deref()),
            Part::Model => model::measure(&args.trial),
            Part::Graphs => graphs::measure(),
            Part::Ecosystem => ecosystem::measure(),
            Part::Questions => questions::measure(),
            Part::ManyTools => many_tools::measure(),
            Part::Accounts => accounts::measure(),
            Part::Backup => backup::measure(),
            Part::Bounds => bounds::measure(),
            Part::Console => console::measure(),
            Part::Year => year::measure(),
            Part::Soak => soak::measure(
                args.soak_minutes,
                Needs {
                    engine: None,
                    has_mail: args.mail,
                },
            ),
            Part::Sessions => sessions::measure(),
            Part::Languages => match args
                .model
                .as_deref()
                .zip(args.multilingual_model.as_deref())
            {
                Some((english, multilingual)) => languages::measure(english, multilingual),
                None => eprintln!("Languages were not measured: they need both models."),
            },
            Part::Memory => match args.locomo.as_deref().zip(args.model.as_deref()) {
                Some((locomo, model)) => memory::measure(locomo, model),
                None => eprintln!("Memory was not measured: it needs --locomo and --model."),
            },
        }
    }
}
