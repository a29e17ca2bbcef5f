//! What every call pays: the audit, the command, the daemon itself.

use std::process::Stdio;

use odinn_core as _;
use odinn_tests::{Client, Database, Home, program, wait_for};
use serde_json::json;

use crate::measure::{self, against, at_most, medians, milliseconds, percentile, row};

const CALLS: usize = 16_000;

pub fn measure() {
    let mut home = measure::home();
    let http = home.start();
    http.get("/status").ok();
    at_most("Idle memory", home.resident_megabytes(), 25.0, "MB");
    audited_calls(&home, &http);
    status_command(&home);

    let mut restart = || {
        home.stop();
        milliseconds(|| drop(home.start().get("/status").ok()))
    };
    at_most(
        "Start to first answer",
        percentile((0..21).map(|_| restart()).collect(), 50),
        150.0,
        "ms",
    );
}

/// One row and one sync, through the same SQLite and driver as the daemon's.
pub fn bare_commits(home: &Home) -> impl FnMut() + use<> {
    let mut database = Database::open(&home.root.join("floor.db"));
    database.execute(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; CREATE TABLE t (x)",
    );
    move || database.execute("INSERT INTO t VALUES (zeroblob(300))")
}

fn audited_calls(home: &Home, http: &Client) {
    let call = json!({"tool": "text.echo", "input": {"text": "hello"}}).to_string();
    let send = |http: &Client, route| {
        http.try_send(route, &call)
            .expect("the daemon answers")
            .status
    };
    let mut commit = bare_commits(home);
    let [audited, unrouted, floor] = medians(
        3000,
        [
            &mut || assert_eq!(send(http, "POST /run"), 200),
            &mut || assert_eq!(http.get("/none").status, 404),
            &mut commit,
        ],
    );
    against(
        "Time that an audited `POST /run` adds",
        audited - unrouted,
        "durable commit",
        floor,
        2.0,
    );

    let serial_rate = 3000.0 * 1000.0 / milliseconds(|| (0..3000).for_each(|_| commit()));
    let elapsed = milliseconds(|| {
        measure::flood(home, http.port, CALLS, |own, _| {
            assert_eq!(send(own, "POST /run"), 200)
        })
    });
    let rate = CALLS as f64 * 1000.0 / elapsed;
    let ours = format!("{rate:.0} ({:.2}×)", rate / serial_rate);
    let floor = format!("serial commits: {serial_rate:.0}");
    row(
        "Audited calls a second, 32 connections",
        ours,
        floor,
        "≥ 2.5×",
        rate >= 2.5 * serial_rate,
    );
}

fn status_command(home: &Home) {
    let mut pueued = home
        .command("pueued")
        .stdout(Stdio::null())
        .spawn()
        .expect("pueue is installed");
    let answers = || {
        home.command("pueue")
            .arg("status")
            .output()
            .is_ok_and(|ran| ran.status.success())
    };
    wait_for("pueued", || answers().then_some(()));
    let status = |program| measure::run(home.command(program).arg("status"));
    let odinn = program("odinn");
    let pueue = "pueue".into();
    let [ours, peer] = medians(300, [&mut || status(&odinn), &mut || status(&pueue)]);
    pueued
        .kill()
        .and_then(|()| pueued.wait())
        .expect("pueued ends");
    against(
        "`odinn status`, whole process",
        ours,
        "`pueue status`",
        peer,
        0.9,
    );
}
