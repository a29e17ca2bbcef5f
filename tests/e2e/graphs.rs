use odinn_tests::{
    Client, Home, graph,
    provider::{Provider, Step, call, say},
};
use serde_json::{Value, json};

use crate::{assert_mentions, each};

fn serving() -> (Home, Client, Provider) {
    let (home, http, provider) = Provider::serving();
    http.send("POST /jobs", graph::job("off", &[("a", &[])]))
        .refused(403);
    home.json(&["config", "set", "runtime.enableAgentGraphs", "true"]);
    (home, http, provider)
}

fn ended(home: &Home, http: &Client, job: &str) -> Value {
    home.odinn(&["job", "wait", job]);
    http.get(&format!("/agent-graphs?parentRunId={job}")).ok()["graphs"][0].take()
}

fn act(http: &Client, graph: &Value, action: &str, body: Value) -> odinn_tests::Reply {
    http.send(
        &format!(
            "POST /agent-graphs/{}/{action}",
            graph["graphRunId"].as_str().unwrap()
        ),
        body,
    )
}

#[test]
fn nodes_run_in_order_with_their_own_tools_and_leave_only_digests() {
    let (mut home, http, provider) = serving();
    let write = json!({"operation": "write", "path": "x", "content": "x"});
    provider.play([
        call("workspace.mutate", write),
        say("First answer"),
        say("Second answer"),
    ]);
    let job = graph::job("job", &[("b", &["a"]), ("a", &[])]);
    http.post("/jobs", job.clone());
    let graph = ended(&home, &http, "job");
    assert_eq!(
        each(&graph["nodes"], "status"),
        json!(["completed", "completed"])
    );
    assert_eq!(http.post("/jobs", job)["replayed"], true);
    assert_eq!(
        http.get("/jobs/job/result").ok()["result"]["outputs"],
        json!({"result:a": "First answer", "result:b": "Second answer"})
    );
    assert_eq!(provider.last()["tools"].as_array().unwrap().len(), 1);
    assert_mentions(provider.last(), "First answer");
    assert!(home.tree().is_empty());
    assert!(!home.state_holds("First answer"));
    assert!(!home.state_holds("Task a"));

    let change = |tool: &str, digest: &Value| {
        let fields = json!({"runId": "kept", "nodeId": "b", "expectedResultDigest": digest, "tool": tool,
            "operation": "write", "path": "out.txt", "content": "kept", "apply": true});
        act(&http, &graph, "checkpoint", fields)
    };
    change("workspace.mutate", &graph["nodes"][0]["resultDigest"]).refused(409);
    change("workspace.patch", &graph["nodes"][1]["resultDigest"]).refused(403);
    assert_eq!(
        change("workspace.mutate", &graph["nodes"][1]["resultDigest"]).ok()["result"]["output"]["applied"],
        true
    );
    for kind in ["agent.graph.checkpoint.requested", "agent.graph.checkpoint"] {
        assert_eq!(
            home.json(&["audit", "--type", kind])
                .as_array()
                .unwrap()
                .len(),
            3
        );
    }
    home.stop();
    home.start().get("/jobs/job/result").refused(409);
}

#[test]
fn a_bad_graph_is_refused_before_a_job_exists() {
    let (home, http, _provider) = serving();
    for (pointer, value, cause) in [
        ("/kind", json!("task"), "need each other"),
        (
            "/parentCapabilities",
            json!(["agent.delegate", "network.access"]),
            "does not hold workspace.inspect",
        ),
        (
            "/parentCapabilities/3",
            json!("process.execute"),
            "policy does not grant",
        ),
        (
            "/task/input/manifests/0/requestedTools/0",
            json!("workspace.mutate"),
            "requestedTools",
        ),
        (
            "/task/input/manifests/0/requestedTools/0",
            json!("web.fetch"),
            "need exactly network.access",
        ),
        ("/task/input/graph/nodes/0/dependsOn", json!(["b"]), "cycle"),
        (
            "/task/input/graph/nodes/1/resultRef",
            json!("result:a"),
            "nodes[1].resultRef",
        ),
        (
            "/task/input/inputs/input:a",
            json!({"prompt": "a", "maxTurns": 5}),
            "maxTurns",
        ),
    ] {
        let mut job = graph::job("bad", &[("a", &[]), ("b", &["a"])]);
        *job.pointer_mut(pointer).unwrap() = value;
        assert_mentions(http.send("POST /jobs", job.clone()).refused(400), cause);
        home.write("graph.json", format!("\u{feff}// Mine\r\n{job:#}"));
        assert_mentions(
            home.fails(&["graph", "submit", "--file", "graph.json"]),
            if pointer == "/kind" {
                cause
            } else {
                "graph.json, line "
            },
        );
    }
    assert_eq!(http.get("/jobs").ok()["jobs"], json!([]));

    let mut job = graph::job("digested", &[("a", &[])]);
    let manifest = &mut job["task"]["input"]["manifests"][0];
    manifest["manifestDigest"] =
        "42702fe839fe1e031fadaf215c08aebb227d4b24920244fd25a0739285256e88".into();
    assert_mentions(
        http.send("POST /jobs", job.clone()).refused(400),
        "manifestDigest",
    );
    job["task"]["input"]["manifests"][0]["maxChildren"] = 1.into();
    job["task"]["input"]["inputs"]["input:a"]["model"] = "not:configured".into();
    http.post("/jobs", job);
}

#[test]
fn a_failure_blocks_what_follows_and_one_of_racing_successors_wins() {
    let (home, http, provider) = serving();
    provider.play([Step::Refuse(401, json!({}))]);
    provider.always(say("Done"));
    http.post("/jobs", graph::job("first", &[("a", &[]), ("b", &["a"])]));
    let graph = ended(&home, &http, "first");
    assert_eq!(graph["status"], "failed");
    assert_eq!(
        each(&graph["nodes"], "status"),
        json!(["failed", "blocked"])
    );

    let reassign = |replacement: Value| {
        act(
            &http,
            &graph,
            "reassign",
            json!({"expectedRequestDigest": graph["requestDigest"], "replacement": replacement}),
        )
    };
    let successor = |number: usize| graph::job(&format!("next-{number}"), &[("a", &[])]);
    let mut wider = successor(0);
    wider["parentCapabilities"][3] = "workspace.patch".into();
    reassign(wider).refused(403);
    reassign(graph::job("first", &[("a", &[])])).refused(400);
    let statuses: Vec<u16> = std::thread::scope(|threads| {
        let racers: Vec<_> = (0..8)
            .map(successor)
            .map(|job| threads.spawn(|| reassign(job).status))
            .collect();
        racers
            .into_iter()
            .map(|racer| racer.join().unwrap())
            .collect()
    });
    assert_eq!(statuses.iter().filter(|&&status| status == 409).count(), 7);
    let winner = statuses.iter().position(|&status| status == 202).unwrap();
    assert_eq!(reassign(successor(winner)).ok()["replayed"], true);
    assert_eq!(
        ended(&home, &http, &format!("next-{winner}"))["status"],
        "completed"
    );
    assert_eq!(http.get("/jobs").ok()["jobs"].as_array().unwrap().len(), 2);
}

#[test]
fn a_node_that_had_begun_needs_review_after_a_cancel_a_timeout_or_a_crash() {
    let (mut home, mut http, provider) = serving();
    for way in ["cancel", "timeout", "crash"] {
        provider.play([Step::Stall("Half".into())]);
        let mut job = graph::job(way, &[("a", &[]), ("b", &[])]);
        job["task"]["input"]["maxConcurrency"] = 1.into();
        job["task"]["input"]["maxRunMs"] = if way == "timeout" { 1000 } else { 300_000 }.into();
        http.post("/jobs", job);
        match way {
            "timeout" => {}
            "cancel" => {
                provider.wait_for_requests(1);
                assert_eq!(
                    home.json(&["graph", "cancel", way])["graph"]["status"],
                    "needs-review"
                );
            }
            _ => {
                provider.wait_for_requests(1);
                home.kill();
                http = home.start();
            }
        }
        let graph = ended(&home, &http, way);
        assert_eq!(graph["status"], "needs-review");
        assert_eq!(
            each(&graph["nodes"], "status"),
            json!(["needs-review", "cancelled"])
        );
    }
    assert_eq!(http.get("/tasks?status=active").ok()["tasks"], json!([]));
}

#[test]
fn a_node_waits_for_an_answer_and_holds_up_no_other_job() {
    let (home, http, provider) = serving();
    home.json(&["config", "set", "jobs.concurrency", "1"]);
    let rule =
        json!([{"id": "ask", "type": "tool.requires-approval", "values": ["workspace.read"]}]);
    home.json(&["config", "set", "policy.invariants", &rule.to_string()]);
    home.write("a", "read-marker");
    let read = || call("workspace.read", json!({"path": "a"}));
    provider.play([read(), say("Read"), read()]);
    http.post("/jobs", graph::job("first", &[("a", &[])]));
    http.inbox_with(1, "approvals");
    http.post("/jobs", json!({"id": "other", "tool": "text.echo"}));
    home.json(&["job", "wait", "other"]);
    http.approve_next();
    assert_eq!(ended(&home, &http, "first")["status"], "completed");
    assert_mentions(provider.last(), "read-marker");

    http.post("/jobs", graph::job("second", &[("a", &[])]));
    http.inbox_with(1, "approvals");
    home.json(&["job", "cancel", "second"]);
    assert_eq!(
        ended(&home, &http, "second")["nodes"][0]["status"],
        "cancelled"
    );
    assert_eq!(http.get("/approvals").ok(), json!([]));
}
