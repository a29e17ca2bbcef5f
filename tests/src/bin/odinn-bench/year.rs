//! Every list and query, after a heavy year of use and after a tenth of it.

use odinn_tests::{Client, Home, program, wait_for};
use serde_json::{Value, json};

use crate::{
    console,
    measure::{self, medians, milliseconds, percentile, row},
};

/// The routes whose time may not grow with history.
const FLAT: &[&str] = &[
    "/status",
    "/diagnostics",
    "/metrics",
    "/channels",
    "/config",
    "/approvals",
    "/grants",
    "/cron",
    "/inbox",
    "/usage",
    "/routing/stats",
    "/agent-graphs",
    "/runs?limit=100",
    "/runs/run-50000",
    "/jobs?limit=100",
    "/jobs?limit=100&status=completed",
    "/jobs?limit=100&status=failed",
    "/jobs?limit=100&status=cancelled",
    "/jobs/job-500",
    "/tasks",
    "/tasks?status=failed",
    "/tasks?status=active",
    "/tasks?status=review",
    "/tasks?category=agent",
    "/tasks?category=automation&status=completed",
    "/tasks/run-50000",
    "/audit?limit=100",
    "/audit/query",
    "/audit/query?actor=nobody",
    "/projects",
    "/sessions?limit=100",
    "/sessions?limit=100&recent=true",
    "/sessions?limit=100&projectId=project-7",
    "/goals?limit=100",
    "/goals?status=completed",
    "/memory?limit=100",
    "/memory?kind=decision",
    "/memory?projectId=project-7",
    "/memory?namespace=work/7",
    "/memory/browse",
    "/memory/browse?namespace=work",
    "/memory/curated",
];

/// Each takes time for the events that match, which are up to one in a hundred.
const FILTERED: &[&str] = &[
    "/audit/query?type=task.failed",
    "/audit/query?tool=project.create",
    "/audit/query?to=2020-01-01",
    "/audit/query?from=2020-01-01&outcome=failed",
];

/// Free text, and filters that most runs pass.
const GROWING: &[&str] = &[
    "/sessions/search?query=topic7",
    "/memory/recall?query=topic7",
    "/memory?subject=nothing",
    "/tasks?q=nothing",
    "/audit/query?q=nothing",
    "/audit/query?type=task.completed",
    "/audit/query?actor=gateway",
];

pub fn measure() {
    let mut home = measure::home();
    let mut http = home.start();
    for number in 0..50 {
        http.post(
            "/projects",
            json!({"id": format!("project-{number}"), "name": "A project"}),
        );
    }
    for (name, tenths) in [("a tenth of a year", 0..1), ("a year", 1..10)] {
        tenths.for_each(|tenth| live_a_tenth(&home, &http, tenth));
        let mut restart = || {
            home.stop();
            milliseconds(|| {
                http = home.start();
                http.get("/status").ok();
            })
        };
        let start = percentile((0..5).map(|_| restart()).collect(), 50);
        measure::at_most(
            &format!("Start to first answer, {name}"),
            start,
            150.0,
            "ms",
        );
        time_queries(name, &home, &http);
        console::report(name, http.port);
    }
    let mut peak: f64 = 0.0;
    std::thread::scope(|threads| {
        let walk = threads.spawn(|| {
            assert_eq!(home.json(&["audit", "verify"])["valid"], true);
            home.json(&["audit", "export", "--output", "audit.jsonl"]);
        });
        wait_for("the export", || {
            peak = peak.max(home.resident_megabytes());
            walk.is_finished().then_some(())
        });
    });
    measure::at_most(
        "Peak memory while a year is verified and exported",
        peak,
        100.0,
        "MB",
    );
}

/// 100,000 runs, 10,000 memories and 1,000 sessions, all through the daemon. One run in fifty fails.
fn live_a_tenth(home: &Home, http: &Client, tenth: usize) {
    let words = |n: usize| {
        format!(
            "A note on topic{} and matter{}, number {tenth}-{n}",
            n % 997,
            n % 89
        )
    };
    let project = |n: usize| format!("project-{}", n % 50);
    measure::flood(home, http.port, 1000, |own, n| {
        let session = own.post(
            "/sessions",
            json!({"title": words(n), "projectId": project(n)}),
        )["id"]
            .take();
        own.post("/goals", json!({"title": words(n), "sessionId": session}));
        let messages = format!("/sessions/{}/messages", session.as_str().expect("an id"));
        (0..8).for_each(|turn| drop(own.post(&messages, json!({"content": words(n + turn)}))));
    });
    measure::flood(home, http.port, 90_000, |own, n| {
        let (route, kind) = if n < 10_000 {
            ("POST /jobs", "job")
        } else {
            ("POST /run", "run")
        };
        let id = format!("{kind}-{}", tenth * 100_000 + n);
        let (tool, input) = match n % 50 {
            1 => ("workspace.read", json!({"path": "absent"})),
            _ => ("text.echo", json!({"text": words(n)})),
        };
        assert!(
            own.send(route, json!({"id": id, "tool": tool, "input": input}))
                .status
                < 409
        );
    });
    let memory = |n: usize| {
        let kind = ["project", "preference", "person"][n % 3];
        let mut memory = json!({
            "text": words(n),
            "kind": kind,
            "namespace": format!("work/{}", n % 40),
            "subject": format!("s{}", n % 500),
        });
        memory["projectId"] = if n.is_multiple_of(2) {
            project(n / 2).into()
        } else {
            Value::Null
        };
        format!("{memory}\n")
    };
    home.write("memories.jsonl", String::from_iter((0..10_000).map(memory)));
    home.json(&["memory", "import", "--file", "memories.jsonl"]);
    wait_for("the jobs", || {
        (http.get("/tasks?status=active").ok()["tasks"] == json!([])).then_some(())
    });
}

/// Prints each time on stderr, and the worst of each kind in the table.
fn time_queries(name: &str, home: &Home, http: &Client) {
    let session = http.get("/sessions").ok()["sessions"][0]["id"].take();
    let session = format!("/sessions/{}", session.as_str().expect("an id"));
    let get = |path: &str| {
        (
            medians(5, [&mut || assert_eq!(http.get(path).status, 200)])[0],
            format!("GET {path}"),
        )
    };
    let command = |word: &str| {
        let mut run = || measure::run(home.command(program("odinn")).arg(word));
        (medians(5, [&mut run])[0], format!("odinn {word}"))
    };
    let pages = FLAT
        .iter()
        .copied()
        .chain([&*session, &format!("{session}/conversation")])
        .map(get)
        .collect();
    for (what, times, limit) in [
        ("Slowest first page", pages, Some(50.0)),
        (
            "The chart of days, if all runs fall in it",
            vec![get("/activity")],
            Some(50.0),
        ),
        (
            "Slower of `status` and `doctor`",
            Vec::from(["status", "doctor"].map(command)),
            Some(50.0),
        ),
        (
            "Slowest filtered audit query",
            FILTERED.iter().copied().map(get).collect(),
            Some(100.0),
        ),
        (
            "Slowest search or wide filter",
            GROWING.iter().copied().map(get).collect(),
            None,
        ),
    ] {
        times
            .iter()
            .for_each(|(time, asked)| eprintln!("{time:9.1} ms  {asked}"));
        let (worst, asked) = times
            .iter()
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .expect("some were timed");
        let target = limit.map_or_else(String::new, |limit| format!("≤ {limit} ms"));
        let measure = format!("{what}, {name} (`{asked}`)");
        let met = limit.map(|limit| *worst <= limit);
        row(
            &measure,
            format!("{worst:.1} ms"),
            String::new(),
            &target,
            met,
        );
    }
}
