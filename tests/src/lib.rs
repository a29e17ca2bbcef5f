//! Drives the built `odinnd` and `odinn` as a user would, for the tests and the benchmark.
//!
//! Whatever goes wrong here panics: it is a failed test or a void measurement.

mod database;
mod desktop;
pub mod drill;
mod engine;
pub mod graph;
mod home;
mod http;
pub mod interface;
mod manual;
mod mcp_server;
pub mod post;
pub mod provider;
mod proxy;
pub mod samples;
mod tap;
mod terminal;
mod tmux;
mod webhook;

use std::time::{Duration, Instant};

pub use self::{
    database::Database,
    desktop::Desktop,
    engine::Engine,
    home::{Home, port_in, program},
    http::{Client, Reply},
    manual::assert_current,
    mcp_server::McpServer,
    proxy::{Proxy, TlsFront},
    tap::Tap,
    terminal::Terminal,
    tmux::Tmux,
    webhook::{Post, Webhook},
};

/// The first `Some` that `check` gives.
#[track_caller]
pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(300);
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}
