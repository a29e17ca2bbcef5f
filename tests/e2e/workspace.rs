use std::{fs, os::unix::fs::symlink};

use odinn_tests::Home;
use serde_json::json;

use crate::{assert_mentions, each};

#[test]
fn nothing_outside_or_sensitive_is_read() {
    let (home, http) = Home::serving();
    let outside = home.root.join("outside");
    fs::write(&outside, "secret").unwrap();
    symlink(&outside, home.workspace.join("link")).unwrap();
    symlink(&home.root, home.workspace.join("folder")).unwrap();
    fs::hard_link(&outside, home.workspace.join("twin")).unwrap();
    assert!(
        home.command("mkfifo")
            .arg("pipe")
            .status()
            .unwrap()
            .success()
    );
    for path in [".env", "a/.ENV.local", "a/id.pem", ".git/config"] {
        home.write(path, "secret");
        assert_mentions(
            http.run("workspace.read", json!({"path": path}))
                .refused(400),
            "sensitive",
        );
    }
    for path in [
        "../outside",
        outside.to_str().unwrap(),
        "link",
        "folder/outside",
        "twin",
        "pipe",
        "a\\..\\b",
    ] {
        http.run("workspace.read", json!({"path": path}))
            .refused(400);
    }
    assert_eq!(
        http.output("workspace.search", json!({"query": "secret"}))["matches"],
        json!([])
    );
}

#[test]
fn the_state_folder_is_hidden_even_inside_the_workspace() {
    let home = Home::default();
    let read = [
        "run",
        "--workspace",
        "..",
        "--tool",
        "workspace.read",
        "--input-json",
        r#"{"path": "state/gateway.token"}"#,
    ];
    assert_mentions(home.fails(&read), "sensitive");
    home.fails(&["run", "--workspace", "../state", "--tool", "workspace.list"]);
}

#[test]
fn listing_ignores_what_git_ignores() {
    let (home, http) = Home::serving();
    home.git("init");
    home.write(
        ".gitignore",
        "\u{feff}*.log\r\n!keep.log\r\n/top\r\nbuild/\r\n# note\r\ndeep/**/x\r\n\\#hash\r\n",
    );
    home.write("sub/.gitignore", "local\n!*.log");
    let paths = "a.log keep.log top sub/top sub/b.log sub/local local build/a sub/build deep/1/2/x deep/y #hash";
    paths.split(' ').for_each(|path| drop(home.write(path, "")));
    let listing = http.output("workspace.list", json!({"recursive": true}));
    let files = listing["entries"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|entry| entry["type"] == "file");
    let mut ours: Vec<_> = files.map(|entry| entry["path"].as_str().unwrap()).collect();
    ours.sort_unstable();
    assert_eq!(
        ours,
        home.git("ls-files --others --exclude-standard")
            .lines()
            .collect::<Vec<_>>()
    );
}

#[test]
fn a_byte_limit_never_splits_a_character() {
    let (home, http) = Home::serving();
    for (prefix, expected) in [("", "界"), ("a", "a界"), ("ab", "ab")] {
        home.write("wide", format!("{prefix}{}", "界".repeat(2000)));
        for tool in ["workspace.read", "workspace.readText"] {
            assert_eq!(
                http.output(tool, json!({"path": "wide", "maxBytes": 4}))["content"],
                expected
            );
        }
    }
}

#[test]
fn content_reaches_the_caller_and_not_the_state_folder() {
    let (home, http) = Home::serving();
    home.write("note", "first\r\nthe Ünïcode marmalade\r\n");
    let found = http.output("workspace.search", json!({"query": "üNÏCODE MARMALADE"}));
    assert_eq!(
        found["matches"][0]["matches"],
        json!([{"line": 2, "text": "the Ünïcode marmalade"}])
    );
    assert_mentions(
        &http.output(
            "workspace.diff",
            json!({"path": "note", "before": "old marmalade\n"}),
        )["diff"],
        "-old",
    );
    http.output("workspace.read", json!({"path": "note"}));
    assert!(!home.state_holds("marmalade"));
    assert!(!home.state_holds("MARMALADE"));
}

#[test]
fn a_cursor_belongs_to_its_request() {
    let (home, http) = Home::serving();
    for name in ["a", "b", "c"] {
        home.write(name, "");
    }
    let cursor = http.output("workspace.list", json!({"limit": 2}))["nextCursor"].take();
    assert_eq!(
        each(
            &http.output("workspace.list", json!({"limit": 2, "cursor": cursor}))["entries"],
            "path"
        ),
        json!(["c"])
    );
    http.run(
        "workspace.list",
        json!({"limit": 2, "recursive": true, "cursor": cursor}),
    )
    .refused(400);
}
