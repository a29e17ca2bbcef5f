use std::fs;

use odinn_tests::Home;
use serde_json::json;

use crate::{assert_mentions, each};

/// Three runs of four events each, and no daemon.
fn recorded() -> Home {
    let (mut home, http) = Home::serving();
    for id in ["a", "b", "c"] {
        http.send(
            "POST /run",
            json!({"id": id, "tool": "text.echo", "input": {"text": id}}),
        )
        .ok();
    }
    home.stop();
    home
}

#[test]
fn every_door_is_on_the_record_and_tampering_is_named() {
    let (home, http) = Home::serving();
    for tool in ["text.echo", "no.such"] {
        home.odinn(&["run", "--tool", tool]);
        http.run(tool, json!({}));
        http.send("POST /plan", json!({"steps": [{"tool": tool}]}));
    }
    assert_eq!(
        each(&home.json(&["audit", "--type", "task.completed"]), "actor"),
        json!(["cli", "gateway", "gateway"])
    );
    assert_eq!(
        http.get("/audit/query?outcome=denied").ok()["filteredSummary"]["runs"],
        3
    );
    http.post(
        "/cron",
        json!({"id": "s", "schedule": "@yearly", "tool": "text.echo"}),
    );
    for (denied, outcome) in [("[]", "completed"), (r#"["text.echo"]"#, "denied")] {
        home.json(&["config", "set", "policy.deniedTools", denied]);
        home.odinn(&["job", "submit", "--tool", "text.echo", "--wait"]);
        http.send("POST /cron/s/run", json!({}));
        assert_eq!(
            each(
                &home.json(&["audit", "--outcome", outcome, "--limit", "2"]),
                "actor"
            ),
            json!(["cli", "cron"])
        );
    }
    assert_eq!(http.get("/audit/verify").ok()["valid"], true);
    home.alter_database(
        "UPDATE audit_events SET body = replace(body, 'gateway', 'someone') WHERE seq = 6",
    );
    assert_eq!(
        home.failed_check(&["audit", "verify"])["failures"][0]["seq"],
        6
    );
    assert_eq!(home.failed_check(&["doctor"])["audit"]["valid"], false);
}

#[test]
fn each_kind_of_tampering_is_found() {
    for (sql, expected) in [
        (
            "DELETE FROM audit_events WHERE seq = 5",
            "event 6 follows a gap",
        ),
        (
            "DELETE FROM audit_events WHERE seq > 8; DELETE FROM runs WHERE id = 'c'",
            "lacks event 12",
        ),
        (
            "UPDATE audit_events SET signature = x'' WHERE seq = 3",
            "event 3 has no signature",
        ),
        (
            "UPDATE audit_events SET run_id = 'b' WHERE seq = 2",
            "event 2 is indexed",
        ),
        (
            "UPDATE audit_events SET body = (SELECT body FROM audit_events WHERE seq = 8)
             WHERE seq = 4",
            "event 4",
        ),
        (
            "UPDATE audit_events SET body = body || char(30) WHERE seq = 12",
            "is not an event",
        ),
        (
            "UPDATE runs SET status = 'failed' WHERE id = 'a'",
            "list of runs",
        ),
        ("DELETE FROM runs WHERE id = 'a'", "list of runs"),
        ("UPDATE audit_labels SET actor = 'other'", "totals"),
    ] {
        let home = recorded();
        home.alter_database(sql);
        assert_mentions(
            &home.failed_check(&["audit", "verify"])["failures"][0]["reason"],
            expected,
        );
    }
}

#[test]
fn one_runs_verification_looks_at_that_run() {
    let home = recorded();
    home.alter_database(
        "UPDATE audit_events SET body = replace(body, '\"text\":\"b\"', '\"text\":\"x\"')",
    );
    assert_eq!(home.json(&["run", "verify", "a"])["valid"], true);
    assert_eq!(home.failed_check(&["run", "verify", "b"])["valid"], false);
}

#[test]
fn a_deleted_database_shows_until_the_operator_accepts_it() {
    let home = recorded();
    fs::remove_file(home.state.join("odinn.db")).unwrap();
    for _ in 0..4 {
        home.json(&["run", "--tool", "text.echo"]);
    }
    home.json(&["restart"]);
    assert_mentions(
        &home.failed_check(&["doctor"])["findings"][0]["fix"],
        "reset-head",
    );
    assert_eq!(home.json(&["audit", "reset-head"])["valid"], true);
    assert_eq!(
        home.json(&["audit", "--limit", "1"])[0]["type"],
        "audit.head_reset"
    );
}

#[test]
fn rotation_keeps_old_events_verifiable() {
    let home = recorded();
    let old = home.json(&["audit", "verify"])["currentKeyId"].take();
    let new = home.json(&["audit", "rotate-key"])["currentKeyId"].take();
    home.json(&["restart"]);
    let verdict = home.json(&["audit", "verify"]);
    assert_eq!(verdict["currentKeyId"], new);
    assert_eq!(verdict["retiredKeyIds"], json!([old]));
}

#[test]
fn filters_combine_and_the_limit_keeps_the_newest() {
    let home = recorded();
    let runs = |flags: &[&str]| {
        each(
            &home.json(&[&["audit", "--outcome", "completed"], flags].concat()),
            "runId",
        )
    };
    assert_eq!(runs(&["--limit", "2"]), json!(["b", "c"]));
    assert_eq!(
        runs(&["--query", "\"TEXT\":\"B\"", "--from", "2020-01-01"]),
        json!(["b"])
    );
    assert_eq!(runs(&["--to", "2020-01-01"]), json!([]));
    assert_mentions(home.fails(&["audit", "--from", "yesterday"]), "`from`");
}

#[test]
fn lost_keys_are_not_replaced() {
    let home = recorded();
    fs::rename(home.state.join("audit.keys"), home.root.join("keys")).unwrap();
    assert_mentions(
        home.fails(&["run", "--tool", "text.echo"]),
        "audit.keys is missing",
    );
    assert_mentions(
        &home.failed_check(&["doctor"])["findings"],
        "audit.keys is missing",
    );
    fs::rename(home.root.join("keys"), home.state.join("audit.keys")).unwrap();
    assert_eq!(home.json(&["audit", "verify"])["valid"], true);
}

#[test]
fn a_damaged_event_hides_no_other() {
    let (mut home, http) = Home::serving();
    for id in ["first", "second"] {
        let echo = json!({"id": id, "tool": "text.echo", "input": {"text": id}});
        http.post("/run", echo);
    }
    home.stop();
    home.alter_database("UPDATE audit_events SET body = '{' WHERE run_id = 'first'");
    let http = home.start();
    let events = http.get("/audit/query?tool=text.echo").ok()["events"].take();
    assert_eq!(events[0]["runId"], "second");
    assert_eq!(
        events.as_array().unwrap().last().unwrap()["type"],
        "unreadable"
    );
    let tasks = http.get("/tasks?q=echo").ok()["tasks"].take();
    assert_eq!(each(&tasks, "id"), json!(["second", "first"]));
}

#[test]
fn a_filter_gives_the_same_page_and_totals_by_the_index_as_by_reading_the_log() {
    let (_home, http) = Home::serving();
    for tool in ["text.echo", "no.such", "workspace.read"].repeat(5) {
        http.run(tool, json!({"text": "hi"}));
    }
    let middle = http.get("/audit/query").ok()["events"][20]["at"].take();
    let middle = middle.as_str().unwrap();
    for filter in [
        "actor=gateway",
        "actor=gateway&page=2",
        "outcome=failed",
        "tool=text.echo&type=task.completed",
        &format!("from={middle}"),
        &format!("to={middle}&outcome=denied"),
    ] {
        let by_index = http.get(&format!("/audit/query?{filter}")).ok();
        assert_ne!(by_index["events"], json!([]), "{filter}");
        // Every event has this text.
        assert_eq!(
            by_index,
            http.get(&format!("/audit/query?{filter}&q=seq")).ok(),
            "{filter}"
        );
    }
}

#[test]
fn each_day_counts_its_own_runs_however_many_they_are() {
    let (home, http) = Home::serving();
    // 10,000 runs at each noon, which makes days that begin inside a stretch of the counts.
    home.alter_database(
        "INSERT INTO audit_events (seq, at, label, signature, body)
         WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 40000)
         SELECT i, 1000 * unixepoch('now', 'localtime', 'start of day', '12 hours',
             ((i - 1) / 10000 - 4) || ' days', 'utc'), 0, x'', '{}' FROM n;
         INSERT INTO runs SELECT seq, seq, seq, iif(seq % 100, 'completed', 'failed'), 1, 0
         FROM audit_events",
    );
    let days = http.get("/activity?days=4").ok()["days"].take();
    assert_eq!(each(&days, "runs"), json!([10_000, 10_000, 10_000, 0]));
    assert_eq!(each(&days, "incomplete"), json!([100, 100, 100, 0]));
}

#[test]
fn a_filter_that_most_runs_pass_is_summed_up_like_any_other() {
    let mut home = Home::default();
    let http = home.start();
    for _ in 0..20 {
        http.output("text.echo", json!({"text": "a"}));
    }
    http.run("session.read", json!({"sessionId": "none"}));
    home.json(&[
        "run",
        "--tool",
        "text.echo",
        "--input-json",
        r#"{"text": "a"}"#,
    ]);
    let summary = |filter: &str| http.get(&format!("/audit/query?{filter}")).ok();
    for (filter, runs) in [
        ("actor=gateway", 21),
        ("tool=text.echo", 21),
        ("type=task.completed", 21),
        ("outcome=completed&actor=gateway", 20),
    ] {
        let by_counts = summary(filter);
        assert_eq!(by_counts["filteredSummary"]["runs"], runs, "{filter}");
        assert_eq!(by_counts, summary(&format!("{filter}&from=2000-01-01")));
    }
}
