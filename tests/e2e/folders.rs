//! Other folders, which the operator has opened to the file tools.

use std::fs;

use odinn_tests::provider::{Provider, call, say};
use serde_json::json;

use crate::{assert_mentions, model_tools::shown};

#[test]
fn a_folder_is_out_of_reach_until_it_is_added_and_then_under_the_same_rules() {
    let (home, http, provider) = Provider::serving();
    home.write("../notes/a.md", "Buy tea");
    home.write("../notes/.env", "hidden");
    let read = || ("workspace.readText", json!({"path": "~/notes/a.md"}));
    let [outside] = shown(&http, &provider, [read()]);
    assert_mentions(outside, "outside the workspace");

    let added = home.json(&["config", "folder", "add", "notes", "../notes"]);
    assert_eq!(
        added["folders"]["notes"]["path"],
        json!(home.root.join("notes"))
    );
    home.write("a.md", "Our own");
    let own = json!({"folder": "notes", "path": home.workspace.join("a.md")});
    assert_eq!(
        shown(&http, &provider, [("workspace.readText", own)]),
        ["1\tOur own"]
    );
    let [note, sensitive, beside, change] = shown(
        &http,
        &provider,
        [
            read(),
            ("workspace.readText", json!({"path": "../notes/.env"})),
            ("workspace.list", json!({"path": "~/notes/.."})),
            (
                "workspace.patch",
                json!({"path": "~/notes/a.md", "find": "tea", "replace": "milk"}),
            ),
        ],
    );
    assert_mentions(&provider.last()["messages"][0], "notes (read only)");
    assert!(note.as_str().unwrap().ends_with("/notes/]\n1\tBuy tea"));
    assert_mentions(sensitive, "sensitive");
    assert_mentions(beside, "outside the workspace");
    assert_mentions(change, "may only be read");
    assert_eq!(
        http.output(
            "workspace.readText",
            json!({"folder": "notes", "path": "a.md"})
        )["content"],
        "Buy tea"
    );

    home.json(&["config", "folder", "remove", "notes"]);
    assert_mentions(
        http.run("workspace.list", json!({"folder": "notes"})).text,
        "no folder has that name",
    );
    assert_mentions(
        home.fails(&["config", "folder", "add", "own", "../state"]),
        "Odinn's own",
    );
    assert_mentions(
        home.fails(&["config", "folder", "add", "none", "nowhere"]),
        "Name a folder that exists",
    );
    assert_mentions(
        home.fails(&["config", "set", "folders.all", r#"{"path": "/"}"#]),
        "--confirm-impact",
    );
}

#[test]
fn changes_in_two_folders_are_each_approved_and_undone_together() {
    let (home, http, provider) = Provider::serving();
    let files = [
        home.write("a.md", "tea"),
        home.write("../notes/a.md", "tea"),
    ];
    home.json(&["config", "folder", "add", "notes", "../notes", "--write"]);
    let edit = |path| {
        call(
            "workspace.patch",
            json!({"path": path, "find": "tea", "replace": "milk"}),
        )
    };
    provider.play([edit("a.md"), edit("~/notes/a.md"), say("Done")]);
    http.post(
        "/jobs",
        json!({"id": "r", "tool": "agent.run", "input": {"prompt": "Go"}}),
    );
    for folder in ["work", "notes"] {
        let approval =
            odinn_tests::wait_for("a question", || http.get("/approvals").ok().get(0).cloned());
        assert_eq!(approval["workspace"], json!(home.root.join(folder)));
        home.json(&["approve", approval["id"].as_str().unwrap()]);
    }
    provider.wait_for_requests(3);
    assert_eq!(provider.results()[1]["folder"], "notes");
    let contents = || {
        files
            .each_ref()
            .map(|file| fs::read_to_string(file).unwrap())
    };
    assert_eq!(contents(), ["milk", "milk"]);
    home.json(&["undo", "r", "--yes"]);
    assert_eq!(contents(), ["tea", "tea"]);
}

#[test]
fn an_approval_does_not_follow_a_name_to_another_folder() {
    let (home, http, provider) = Provider::serving();
    home.write("../notes/a.md", "tea");
    let other = home.write("../other/a.md", "tea");
    home.json(&["config", "folder", "add", "notes", "../notes", "--write"]);
    provider.play([
        call(
            "workspace.patch",
            json!({"path": "~/notes/a.md", "find": "tea", "replace": "milk"}),
        ),
        say("No"),
    ]);
    let approval = http.output("agent.run", json!({"prompt": "Go"}))["pendingApproval"].take();
    home.json(&["config", "folder", "add", "notes", "../other", "--write"]);
    assert_mentions(
        home.failed_check(&["approve", approval["id"].as_str().unwrap()]),
        "has been moved",
    );
    assert_eq!(fs::read_to_string(other).unwrap(), "tea");
}
