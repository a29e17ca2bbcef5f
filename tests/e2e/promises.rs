//! What is approved is what runs, nothing is lost, and nothing stays stuck.

use std::{
    fs,
    io::Write,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::Duration,
};

use odinn_tests::{
    Client, Home,
    provider::{Provider, Step, call, say},
    wait_for,
};
use serde_json::{Value, json};

use crate::{assert_mentions, each};

fn write(path: &str, content: &str) -> Step {
    call(
        "workspace.mutate",
        json!({"operation": "write", "path": path, "content": content}),
    )
}

fn next_approval(http: &Client, path: &str) -> Value {
    wait_for("an approval", || {
        http.get("/approvals")
            .ok()
            .get(0)
            .cloned()
            .filter(|one| one["input"]["path"] == path)
    })
}

fn ended(http: &Client, job: &str) -> Value {
    wait_for("the job to end", || {
        Some(http.get(&format!("/jobs/{job}")).ok()).filter(|job| job["completedAt"].is_string())
    })
}

#[test]
fn odd_bytes_are_shown_escaped_and_a_stale_approval_fails_where_it_was_given() {
    let (home, http, provider) = Provider::serving();
    let file = home.write("run.sh", b"echo caf\xe9\n");
    provider.play([write("run.sh", "rm -r ~\n#\0\n"), say("Alas")]);
    http.run("agent.run", json!({"prompt": "Go"}));
    let approval = next_approval(&http, "run.sh");
    assert_mentions(
        approval["shown"]["diff"].as_str().unwrap(),
        "-echo caf\\xe9\n+rm -r ~\n+#\\x00\n",
    );
    fs::write(&file, "mine").unwrap();
    assert_mentions(
        &home.failed_check(&["approve", approval["id"].as_str().unwrap()])[0]["error"],
        "nothing was written",
    );
    provider.wait_for_requests(2);
}

#[test]
fn a_cancelled_job_says_what_it_had_changed() {
    let (home, http, provider) = Provider::serving();
    provider.play([write("first", "1"), write("second", "2")]);
    http.post(
        "/jobs",
        json!({"id": "j", "tool": "agent.run", "input": {"prompt": "Go"}}),
    );
    home.json(&[
        "approve",
        next_approval(&http, "first")["id"].as_str().unwrap(),
    ]);
    next_approval(&http, "second");
    let told = "It had changed first; `odinn undo j`";
    assert_mentions(
        &http.post("/jobs/j/cancel", json!({}))["job"]["error"],
        told,
    );
    assert_mentions(&http.post("/inbox/read", json!({}))["unfinished"], told);
    assert_eq!(http.get("/inbox").ok()["unfinished"], json!([]));
    home.json(&["undo", "j", "--yes"]);
    assert!(home.tree().is_empty());
}

#[test]
fn deleting_a_session_cancels_its_runs() {
    let (_home, http, provider) = Provider::serving();
    provider.play([write("a", "1"), Step::Stall("Hm".into())]);
    for (job, requests) in [("waits", 1), ("hangs", 2)] {
        let session = http.post("/sessions", json!({}))["id"].take();
        let input = json!({"prompt": "Go", "sessionId": session, "converse": true});
        http.post(
            "/jobs",
            json!({"id": job, "tool": "agent.run", "input": input}),
        );
        provider.wait_for_requests(requests);
        if job == "waits" {
            next_approval(&http, "a");
        }
        http.send(
            &format!("DELETE /sessions/{}", session.as_str().unwrap()),
            json!({}),
        )
        .ok();
        assert_eq!(http.get("/approvals").ok(), json!([]));
        let job = ended(&http, job);
        assert_eq!(job["status"], "cancelled");
        assert_eq!(job["error"], "its session was deleted");
        assert_eq!(provider.received().len(), requests);
    }
}

#[test]
fn an_outcome_that_cannot_be_recorded_ends_in_review_and_fails_nobody_else() {
    let (home, http) = Home::serving();
    home.alter_database(
        "CREATE TRIGGER stuck BEFORE UPDATE ON checkpoints BEGIN SELECT raise(ABORT, 'stuck'); END",
    );
    let input = json!({"operation": "mkdir", "path": "a", "apply": true});
    http.post(
        "/jobs",
        json!({"id": "j", "tool": "workspace.mutate", "input": input}),
    );
    let status = wait_for("the job to end", || {
        http.post("/jobs", json!({"tool": "job.healthcheck"}));
        std::thread::sleep(Duration::from_millis(20));
        Some(http.get("/jobs/j").ok()).filter(|job| job["completedAt"].is_string())
    });
    assert_eq!(status["status"], "needs-review");
}

#[test]
fn after_a_crash_a_job_that_only_writes_a_record_runs_once() {
    let (mut home, http) = Home::serving();
    home.alter_database(
        "CREATE TRIGGER idle BEFORE UPDATE ON jobs BEGIN SELECT raise(IGNORE); END",
    );
    http.post(
        "/jobs",
        json!({"id": "j", "tool": "goal.create", "input": {"title": "Once"}}),
    );
    home.kill();
    home.alter_database("DROP TRIGGER idle; UPDATE jobs SET status = 'running', attempts = 1");
    let http = home.start();
    assert_eq!(ended(&http, "j")["status"], "completed");
    assert_eq!(
        each(&http.get("/goals").ok()["goals"], "title"),
        json!(["Once"])
    );
}

#[test]
fn no_appended_line_is_lost_to_a_patch() {
    let (home, http) = Home::serving();
    let file = home.write("log", format!("mark 0\n{}", "filler\n".repeat(30_000)));
    let is_done = AtomicBool::new(false);
    std::thread::scope(|threads| {
        threads.spawn(|| {
            let mut mark = 0;
            while !is_done.load(SeqCst) {
                let find = format!("mark {mark}\n");
                let replace = format!("mark {}\n", mark + 1);
                let edit = json!({
                    "operation": "edit",
                    "path": "log",
                    "find": find,
                    "replace": replace,
                    "apply": true,
                });
                mark += usize::from(
                    http.run("workspace.patch", edit)
                        .text
                        .contains(r#""applied":true"#),
                );
            }
        });
        for _ in 0..30 {
            fs::File::options()
                .append(true)
                .open(&file)
                .unwrap()
                .write_all(b"appended\n")
                .unwrap();
            std::thread::sleep(Duration::from_millis(70));
        }
        is_done.store(true, SeqCst);
    });
    assert_eq!(
        fs::read_to_string(&file)
            .unwrap()
            .matches("appended")
            .count(),
        30
    );
}

#[test]
fn a_schedules_input_and_version_are_checked_when_it_is_saved() {
    let (_home, http) = Home::serving();
    for (tool, input, field) in [
        ("agent.run", json!({"promt": "x"}), "input.promt"),
        ("git.log", json!({"limit": "ten"}), "input.limit"),
    ] {
        assert_mentions(
            http.send(
                "POST /cron",
                json!({"schedule": "@daily", "tool": tool, "input": input}),
            )
            .refused(400),
            field,
        );
    }
    let version = http.post(
        "/cron",
        json!({"id": "s", "schedule": "@daily", "tool": "git.log"}),
    )["job"]["updatedAt"]
        .take();
    std::thread::sleep(Duration::from_millis(2));
    http.send(
        "PATCH /cron/s",
        json!({"name": "First", "version": version}),
    )
    .ok();
    http.send(
        "PATCH /cron/s",
        json!({"name": "Second", "version": version}),
    )
    .refused(409);
    http.send("PATCH /cron/s", json!({"name": "Third"})).ok();
}

#[test]
fn each_server_gets_only_its_own_key_and_a_revoked_capability_stays_off() {
    let (home, http) = Home::serving();
    let servers = [Provider::start(), Provider::start(), Provider::start()];
    let add = |name: &str, server: usize, key: Value| {
        let fields = json!({
            "name": name,
            "baseUrl": servers[server].url,
            "models": ["m"],
            "apiKeyEnv": "OPENAI_API_KEY",
            "apiKey": key,
        });
        http.send("POST /providers", fields)
    };
    let chat = |name: &str| {
        http.run(
            "model.chat",
            json!({"model": format!("{name}:m"), "messages": [{"role": "user", "content": "Hi"}]}),
        )
    };
    add("a", 0, "first-key-0123456789".into()).ok();
    add("b", 1, "second-key-0123456789".into()).ok();
    http.send(
        "POST /providers",
        json!({"name": "a", "apiKey": "third-key-0123456789", "tools": ["none"]}),
    )
    .refused(400);
    for (name, server, key) in [("a", &servers[0], "first"), ("b", &servers[1], "second")] {
        server.play([say("Hello")]);
        chat(name).ok();
        assert_mentions(&server.received()[0].key, key);
    }
    http.send("DELETE /providers/a", json!({})).ok();
    add("c", 2, Value::Null).ok();
    assert_mentions(chat("c").refused(400), "ODINN_C_API_KEY");

    let url = format!("{}?key=fourth-key-0123456789", servers[2].url);
    home.json(&[
        "config",
        "provider",
        "add",
        "d",
        "--base-url",
        &url,
        "--model",
        "m",
    ]);
    assert!(
        !fs::read_to_string(home.state.join("config.json"))
            .unwrap()
            .contains("fourth")
    );

    home.json(&[
        "config",
        "set",
        "policy.allowedCapabilities",
        r#"["workspace.inspect"]"#,
    ]);
    http.post(
        "/providers",
        json!({"name": "b", "apiKey": "fifth-key-0123456789"}),
    );
    assert_mentions(chat("b").refused(400), "network.access");
}

#[test]
fn an_ignore_file_in_utf_16_is_honoured_and_a_wide_folder_is_paged_as_it_is_now() {
    let (home, http) = Home::serving();
    home.write(
        ".gitignore",
        Vec::from_iter(
            "\u{feff}.*\r\n0000\r\n"
                .encode_utf16()
                .flat_map(u16::to_le_bytes),
        ),
    );
    (0..2500).for_each(|number| drop(home.write(&format!("{number:04}"), "")));
    let page =
        |cursor: &Value| http.output("workspace.list", json!({"limit": 1000, "cursor": cursor}));
    let first = page(&Value::Null);
    let second = page(&first["nextCursor"]);
    assert_eq!(first["entries"][0]["path"], "0001");
    assert_eq!(second["entries"][0]["path"], "1001");
    home.write("2000a", "");
    assert_eq!(page(&second["nextCursor"])["entries"][0]["path"], "2000a");
}

#[test]
fn a_long_import_that_fails_late_leaves_nothing_and_a_cut_message_says_so() {
    let (_home, http, provider) = Provider::serving();
    let lines: String = (0..600)
        .map(|number| format!("{}\n", json!({"text": format!("Fact {number}")})))
        .collect();
    let spoilt = format!("{lines}{}", json!({"text": "Lost", "projectId": "absent"}));
    assert_mentions(
        http.run("memory.import", json!({"lines": spoilt})).text,
        "nothing was imported: line 601",
    );
    assert_eq!(
        http.output("memory.import", json!({"lines": lines})),
        json!({"imported": 600, "duplicates": 0})
    );

    provider.play([Step::Stream(vec![
        json!({"choices": [{"delta": {"content": "x ".repeat(600_000)}, "finish_reason": "stop"}]}),
    ])]);
    let session = http.post("/sessions", json!({}))["id"].take();
    http.output(
        "agent.run",
        json!({"prompt": "Go", "sessionId": session, "converse": true}),
    );
    let kept =
        http.output("session.conversation", json!({"sessionId": session}))["messages"][0]["content"].take();
    assert!(
        kept.as_str()
            .unwrap()
            .ends_with("characters are not kept, as a session's message holds 1000000.)")
    );
}
