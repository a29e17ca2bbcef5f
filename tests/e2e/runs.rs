use odinn_tests::{Home, wait_for};
use serde_json::json;

use crate::{assert_mentions, each};

#[test]
fn of_racing_requests_with_one_id_exactly_one_runs() {
    let (mut home, http) = Home::serving();
    let call = json!({"id": "a/b", "tool": "text.echo", "input": {"text": "once"}});
    std::thread::scope(|threads| {
        for _ in 0..8 {
            threads.spawn(|| {
                assert!([200, 409].contains(&http.send("POST /run", call.clone()).status))
            });
        }
    });
    home.kill();
    let http = home.start();
    assert_eq!(http.get("/runs/a%2Fb").ok()["eventCount"], 4);
    assert_eq!(http.send("POST /run", call).ok()["replayed"], true);
    http.with("idempotency-key", "a/b")
        .run("text.echo", json!({"text": "other"}))
        .refused(409);
}

#[test]
fn a_replay_runs_afresh_under_todays_policy() {
    let (home, http) = Home::serving();
    http.send(
        "POST /run",
        json!({"id": "read", "tool": "workspace.read", "input": {"path": "a"}}),
    )
    .refused(400);
    home.write("a", "now here");
    assert_eq!(
        http.send("POST /runs/read/replay", json!({})).ok()["output"]["content"],
        "now here"
    );
    http.send(
        "POST /run",
        json!({"id": "find", "tool": "workspace.search", "input": {"query": "now"}}),
    )
    .ok();
    assert_mentions(
        http.send("POST /runs/find/replay", json!({})).refused(409),
        "not kept whole",
    );
    home.json(&[
        "config",
        "set",
        "policy.deniedTools",
        r#"["workspace.read"]"#,
    ]);
    assert_mentions(
        http.send("POST /runs/read/replay", json!({})).refused(400),
        "deniedTools",
    );
}

#[test]
fn a_plan_is_checked_whole_and_stops_at_its_first_failure() {
    let (home, http) = Home::serving();
    home.write("twice.json", "{\"steps\": [\n{\"id\": \"a\", \"tool\": \"text.echo\"},\n{\"id\": \"a\", \"tool\": \"text.echo\"},\n]}");
    assert_mentions(
        home.fails(&["plan", "--file", "twice.json"]),
        "twice.json, line 3",
    );
    let steps = json!([{"tool": "text.echo"}, {"tool": "workspace.read"}, {"tool": "text.echo"}]);
    assert_mentions(
        http.send("POST /plan", json!({"id": "p", "steps": steps}))
            .refused(400),
        "step-2",
    );
    let runs = http.get("/runs").ok();
    assert_eq!(each(&runs, "id"), json!(["p", "p:step-2", "p:step-1"]));
    assert_eq!(
        each(&runs, "status"),
        json!(["failed", "failed", "completed"])
    );
}

#[test]
fn a_plan_cut_short_by_a_kill_is_settled_at_the_next_start() {
    let (mut home, http) = Home::serving();
    home.write("big", "x\n".repeat(400_000));
    let step = json!({"tool": "workspace.stat", "input": {"path": "big"}});
    let plan = json!({"id": "p", "steps": vec![step; 1000]}).to_string();
    std::thread::scope(|threads| {
        threads.spawn(|| http.try_send("POST /plan", plan).is_err());
        wait_for("the plan to start", || {
            (http.get("/runs/p").status == 200).then_some(())
        });
        home.kill();
    });
    assert_eq!(home.start().get("/runs/p").ok()["status"], "failed");
}

#[test]
fn a_stream_ends_with_one_result_or_one_error() {
    let (_home, http) = Home::serving();
    for (tool, start) in [
        ("text.echo", "event: result\ndata: {\"id\""),
        ("no.such", "event: error\ndata: {\"ok\":false"),
    ] {
        let reply = http.send("POST /run/stream", json!({"tool": tool}));
        assert_eq!(reply.status, 200);
        assert_eq!(reply.header("content-type"), Some("text/event-stream"));
        assert!(reply.text.starts_with(start), "{}", reply.text);
        assert!(reply.text.matches("\n\n").count() == 1, "{}", reply.text);
    }
}
