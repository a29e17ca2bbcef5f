//! Each answer is compared with that of `git` itself.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
};

use odinn_tests::Home;
use serde_json::{Value, json};

use crate::{assert_mentions, each};

fn ask(home: &Home, tool: &str, input: Value) -> Value {
    home.json(&["run", "--tool", tool, "--input-json", &input.to_string()])["output"].take()
}

fn commit_all(home: &Home, subject: &str) {
    home.git("add -A");
    home.git(&format!("commit -m {subject}"));
}

fn repository() -> Home {
    let home = Home::default();
    home.git("init");
    let code: String = (1..40)
        .map(|n| {
            if n % 10 == 1 {
                format!("fn f{n}() {{\n")
            } else {
                format!("    {n}\n")
            }
        })
        .collect();
    home.write("src/code.rs", code);
    for name in [
        "kept",
        "edited",
        "removed",
        "script",
        "retyped",
        "with space é",
    ] {
        home.write(name, format!("{name}\n"));
    }
    commit_all(&home, "first");
    home
}

#[track_caller]
fn assert_status_agrees(home: &Home) {
    let entries = ask(home, "git.status", json!({}))["entries"].take();
    let line = |entry: &Value| {
        let [index, worktree, path] =
            ["index", "worktree", "path"].map(|field| entry[field].as_str().unwrap());
        format!("{index}{worktree} {path}\0")
    };
    let ours: String = entries.as_array().unwrap().iter().map(line).collect();
    assert_eq!(
        ours,
        home.git("--no-optional-locks status --porcelain -z --no-renames -uall")
    );
}

#[track_caller]
fn assert_agrees(home: &Home) {
    assert_status_agrees(home);
    for (staged, flag) in [(false, "HEAD"), (true, "--cached")] {
        let patch = ask(home, "git.diff", json!({"staged": staged}))["patch"].take();
        assert_eq!(
            patch.as_str().unwrap(),
            home.git(&format!("diff --no-renames {flag}"))
        );
    }
    let commits = each(&ask(home, "git.log", json!({}))["commits"], "oid");
    assert_eq!(
        commits,
        home.git("log --format=%H").lines().collect::<Value>()
    );
}

#[test]
fn every_kind_of_change() {
    let home = repository();
    assert_agrees(&home);
    home.write("edited", "staged\n");
    home.write("added", "no newline");
    home.write("binary", b"\0\x01");
    home.git("add .");
    home.write("edited", "and again\n");
    home.write("with space é", "");
    let code = fs::read_to_string(home.workspace.join("src/code.rs")).unwrap();
    home.write(
        "src/code.rs",
        code.replace(" 7\n", " seven\n")
            .replace(" 38\n", " 38\n    more\n"),
    );
    home.write(".gitignore", "*.log\n");
    for name in ["new/deep/file", "a.log", "later"] {
        home.write(name, "x\n");
    }
    home.git("add -N later");
    fs::set_permissions(home.workspace.join("script"), Permissions::from_mode(0o755)).unwrap();
    for name in ["removed", "retyped"] {
        fs::remove_file(home.workspace.join(name)).unwrap();
    }
    symlink("kept", home.workspace.join("retyped")).unwrap();
    assert_agrees(&home);
    home.git("config core.fileMode false");
    assert_agrees(&home);
}

#[test]
fn packed_refs_tags_merges_and_linked_worktrees() {
    let mut home = repository();
    home.git("tag -a v1 -m tag");
    home.git("worktree add ../linked -b side");
    home.write("edited", "on main\n");
    commit_all(&home, "second");
    home.git("gc");
    assert_agrees(&home);
    for name in [
        "v1",
        "refs/heads/side",
        "main~1",
        &home.git("rev-parse side")[..8],
    ] {
        assert_eq!(
            each(
                &ask(&home, "git.log", json!({"ref": name}))["commits"],
                "subject"
            ),
            json!(["first"])
        );
    }
    let main = ask(&home, "git.status", json!({}));

    home.workspace = home.root.join("linked");
    home.write("edited", "on side\n");
    commit_all(&home, "third");
    let linked = ask(&home, "git.status", json!({}));
    assert_eq!(linked["repositoryId"], main["repositoryId"]);
    assert_eq!(linked["headRef"], "side");
    assert_ne!(linked["worktreeId"], main["worktreeId"]);
    home.command("git")
        .args([
            "-c",
            "user.name=T",
            "-c",
            "user.email=t@example.invalid",
            "merge",
            "main",
        ])
        .output()
        .unwrap();
    assert_mentions(home.git("status --porcelain"), "UU edited");
    assert_status_agrees(&home);
    commit_all(&home, "merge");
    assert_agrees(&home);
    for path in ["edited", "src"] {
        let commits = each(
            &ask(&home, "git.log", json!({"path": path}))["commits"],
            "oid",
        );
        assert_eq!(
            commits,
            home.git(&format!("log --format=%H -- {path}"))
                .lines()
                .collect::<Value>()
        );
    }
}

#[test]
fn submodules() {
    let home = repository();
    home.git("clone . ../library");
    home.git("submodule add ../library library");
    assert_agrees(&home);
    commit_all(&home, "library");
    assert_agrees(&home);
    home.git("-C library commit --allow-empty -m moved");
    assert_agrees(&home);
}

#[test]
fn line_ending_settings() {
    for setting in [
        "config core.autocrlf true",
        "config core.autocrlf input",
        "config core.autocrlf false",
    ] {
        let home = repository();
        home.git(setting);
        home.write(".gitattributes", "script text eol=crlf\n");
        commit_all(&home, "attributes");
        for name in ["kept", "script"] {
            fs::remove_file(home.workspace.join(name)).unwrap();
        }
        home.git("checkout .");
        home.write("edited", "edited\r\nmore\r\n");
        assert_agrees(&home);
    }
}

#[test]
fn an_unborn_branch() {
    let home = Home::default();
    home.git("init");
    for name in ["staged", "loose"] {
        home.write(name, "x\n");
    }
    assert_status_agrees(&home);
    home.git("add staged");
    assert_status_agrees(&home);
    assert_eq!(ask(&home, "git.status", json!({}))["headState"], "unborn");
    assert_eq!(ask(&home, "git.log", json!({}))["commits"], json!([]));
    assert_eq!(
        ask(&home, "git.diff", json!({"staged": true}))["patch"],
        home.git("diff --cached")
    );
}

#[test]
fn nothing_that_the_repository_names_is_run() {
    let home = repository();
    let marker = home.root.join("ran");
    let program = home.root.join("program");
    fs::write(
        &program,
        format!("#!/bin/sh\ntouch '{}'\ncat\n", marker.display()),
    )
    .unwrap();
    fs::set_permissions(&program, Permissions::from_mode(0o755)).unwrap();
    home.write(".gitattributes", "* filter=x diff=x\n");
    for key in [
        "filter.x.clean",
        "filter.x.smudge",
        "diff.x.textconv",
        "diff.x.command",
        "diff.external",
        "core.fsmonitor",
        "core.pager",
    ] {
        home.git(&format!("config {key} {}", program.display()));
    }
    fs::copy(
        home.workspace.join(".git/config"),
        home.root.join("included"),
    )
    .unwrap();
    home.git("config include.path ~/included");
    home.write("edited", "EDITED\n");
    assert_mentions(&ask(&home, "git.diff", json!({}))["patch"], "+EDITED");
    ask(&home, "git.status", json!({}));
    ask(&home, "git.log", json!({"path": "edited"}));
    assert!(!marker.exists());
    home.git("status");
    assert!(marker.exists(), "git itself does run it");
}

#[test]
fn sensitive_files_and_names_stay_out() {
    let home = repository();
    home.write(".env", "A=1\n");
    commit_all(&home, "confidential-subject");
    home.write(".env", "A=2\n");
    assert_eq!(ask(&home, "git.status", json!({}))["entries"], json!([]));
    assert_eq!(
        ask(&home, "git.diff", json!({"ref": "HEAD~1"}))["patch"],
        ""
    );
    ask(&home, "git.log", json!({}));
    home.fails(&[
        "run",
        "--tool",
        "git.log",
        "--input-json",
        r#"{"ref": "confidential-branch"}"#,
    ]);
    assert!(!home.state_holds("confidential"));
}

#[test]
fn included_settings_and_paths_from_home() {
    let home = repository();
    fs::write(home.root.join("ignored"), "*.tmp\n").unwrap();
    fs::write(
        home.root.join("more"),
        "[core]\nfileMode = false\nexcludesFile = ~/ignored\n",
    )
    .unwrap();
    home.git("config include.path ~/more");
    home.write("a.tmp", "");
    fs::set_permissions(home.workspace.join("script"), Permissions::from_mode(0o755)).unwrap();
    assert_agrees(&home);
    home.git("sparse-checkout set --sparse-index elsewhere");
    assert_mentions(
        home.fails(&["run", "--tool", "git.status"]),
        "--no-sparse-index",
    );
}

/// `first`, then `second` on main beside `third` on side.
fn forked() -> Home {
    let home = repository();
    home.git("checkout -b side");
    home.write("src/new.rs", "new\n");
    home.write("src/.env", "hidden\n");
    commit_all(&home, "third");
    home.git("checkout main");
    home.write("edited", "edited\nand more\n");
    fs::remove_file(home.workspace.join("removed")).unwrap();
    home.git("add -A");
    home.git("commit --author=Ann<ann@example.invalid> -m second -m why");
    home
}

#[test]
fn ranges_and_ancestors_are_as_in_git() {
    let home = forked();
    for revision in [
        "main..side",
        "side..",
        "main...side",
        "HEAD^",
        "side~^0",
        "side..side",
    ] {
        let commits = each(
            &ask(&home, "git.log", json!({"ref": revision}))["commits"],
            "oid",
        );
        assert_eq!(
            commits,
            home.git(&format!("log --format=%H {revision}"))
                .lines()
                .collect::<Value>(),
            "{revision}"
        );
        let patch = ask(&home, "git.diff", json!({"ref": revision}))["patch"].take();
        assert_eq!(
            patch,
            home.git(&format!("diff --no-renames {revision} -- :!src/.env")),
            "{revision}"
        );
    }
}

#[test]
fn a_commit_has_its_author_reason_files_and_lines() {
    let home = forked();
    home.write(".git/info/attributes", "* diff=planted\n");
    home.git("config diff.planted.textconv /planted/never-runs");
    let shown = ask(&home, "git.show", json!({}));
    assert_eq!(
        shown["patch"],
        home.git("show --format= --no-renames --no-textconv")
    );
    assert_eq!(shown["commit"]["author"], "Ann");
    assert_eq!(shown["commit"]["body"], "why");
    assert_eq!(
        shown["commit"]["files"],
        json!([{"path": "edited", "status": "M"}, {"path": "removed", "status": "D"}])
    );
    assert!(
        !ask(&home, "git.show", json!({"ref": "side"}))
            .to_string()
            .contains(".env")
    );

    for (filter, subjects) in [
        (json!({"author": "ann@"}), json!(["second"])),
        (json!({"since": "yesterday"}), json!(["second", "first"])),
        (json!({"since": "2999-01-01"}), json!([])),
        (json!({"until": "2 days ago"}), json!([])),
    ] {
        assert_eq!(
            each(&ask(&home, "git.log", filter)["commits"], "subject"),
            subjects
        );
    }

    home.git("mv edited renamed");
    commit_all(&home, "fourth");
    let hunks = ask(&home, "git.blame", json!({"path": "renamed"}))["hunks"].take();
    assert_eq!(
        each(&each(&hunks, "commit"), "subject"),
        json!(["first", "second"])
    );
    assert_eq!(each(&hunks, "lines"), json!([["edited"], ["and more"]]));
    let input = r#"{"path": "src/.env", "ref": "side"}"#;
    assert_mentions(
        home.fails(&["run", "--tool", "git.blame", "--input-json", input]),
        "sensitive",
    );
}

#[test]
fn from_a_subfolder_the_tools_see_that_folder() {
    let mut home = forked();
    home.write("kept", "changed outside\n");
    home.write("src/code.rs", "changed inside\n");
    home.write("src/untracked", "");
    home.workspace = home.workspace.join("src");
    assert_eq!(
        each(&ask(&home, "git.status", json!({}))["entries"], "path"),
        json!(["code.rs", "untracked"])
    );
    assert_eq!(
        ask(&home, "git.diff", json!({}))["patch"],
        home.git("diff --relative")
    );
    assert_eq!(ask(&home, "git.show", json!({}))["patch"], "");
    assert_eq!(ask(&home, "git.log", json!({}))["commitCount"], 2);
    assert_eq!(
        ask(&home, "git.log", json!({"path": "code.rs"}))["commits"][0]["files"],
        json!([{"path": "code.rs", "status": "A"}])
    );
    assert_eq!(
        ask(&home, "git.blame", json!({"path": "code.rs"}))["lineCount"],
        39
    );
}

#[test]
fn a_clone_without_trees_still_has_its_log() {
    let mut home = forked();
    home.git("config uploadpack.allowFilter true");
    home.git(&format!(
        "clone --filter=tree:0 file://{} ../partial",
        home.workspace.display()
    ));
    home.workspace = home.root.join("partial");
    assert_eq!(
        each(&ask(&home, "git.log", json!({}))["commits"], "fileCount"),
        json!([null, null])
    );
}
