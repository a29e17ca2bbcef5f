//! The queue, the scheduler, and verifying what they leave in the audit.

use std::time::{Duration, SystemTime};

use odinn_tests::{Client, Home, wait_for};
use serde_json::{Value, json};

use crate::measure::{self, at_least, at_most, milliseconds, percentile};

const CONNECTIONS: usize = 32;

/// Holds new jobs back from the workers, so that a full queue can build up.
const PARK: &str = "CREATE TRIGGER park AFTER INSERT ON jobs BEGIN UPDATE jobs SET status = 'parked' WHERE seq = new.seq; END";
const RELEASE: &str =
    "DROP TRIGGER park; UPDATE jobs SET status = 'queued' WHERE status = 'parked'";

pub fn measure() {
    let mut home = measure::home();
    let http = home.start();
    let elapsed = milliseconds(|| {
        submit(&home, &http, 16_000);
        drain(&home, &http);
    });
    at_least(
        "Jobs a second, submission to completion",
        16_000.0 * 1000.0 / elapsed,
        2000.0,
        0,
    );

    home.alter_database(PARK);
    submit(&home, &http, 100_000);
    home.stop();
    home.alter_database(RELEASE);
    let http = home.start();
    at_most(
        "Peak memory while 100,000 jobs drain",
        drain(&home, &http),
        100.0,
        "MB",
    );

    let mut verdict = Value::Null;
    let elapsed = percentile(
        (0..3)
            .map(|_| milliseconds(|| verdict = home.json(&["audit", "verify"])))
            .collect(),
        50,
    );
    at_least(
        "Audit events verified a second",
        verdict["events"].as_f64().expect("a count") * 1000.0 / elapsed,
        300_000.0,
        0,
    );
    at_most(
        "A due job starts, worst of 20",
        (0..20).map(|_| lateness(&home, &http)).fold(0.0, f64::max),
        50.0,
        "ms",
    );
}

fn submit(home: &Home, http: &Client, jobs: usize) {
    let call = json!({"tool": "text.echo", "input": {"text": "hello"}}).to_string();
    let send = |http: &Client| {
        assert_eq!(
            http.try_send("POST /jobs", &call)
                .expect("the daemon answers")
                .status,
            202
        )
    };
    std::thread::scope(|threads| {
        for own in (0..CONNECTIONS).map(|_| home.client(http.port)) {
            threads.spawn(move || (0..jobs / CONNECTIONS).for_each(|_| send(&own)));
        }
    });
}

/// Returns once all have completed, with the most memory that the daemon was seen to hold.
fn drain(home: &Home, http: &Client) -> f64 {
    let mut peak: f64 = 0.0;
    wait_for("the queue to drain", || {
        peak = peak.max(home.resident_megabytes());
        let jobs = &http.get("/diagnostics").ok()["jobs"];
        (jobs["completed"] == jobs["total"])
            .then_some(peak)
            .or_else(|| {
                std::thread::sleep(Duration::from_millis(200));
                None
            })
    })
}

/// A schedule's time is moved to just ahead, so that no minute need be waited out.
fn lateness(home: &Home, http: &Client) -> f64 {
    let id =
        http.post("/cron", json!({"schedule": "@yearly", "tool": "text.echo"}))["job"]["id"].take();
    let due = SystemTime::UNIX_EPOCH
        .elapsed()
        .expect("the time")
        .as_millis()
        + 300;
    let id = id.as_str().expect("an id");
    home.alter_database(&format!(
        "UPDATE schedules SET next_run_at = {due} WHERE id = '{id}'"
    ));
    let due = http.send(&format!("PATCH /cron/{id}"), json!({})).ok()["job"]["nextRunAt"].take();
    std::thread::sleep(Duration::from_millis(400));
    let job = home.json(&[
        "job",
        "wait",
        &format!("cron:{id}:{}", due.as_str().expect("a time")),
    ]);
    let seconds = |time: &Value| {
        time.as_str()
            .and_then(|time| time[17..23].parse::<f64>().ok())
            .expect("a time")
    };
    (seconds(&job["job"]["startedAt"]) - seconds(&due)).rem_euclid(60.0) * 1000.0
}
