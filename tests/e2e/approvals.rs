use odinn_tests::{Client, Home, wait_for};
use serde_json::{Value, json};

use crate::{assert_mentions, each};

fn asking_for(tools: Value) -> (Home, Client) {
    let (home, http) = Home::serving();
    let rule = json!([{"id": "ask", "type": "tool.requires-approval", "values": tools}]);
    home.json(&["config", "set", "policy.invariants", &rule.to_string()]);
    (home, http)
}

fn approval_id(reply: &Value) -> &str {
    reply["pendingApproval"]["id"].as_str().unwrap()
}

#[test]
fn an_approval_is_sealed_outlasts_a_kill_and_works_once() {
    let (mut home, http) = asking_for(json!(["memory.remember"]));
    let call = json!({"id": "r", "tool": "memory.remember", "input": {"text": "quince"}});
    let asked = http.send("POST /run", call.clone());
    assert_eq!(asked.status, 202);
    home.kill();
    assert!(!home.state_holds("quince"));

    let http = home.start();
    let approve = format!("POST /approvals/{}/approve", approval_id(&asked.ok()));
    assert_eq!(http.get("/approvals").ok()[0]["input"], call["input"]);
    assert_eq!(
        http.get("/status").ok()["pendingApprovals"][0]["runId"],
        "r"
    );
    http.send("POST /run", call.clone()).refused(409);
    let mut statuses = std::thread::scope(|threads| {
        [(); 4]
            .map(|()| threads.spawn(|| http.send(&approve, json!({})).status))
            .map(|thread| thread.join().unwrap())
    });
    statuses.sort_unstable();
    assert!(statuses[0] == 200, "{statuses:?}");
    assert!(
        statuses[1..]
            .iter()
            .all(|status| [404, 409].contains(status)),
        "{statuses:?}"
    );
    assert_eq!(http.send("POST /run", call).ok()["replayed"], true);
    assert_mentions(
        each(&http.get("/runs/r").ok()["events"], "type"),
        r#""task.policy","execution.readmitted""#,
    );
}

#[test]
fn many_are_listed_and_answered_together() {
    let (home, http) = asking_for(json!(["text.echo"]));
    for n in 0..10 {
        http.post(
            "/jobs",
            json!({"id": format!("j{n}"), "tool": "text.echo", "input": {"text": n.to_string()}}),
        );
    }
    let waiting = wait_for("ten approvals", || {
        Some(home.json(&["approvals"])).filter(|all| all[9].is_object())
    });
    let ids: Vec<&str> = waiting
        .as_array()
        .unwrap()
        .iter()
        .map(|one| one["id"].as_str().unwrap())
        .collect();
    home.fails(&["approve", ids[0], "approval_absent"]);

    let approved = home.json(&[&["approve"], &ids[..7]].concat());
    assert_eq!(
        each(&each(&approved, "result"), "output"),
        each(&approved, "input")
    );
    home.json(&[&["deny"], &ids[7..9]].concat());
    let job_of = |index: usize| waiting[index]["runId"].as_str().unwrap();
    home.json(&["job", "cancel", job_of(9)]);
    for (index, job, run) in [
        (0, "completed", "completed"),
        (7, "cancelled", "denied"),
        (9, "cancelled", "cancelled"),
    ] {
        let task = home.json(&["tasks", job_of(index)]);
        assert_eq!([&task["job"]["status"], &task["run"]["status"]], [job, run]);
    }
    assert_eq!(home.json(&["approvals"]), json!([]));
}

#[test]
fn an_approved_call_still_answers_to_todays_policy() {
    let (home, _) = asking_for(json!(["text.echo"]));
    let asked = home.json(&["run", "--tool", "text.echo"]);
    home.json(&["config", "set", "policy.deniedTools", r#"["text.echo"]"#]);
    assert_mentions(
        &home.failed_check(&["approve", approval_id(&asked)])[0]["error"],
        "deniedTools",
    );
    assert_eq!(home.json(&["runs"])[0]["status"], "denied");
}

#[test]
fn a_plan_goes_on_when_it_is_sent_again_after_the_approval() {
    let (home, http) = asking_for(json!(["session.create"]));
    let plan = json!({
        "id": "p",
        "steps": [{"tool": "text.echo"}, {"tool": "session.create"}, {"tool": "text.echo"}],
    });
    let asked = http.post("/plan", plan.clone());
    http.send("POST /plan", plan.clone()).refused(409);
    home.json(&["approve", approval_id(&asked)]);
    assert_eq!(
        each(
            &each(&http.post("/plan", plan)["steps"], "result"),
            "replayed"
        ),
        json!([true, true, null])
    );
    assert_eq!(http.get("/runs/p").ok()["status"], "completed");
}

#[test]
fn a_grant_covers_one_tool_in_one_place_for_a_while() {
    let (home, http) = asking_for(json!(["workspace.read", "workspace.stat", "text.echo"]));
    for path in ["docs/a", "docs-old/a"] {
        home.write(path, "");
    }
    let grant = home.json(&[
        "grant",
        "add",
        "--tool",
        "workspace.read",
        "--path",
        "docs",
        "--expires-in",
        "2d",
    ])["grant"]
        .take();
    home.json(&[
        "grant",
        "add",
        "--tool",
        "workspace.stat",
        "--workspace",
        "docs",
    ]);
    assert_mentions(
        home.fails(&["grant", "add", "--tool", "text.echo", "--path", "docs"]),
        "takes no path",
    );
    assert_mentions(
        home.fails(&[
            "grant",
            "add",
            "--tool",
            "text.echo",
            "--expires-in",
            "soon",
        ]),
        "90m",
    );
    let status = |tool, path| http.run(tool, json!({"path": path})).status;
    assert_eq!(status("workspace.read", "docs/a"), 200);
    assert_eq!(status("workspace.read", "docs/../docs-old/a"), 400);
    for (tool, path) in [
        ("workspace.read", "docs-old/a"),
        ("workspace.stat", "docs/a"),
        ("text.echo", "docs/a"),
    ] {
        assert_eq!(status(tool, path), 202, "{tool} {path}");
    }
    assert_eq!(
        each(
            &each(&home.json(&["audit", "--type", "grant.used"]), "data"),
            "grantId"
        ),
        json!([grant["id"]])
    );

    home.json(&["grant", "revoke", grant["id"].as_str().unwrap()]);
    assert_eq!(status("workspace.read", "docs/a"), 202);
    home.alter_database("UPDATE grants SET expires_at = 1");
    assert_eq!(home.json(&["grant", "list"]), json!([]));
}
