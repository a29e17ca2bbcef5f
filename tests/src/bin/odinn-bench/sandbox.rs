//! What the sandbox adds to the engine's own time.

use std::fs;

use odinn_tests::{Client, Engine, Tap, wait_for};
use serde_json::json;

use crate::measure::{self, against, milliseconds, percentile};

const ROUNDS: usize = 21;

pub fn measure(engine: &Engine) {
    let mut home = measure::home();
    let http = home.start();
    home.set_up_sandbox(&engine.socket);
    let mut ours = Vec::new();
    let mut theirs = Vec::new();
    for _ in 0..ROUNDS {
        let route = submit(&http);
        ours.push(milliseconds(|| {
            assert_eq!(http.post(&route, json!({}))["output"]["exitCode"], 0)
        }));
        theirs.push(milliseconds(|| {
            drop(engine.docker(&[
                "run",
                "--rm",
                "--network=none",
                "--entrypoint=true",
                Engine::IMAGE,
            ]))
        }));
    }
    against(
        "A command, approval to result",
        percentile(ours, 50),
        "`docker run --rm`",
        percentile(theirs, 50),
        1.25,
    );

    // The copy is complete when the daemon asks the engine for the container.
    let folder = tempfile::tempdir().expect("a temporary folder");
    let tap = Tap::before(&engine.socket, folder.path().join("tap.sock"));
    home.set_up_sandbox(&tap.socket);
    crate::files::fill(&home);
    fs::remove_dir_all(home.workspace.join(".git")).expect("remove the repository");
    let mut ours = Vec::new();
    let mut theirs = Vec::new();
    let copy = home.root.join("copy");
    for _ in 0..ROUNDS {
        let route = submit(&http);
        std::thread::scope(|threads| {
            let approve = || drop(threads.spawn(|| http.post(&route, json!({}))));
            ours.push(milliseconds(|| {
                tap.at("/containers/create", approve, || ())
            }));
        });
        theirs.push(milliseconds(|| {
            measure::run(home.command("cp").args(["-a", "."]).arg(&copy))
        }));
        fs::remove_dir_all(&copy).expect("remove the copy");
    }
    against(
        "Sealing 10,000 files",
        percentile(ours, 50),
        "`cp -a`",
        percentile(theirs, 50),
        1.5,
    );
}

/// Gives the route that approves it.
fn submit(http: &Client) -> String {
    http.post(
        "/jobs",
        json!({"tool": "process.exec", "input": {"command": "true"}}),
    );
    wait_for("the approval", || {
        Some(format!(
            "/approvals/{}/approve",
            http.get("/approvals").ok()[0]["id"].as_str()?
        ))
    })
}
