use clap::Parser;
use odinn_tests::{
    Engine,
    drill::{self, Needs},
};

/// Kills the daemon at random moments under load, and panics at the first broken promise.
///
/// With ODINN_TEST_ENGINE set, commands are part of the load.
#[derive(Parser)]
struct Args {
    #[arg(long, default_value_t = 500)]
    kills: usize,

    #[arg(long, default_value_t = 1)]
    seed: u64,

    /// Send mail too, which needs root, Dovecot and aiosmtpd
    #[arg(long)]
    mail: bool,
}

fn main() {
    let Args { kills, seed, mail } = Args::parse();
    let engine = Engine::named();
    let needs = Needs {
        engine: engine.as_ref(),
        has_mail: mail,
    };
    println!("{:#?}", drill::run(kills, seed, needs));
}
