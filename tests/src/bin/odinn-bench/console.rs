//! The web console, in Chromium.

use std::process::Command;

use serde_json::{Value, json};

use crate::measure::{self, at_most};

pub fn measure() {
    let mut home = measure::home();
    let http = home.start();
    measure::flood(&home, http.port, 100_000, |own, _| {
        drop(own.output("text.echo", json!({"text": "hello"})))
    });
    report("100,000 runs", http.port);
}

pub fn report(stored: &str, port: u16) {
    let mut node = Command::new("node");
    node.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../odinnd/console"));
    let printed = node
        .args(["tests/measure.js", &format!("http://127.0.0.1:{port}")])
        .output()
        .expect("node is installed");
    let screens: Vec<Value> = serde_json::from_slice(&printed.stdout).unwrap_or_else(|_| {
        panic!(
            "run `npm ci` in odinnd/console: {}",
            String::from_utf8_lossy(&printed.stderr)
        )
    });
    for (field, measure, limit, unit) in [
        ("kilobytes", "Console, bytes to open it", 200.0, "KB"),
        ("milliseconds", "Console, interactive", 300.0, "ms"),
    ] {
        let figure = |screen: &Value| screen[field].as_f64().expect("a number");
        let worst = screens
            .iter()
            .max_by(|a, b| figure(a).total_cmp(&figure(b)))
            .expect("some screens");
        let name = worst["screen"].as_str().expect("a name");
        at_most(
            &format!("{measure}, {stored}, worst screen ({name})"),
            figure(worst),
            limit,
            unit,
        );
    }
}
