//! Fuzzes the target that `ODINN_FUZZ` names.

#![no_main]

use std::sync::LazyLock;

use odinnd::fuzzing::{TARGETS, Target};

const OF_THE_COMMAND: (&str, Target) = ("terminal_markdown", odinn_cli::fuzzing::terminal_markdown);

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let wanted = std::env::var("ODINN_FUZZ").expect("ODINN_FUZZ names a target");
    let mut targets = TARGETS.into_iter().chain([OF_THE_COMMAND]);
    let found = targets.find(|(name, _)| *name == wanted);
    found.expect("there is such a target").1
});

libfuzzer_sys::fuzz_target!(|text: &str| TARGET(text));
