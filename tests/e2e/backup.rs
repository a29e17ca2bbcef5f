//! Backups, restores and migrations.

use std::{
    fs,
    os::unix::fs::symlink,
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use odinn_tests::{Database, Home, program, wait_for};
use serde_json::{Value, json};

use crate::{assert_mentions, each};

fn back_up(home: &Home, name: &str) -> String {
    home.json(&["backup", "--output", &format!("../{name}")]);
    home.root.join(name).to_str().unwrap().into()
}

fn titles(home: &Home) -> Value {
    each(&home.json(&["sessions"])["sessions"], "title")
}

fn manifest_of(backup: &Path) -> Value {
    serde_json::from_slice(&fs::read(backup.join("backup-manifest.json")).unwrap()).unwrap()
}

#[test]
fn a_restore_is_served_by_the_same_daemon_and_reruns_nothing() {
    let (home, http) = Home::serving();
    assert!(
        home.piped(
            &["config", "secret", "set", "A_TOKEN"],
            "kept-out-of-backups"
        )
        .status
        .success()
    );
    home.json(&[
        "config",
        "set",
        "policy.invariants",
        r#"[{"id":"ask","type":"tool.requires-approval","values":["goal.create"]}]"#,
    ]);
    http.post("/sessions", json!({"title": "Before"}));
    home.write("a", "old");
    home.json(&[
        "workspace",
        "mutate",
        "--operation",
        "remove",
        "--path",
        "a",
        "--apply",
    ]);
    http.post(
        "/jobs",
        json!({"id": "held", "tool": "goal.create", "input": {"title": "Once"}}),
    );
    let approval = wait_for("an approval", || {
        http.get("/approvals").ok()[0]["id"]
            .as_str()
            .map(String::from)
    });
    http.post(
        "/cron",
        json!({"id": "s", "schedule": "@yearly", "tool": "text.echo", "input": {"text": "kept"}}),
    );
    home.alter_database("UPDATE schedules SET next_run_at = 0");
    let backup = back_up(&home, "backup");
    let mut copy = Database::open(&home.root.join("copy.db"));
    copy.execute(&format!(
        "ATTACH 'file:{backup}/odinn.db?mode=ro' AS b; CREATE TABLE none (n CHECK (n = 0))"
    ));
    copy.execute(
        "INSERT INTO none SELECT count(sealed) FROM b.jobs UNION SELECT count(*) FROM b.approvals",
    );
    copy.close();
    assert_eq!(
        each(&manifest_of(backup.as_ref())["files"], "path")
            .as_array()
            .unwrap()
            .len(),
        5
    );

    home.json(&["approve", &approval]);
    http.post("/sessions", json!({"title": "After"}));
    fs::remove_dir_all(home.state.join("saved")).unwrap();
    let restored = home.json(&["restore", "--input", &backup, "--confirm"]);
    assert_eq!(
        each(&http.get("/sessions").ok()["sessions"], "title"),
        json!(["Before"])
    );
    assert!(rustix::process::test_kill_process(home.pid()).is_ok());
    assert!(home.state_holds("kept-out-of-backups"));
    assert_eq!(
        each(&http.get("/jobs").ok()["jobs"], "status"),
        json!(["needs-review"])
    );
    assert_eq!(http.get("/approvals").ok(), json!([]));
    assert_eq!(
        http.post("/cron/s/run", json!({}))["result"]["output"]["text"],
        "kept"
    );
    home.json(&["undo", "--yes"]);
    assert_eq!(
        home.json(&["audit", "--type", "state.restore"])
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert_eq!(
        home.json(&["state", "status"])["backups"]["latest"],
        restored["preRestoreBackup"]
    );

    let broken = Home::default();
    broken.json(&["init"]);
    fs::write(broken.state.join("config.json"), "{ oops").unwrap();
    broken.json(&["restore", "--confirm", "--input", &backup]);
    assert_eq!(titles(&broken), json!(["Before"]));
    home.json(&[
        "restore",
        "--confirm",
        "--input",
        broken.json(&["state", "status"])["backups"]["latest"]
            .as_str()
            .unwrap(),
    ]);
    assert_eq!(titles(&home), json!([]));
    assert_eq!(
        home.json(&["config", "get", "policy.invariants"])[0]["id"],
        "ask"
    );

    let other = Home::default();
    assert_eq!(
        other.json(&[
            "restore",
            "--confirm",
            "--input",
            restored["preRestoreBackup"].as_str().unwrap()
        ])["preRestoreBackup"],
        Value::Null
    );
    assert_eq!(titles(&other), json!(["Before", "After"]));
    assert_eq!(
        other.json(&["audit", "verify"])["valid"].take(),
        json!(true)
    );
}

#[test]
fn a_backup_that_is_not_as_it_was_made_changes_nothing() {
    let home = Home::default();
    home.json(&["session", "create", "--title", "Mine"]);
    assert_mentions(
        home.fails(&["backup", "--output", "../state/inside"]),
        "lies in the state folder",
    );
    let edit_manifest = |backup: &Path, edit: &dyn Fn(&mut Value)| {
        let mut manifest = manifest_of(backup);
        edit(&mut manifest);
        fs::write(backup.join("backup-manifest.json"), manifest.to_string()).unwrap();
    };
    let forge = |backup: &Path| {
        let mut database = Database::open(&backup.join("odinn.db"));
        database
            .execute("UPDATE audit_events SET body = replace(body, 'cli', 'abc') WHERE seq = 1");
        database.close();
        let sum = home
            .command("sha256sum")
            .arg(backup.join("odinn.db"))
            .output()
            .unwrap()
            .stdout;
        edit_manifest(backup, &|manifest| {
            manifest["files"][3]["sha256"] = str::from_utf8(&sum[..64]).unwrap().into()
        });
    };
    type Spoil<'a> = &'a dyn Fn(&Path);
    let cases: [(&str, Spoil); 7] = [
        ("was altered", &|backup| {
            fs::write(backup.join("config.json"), "{}").unwrap()
        }),
        ("lacks a file", &|backup| {
            fs::remove_file(backup.join("audit.keys")).unwrap()
        }),
        ("does not belong", &|backup| {
            fs::write(backup.join(".env"), "").unwrap()
        }),
        ("holds a link", &|backup| {
            symlink("config.json", backup.join("saved")).unwrap()
        }),
        ("does not belong", &|backup| {
            edit_manifest(backup, &|manifest| {
                manifest["files"]
                    .as_array_mut()
                    .unwrap()
                    .push(json!({"path": "../x", "bytes": 0, "sha256": ""}))
            })
        }),
        ("is in format 999", &|backup| {
            edit_manifest(backup, &|manifest| {
                manifest["stateSchemas"]["database"] = 999.into()
            })
        }),
        ("does not verify", &forge),
    ];
    for (index, (cause, spoil)) in cases.into_iter().enumerate() {
        let backup = back_up(&home, &index.to_string());
        spoil(backup.as_ref());
        assert_mentions(
            home.fails(&["restore", "--input", &backup, "--confirm"]),
            cause,
        );
    }
    assert_eq!(titles(&home), json!(["Mine"]));
    assert_eq!(
        home.json(&["state", "status"])["backups"]["available"].take(),
        json!(0)
    );
}

#[test]
fn a_damaged_database_is_named_kept_and_replaced() {
    let home = Home::default();
    home.json(&["session", "create", "--title", "Mine"]);
    let backup = back_up(&home, "backup");
    home.json(&["stop"]);
    let damage = "not a database ".repeat(1000);
    fs::write(home.state.join("odinn.db"), &damage).unwrap();
    assert_mentions(
        &home.failed_check(&["state", "status"])["warnings"],
        "odinn restore",
    );
    assert_mentions(
        &home.json(&["state", "migrate", "--dry-run"])["blockingIncompatibilities"],
        "damaged",
    );
    assert_mentions(home.fails(&["backup"]), "damaged");
    let kept = home.json(&["restore", "--input", &backup, "--confirm"])["preRestoreBackup"].take();
    assert_eq!(
        fs::read_to_string(Path::new(kept.as_str().unwrap()).join("odinn.db")).unwrap(),
        damage
    );
    assert_eq!(titles(&home), json!(["Mine"]));
}

#[test]
fn a_kill_at_any_moment_leaves_the_old_state_or_the_new() {
    let home = Home::default();
    let backups = ["Old", "New"].map(|title| {
        home.json(&["session", "create", "--title", title]);
        home.json(&["config", "set", "defaultModel", title]);
        back_up(&home, title)
    });
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..16 {
        let output = home.root.join(format!("made-{round}"));
        let chore = |chore: Value| vec!["--chore".to_owned(), chore.to_string()];
        let flags = match round % 4 {
            0 => chore(json!({"chore": "backup", "output": output})),
            _ => chore(json!({"chore": "restore", "input": backups[round % 2]})),
        };
        home.json(&["stop"]);
        // A whole restore gives the scale of this machine.
        let began = Instant::now();
        home.json(&["restore", "--confirm", "--input", &backups[(round + 1) % 2]]);
        let whole: Duration = began.elapsed();

        let mut child = home
            .command(program("odinnd"))
            .args(flags)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(whole.mul_f64(random.f64()));
        child.kill().and_then(|()| child.wait()).unwrap();

        let titles = titles(&home);
        assert_eq!(
            titles.as_array().unwrap().last(),
            Some(&home.json(&["config", "get", "defaultModel"]))
        );
        assert_eq!(home.json(&["audit", "verify"])["valid"], true);
        if output.exists() {
            home.json(&["restore", "--confirm", "--input", output.to_str().unwrap()]);
        }
    }
}
