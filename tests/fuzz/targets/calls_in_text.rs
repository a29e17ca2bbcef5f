#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| odinnd::fuzzing::calls_in_text(text));
