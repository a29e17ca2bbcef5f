//! `odinn acp`, with acpx as the editor, and line by line for what that cannot do.

use std::{
    io::{BufRead, BufReader, Lines, Write},
    process::{Child, ChildStdout, Stdio},
};

use odinn_tests::{
    Home, program,
    provider::{Provider, Step, call, say},
    wait_for,
};
use serde_json::{Value, json};

use crate::{assert_mentions, each, node};

const ACPX: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/node/node_modules/.bin/acpx");

fn edit() -> Step {
    call(
        "workspace.patch",
        json!({"operation": "edit", "path": "a.txt", "find": "old", "replace": "new"}),
    )
}

/// Every message that passed, in either direction.
fn acpx(home: &Home, flags: &str, permission: &str) -> Vec<Value> {
    let agent = format!("{} acp {flags}", program("odinn").display());
    let words = [
        ACPX,
        "--agent",
        &agent,
        permission,
        "--format",
        "json",
        "exec",
        "Change it",
    ];
    let ran = home.command(node()).args(words).output().unwrap();
    let printed = String::from_utf8_lossy(&ran.stdout);
    assert!(
        printed.contains("end_turn"),
        "{printed}{}",
        String::from_utf8_lossy(&ran.stderr)
    );
    printed
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
#[ignore = "needs ODINN_TEST_NODE"]
fn another_program_sees_the_diff_and_its_answer_decides() {
    let (home, _, provider) = Provider::serving();
    for (flags, permission, content) in [
        ("", "--deny-all", "old\n"),
        ("", "--approve-all", "new\n"),
        ("--draft", "--deny-all", "old\n"),
        ("--draft", "--approve-all", "new\n"),
    ] {
        let file = home.write("a.txt", "old\n");
        provider.play([edit(), say("That is all")]);
        let messages = acpx(&home, flags, permission);
        let mut questions = messages
            .iter()
            .filter(|it| it["method"] == "session/request_permission");
        assert_eq!(
            questions.next().unwrap()["params"]["toolCall"]["content"][0],
            json!({"type": "diff", "path": file, "oldText": "old\n", "newText": "new\n"})
        );
        assert_eq!(questions.next(), None);
        let updates = messages.iter().map(|it| &it["params"]["update"]);
        let said = updates
            .clone()
            .filter_map(|it| it["content"]["text"].as_str());
        assert_eq!(String::from_iter(said), "That is all");
        let ending = updates.rev().find_map(|it| it["status"].as_str());
        assert_eq!(
            ending,
            Some(if content == "new\n" {
                "completed"
            } else {
                "failed"
            })
        );
        assert_eq!(
            std::fs::read_to_string(file).unwrap(),
            content,
            "{flags} {permission}"
        );
    }
    assert_eq!(home.json(&["audit", "verify"])["valid"], true);
}

struct Editor {
    agent: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Editor {
    fn open(home: &Home) -> Self {
        let mut command = home.command(program("odinn"));
        let piped = command
            .arg("acp")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut agent = piped.spawn().unwrap();
        let lines = BufReader::new(agent.stdout.take().unwrap()).lines();
        Self { agent, lines }
    }

    fn send(&mut self, message: impl std::fmt::Display) -> &mut Self {
        writeln!(self.agent.stdin.as_ref().unwrap(), "{message}").unwrap();
        self
    }

    fn ask(&mut self, method: &str, params: Value) -> &mut Self {
        self.send(json!({"jsonrpc": "2.0", "id": "mine", "method": method, "params": params}))
    }

    /// The next message that has `text`.
    fn expect(&mut self, text: &str) -> Value {
        let line = self
            .lines
            .find(|line| line.as_ref().unwrap().contains(text));
        serde_json::from_str(&line.unwrap().unwrap()).unwrap()
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        self.agent.wait().ok();
    }
}

#[test]
fn a_turn_is_cancelled_and_its_session_loaded_later() {
    let (home, http, provider) = Provider::serving();
    let folder = home.write("a.txt", "old\n").parent().unwrap().to_owned();
    provider.play([Step::Stall("Once upon".into()), edit(), say("Seeds")]);
    let mut editor = Editor::open(&home);
    assert_eq!(editor.send("{").expect("error")["error"]["code"], -32700);
    assert_eq!(
        editor.ask("session/fork", json!({})).expect("error")["error"]["code"],
        -32601
    );
    let opening = json!({"cwd": folder, "mcpServers": []});
    let id = editor.ask("session/new", opening).expect("result")["result"]["sessionId"].take();
    let cancel = json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": id}});
    for awaited in ["upon", "session/request_permission"] {
        let prompt = json!({"sessionId": id, "prompt": [{"type": "text", "text": "A story"}]});
        editor.ask("session/prompt", prompt).expect(awaited);
        assert_eq!(
            editor.send(&cancel).expect("stopReason")["result"]["stopReason"],
            "cancelled"
        );
        wait_for("the run to end", || {
            (http.get("/tasks?status=active").ok()["tasks"] == json!([])).then_some(())
        });
    }
    assert_eq!(http.get("/approvals").ok(), json!([]));
    assert_eq!(
        each(&http.get("/sessions").ok()["sessions"], "title"),
        json!(["A story"])
    );
    drop(editor);

    let mut editor = Editor::open(&home);
    editor.ask("session/load", json!({"sessionId": id, "cwd": folder}));
    assert_mentions(editor.expect("user_message_chunk"), "A story");
    editor.expect("\"result\"");
    let note = json!({"type": "resource", "resource": {"uri": "file:///my%20note.txt", "text": "Buy seeds"}});
    editor
        .ask("session/prompt", json!({"sessionId": id, "prompt": [note]}))
        .expect("end_turn");
    assert_mentions(provider.last(), "/my note.txt");
    assert_mentions(provider.last(), "<attachment>");
}
