//! `--human`: any reply as tables and short pages. It goes by the names of fields, so a new command
//! needs nothing here.

pub mod overview;
mod page;
pub mod table;
pub mod words;

use std::{
    io::{self, IsTerminal},
    sync::atomic::{AtomicBool, Ordering},
};

use odinn_proto::{
    StatePaths,
    preferences::{OutputFormat, Preferences},
};
use serde_json::Value;

pub use self::page::page;

static IS_ON: AtomicBool = AtomicBool::new(false);

pub fn switch_on() {
    IS_ON.store(true, Ordering::Relaxed);
}

pub fn is_on() -> bool {
    IS_ON.load(Ordering::Relaxed)
}

/// The daemon reports a configuration that cannot be read.
pub fn is_preferred(state: &StatePaths) -> bool {
    let read = || {
        let text = std::fs::read_to_string(state.root().join("config.json")).ok()?;
        let text = text.trim_start_matches('\u{feff}');
        let config: Value = jsonc_parser::parse_to_serde_value(text, &Default::default()).ok()?;
        serde_json::from_value::<Preferences>(config.get(Preferences::KEY)?.clone()).ok()
    };
    io::stdout().is_terminal() && read().is_some_and(|read| read.output == OutputFormat::Human)
}
