//! The Odinn daemon. `docs/architecture.md` is the map.
//!
//! A module imports only from its own floor and those below, and never in a circle. The layering
//! test reads the floors from the headings here.

// Floor 0
mod clock;
mod config;
mod digest;
mod error;
mod heap;
mod json;
mod log;
mod net;
mod paging;
mod secrets;
mod state;
mod store;
#[cfg(test)]
mod testing;
mod text;

// Floor 1
mod audit;
mod changes;
mod channel_board;
mod channel_config;
mod experimental;
mod git;
mod integrations;
mod memory;
mod providers;
mod records;
mod sandbox;
mod skills;
mod spending;
mod workspace;

// Floor 2
mod gate;
mod runs;

// Floor 3
mod tools;

// Floor 4
mod agent;
mod cron;
mod exports;
mod jobs;
mod lifecycle;
mod plans;
mod reports;
mod services;
mod settings;
mod tasks;

// Floor 5
mod capsules;
mod counterfactual;
mod graphs;
mod mcp;
mod policies;
mod proof;
mod routing;
mod tokens;

// Floor 6
mod channels;
mod http;
mod mcp_server;
mod rpc;

// Floor 7
pub mod daemon;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
