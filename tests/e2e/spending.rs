//! Usage, caps, and schedules that keep failing.

use odinn_tests::provider::{Provider, Step, call, say};
use serde_json::json;

use crate::{assert_mentions, each};

#[test]
fn a_dollar_cap_refuses_before_sending_and_outlasts_a_restart() {
    let (mut home, http, provider) = Provider::serving();
    provider.add_to(&home, "local", &["--price", "0,40000"]);
    home.json(&["config", "set", "spending.dailyUsd", "1"]);
    provider.play([
        Step::Refuse(400, json!({})),
        call("workspace.list", json!({})),
        say("Done"),
    ]);
    let task = json!({"prompt": "Go"});
    http.run("agent.run", task.clone()).refused(400);
    let run = http.run("agent.run", task.clone()).ok();
    assert_eq!(run["output"]["usage"]["costUsd"], 0.8);
    home.kill();
    assert_mentions(
        home.start().run("agent.run", task).refused(400),
        "spending.dailyUsd",
    );
    let usage = home.json(&["usage"]);
    assert_eq!(
        json!([
            usage["today"]["calls"],
            usage["today"]["totalTokens"],
            usage["today"]["costUsd"]
        ]),
        json!([2, 80, 0.8])
    );
    assert_eq!(each(&usage["runs"], "runId"), json!([run["id"]]));
    assert_eq!(each(&usage["models"], "model"), json!(["local:small"]));
    assert_eq!(provider.received().len(), 3);
}

#[test]
fn unattended_work_has_a_cap_of_its_own() {
    let (home, http, provider) = Provider::serving();
    assert_eq!(
        http.get("/usage").ok()["caps"]["unattendedDailyTokens"],
        1_000_000
    );
    home.json(&["config", "set", "spending.unattendedDailyTokens", "0"]);
    let job = home.failed_check(&[
        "job",
        "submit",
        "--tool",
        "agent.run",
        "--input-json",
        r#"{"prompt":"Go"}"#,
        "--wait",
    ]);
    assert_mentions(&job["job"]["error"], "unattendedDailyTokens");
    provider.play([say("Attended")]);
    assert_eq!(home.text(&["ask", "Go"]), "Attended\n");
    home.json(&["config", "set", "spending.dailyTokens", "50"]);
    assert_mentions(home.fails(&["ask", "Go"]), "dailyTokens");
}

#[test]
fn a_schedule_pauses_on_its_fifth_failure_in_a_row() {
    let (home, http, provider) = Provider::serving();
    let refusals = |count| vec![Step::Refuse(401, json!({})); count];
    provider.play([refusals(4), vec![say("Fine")], refusals(5)].concat());
    http.post(
        "/cron",
        json!({"id": "d", "schedule": "@yearly", "input": {"prompt": "Go"}}),
    );
    for _ in 0..9 {
        http.send("POST /cron/d/run", json!({}));
    }
    assert_eq!(home.json(&["status"])["pausedSchedules"], json!([]));
    assert_eq!(home.json(&["inbox"])["failingSchedules"][0]["failures"], 4);
    home.alter_database("UPDATE schedules SET next_run_at = 0");
    http.send("PATCH /cron/d", json!({})).ok();
    let paused = odinn_tests::wait_for("the pause", || {
        http.get("/status").ok()["pausedSchedules"].get(0).cloned()
    });
    assert_mentions(
        &paused["reason"],
        "failed 5 times running: the provider local wants a key (401)",
    );
    assert_eq!(http.get("/cron").ok()["jobs"][0]["enabled"], false);
    assert_eq!(
        home.json(&["cron", "edit", "d", "--enabled", "true"])["job"]["failures"],
        0
    );
}
