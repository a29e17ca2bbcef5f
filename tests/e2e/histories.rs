//! Any history gives requests that each strict provider accepts, and that only grow between
//! compactions.

use fastrand::Rng;
use odinn_tests::{
    Client, Home,
    provider::{Provider, Service, Step, call, say},
    wait_for,
};
use serde_json::{Value, json};

use crate::agent::conversation;

const SEEDS: u64 = 3;
const TURNS: usize = 30;
const TOOLS: &str = "workspace.readText,workspace.mutate,memory.search";
const BIRDS: [&str; 3] = ["puffin", "heron", "wren"];
const COMPACTED: [&str; 2] = [
    "Summary of the earlier conversation",
    "cleared to make room",
];

/// What the requests to one provider have shown.
#[derive(Default)]
struct Tally {
    /// The tools and the system prompt, and then each message.
    last: Vec<Value>,
    extensions: usize,
    compactions: usize,
}

#[test]
fn any_history_is_accepted_and_extends_the_request_before() {
    let (home, http) = Home::serving();
    home.write("short.txt", "a line\n");
    home.write("long.txt", "a line of text\n".repeat(150));
    for bird in BIRDS {
        http.post(
            "/memory",
            json!({"text": format!("The {bird} nests by the lake")}),
        );
    }
    let providers = Service::ALL.map(Provider::of);
    let models = providers
        .each_ref()
        .map(|provider| provider.onboard(&home, &["--context-tokens", "6000", "--tools", TOOLS]));
    providers
        .iter()
        .for_each(|provider| provider.summarise_with(say("Birds came up.")));
    let mut tallies = Vec::new();
    for seed in 0..SEEDS {
        let mut random = Rng::with_seed(seed);
        let ask = conversation(&http);
        let mut own_tallies = Service::ALL.map(|_| Tally::default());
        let mut current = 0;
        for turn in 0..TURNS {
            // Each seed has three providers of its own, and now and then a stranger.
            current = match random.u8(..10) {
                0 => random.usize(..providers.len()),
                1..4 => seed as usize * 3 + random.usize(..3),
                _ => current,
            };
            let mut task = ask(&format!(
                "Question {turn} about the {}",
                random.choice(["weather", "puffin", "wren"]).unwrap()
            ));
            task["model"] = models[current].as_str().into();
            providers[current].play(script(&mut random));
            play_turn(&http, &format!("turn-{seed}-{turn}"), task, &mut random);
            let requests = providers[current].received();
            for request in requests
                .iter()
                .filter(|request| !request.asks_for_summary())
            {
                own_tallies[current].take(&request.body, &format!("seed {seed}, turn {turn}"));
            }
        }
        tallies.extend(own_tallies);
    }
    let compactions: usize = tallies.iter().map(|tally| tally.compactions).sum();
    let extensions: usize = tallies.iter().map(|tally| tally.extensions).sum();
    assert!(compactions > 0);
    assert!(
        extensions > 3 * compactions,
        "{extensions} extensions, {compactions} compactions"
    );
}

fn script(random: &mut Rng) -> Vec<Step> {
    let read = |path: &str| {
        (
            "workspace.readText".to_owned(),
            json!({"path": path}).to_string(),
        )
    };
    let mut steps = Vec::new();
    for step in 0..random.usize(..3) {
        steps.push(match random.u8(..8) {
            0 => Step::Call(vec![read("long.txt")]),
            1 => Step::Call(vec![read("short.txt"), read("absent.txt"), ("no.such".into(), "{broken".into())]),
            2 => call("memory.search", json!({"query": random.choice(BIRDS)})),
            3 | 4 => call("workspace.mutate", json!({
                "operation": "mkdir",
                "path": format!("folder{step}"),
            })),
            5 => say(r#"One moment. <tool_call>{"name": "workspace_readText", "arguments": {"path": "short.txt"}}"#),
            6 => say(""),
            _ => Step::Overload,
        });
    }
    steps.push(match random.u8(..8) {
        0 => Step::Break("So far".into()),
        1 => Step::Cut("Once upon".into()),
        2 => Step::Refuse(401, json!({})),
        _ => say(&format!(
            "<think>So</think>{}",
            "An answer. ".repeat(random.usize(1..60))
        )),
    });
    steps
}

/// Each approval is denied, or has its run cancelled.
fn play_turn(http: &Client, id: &str, task: Value, random: &mut Rng) {
    http.post(
        "/jobs",
        json!({"id": id, "tool": "agent.run", "input": task}),
    );
    wait_for("the turn to end", || {
        let job = http.get(&format!("/jobs/{id}")).ok();
        let waiting = (job["status"] == "awaiting-approval")
            .then(|| http.get("/approvals").ok()[0]["id"].clone());
        if let Some(Value::String(approval)) = waiting {
            let route = if random.bool() {
                format!("/approvals/{approval}/deny")
            } else {
                format!("/jobs/{id}/cancel")
            };
            http.post(&route, json!({}));
        }
        job["completedAt"].is_string().then_some(())
    });
}

impl Tally {
    fn take(&mut self, request: &Value, when: &str) {
        let fixed = json!([request["tools"], request["system"], request["instructions"]]);
        let messages = request
            .get("input")
            .unwrap_or(&request["messages"])
            .as_array()
            .unwrap();
        let next: Vec<_> = [fixed]
            .into_iter()
            .chain(messages.iter().cloned())
            .collect();
        let last = std::mem::replace(&mut self.last, next);
        // As text, since a cache compares bytes.
        let changed = last
            .iter()
            .zip(&self.last)
            .find(|(old, new)| old.to_string() != new.to_string());
        match changed {
            None if last.len() <= self.last.len() => self.extensions += 1,
            Some((_, new)) if COMPACTED.iter().any(|mark| new.to_string().contains(mark)) => {
                self.compactions += 1
            }
            _ => panic!("{when}: the request does not extend the one before: {changed:#?}"),
        }
    }
}
