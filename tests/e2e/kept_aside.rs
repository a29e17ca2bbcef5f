//! What is too long to show a model is kept for it to search and page.

use odinn_tests::{
    Database, Home,
    provider::{Provider, call, say},
};
use serde_json::json;

use crate::{agent::conversation, assert_mentions};

/// The id that the model was last told.
pub fn aside_id(provider: &Provider) -> String {
    provider
        .last()
        .to_string()
        .rsplit("with the id ")
        .next()
        .unwrap()
        .split(' ')
        .next()
        .unwrap()
        .into()
}

fn count_kept(home: &Home) -> i64 {
    let mut database = Database::open(&home.state.join("odinn.db"));
    database.number("SELECT count(*) FROM asides")
}

fn log() -> String {
    let line = |number| match number {
        30_000 => "marker-cause: the disk is full\n".into(),
        number => format!("request {number} was fine\n"),
    };
    (1..=50_000).map(line).collect::<String>() + "marker-panic\n"
}

#[test]
fn a_long_log_is_shown_by_its_ends_and_deleted_with_its_run() {
    let (home, _, provider) = Provider::serving();
    provider.play([say("It panicked")]);
    let output = home.piped(&["ask", "Why?"], log());
    assert_mentions(
        String::from_utf8_lossy(&output.stderr),
        "can search the rest",
    );
    let question = provider.last()["messages"][1].to_string();
    assert_mentions(&question, "request 1 was fine");
    assert_mentions(&question, "marker-panic");
    assert!(question.len() < 15_000);
    assert_eq!(count_kept(&home), 0);
}

#[test]
fn a_session_keeps_it_encrypted_and_untrusted_until_that_is_deleted() {
    let (mut home, http, provider) = Provider::serving();
    let ask = conversation(&http);
    let mut task = ask("Why?");
    task["attachment"] = log().into();
    provider.play([say("Let me see")]);
    http.output("agent.run", task.clone());
    let id = aside_id(&provider);
    assert!(!home.state_holds("marker-"));

    home.stop();
    let http = home.start();
    provider.play([
        call("aside.read", json!({"id": id, "query": "DISK"})),
        call("aside.read", json!({"id": id, "startLine": 50_000})),
        say("The disk"),
    ]);
    http.output("agent.run", ask("Look"));
    assert_mentions(&provider.last()["messages"][1], "marker-panic");
    assert_mentions(&provider.results()[0], "30000:marker-cause");
    assert_eq!(
        provider.results()[1],
        "[Lines 50000 to 50001 of 50001]\nrequest 50000 was fine\nmarker-panic"
    );

    // Another run that reads it takes on its mark, so no grant applies.
    home.json(&[
        "grant",
        "add",
        "--tool",
        "workspace.mutate",
        "--expires-in",
        "1h",
    ]);
    provider.play([
        call("aside.read", json!({"id": id})),
        call(
            "workspace.mutate",
            json!({"operation": "mkdir", "path": "a"}),
        ),
    ]);
    assert!(http.output("agent.run", json!({"prompt": "Go"}))["pendingApproval"].is_object());

    home.json(&[
        "session",
        "delete",
        "--session",
        task["sessionId"].as_str().unwrap(),
    ]);
    assert_eq!(count_kept(&home), 0);
}

#[test]
fn many_long_skills_can_each_be_found_and_read_to_the_end() {
    let (home, http, provider) = Provider::serving();
    for number in 0..25 {
        let body: String = (0..2000)
            .map(|step| format!("Step {step} of it.\n"))
            .collect();
        let skill = format!(
            "---\nname: skill-{number}\ndescription: {}\n---\n{body}",
            "Does things. ".repeat(85)
        );
        let file = home.write(&format!("{number}/SKILL.md"), skill);
        home.json(&["skill", "add", file.to_str().unwrap()]);
        home.json(&["skill", "enable", &format!("skill-{number}")]);
    }
    let ask = conversation(&http);
    provider.play([
        call("skill.load", json!({"name": "skill-9"})),
        say("Loaded"),
    ]);
    http.output("agent.run", ask("Go"));
    assert_eq!(
        provider.last()["messages"][0]
            .to_string()
            .matches("- skill-")
            .count(),
        25
    );
    assert_mentions(&provider.results()[0], "Step 1999 of it.");
    provider.play([
        call(
            "aside.read",
            json!({"id": aside_id(&provider), "startLine": 1000}),
        ),
        say("Read"),
    ]);
    http.output("agent.run", ask("On"));
    assert_mentions(&provider.results()[1], "Step 999 of it.");
}

#[test]
fn neither_a_late_session_nor_a_slip_of_the_model_leaves_a_plain_copy() {
    let (home, http, provider) = Provider::serving();
    provider.play([
        call("aside.read", json!({"id": "a", "regex": "marker-slip"})),
        call(
            "workspace.mutate",
            json!({"operation": "mkdir", "path": "a"}),
        ),
        say("Made"),
    ]);
    let paused = http.output(
        "agent.run",
        json!({"prompt": "Fix it", "attachment": log()}),
    );
    home.json(&["approve", paused["pendingApproval"]["id"].as_str().unwrap()]);
    odinn_tests::wait_for("the answer", || {
        http.get("/inbox").ok()["answers"].get(0).cloned()
    });
    assert!(!home.state_holds("marker-"));
    assert_eq!(count_kept(&home), 1);
}
