//! Kills the real daemon at random moments under a mixed load, and checks every promise after each
//! restart.

use std::{collections::HashMap, fs, path::Path, time::Duration};

use serde_json::{Value, json};

use crate::{
    Client, Engine, Home, graph,
    provider::{Provider, say},
    wait_for,
};

/// Each check verifies the whole audit, so a state folder serves for only so many kills.
const KILLS_PER_STATE: usize = 25;
/// What is in each folder that is moved.
const FILES: [&str; 3] = ["a", "b", "c"];

#[derive(Debug, Default)]
pub struct Tally {
    pub kills: usize,
    /// Jobs and runs that were sent, and those of them that were acknowledged.
    pub sent: usize,
    pub acknowledged: usize,
    /// Reads that a kill cut short and that ran again.
    pub retried: usize,
    /// Writes, moves and commands that a kill cut short.
    pub for_review: usize,
    /// Moves that a start had to take back, and containers that it had to look for.
    pub rolled_back: usize,
    pub reconciled: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    ReadJob,
    WriteJob,
    /// A write that the policy holds for approval.
    ApprovedJob,
    WriteRun,
    MoveJob,
    MoveRun,
    Command,
    Graph,
}

struct Sent {
    id: String,
    kind: Kind,
    acknowledged: bool,
}

/// Commands are part of the load if there is an `engine`.
pub fn run(kills: usize, seed: u64, engine: Option<&Engine>) -> Tally {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut tally = Tally::default();
    while tally.kills < kills {
        let mut home = Home::default();
        let mut http = home.start();
        let rule =
            json!([{"id": "ask", "type": "tool.requires-approval", "values": ["goal.create"]}]);
        home.json(&["config", "set", "policy.invariants", &rule.to_string()]);
        home.json(&["config", "set", "runtime.enableAgentGraphs", "true"]);
        let provider = Provider::start();
        provider.add_to(&home, "local", &[]);
        provider.always(say("Done"));
        engine.inspect(|engine| home.set_up_sandbox(&engine.socket));
        for _ in 0..KILLS_PER_STATE.min(kills - tally.kills) {
            let session = http.post("/sessions", json!({}))["id"].take();
            let sent = load_and_kill(&mut home, &http, &session, &mut random, engine.is_some());
            http = home.start();
            check(&home, &http, &session, &sent, &mut tally);
            assert_eq!(
                engine.map_or(0, |engine| engine.containers_of(&home)),
                0,
                "containers were left"
            );
        }
        let count = |kind| {
            home.json(&["audit", "--type", kind])
                .as_array()
                .map_or(0, Vec::len)
        };
        tally.rolled_back += count("change.rolled_back");
        tally.reconciled += count("sandbox.reconciled");
    }
    tally
}

fn load_and_kill(
    home: &mut Home,
    http: &Client,
    session: &Value,
    random: &mut fastrand::Rng,
    with_command: bool,
) -> Vec<Sent> {
    let workspace = home.workspace.clone();
    let mut sent = Vec::new();
    if with_command {
        let id = format!("w{}", random.u64(..));
        http.post(
            "/jobs",
            json!({"id": id, "tool": "process.exec", "input": {"command": "true"}}),
        );
        sent.push(Sent {
            id,
            kind: Kind::Command,
            acknowledged: true,
        });
    }
    std::thread::scope(|threads| {
        // A command outlasts the load, so it gets a head start.
        threads.spawn(|| while approve_all(http, |tool| tool == "process.exec").is_some() {});
        std::thread::sleep(Duration::from_millis(if with_command {
            random.u64(..300)
        } else {
            0
        }));
        let senders: Vec<_> = (0..6)
            .map(|_| random.fork())
            .map(|random| threads.spawn(|| send(http, &workspace, session, random)))
            .collect();
        threads.spawn(|| while approve_all(http, |tool| tool != "process.exec").is_some() {});
        std::thread::sleep(Duration::from_micros(random.u64(..150_000)));
        home.kill();
        sent.extend(
            senders
                .into_iter()
                .flat_map(|sender| sender.join().expect("a sender")),
        );
    });
    sent
}

/// Until the daemon stops answering. A write's text is its id, so its effects can be counted.
fn send(http: &Client, workspace: &Path, session: &Value, mut random: fastrand::Rng) -> Vec<Sent> {
    let mut sent: Vec<Sent> = Vec::new();
    while sent.last().is_none_or(|last| last.acknowledged) {
        let id = format!("w{}", random.u64(..));
        let kind = [
            Kind::ReadJob,
            Kind::WriteJob,
            Kind::ApprovedJob,
            Kind::WriteRun,
            Kind::MoveJob,
            Kind::MoveRun,
            Kind::Graph,
        ][random.usize(..7)];
        if kind == Kind::Graph {
            let reply = http.try_send(
                "POST /jobs",
                graph::job(&id, &[("a", &[]), ("b", &["a"])]).to_string(),
            );
            sent.push(Sent {
                id,
                kind,
                acknowledged: reply.map(|reply| reply.ok()).is_ok(),
            });
            continue;
        }
        let (route, tool, input) = match kind {
            Kind::ReadJob => ("POST /jobs", "session.list", json!({})),
            Kind::WriteJob => (
                "POST /jobs",
                "session.message",
                json!({"sessionId": session, "content": id}),
            ),
            Kind::ApprovedJob => (
                "POST /jobs",
                "goal.create",
                json!({"sessionId": session, "title": id}),
            ),
            Kind::MoveJob => (
                "POST /jobs",
                "workspace.mutate",
                folder_to_move(workspace, &id),
            ),
            Kind::MoveRun => (
                "POST /run",
                "workspace.mutate",
                folder_to_move(workspace, &id),
            ),
            _ => (
                "POST /run",
                "session.message",
                json!({"sessionId": session, "content": id}),
            ),
        };
        let reply = http.try_send(
            route,
            json!({"id": id, "tool": tool, "input": input}).to_string(),
        );
        sent.push(Sent {
            id,
            kind,
            acknowledged: reply.map(|reply| reply.ok()).is_ok(),
        });
    }
    sent
}

/// Makes the folder `id`, and gives the input that moves it.
fn folder_to_move(workspace: &Path, id: &str) -> Value {
    fs::create_dir(workspace.join(id)).expect("make a folder");
    FILES
        .iter()
        .for_each(|name| fs::write(workspace.join(id).join(name), name).expect("write a file"));
    json!({"operation": "move", "from": id, "to": format!("{id}-moved"), "apply": true})
}

/// Checks that the folder is whole, and removes it.
fn take_folder(folder: &Path) {
    for name in FILES {
        assert_eq!(
            fs::read_to_string(folder.join(name)).ok().as_deref(),
            Some(name),
            "{}",
            folder.display()
        );
        fs::remove_file(folder.join(name)).expect("remove a file");
    }
    fs::remove_dir(folder).expect("nothing else is in it");
}

/// How many it approved, or `None` once the daemon stops answering.
fn approve_all(http: &Client, is_wanted: fn(&Value) -> bool) -> Option<usize> {
    let waiting = http.try_send("GET /approvals", ()).ok()?.ok();
    for approval in waiting
        .as_array()?
        .iter()
        .filter(|approval| is_wanted(&approval["tool"]))
    {
        http.try_send(
            &format!("POST /approvals/{}/approve", approval["id"].as_str()?),
            "",
        )
        .ok()?
        .ok();
    }
    waiting.as_array().map(Vec::len)
}

fn check(home: &Home, http: &Client, session: &Value, sent: &[Sent], tally: &mut Tally) {
    wait_for("the queue to drain", || {
        approve_all(http, |_| true).expect("the daemon answers");
        let jobs = &http.get("/diagnostics").ok()["jobs"];
        ["queued", "running", "awaitingApproval"]
            .iter()
            .all(|count| jobs[count] == 0)
            .then_some(())
    });
    assert_eq!(
        http.get("/tasks?status=active&includeSystem=true").ok()["tasks"],
        json!([]),
        "left running"
    );
    assert_eq!(http.get("/audit/verify").ok()["failures"], json!([]));

    assert_eq!(
        http.get("/diagnostics").ok()["sandbox"]["recovery"]["quarantined"],
        false
    );
    let mut effects = HashMap::new();
    count_effects(
        http,
        session,
        ["session.read", "messages", "content"],
        &mut effects,
    );
    count_effects(http, session, ["goal.list", "goals", "title"], &mut effects);
    for Sent {
        id,
        kind,
        acknowledged,
    } in sent
    {
        let found = http.get(&format!(
            "/{}/{id}",
            if matches!(kind, Kind::WriteRun | Kind::MoveRun) {
                "runs"
            } else {
                "jobs"
            }
        ));
        assert!(
            found.status == 200 || !acknowledged,
            "{id} was acknowledged and is lost"
        );
        let work = if found.status == 200 {
            found.ok()
        } else {
            Value::Null
        };
        let status = work["status"].as_str();
        let is_interrupted_write =
            status == Some("needs-review") && !matches!(kind, Kind::ReadJob | Kind::WriteRun);
        assert!(
            matches!(status, None | Some("completed")) || is_interrupted_write,
            "{work}"
        );
        let expected = usize::from(
            status == Some("completed")
                && matches!(kind, Kind::WriteJob | Kind::ApprovedJob | Kind::WriteRun),
        );
        assert_eq!(
            effects.get(id).copied().unwrap_or(0),
            expected,
            "the effects of {id}: {work}"
        );

        if matches!(kind, Kind::MoveJob | Kind::MoveRun) {
            take_folder(&home.workspace.join(if status == Some("completed") {
                format!("{id}-moved")
            } else {
                id.clone()
            }));
        }
        if *kind == Kind::Graph {
            check_graph(http, id, status);
        }
        tally.sent += 1;
        tally.acknowledged += usize::from(*acknowledged);
        tally.retried += usize::from(work["attempts"] == 2);
        tally.for_review += usize::from(is_interrupted_write);
    }
    assert_eq!(home.tree(), [], "part of a move was left");
    tally.kills += 1;
}

/// A graph exists exactly if its job does, has ended with it, and ran no node twice.
fn check_graph(http: &Client, id: &str, job_status: Option<&str>) {
    let graph = &http.get(&format!("/agent-graphs?parentRunId={id}")).ok()["graphs"][0];
    let nodes = graph["nodes"].as_array().map_or(&[][..], Vec::as_slice);
    match (job_status, graph["status"].as_str()) {
        (None, None) => return,
        (Some("completed"), Some("completed")) => {
            assert!(nodes.iter().all(|node| node["status"] == "completed"))
        }
        (Some("needs-review"), Some("needs-review" | "cancelled")) => {}
        _ => panic!("the job is {job_status:?}: {graph}"),
    }
    assert!(
        nodes.iter().all(|node| node["settledAt"].is_string()),
        "{graph}"
    );
    let children = http.get(&format!("/tasks/{id}")).ok()["children"]
        .as_array()
        .map_or(0, Vec::len);
    assert!(
        children
            <= nodes
                .iter()
                .filter(|node| node["executionRunId"].is_string())
                .count(),
        "{graph}"
    );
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
            *effects
                .entry(item[text].as_str().expect("text").into())
                .or_default() += 1;
        }
        if page["hasMore"] == false {
            return;
        }
        input["cursor"] = page["nextCursor"].take();
    }
}
