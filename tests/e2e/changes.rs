use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
};

use odinn_tests::{Client, Home, wait_for};
use serde_json::{Value, json};

use crate::{assert_mentions, each};

fn applied(http: &Client, tool: &str, mut input: Value) -> Value {
    input["apply"] = true.into();
    http.output(tool, input)
}

fn write(http: &Client, path: &str, content: &str) -> Value {
    applied(
        http,
        "workspace.mutate",
        json!({"operation": "write", "path": path, "content": content}),
    )
}

fn restore(http: &Client, change: &Value) -> Value {
    let input = json!({
        "checkpointId": change["checkpointId"],
        "checkpointManifestDigest": change["manifestDigest"],
    });
    http.post("/governed/restore/apply", input)["output"].take()
}

#[test]
fn conflicts_change_nothing() {
    let (home, http) = Home::serving();
    home.write("d/a", "a a");
    home.write("binary", [0xff]);
    let before = home.tree();
    for (tool, input, code) in [
        (
            "mutate",
            json!({"operation": "write", "path": "no/a", "content": ""}),
            "PARENT_INVALID",
        ),
        (
            "mutate",
            json!({"operation": "write", "path": "d/a/b", "content": ""}),
            "PARENT_INVALID",
        ),
        (
            "mutate",
            json!({"operation": "write", "path": "d", "content": ""}),
            "TYPE_MISMATCH",
        ),
        (
            "mutate",
            json!({"operation": "write", "path": "d/a", "content": "", "maxBytes": 2}),
            "BUDGET_EXCEEDED",
        ),
        (
            "mutate",
            json!({"operation": "write", "path": "d/a", "content": "", "expected": {"bytes": 1}}),
            "BYTES_MISMATCH",
        ),
        (
            "mutate",
            json!({"operation": "mkdir", "path": "d/a"}),
            "TYPE_MISMATCH",
        ),
        (
            "mutate",
            json!({"operation": "remove", "path": "d", "recursive": false}),
            "DIRECTORY_NOT_EMPTY",
        ),
        (
            "mutate",
            json!({"operation": "move", "from": "d", "to": "d/e"}),
            "PATH_OVERLAP",
        ),
        (
            "mutate",
            json!({"operation": "move", "from": "no", "to": "e"}),
            "STATE_MISSING",
        ),
        (
            "mutate",
            json!({"operation": "move", "from": "d/a", "to": "binary"}),
            "DESTINATION_EXISTS",
        ),
        (
            "patch",
            json!({"operation": "edit", "path": "binary", "find": "a", "replace": ""}),
            "TYPE_MISMATCH",
        ),
        (
            "patch",
            json!({"operation": "edit", "path": "d/a", "find": "a", "replace": ""}),
            "EDIT_AMBIGUOUS",
        ),
        (
            "patch",
            json!({
                "operation": "applyPatch",
                "path": "d/a",
                "patches": [{"find": "b", "replace": ""}],
            }),
            "PATCH_MISS",
        ),
    ] {
        let report = applied(&http, &format!("workspace.{tool}"), input.clone());
        assert_eq!(each(&report["conflicts"], "code"), json!([code]), "{input}");
        assert_eq!(report["applied"], false, "{input}");
    }
    let absent = applied(
        &http,
        "workspace.mutate",
        json!({"operation": "remove", "path": "no"}),
    );
    assert_eq!(
        [&absent["status"], &absent["applied"]],
        [&json!("ready"), &json!(false)]
    );
    assert_eq!(home.tree(), before);
    assert_mentions(home.fails(&["undo", "--yes"]), "no change to undo");
}

#[test]
fn what_could_not_be_put_back_or_is_protected_is_refused() {
    let (home, http) = Home::serving();
    let outside = home.root.join("outside");
    fs::create_dir(&outside).unwrap();
    symlink(&outside, home.write("linked/a", "").with_file_name("out")).unwrap();
    fs::hard_link(home.write("twin", ""), outside.join("twin")).unwrap();
    home.write("keys/a.pem", "");
    let before = home.tree();
    for (operation, path, cause) in [
        ("write", "linked/out/x", "symbolic link"),
        ("remove", "linked", "symbolic link"),
        ("write", "twin", "hard links"),
        ("remove", "keys", "sensitive"),
        ("write", ".github/x", "protected"),
        ("write", "a/Node_Modules/x", "protected"),
        ("write", "a//b", "`//`"),
        ("remove", ".", "root"),
    ] {
        let input = json!({"operation": operation, "path": path, "content": "", "apply": true});
        assert_mentions(
            http.send("POST /governed/workspace/mutate", input)
                .refused(400),
            cause,
        );
    }
    assert_eq!(home.tree(), before);
    assert_eq!(write(&http, ".gitignore", "target")["applied"], true);
    let unprotect = [
        "config",
        "set",
        "policy.security.workspace.protectedPatterns",
        "[]",
    ];
    assert_mentions(home.fails(&unprotect), "--confirm-impact");
}

#[test]
fn no_content_reaches_the_record_even_under_a_wrong_name() {
    let (home, http) = Home::serving();
    write(&http, "a", "quince");
    for input in [
        json!({"text": "quince"}),
        json!({"patches": ["quince", {"old": "quince", "find": "quince"}]}),
    ] {
        http.run("workspace.patch", input).refused(400);
    }
    home.json(&[
        "workspace",
        "patch",
        "--path",
        "a",
        "--find",
        "quince",
        "--replace",
        "quince jam",
    ]);
    assert!(!home.state_holds("quince"));
}

#[test]
fn a_removed_folder_comes_back_with_its_bytes_and_modes_but_never_over_later_work() {
    let (mut home, http) = Home::serving();
    fs::set_permissions(
        home.write("d/e/run", [0, 0xff]),
        Permissions::from_mode(0o751),
    )
    .unwrap();
    fs::set_permissions(home.workspace.join("d/e"), Permissions::from_mode(0o2770)).unwrap();
    let before = home.tree();
    let remove = json!({"operation": "remove", "path": "d"});
    let removal = applied(&http, "workspace.mutate", remove.clone());
    home.kill();
    let http = home.start();
    let restored = restore(&http, &removal);
    assert_eq!(
        each(&restored["entries"], "action"),
        json!(["restore-directory", "restore-directory", "restore"])
    );
    assert_eq!(home.tree(), before);
    assert_eq!(restore(&http, &removal)["status"], "conflict");

    home.write("d/mine", "");
    assert_eq!(
        restore(&http, &restored)["conflicts"][0]["code"],
        "DIRECTORY_NOT_EMPTY"
    );
    home.json(&[
        "rewind",
        restored["recoveryCheckpointId"].as_str().unwrap(),
        "--apply",
    ]);
    assert_eq!(home.tree(), []);

    for saved in fs::read_dir(home.state.join("saved")).unwrap() {
        fs::write(saved.unwrap().path(), "rot").unwrap();
    }
    assert_eq!(
        restore(&http, &removal)["conflicts"][0]["code"],
        "ARTIFACT_CORRUPT"
    );
}

#[test]
fn a_file_made_again_between_preview_and_apply_is_kept() {
    let (home, http) = Home::serving();
    home.write("a", "old");
    let removal = applied(
        &http,
        "workspace.mutate",
        json!({"operation": "remove", "path": "a"}),
    );
    let preview = http.post(
        "/governed/restore/create",
        json!({"checkpointId": removal["checkpointId"]}),
    );
    assert_eq!(
        each(&preview["output"]["entries"], "action"),
        json!(["restore"])
    );
    let mine = home.write("a", "mine");
    assert_eq!(restore(&http, &removal)["status"], "conflict");
    assert_eq!(fs::read_to_string(mine).unwrap(), "mine");
}

#[test]
fn undo_takes_back_a_plan_or_the_last_change_and_can_be_undone() {
    let (home, http) = Home::serving();
    home.write("src/a", "one\r\ntwo\r\n");
    let before = home.tree();
    let step = |tool: &str, mut input: Value| {
        input["apply"] = true.into();
        json!({"tool": tool, "input": input})
    };
    let steps = [
        step(
            "workspace.patch",
            json!({"operation": "edit", "path": "src/a", "find": "one\ntwo", "replace": "1\n2"}),
        ),
        step(
            "workspace.mutate",
            json!({"operation": "mkdir", "path": "lib"}),
        ),
        step(
            "workspace.mutate",
            json!({"operation": "move", "from": "src/a", "to": "lib/b"}),
        ),
    ];
    http.post("/plan", json!({"id": "p", "steps": steps}));
    let after = home.tree();
    assert_eq!(
        fs::read(home.workspace.join("lib/b")).unwrap(),
        b"1\r\n2\r\n"
    );

    let asked = home.fails(&["undo", "p"]);
    assert_mentions(&asked, "+++ b/src/a\n@@ -0,0 +1,2 @@\n+one\n");
    assert_mentions(&asked, "--yes");
    assert_eq!(home.tree(), after);
    home.json(&["undo", "p", "--yes", "--workspace", "/"]);
    assert_eq!(home.tree(), before);
    assert_mentions(
        home.fails(&["undo", "--yes", "--workspace", "src"]),
        "no change to undo",
    );
    let in_src = home
        .command(odinn_tests::program("odinn"))
        .current_dir(home.workspace.join("src"))
        .args(["undo", "--yes"])
        .output();
    assert!(in_src.unwrap().status.success());
    assert_eq!(home.tree(), after);

    write(&http, "lib/b", "3");
    home.write("lib/b", "mine");
    assert_mentions(home.fails(&["undo", "--yes"]), "lib/b: its content");
    write(&http, "lib/b", "4");
    home.fails(&["undo", "--last", "2", "--yes"]);
    home.json(&["undo", "--yes"]);
    assert_eq!(fs::read(home.workspace.join("lib/b")).unwrap(), b"mine");
}

#[test]
fn a_rewind_overwrites_later_work_keeps_it_and_spares_what_is_sensitive() {
    let home = Home::default();
    home.write("top/d/a", "then");
    home.write("top/d/.env", "then");
    let snapshot = home.json(&["checkpoint", "create", "top/d", "new", "--label", "before"]);
    assert_eq!(
        each(&snapshot["entries"], "path"),
        json!(["new", "top/d/a"])
    );
    fs::remove_dir_all(home.workspace.join("top")).unwrap();
    home.write("new/x", "now");
    home.write("new/.env", "now");
    let later = home.tree();

    let rewound = home.json(&[
        "rewind",
        snapshot["snapshotId"].as_str().unwrap(),
        "--apply",
    ]);
    assert_eq!(
        rewound["actions"],
        json!([{"path": "new/x", "action": "removed"}, {"path": "top/d/a", "action": "restored"}])
    );
    assert!(home.workspace.join("new/.env").exists());
    home.json(&["undo", "--yes"]);
    assert_eq!(home.tree(), later);
    assert_eq!(
        home.json(&["checkpoint", "list"])["checkpoints"][4]["label"],
        "before"
    );
}

#[test]
fn an_approval_shows_the_diff_and_covers_no_other() {
    let (home, http) = Home::serving();
    let rule =
        json!([{"id": "ask", "type": "tool.requires-approval", "values": ["workspace.mutate"]}]);
    home.json(&["config", "set", "policy.invariants", &rule.to_string()]);
    home.write("a", "old\n");
    let input = json!({
        "operation": "write",
        "path": "a",
        "content": "new\n",
        "apply": true,
        "diff": "forged",
    });
    let approval = http.run("workspace.mutate", input).ok()["pendingApproval"].take();
    assert_eq!(
        approval["input"]["diff"],
        "# a: changed\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n-old\n+new\n"
    );
    home.write("a", "mine\n");
    let outcome = home.failed_check(&["approve", approval["id"].as_str().unwrap()]);
    assert_eq!(
        outcome[0]["result"]["output"]["conflicts"][0]["code"],
        "APPROVAL_STALE"
    );
    assert_eq!(fs::read(home.workspace.join("a")).unwrap(), b"mine\n");
}

#[test]
fn a_change_whose_outcome_was_never_recorded_is_rolled_back() {
    let (mut home, http) = Home::serving();
    home.write("d/a", "a");
    home.write("d/b", "b");
    let before = home.tree();
    home.alter_database(
        "CREATE TRIGGER stuck BEFORE UPDATE ON checkpoints BEGIN SELECT raise(ABORT, 'stuck'); END",
    );
    let call = json!({"runId": "r", "operation": "move", "from": "d", "to": "e", "apply": true})
        .to_string();
    std::thread::scope(|threads| {
        threads.spawn(|| {
            http.try_send("POST /governed/workspace/mutate", &call)
                .unwrap_err()
        });
        wait_for("the move", || {
            home.workspace.join("e/b").exists().then_some(())
        });
        home.kill();
    });
    home.alter_database("DROP TRIGGER stuck");
    let http = home.start();
    assert_eq!(home.tree(), before);
    assert_eq!(
        home.json(&["audit", "--type", "change.rolled_back"])[0]["data"]["runId"],
        "r"
    );
    assert_mentions(&home.json(&["doctor"])["findings"], "needs review");
    home.json(&["job", "resolve", "r", "--outcome", "failed"]);
    assert_eq!(http.get("/runs/r").ok()["status"], "failed");
    assert_eq!(write(&http, "d/a", "next")["applied"], true);
}

#[test]
fn saved_bytes_are_bounded_by_size_and_by_age() {
    let (mut home, http) = Home::serving();
    home.json(&["config", "set", "checkpoints.maxBytes", "1048576"]);
    let changes: Vec<_> = (0..5)
        .map(|n| write(&http, "a", &n.to_string().repeat(400_000)))
        .collect();
    let saved = |home: &Home| fs::read_dir(home.state.join("saved")).unwrap().count();
    assert_eq!(saved(&home), 2);
    http.run(
        "restore.create",
        json!({"checkpointId": changes[2]["checkpointId"]}),
    )
    .refused(404);
    home.json(&["undo", "--last", "2", "--yes"]);
    assert_eq!(
        fs::read(home.workspace.join("a")).unwrap(),
        b"2".repeat(400_000)
    );

    home.stop();
    home.alter_database("UPDATE checkpoints SET created_at = created_at - 31 * 86400000");
    home.start();
    wait_for("the saved bytes to go", || {
        (saved(&home) == 0).then_some(())
    });
    assert_eq!(home.json(&["checkpoint", "list"])["checkpoints"], json!([]));
}

#[test]
fn a_plan_is_kept_and_undone_whole_and_apart_from_ids_that_resemble_its_own() {
    let home = Home::default();
    home.json(&["config", "set", "checkpoints.maxBytes", "1048576"]);
    let steps = ["a", "b", "c"].map(|path| {
        home.write(path, path.repeat(450_000));
        json!({
            "tool": "workspace.mutate",
            "input": {"operation": "remove", "path": path, "apply": true},
        })
    });
    let before = home.tree();
    let mkdir = |path, id| {
        home.json(&[
            "workspace",
            "mutate",
            "--operation",
            "mkdir",
            "--path",
            path,
            "--apply",
            "--run-id",
            id,
        ])
    };
    assert!(
        home.piped(
            &["plan", "--file", "-"],
            json!({"id": "p", "steps": steps}).to_string()
        )
        .status
        .success()
    );
    assert_mentions(home.fails(&["undo", "", "--yes"]), "blank");
    home.json(&["undo", "p", "--yes"]);
    assert!(home.tree() == before);

    mkdir("one", "fix");
    mkdir("two", "fix:2");
    assert_eq!(
        home.json(&["undo", "fix", "--yes"])["output"]["runIds"],
        json!(["fix"])
    );
    assert_mentions(
        home.fails(&["undo", "p", "--yes"]),
        "no change of this run is kept",
    );

    home.json(&[
        "config",
        "set",
        "policy.invariants",
        r#"[{"id":"ask","type":"tool.requires-approval","values":["restore.undo"]}]"#,
    ]);
    let held = home.json(&["undo", "fix:2"]);
    home.json(&["approve", held["pendingApproval"]["id"].as_str().unwrap()]);
    assert!(home.tree() == before);
    assert!(home.json(&["approvals"]) == json!([]));
}

#[test]
fn a_rewind_spares_what_was_sensitive_at_the_snapshot() {
    let home = Home::default();
    home.write(".env", "A=1");
    let id = home.json(&["checkpoint", "create", "."])["snapshotId"].take();
    home.json(&[
        "config",
        "set",
        "policy.security.workspace.deniedPatterns",
        "[]",
        "--confirm-impact",
    ]);
    home.write("later", "");
    home.json(&["rewind", id.as_str().unwrap(), "--apply"]);
    assert!(home.workspace.join(".env").exists());
    assert!(!home.workspace.join("later").exists());
}
