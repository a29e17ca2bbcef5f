//! How well recall finds, on LoCoMo, and how fast, among 100,000 memories made from its turns.

use std::path::Path;

use odinn_tests::{Client, Home};
use serde_json::{Value, json};

use crate::measure::{self, at_least, at_most, milliseconds, percentile, row};

const MEMORIES: usize = 100_000;

/// A comparison costs the same whatever the numbers, and embedding them all would take ten minutes.
const REUSE_VECTORS: &str = "
    INSERT INTO memory_vectors
    SELECT seq, (SELECT vector FROM memory_vectors WHERE seq = 1 + memories.seq % 1000)
    FROM memories WHERE seq NOT IN (SELECT seq FROM memory_vectors)";

fn list(value: &Value) -> &[Value] {
    value.as_array().expect("a list")
}

pub fn measure(locomo: &Path, model: &Path) {
    let data: Value = serde_json::from_slice(&std::fs::read(locomo).expect("read the data set"))
        .expect("it is JSON");
    let conversations = list(&data);
    let model = &std::path::absolute(model).expect("the model's path");
    let mut home = measure::home();
    let http = home.start();
    let stored: Vec<_> = conversations
        .iter()
        .map(|conversation| store(&http, conversation))
        .collect();
    at_least(
        "LoCoMo recall@10, words only",
        recall_at_ten(&http, conversations, &stored),
        0.707,
        3,
    );
    let turns: Vec<&str> = conversations
        .iter()
        .flat_map(|one| list(&one["turns"]))
        .flat_map(|turn| turn["text"].as_str())
        .collect();
    let rate = turns.len() as f64 * 1000.0 / milliseconds(|| home.install_model(model));
    at_least(
        "LoCoMo recall@10, with the model",
        recall_at_ten(&http, conversations, &stored),
        0.8,
        3,
    );
    at_least("Memories embedded a second", rate, 150.0, 0);

    home.json(&["memory", "model", "remove"]);
    fill(&home, &turns);
    let questions: Vec<_> = conversations
        .iter()
        .flat_map(|one| list(&one["questions"]))
        .map(|one| &one["question"])
        .collect();
    let p95 = |project: Option<&str>| {
        let ask = |query| {
            milliseconds(|| {
                drop(http.run(
                    "memory.recall",
                    json!({"query": query, "projectId": project}),
                ))
            })
        };
        percentile(questions.iter().map(ask).collect(), 95)
    };
    at_most("Recall among 100,000 by words, p95", p95(None), 20.0, "ms");
    at_most(
        "The same with a filter that nearly all pass",
        p95(Some("project_default")),
        20.0,
        "ms",
    );
    home.alter_database(REUSE_VECTORS);
    home.install_model(model);
    assert_eq!(
        http.output("memory.recall", json!({"query": "first"}))["byMeaning"],
        true
    );
    at_most("Recall among 100,000, fused, p95", p95(None), 250.0, "ms");
    idle_memory(&mut home);
}

fn note(measure: &str, figure: String) {
    row(measure, figure, String::new(), "", None);
}

/// The project's id, and each turn's memory.
fn store(http: &Client, conversation: &Value) -> (Value, Value) {
    let project = http.post("/projects", json!({"name": "Conversation"}))["id"].take();
    let remember = |turn: &Value| {
        let memory = http.post(
            "/memory",
            json!({"text": turn["text"], "projectId": project}),
        )["id"]
            .take();
        (turn["id"].as_str().expect("a turn's id").to_owned(), memory)
    };
    let memories = list(&conversation["turns"]).iter().map(remember).collect();
    (project, memories)
}

/// The mean share of a question's evidence that is among its first ten results.
fn recall_at_ten(http: &Client, conversations: &[Value], stored: &[(Value, Value)]) -> f64 {
    let mut shares = Vec::new();
    for (conversation, (project, memories)) in conversations.iter().zip(stored) {
        for question in list(&conversation["questions"]) {
            let input = json!({"query": question["question"], "projectId": project, "limit": 10});
            let found = http.output("memory.recall", input);
            let evidence = list(&question["evidence"]);
            let is_found = |turn: &&Value| {
                list(&found["memories"])
                    .iter()
                    .any(|memory| memory["id"] == memories[turn.as_str().unwrap_or_default()])
            };
            shares.push(evidence.iter().filter(is_found).count() as f64 / evidence.len() as f64);
        }
    }
    shares.iter().sum::<f64>() / shares.len() as f64
}

/// Each is the start of one turn and the end of another, so that words are as common as in real
/// talk.
fn fill(home: &Home, turns: &[&str]) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut halves = || {
        let turn = turns[random.usize(..turns.len())];
        turn.split_at(
            turn[..turn.floor_char_boundary(turn.len() / 2)]
                .rfind(' ')
                .unwrap_or(0),
        )
    };
    let lines: String = (0..MEMORIES)
        .map(|n| {
            format!(
                "{}\n",
                json!({"text": format!("{}{} {n}", halves().0, halves().1)})
            )
        })
        .collect();
    home.write("memories.jsonl", lines);
    let import = || {
        assert_eq!(
            home.json(&["memory", "import", "--file", "memories.jsonl"])["imported"],
            MEMORIES
        )
    };
    note(
        "Importing 100,000 memories",
        format!("{:.1} s", milliseconds(import) / 1000.0),
    );
}

fn idle_memory(home: &mut Home) {
    home.json(&["config", "set", "memory.modelIdleSeconds", "1"]);
    home.stop();
    let http = home.start();
    http.get("/status");
    let idle = home.resident_megabytes();
    let mut sizes = [0.0; 2];
    // The allocator behaves differently once it has freed large blocks, so the third round counts.
    for _ in 0..3 {
        http.output("memory.recall", json!({"query": "what did they paint"}));
        sizes[0] = home.resident_megabytes();
        home.wait_for_model("loaded", false.into());
        sizes[1] = home.resident_megabytes();
    }
    note(
        "The daemon with 100,000 vectors",
        format!("{:.0} MB", sizes[0]),
    );
    at_most(
        "What it keeps of that once the model is unloaded",
        sizes[1] - idle,
        5.0,
        "MB",
    );
}
