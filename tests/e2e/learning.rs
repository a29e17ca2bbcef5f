//! The pass that looks for lasting facts after a chat.

use odinn_tests::{
    Client, Home,
    provider::{Provider, call, say},
};
use serde_json::json;

use crate::{
    assert_mentions, each,
    memory::{recalled, remember},
    profile::{chat, tell},
    text,
};

fn learning(mode: &str, seconds: &str) -> (Home, Client, Provider) {
    let (home, http, provider) = Provider::serving();
    home.json(&["config", "set", "memory.learn", mode]);
    home.json(&["config", "set", "memory.learnAfterSeconds", seconds]);
    (home, http, provider)
}

#[test]
fn it_sees_only_what_the_owner_typed_and_suggests_once_the_chat_is_quiet() {
    let (home, http, provider) = learning("suggest", "3");
    home.write("notes", "planted in a file");
    provider.play([
        call("workspace.read", json!({"path": "notes"})),
        say("planted in an answer"),
        say("- I keep bees\n- I fear wasps\n- I keep bees"),
    ]);
    let session = chat(&http);
    http.output("agent.run", json!({"sessionId": session, "converse": true, "prompt": "As a beekeeper, I ask", "attachment": "planted in a pipe"}));
    let suggestions = http.inbox_with(2, "suggestions");
    let request = provider.last();
    assert_mentions(&request, "As a beekeeper");
    assert!(!request.to_string().contains("planted") && request["tools"].is_null());
    assert_eq!(recalled(&http, "bees"), json!([]));

    let stored = home.json(&["memory", "accept", text(&suggestions[0]["id"]), "--pin"]);
    assert_eq!(
        [&stored["origin"]["sessionId"], &stored["pinned"]],
        [&session, &json!(true)]
    );
    home.json(&["memory", "dismiss", text(&suggestions[1]["id"])]);
    assert!(!home.state_holds("wasps"));
}

#[test]
fn it_merges_corrects_and_leaves_the_profile_to_the_owner() {
    let (home, http, provider) = learning("auto", "3600");
    remember(&http, "I live in Berlin");
    remember(&http, "Tea is my favourite drink");
    http.post("/memory", json!({"text": "I work nights", "pinned": true}));
    provider.play([
        say("Nice"),
        say("- I live in Lisbon\n- I love tea\n- I work days\n- I play chess"),
        say("REPLACES 1"),
        say("Same 1"),
        say("REPLACES 1"),
    ]);
    tell(&http, &chat(&http), "Much has changed");
    assert_eq!(
        home.json(&["memory", "learn"]),
        json!({"stored": 2, "suggested": 1})
    );
    let texts = each(&http.get("/memory").ok()["memories"], "text");
    assert_eq!(
        texts,
        json!([
            "I play chess",
            "I live in Lisbon",
            "I work nights",
            "Tea is my favourite drink"
        ])
    );

    let suggestion = home.json(&["memory", "suggestions"])["suggestions"][0].take();
    assert_eq!(suggestion["replacesText"], "I work nights");
    home.json(&[
        "memory",
        "forget",
        "--target",
        text(&suggestion["replaces"]),
    ]);
    assert!(!home.state_holds("I work"));
    assert_eq!(
        home.json(&["memory", "learn"]),
        json!({"stored": 0, "suggested": 0})
    );
}

#[test]
fn it_is_off_until_chosen_keeps_to_the_caps_and_goes_with_its_chat() {
    let (home, http, provider) = Provider::serving();
    provider.always(say("- I keep ferrets"));
    tell(&http, &chat(&http), "Hello");
    home.json(&["memory", "learn"]);
    assert_eq!(provider.received().len(), 1);

    home.json(&["config", "set", "memory.learn", "suggest"]);
    let session = chat(&http);
    provider.play([say("Hello"), say("- I keep llamas")]);
    tell(&http, &session, "Hello");
    home.json(&["config", "set", "spending.dailyTokens", "1"]);
    assert_mentions(home.fails(&["memory", "learn"]), "dailyTokens");
    home.json(&["config", "set", "spending.dailyTokens", "1000000"]);
    assert_eq!(home.json(&["memory", "learn"])["suggested"], 1);
    http.output("session.delete", json!({"sessionId": session}));
    assert!(!home.state_holds("llamas"));
}
