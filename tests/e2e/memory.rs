use odinn_tests::{Client, Home};
use serde_json::{Value, json};

use crate::{assert_mentions, each, records::paged};

pub fn remember(http: &Client, text: &str) -> Value {
    http.post("/memory", json!({"text": text}))["id"].take()
}

pub fn recalled(http: &Client, query: &str) -> Value {
    each(
        &http.output("memory.recall", json!({"query": query}))["memories"],
        "text",
    )
}

#[test]
fn words_match_in_any_language_and_nothing_is_an_operator() {
    let (_home, http) = Home::serving();
    let cases = [
        ("Le cafe\u{301} ouvre à Zürich", "CAFÉ zurich"),
        ("She was running ferries", "ferry runs"),
        ("来週は東京に行きます", "東京"),
        ("我的猫叫小白", "我的猫叫什么名字？"),
        ("犬の名前はポチです", "犬の名前は何ですか"),
        ("The engine is in C++", "c++"),
        (
            "Ask the on-call engineer: Sam",
            "\"on-call\" AND (rota:* OR NEAR",
        ),
    ];
    for text in cases.map(|(text, _)| text).into_iter().chain([
        "京都の天気",
        "我的车是蓝色",
        "Plan C is the last",
    ]) {
        remember(&http, text);
    }
    for (text, query) in cases {
        assert_eq!(recalled(&http, query), json!([text]), "{query}");
    }
    assert_eq!(recalled(&http, "* \" -"), json!([]));
    assert_eq!(http.get("/memory?query=2026").ok()["memories"], json!([]));
}

#[test]
fn rankings_and_listings_page_and_filter() {
    let (_home, http) = Home::serving();
    let mut ids: Vec<Value> = (0..8)
        .map(|n| remember(&http, &format!("lantern {n}")))
        .collect();
    ids.reverse();
    http.post(
        "/memory",
        json!({"text": "lantern expired", "expiresAt": "2020-01-01T01:00:00+01:00"}),
    );
    for tool in ["memory.search", "memory.recall"] {
        assert_eq!(
            paged(&http, tool, json!({"query": "lantern"}), "memories", "id"),
            json!(ids)
        );
    }
    assert_eq!(
        paged(&http, "memory.search", json!({}), "memories", "id"),
        json!(ids)
    );
    assert_eq!(
        paged(&http, "memory.browse", json!({}), "records", "id"),
        json!(ids)
    );

    let session = http.post("/sessions", json!({}))["id"].take();
    let own = http.post(
        "/memory",
        json!({
            "text": "lantern",
            "subject": "Þór's Kiln",
            "namespace": "a/b",
            "sessionId": session,
        }),
    );
    http.post(
        "/memory",
        json!({"text": "lantern", "namespace": "a-b/c", "projectId": "project_default"}),
    );
    for filter in [
        json!({"subject": "þÓR"}),
        json!({"namespace": "a"}),
        json!({"scopeType": "session"}),
        json!({"scopeId": session}),
    ] {
        for query in [None, Some("lantern")] {
            let mut input = filter.clone();
            input["query"] = query.into();
            assert_eq!(
                each(&http.output("memory.search", input)["memories"], "id"),
                json!([own["id"]]),
                "{filter}"
            );
        }
    }
    assert_eq!(
        each(
            &http.get("/memory/browse?namespace=a").ok()["namespaces"],
            "count"
        ),
        json!([0, 1])
    );
}

#[test]
fn a_summary_keeps_the_newest_turns_and_replaces_the_last_one() {
    let (_home, http) = Home::serving();
    let session = http.post("/sessions", json!({}))["id"].take();
    let say = |content: &str| {
        http.output(
            "session.message",
            json!({"sessionId": session, "content": content}),
        )
    };
    let compact = || http.post("/memory/compact", json!({"sessionId": session}));
    say(&"界 ".repeat(5000));
    let first = compact();
    assert_eq!(compact()["duplicate"], true);
    say("the latest");
    let second = compact();
    let text = second["text"].as_str().unwrap();
    assert!(text.starts_with("Session summary\nUser: 界"));
    assert!(text.ends_with("\nUser: the latest"));
    assert!(text.chars().count() <= 1800);
    assert_eq!(second["supersedes"], first["id"]);
    assert_eq!(
        http.get("/memory").ok()["memories"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn forgetting_erases_every_trace() {
    let (home, http) = Home::serving();
    let mut random = fastrand::Rng::with_seed(1);
    let mut stored = Vec::new();
    for round in 0..12 {
        for _ in 0..25 {
            let word: String = (0..12).map(|_| random.char('f'..='r')).collect();
            let text = format!("{word}{} {word}", " and more".repeat(random.usize(..100)));
            stored.push((
                http.post(
                    "/memory",
                    json!({"text": text, "subject": word, "tags": [word]}),
                )["id"]
                    .take(),
                word,
            ));
        }
        let gone: Vec<_> = (0..10)
            .map(|_| stored.swap_remove(random.usize(..stored.len())))
            .collect();
        for (index, (id, word)) in gone.iter().enumerate() {
            let correct = || {
                http.post(
                    "/memory/corrections",
                    json!({"targetId": id, "text": format!("not {word}")}),
                )["id"]
                    .take()
            };
            let target = if index % 3 == 0 {
                correct()
            } else {
                id.clone()
            };
            http.output("memory.forget", json!({"targetId": target, "reason": word}));
        }
        for (_, word) in gone {
            assert!(
                !home.state_holds(&word),
                "{word} is still there in round {round}"
            );
        }
    }
    assert!(home.state_holds(&stored[0].1));
    home.alter_database(
        "CREATE TEMP TABLE t (x CHECK (x = 'ok')); INSERT INTO t SELECT *
         FROM pragma_integrity_check",
    );
    assert_eq!(http.get("/audit/verify").ok()["valid"], true);
}

#[test]
fn an_export_imports_whole_into_another_state() {
    let (home, http) = Home::serving();
    let session = http.post("/sessions", json!({}))["id"].take();
    (0..210).for_each(|n| drop(remember(&http, &format!("fact {n}"))));
    let old = http.post(
        "/memory",
        json!({"text": "é\n\"x\"", "sessionId": session, "confidence": 0.5, "tags": ["t"]}),
    );
    http.post(
        "/memory/corrections",
        json!({"targetId": old["id"], "text": "newer"}),
    );
    let exported = home.text(&["memory", "export"]);

    let other = Home::default();
    other.write(
        "all.jsonl",
        format!("\u{feff}{}\r\n\r\n", exported.replace('\n', "\r\n")),
    );
    assert_eq!(
        other.json(&["memory", "import", "--file", "all.jsonl"]),
        json!({"imported": 211, "duplicates": 0})
    );
    assert_eq!(
        other.json(&["memory", "import", "--file", "all.jsonl"]),
        json!({"imported": 0, "duplicates": 211})
    );
    assert_eq!(other.text(&["memory", "export"]), exported);
}

#[test]
fn a_bad_line_is_named_and_nothing_is_imported() {
    let home = Home::default();
    for (line, cause) in [
        ("{\"text\": ", "JSON object"),
        ("{\"txt\": \"a\"}", "`text`"),
        ("{\"text\": \"a\", \"kind\": \"rumour\"}", "`kind`"),
        (
            "{\"text\": \"a\", \"projectId\": \"absent\"}",
            "project not found",
        ),
        (
            "{\"text\": \"a\", \"id\": \"mem_1\"}",
            "another memory has this id",
        ),
    ] {
        home.write(
            "bad.jsonl",
            format!("{{\"text\": \"fine\", \"id\": \"mem_1\"}}\n\n{line}\n"),
        );
        let refusal = home.fails(&["memory", "import", "--file", "bad.jsonl"]);
        assert_mentions(&refusal, "line 3");
        assert_mentions(&refusal, cause);
    }
    assert_eq!(home.text(&["memory", "export"]), "");
}

#[test]
fn a_large_store_sees_each_change_at_once() {
    let (_home, http) = Home::serving();
    let lines: String = (0..5100)
        .map(|n| format!("{{\"text\": \"n{n}\"}}\n"))
        .collect();
    http.output("memory.import", json!({"lines": lines}));
    assert_eq!(recalled(&http, "n7 heron"), json!(["n7"]));
    let heron = remember(&http, "heron");
    assert_eq!(recalled(&http, "heron"), json!(["heron"]));
    http.post(
        "/memory/corrections",
        json!({"targetId": heron, "text": "a grey heron"}),
    );
    assert_eq!(recalled(&http, "heron"), json!(["a grey heron"]));
}

#[test]
fn a_correction_erases_and_a_mistyped_id_is_not_kept() {
    let (home, http) = Home::serving();
    let old = remember(&http, "my pin is zeta");
    http.run("memory.forget", json!({"targetId": "zeta"}))
        .refused(404);
    http.post(
        "/memory/corrections",
        json!({"targetId": old, "text": "no pin"}),
    );
    assert!(!home.state_holds("zeta"));
    assert_eq!(recalled(&http, "my general project"), json!([]));
    assert_eq!(http.get("/memory?namespace=!").ok()["memories"], json!([]));
}

#[test]
fn the_case_of_a_fixed_word_does_not_matter() {
    let (_home, http) = Home::serving();
    assert_eq!(
        http.post("/memory", json!({"text": "Tea", "kind": "PREFERENCE"}))["kind"],
        "preference"
    );
    let lines = r#"{"text": "Coffee", "kind": "Preference"}"#;
    assert_eq!(
        http.output("memory.import", json!({"lines": lines}))["imported"],
        1
    );
}
