//! What a model is sent, in tokens of OpenAI's `o200k_base`, and what reading a document costs.

use std::path::Path;

use odinn_tests::{
    Client, Home,
    provider::{Provider, Received, Service, Step, call, say},
    samples, wait_for,
};
use serde_json::{Value, json};

use crate::measure::{self, at_least, at_most, row};

const TURNS: usize = 200;
const FILES: [&str; 5] = [
    "api.py",
    "cart.py",
    "checkout.py",
    "report.py",
    "test_cart.py",
];

pub fn measure(first_release: Option<&Path>) {
    measure_prompt();
    measure_long_chat();
    measure_rename(first_release);
    measure_pdf();
}

pub fn tokens(value: &Value) -> usize {
    tiktoken_rs::o200k_base_singleton()
        .encode_ordinary(&value.to_string())
        .len()
}

/// With a model that has a context of 32,000 tokens.
fn new_user(daemon: Option<&Path>) -> (Home, Client, Provider) {
    let mut home = Home::default();
    let http = match daemon {
        Some(daemon) => {
            let mut command = home.command(daemon);
            command.args(["--port", "0", "--workspace", "."]);
            home.start_with(command)
        }
        None => home.start(),
    };
    // 1.0.0 cannot go on with a server that gives two calls one id.
    let provider = Provider::of(Service::OpenAi);
    http.post(
        "/providers",
        json!({"name": "local", "baseUrl": provider.url, "models": ["small"]}),
    );
    (home, http, provider)
}

fn measure_prompt() {
    let (_home, http, provider) = new_user(None);
    provider.play([say("Hello")]);
    http.output("agent.run", json!({"prompt": "Hi"}));
    let request = provider.last();
    let count = tokens(&request["messages"][0]) + tokens(&request["tools"]);
    at_most(
        "The system prompt and the default tools",
        count as f64,
        2500.0,
        "tokens",
    );
}

fn measure_long_chat() {
    let (home, http, provider) = new_user(None);
    home.write(
        "notes.txt",
        "A line of ordinary notes, of ordinary length.\n".repeat(60),
    );
    provider.summarise_with(say(&"Something that was agreed. ".repeat(80)));
    let session = http.post("/sessions", json!({}))["id"].take();
    let mut requests = Vec::new();
    for turn in 0..TURNS {
        let read =
            (turn % 3 == 0).then(|| call("workspace.readText", json!({"path": "notes.txt"})));
        provider.play(
            read.into_iter()
                .chain([say(&"A sentence of the answer. ".repeat(25))]),
        );
        let prompt =
            format!("Question {turn}: what should happen next, given all that we have said?");
        http.output(
            "agent.run",
            json!({"prompt": prompt, "sessionId": session, "converse": true}),
        );
        requests.extend(provider.received());
    }
    let extending = requests
        .windows(2)
        .filter(|pair| extends(&pair[0].body, &pair[1].body))
        .count();
    let share = 100.0 * extending as f64 / (requests.len() - 1) as f64;
    at_least(
        "Requests of a 200-turn chat that extend the one before, %",
        share,
        90.0,
        1,
    );
    let summaries = requests
        .iter()
        .filter(|request| request.asks_for_summary())
        .count();
    row(
        "Summaries in that chat",
        summaries.to_string(),
        String::new(),
        "",
        None,
    );
}

fn extends(earlier: &Value, later: &Value) -> bool {
    let opening = |request: &Value| format!("{}{}", request["tools"], request["messages"]);
    opening(later).starts_with(opening(earlier).trim_end_matches(']'))
}

fn measure_rename(first_release: Option<&Path>) {
    let edit = |path: &str| json!({"operation": "edit", "path": path, "find": "total_price", "replace": "net_price", "replaceAll": true});
    let mut everywhere = edit(".");
    everywhere["glob"] = "*.py".into();
    let ours = tokens_to_rename(None, vec![call("workspace.patch", everywhere)]);
    let Some(daemon) = first_release else {
        return row(
            "Tokens sent to rename a function in five files",
            ours.to_string(),
            String::new(),
            "",
            None,
        );
    };

    let search = || call("workspace.search", json!({"query": "total_price"}));
    let one_by_one = [search()]
        .into_iter()
        .chain(FILES.map(|path| call("workspace.patch", edit(path))));
    let together = Step::Call(
        FILES
            .map(|path| ("workspace.patch".into(), edit(path).to_string()))
            .into(),
    );
    for (measure, script) in [
        (
            "Tokens sent to rename a function in five files",
            one_by_one.collect(),
        ),
        (
            "The same, if 1.0.0's five edits are one reply",
            vec![search(), together],
        ),
    ] {
        let theirs = tokens_to_rename(Some(daemon), script);
        let figure = format!("{ours} ({:.2}×)", ours as f64 / theirs as f64);
        row(
            measure,
            figure,
            format!("1.0.0: {theirs}"),
            "≤ 0.33×",
            3 * ours <= theirs,
        );
    }
}

fn tokens_to_rename(daemon: Option<&Path>, script: Vec<Step>) -> usize {
    let (home, http, provider) = new_user(daemon);
    let files = FILES.map(|path| {
        home.write(
            path,
            "from cart import total_price\n\nprint(total_price(items))\n",
        )
    });
    provider.play(script.into_iter().chain([say("Renamed")]));
    let task = json!({"prompt": "Rename total_price to net_price."});
    http.post(
        "/jobs",
        json!({"id": "rename", "tool": "agent.run", "input": task}),
    );
    wait_for("the rename", || {
        if let Some(id) = http.get("/approvals").ok()[0]["id"].as_str() {
            http.send(&format!("POST /approvals/{id}/approve"), json!({}));
        }
        http.get("/jobs/rename").ok()["completedAt"]
            .is_string()
            .then_some(())
    });
    for file in files {
        let content = std::fs::read_to_string(file).expect("read the file");
        assert_eq!(content.matches("net_price").count(), 2);
    }
    let sent =
        |request: &Received| tokens(&request.body["messages"]) + tokens(&request.body["tools"]);
    provider.received().iter().map(sent).sum()
}

fn measure_pdf() {
    let (home, http, provider) = new_user(None);
    let line = |page, line| {
        format!(
            "Clause {page}.{line} says that the parties shall do what is written here, in good time.\n"
        )
    };
    let pages: Vec<String> = (1..=100)
        .map(|page| (1..=50).map(|number| line(page, number)).collect())
        .collect();
    home.write("terms.pdf", samples::pdf(&pages));
    provider.always(say("Done"));
    http.output("agent.run", json!({"prompt": "Hi"}));

    let before = home.resident_megabytes();
    provider.play([call("workspace.readText", json!({"path": "terms.pdf"}))]);
    let time =
        measure::milliseconds(|| drop(http.output("agent.run", json!({"prompt": "Read it"}))));
    assert!(provider.results()[0].to_string().contains("Clause 100.50"));
    at_most("Reading a text PDF of 100 pages", time, 2000.0, "ms");
    at_most(
        "What the daemon grows by",
        home.resident_megabytes() - before,
        20.0,
        "MB",
    );
}
