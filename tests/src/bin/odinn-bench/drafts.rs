//! Drafts of 10,000 files. Each time is from one of the model's requests to the next, so it has
//! all that the daemon does between them.

use std::{fs, time::Instant};

use odinn_tests::{
    Client, Engine,
    provider::{Provider, Step, call, say},
};
use serde_json::json;

use crate::measure::{self, against, at_most, milliseconds, percentile};

const FIRST_DRAFTS: usize = 7;
const ROUNDS: usize = 21;

/// In milliseconds.
struct Turn {
    opening: f64,
    calls: Vec<f64>,
    /// From the answer until the review waits.
    closing: f64,
}

pub fn measure(engine: Option<&Engine>) {
    let mut home = measure::home();
    let provider = Provider::start();
    crate::files::fill(&home);
    let http = home.start();
    provider.add_to(&home, "local", &[]);
    let edit = || {
        call(
            "workspace.mutate",
            json!({"operation": "write", "path": "d1/e0/1000.txt", "content": "new"}),
        )
    };
    // Git's own folder is copied by neither.
    let folders: Vec<_> = (0..10).map(|number| format!("d{number}")).collect();

    let mut firsts = Vec::new();
    let mut copies = Vec::new();
    for round in 0..FIRST_DRAFTS {
        // Nothing is removed meanwhile, as a file system is slow to reuse what was just freed.
        let copy = home.root.join(format!("copy{round}"));
        fs::rename(home.state.join("copies"), copy.with_extension("old")).ok();
        firsts.push(turn(&http, &provider, [edit()]).opening);
        fs::create_dir(&copy).expect("make a folder");
        copies.push(milliseconds(|| {
            measure::run(home.command("cp").arg("-a").args(&folders).arg(&copy))
        }));
    }
    against(
        "The first draft opens",
        percentile(firsts, 50),
        "`cp -a`",
        percentile(copies, 50),
        1.0,
    );

    let mut openings = Vec::new();
    let mut closings = Vec::new();
    let mut statuses = Vec::new();
    home.git("status");
    for round in 0..ROUNDS {
        home.write("d2/e0/2000.txt", format!("the owner's edit {round}"));
        let Turn {
            opening, closing, ..
        } = turn(&http, &provider, [edit()]);
        openings.push(opening);
        closings.push(closing);
        statuses.push(milliseconds(|| {
            measure::run(home.command("git").arg("status"))
        }));
    }
    at_most("A later draft opens", percentile(openings, 50), 100.0, "ms");
    against(
        "Finding what changed, saving it and asking",
        percentile(closings, 50),
        "`git status`",
        percentile(statuses, 50),
        2.0,
    );

    let Some(engine) = engine else {
        return eprintln!("The workbench was not measured: it needs ODINN_TEST_ENGINE.");
    };
    home.set_up_workbench(&engine.socket, Engine::IMAGE, &[]);
    let container = engine.docker(&[
        "run",
        "--detach",
        "--pull=never",
        "--network=none",
        "--entrypoint=sleep",
        Engine::IMAGE,
        "600",
    ]);
    let mut starts = Vec::new();
    let mut ours = Vec::new();
    let mut theirs = Vec::new();
    for _ in 0..FIRST_DRAFTS {
        let commands =
            (0..4).map(|n| call("workbench.run", json!({"command": format!("true {n}")})));
        let calls = turn(&http, &provider, commands).calls;
        starts.push(calls[0]);
        for &time in &calls[1..] {
            ours.push(time);
            theirs.push(milliseconds(|| {
                drop(engine.docker(&["exec", container.trim(), "sh", "-c", "true"]))
            }));
        }
    }
    engine.docker(&["rm", "--force", container.trim()]);
    against(
        "A command on the workbench",
        percentile(ours, 50),
        "`docker exec`",
        percentile(theirs, 50),
        1.25,
    );
    let start = format!("{:.0} ms", percentile(starts, 50));
    measure::row(
        "A turn's first command, which starts the container",
        start,
        String::new(),
        "",
        None,
    );
}

fn turn(http: &Client, provider: &Provider, steps: impl IntoIterator<Item = Step>) -> Turn {
    provider.play(steps.into_iter().chain([say("Done")]));
    let sent = Instant::now();
    http.output("agent.run", json!({"prompt": "Go", "draft": true}));
    let ended = Instant::now();
    let requests = provider.received();
    let between = |from: Instant, to: Instant| (to - from).as_secs_f64() * 1000.0;
    Turn {
        opening: between(sent, requests[0].at),
        calls: requests
            .windows(2)
            .map(|pair| between(pair[0].answered_at, pair[1].at))
            .collect(),
        closing: between(requests[requests.len() - 1].answered_at, ended),
    }
}
