//! Runemark, and the routing that it feeds.

use odinn_tests::{
    Home,
    provider::{Provider, say},
    wait_for,
};
use serde_json::{Value, json};

use crate::{assert_mentions, each};

fn contract(id: &str, run_id: &Value, assertions: Value) -> Value {
    let numbered =
        assertions
            .as_array()
            .unwrap()
            .iter()
            .cloned()
            .zip(0..)
            .map(|(mut assertion, number)| {
                assertion["id"] = format!("a{number}").into();
                assertion
            });
    json!({"schemaVersion": 1, "id": id, "runId": run_id, "assertions": Value::from_iter(numbered)})
}

#[test]
fn each_type_of_assertion_passes_and_fails() {
    let (home, http) = Home::serving();
    let run = http.run("job.healthcheck", json!({})).ok()["id"].take();
    home.git("init -q");
    home.write("out.txt", "Private\r\nwords\r\n");
    let hang = json!(["sh", "-c", "sleep 600 & echo $! > ../child; wait"]);
    home.json(&[
        "config",
        "set",
        "proof.allowedCommands",
        &json!([["env"], ["false"], hang]).to_string(),
    ]);
    let url = format!("http://127.0.0.1:{}/status", http.port);
    let (assertions, expected): (Vec<Value>, Vec<bool>) = [
        (
            json!({
                "type": "file",
                "path": "out.txt",
                "expect": {"exists": true, "content": {"matches": "^priv.*e$", "flags": "im"}},
            }),
            true,
        ),
        (
            json!({
                "type": "file",
                "path": "out.txt",
                "expect": {"exists": true, "content": {"equals": "Private"}},
            }),
            false,
        ),
        (
            json!({"type": "file", "path": "absent", "expect": {"exists": false}}),
            true,
        ),
        (
            json!({"type": "file", "path": ".env", "expect": {"exists": false}}),
            false,
        ),
        (
            json!({"type": "command", "command": ["false"], "expect": {"exitCode": 1}}),
            true,
        ),
        (
            json!({
                "type": "command",
                "command": ["env"],
                "expect": {"stdout": {"contains": "ODINN_STATE_DIR"}},
            }),
            false,
        ),
        (
            json!({"type": "command", "command": ["touch", "ran"]}),
            false,
        ),
        (
            json!({"type": "command", "command": hang, "timeoutMs": 1000}),
            false,
        ),
        (
            json!({
                "type": "http",
                "url": url,
                "expect": {"status": 401, "body": {"contains": "credentials"}},
            }),
            true,
        ),
        (
            json!({"type": "http", "url": url, "method": "HEAD", "expect": {"status": 200}}),
            false,
        ),
        (json!({"type": "git", "expect": {"clean": false}}), true),
        (json!({"type": "git", "expect": {"clean": true}}), false),
    ]
    .into_iter()
    .unzip();
    let all = contract("all", &run, assertions.into());
    assert_eq!(
        each(&http.post("/proof", all.clone())["assertions"], "passed"),
        json!(expected)
    );
    assert!(!home.workspace.join("ran").exists());
    assert!(!home.state_holds("words\\r"));
    let child = std::fs::read_to_string(home.root.join("child")).unwrap();
    let state = || {
        home.command("ps")
            .args(["-o", "stat=", "-p", child.trim()])
            .output()
            .unwrap()
            .stdout
    };
    wait_for("the command's child to end", || {
        matches!(state().first(), None | Some(b'Z')).then_some(())
    });

    let id = run.as_str().unwrap();
    assert_eq!(home.json(&["run", "show", id])["status"], "failed");
    assert_eq!(
        each(
            &http.get(&format!("/proof/{id}")).ok()["assertions"],
            "passed"
        ),
        json!(expected)
    );
    assert_eq!(
        http.get(&format!("/runtime/runs/{id}/verify")).ok()["valid"],
        true
    );
    http.send("POST /proof", all.clone()).refused(409);
    http.get("/proof/absent").refused(404);

    let schedule = http.post(
        "/cron",
        json!({"schedule": "@yearly", "tool": "proof.run", "input": {"contract": all}}),
    );
    let by_schedule = http.send(
        &format!("POST /cron/{}/run", schedule["job"]["id"].as_str().unwrap()),
        json!({}),
    );
    assert_mentions(by_schedule.refused(400), "only the operator");
}

#[test]
fn a_check_outlasts_no_command_trusts_no_cut_text_and_heeds_policy() {
    let (home, http) = Home::serving();
    let run = http.run("job.healthcheck", json!({})).ok()["id"].take();
    let leaves_a_child = json!(["sh", "-c", "sleep 600 & echo done"]);
    home.json(&[
        "config",
        "set",
        "proof.allowedCommands",
        &json!([leaves_a_child]).to_string(),
    ]);
    home.json(&["config", "capability", "revoke", "network.access"]);
    home.write("long", "a".repeat(8 << 20));
    let assertions = json!([
        {"type": "command", "command": leaves_a_child, "expect": {"stdout": {"contains": "done"}}},
        {"type": "file", "path": "long", "expect": {"exists": true, "content": {"matches": "^a+$"}}},
        {"type": "http", "url": format!("http://127.0.0.1:{}/status", http.port), "expect": {"status": 401}},
    ]);
    let messages = each(
        &http.post("/proof", contract("c", &run, assertions))["assertions"],
        "message",
    );
    for (place, expected) in ["it holds", "content is over", "network.access"]
        .into_iter()
        .enumerate()
    {
        assert_mentions(&messages[place], expected);
    }
}

#[test]
fn an_error_in_a_file_names_the_file_the_line_and_the_field() {
    let home = Home::default();
    for (assertion, cause) in [
        (
            r#""type": "file", "path": "../x", "expect": {"exists": true}"#,
            "assertions[0].path",
        ),
        (
            r#""type": "http", "url": "http://example.invalid/", "expect": {"status": 200}"#,
            "assertions[0].url",
        ),
        (
            r#""type": "git", "expect": {"clean": true, "tidy": true}"#,
            "assertions[0].expect.tidy",
        ),
        (
            r#""type": "command", "command": ["a"], "expect": {"stdout": {"matches": "(a)\\1"}}"#,
            "assertions[0].expect.stdout",
        ),
    ] {
        let text = format!(
            "\u{feff}{{ // Mine\r\n\"schemaVersion\": 1, \"id\": \"c\", \"runId\": \"r\",\r\n\"assertions\": [{{\"id\": \"a\", {assertion}}}]}}"
        );
        home.write("c.json", text);
        assert_mentions(
            home.fails(&["proof", "contract", "validate", "c.json"]),
            &format!("c.json, line 3: invalid `{cause}`"),
        );
    }
    home.write("p.json", "{\"version\": 1, \"invariants\": [\n{\"id\": \"a\", \"type\": \"tool.requires-approval\", \"values\": []}]}");
    assert_mentions(
        home.fails(&["policy", "validate", "p.json"]),
        "p.json, line 2: invalid `invariants[0].values`",
    );
}

#[test]
fn verdicts_steer_auto_which_keeps_a_local_conversation_local() {
    let (home, http, provider) = Provider::serving();
    provider.always(say("Done"));
    // It is never reached: it lacks its key, which is how a choice of it shows.
    let far = [
        "--base-url",
        "https://far.invalid/v1",
        "--model",
        "big",
        "--api-key-env",
        "FAR_API_KEY",
    ];
    home.json(&[&["config", "provider", "add", "far"][..], &far].concat());
    home.json(&["config", "model", "default", "auto"]);
    assert_mentions(
        http.send("POST /routing/choose", json!({})).refused(400),
        "MODEL_ROUTING_UNAVAILABLE",
    );

    let session = http.post("/sessions", json!({}))["id"].take();
    let ask = |model: &str| {
        http.run(
            "agent.run",
            json!({"prompt": "Hi", "model": model, "sessionId": session, "converse": true}),
        )
    };
    let run = ask("").ok()["id"].take();
    let local = |field: &str| http.get("/routing/stats").ok()[0][field].take();
    assert_eq!([local("verified"), local("partiallyVerified")], [0.0, 1.0]);
    http.post(
        "/proof",
        contract(
            "c",
            &run,
            json!([{"type": "file", "path": "a", "expect": {"exists": false}}]),
        ),
    );
    assert_eq!([local("verified"), local("partiallyVerified")], [1.0, 0.0]);

    for _ in 0..9 {
        http.post(
            "/routing/observe",
            json!({"runId": run, "providerId": "far", "modelId": "big", "verified": true}),
        );
    }
    assert_mentions(
        http.run("agent.run", json!({"prompt": "A new conversation"}))
            .refused(400),
        "FAR_API_KEY",
    );
    assert_eq!(ask("auto").ok()["output"]["provider"], "local");
    home.json(&["config", "set", "routing.allowRemote", "true"]);
    assert_mentions(ask("auto").refused(400), "FAR_API_KEY");
    assert_eq!(ask("local:small").ok()["output"]["provider"], "local");
}
