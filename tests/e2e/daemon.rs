use std::{
    fs,
    io::{BufRead, BufReader},
    net::TcpListener,
    process::Stdio,
};

use odinn_tests::{Home, program, wait_for};
use serde_json::json;

use crate::assert_mentions;

fn refusal_to_start(home: &Home, port: u16) -> String {
    let ran = home
        .command(program("odinnd"))
        .args(["--port", &port.to_string()])
        .output()
        .unwrap();
    assert!(!ran.status.success());
    String::from_utf8(ran.stderr).unwrap()
}

#[test]
fn a_second_daemon_ends_and_the_first_goes_on() {
    let (home, http) = Home::serving();
    assert_mentions(refusal_to_start(&home, 0), "another daemon is serving");
    http.get("/status").ok();
    assert_mentions(
        home.text(&["start", "--port", "0", "--no-open"]),
        "already serving",
    );
}

#[test]
fn a_taken_port_is_named() {
    let home = Home::default();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    assert_mentions(
        refusal_to_start(&home, port),
        &format!("port {port} is in use"),
    );
    assert_mentions(
        home.fails(&["start", "--port", &port.to_string()]),
        "is in use",
    );
    home.open_gateway().0.get("/status").ok();
}

#[test]
fn newer_state_is_refused_and_doctor_says_so() {
    let (mut home, _) = Home::serving();
    assert!(home.stop().success());
    home.alter_database("INSERT INTO _sqlx_migrations VALUES (9999, 'later', 0, 1, x'00', 0)");
    assert_mentions(refusal_to_start(&home, 0), "newer version");
    assert_mentions(home.fails(&["status"]), "newer version");
    fs::write(home.state.join("config.json"), "{\n oops }").unwrap();
    let findings = &home.failed_check(&["doctor"])["findings"];
    assert_mentions(&findings[0]["problem"], "line 2");
    assert_mentions(&findings[1]["fix"], "Run the newer version");
}

#[test]
fn a_kill_leaves_nothing_in_the_way_and_loses_nothing() {
    let (mut home, http) = Home::serving();
    let id = http.run("text.echo", json!({})).ok()["id"].take();
    home.kill();
    assert!(home.state.join("control.sock").exists());
    fs::write(
        home.state.join("odinnd.lock"),
        std::process::id().to_string(),
    )
    .unwrap();
    assert_eq!(home.json(&["runs"])[0]["id"], id);
    assert_eq!(home.json(&["audit", "verify"])["valid"], true);
}

#[test]
fn racing_commands_share_one_daemon_under_a_long_path() {
    let mut home = Home::default();
    home.state = home.root.join("a long name ".repeat(12)).join("état");
    std::thread::scope(|threads| {
        for _ in 0..6 {
            threads.spawn(|| home.json(&["run", "--tool", "text.echo"]));
        }
    });
    assert_eq!(home.json(&["runs"]).as_array().unwrap().len(), 6);
    assert_eq!(home.text(&["logs"]).matches("is serving").count(), 1);
    assert_eq!(home.json(&["status"])["gateway"], json!(null));
}

#[test]
fn an_on_demand_daemon_gives_way_and_ends_when_idle() {
    let mut home = Home::default();
    home.json(&["init"]);
    home.start().get("/status").ok();
    home.stop();
    let mut daemon = home
        .command(program("odinnd"))
        .args(["--on-demand", "1"])
        .spawn()
        .unwrap();
    assert!(wait_for("the idle daemon to end", || daemon.try_wait().unwrap()).success());
}

#[test]
fn start_restart_and_stop() {
    let home = Home::default();
    let (http, _) = home.open_gateway();
    assert_eq!(
        http.get("/status").ok()["workspaceRoot"],
        json!(home.workspace)
    );
    assert!(home.json(&["restart"])["gateway"].is_string());
    assert_eq!(
        home.json(&["status"])["workspaceRoot"],
        json!(home.workspace)
    );
    assert_eq!(home.json(&["stop"])["wasRunning"], true);
    assert_eq!(home.json(&["stop"])["wasRunning"], false);
}

#[test]
fn foreground_serves_until_a_signal_and_the_log_can_be_followed() {
    let mut home = Home::default();
    let mut start = home.command(program("odinn"));
    start.args(["start", "--foreground", "--port", "0"]);
    assert_eq!(
        home.start_with(start).get("/status").ok()["workspaceRoot"],
        json!(home.workspace)
    );

    let mut logs = home
        .command(program("odinn"))
        .args(["logs", "--follow"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(logs.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    assert!(lines.any(|line| line.contains("is serving")));
    home.json(&["config", "set", "policy.maxInputBytes", "99"]);
    assert!(lines.any(|line| line.contains("is in force")));
    assert!(home.stop().success());
    assert!(logs.wait().unwrap().success());
}
