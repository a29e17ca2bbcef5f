//! The official MCP conformance suite, against Odinn's client and its server. `docs/mcp.md` says why
//! the other scenarios do not apply.

use odinn_tests::{Home, program};

use crate::{Listening, node};

const SUITE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/node/node_modules/.bin/conformance"
);
const BRIDGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/node/stdio_bridge.js");
const CLIENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/python/conformance_client.py");

const CLIENT_SCENARIOS: [&str; 20] = [
    "initialize",
    "tools_call",
    "sse-retry",
    "auth/metadata-default",
    "auth/metadata-var1",
    "auth/metadata-var2",
    "auth/metadata-var3",
    "auth/scope-from-www-authenticate",
    "auth/scope-from-scopes-supported",
    "auth/scope-omitted-when-undefined",
    "auth/scope-step-up",
    "auth/scope-retry-limit",
    "auth/token-endpoint-auth-basic",
    "auth/token-endpoint-auth-post",
    "auth/token-endpoint-auth-none",
    "auth/pre-registration",
    "auth/2025-03-26-oauth-endpoint-fallback",
    "auth/resource-mismatch",
    "auth/offline-access-scope",
    "auth/offline-access-not-supported",
];
const SERVER_SCENARIOS: [&str; 3] = ["server-initialize", "ping", "tools-list"];

fn assert_passes(home: &Home, words: &[&str], scenarios: &[&str]) {
    let mut failures = String::new();
    for scenario in scenarios {
        let mut suite = home.command(node());
        let ran = suite
            .arg(SUITE)
            .args(words)
            .args(["--scenario", scenario])
            .output()
            .unwrap();
        if !ran.status.success() {
            let [printed, logged] =
                [&ran.stdout, &ran.stderr].map(|bytes| String::from_utf8_lossy(bytes));
            failures += &format!("\n== {scenario}\n{printed}{logged}");
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

#[test]
#[ignore = "needs ODINN_TEST_NODE"]
fn the_client_conforms() {
    let command = format!("python3 {CLIENT} {}", program("odinn").display());
    let words = ["client", "--timeout", "120000", "--command", &command];
    assert_passes(&Home::default(), &words, &CLIENT_SCENARIOS);
}

#[test]
#[ignore = "needs ODINN_TEST_NODE"]
fn the_server_conforms() {
    let (home, _http) = Home::serving();
    let mut bridge = home.command(node());
    let bridge = Listening::start(
        bridge
            .arg(BRIDGE)
            .arg(program("odinn"))
            .args(["mcp", "serve"]),
    );
    let url = format!("http://127.0.0.1:{}/mcp", bridge.port);
    assert_passes(&home, &["server", "--url", &url], &SERVER_SCENARIOS);
}
