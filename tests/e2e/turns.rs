//! A session's turn that belongs to the daemon, and how a turn's end is kept.

use odinn_tests::{
    Client,
    provider::{Provider, Step, call, refuse, say},
    wait_for,
};
use serde_json::{Value, json};

use crate::{assert_mentions, each, text};

fn new_session(http: &Client) -> String {
    format!(
        "/sessions/{}",
        text(&http.post("/sessions", json!({}))["id"])
    )
}

fn until(mut events: impl Iterator<Item = (String, Value)>, name: &str) -> Value {
    events.find(|(own, _)| own == name).unwrap().1
}

/// That of the latest turn.
fn ending(http: &Client, session: &str) -> Value {
    wait_for("the turn's ending", || {
        let messages = http.get(&format!("{session}/conversation")).ok()["messages"].take();
        let asked = messages
            .as_array()?
            .iter()
            .find(|entry| entry["role"] == "user")?;
        asked.get("ending").cloned()
    })
}

#[test]
fn it_goes_on_without_its_caller_and_is_told_again_from_its_start() {
    let (_home, http, provider) = Provider::serving();
    let session = new_session(&http);
    let turn = format!("{session}/turn");
    assert_eq!(http.events(&turn).count(), 0);
    provider.play([Step::Stall("Half an answer".into())]);
    until(
        http.post_for_events(&turn, json!({"prompt": "Go"})),
        "delta",
    );
    http.send(&format!("POST {turn}"), json!({"prompt": "More"}))
        .refused(409);

    let mut events = http.events(&turn);
    assert_eq!(events.next().unwrap().1["prompt"], "Go");
    assert_mentions(&until(&mut events, "delta")["delta"], "Half");
    assert_eq!(
        http.send(&format!("DELETE {turn}"), json!({})).ok()["stopped"],
        true
    );
    until(events, "error");
    assert_eq!(ending(&http, &session)["kind"], "stopped");
    assert_eq!(http.get("/inbox").ok()["unread"], 0);
}

#[test]
fn its_question_waits_a_day_and_an_answer_that_nobody_saw_goes_to_the_inbox() {
    let (mut home, http, provider) = Provider::serving();
    let session = new_session(&http);
    let write = json!({"operation": "write", "path": "docs/a", "content": "a"});
    home.write("docs/old", "");
    provider.play([call("workspace.mutate", write), say("Written")]);
    let approval = until(
        http.post_for_events(&format!("{session}/turn"), json!({"prompt": "Write"})),
        "approval",
    );
    assert_eq!(approval["grantPath"], "docs");
    assert!(
        approval["expiresAt"].as_i64().unwrap()
            > jiff::Timestamp::now().as_millisecond() + 23 * 3_600_000
    );
    assert_eq!(
        each(&http.get("/notices").ok()["notices"], "kind"),
        json!(["question"])
    );

    home.stop();
    let http = home.start();
    http.approve_next();
    let answer = http.inbox_with(1, "answers")[0].take();
    assert_eq!(answer["content"], "Written");
    assert_eq!(
        http.post("/inbox/read", json!({"sessionId": "other"}))["unread"],
        1
    );
    assert_eq!(
        http.post("/inbox/read", json!({"sessionId": answer["sessionId"]}))["unread"],
        0
    );
}

#[test]
fn an_answer_that_is_not_whole_is_marked_for_good_with_its_cause() {
    let (mut home, http, provider) = Provider::serving();
    let session = new_session(&http);
    let ask = |step, last: &str| {
        provider.play([step]);
        until(
            http.post_for_events(&format!("{session}/turn"), json!({"prompt": "Go"})),
            last,
        );
    };
    for (step, last, kind, cause) in [
        (
            Step::Cut("Half".into()),
            "result",
            "cut",
            "ran out of tokens",
        ),
        (
            refuse(401, "the key was revoked"),
            "error",
            "failed",
            "the key was revoked",
        ),
        (Step::Break("Half".into()), "error", "failed", "local"),
    ] {
        ask(step, last);
        let ending = ending(&http, &session);
        assert_eq!(ending["kind"], kind);
        assert_mentions(&ending["cause"], cause);
    }
    ask(Step::Stall("Half".into()), "delta");
    home.kill();
    assert_mentions(&ending(&home.start(), &session)["cause"], "the daemon died");
}
