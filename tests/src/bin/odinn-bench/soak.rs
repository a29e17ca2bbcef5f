//! Twenty minutes of mixed load, beside clients that are slow or have stalled.

use std::{
    io::Write,
    net::TcpStream,
    thread::sleep,
    time::{Duration, Instant},
};

use odinn_tests::{
    Client, Home,
    provider::{Provider, say},
};
use serde_json::json;

use crate::measure::{self, row};

const LENGTH: Duration = Duration::from_secs(20 * 60);
const PAUSE: Duration = Duration::from_millis(100);

/// How far the last quarter's peak may lie above the second's.
const SLACK: f64 = 1.1;

pub fn measure() {
    let mut home = measure::home();
    let provider = Provider::start();
    let http = home.start();
    provider.add_to(&home, "local", &[]);
    provider.always(say("An answer."));
    home.write("a.txt", "a needle\n".repeat(1000));
    http.post(
        "/cron",
        json!({"schedule": "* * * * *", "tool": "text.echo"}),
    );

    let end = Instant::now() + LENGTH;
    let mut samples = Vec::new();
    let until_the_end = || (0..).take_while(move |_| Instant::now() < end);
    std::thread::scope(|threads| {
        for work in [call, keep_records, converse] {
            let own = home.client(http.port);
            threads.spawn(move || {
                until_the_end().for_each(|round| (work(&own, round), sleep(PAUSE)).1)
            });
        }
        threads.spawn(|| until_the_end().for_each(|_| misbehave(&home, http.port)));
        samples.extend(until_the_end().map(|_| (sample(&home), sleep(PAUSE * 10)).0));
    });

    let verdict = home.json(&["audit", "verify"]);
    assert_eq!(verdict["valid"], true);
    eprintln!("The soak wrote {} events.", verdict["events"]);
    let quarters: Vec<_> = samples.chunks(samples.len().div_ceil(4)).collect();
    for (place, what) in ["memory, MB", "descriptors", "WAL, MB"]
        .into_iter()
        .enumerate()
    {
        let peak = |quarter: usize| {
            quarters[quarter]
                .iter()
                .map(|sample| sample[place])
                .fold(0.0, f64::max)
        };
        let measure = format!("Soak, peak {what}: minutes 5–10; 15–20");
        let figures = format!("{:.1}; {:.1}", peak(1), peak(3));
        row(
            &measure,
            figures,
            String::new(),
            "flat",
            peak(3) <= peak(1) * SLACK,
        );
    }
}

fn sample(home: &Home) -> [f64; 3] {
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", home.pid()))
        .expect("the daemon runs")
        .count();
    let wal = std::fs::metadata(home.state.join("odinn.db-wal"))
        .expect("there is a WAL")
        .len();
    [
        home.resident_megabytes(),
        descriptors as f64,
        wal as f64 / 1e6,
    ]
}

fn call(http: &Client, round: usize) {
    http.output("workspace.search", json!({"query": "needle"}));
    http.post(
        "/jobs",
        json!({"tool": "text.echo", "input": {"text": round.to_string()}}),
    );
    http.run("workspace.read", json!({"path": "absent"}))
        .refused(400);
    http.get(["/tasks", "/audit/query", "/status", "/activity"][round % 4])
        .ok();
}

fn keep_records(http: &Client, round: usize) {
    let memory = http.post(
        "/memory",
        json!({"text": format!("A note, number {round}")}),
    )["id"]
        .take();
    http.get("/memory/recall?query=note").ok();
    if round.is_multiple_of(10) {
        http.output("memory.forget", json!({"targetId": memory}));
        let write = json!({
            "operation": "write",
            "path": "b.txt",
            "content": round.to_string(),
            "apply": true,
        });
        http.post("/governed/workspace/mutate", write);
    }
}

fn converse(http: &Client, _: usize) {
    let session = http.post("/sessions", json!({}))["id"].take();
    http.output(
        "agent.run",
        json!({"prompt": "Hello", "sessionId": session}),
    );
}

/// For a minute: two streams that nobody reads, a body that trickles, headers that never end, and
/// silence.
fn misbehave(home: &Home, port: u16) {
    let headers = format!(
        "HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nAuthorization: Bearer {}\r\n",
        home.token()
    );
    let openings = [
        format!("POST /run {headers}Content-Length: 9999\r\n\r\n"),
        format!("GET /events {headers}\r\n"),
        format!("GET /audit {headers}\r\n"),
        format!("GET /status {headers}"),
        String::new(),
    ];
    let mut clients = openings.map(|opening| {
        let mut client = TcpStream::connect(("127.0.0.1", port)).expect("the daemon listens");
        client
            .write_all(opening.as_bytes())
            .map(|()| client)
            .expect("the daemon reads")
    });
    for _ in 0..60 {
        // The daemon may have hung up by now.
        clients[0].write_all(b" ").ok();
        sleep(Duration::from_secs(1));
    }
}
