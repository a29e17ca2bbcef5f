//! Work that a hook or a change to files starts.

use odinn_tests::{
    Client, Home,
    provider::{Provider, Step, call, say},
    wait_for,
};
use serde_json::{Value, json};

use crate::{assert_mentions, text};

fn holder(http: &Client, saved: &Value) -> Client {
    Client::new(http.port).with(
        "authorization",
        &format!("Bearer {}", text(&saved["secret"])),
    )
}

#[test]
fn a_hooks_secret_opens_that_hook_alone_and_within_its_rate() {
    let (home, http) = Home::serving();
    let add = |name| {
        home.json(&[
            "cron",
            "add",
            "--id",
            name,
            "--hook",
            name,
            "--tool",
            "text.echo",
            "--max-per-hour",
            "2",
        ])
    };
    let saved = add("build");
    add("other");
    let caller = holder(&http, &saved);
    assert!(!home.state_holds(text(&saved["secret"])));
    assert!(!http.get("/cron").text.contains("secret"));
    assert_eq!(http.get("/cron").ok()["nextWake"], Value::Null);
    http.send("POST /cron", json!({"hook": "build", "tool": "text.echo"}))
        .refused(409);

    for route in [
        "POST /hooks/other",
        "POST /hooks/none",
        "GET /hooks/build",
        "GET /cron",
        "POST /run",
    ] {
        caller.try_send(route, "").unwrap().refused(401);
    }
    http.try_send("POST /hooks/build", "").unwrap().refused(401);
    assert_mentions(
        caller
            .send("POST /hooks/build", "x".repeat(300_000).into())
            .refused(413),
        "256 KiB",
    );

    let keyed = caller.with("idempotency-key", "delivery-1");
    let statuses = [&keyed, &keyed, &caller, &caller]
        .map(|client| client.send("POST /hooks/build", json!({})).status);
    assert_eq!(statuses, [202, 200, 202, 429]);

    let renewed = holder(
        &http,
        &home.json(&[
            "cron",
            "edit",
            "build",
            "--new-secret",
            "--enabled",
            "false",
        ]),
    );
    caller.send("POST /hooks/build", json!({})).refused(401);
    assert_mentions(
        renewed.send("POST /hooks/build", json!({})).refused(409),
        "paused",
    );
}

#[test]
fn what_a_hook_brings_reaches_the_model_as_untrusted() {
    let (home, http, provider) = Provider::serving();
    home.json(&["grant", "add", "--tool", "workspace.mutate"]);
    let saved = http.post("/cron", json!({"hook": "ci", "prompt": "Note it"}));
    provider.play([call(
        "workspace.mutate",
        json!({"operation": "write", "path": "a", "content": "a"}),
    )]);
    holder(&http, &saved)
        .try_send("POST /hooks/ci", &b"build-marker \xff"[..])
        .unwrap()
        .ok();
    assert_eq!(http.inbox_with(1, "approvals")[0]["grantable"], false);
    assert_mentions(provider.last(), "build-marker");
    assert!(!http.get("/audit").text.contains("build-marker"));
}

/// A watch is set up just after its schedule is saved, so a file is touched until it is heard.
fn touch_until_heard(home: &Home, path: &str, is_heard: impl Fn() -> bool) {
    while !is_heard() {
        home.write(path, "x");
        (0..60).any(|_| {
            std::thread::sleep(std::time::Duration::from_millis(50));
            is_heard()
        });
    }
}

#[test]
fn a_burst_is_one_run_and_what_changes_meanwhile_waits_for_the_next() {
    let (home, http, provider) = Provider::serving();
    home.write(".gitignore", "*.tmp\ncache/\n");
    home.write("in/cache/old", "");
    assert_mentions(
        home.fails(&["cron", "add", "--watch", "..", "--prompt", "x"]),
        "outside",
    );
    assert_mentions(
        home.fails(&["cron", "add", "--watch", "none", "--prompt", "x"]),
        "no folder",
    );
    provider.play([Step::Stall(String::new()), say("Filed")]);
    home.json(&[
        "cron",
        "add",
        "--id",
        "w",
        "--watch",
        "in",
        "--prompt",
        "File them",
    ]);
    touch_until_heard(&home, "in/first", || !provider.received().is_empty());

    for path in [
        "in/a.txt",
        "in/b.txt",
        "in/c.tmp",
        "in/cache/new",
        "in/.env",
        "elsewhere",
    ] {
        home.write(path, "x");
    }
    let job = http.get("/cron").ok()["jobs"][0]["activeJob"]["id"].take();
    home.json(&["job", "cancel", text(&job)]);
    provider.wait_for_requests(2);
    let asked = provider.last()["messages"][1].to_string();
    assert_mentions(&asked, "in/a.txt\\nin/b.txt");
    for unheard in ["c.tmp", "cache", ".env", "elsewhere"] {
        assert!(!asked.contains(unheard), "{asked}");
    }
}

#[test]
fn a_watch_outlasts_a_restart_and_is_paused_when_its_folder_goes() {
    let (mut home, http) = Home::serving();
    home.write("in/old", "");
    http.post("/cron", json!({"watch": "in", "tool": "text.echo"}));
    home.kill();
    let http = home.start();
    touch_until_heard(&home, "in/new", || {
        http.get("/cron").ok()["jobs"][0]["lastStatus"] == "ok"
    });
    std::fs::rename(home.workspace.join("in"), home.workspace.join("out")).unwrap();
    let notice = wait_for("the pause", || {
        http.get("/notices").ok()["notices"].get(0).cloned()
    });
    assert_mentions(&notice["text"], "the folder cannot be watched");
}
