//! `odinn ask`, and `odinn chat` in a real terminal.

use odinn_tests::{
    Home, Terminal,
    provider::{Provider, Step, call, say},
    wait_for,
};
use serde_json::json;

use crate::{assert_mentions, each};

const PROMPT: &str = "\x1b[?2004h";

#[test]
fn ask_takes_piped_input_and_prints_only_text() {
    let (home, _, provider) = Provider::serving();
    provider.play([
        say("a\x1b]0;title\x07\r\nb\u{9b}\u{202e}"),
        say("two"),
        say("<think>hm</think>3 <"),
        say("three"),
    ]);
    let output = home.piped(&["ask", "What", "is this?"], b"\xef\xbb\xbfcaf\xe9\n");
    assert_eq!(
        String::from_utf8(output.stdout).unwrap(),
        "a\u{fffd}]0;title\u{fffd}\nb\u{fffd}\u{fffd}\n"
    );
    assert_mentions(
        provider.last()["messages"][1]["content"].as_str().unwrap(),
        "What is this?\n\n<attachment>\ncaf",
    );
    assert_mentions(
        String::from_utf8_lossy(&home.piped(&["ask", "And?"], "x".repeat(1 << 20)).stderr),
        "its start and its end",
    );
    assert_eq!(home.piped(&["ask"], "A stranger's words").stdout, b"3 <\n");
    assert_mentions(provider.last(), "<attachment>");
    assert_eq!(
        home.json(&["ask", "--json", "Go"])["output"]["content"],
        "three"
    );
    assert_mentions(home.fails(&["ask"]), "no question");
    assert_mentions(home.fails(&["ask", "--continue", "Go"]), "no session");
    assert_mentions(Home::default().fails(&["chat"]), "odinn onboard");
}

#[test]
fn a_file_is_changed_after_its_diff_was_seen_and_then_undone() {
    let (home, _, provider) = Provider::serving();
    let file = home.write("a.txt", "old \x1b[2J\n");
    let edit = call(
        "workspace.patch",
        json!({"operation": "edit", "path": "a.txt", "find": "old", "replace": "new"}),
    );
    provider.play([
        edit.clone(),
        say("Left alone"),
        edit,
        say("Changed"),
        say("Again"),
    ]);
    let mut terminal = Terminal::open(&home, &["chat"]);
    terminal
        .expect(PROMPT)
        .press("Change it\r")
        .expect("> workspace.patch")
        .expect("+new")
        .expect("[y]es")
        .press("\r");
    terminal
        .expect("Left alone")
        .expect(PROMPT)
        .press("\x1b[A")
        .expect("Change it")
        .press("\r");
    terminal.expect("[y]es").press("y\r").expect("Changed");
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "new \x1b[2J\n");
    terminal
        .expect(PROMPT)
        .press("/undo\r")
        .expect("Undo?")
        .press("y\r")
        .expect("Undone.");
    terminal
        .expect(PROMPT)
        .press("/undo\r")
        .expect("no turn of this chat");
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "old \x1b[2J\n");
    terminal
        .expect(PROMPT)
        .press("/remember I like tea\r")
        .expect("Remembered as mem_");
    terminal
        .expect(PROMPT)
        .press("/model big\r")
        .expect("big is not configured")
        .expect(PROMPT)
        .press("\x04");
    assert!(terminal.expect("--session").wait().success());
    assert!(!terminal.screen.contains("\x1b[2J"));

    assert_eq!(
        home.piped(&["chat", "--continue"], "And?\n").stdout,
        b"Again\n"
    );
    assert_mentions(provider.last(), "I undid");
    assert_eq!(each(&provider.results().into(), "ok"), json!([false, true]));
}

#[test]
fn ctrl_c_stops_a_turn_and_keeps_what_was_said() {
    let (home, http, provider) = Provider::serving();
    provider.play([
        Step::Stall("Once upon".into()),
        call(
            "workspace.mutate",
            json!({"operation": "mkdir", "path": "a"}),
        ),
        say("Bye"),
    ]);
    let cancelled = |count: usize| {
        wait_for("the cancel", || {
            (http
                .get("/runs")
                .text
                .matches(r#""status":"cancelled""#)
                .count()
                == count)
                .then_some(())
        });
    };
    let mut terminal = Terminal::open(&home, &["chat"]);
    terminal
        .expect(PROMPT)
        .press("A story\r")
        .expect("Once upon")
        .interrupt()
        .expect("Stopped.");
    cancelled(2);
    terminal
        .expect(PROMPT)
        .press("A folder\r")
        .expect("[y]es")
        .interrupt()
        .expect("Stopped.");
    cancelled(4);
    assert_eq!(http.get("/approvals").ok(), json!([]));
    terminal.expect(PROMPT).press("Well\r").expect("Bye");
    assert_eq!(provider.last()["messages"][2]["content"], "Once upon");
}
