//! What other programs read of the daemon: metrics, the log, channels, and the OpenAPI document.

use odinn_tests::{Client, Home};
use serde_json::{Value, json};

use crate::{assert_mentions, python};

#[test]
fn metrics_need_the_token_and_log_lines_are_json_with_the_request_id() {
    let (home, http) = Home::serving();
    http.with("x-odinn-request-id", "mine-1")
        .output("text.echo", json!({}));
    http.get("/memory?query=private-words").ok();
    Client::new(http.port).get("/metrics").refused(401);
    let metrics = http.get("/metrics").text;
    assert_mentions(
        &metrics,
        "odinn_runs{status=\"completed\",tool=\"text.echo\"} 1\n",
    );
    assert_mentions(
        &metrics,
        "odinn_http_request_duration_seconds_count{status=\"401\"} 1\n",
    );

    let log = home.text(&["logs"]);
    let lines: Vec<Value> = log
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let mine = lines
        .iter()
        .find(|line| line["requestId"] == "mine-1")
        .unwrap();
    assert_eq!(mine["message"], "POST /run");
    assert_eq!(mine["status"], 200);
    assert!(!log.contains("private-words"));
}

#[test]
fn a_channel_starts_off_fails_without_its_token_and_is_only_of_one_type() {
    let (home, http) = Home::serving();
    assert_mentions(
        home.fails(&["config", "channel", "add", "slack", "work"]),
        "unsupported",
    );
    let added = home.json(&[
        "config",
        "channel",
        "add",
        "telegram",
        "tg",
        "--token-env",
        "BOT_TOKEN",
        "--allowlist",
        "telegram:7",
    ]);
    assert_eq!(added["channels"][0]["state"], "stopped");
    let schedule = |to| {
        home.odinn(&[
            "cron",
            "add",
            "--schedule",
            "@yearly",
            "--prompt",
            "Hi",
            "--deliver-to",
            to,
        ])
        .status
        .success()
    };
    assert!(schedule("tg:7"));
    assert!(!schedule("tg:8"));
    // With no token, nothing is sent anywhere.
    home.json(&["config", "channel", "enable", "tg"]);
    odinn_tests::wait_for("it to fail", || {
        (http.get("/channels").ok()["channels"][0]["state"] == "failed").then_some(())
    });
    assert_mentions(
        &http.get("/diagnostics").ok()["findings"],
        "odinn config secret set BOT_TOKEN",
    );
    assert_eq!(
        home.json(&["config", "channel", "remove", "tg"])["channels"],
        json!([])
    );
}

#[test]
#[ignore = "needs ODINN_TEST_PYTHON"]
fn schemathesis_finds_nothing() {
    let (home, http) = Home::serving();
    // No tool can reach out or run a program, and the route that could change that is left out.
    home.json(&[
        "config",
        "set",
        "policy.deniedTools",
        r#"["model.chat", "agent.run", "web.fetch", "web.search"]"#,
    ]);
    home.json(&["config", "capability", "revoke", "network.access"]);
    for module in ["capsules", "counterfactual"] {
        home.json(&["experimental", "enable", module, "--confirm-impact"]);
    }
    let mut schemathesis =
        home.command(std::path::Path::new(&python()).with_file_name("schemathesis"));
    schemathesis.args([
        "--config-file",
        concat!(env!("CARGO_MANIFEST_DIR"), "/python/schemathesis.toml"),
        "run",
    ]);
    schemathesis.arg(format!("http://127.0.0.1:{}/openapi.json", http.port));
    let ran = schemathesis
        .args([
            "--header",
            &format!("Authorization: Bearer {}", home.token()),
        ])
        .output()
        .unwrap();
    assert!(
        ran.status.success(),
        "{}{}",
        String::from_utf8_lossy(&ran.stdout),
        String::from_utf8_lossy(&ran.stderr)
    );
    assert_eq!(http.get("/audit/verify").ok()["valid"], true);
}
