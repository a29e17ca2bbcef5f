//! What earlier versions stored opens whole. `tests/fixtures/make` made the archives.

use std::{fs, path::Path, process::Stdio, time::Instant};

use odinn_tests::{
    Home, program,
    provider::{Provider, Service, say},
    wait_for,
};
use serde_json::json;

use crate::{assert_mentions, each};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures");

/// A user with the archive's `state` and `backup`.
fn unpacked(archive: &Path) -> Home {
    let home = Home::default();
    assert!(
        home.command("tar")
            .arg("-xzf")
            .arg(archive)
            .arg("-C")
            .arg(&home.root)
            .status()
            .unwrap()
            .success()
    );
    home
}

fn assert_whole(home: &Home) {
    assert_eq!(
        home.json(&["audit", "verify"])["retiredKeyIds"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert_eq!(home.json(&["config", "get", "jobs.concurrency"]), 2);
    assert_eq!(
        each(&home.json(&["projects"])["projects"], "name"),
        json!(["Workspace", "Garden"])
    );
    assert_eq!(
        home.json(&["session", "search", "--query", "october"])["messages"][0]["sessionTitle"],
        "Tulips"
    );
    assert_eq!(
        home.json(&["goals"])["goals"][0]["title"],
        "A spring border"
    );
    assert_eq!(
        home.json(&["memory", "recall", "--query", "soil"])["memories"][0]["text"],
        "The soil is clay"
    );
    assert_eq!(
        home.json(&["cron", "run", "yearly"])["result"]["output"]["text"],
        "sealed"
    );
    assert_eq!(home.json(&["job", "show", "echo"])["status"], "completed");
    let changes = home.json(&["tasks", "--query", "workspace.mutate"]);
    // From format 21 on, a second change was made in a draft.
    let drafts = home.json(&["draft", "list"])["drafts"]
        .as_array()
        .unwrap()
        .len();
    assert_eq!(changes["summary"]["completed"], 1 + drafts);
}

#[test]
fn every_stored_state_and_backup_opens_whole() {
    let archives = fs::read_dir(FIXTURES)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let archives: Vec<_> = archives.filter(|path| path.extension().is_some()).collect();
    assert!(!archives.is_empty());
    for archive in archives {
        let home = unpacked(&archive);
        let elsewhere = Home::default();
        assert_whole(&home);
        elsewhere.json(&[
            "restore",
            "--confirm",
            "--input",
            home.root.join("backup").to_str().unwrap(),
        ]);
        assert_whole(&elsewhere);
    }
}

#[test]
fn all_that_is_new_in_format_21_is_in_its_state_and_in_its_backup() {
    let original = unpacked(&Path::new(FIXTURES).join("format-21.tar.gz"));
    let restored = Home::default();
    let backup = original.root.join("backup");
    restored.json(&["restore", "--confirm", "--input", backup.to_str().unwrap()]);
    let rain = |home: &Home| {
        let mut listed = home.json(&["cron", "list"]);
        let mut all = listed["jobs"].as_array_mut().unwrap().iter_mut();
        all.find(|schedule| schedule["id"] == "rain")
            .unwrap()
            .take()
    };
    assert_eq!(rain(&original)["enabled"], true);
    assert_eq!(rain(&restored)["enabled"], false);
    for home in [original, restored] {
        for (command, kept) in [
            ("memory profile", "I cannot kneel"),
            ("cron list", "Lift the fleece"),
            ("cron list", "Should I water?"),
            ("config folder list", "notes"),
            ("config calendar list", "sowing.ics"),
            ("config notify list", "shed"),
            ("skill list", "How to prune"),
            ("mcp list", "order"),
        ] {
            assert_mentions(home.text(&Vec::from_iter(command.split(' '))), kept);
        }
        let draft = home.json(&["draft", "list"])["drafts"][0]["id"].take();
        let diff = home.text(&["draft", "show", draft.as_str().unwrap(), "--diff"]);
        assert_mentions(diff, "+gravel");
        let guide = fs::read_to_string(home.state.join("AGENTS.md")).unwrap();
        assert_eq!(guide, "Use Latin names.\n");
    }
}

#[test]
fn an_older_state_is_backed_up_and_migrated_and_a_newer_one_left_alone() {
    let home = unpacked(&Path::new(FIXTURES).join("format-7.tar.gz"));
    assert_eq!(
        home.json(&["state", "migrate", "--dry-run"])["steps"][0]["from"],
        7
    );
    assert_eq!(home.json(&["state", "status"])["pendingMigration"], true);
    assert_whole(&home);
    let status = home.json(&["state", "status"]);
    assert_eq!(status["pendingMigration"], false);
    assert_eq!(
        status["lastMigration"]["backup"],
        status["backups"]["latest"]
    );
    home.json(&[
        "restore",
        "--confirm",
        "--input",
        status["backups"]["latest"].as_str().unwrap(),
    ]);
    assert_whole(&home);

    home.json(&["stop"]);
    home.alter_database("UPDATE _sqlx_migrations SET version = 999 WHERE version = 1");
    let before = fs::read(home.state.join("odinn.db")).unwrap();
    assert_mentions(home.fails(&["status"]), "newer version");
    assert!(fs::read(home.state.join("odinn.db")).unwrap() == before);
}

#[test]
fn a_kill_during_a_migration_loses_nothing() {
    let older = || unpacked(&Path::new(FIXTURES).join("format-7.tar.gz"));
    // A whole start gives the scale of this machine.
    let began = Instant::now();
    older().start();
    let whole = began.elapsed();
    let mut random = fastrand::Rng::with_seed(1);
    for home in std::iter::repeat_with(older).take(5) {
        let mut daemon = home
            .command(program("odinnd"))
            .args(["--port", "0"])
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(whole.mul_f64(random.f64()));
        daemon.kill().and_then(|()| daemon.wait()).unwrap();
        assert_whole(&home);
    }
}

#[test]
fn a_chat_and_a_paused_run_of_format_11_go_on() {
    let mut home = unpacked(&Path::new(FIXTURES).join("chats/format-11.tar.gz"));
    home.alter_database("UPDATE approvals SET expires_at = unixepoch() * 1000 + 3600000");
    let http = home.start();
    let provider = Provider::of(Service::Anthropic);
    provider.add_to(&home, "old", &[]);
    provider.play([say("No goal, then"), say("Still north")]);
    home.json(&[
        "deny",
        http.get("/approvals").ok()[0]["id"].as_str().unwrap(),
    ]);
    let answer = wait_for("the answer", || {
        http.get("/inbox").ok()["answers"].get(0).cloned()
    });
    assert_eq!(answer["content"], "No goal, then");
    assert_mentions(&provider.last()["system"], "clay soil");

    let task = json!({"prompt": "And now?", "sessionId": answer["sessionId"], "converse": true});
    assert_eq!(http.output("agent.run", task)["content"], "Still north");
    let messages = provider.last()["messages"].take();
    assert_mentions(&messages[2], "north-facing");
    assert_eq!(messages[6]["content"][0]["is_error"], true);
}
