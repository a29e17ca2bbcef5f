use clap::Parser;

/// Kills the daemon at random moments under load, and panics at the first broken promise.
#[derive(Parser)]
struct Args {
    #[arg(long, default_value_t = 500)]
    kills: usize,

    #[arg(long, default_value_t = 1)]
    seed: u64,
}

fn main() {
    let Args { kills, seed } = Args::parse();
    println!(
        "{:#?}",
        odinn_tests::drill::run(kills, seed, odinn_tests::Engine::named().as_ref())
    );
}
