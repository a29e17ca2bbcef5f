//! Fuzzes the one of `odinnd::fuzzing::TARGETS` that `ODINN_FUZZ` names.

#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<odinnd::fuzzing::Target> = LazyLock::new(|| {
    let wanted = std::env::var("ODINN_FUZZ").expect("ODINN_FUZZ names a target");
    let mut targets = odinnd::fuzzing::TARGETS.into_iter();
    let found = targets.find(|(name, _)| *name == wanted);
    found.expect("there is such a target").1
});

libfuzzer_sys::fuzz_target!(|text: &str| TARGET(text));
