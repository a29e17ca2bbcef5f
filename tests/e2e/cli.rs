use std::fs::File;

use odinn_tests::{Home, program};
use serde_json::{Value, json};

use crate::{assert_mentions, each};

#[test]
fn a_run_works_where_it_is_typed_and_reads_stdin() {
    let home = Home::default();
    home.write("inner/note.txt", "inside");
    let input = home.write(
        "input.json",
        "\u{feff}{\r\n// which\r\n\"path\": \"note.txt\",\r\n}",
    );
    let mut run = home.command(program("odinn"));
    run.args([
        "run",
        "--tool",
        "workspace.read",
        "--input-file",
        "-",
        "--workspace",
        "inner",
    ]);
    let result: Value = serde_json::from_slice(
        &run.stdin(File::open(input).unwrap())
            .output()
            .unwrap()
            .stdout,
    )
    .unwrap();
    assert_eq!(result["output"]["content"], "inside");

    let id = result["id"].as_str().unwrap();
    assert_eq!(
        home.json(&["run", "show", id])["workspaceRoot"],
        json!(home.workspace.join("inner"))
    );
    let types = each(&home.json(&["run", "events", id]), "type");
    assert_eq!(
        types,
        json!([
            "tool-request",
            "policy-check",
            "execution-admitted",
            "tool-result"
        ])
    );
}

#[test]
fn all_follows_the_cursor() {
    let home = Home::default();
    let names: Vec<String> = (10..35).map(|n| format!("{n}.txt")).collect();
    names
        .iter()
        .for_each(|name| drop(home.write(name, "a needle")));
    let input = r#"{"query": "NEEDLE", "limit": 10}"#;
    let output = &home.json(&[
        "run",
        "--tool",
        "workspace.search",
        "--input-json",
        input,
        "--all",
    ])["output"];
    assert_eq!(each(&output["matches"], "path"), json!(names));
    assert_eq!(output["searchedFiles"], 25);
    assert_eq!(output["nextCursor"], Value::Null);
    assert_eq!(home.json(&["runs"]).as_array().unwrap().len(), 3);
}

#[test]
fn failures_name_the_cause_and_the_next_step() {
    let home = Home::default();
    for (words, expected) in [
        (
            &["run", "--tool", "text.echo", "--input-json", "{"][..],
            "--input-json, line 1",
        ),
        (
            &[
                "run",
                "--tool",
                "text.echo",
                "--input-json",
                &"[".repeat(50_000),
            ],
            "--input-json",
        ),
        (
            &["run", "--tool", "text.echo", "--input-file", "absent"],
            "cannot read absent",
        ),
        (
            &["run", "--tool", "workspace.read"],
            "`odinn tools workspace.read`",
        ),
        (
            &[
                "run",
                "--tool",
                "workspace.list",
                "--input-json",
                r#"{"limit": 5.0, "maxDepth": 99}"#,
            ],
            "`maxDepth`",
        ),
        (&["run", "--tool", "git.log"], "not in a Git checkout"),
        (
            &["run", "--tool", "workspace.list", "--workspace", "absent"],
            "cannot open the workspace",
        ),
        (&["show", "--run", "absent"], "`odinn runs`"),
        (&["status", "--nonsense"], "--nonsense"),
    ] {
        assert_mentions(home.fails(words), expected);
    }
}

#[test]
fn a_closed_pipe_is_quiet() {
    let home = Home::default();
    for words in [
        &["tools"][..],
        &["audit"],
        &["help", "--all"],
        &["completions", "bash"],
        &["logs"],
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran = home
            .command(program("odinn"))
            .args(words)
            .stdout(writer)
            .output()
            .unwrap();
        assert!(ran.status.success(), "{words:?}: {ran:?}");
        assert!(ran.stderr.is_empty(), "{words:?}: {ran:?}");
    }
}
