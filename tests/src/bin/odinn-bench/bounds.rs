//! Inputs that are legal and awkward. Each is run at a tenth of its size and in full, while another
//! client goes on working.

use std::{
    io::Write,
    net::TcpStream,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::Duration,
};

use odinn_tests::{
    Client, Home,
    provider::{Provider, Step},
};
use serde_json::{Value, json};

use crate::measure::{self, milliseconds, row};

const MAX_GROWTH: f64 = 12.0;
const MAX_MEGABYTES: f64 = 150.0;
const MAX_WAIT_MS: f64 = 250.0;

struct Scene {
    home: Home,
    http: Client,
    provider: Provider,
}

type Work<'a> = Box<dyn FnOnce() + 'a>;

/// Prepares an input of some size, and gives the work to time.
type Case = fn(&Scene, usize) -> Work<'_>;

const CASES: [(&str, usize, Case); 11] = [
    ("Diff of 2 MB of blank lines", 2_000_000, blank_lines),
    ("Diff of 2 MB of random lines", 1_000_000, random_lines),
    ("MCP result of 2,000,000 objects", 2_000_000, mcp_result),
    ("300,000 one-byte deltas", 300_000, |scene, count| {
        answer(scene, vec!["x".into(); count])
    }),
    ("One event of 8 MB", 8_000_000, |scene, bytes| {
        answer(scene, vec!["x ".repeat(bytes / 2)])
    }),
    ("One event of 9 MB, refused", 9_000_000, |scene, bytes| {
        answer(scene, vec!["x ".repeat(bytes / 2)])
    }),
    ("500 calls in one reply", 500, many_calls),
    ("100 unfinished bodies of 15 MB", 100, unfinished_bodies),
    ("Paging a folder of 100,000 files", 100_000, paging),
    ("Importing 100,000 memories", 100_000, import),
    ("Eight 600-word recalls among them", 100_000, recalls),
];

pub fn measure() {
    for (name, size, case) in CASES {
        let (tenth, _) = observe(case, size / 10);
        let (
            full,
            Strain {
                wait_ms,
                peak,
                after,
            },
        ) = observe(case, size);
        row(
            name,
            format!(
                "{full:.0} ms ({:.1}×); others wait {wait_ms:.0} ms; {peak:.0} MB, then {after:.0}",
                full / tenth
            ),
            format!("a tenth: {tenth:.0} ms"),
            &format!("≤ {MAX_GROWTH}×, {MAX_WAIT_MS} ms, {MAX_MEGABYTES} MB"),
            full <= tenth * MAX_GROWTH && wait_ms <= MAX_WAIT_MS && peak <= MAX_MEGABYTES,
        );
    }
}

#[derive(Default)]
struct Strain {
    /// The longest that `/status` or a write took.
    wait_ms: f64,
    peak: f64,
    after: f64,
}

fn observe(case: Case, size: usize) -> (f64, Strain) {
    let mut home = measure::home();
    let provider = Provider::start();
    let http = home.start();
    provider.add_to(&home, "local", &[]);
    let scene = Scene {
        home,
        http,
        provider,
    };
    let work = case(&scene, size);
    let is_done = AtomicBool::new(false);
    let (taken, strain) = std::thread::scope(|threads| {
        let bystander = threads.spawn(|| {
            let mut strain = Strain::default();
            while !is_done.load(SeqCst) {
                let status = milliseconds(|| drop(scene.http.get("/status").ok()));
                let write = milliseconds(|| drop(scene.http.post("/sessions", json!({}))));
                strain.wait_ms = strain.wait_ms.max(status).max(write);
                strain.peak = strain.peak.max(scene.home.resident_megabytes());
                std::thread::sleep(Duration::from_millis(30));
            }
            strain
        });
        let taken = milliseconds(work);
        is_done.store(true, SeqCst);
        (taken, bystander.join().expect("the bystander ends"))
    });
    std::thread::sleep(Duration::from_millis(200));
    (
        taken,
        Strain {
            after: scene.home.resident_megabytes(),
            ..strain
        },
    )
}

fn diff(scene: &Scene, before: String, after: String) -> Work<'_> {
    scene.home.write("before", before);
    scene.home.write("after", after);
    let input = json!({"path": "after", "basePath": "before", "maxBytes": 2_000_000});
    Box::new(|| drop(scene.http.output("workspace.diff", input)))
}

fn blank_lines(scene: &Scene, lines: usize) -> Work<'_> {
    diff(scene, "\n".repeat(lines), "\n\nx\n".repeat(lines / 4))
}

fn random_lines(scene: &Scene, lines: usize) -> Work<'_> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut side = || {
        (0..lines)
            .map(|_| if random.bool() { "a\n" } else { "b\n" })
            .collect()
    };
    diff(scene, side(), side())
}

fn mcp_result(scene: &Scene, count: usize) -> Work<'_> {
    scene.home.add_raw_mcp_server();
    scene
        .home
        .json(&["grant", "add", "--tool", "mcp.raw.flood"]);
    scene.http.output("mcp.raw.flood", json!({"count": 1}));
    Box::new(move || {
        drop(
            scene
                .http
                .run("mcp.raw.flood", json!({"count": count}))
                .refused(400),
        )
    })
}

fn answer(scene: &Scene, pieces: Vec<String>) -> Work<'_> {
    let deltas = pieces
        .into_iter()
        .map(|piece| json!({"choices": [{"delta": {"content": piece}}]}));
    let end = json!({"choices": [{"delta": {}, "finish_reason": "stop"}]});
    scene
        .provider
        .play([Step::Stream(deltas.chain([end]).collect())]);
    ask(scene)
}

fn many_calls(scene: &Scene, count: usize) -> Work<'_> {
    scene.provider.play([
        Step::Call(vec![("workspace.list".into(), "{}".into()); count]),
        Step::Say("Done".into()),
    ]);
    ask(scene)
}

fn ask(scene: &Scene) -> Work<'_> {
    let session = scene.http.post("/sessions", json!({}))["id"].take();
    Box::new(move || {
        drop(scene.http.run(
            "agent.run",
            json!({"prompt": "Go", "sessionId": session, "converse": true}),
        ))
    })
}

fn unfinished_bodies(scene: &Scene, count: usize) -> Work<'_> {
    let port = scene.http.port;
    let token = scene.home.token();
    let body = vec![b' '; 15_000_000];
    let head = format!(
        "POST /run HTTP/1.1\r\nhost: 127.0.0.1:{port}\r\nauthorization: Bearer {token}\r\ncontent-length: 16000000\r\n\r\n"
    );
    let send = move || {
        let mut connection = TcpStream::connect(("127.0.0.1", port))?;
        connection.set_write_timeout(Some(Duration::from_millis(500)))?;
        connection.write_all(head.as_bytes())?;
        // The daemon may leave it unread.
        connection.write_all(&body).ok();
        std::io::Result::Ok(connection)
    };
    Box::new(move || {
        std::thread::scope(|threads| {
            let senders: Vec<_> = (0..count).map(|_| threads.spawn(&send)).collect();
            let open: Vec<_> = senders
                .into_iter()
                .flat_map(|sender| sender.join())
                .collect();
            assert!(open.iter().all(Result::is_ok));
        });
    })
}

fn paging(scene: &Scene, files: usize) -> Work<'_> {
    (0..files).for_each(|number| drop(scene.home.write(&number.to_string(), "")));
    Box::new(|| {
        let page = |cursor: &Value| {
            scene
                .http
                .output("workspace.list", json!({"limit": 1000, "cursor": cursor}))
        };
        let pages = std::iter::successors(Some(page(&Value::Null)), |last| {
            last["nextCursor"]
                .is_string()
                .then(|| page(&last["nextCursor"]))
        });
        assert!(pages.count() > 1);
    })
}

fn words(random: &mut fastrand::Rng, count: usize) -> String {
    (0..count)
        .map(|_| format!("w{} ", random.usize(..2000)))
        .collect()
}

fn import(scene: &Scene, count: usize) -> Work<'_> {
    let mut random = fastrand::Rng::with_seed(1);
    let lines: String = (0..count)
        .map(|_| format!("{}\n", json!({"text": words(&mut random, 12)})))
        .collect();
    scene.home.write("memories.jsonl", lines);
    Box::new(|| {
        drop(
            scene
                .home
                .json(&["memory", "import", "--file", "memories.jsonl"]),
        )
    })
}

fn recalls(scene: &Scene, memories: usize) -> Work<'_> {
    import(scene, memories)();
    let recall = |seed| {
        scene.http.output(
            "memory.recall",
            json!({"query": words(&mut fastrand::Rng::with_seed(seed), 600)}),
        )
    };
    Box::new(move || {
        std::thread::scope(|threads| {
            (0..8).for_each(|seed| drop(threads.spawn(move || recall(seed))))
        })
    })
}
