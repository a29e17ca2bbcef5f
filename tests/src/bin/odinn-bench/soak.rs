//! The crash drill's load without its kills, beside clients that are slow or have stalled.

use std::{
    fs,
    io::Write,
    net::TcpStream,
    path::Path,
    thread::sleep,
    time::{Duration, Instant},
};

use odinn_tests::{
    Client, Database, Home,
    drill::{Needs, Rig, Tally},
};
use serde_json::json;

use crate::measure::{self, row};

const PAUSE: Duration = Duration::from_secs(1);
const PIECES_PER_ROUND: usize = 6;
const ROUNDS_PER_CHAT: usize = 50;

/// How far the last quarter's peak may lie above the second's.
const SLACK: f64 = 1.1;

const SAMPLED: [&str; 5] = [
    "memory, MB",
    "descriptors",
    "WAL, MB",
    "space for drafts, KB",
    "space for kept results, KB",
];

pub fn measure(minutes: u32, needs: Needs<'_>) {
    let mut rig = Rig::new(measure::home(), needs);
    let (port, token) = (rig.http.port, rig.home.token());
    let end = Instant::now() + Duration::from_secs(u64::from(minutes) * 60);
    let until_the_end = || (0..).take_while(move |_| Instant::now() < end);
    let mut random = fastrand::Rng::with_seed(1);
    let mut tally = Tally::default();
    let mut samples = Vec::new();
    std::thread::scope(|threads| {
        threads.spawn(|| until_the_end().for_each(|_| misbehave(port, &token)));
        for round in until_the_end() {
            let load = rig.load();
            let sent = [(); PIECES_PER_ROUND].map(|()| load.send_any(&mut random));
            look_things_up(&rig.http, round);
            rig.check(&load, &sent, &mut tally);
            samples.push(sample(&rig.home));
            if round.is_multiple_of(ROUNDS_PER_CHAT) {
                rig.begin_new_chat();
            }
            sleep(PAUSE);
        }
    });
    rig.assert_audit_is_valid();
    assert_eq!(tally.repeated, 0, "a notice came twice without a kill");
    eprintln!("The soak: {tally:?}");

    let quarters: Vec<_> = samples.chunks(samples.len().div_ceil(4)).collect();
    for (place, what) in SAMPLED.into_iter().enumerate() {
        let peak = |quarter: usize| {
            let figures = quarters[quarter].iter().map(|sample| sample[place]);
            figures.fold(0.0, f64::max)
        };
        row(
            &format!("Soak of {minutes} min, peak {what}: second quarter; last"),
            format!("{:.1}; {:.1}", peak(1), peak(3)),
            String::new(),
            "flat",
            peak(3) <= peak(1) * SLACK,
        );
    }
}

fn sample(home: &Home) -> [f64; SAMPLED.len()] {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", home.pid())).expect("the daemon runs");
    let mut database = Database::open(&home.state.join("odinn.db"));
    let drafted = database.number("SELECT coalesce(sum(bytes), 0) FROM draft_edits");
    let kept = database.number("SELECT coalesce(sum(octet_length(sealed)), 0) FROM asides");
    database.close();
    [
        home.resident_megabytes(),
        descriptors.count() as f64,
        bytes_in(&home.state.join("odinn.db-wal")) / 1e6,
        (drafted as f64 + bytes_in(&home.state.join("copies"))) / 1e3,
        kept as f64 / 1e3,
    ]
}

fn bytes_in(path: &Path) -> f64 {
    let own = fs::symlink_metadata(path).map_or(0, |found| found.len());
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    own as f64 + entries.map(|entry| bytes_in(&entry.path())).sum::<f64>()
}

fn look_things_up(http: &Client, round: usize) {
    http.output("workspace.search", json!({"query": "needle"}));
    http.get(["/tasks", "/audit/query", "/status", "/activity"][round % 4])
        .ok();
    let note = json!({"text": format!("A note, number {round}")});
    let memory = http.post("/memory", note)["id"].take();
    http.get("/memory/recall?query=note").ok();
    if round.is_multiple_of(10) {
        http.output("memory.forget", json!({"targetId": memory}));
    }
}

/// For a minute: two streams that nobody reads, a body that trickles, headers that never end, and
/// silence.
fn misbehave(port: u16, token: &str) {
    let headers =
        format!("HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nAuthorization: Bearer {token}\r\n");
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
