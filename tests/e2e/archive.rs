//! Following, exporting and pruning the audit.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    process::Stdio,
};

use odinn_tests::{Client, Home, program};
use serde_json::{Value, json};

use crate::{assert_mentions, each};

/// The ids of the events that `GET /events` sends. It has answered by the time this returns.
fn follow(
    home: &Home,
    http: &Client,
    query: &str,
    header: &str,
) -> impl Iterator<Item = i64> + use<> {
    let mut stream = TcpStream::connect(("127.0.0.1", http.port)).unwrap();
    let token = home.token();
    write!(
        stream,
        "GET /events{query} HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n{header}\r\n"
    )
    .unwrap();
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
    assert_mentions(lines.next().unwrap(), " 200 ");
    lines.filter_map(|line| line.strip_prefix("id: ")?.parse().ok())
}

fn size(home: &Home, file: &str) -> u64 {
    fs::metadata(home.state.join(file)).unwrap().len()
}

#[test]
fn events_are_followed_and_resumed() {
    let (mut home, http) = Home::serving();
    http.output("text.echo", json!({}));
    let live = follow(&home, &http, "", "");
    let resumed = follow(
        &home,
        &http,
        "?after=0&type=task.completed",
        "Last-Event-ID: 3\r\n",
    );
    let mut command = home.command(program("odinn"));
    let mut command = command
        .args(["audit", "--follow", "--limit", "1"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = BufReader::new(command.stdout.take().unwrap()).lines();
    let mut printed =
        lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()["seq"].take());
    assert_eq!(printed.next().unwrap(), 4);

    http.output("text.echo", json!({}));
    assert!(live.take(4).eq(5..=8));
    assert!(resumed.take(2).eq([4, 8]));
    assert!(printed.take(4).eq(5..=8));
    home.stop();
    assert!(command.wait().unwrap().success());
}

#[test]
fn an_export_is_checked_elsewhere_with_no_state() {
    let (home, http) = Home::serving();
    http.output("text.echo", json!({"text": "kept"}));
    let key = home.json(&["audit", "export", "--output", "out.jsonl"])["publicKey"].take();
    assert_mentions(
        home.fails(&["audit", "export", "--output", "out.jsonl"]),
        "exists",
    );
    let exported = fs::read_to_string(home.workspace.join("out.jsonl")).unwrap();

    let other = Home::default();
    let verify = [
        "audit",
        "verify",
        "--file",
        "copy",
        "--public-key",
        key.as_str().unwrap(),
    ];
    other.write(
        "copy",
        format!("\u{feff}{}\n", exported.replace('\n', "\r\n")),
    );
    assert_eq!(other.json(&verify)["events"], 4);
    assert!(!other.state.exists());
    for (altered, reason) in [
        (exported.replace("kept", "lost"), "altered or moved"),
        (
            exported.split_once('\n').unwrap().1.into(),
            "added or removed",
        ),
        (
            exported.replace("\"firstSeq\":1", "\"firstSeq\":2"),
            "manifest was altered",
        ),
        (exported[..exported.len() / 2].into(), "cut short"),
    ] {
        other.write("copy", altered);
        assert_mentions(&other.failed_check(&verify)["failures"], reason);
    }
    let strangers = other.json(&["audit", "export", "--output", "own"])["publicKey"].take();
    other.write("copy", exported);
    other.failed_check(&[&verify[..5], &[strangers.as_str().unwrap()]].concat());

    home.alter_database("UPDATE audit_events SET body = replace(body, 'kept', 'lost')");
    assert_mentions(
        home.fails(&["audit", "export", "--output", "second"]),
        "not valid",
    );
}

#[test]
fn pruning_takes_only_what_was_exported_and_gives_the_space_back() {
    let (mut home, http) = Home::serving();
    let _stalled = follow(&home, &http, "", "");
    std::thread::scope(|threads| {
        for _ in 0..8 {
            threads.spawn(|| {
                (0..150)
                    .for_each(|_| drop(http.output("text.echo", json!({"text": "x".repeat(8000)}))))
            });
        }
    });
    home.json(&["job", "submit", "--tool", "text.echo", "--wait"]);
    home.json(&[
        "config",
        "set",
        "policy.invariants",
        r#"[{"id": "a", "type": "tool.requires-approval", "values": ["job.healthcheck"]}]"#,
    ]);
    let waiting = http.post(
        "/run",
        json!({"id": "straddles", "tool": "job.healthcheck"}),
    );
    assert!(size(&home, "odinn.db") > 12 << 20);
    assert!(size(&home, "odinn.db-wal") < 12 << 20);
    let prune = ["audit", "prune", "--before", "2999-01-01"];
    assert_mentions(home.fails(&prune), "audit export");

    let exported = home.json(&["audit", "export", "--output", "out"])["events"].take();
    assert_eq!(
        home.json(&["audit", "prune", "--before", "2020-01-01"])["removed"],
        0
    );
    home.json(&[
        "approve",
        waiting["pendingApproval"]["id"].as_str().unwrap(),
    ]);
    let pruned = home.json(&prune);
    assert_eq!(pruned["removed"], json!(exported.as_i64().unwrap() - 2));
    assert_eq!(pruned["heldByRun"], "straddles");
    assert!(size(&home, "odinn.db") + size(&home, "odinn.db-wal") < 1 << 20);

    home.kill();
    assert_eq!(
        each(&home.json(&["tasks", "--include-system"])["tasks"], "id"),
        json!(["straddles"])
    );
    for check in [
        &["audit", "verify"][..],
        &["run", "verify", "straddles"],
        &["doctor"],
    ] {
        home.json(check);
    }
    home.alter_database("DELETE FROM audit_events WHERE seq = (SELECT seq + 1 FROM audit_anchor); UPDATE audit_anchor SET seq = seq + 1");
    assert_mentions(&home.failed_check(&["audit", "verify"])["failures"], "gap");
}
