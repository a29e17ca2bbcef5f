//! Kills the real daemon at random moments under a mixed load, and checks every promise after each restart.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Value, json};

use crate::{Client, Home, wait_for};

/// Each check verifies the whole audit, so a state folder serves for only so many kills.
const KILLS_PER_STATE: usize = 25;

#[derive(Debug, Default)]
pub struct Tally {
    pub kills: usize,
    /// Jobs and runs that were sent, and those of them that were acknowledged.
    pub sent: usize,
    pub acknowledged: usize,
    /// Reads that a kill cut short and that ran again.
    pub retried: usize,
    /// Writes that a kill cut short.
    pub for_review: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    ReadJob,
    WriteJob,
    /// A write that the policy holds for approval.
    ApprovedJob,
    WriteRun,
}

struct Sent {
    id: String,
    kind: Kind,
    acknowledged: bool,
}

pub fn run(kills: usize, seed: u64) -> Tally {
    let (mut random, mut tally) = (fastrand::Rng::with_seed(seed), Tally::default());
    while tally.kills < kills {
        let mut home = Home::default();
        let mut http = home.start();
        let rule = json!([{"id": "ask", "type": "tool.requires-approval", "values": ["goal.create"]}]);
        home.json(&["config", "set", "policy.invariants", &rule.to_string()]);
        for _ in 0..KILLS_PER_STATE.min(kills - tally.kills) {
            let session = http.post("/sessions", json!({}))["id"].take();
            let sent = load_and_kill(&mut home, &http, &session, &mut random);
            http = home.start();
            check(&http, &session, &sent, &mut tally);
        }
    }
    tally
}

fn load_and_kill(home: &mut Home, http: &Client, session: &Value, random: &mut fastrand::Rng) -> Vec<Sent> {
    std::thread::scope(|threads| {
        let senders: Vec<_> = (0..6)
            .map(|_| random.fork())
            .map(|random| threads.spawn(|| send(http, session, random)))
            .collect();
        threads.spawn(|| while approve_all(http).is_some() {});
        std::thread::sleep(Duration::from_micros(random.u64(..150_000)));
        home.kill();
        senders.into_iter().flat_map(|sender| sender.join().expect("a sender")).collect()
    })
}

/// Until the daemon stops answering. A write's text is its id, so its effects can be counted.
fn send(http: &Client, session: &Value, mut random: fastrand::Rng) -> Vec<Sent> {
    let mut sent: Vec<Sent> = Vec::new();
    while sent.last().is_none_or(|last| last.acknowledged) {
        let id = format!("w{}", random.u64(..));
        let kind = [Kind::ReadJob, Kind::WriteJob, Kind::ApprovedJob, Kind::WriteRun][random.usize(..4)];
        let (route, tool, input) = match kind {
            Kind::ReadJob => ("POST /jobs", "session.list", json!({})),
            Kind::WriteJob => ("POST /jobs", "session.message", json!({"sessionId": session, "content": id})),
            Kind::ApprovedJob => ("POST /jobs", "goal.create", json!({"sessionId": session, "title": id})),
            Kind::WriteRun => ("POST /run", "session.message", json!({"sessionId": session, "content": id})),
        };
        let reply = http.try_send(route, json!({"id": id, "tool": tool, "input": input}).to_string());
        sent.push(Sent { id, kind, acknowledged: reply.map(|reply| reply.ok()).is_ok() });
    }
    sent
}

/// How many it approved, or `None` once the daemon stops answering.
fn approve_all(http: &Client) -> Option<usize> {
    let waiting = http.try_send("GET /approvals", ()).ok()?.ok();
    for approval in waiting.as_array()? {
        http.try_send(&format!("POST /approvals/{}/approve", approval["id"].as_str()?), "").ok()?.ok();
    }
    waiting.as_array().map(Vec::len)
}

fn check(http: &Client, session: &Value, sent: &[Sent], tally: &mut Tally) {
    wait_for("the queue to drain", || {
        approve_all(http).expect("the daemon answers");
        let jobs = &http.get("/diagnostics").ok()["jobs"];
        ["queued", "running", "awaitingApproval"].iter().all(|count| jobs[count] == 0).then_some(())
    });
    assert_eq!(http.get("/tasks?status=active&includeSystem=true").ok()["tasks"], json!([]), "left running");
    assert_eq!(http.get("/audit/verify").ok()["failures"], json!([]));

    let mut effects = HashMap::new();
    count_effects(http, session, ["session.read", "messages", "content"], &mut effects);
    count_effects(http, session, ["goal.list", "goals", "title"], &mut effects);
    for Sent { id, kind, acknowledged } in sent {
        let found = http.get(&format!("/{}/{id}", if *kind == Kind::WriteRun { "runs" } else { "jobs" }));
        assert!(found.status == 200 || !acknowledged, "{id} was acknowledged and is lost");
        let work = if found.status == 200 { found.ok() } else { Value::Null };
        let status = work["status"].as_str();
        let is_interrupted_write =
            status == Some("needs-review") && matches!(kind, Kind::WriteJob | Kind::ApprovedJob);
        assert!(matches!(status, None | Some("completed")) || is_interrupted_write, "{work}");
        let expected = usize::from(status == Some("completed") && *kind != Kind::ReadJob);
        assert_eq!(effects.get(id).copied().unwrap_or(0), expected, "the effects of {id}: {work}");

        tally.sent += 1;
        tally.acknowledged += usize::from(*acknowledged);
        tally.retried += usize::from(work["attempts"] == 2);
        tally.for_review += usize::from(is_interrupted_write);
    }
    tally.kills += 1;
}

fn count_effects(
    http: &Client,
    session: &Value,
    [tool, list, text]: [&str; 3],
    effects: &mut HashMap<String, usize>,
) {
    let mut input = json!({"sessionId": session, "limit": 200});
    loop {
        let mut page = http.output(tool, input.clone());
        for item in page[list].as_array().expect("a list") {
            *effects.entry(item[text].as_str().expect("text").into()).or_default() += 1;
        }
        if page["hasMore"] == false {
            return;
        }
        input["cursor"] = page["nextCursor"].take();
    }
}
