//! `git.commit`, judged by Git itself.

use std::{fs, os::unix::fs::PermissionsExt};

use odinn_tests::{Client, Home, provider::Provider};
use serde_json::{Value, json};

use crate::{
    assert_mentions,
    drafts::{draft, edit, only_question, read, write},
    text,
};

fn checkout(home: &Home) {
    fs::write(
        home.root.join(".gitconfig"),
        "[user]\nname = Owner\nemail = owner@example.invalid\n",
    )
    .unwrap();
    home.git("init");
    home.json(&["config", "capability", "grant", "git.write"]);
}

fn ask(http: &Client, paths: &[&str]) -> Value {
    http.run(
        "git.commit",
        json!({"message": "Say more\n\nAnd why.", "paths": paths}),
    )
    .ok()["pendingApproval"]
        .take()
}

#[test]
fn it_is_off_until_granted_and_then_commits_only_the_named_paths_and_can_be_undone() {
    let (home, http) = Home::serving();
    assert_mentions(home.fails(&["run", "--tool", "git.commit"]), "git.write");
    checkout(&home);
    for name in ["a", "staged", "dir/gone"] {
        home.write(name, "one\n");
    }
    home.git("add .");
    home.git("commit -m first");
    for name in ["a", "staged", "dir/new", "dir/.env"] {
        home.write(name, "two\n");
    }
    fs::remove_file(home.workspace.join("dir/gone")).unwrap();
    home.git("add staged");
    let hook = home.write(".git/hooks/pre-commit", "#!/bin/sh\ntouch hooked\n");
    fs::set_permissions(hook, fs::Permissions::from_mode(0o755)).unwrap();
    home.git("config commit.gpgsign true");
    let before = home.git("status --porcelain");

    let question = ask(&http, &["a", "dir"]);
    assert_eq!(question["grantable"], false);
    assert_eq!(
        question["warning"],
        "Your Git hooks will not run: pre-commit. Your Git signs commits, but this one will not be signed."
    );
    assert_mentions(&question["shown"]["arguments"], "Say more");
    assert_mentions(
        &question["input"]["diff"],
        "a commit on main, by Owner <owner@example.invalid>",
    );
    assert_mentions(text(&question["input"]["diff"]), "-one\n+two");
    http.approve_next();
    assert_eq!(
        home.git("show --name-status --format=%an/%ce/%s/%b"),
        "Owner/owner@example.invalid/Say more/And why.\n\n\nM\ta\nD\tdir/gone\nA\tdir/new\n"
    );
    assert_eq!(home.git("status --porcelain"), "M  staged\n?? dir/.env\n");
    home.git("fsck --strict");
    assert!(!home.text(&["audit"]).contains("Say more"));

    home.json(&["undo", "--yes"]);
    assert_eq!(home.git("log --format=%s"), "first\n");
    assert_eq!(home.git("status --porcelain"), before);
}

#[test]
fn what_has_changed_since_the_question_is_not_committed_and_a_buried_commit_stays() {
    let (home, http) = Home::serving();
    checkout(&home);
    home.write("a", "shown\n");
    let stale = ask(&http, &["a"]);
    home.write("a", "other\n");
    let refused = http.post(
        &format!("/approvals/{}/approve", text(&stale["id"])),
        json!({}),
    );
    assert_eq!(refused["output"]["conflicts"][0]["code"], "APPROVAL_STALE");

    // The first commit of a branch, there and back.
    ask(&http, &["."]);
    http.approve_next();
    home.json(&["undo", "--yes"]);
    assert_eq!(
        home.git("status --porcelain --branch"),
        "## No commits yet on main\n?? a\n"
    );

    ask(&http, &["a"]);
    http.approve_next();
    home.git("commit --allow-empty -m later");
    assert_mentions(home.fails(&["undo", "--yes"]), "no longer the tip");
    assert_eq!(home.git("log --format=%s"), "later\nSay more\n");
}

#[test]
fn it_stores_what_git_would_and_refuses_what_only_git_can_do() {
    let (home, http) = Home::serving();
    checkout(&home);
    let refusal = |path| {
        http.run("git.commit", json!({"message": "m", "paths": [path]}))
            .refused(400)
    };
    home.write(".gitattributes", "*.bin filter=lfs\n");
    home.write("large.bin", "x");
    assert_mentions(refusal("large.bin"), "needs a Git filter");
    assert_mentions(refusal("absent"), "no change to commit");

    home.write("dos.txt", "a\r\nb\r\n");
    home.git("config --global core.autocrlf input");
    ask(&http, &["dos.txt"]);
    http.approve_next();
    assert_eq!(home.git("show HEAD:dos.txt"), "a\nb\n");

    home.write("dos.txt", "c\n");
    let merge = home.write(".git/MERGE_HEAD", home.git("rev-parse HEAD"));
    assert_mentions(refusal("dos.txt"), "a merge");
    fs::remove_file(merge).unwrap();
    fs::remove_file(home.root.join(".gitconfig")).unwrap();
    assert_mentions(refusal("dos.txt"), "name and address");
}

#[test]
fn a_draft_is_applied_and_committed_in_one_answer_and_undone_in_one() {
    let (home, http, provider) = Provider::serving();
    checkout(&home);
    home.write("a", "one\n");
    home.git("add .");
    home.git("commit -m first");
    home.git("config commit.gpgsign true");
    home.write("mine", "not the draft's\n");
    let id = draft(
        &http,
        &provider,
        [edit("a", "one", "two"), write("b", "b\n")],
    );
    assert!(!provider.last()["tools"].to_string().contains("git_commit"));
    assert_mentions(
        &only_question(&http)["shown"]["account"],
        "will not be signed",
    );

    // The commit fails after the files have been written, which takes them back.
    let lock = home.write(".git/index.lock", "");
    assert_mentions(
        home.fails(&["draft", "apply", &id, "--commit", "Second"]),
        "no other Git command",
    );
    assert_eq!(read(&home, "a"), "one\n");
    fs::remove_file(lock).unwrap();

    let applied = home.json(&["draft", "apply", &id, "--commit", "Second"]);
    assert_eq!(applied["commitId"], home.git("rev-parse HEAD").trim());
    assert_eq!(home.git("status --porcelain"), "?? mine\n");
    home.json(&["undo", "--yes"]);
    assert_eq!(home.git("log --format=%s"), "first\n");
    assert_eq!(home.git("status --porcelain"), "?? mine\n");
}
