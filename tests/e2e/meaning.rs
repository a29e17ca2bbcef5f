//! With the real model. `.ci/run` downloads it and runs the ignored tests.

use std::{fs, path::PathBuf};

use odinn_tests::Home;
use serde_json::json;

use crate::{
    assert_mentions,
    memory::{recalled, remember},
};

fn model() -> PathBuf {
    std::env::var_os("ODINN_TEST_MODEL")
        .expect("ODINN_TEST_MODEL names the model's folder")
        .into()
}

#[test]
fn a_wrong_or_damaged_model_is_refused_and_words_still_work() {
    let (home, http) = Home::serving();
    assert_mentions(
        home.fails(&["memory", "model", "install", "--from", "."]),
        "config.json",
    );
    home.write("config.json", "x".repeat(612));
    assert_mentions(
        home.fails(&["memory", "model", "install", "--from", "."]),
        "checksum",
    );
    assert_eq!(
        home.json(&["memory", "model", "status"])["installed"],
        false
    );

    fs::create_dir_all(home.state.join("models/all-MiniLM-L6-v2")).unwrap();
    remember(&http, "My car is blue");
    assert_eq!(recalled(&http, "cars"), json!(["My car is blue"]));
    assert_mentions(
        &home.json(&["doctor"])["findings"],
        "odinn memory model install",
    );
}

#[test]
#[ignore = "needs the model in ODINN_TEST_MODEL"]
fn recall_finds_what_was_meant_and_nothing_else() {
    let (home, http) = Home::serving();
    let car = remember(&http, "My car is a blue Skoda");
    remember(&http, "Tea is kept upstairs");
    assert_eq!(recalled(&http, "which vehicle do I drive"), json!([]));
    home.install_model(&model());
    assert_eq!(
        recalled(&http, "which vehicle do I drive"),
        json!(["My car is a blue Skoda"])
    );
    assert_eq!(
        http.get("/memory?query=vehicle").ok()["memories"],
        json!([])
    );
    remember(&http, "我喜欢喝茶");
    remember(&http, "My dog is called Rex");
    home.wait_for_model("pending", 0.into());
    assert_eq!(
        recalled(&http, "what pet do I have"),
        json!(["My dog is called Rex"])
    );

    assert_eq!(recalled(&http, "天气怎么样"), json!([]));
    http.output("memory.forget", json!({"targetId": car}));
    assert_eq!(recalled(&http, "which vehicle do I drive"), json!([]));
    home.alter_database(
        "CREATE TEMP TABLE t (n CHECK (n = 3)); INSERT INTO t SELECT count(*) FROM memory_vectors",
    );

    home.json(&["config", "set", "memory.modelIdleSeconds", "1"]);
    recalled(&http, "wake");
    home.wait_for_model("loaded", false.into());
    assert_eq!(
        home.json(&["memory", "model", "remove"])["installed"],
        false
    );
    assert_eq!(recalled(&http, "what pet do I have"), json!([]));
}

#[test]
#[ignore = "needs the model in ODINN_TEST_MODEL"]
fn embedding_resumes_after_a_kill() {
    let (mut home, _) = Home::serving();
    home.install_model(&model());
    let lines: String = (0..60)
        .map(|n| format!("{{\"text\": \"Invoice {n} is paid\"}}\n"))
        .collect();
    home.write("many.jsonl", lines + "{\"text\": \"I cannot eat peanuts\"}");
    home.json(&["memory", "import", "--file", "many.jsonl"]);
    assert_ne!(home.json(&["memory", "model", "status"])["pending"], 0);
    home.kill();
    let http = home.start();
    home.wait_for_model("pending", 0.into());
    assert_eq!(
        recalled(&http, "food allergies"),
        json!(["I cannot eat peanuts"])
    );
}

#[test]
#[ignore = "needs the model in ODINN_TEST_MODEL"]
fn a_past_chat_is_found_by_meaning_until_it_is_deleted() {
    let (home, http) = Home::serving();
    home.install_model(&model());
    let session = http.post("/sessions", json!({}))["id"].take();
    for content in ["The boiler in the cellar is leaking", "Tea is ready"] {
        http.output(
            "session.message",
            json!({"sessionId": session, "content": content}),
        );
    }
    let found = http.output("session.search", json!({"query": "broken water heater"}));
    assert_eq!(
        crate::each(&found["messages"], "content"),
        json!(["The boiler in the cellar is leaking"])
    );
    http.output("session.delete", json!({"sessionId": session}));
    home.alter_database(
        "CREATE TEMP TABLE t (n CHECK (n = 0)); INSERT INTO t SELECT count(*) FROM message_vectors",
    );
}

#[test]
#[ignore = "needs the models in ODINN_TEST_MODEL and ODINN_TEST_MULTILINGUAL_MODEL"]
fn another_model_embeds_all_anew() {
    let (home, http) = Home::serving();
    remember(&http, "我妈妈有糖尿病");
    remember(&http, "По субботам я хожу в бассейн");
    home.install_model(&model());
    assert_eq!(recalled(&http, "When do I go swimming?"), json!([]));
    let multilingual =
        std::env::var_os("ODINN_TEST_MULTILINGUAL_MODEL").expect("it names a folder");
    home.install_model_with(multilingual.as_ref(), &["--multilingual"]);
    assert_eq!(
        recalled(&http, "When do I go swimming?"),
        json!(["По субботам я хожу в бассейн"])
    );
    assert_eq!(fs::read_dir(home.state.join("models")).unwrap().count(), 1);
}
