//! What MCP, skills and a channel cost.

use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use odinn_tests::program;
use serde_json::json;

use crate::measure::{self, at_most, medians};

pub fn measure() {
    let mut home = measure::home();
    home.write("a.txt", "hello");
    home.write(
        "skill/SKILL.md",
        "---\nname: tidy\ndescription: Tidies\n---\nTidy up.",
    );
    // Another Odinn is the server.
    let other = measure::home();
    let odinn = program("odinn");
    home.json(&[
        "mcp",
        "add",
        "other",
        "--",
        &odinn.to_string_lossy(),
        "mcp",
        "serve",
        "--state",
        &other.state.to_string_lossy(),
    ]);
    home.json(&["skill", "add", "skill"]);
    home.json(&["skill", "enable", "tidy"]);
    // It has no token, so that it reaches nobody.
    home.json(&[
        "config",
        "channel",
        "add",
        "telegram",
        "tg",
        "--token-env",
        "BOT_TOKEN",
        "--allowlist",
        "telegram:1",
    ]);
    home.json(&["config", "channel", "enable", "tg"]);
    home.json(&["stop"]);
    let http = home.start();
    assert_eq!(http.get("/metrics").status, 200);
    at_most(
        "Idle memory, with MCP, a skill and a channel set up",
        home.resident_megabytes(),
        30.0,
        "MB",
    );

    let mut server = home
        .command(odinn)
        .args(["mcp", "serve"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("odinn runs");
    let (mut requests, replies) = server
        .stdin
        .take()
        .zip(server.stdout.take())
        .expect("its pipes");
    let mut replies = BufReader::new(replies).lines();
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let input = json!({"path": "a.txt"});
    let mut id = 0;
    let mut over_mcp = || {
        id += 1;
        let params = json!({"name": "workspace_read", "arguments": input, "_meta": meta});
        let line = format!(
            "{}\n",
            json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
        );
        requests.write_all(line.as_bytes()).expect("it reads");
        assert!(
            replies
                .next()
                .is_some_and(|reply| reply.is_ok_and(|reply| reply.contains("hello")))
        );
    };
    let [mcp, plain] = medians(
        1000,
        [&mut over_mcp, &mut || {
            drop(http.output("workspace.read", input.clone()))
        }],
    );
    drop(requests);
    assert!(server.wait().expect("it ends").success());
    at_most(
        "Time that `odinn mcp serve` adds to a call over HTTP",
        mcp - plain,
        2.0,
        "ms",
    );
}
