//! Setting integrations up, and two real daemons over real TLS. The services' own rules are tested
//! inside the daemon, since nothing outside it can move their origins.

use odinn_tests::{Home, wait_for};
use serde_json::{Value, json};

use crate::{assert_mentions, update::shell};

fn config(home: &Home, line: &str) -> Value {
    home.json(
        &["config"]
            .into_iter()
            .chain(line.split(' '))
            .collect::<Vec<_>>(),
    )
}

fn has_tool(home: &Home, tool: &str) -> bool {
    let status = home.json(&["status"]);
    assert_eq!(
        status["tools"].to_string().contains(tool),
        status["allowedTools"].to_string().contains(tool)
    );
    status["tools"].to_string().contains(tool)
}

#[test]
fn an_integration_is_unlisted_until_it_is_enabled() {
    let home = Home::default();
    let refused = |line: &str| home.fails(&line.split(' ').collect::<Vec<_>>());
    assert_mentions(refused("run --tool github.issue"), "is turned off");
    assert_mentions(
        refused("config integration enable github --confirm-impact"),
        "has not been added",
    );
    assert_mentions(
        refused("config integration add github --repositories a/b.git"),
        "owner/name",
    );
    assert_mentions(
        refused("config integration add github --repositories a/b --token-env HOME"),
        "ends in",
    );
    assert_mentions(
        refused("config integration add microsoft-graph --resources email"),
        "accountId",
    );
    config(
        &home,
        "integration add microsoft-graph --account-id 0A1B2C3D-0000-4000-8000-00000000ABCD --resources email",
    );
    assert_mentions(
        refused("config integration enable microsoft-graph"),
        "--confirm-impact",
    );
    assert!(!has_tool(&home, "email.search"));
    config(&home, "integration enable microsoft-graph --confirm-impact");
    assert!(has_tool(&home, "email.search"));
    assert!(!has_tool(&home, "calendar.events"));
    assert_mentions(
        refused("run --tool email.accounts"),
        "odinn config secret set ODINN_MICROSOFT_GRAPH_TOKEN",
    );
    let report = home.json(&["doctor"]);
    assert_eq!(
        [
            &report["microsoftGraph"]["emailEnabled"],
            &report["microsoftGraph"]["configured"]
        ],
        [true, false]
    );
    assert!(!report.to_string().contains("GRAPH_TOKEN"));
    assert!(!report.to_string().contains("0a1b2c3d"));
    config(&home, "integration disable microsoft-graph");
    assert!(!has_tool(&home, "email.search"));
    assert_eq!(
        config(&home, "integration remove microsoft-graph")["integrations"],
        json!({})
    );

    let enabled = config(
        &home,
        "computer enable --display-id display-2 --confirm-impact",
    );
    assert!(has_tool(&home, "computer.act"));
    if cfg!(target_os = "linux") {
        assert_eq!(enabled["diagnostic"]["reason"], "platform-unsupported");
        assert_mentions(
            refused("run --tool computer.screen"),
            "platform-unsupported",
        );
    }
    config(&home, "computer disable");
    assert!(
        !home
            .text(&["config", "get", "policy"])
            .contains("computer.")
    );
}

#[test]
fn one_daemon_watches_another() {
    let watcher = Home::default();
    let mut watched = Home::default();
    let make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=lab -addext subjectAltName=DNS:lab.test -addext basicConstraints=CA:FALSE";
    shell(
        &watched,
        &format!("{make} -keyout key.pem -out cert.pem; {make} -keyout /dev/null -out other.pem"),
    );
    let set_token = |home: &Home, token| {
        assert!(
            home.piped(
                &["config", "secret", "set", "ODINN_REMOTE_NODE_TOKEN"],
                token
            )
            .status
            .success()
        )
    };
    config(
        &watched,
        "integration add node-responder --node-id lab --listen 127.0.0.1:0 --cert-file ../cert.pem --key-file ../key.pem",
    );
    assert_eq!(
        config(
            &watched,
            "integration enable node-responder --confirm-impact"
        )["restartRequired"],
        true
    );
    assert_mentions(
        String::from_utf8(watched.odinn(&["doctor"]).stdout).unwrap(),
        "node-responder is enabled, but",
    );
    set_token(&watched, "planted-token");
    watched.start();
    let log = watched.text(&["logs"]);
    let port: u16 = log
        .split_once("listening on 127.0.0.1:")
        .unwrap()
        .1
        .split('"')
        .next()
        .unwrap()
        .parse()
        .unwrap();

    let add = |flags: &str| {
        config(
            &watcher,
            &format!(
                "integration add remote-node --origin https://lab.test:{port} --addresses 127.0.0.1 {flags}"
            ),
        )
    };
    let trusting = |file: &str| format!("--ca-file {}", watched.root.join(file).display());
    let ask = |tool, node: &str| {
        watcher.odinn(&[
            "run",
            "--tool",
            tool,
            "--input-json",
            &json!({"nodeId": node}).to_string(),
        ])
    };
    let refusal = |node| String::from_utf8(ask("node.status", node).stderr).unwrap();
    add(&format!("--node-id lab {}", trusting("other.pem")));
    add(&format!("--node-id impostor {}", trusting("cert.pem")));
    config(&watcher, "integration enable remote-node --confirm-impact");
    set_token(&watcher, "planted-wrong");
    assert_mentions(refusal("lab"), "certificate");
    add(&format!("--node-id lab {}", trusting("cert.pem")));
    assert_mentions(refusal("lab"), "rejected the token");
    set_token(&watcher, "planted-token");
    assert_mentions(refusal("impostor"), "malformed");
    for (tool, status) in [("node.status", "ready"), ("node.diagnostics", "healthy")] {
        let output =
            serde_json::from_slice::<Value>(&ask(tool, "lab").stdout).unwrap()["output"].take();
        assert_eq!([&output["type"], &output["status"]], [tool, status]);
    }
    assert_eq!(watcher.json(&["doctor"])["remoteNode"]["readyNodeCount"], 2);
    let audit = watcher.text(&["audit"]);
    assert!(!audit.contains("planted-"));
    assert!(!audit.contains("lab.test"));
    assert!(!audit.contains("uptime"));

    for (request, word) in [
        ("POST /odinn/node/v1/status?a HTTP/1.1", "not-found"),
        ("POST /odinn/node/v1/status HTTP/1.1", "method-not-allowed"),
        (
            r"GET /odinn/node/v1/status HTTP/1.1\r\ncontent-length: 1",
            "request-body-refused",
        ),
        (
            "GET /odinn/node/v1/status HTTP/1.1",
            "protocol-version-required",
        ),
        (
            r"GET /odinn/node/v1/status HTTP/1.1\r\nx-odinn-node-protocol: 1",
            "unauthorized",
        ),
    ] {
        let reply = shell(
            &watched,
            &format!(
                r"printf '{request}\r\nhost: lab.test\r\n\r\nx' | openssl s_client -quiet -connect 127.0.0.1:{port} || true"
            ),
        );
        assert_mentions(reply, &json!({"error": word}).to_string());
    }
    watched.stop();
    wait_for("the node to be gone", || {
        refusal("lab").contains("cannot be reached").then_some(())
    });
}
