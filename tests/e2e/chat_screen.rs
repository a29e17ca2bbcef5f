//! What `odinn chat` leaves on a screen, and what can be typed into it.

use odinn_tests::{
    Tmux,
    provider::{Provider, Step, call, say},
};
use serde_json::{Value, json};

use crate::{assert_mentions, each};

fn last_message(provider: &Provider) -> Value {
    let mut request = provider.last();
    request["messages"].as_array_mut().unwrap().pop().unwrap()
}

#[test]
fn an_answer_is_rendered_and_a_call_is_one_line() {
    let (home, _, provider) = Provider::serving();
    home.write("a.txt", "one\ntwo\n");
    let long = "word ".repeat(30);
    provider.play([
        call("workspace.readText", json!({"path": "a.txt"})),
        call("workspace.readText", json!({"path": "b.txt"})),
        say(&format!(
            "## Found\n- **two** lines\n{long}\n```rust\nlet a = 1;\n```"
        )),
        Step::Stall(format!("Still *going* {long}")),
    ]);
    let tmux = Tmux::open(&home, "chat");
    tmux.at_prompt().enter("Read it");
    let screen = tmux.expect("% of");
    assert_mentions(
        &screen,
        "> Read it\n✓ workspace.readText a.txt · 2 lines\n✗ workspace.readText b.txt · ",
    );
    assert_mentions(&screen, "Found\n• two lines\nword");
    assert_eq!(screen.matches("word").count(), 30, "{screen}");
    assert_mentions(tmux.run(&["capture-pane", "-p", "-e"]), "let\x1b[39m a");

    tmux.at_prompt().enter("More").expect("Still going word");
    let screen = tmux.press("C-c").expect("Stopped.");
    assert_eq!(screen.matches("Still going").count(), 1, "{screen}");
    tmux.at_prompt().press("C-d").assert_restored();
}

#[test]
fn what_is_typed_meanwhile_reaches_the_model_at_its_next_step() {
    let (home, http, provider) = Provider::serving();
    provider.play([
        call("workspace.list", json!({})),
        say("Listed"),
        say("Later"),
    ]);
    provider.hold(true);
    let tmux = Tmux::open(&home, "chat");
    tmux.at_prompt().enter("List them").expect("Working");
    provider.wait_for_requests(1);
    tmux.enter("Only the new ones").expect("(waits)");
    tmux.enter("/cost").expect("/cost (waits)");
    tmux.press("unfinishedé")
        .press("BSpace")
        .expect("> unfinished\n");
    provider.hold(false);
    tmux.expect("This chat: 80 tokens");
    assert_eq!(last_message(&provider)["content"], "Only the new ones");

    tmux.expect("\n> unfinished\n");
    tmux.press("Enter").expect("Later");
    assert_mentions(last_message(&provider), "unfinished");
    assert_mentions(provider.last(), "Only the new ones");
    let session = crate::text(&http.get("/sessions").ok()["sessions"][0]["id"]).to_owned();
    let conversation = http.get(&format!("/sessions/{session}/conversation"));
    assert_mentions(conversation.text, r#"{"heard":"Only the new ones"}"#);
}

#[test]
fn the_end_of_a_sentence_is_not_taken_for_the_answer_to_a_question() {
    let (home, _, provider) = Provider::serving();
    provider.play([crate::drafts::write("a.txt", "new"), say("Left alone")]);
    provider.hold(true);
    let tmux = Tmux::open(&home, "chat");
    tmux.at_prompt().enter("Write it").expect("Working");
    tmux.press("Do it differentl").expect("differentl");
    provider.hold(false);
    tmux.expect("A question waits");
    tmux.enter("y").expect("+new");
    tmux.enter("n").expect("Left alone");
    assert!(!home.workspace.join("a.txt").exists());
    assert_mentions(provider.last(), "Do it differently");
}

#[test]
fn lines_are_continued_pasted_and_completed() {
    let (home, _, provider) = Provider::serving();
    home.write("docs/my notes.txt", "Buy seeds");
    provider.play([say("First"), say("Second"), say("Third")]);
    let tmux = Tmux::open(&home, "chat");
    tmux.at_prompt()
        .press("one")
        .press("M-Enter")
        .enter("two\\")
        .enter("three")
        .expect("First");
    assert_mentions(
        last_message(&provider)["content"].as_str().unwrap(),
        "one\ntwo\\\nthree",
    );

    tmux.at_prompt().run(&["set-buffer", "a\nb\n"]);
    tmux.run(&["paste-buffer", "-p"]);
    tmux.enter("c").expect("Second");
    assert_mentions(
        last_message(&provider)["content"].as_str().unwrap(),
        "a\nb\nc",
    );

    tmux.at_prompt().press("@do").press("Tab").expect("@docs/");
    tmux.press("Tab").expect("@docs/my\\ notes.txt");
    tmux.press("Enter").expect("Third");
    assert_mentions(last_message(&provider), "Buy seeds");
    tmux.at_prompt().press("/cos").press("Tab").expect("/cost");
}

#[test]
fn a_chat_is_found_by_its_words_and_shows_what_has_changed() {
    let (home, _, provider) = Provider::serving();
    home.write("a.txt", "old\n");
    home.git("init");
    home.git("add .");
    home.git("commit -m first");
    home.write("a.txt", "new\n");
    provider.play([say("Plant tomatoes"), say("Pay it"), say("In May")]);
    home.piped(&["chat"], "The garden\n/new\nThe invoice\n");

    let tmux = Tmux::open(&home, "chat");
    tmux.at_prompt().enter("/diff").expect("-old\n+new");
    tmux.at_prompt().enter("/resume").expect("A number");
    tmux.enter("tomatoes").expect("tomatoes\n 1");
    tmux.enter("1").expect("Going on with \"The garden\"");
    tmux.at_prompt().enter("When?").expect("In May");
    assert_mentions(provider.last(), "Plant tomatoes");
}

#[test]
fn a_pipe_gets_only_the_final_answer() {
    let (home, _, provider) = Provider::serving();
    let narrated =
        "Let me look.\n<tool_call>{\"name\": \"workspace_list\", \"arguments\": {}}</tool_call>";
    provider.play([say(narrated), say("It is **empty**")]);
    let output = home.odinn(&["ask", "What is here?"]);
    assert_eq!(String::from_utf8_lossy(&output.stdout), "It is **empty**\n");
    assert_mentions(
        String::from_utf8_lossy(&output.stderr),
        "Let me look.\n> workspace.list",
    );
}

#[test]
fn continuing_never_lands_in_the_session_of_a_schedule() {
    let (home, _, provider) = Provider::serving();
    provider.always(say("Yes"));
    home.piped(&["chat"], "My own chat\n");
    home.json(&[
        "cron",
        "add",
        "--name",
        "digest",
        "--schedule",
        "0 8 * * *",
        "--prompt",
        "Digest",
    ]);
    let ran = home.json(&["cron", "run", "digest"]);
    home.text(&[
        "ask",
        "--session",
        crate::text(&ran["result"]["output"]["sessionId"]),
        "Why?",
    ]);
    home.text(&["ask", "-c", "And?"]);
    assert_mentions(
        &each(&provider.last()["messages"], "content")[1],
        "My own chat",
    );
}
