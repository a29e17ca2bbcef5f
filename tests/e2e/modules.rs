//! The plugin modules.

use std::fs;

use odinn_tests::{Client, Home};
use serde_json::{Value, json};

use crate::{assert_mentions, each};

fn with(feature: &str, route: &str) -> (Home, Client) {
    let (home, http) = Home::serving();
    http.send(route, json!({})).refused(403);
    assert_mentions(
        home.fails(&["experimental", "enable", feature]),
        "--confirm-impact",
    );
    home.json(&[
        "config",
        "experimental",
        "enable",
        feature,
        "--confirm-impact",
    ]);
    assert_eq!(
        home.json(&["experimental", "status", feature])["features"][0]["enabled"],
        true
    );
    (home, http)
}

#[test]
fn a_token_is_counted_once_and_only_after_approval() {
    let (home, http) = with("capabilities", "POST /capabilities/issue");
    let issue = |run: &str, lasts: u32| {
        http.post(
            "/capabilities/issue",
            json!({"runId": run, "stepId": "s", "toolName": "text.echo", "expiresInMs": lasts}),
        )
    };
    let echo = |run: &str, issued: &Value| {
        http.send(
            "POST /run",
            json!({"id": run, "tool": "text.echo", "input": {"capabilityToken": issued["token"]}}),
        )
    };
    let status = |run: &str| http.get(&format!("/capabilities/{run}")).ok()[0]["status"].take();
    let brief = issue("late", 1);
    assert_mentions(
        echo("none", &json!({"token": "e30.AAAA"})).refused(400),
        "CAPABILITY_DENIED",
    );
    assert_mentions(echo("late", &brief).refused(400), "CAPABILITY_EXPIRED");
    http.post("/sessions", json!({}));

    let raced = json!({
        "token": issue("raced", 600_000)["token"],
        "runId": "raced",
        "toolName": "text.echo",
    });
    let won = std::thread::scope(|threads| {
        let racers: Vec<_> = (0..8)
            .map(|_| threads.spawn(|| http.send("POST /capabilities/use", raced.clone()).status))
            .collect();
        racers
            .into_iter()
            .filter_map(|racer| racer.join().ok())
            .filter(|&status| status == 200)
            .count()
    });
    assert_eq!(won, 1);

    home.json(&[
        "config",
        "set",
        "policy.invariants",
        r#"[{"id": "ask", "type": "tool.requires-approval", "values": ["text.echo"]}]"#,
    ]);
    let held = issue("held", 600_000);
    let approval = echo("held", &held).ok()["pendingApproval"]["id"].take();
    assert_eq!(status("held"), "active");
    http.post(
        &format!("/approvals/{}/approve", approval.as_str().unwrap()),
        json!({}),
    );
    assert_eq!(status("held"), "consumed");
    assert!(!home.state_holds(held["token"].as_str().unwrap()));

    home.json(&["experimental", "disable", "capabilities"]);
    assert_eq!(
        home.json(&[
            "experimental",
            "capabilities",
            "revoke",
            brief["claims"]["id"].as_str().unwrap()
        ])["status"],
        "revoked"
    );
}

#[test]
fn an_altered_or_oversized_capsule_is_refused_before_anything_runs() {
    let (home, http) = with("capsules", "POST /capsules/export");
    let steps = json!([{"tool": "workspace.mutate", "input": {"operation": "mkdir", "path": "a", "apply": true}},
        {"tool": "workspace.mutate", "input": {"operation": "write", "path": "b", "content": "private", "apply": true}}]);
    http.post("/plan", json!({"id": "plan", "steps": steps}));
    let export = |output: &str| {
        http.send(
            "POST /capsules/export",
            json!({"runId": "plan", "output": output}),
        )
    };
    export("run.odinn").ok();
    export("run.odinn").refused(409);
    export("../run.odinn").refused(400);
    let kept = http.post("/capsules/export", json!({"runId": "plan"}))["path"].take();

    let copied = http.post(
        "/capsules/replay",
        json!({"path": kept, "mode": "tool-mocked"}),
    )["replayRunId"]
        .take();
    assert_mentions(
        http.get(&format!("/runs/{}", copied.as_str().unwrap()))
            .text,
        "task.event_copied",
    );
    fs::create_dir(home.workspace.join("other")).unwrap();
    let replay = |path: &str| {
        http.send(
            "POST /capsules/replay",
            json!({"path": path, "mode": "full", "workspace": "other"}),
        )
    };
    assert_mentions(replay("run.odinn").refused(400), "redacted");
    for (addition, code) in [
        ("'extra', 'x'", "CAPSULE_TAMPERED"),
        ("'run.json', '{}'", "CAPSULE_INVALID"),
        ("'../up', 'x'", "CAPSULE_INVALID"),
        ("'big', bytes(33 << 20)", "CAPSULE_INVALID"),
    ] {
        fs::copy(
            home.workspace.join("run.odinn"),
            home.workspace.join("bad.odinn"),
        )
        .unwrap();
        let script = format!(
            "import zipfile\nwith zipfile.ZipFile('bad.odinn', 'a', 8) as z: z.writestr({addition})"
        );
        assert!(
            home.command("python3")
                .args(["-c", &script])
                .output()
                .unwrap()
                .status
                .success()
        );
        assert_mentions(replay("bad.odinn").refused(400), code);
    }
    assert_eq!(
        fs::read_dir(home.workspace.join("other")).unwrap().count(),
        0
    );
}

#[test]
fn selecting_writes_only_what_the_candidate_changed_and_never_over_later_work() {
    let (home, http) = with("counterfactual", "POST /counterfactual");
    for path in ["old.txt", "other.txt", "target/built", ".env"] {
        home.write(path, "before");
    }
    let task = |input: Value| json!({"tool": "workspace.mutate", "input": input});
    let plan =
        |id: &str, tasks: Value| json!({"id": id, "title": id, "summary": "", "tasks": tasks});
    let moving =
        task(json!({"operation": "move", "from": "old.txt", "to": "new.txt", "apply": true}));
    let plans = [
        plan("move", json!([moving])),
        plan("broken", json!([task(json!({}))])),
    ];
    let source = http.run("job.healthcheck", json!({})).ok()["id"].take();
    let group = http.post(
        "/counterfactual",
        json!({"sourceRunId": source, "sourceStepId": "s", "plans": plans}),
    );
    let copy = fs::read_dir(group["candidates"][0]["workspaceRoot"].as_str().unwrap()).unwrap();
    assert_eq!(copy.count(), 2);

    let act = |action: &str, body: Value| {
        http.send(
            &format!(
                "POST /counterfactual/{}/{action}",
                group["groupId"].as_str().unwrap()
            ),
            body,
        )
    };
    let select = |index: usize| {
        act(
            "select",
            json!({"runId": group["candidates"][index]["runId"], "apply": true}),
        )
    };
    select(0).refused(409);
    assert_eq!(
        each(&act("execute", json!({})).ok()["results"], "status"),
        json!(["completed-unverified", "failed"])
    );
    act("execute", json!({})).refused(409);
    select(1).refused(409);
    home.write("old.txt", "later");
    select(0).refused(409);
    home.write("old.txt", "before");
    home.write("other.txt", "later");
    let before = home.tree();
    assert_eq!(
        each(&select(0).ok()["actions"], "path"),
        json!(["new.txt", "old.txt"])
    );
    assert_eq!(
        fs::read_to_string(home.workspace.join("new.txt")).unwrap(),
        "before"
    );
    home.json(&["undo", "--yes"]);
    assert_eq!(home.tree(), before);
}

#[test]
fn a_tokens_path_binds_every_field_that_names_one() {
    let (_home, http) = with("capabilities", "POST /capabilities/issue");
    let terms = json!({
        "runId": "r",
        "stepId": "s",
        "toolName": "workspace.mutate",
        "resourceConstraints": {"path": "a"},
    });
    let token = http.post("/capabilities/issue", terms)["token"].take();
    let present = |resource: Value| {
        let presented = json!({
            "token": token,
            "runId": "r",
            "toolName": "workspace.mutate",
            "resource": resource,
        });
        http.send("POST /capabilities/use", presented)
    };
    for resource in [
        json!({"path": "a", "from": "b", "to": "c"}),
        json!({"paths": ["a", "b"]}),
        json!({}),
    ] {
        assert_mentions(present(resource).refused(400), "CAPABILITY_SCOPE_MISMATCH");
    }
    present(json!({"path": "a"})).ok();
}

#[test]
fn a_full_replay_over_http_needs_an_empty_folder_that_policy_does_not_protect() {
    let (home, http) = with("capsules", "POST /capsules/export");
    let run = http.run("job.healthcheck", json!({})).ok()["id"].take();
    let capsule = http.post("/capsules/export", json!({"runId": run}))["path"].take();
    home.write("full/a", "a");
    ["empty", "node_modules"]
        .into_iter()
        .for_each(|folder| fs::create_dir(home.workspace.join(folder)).unwrap());
    let replay = |folder: &str| {
        http.send(
            "POST /capsules/replay",
            json!({"path": capsule, "mode": "full", "workspace": folder}),
        )
    };
    let outside = home.root.to_string_lossy();
    for (folder, cause) in [
        ("full", "an empty folder"),
        ("node_modules", "protected"),
        (&outside, "the assigned workspace"),
    ] {
        assert_mentions(replay(folder).refused(400), cause);
    }
    assert_eq!(replay("empty").ok()["executed"], true);
}

#[test]
fn a_capsule_is_not_written_to_a_protected_name_nor_read_through_a_link() {
    let (home, http) = with("capsules", "POST /capsules/export");
    let run = http.run("job.healthcheck", json!({})).ok()["id"].take();
    let hidden = http.send(
        "POST /capsules/export",
        json!({"runId": run, "output": ".hidden.odinn"}),
    );
    assert_mentions(hidden.refused(400), "protected");
    let capsule = http.post("/capsules/export", json!({"runId": run}))["path"].take();
    std::os::unix::fs::symlink(capsule.as_str().unwrap(), home.workspace.join("link.odinn"))
        .unwrap();
    assert_mentions(
        http.send("POST /capsules/verify", json!({"path": "link.odinn"}))
            .refused(400),
        "link",
    );
}

#[test]
fn a_plan_that_could_not_be_kept_apart_is_refused_and_one_that_met_a_conflict_fails() {
    let (home, http) = with("counterfactual", "POST /counterfactual");
    home.write("a", "a");
    let source = http.run("job.healthcheck", json!({})).ok()["id"].take();
    let plan =
        |id: &str, task: &Value| json!({"id": id, "title": id, "summary": "", "tasks": [task]});
    let fork = |plans: Value| {
        http.send(
            "POST /counterfactual",
            json!({"sourceRunId": source, "sourceStepId": "s", "plans": plans}),
        )
    };
    let mkdir = |path: &str| {
        json!({
            "tool": "workspace.mutate",
            "input": {"operation": "mkdir", "path": path, "apply": true},
        })
    };
    assert_mentions(
        fork(json!([plan("a", &mkdir("x")), plan("A", &mkdir("y"))])).refused(400),
        "plans[1].id",
    );
    assert_mentions(
        fork(json!([plan("a", &mkdir("target/x"))])).refused(400),
        "not copied",
    );
    let mut posing = mkdir("x");
    posing["readOnly"] = true.into();
    assert_mentions(fork(json!([plan("a", &posing)])).refused(400), "readOnly");

    let miss =
        json!({"operation": "edit", "path": "a", "find": "absent", "replace": "", "apply": true});
    let group = fork(json!([plan(
        "a",
        &json!({"tool": "workspace.patch", "input": miss})
    )]))
    .ok()["groupId"]
        .take();
    let tried = http.post(
        &format!("/counterfactual/{}/execute", group.as_str().unwrap()),
        json!({}),
    );
    assert_mentions(&tried["results"][0]["error"], "met a conflict");
}
