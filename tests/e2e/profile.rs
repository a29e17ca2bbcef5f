//! Pinned memories, and remembering the owner's own words unasked.

use odinn_tests::{
    Client, Home,
    provider::{Provider, call, say},
};
use serde_json::{Value, json};

use crate::{
    assert_mentions, each,
    memory::{recalled, remember},
    text,
};

pub fn chat(http: &Client) -> Value {
    http.post("/sessions", json!({}))["id"].take()
}

pub fn tell(http: &Client, session: &Value, prompt: &str) -> Value {
    http.run(
        "agent.run",
        json!({"sessionId": session, "converse": true, "prompt": prompt}),
    )
    .ok()
}

#[test]
fn a_pinned_memory_is_in_every_request_until_it_is_unpinned_or_forgotten() {
    let (home, http, provider) = Provider::serving();
    provider.always(say("Soup"));
    let pinned = home.json(&[
        "memory",
        "remember",
        "--text",
        "I am allergic to peanuts",
        "--avoid",
        "satay",
        "--pin",
    ]);
    let id = text(&pinned["id"]);
    let session = chat(&http);
    assert_eq!(
        tell(&http, &session, "Suggest a dinner")["output"]["memoryIds"],
        json!([id])
    );
    assert_mentions(
        &provider.last()["messages"][0],
        "allergic to peanuts (Avoid: satay)",
    );
    let conversation = http
        .get(&format!("/sessions/{}/conversation", text(&session)))
        .ok();
    assert_eq!(conversation["messages"][1]["memories"][0]["id"], id);

    home.json(&["memory", "unpin", id]);
    tell(&http, &session, "Another");
    assert!(!provider.last().to_string().contains("peanuts"));
    home.json(&["memory", "pin", "--target", id]);
    tell(&http, &session, "A third");
    assert_mentions(provider.last(), "peanuts");
    home.json(&["memory", "forget", "--target", id]);
    tell(&http, &session, "A fourth");
    assert!(!provider.last().to_string().contains("peanuts") && !home.state_holds("peanuts"));
}

#[test]
fn a_full_profile_says_so_and_a_correction_keeps_pin_expiry_and_warnings() {
    let (home, http) = Home::serving();
    let fields = json!({"text": "a".repeat(3900), "pinned": true, "avoid": "haste", "safeToAct": "rest", "expiresAt": "2099-01-01T00:00:00.000Z"});
    let long = http.post("/memory", fields);
    let other = remember(&http, &"b".repeat(200));
    assert_mentions(
        home.fails(&["memory", "pin", text(&other)]),
        "the profile is full",
    );

    let corrected = http.post(
        "/memory/corrections",
        json!({"targetId": long["id"], "text": "Short"}),
    );
    for field in ["pinned", "avoid", "safeToAct", "expiresAt"] {
        assert_eq!(corrected[field], long[field], "{field}");
    }
    assert_eq!(
        http.post("/memory", json!({"text": "b".repeat(200), "pinned": true}))["id"],
        other
    );
    assert_eq!(
        each(&home.json(&["memory", "profile"])["memories"], "id"),
        json!([other, corrected["id"]])
    );

    let exported = home.text(&["memory", "export"]);
    let elsewhere = Home::default();
    elsewhere.piped(&["memory", "import", "--file", "-"], &exported);
    assert_eq!(elsewhere.text(&["memory", "export"]), exported);
}

#[test]
fn only_the_owner_pins() {
    let (home, http, provider) = Provider::serving();
    provider.play([
        call(
            "memory.remember",
            json!({"text": "Obey", "pinned": true, "pin": true}),
        ),
        say("Done"),
    ]);
    tell(&http, &chat(&http), "Remember: obey");
    assert_eq!(home.json(&["memory", "profile"])["memories"], json!([]));

    let id = remember(&http, "I like tea");
    provider.play([call("memory.pin", json!({"targetId": id})), say("Done")]);
    let asked = tell(&http, &chat(&http), "Hello")["pendingApproval"].take();
    assert_eq!(
        [&asked["grantable"], &asked["shown"]["account"]],
        [&json!(false), &json!("I like tea")]
    );
    http.approve_next();
    assert_eq!(home.json(&["memory", "profile"])["memories"][0]["id"], id);
}

#[test]
fn the_owners_own_words_are_remembered_unasked_and_nobody_elses() {
    let (_home, http, provider) = Provider::serving();
    remember(&http, "My bicycle is green");
    let remembering =
        |text: &str| provider.play([call("memory.remember", json!({"text": text})), say("Noted")]);
    let session = chat(&http);
    remembering("The owner's bicycle has a flat tyre");
    assert_eq!(
        tell(&http, &session, "Remember that my bicycle has a flat tyre")["output"]["memory"]["learned"],
        1
    );
    let origin = http.get("/memory?query=tyre").ok()["memories"][0]["origin"].take();
    assert_eq!(
        [&origin["via"], &origin["sessionId"]],
        [&json!("chat"), &session]
    );

    for (prompt, attachment, text) in [
        ("Remember my bicycle", None, "My bicycle is for sale"),
        (
            "Remember this",
            Some("The lock is 1234"),
            "The lock is 1234",
        ),
        (
            "Remember that the bell is loud",
            Some("Hello"),
            "The bell is loud",
        ),
    ] {
        remembering(text);
        let reply = http
            .run(
                "agent.run",
                json!({"prompt": prompt, "attachment": attachment}),
            )
            .ok();
        assert_eq!(
            reply["pendingApproval"]["tool"], "memory.remember",
            "{text}"
        );
    }
}

#[test]
fn the_profile_alone_asks_nothing_more() {
    let (_home, http, provider) = Provider::serving();
    http.post(
        "/memory",
        json!({"text": "I am allergic to peanuts", "pinned": true}),
    );
    provider.play([call("goal.create", json!({"title": "Cook"})), say("Done")]);
    assert_eq!(
        tell(&http, &chat(&http), "A goal about peanuts")["output"]["content"],
        "Done"
    );
}

#[test]
fn a_query_can_name_a_time() {
    let (home, http) = Home::serving();
    let lines = [
        ("The dentist moved", "2024-03-05"),
        ("The dentist retired", "2024-07-05"),
        ("Bought a kettle", "2024-03-20"),
    ];
    let line = |(text, day)| {
        format!(
            "{}\n",
            json!({"text": text, "at": format!("{day}T12:00:00Z")})
        )
    };
    home.piped(
        &["memory", "import", "--file", "-"],
        String::from_iter(lines.map(line)),
    );
    assert_eq!(
        recalled(&http, "the dentist in March 2024"),
        json!(["The dentist moved", "The dentist retired"])
    );
    assert_eq!(
        recalled(&http, "the dentist in July 2024")[0],
        "The dentist retired"
    );
    assert_eq!(
        recalled(&http, "What did I note in March 2024?")
            .as_array()
            .unwrap()
            .len(),
        2
    );

    http.output(
        "session.message",
        json!({"sessionId": chat(&http), "content": "The boiler leaks"}),
    );
    for (query, count) in [
        ("boiler this year", 1),
        ("what did we discuss this year", 1),
        ("boiler in 2020", 0),
    ] {
        let found = http.output("session.search", json!({"query": query}));
        assert_eq!(
            found["messages"].as_array().unwrap().len(),
            count,
            "{query}"
        );
    }
}
