//! Backing up a large state that is in use.

use std::{
    process::{Command, Stdio},
    time::Duration,
};

use odinn_tests::program;
use serde_json::json;

use crate::measure::{self, against, at_most, milliseconds, percentile, row};

/// A gigabyte of messages.
const FILL: &str = "
    WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000000)
    INSERT INTO messages SELECT NULL, i / 100, 'msg_' || i, 0, 'user', 'cli', 'cli', NULL, NULL,
    NULL, hex(randomblob(450)) FROM n";

pub fn measure() {
    let mut home = measure::home();
    home.json(&["init"]);
    home.json(&["stop"]);
    home.alter_database(FILL);
    let http = home.start();
    let copy = home.root.join("copy");
    let mut ours = Vec::new();
    let mut peers = Vec::new();
    let mut peaks = Vec::new();
    let mut calls = Vec::new();
    for _ in 0..3 {
        let chore = json!({"chore": "backup", "output": copy}).to_string();
        let mut command = home.command(program("odinnd"));
        ours.push(milliseconds(|| {
            let mut backup = command
                .args(["--chore", &chore])
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .expect("odinnd runs");
            while backup.try_wait().expect("its status").is_none() {
                calls.push(milliseconds(|| drop(http.output("text.echo", json!({})))));
                peaks.extend(peak_megabytes(backup.id()));
                std::thread::sleep(Duration::from_millis(20));
            }
        }));
        std::fs::remove_dir_all(&copy).expect("a backup was made");
        peers.push(milliseconds(|| {
            measure::run(
                Command::new("cp")
                    .arg(home.state.join("odinn.db"))
                    .arg(&copy),
            );
            measure::run(Command::new("sha256sum").arg(&copy));
        }));
        std::fs::remove_file(&copy).expect("a copy was made");
    }
    against(
        "Backing up 1 GB",
        percentile(ours, 50),
        "`cp` and `sha256sum`",
        percentile(peers, 50),
        2.0,
    );
    at_most(
        "Its peak memory",
        peaks.into_iter().fold(0.0, f64::max),
        100.0,
        "MB",
    );
    let worst = calls.iter().copied().fold(0.0, f64::max);
    row(
        "A call meanwhile: median; worst",
        format!("{:.1} ms; {worst:.0} ms", percentile(calls, 50)),
        String::new(),
        "",
        None,
    );
}

fn peak_megabytes(process: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    Some(
        status
            .split_once("VmHWM:")?
            .1
            .split_whitespace()
            .next()?
            .parse::<f64>()
            .ok()?
            * 1024.0
            / 1e6,
    )
}
