//! Shared by the unit tests.

#![allow(clippy::unwrap_used, reason = "only tests use this")]

use proptest::test_runner::{Config, RngSeed};

use crate::clock::Time;

/// The same cases on every run.
pub fn seeded() -> Config {
    Config {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// A UTC time, such as `2027-01-02T03:04`.
pub fn time(text: &str) -> Time {
    format!("{text}Z")
        .parse::<jiff::Timestamp>()
        .unwrap()
        .into()
}
