//! What the daemon adds to a conversation, against a provider that answers at once.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    time::Instant,
};

use odinn_tests::provider::{Provider, call, say};
use serde_json::{Value, json};

use crate::measure::{self, at_most, percentile};

const CONVERSATIONS: usize = 40;
const TURNS: usize = 5;
const ROUNDS: usize = 3;

pub fn measure() {
    let mut home = measure::home();
    let provider = Provider::start();
    let http = home.start();
    provider.add_to(&home, "local", &[]);
    home.write("AGENTS.md", "Keep answers short.\n".repeat(20));
    for number in 0..100 {
        http.post(
            "/memory",
            json!({"text": format!("Note {number} is about topic{}", number % 20)}),
        );
        home.write(
            &format!("{number}.txt"),
            "a line of source code\n".repeat(50),
        );
    }
    let mut first_tokens = Vec::new();
    let mut rounds = Vec::new();
    for _ in 0..CONVERSATIONS {
        let session = http.post("/sessions", json!({}))["id"].take();
        let task = json!({
            "tool": "agent.run",
            "input": {"prompt": "What of topic7?", "sessionId": session, "converse": true},
        });
        for _ in 0..TURNS {
            provider.play([say("An answer")]);
            let (sent, heard) = first_token(http.port, &home.token(), &task);
            let request = &provider.received()[0];
            first_tokens
                .push(((request.at - sent) + (heard - request.answered_at)).as_secs_f64() * 1000.0);
        }
        provider.play(
            (0..ROUNDS)
                .map(|number| call("workspace.read", json!({"path": format!("{number}.txt")})))
                .chain([say("Done")]),
        );
        http.post("/run", task);
        rounds.extend(
            provider
                .received()
                .windows(2)
                .map(|pair| (pair[1].at - pair[0].answered_at).as_secs_f64() * 1000.0),
        );
    }
    at_most(
        "Time that `agent.run` adds before the first token",
        percentile(first_tokens, 50),
        5.0,
        "ms",
    );
    at_most(
        "Time that it adds to a tool round",
        percentile(rounds, 50),
        3.0,
        "ms",
    );
}

/// When the request left, and when the first delta came.
fn first_token(port: u16, token: &str, task: &Value) -> (Instant, Instant) {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).expect("connect");
    let body = task.to_string();
    let head = format!(
        "POST /run/stream HTTP/1.1\r\nhost: 127.0.0.1:{port}\r\nauthorization: Bearer {token}\r\nconnection: close"
    );
    let request = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let sent = Instant::now();
    stream.write_all(request.as_bytes()).expect("send");
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
    let heard = lines
        .find(|line| line == "event: delta")
        .map(|_| Instant::now())
        .expect("a delta");
    assert!(lines.any(|line| line == "event: result"), "the run failed");
    (sent, heard)
}
