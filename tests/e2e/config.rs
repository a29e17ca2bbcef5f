use std::fs;

use odinn_tests::Home;
use serde_json::json;

use crate::{assert_mentions, each};

const BY_HAND: &str = "\u{feff}{\r\n  // mine\r\n  \"zeta\": 1,\r\n  \"policy\": {\"maxInputBytes\": 500, /* why */},\r\n}";

#[test]
fn a_change_rewrites_only_its_value() {
    let (home, http) = Home::serving();
    let path = home.state.join("config.json");
    fs::write(&path, BY_HAND).unwrap();
    let before = http.get("/config").ok();
    assert_eq!(
        home.json(&["config", "set", "policy.maxInputBytes", "20"])["restartRequired"],
        false
    );
    assert_eq!(
        fs::read_to_string(&path).unwrap(),
        BY_HAND.replace("500", "20")
    );
    assert_eq!(home.json(&["config", "get", "policy.maxInputBytes"]), 20);
    assert_mentions(
        http.run("text.echo", json!({"text": "x".repeat(20)}))
            .refused(400),
        "maxInputBytes",
    );
    http.send("PUT /config", before).refused(409);
    assert_eq!(
        home.json(&["audit", "--type", "config.changed"])[0]["data"]["keys"],
        json!(["policy.maxInputBytes"])
    );
    assert_mentions(&home.json(&["doctor"])["findings"], "`zeta` has no effect");
}

#[test]
fn a_new_model_keeps_the_keys_reference_and_the_comments() {
    let (home, http) = Home::serving();
    let path = home.state.join("config.json");
    let by_hand = r#"{"zeta": 1, /* mine */ "defaultModel": "p:a",
        "providers": {"p": {"baseUrl": "http://127.0.0.1:1/v1", "apiKeyEnv": "P_API_KEY", "models": ["a", "b"]}}}"#;
    fs::write(&path, by_hand).unwrap();
    home.piped(&["config", "secret", "set", "P_API_KEY"], "planted-key");
    let mut shown = http.get("/config").ok();
    shown["config"]["defaultModel"] = "p:b".into();
    http.send("PUT /config", shown).ok();
    assert_eq!(
        fs::read_to_string(&path).unwrap(),
        by_hand.replace("p:a", "p:b")
    );
    home.json(&["config", "set", "defaultModel", "p:a"]);
    assert_eq!(fs::read_to_string(&path).unwrap(), by_hand);
}

#[test]
fn a_key_typed_as_an_argument_is_not_echoed() {
    let home = Home::default();
    let key = "sk-planted0123456789abcdef";
    assert_mentions(
        home.fails(&["config", "secret", "set", "P_API_KEY", key]),
        "'[redacted]'",
    );
    assert!(
        !home
            .fails(&["run", "--tool", "text.echo", "--input-file", key])
            .contains(key)
    );
}

#[test]
fn json_of_too_many_values_is_refused_at_either_door() {
    let (home, http) = Home::serving();
    let input = |count| json!({"z": vec![0; count]});
    http.run("text.echo", input(249_000)).ok();
    assert_mentions(
        http.run("text.echo", input(1_000_000)).refused(400),
        "250,000",
    );
    home.write("z.json", input(1_000_000).to_string());
    assert_mentions(
        home.fails(&["run", "--tool", "text.echo", "--input-file", "z.json"]),
        "250,000",
    );
    home.write("m.jsonl", "{}\n".repeat(250_001));
    assert_mentions(
        home.fails(&["memory", "import", "--file", "m.jsonl"]),
        "250,000",
    );
}

#[test]
fn a_broken_file_is_reported_and_never_overwritten() {
    let (home, http) = Home::serving();
    home.json(&["config", "set", "policy.deniedTools", r#"["text.echo"]"#]);
    let path = home.state.join("config.json");
    for (broken, cause) in [
        ("{\n  \"a\": ,\n}", "line 2, column 8"),
        ("{\"policy\": {\n\"deniedTool\": []}}", "deniedTool"),
    ] {
        fs::write(&path, broken).unwrap();
        http.run("text.echo", json!({})).refused(400);
        assert_mentions(
            String::from_utf8(home.odinn(&["status"]).stderr).unwrap(),
            cause,
        );
        assert_mentions(home.fails(&["config", "set", "gateway.port", "1"]), cause);
        assert_mentions(
            home.fails(&["config", "capability", "grant", "email.read"]),
            cause,
        );
        assert_mentions(home.fails(&["restart"]), "left running");
        assert_eq!(fs::read_to_string(&path).unwrap(), broken);
    }
    fs::write(&path, "{}").unwrap();
    http.run("text.echo", json!({})).ok();
}

#[test]
fn only_the_port_and_the_workspace_need_a_restart() {
    let (home, http) = Home::serving();
    assert_eq!(
        home.json(&["config", "set", "gateway.port", "1"])["restartRequired"],
        true
    );
    home.json(&["config", "set", "gateway.port", "null"]);
    assert_eq!(http.get("/config").ok()["restartRequired"], false);
    assert_mentions(
        home.fails(&["config", "set", "polcy.maxInputBytes", "1"]),
        "polcy",
    );
    assert_mentions(
        home.fails(&["config", "set", "sandbox.process.limits.pid", "1"]),
        "pid",
    );
    assert_mentions(
        home.fails(&["config", "set", "channels.chat.botToken", "abc"]),
        ".env",
    );
}

#[test]
fn widening_needs_confirmation() {
    let home = Home::default();
    let widen = [
        "config",
        "security",
        "set",
        "--surface",
        "web",
        "--allow-private-network",
        "yes",
    ];
    assert_mentions(home.fails(&widen), "private network");
    home.fails(&[
        "config",
        "set",
        "policy.security.workspace.deniedPatterns",
        "[]",
    ]);
    home.fails(&[
        "config",
        "set",
        "policy.security.web.allowPrivateNetwork",
        "true",
    ]);
    assert_eq!(
        home.json(&["config", "security", "show"])["web"]["allowPrivateNetwork"],
        false
    );
    let saved = home.json(
        &[
            &widen[..],
            &[
                "--confirm-impact",
                "--blocked-domains",
                " a.example,, b.example",
            ],
        ]
        .concat(),
    );
    assert_eq!(
        saved["security"]["web"]["blockedDomains"],
        json!(["a.example", "b.example"])
    );
}

#[test]
fn a_scoped_grant_covers_one_tool() {
    let home = Home::default();
    home.json(&["config", "capability", "revoke", "workspace.inspect"]);
    assert_mentions(
        home.fails(&["run", "--tool", "text.echo"]),
        "config capability grant",
    );
    home.json(&[
        "config",
        "capability",
        "grant",
        "workspace.inspect",
        "--tool",
        "text.echo",
    ]);
    home.json(&["run", "--tool", "text.echo"]);
    home.fails(&["run", "--tool", "job.healthcheck"]);
    home.fails(&[
        "config",
        "capability",
        "grant",
        "git.read",
        "--tool",
        "text.echo",
    ]);
    assert_eq!(
        each(&home.json(&["runs"]), "status"),
        json!(["denied", "completed", "denied"])
    );
}

#[test]
fn credentials_reach_the_live_reply_alone() {
    let mut home = Home::default();
    home.env
        .push(("FROM_SHELL_TOKEN", "inherited-value".into()));
    let http = home.start();
    fs::write(home.state.join(".env"), "MY_API_KEY=kept-in-a-file\n").unwrap();
    let text = format!("inherited-value kept-in-a-file {}", home.token());
    assert_eq!(
        http.output("text.echo", json!({"text": text}))["text"],
        text
    );
    assert_mentions(
        http.run("kept-in-a-file", json!({})).refused(400),
        "named [redacted]",
    );
    let record = http.get("/audit").text;
    assert_mentions(&record, "[redacted] [redacted] [redacted]");
    assert!(!record.contains("kept-in-a-file"));
    assert!(!home.state_holds("inherited-value"));
}

#[test]
fn whoever_hears_of_a_change_finds_it_in_force() {
    let (_home, http) = Home::serving();
    let mut changes = http.events("/events?type=config.changed");
    for days in 1..=20 {
        let mut saved = http.get("/config").ok();
        saved["config"]["checkpoints"]["maxAgeDays"] = days.into();
        std::thread::scope(|scope| {
            scope.spawn(|| http.send("PUT /config", saved).ok());
            let (_, event) = changes.next().unwrap();
            let read = http.get("/config").ok();
            assert_eq!(read["fingerprint"], event["data"]["fingerprint"]);
        });
    }
}
