#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| odinnd::fuzzing::provider_streams(text));
