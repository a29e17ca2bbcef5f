//! Drafts, with no engine: editing unasked, the one review, and all that can be answered to it.

use std::{fs, os::unix::fs::PermissionsExt};

use odinn_tests::{
    Client, Home, Terminal,
    provider::{Provider, Step, call, refuse, say},
};
use serde_json::{Value, json};

use crate::{agent::conversation, assert_mentions, each, text};

pub fn write(path: &str, content: &str) -> Step {
    call(
        "workspace.mutate",
        json!({"operation": "write", "path": path, "content": content}),
    )
}

pub fn edit(path: &str, find: &str, replace: &str) -> Step {
    call(
        "workspace.patch",
        json!({"path": path, "find": find, "replace": replace}),
    )
}

pub fn read(home: &Home, path: &str) -> String {
    fs::read_to_string(home.workspace.join(path)).unwrap()
}

/// Gives the draft's id.
pub fn draft(http: &Client, provider: &Provider, steps: impl IntoIterator<Item = Step>) -> String {
    provider.play(steps.into_iter().chain([say("Done.")]));
    let result = http.output("agent.run", json!({"prompt": "Do it", "draft": true}));
    text(&result["draft"]["id"]).into()
}

#[track_caller]
pub fn only_question(http: &Client) -> Value {
    let mut waiting = http.get("/approvals").ok();
    assert_eq!(each(&waiting, "tool"), json!(["draft.apply"]));
    waiting[0].take()
}

#[test]
fn edits_ask_nothing_and_one_approval_applies_all_and_one_undo_takes_it_back() {
    let (home, http, provider) = Provider::serving();
    home.write("a.txt", "quince\n");
    home.write("old/b.txt", "b\n");
    home.write("gone.txt", "x\n");
    home.git("init");
    home.git("add .");
    home.git("commit -m first");
    let before = home.tree();
    draft(
        &http,
        &provider,
        [
            edit("a.txt", "quince", "medlar"),
            call(
                "workspace.mutate",
                json!({"operation": "move", "path": "old", "to": "new"}),
            ),
            call(
                "workspace.mutate",
                json!({"operation": "remove", "path": "gone.txt"}),
            ),
            call("workspace.readText", json!({"path": "/workspace/a.txt"})),
            call("workspace.search", json!({"query": "medlar"})),
            call("git.status", json!({})),
            call("git.diff", json!({})),
        ],
    );
    let results = provider.results();
    assert_eq!(
        results[0],
        json!({"ok": true, "applied": true, "changed": ["a.txt"]})
    );
    assert_mentions(&results[3], "medlar");
    assert_mentions(&results[4], "a.txt");
    for path in ["a.txt", "gone.txt", "old/b.txt", "new/b.txt"] {
        assert_mentions(&results[5], path);
    }
    assert_mentions(text(&results[6]), "-quince\n+medlar");
    assert_mentions(provider.last(), "You cannot run commands");
    assert!(!provider.last()["tools"].to_string().contains("workbench"));
    assert_eq!(home.tree(), before);
    assert_eq!(home.json(&["checkpoint", "list"])["checkpoints"], json!([]));

    let question = only_question(&http);
    assert_eq!(question["grantable"], false);
    assert_eq!(question["shown"]["account"], "The model says:\n> Done.");
    for part in [
        "-quince\n+medlar",
        "# gone.txt: file removed",
        "# new/b.txt: new file",
        "# old: folder removed",
    ] {
        assert_mentions(text(&question["input"]["diff"]), part);
    }
    http.approve_next();
    assert_eq!(
        home.git("status --porcelain"),
        " M a.txt\n D gone.txt\n D old/b.txt\n?? new/\n"
    );
    assert_eq!(home.json(&["draft", "list"])["drafts"], json!([]));
    home.json(&["undo", "--yes"]);
    assert_eq!(home.git("status --porcelain"), "");
    assert!(!home.text(&["audit"]).contains("medlar"));
    assert_eq!(home.json(&["audit", "verify"])["valid"], true);
}

#[test]
fn a_turn_that_changes_nothing_leaves_nothing_and_the_next_draft_sees_the_owners_files() {
    let (home, http, provider) = Provider::serving();
    home.write("a.txt", "one\n");
    home.write("b.txt", "b\n");
    let id = draft(
        &http,
        &provider,
        [write("a.txt", "mine"), write("stray.txt", "x")],
    );
    home.json(&["draft", "discard", &id]);
    assert_eq!(http.get("/approvals").ok(), json!([]));

    home.write("a.txt", "two\n");
    home.write("c.txt", "c\n");
    fs::remove_file(home.workspace.join("b.txt")).unwrap();
    provider.play([
        call("workspace.readText", json!({"path": "a.txt"})),
        call("workspace.list", json!({})),
        say("Seen."),
    ]);
    let result = http.output("agent.run", json!({"prompt": "Look", "draft": true}));
    assert_eq!(result.get("draft"), None);
    assert_mentions(&provider.results()[0], "two");
    let listed = provider.results()[1].to_string();
    assert_eq!(
        ["a.txt", "b.txt", "c.txt", "stray"].map(|name| listed.contains(name)),
        [true, false, true, false]
    );
    assert_eq!(http.get("/drafts").ok()["drafts"], json!([]));
    assert_eq!(fs::read_dir(home.state.join("copies")).unwrap().count(), 1);
}

#[test]
fn the_owners_later_work_is_merged_and_a_conflict_loses_neither_side() {
    let (home, http, provider) = Provider::serving();
    home.write("a.txt", "1\n2\n3\n");
    home.write("b.txt", "x\n");
    let id = draft(
        &http,
        &provider,
        [edit("a.txt", "1", "one"), edit("b.txt", "x", "draft")],
    );
    home.write("a.txt", "1\ntwo\n3\n");
    home.write("b.txt", "owner\n");
    let before = home.tree();
    let approve = format!(
        "POST /approvals/{}/approve",
        text(&only_question(&http)["id"])
    );
    assert_mentions(
        http.send(&approve, json!({})).refused(409),
        "your own changes: b.txt",
    );
    assert_eq!(home.tree(), before);
    assert_eq!(
        home.json(&["draft", "show", &id])["conflicts"],
        json!(["b.txt"])
    );

    provider.play([
        call("workspace.readText", json!({"path": "b.txt"})),
        write("b.txt", "both\n"),
        say("Merged."),
    ]);
    home.json(&["draft", "revise", &id, "Keep", "both", "--json"]);
    assert_mentions(
        provider.last(),
        "settle any conflict that is marked in them: b.txt",
    );
    assert_mentions(provider.last(), "It was begun for this request: Do it");
    assert_mentions(
        text(&provider.results()[0]),
        "<<<<<<< draft\n2\tdraft\n3\t=======\n4\towner",
    );
    home.write("a.txt", "1\ntwo\nthree\n");
    http.approve_next();
    assert_eq!(read(&home, "a.txt"), "one\ntwo\nthree\n");
    assert_eq!(read(&home, "b.txt"), "both\n");
}

#[test]
fn files_as_people_save_them_come_back_byte_for_byte() {
    let (home, http, provider) = Provider::serving();
    home.write("a b/é.txt", "\u{feff}one\r\ntwo\r\nend");
    let script = home.write("run.sh", "old\n");
    fs::set_permissions(&script, fs::Permissions::from_mode(0o750)).unwrap();
    let id = draft(
        &http,
        &provider,
        [edit("a b/é.txt", "one", "1"), edit("run.sh", "old", "new")],
    );
    home.write("a b/é.txt", "\u{feff}one\r\ntwo\r\nEND");
    home.json(&["draft", "apply", &id]);
    assert_eq!(read(&home, "a b/é.txt"), "\u{feff}1\r\ntwo\r\nEND");
    assert_eq!(
        script.metadata().unwrap().permissions().mode() & 0o777,
        0o750
    );
}

#[test]
fn some_files_are_applied_and_the_rest_outlasts_a_denial_an_expiry_and_a_restart() {
    let (mut home, http, provider) = Provider::serving();
    let folder = call(
        "workspace.mutate",
        json!({"operation": "mkdir", "path": "new"}),
    );
    let id = draft(
        &http,
        &provider,
        [
            folder,
            write("new/a.txt", "a"),
            write("new/b.txt", "b"),
            write("c.txt", "c"),
        ],
    );
    let digest = home.json(&["draft", "show", "last"])["digest"].take();
    assert_mentions(
        home.fails(&["draft", "apply", &id, "d.txt"]),
        "does not change this path",
    );
    let applied = home.json(&["draft", "apply", &id, "./new/a.txt"]);
    assert_eq!(applied["applied"], json!(["new", "new/a.txt"]));
    assert_eq!(applied["remaining"], 2);
    assert_eq!(http.get("/approvals").ok(), json!([]));
    assert_mentions(
        home.fails(&["draft", "apply", &id, "--digest", text(&digest)]),
        "has changed since",
    );

    provider.play([say("As it is."), say("Still.")]);
    home.json(&["draft", "revise", &id, "--json"]);
    home.json(&["deny", text(&only_question(&http)["id"])]);
    home.json(&["draft", "revise", &id, "--json"]);
    home.stop();
    home.alter_database("UPDATE approvals SET expires_at = 1");
    fs::remove_dir_all(home.state.join("copies")).unwrap();
    let http = home.start();
    assert_eq!(each(&http.inbox_with(1, "drafts"), "id"), json!([id]));
    assert_mentions(
        home.text(&["draft", "show", &id, "--diff"]),
        "> Still.\n\n# c.txt: new file",
    );
    http.post(&format!("/drafts/{id}/apply"), json!({}));
    assert_eq!(read(&home, "new/b.txt") + &read(&home, "c.txt"), "bc");
    assert_mentions(http.get(&format!("/drafts/{id}")).refused(404), "draft");
}

#[test]
fn a_conversation_goes_on_in_its_draft_and_hears_what_became_of_it() {
    let (home, http, provider) = Provider::serving();
    let ask = conversation(&http);
    let turn = |words: &str| {
        let mut task = ask(words);
        task["draft"] = true.into();
        http.output("agent.run", task)["draft"].take()
    };
    provider.play([
        write("a.txt", "one"),
        say("A."),
        edit("a.txt", "one", "two"),
        say("B."),
        say("C."),
    ]);
    let first = turn("Write it");
    assert_eq!(turn("Change it")["id"], first["id"]);
    assert_mentions(text(&only_question(&http)["input"]["diff"]), "+two");
    http.approve_next();
    assert_eq!(read(&home, "a.txt"), "two");
    assert_eq!(turn("Thanks"), Value::Null);
    assert_mentions(provider.last(), "(I applied your draft.)");
}

#[test]
fn a_draft_gives_no_way_to_what_is_sensitive_protected_ignored_or_elsewhere() {
    let (home, http, provider) = Provider::serving();
    home.write(".env", "KEY=quince");
    home.write(".gitignore", "out\n");
    let notes = home.root.join("notes");
    fs::create_dir(&notes).unwrap();
    home.json(&[
        "config",
        "folder",
        "add",
        "notes",
        notes.to_str().unwrap(),
        "--write",
    ]);
    draft(
        &http,
        &provider,
        [
            write(".env", "x"),
            write(".profile", "x"),
            write("out", "x"),
            write(notes.join("n.txt").to_str().unwrap(), "x"),
            write("a.txt", "a"),
        ],
    );
    let causes = [
        "sensitive",
        "protected",
        "a draft would not keep it",
        "other folders may only be read",
    ];
    for (result, cause) in provider.results().iter().zip(causes) {
        assert_mentions(result, cause);
    }
    assert_eq!(only_question(&http)["input"]["paths"], json!(["a.txt"]));
    assert!(!home.state_holds("quince"));
}

#[test]
fn a_turn_that_fails_pauses_or_is_killed_keeps_its_edits() {
    let (mut home, http, provider) = Provider::serving();
    let task = json!({"prompt": "Do it", "draft": true});
    provider.play([write("failed.txt", "x"), refuse(401, "the key was revoked")]);
    assert_mentions(
        home.fails(&["ask", "Do it", "--draft"]),
        "Its changes are kept in a draft",
    );

    let remember = call("memory.remember", json!({"text": "A fact"}));
    let look = || call("workspace.readText", json!({"path": "paused.txt"}));
    provider.play([
        write("paused.txt", "medlar"),
        look(),
        remember,
        look(),
        say("Done."),
    ]);
    assert_eq!(
        http.output("agent.run", task.clone())["pendingApproval"]["tool"],
        "memory.remember"
    );
    home.json(&["workbench", "clean"]);
    http.approve_next();
    http.inbox_with(1, "answers");
    assert_mentions(&provider.results()[3], "medlar");

    provider.play([write("killed.txt", "x"), Step::Stall("Half".into())]);
    http.post("/jobs", json!({"tool": "agent.run", "input": task}));
    provider.wait_for_requests(2);
    assert_mentions(
        home.fails(&["draft", "discard", "last"]),
        "a turn is at work",
    );
    home.kill();
    home.start();
    assert_eq!(home.tree(), []);
    for draft in home.json(&["draft", "list"])["drafts"].as_array().unwrap() {
        home.json(&["draft", "apply", text(&draft["id"])]);
    }
    assert_eq!(
        ["failed.txt", "paused.txt", "killed.txt"].map(|path| read(&home, path)),
        ["x", "medlar", "x"]
    );
}

#[test]
fn at_a_terminal_the_review_can_send_it_back_and_choose_files() {
    let (home, _http, provider) = Provider::serving();
    provider.play([
        write("a.txt", "one\n"),
        say("First."),
        write("b.txt", "two\n"),
        say("Second."),
    ]);
    let mut chat = Terminal::open(&home, &["chat", "--draft"]);
    chat.expect("> ")
        .press("Write it\r")
        .expect("+one")
        .expect("[L]ater: ")
        .press("r\r");
    chat.expect("What should change? ")
        .press("Add b\r")
        .expect("+two")
        .expect("[L]ater: ")
        .press("s\r");
    chat.expect("a.txt (new file")
        .press("n\r")
        .expect("b.txt (new file")
        .press("y\r");
    chat.expect("The rest stays in the draft.");
    assert_eq!(home.tree().len(), 1);
    assert_eq!(read(&home, "b.txt"), "two\n");
    chat.expect("> ")
        .press("/undo\r")
        .expect("Undo? ")
        .press("y\r")
        .expect("Undone.");
    assert_eq!(home.tree(), []);
}

#[test]
fn a_draft_outlasts_its_chat_without_what_was_said_there() {
    let (home, http, provider) = Provider::serving();
    let session = http.post("/sessions", json!({}))["id"].take();
    provider.play([write("a.txt", "quince"), say("A private answer")]);
    let turn =
        json!({"prompt": "A private wish", "sessionId": session, "converse": true, "draft": true});
    http.output("agent.run", turn);
    assert_mentions(home.text(&["draft", "list"]), "A private wish");

    http.output("session.delete", json!({"sessionId": session}));
    let shown = home.text(&["draft", "show", "last"]);
    assert!(!shown.contains("A private"), "{shown}");
    home.json(&["draft", "apply", "last"]);
    assert_eq!(read(&home, "a.txt"), "quince");
}
