//! Chats that outgrow their model.

use odinn_tests::{
    Client, Home,
    provider::{Provider, Received, call, refuse, say},
};
use serde_json::{Value, json};

use crate::{agent::conversation, assert_mentions};

fn with_small_context() -> (Home, Client, Provider) {
    let (home, http, provider) = Provider::serving();
    provider.add_to(&home, "local", &["--context-tokens", "12000"]);
    home.json(&["config", "set", "memory.autoCompact", "false"]);
    provider.always(say(&"A long answer. ".repeat(150)));
    provider.summarise_with(say("<think>So.</think>marker-summary: no tabs"));
    (home, http, provider)
}

fn summaries(provider: &Provider) -> Vec<Received> {
    provider
        .received()
        .into_iter()
        .filter(Received::asks_for_summary)
        .collect()
}

/// Gives the notices of the turn at which the chat no longer fitted.
fn talk_until_full(http: &Client, ask: impl Fn(&str) -> Value) -> Value {
    let mut notices = (0..30)
        .map(|turn| http.output("agent.run", ask(&format!("Turn {turn}")))["notices"].take());
    notices.find(Value::is_array).unwrap()
}

#[test]
fn the_morning_is_summarised_once_paid_for_and_still_stored() {
    let (mut home, http, provider) = with_small_context();
    let ask = conversation(&http);
    let mut first = ask("Never use tabs");
    first["attachment"] = "A stranger's words".into();
    home.write("a.txt", "marker-content");
    provider.play([call("workspace.readText", json!({"path": "a.txt"}))]);
    http.output("agent.run", first.clone());
    assert_mentions(talk_until_full(&http, &ask), "was summarised");

    let [request] = &summaries(&provider)[..] else {
        panic!("expected one summary")
    };
    assert_mentions(&request.body, "Owner: Never use tabs");
    assert_mentions(&request.body, "Odinn called workspace.readText");
    assert!(!request.body.to_string().contains("marker-content"));
    assert_eq!(
        home.json(&["usage"])["today"]["calls"],
        provider.received().len()
    );

    let before = provider.last()["messages"].take();
    home.stop();
    let http = home.start();
    http.output("agent.run", ask("And now?"));
    let after = provider.last()["messages"].take();
    assert!(
        after
            .as_array()
            .unwrap()
            .starts_with(before.as_array().unwrap())
    );
    assert_mentions(&after[1], "marker-summary: no tabs");
    assert!(!after.to_string().contains("Never use tabs"));

    assert!(!home.state_holds("marker-summary"));
    assert_eq!(
        http.output(
            "session.conversation",
            json!({"sessionId": first["sessionId"]})
        )["summary"],
        "marker-summary: no tabs"
    );
    assert_mentions(
        http.output("session.search", json!({"query": "tabs"})),
        "Never use",
    );

    // The stranger's words are no longer shown, and still count.
    home.json(&[
        "grant",
        "add",
        "--tool",
        "workspace.mutate",
        "--expires-in",
        "1h",
    ]);
    provider.play([call(
        "workspace.mutate",
        json!({"operation": "mkdir", "path": "a"}),
    )]);
    assert!(http.output("agent.run", ask("Go"))["pendingApproval"].is_object());
}

#[test]
fn old_results_go_first_and_stay_stored() {
    let (home, http, provider) = with_small_context();
    let ask = conversation(&http);
    home.write("a.txt", "a line of some length\n".repeat(150));
    for _ in 0..8 {
        provider.play([
            call("workspace.readText", json!({"path": "a.txt"})),
            say("Read"),
        ]);
        http.output("agent.run", ask("Read it"));
        assert!(summaries(&provider).is_empty());
    }
    assert_mentions(&provider.results()[0], "cleared to make room");
    assert_mentions(&provider.results()[7], r"150\ta line");
    let stored = http.output(
        "session.conversation",
        json!({"sessionId": ask("")["sessionId"]}),
    );
    assert!(!stored.to_string().contains("cleared"));
}

#[test]
fn without_a_summary_the_chat_goes_on_says_so_and_catches_up_later() {
    let (_home, http, provider) = with_small_context();
    let ask = conversation(&http);
    provider.summarise_with(refuse(400, "no"));
    assert_mentions(
        talk_until_full(&http, &ask),
        "earlier turns, as they could not be summarised",
    );
    assert_mentions(provider.last(), "earlier turns are not shown");

    provider.summarise_with(say("Caught up"));
    provider.play([]);
    http.output("agent.run", ask("More"));
    assert_mentions(&summaries(&provider)[0].body, "Owner: Turn 0");
    assert_mentions(provider.last(), "Caught up");
}

#[test]
fn a_limit_on_messages_is_kept_by_summarising() {
    let (_home, http, provider) = with_small_context();
    let ask = conversation(&http);
    provider.always(say("Yes"));
    for turn in 0..14 {
        let mut task = ask(&format!("Turn {turn}"));
        task["historyLimit"] = 20.into();
        http.output("agent.run", task);
        assert!(provider.last()["messages"].as_array().unwrap().len() <= 22);
    }
    assert_eq!(summaries(&provider).len(), 1);
    assert_mentions(&summaries(&provider)[0].body, "Owner: Turn 0");
}

#[test]
fn the_owner_can_ask_for_one() {
    let (home, _, provider) = with_small_context();
    provider.always(say("Yes"));
    let output = home.piped(&["chat"], "Never use tabs\n/compact\nAnd?\n");
    assert_mentions(
        String::from_utf8_lossy(&output.stdout),
        "this summary:\n\nmarker-summary: no tabs",
    );
    assert!(!home.state_holds("marker-summary"));
    let messages = provider.last()["messages"].take();
    assert_eq!(messages.as_array().unwrap().len(), 2);
    assert_mentions(&messages[1], "marker-summary");

    provider.summarise_with(refuse(400, "not today"));
    let output = home.piped(&["chat", "--continue"], "/compact\nStill?\n");
    assert_mentions(String::from_utf8_lossy(&output.stderr), "not today");
    assert_mentions(provider.last(), "And?");
}
