#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| odinnd::fuzzing::manifests(text));
