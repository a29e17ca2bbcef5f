//! How punctual reminders are, and what waiting costs.

use std::{fs, time::Duration};

use jiff::Timestamp;
use odinn_tests::{Client, Home, Webhook, provider::Provider};
use serde_json::json;

use crate::measure;

pub fn measure() {
    let mut home = measure::home();
    let http = home.start();
    let worst = (0..50).map(|_| lateness(&http)).fold(0.0, f64::max);
    measure::at_most(
        "A due reminder is in the inbox, worst of 50",
        worst,
        100.0,
        "ms",
    );
}

/// Until a client that keeps asking sees it.
fn lateness(http: &Client) -> f64 {
    let saved = http.post("/cron", json!({"text": "Tea", "in": "100ms"}));
    let due: Timestamp = saved["job"]["at"]
        .as_str()
        .and_then(|at| at.parse().ok())
        .expect("a time");
    http.inbox_with(1, "answers");
    let late = Timestamp::now().as_microsecond() - due.as_microsecond();
    http.post("/inbox/read", json!({}));
    late as f64 / 1000.0
}

pub fn measure_idle(minutes: u32) {
    let mut home = measure::home();
    let http = home.start();
    let provider = Provider::start();
    provider.add_to(&home, "local", &[]);
    let webhook = Webhook::start();
    http.post(
        "/notify",
        json!({"name": "hook", "type": "webhook", "url": webhook.url("json")}),
    );
    for number in 0..100 {
        http.post(
            "/cron",
            json!({"schedule": format!("{} 0 29 2 *", number % 60), "prompt": "Report"}),
        );
    }
    for number in 0..10 {
        home.write(&format!("{number}/file"), "");
        http.post(
            "/cron",
            json!({"watch": number.to_string(), "prompt": "Report"}),
        );
    }

    let before = cpu_seconds(&home);
    std::thread::sleep(Duration::from_secs(u64::from(minutes) * 60));
    let hourly = (cpu_seconds(&home) - before) * 60.0 / f64::from(minutes);
    let calls = provider.received().len();
    measure::row(
        "CPU in an idle hour, with 100 schedules and 10 watches",
        format!("{hourly:.2} s; {calls} model calls"),
        format!("measured for {minutes} min"),
        "< 1 s; none",
        hourly < 1.0 && calls == 0,
    );
}

/// Of all threads, those that have ended too. Linux counts it in hundredths.
fn cpu_seconds(home: &Home) -> f64 {
    let stat =
        fs::read_to_string(format!("/proc/{}/stat", home.pid())).expect("the process's figures");
    let user_and_system = stat.split(' ').skip(13).take(2);
    user_and_system
        .map(|ticks| ticks.parse::<f64>().expect("a number"))
        .sum::<f64>()
        / 100.0
}
