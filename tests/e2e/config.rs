use std::fs;

use odinn_tests::Home;
use serde_json::json;

use crate::{assert_mentions, each};

const BY_HAND: &str =
    "\u{feff}{\r\n  // mine\r\n  \"zeta\": 1,\r\n  \"policy\": {\"maxInputBytes\": 500, /* why */},\r\n}";

#[test]
fn a_change_rewrites_only_its_value() {
    let (home, http) = Home::serving();
    let path = home.state.join("config.json");
    fs::write(&path, BY_HAND).unwrap();
    let before = http.get("/config").ok();
    assert_eq!(home.json(&["config", "set", "policy.maxInputBytes", "20"])["restartRequired"], false);
    assert_eq!(fs::read_to_string(&path).unwrap(), BY_HAND.replace("500", "20"));
    assert_eq!(home.json(&["config", "get", "policy.maxInputBytes"]), 20);
    assert_mentions(http.run("text.echo", json!({"text": "x".repeat(20)})).refused(400), "maxInputBytes");
    http.send("PUT /config", before).refused(409);
    assert_eq!(
        home.json(&["audit", "--type", "config.changed"])[0]["data"]["keys"],
        json!(["policy.maxInputBytes"])
    );
    assert_mentions(&home.json(&["doctor"])["findings"], "`zeta` has no effect");
}

#[test]
fn a_broken_file_is_reported_and_never_overwritten() {
    let (home, http) = Home::serving();
    home.json(&["config", "set", "policy.deniedTools", r#"["text.echo"]"#]);
    let path = home.state.join("config.json");
    for (broken, cause) in
        [("{\n  \"a\": ,\n}", "line 2, column 8"), ("{\"policy\": {\n\"deniedTool\": []}}", "deniedTool")]
    {
        fs::write(&path, broken).unwrap();
        http.run("text.echo", json!({})).refused(400);
        assert_mentions(String::from_utf8(home.odinn(&["status"]).stderr).unwrap(), cause);
        assert_mentions(home.fails(&["config", "set", "gateway.port", "1"]), cause);
        assert_mentions(home.fails(&["config", "capability", "grant", "email.read"]), cause);
        assert_mentions(home.fails(&["restart"]), "left running");
        assert_eq!(fs::read_to_string(&path).unwrap(), broken);
    }
    fs::write(&path, "{}").unwrap();
    http.run("text.echo", json!({})).ok();
}

#[test]
fn only_the_port_and_the_workspace_need_a_restart() {
    let (home, http) = Home::serving();
    assert_eq!(home.json(&["config", "set", "gateway.port", "1"])["restartRequired"], true);
    home.json(&["config", "set", "gateway.port", "null"]);
    assert_eq!(http.get("/config").ok()["restartRequired"], false);
    assert_mentions(home.fails(&["config", "set", "polcy.maxInputBytes", "1"]), "polcy");
    assert_mentions(home.fails(&["config", "set", "sandbox.process.limits.pid", "1"]), "pid");
    assert_mentions(home.fails(&["config", "set", "channels.chat.botToken", "abc"]), ".env");
}

#[test]
fn widening_needs_confirmation() {
    let home = Home::default();
    let widen = ["config", "security", "set", "--surface", "web", "--allow-private-network", "yes"];
    assert_mentions(home.fails(&widen), "private network");
    home.fails(&["config", "set", "policy.security.workspace.deniedPatterns", "[]"]);
    home.fails(&["config", "set", "policy.security.web.allowPrivateNetwork", "true"]);
    assert_eq!(home.json(&["config", "security", "show"])["web"]["allowPrivateNetwork"], false);
    let saved = home
        .json(&[&widen[..], &["--confirm-impact", "--blocked-domains", " a.example,, b.example"]].concat());
    assert_eq!(saved["security"]["web"]["blockedDomains"], json!(["a.example", "b.example"]));
}

#[test]
fn a_scoped_grant_covers_one_tool() {
    let home = Home::default();
    home.json(&["config", "capability", "revoke", "workspace.inspect"]);
    assert_mentions(home.fails(&["run", "--tool", "text.echo"]), "config capability grant");
    home.json(&["config", "capability", "grant", "workspace.inspect", "--tool", "text.echo"]);
    home.json(&["run", "--tool", "text.echo"]);
    home.fails(&["run", "--tool", "job.healthcheck"]);
    home.fails(&["config", "capability", "grant", "git.read", "--tool", "text.echo"]);
    assert_eq!(each(&home.json(&["runs"]), "status"), json!(["denied", "completed", "denied"]));
}

#[test]
fn credentials_reach_the_live_reply_alone() {
    let mut home = Home::default();
    home.env.push(("FROM_SHELL_TOKEN", "inherited-value".into()));
    let http = home.start();
    fs::write(home.state.join(".env"), "MY_API_KEY=kept-in-a-file\n").unwrap();
    let text = format!("inherited-value kept-in-a-file {}", home.token());
    assert_eq!(http.output("text.echo", json!({"text": text}))["text"], text);
    assert_mentions(http.run("kept-in-a-file", json!({})).refused(400), "named [redacted]");
    let record = http.get("/audit").text;
    assert_mentions(&record, "[redacted] [redacted] [redacted]");
    assert!(!record.contains("kept-in-a-file") && !home.state_holds("inherited-value"));
}
