//! `process.exec`. The ignored tests need the engine that `tests/engine` starts.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    thread,
};

use odinn_tests::{Client, Engine, Home, Reply, Tap, program, wait_for};
use serde_json::{Value, json};

use crate::{assert_mentions, each};

/// What the daemon asks of the engine, in order. The first inspection is the check before the
/// start.
const STEPS: [&str; 6] = [
    "/containers/create",
    "GET /containers/",
    "/attach",
    "/start",
    "/wait",
    "DELETE /containers/",
];

fn with_sandbox(engine: &Engine) -> (Home, Client, Tap) {
    let (home, http) = Home::serving();
    let tap = Tap::before(&engine.socket, home.root.join("tap.sock"));
    home.set_up_sandbox(&tap.socket);
    (home, http, tap)
}

/// Gives the approval.
fn submit(http: &Client, input: Value) -> Value {
    let id =
        http.post("/jobs", json!({"tool": "process.exec", "input": input}))["job"]["id"].take();
    wait_for("the approval", || {
        http.get("/approvals")
            .ok()
            .as_array()?
            .iter()
            .find(|one| one["runId"] == id)
            .cloned()
    })
}

fn approve(http: &Client, approval: &Value) -> Option<Reply> {
    http.try_send(
        &format!(
            "POST /approvals/{}/approve",
            approval["id"].as_str().unwrap()
        ),
        "",
    )
    .ok()
}

fn exec(http: &Client, input: Value) -> Reply {
    approve(http, &submit(http, input)).unwrap()
}

fn script(text: &str) -> Value {
    json!({"command": "sh", "args": ["-c", text]})
}

fn job_of(http: &Client, approval: &Value) -> Value {
    http.get(&format!("/jobs/{}", approval["runId"].as_str().unwrap()))
        .ok()
}

#[track_caller]
fn assert_nothing_is_left(home: &Home, engine: &Engine) {
    assert_eq!(
        home.json(&["sandbox", "status"])["recovery"],
        json!({"pending": 0, "quarantined": false})
    );
    assert_eq!(engine.containers_of(home), 0);
    assert_eq!(fs::read_dir(home.state.join("sandbox")).unwrap().count(), 0);
}

#[test]
fn ten_commands_are_listed_whole_and_answered_in_one_step() {
    let (home, http) = Home::serving();
    home.json(&["config", "capability", "grant", "process.execute"]);
    let arguments =
        Vec::from_iter((0..10).map(|bytes| json!(["a".repeat(bytes) + &"界".repeat(2000)])));
    let asked = Vec::from_iter(
        arguments
            .iter()
            .map(|args| submit(&http, json!({"command": "echo", "args": args}))),
    );
    assert_eq!(
        each(&each(&home.json(&["approvals"]), "input"), "args"),
        json!(arguments)
    );
    home.json(&Vec::from_iter(
        ["deny"]
            .into_iter()
            .chain(asked.iter().map(|one| one["id"].as_str().unwrap())),
    ));
    assert_eq!(home.json(&["approvals"]), json!([]));
}

#[test]
#[ignore = "needs a container engine"]
fn an_engine_that_only_the_shell_knew_is_remembered() {
    let mut home = Home::default();
    let engine = Engine::shared();
    let mut setup = home.command(program("odinn"));
    setup.env("DOCKER_HOST", format!("unix://{}", engine.socket.display()));
    assert!(
        setup
            .args(["sandbox", "setup", "--image", Engine::IMAGE, "--yes"])
            .output()
            .unwrap()
            .status
            .success()
    );
    home.json(&["stop"]);
    let http = home.start();
    assert_eq!(
        exec(&http, script("echo here")).ok()["output"]["stdout"],
        "here\n"
    );
}

#[test]
fn without_a_sandbox_a_command_waits_warns_and_then_fails() {
    let (home, http) = Home::serving();
    home.json(&["config", "capability", "grant", "process.execute"]);
    home.json(&[
        "config",
        "set",
        "runtime.allowUnconfinedProcessExec",
        "true",
    ]);
    let touch =
        json!({"command": "touch", "args": [home.workspace.join("on the host")], "timeoutMs": 500});
    assert_mentions(
        http.run("process.exec", touch.clone()).refused(400),
        "only as a job",
    );
    http.post(
        "/cron",
        json!({"id": "s", "schedule": "@yearly", "tool": "process.exec", "input": touch}),
    );
    assert_mentions(home.fails(&["cron", "run", "s"]), "only as a job");
    assert_mentions(
        home.fails(&["grant", "add", "--tool", "process.exec"]),
        "no grant covers",
    );

    let approval = submit(&http, touch.clone());
    assert_mentions(&approval["warning"], "sandbox setup");
    assert_eq!(job_of(&http, &approval)["timeoutMs"], 30_500);
    assert!(!home.state_holds("on the host"));
    assert_mentions(approve(&http, &approval).unwrap().refused(400), "no image");

    home.json(&[
        "config",
        "set",
        "sandbox.backend.socket",
        "/absent/engine.sock",
    ]);
    home.json(&[
        "config",
        "set",
        "sandbox.process.image",
        &format!("sha256:{}", "0".repeat(64)),
    ]);
    assert_mentions(
        exec(&http, touch.clone()).refused(400),
        "/absent/engine.sock",
    );
    assert_mentions(&home.json(&["doctor"])["findings"], "/absent/engine.sock");

    let approval = submit(&http, touch);
    home.json(&["config", "set", "sandbox.process.limits.pids", "4096"]);
    assert_mentions(
        approve(&http, &approval).unwrap().refused(400),
        "limits have changed",
    );
    assert_eq!(home.tree(), []);

    for malformed in [
        json!({}),
        json!({"command": "a", "cwd": "absent"}),
        json!({"command": "a", "timeoutMs": 120_001}),
    ] {
        let submit = [
            "job",
            "submit",
            "--wait",
            "--tool",
            "process.exec",
            "--input-json",
            &malformed.to_string(),
        ];
        assert_eq!(home.failed_check(&submit)["job"]["status"], "failed");
    }
}

#[test]
#[ignore = "needs ODINN_TEST_ENGINE"]
fn each_confinement_holds_as_seen_from_inside() {
    let engine = Engine::shared();
    let (home, http, _tap) = with_sandbox(&engine);
    for path in ["src/a", ".env", "src/b.pem", "target/c"] {
        home.write(path, "quince");
    }
    home.write(".gitignore", "target");
    fs::set_permissions(
        home.write("run", "#!/bin/sh\necho ran"),
        fs::Permissions::from_mode(0o700),
    )
    .unwrap();
    symlink("/etc/passwd", home.workspace.join("link")).unwrap();
    let limits = json!({"cpu": 0.5, "pids": 16, "memoryBytes": 64 << 20, "tmpfsBytes": 1 << 20});
    home.json(&[
        "config",
        "set",
        "sandbox.process.limits",
        &limits.to_string(),
    ]);

    for (text, expected) in [
        (
            "find . -type f -o -type l | sort; cat src/a",
            "./.gitignore\n./run\n./src/a\nquince",
        ),
        (
            "./run; id -u; grep -E 'CapBnd|NoNewPrivs' /proc/self/status | cut -f2",
            "ran\n65532\n0000000000000000\n1\n",
        ),
        (
            "ls /sys/class/net | grep -c eth; wc -l </proc/net/route",
            "0\n1\n",
        ),
        (
            "for f in /x /bin/x x src/a /dev/x /dev/shm/x /etc/hosts /tmp/x; do (echo >$f) 2>/dev/null && echo $f; done",
            "/tmp/x\n",
        ),
        (
            "cp run /tmp; /tmp/run 2>/dev/null; echo $?; head -c 2000000 /dev/zero >/tmp/big 2>/dev/null; echo $?",
            "126\n1\n",
        ),
        (
            "find /dev -type b; cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu/cpu.cfs_quota_us 2>/dev/null | cut -d' ' -f1",
            "50000\n",
        ),
        (
            "tr '\\0' '\\n' </proc/1/environ | cut -d= -f1 | sort",
            "HOME\nHOSTNAME\nPATH\n",
        ),
    ] {
        let output = exec(&http, script(text)).ok()["output"].take();
        assert_eq!(output["stdout"], expected, "{output}");
    }
    let run = |input| exec(&http, input).ok()["output"].take();
    assert_mentions(
        &run(script("for n in $(seq 30); do sleep 5 & done"))["stderr"],
        "can't fork",
    );
    assert_eq!(
        run(
            json!({"command": "dd", "args": ["if=/dev/zero", "of=/dev/null", "bs=200M", "count=1"]})
        )["oomKilled"],
        true
    );

    let flood = run(json!({"command": "yes", "args": ["界界"], "maxOutputBytes": 1024}));
    assert_eq!(
        [&flood["outputTruncated"], &flood["stdoutBytes"]],
        [&json!(true), &json!(1024)]
    );
    assert_eq!(flood["stdout"], "界界\n".repeat(146));
    let slow = run(json!({"command": "sleep", "args": ["600"], "timeoutMs": 500}));
    assert_eq!(
        [&slow["timedOut"], &slow["signal"], &slow["exitCode"]],
        [&json!(true), &json!("SIGKILL"), &Value::Null]
    );
    let failed = run(json!({"command": "ls", "args": ["a", "$(b)"], "cwd": "src"}));
    assert_eq!(
        [&failed["stdout"], &failed["exitCode"]],
        [&json!("a\n"), &json!(1)]
    );
    assert_mentions(&failed["stderr"], "$(b)");

    assert_nothing_is_left(&home, &engine);
    assert!(!home.state_holds("quince"));
    assert!(!home.state_holds("$(b)"));
}

#[test]
#[ignore = "needs root and Podman"]
fn podman_runs_a_command_as_closely_confined() {
    let (home, http) = Home::serving();
    let engine = Engine::start_podman_in(&home.root.join("pm"));
    home.write("a", "quince\n");
    let ran = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        home.set_up_sandbox(&engine.socket);
        let writes = "for f in /x x /run/x /var/tmp/x /dev/shm/x /tmp/x; do (echo >$f) 2>/dev/null && echo $f; done";
        exec(
            &http,
            script(&format!("cat a; id -u; echo [$FROM_IMAGE]; {writes}")),
        )
        .ok()["output"]
            .take()
    }));
    engine.stop();
    assert_eq!(ran.unwrap()["stdout"], "quince\n65532\n[]\n/tmp/x\n");
}

#[test]
#[ignore = "needs ODINN_TEST_ENGINE"]
fn what_the_engine_would_not_confine_never_starts() {
    let engine = Engine::shared();
    let (home, http, tap) = with_sandbox(&engine);
    assert_mentions(
        home.fails(&["sandbox", "setup", "--image", "odinn-test-volume", "--yes"]),
        "declares volumes",
    );
    assert_mentions(
        home.fails(&["sandbox", "setup", "--image", "absent", "--yes"]),
        "--pull",
    );
    assert_mentions(
        home.fails(&["sandbox", "setup", "--image", Engine::IMAGE]),
        "--yes",
    );
    for (field, spoilt, named) in [
        ("PidsLimit", "PidsLimiX", "PIDs"),
        ("ReadonlyRootfs", "ReadonlyRootfX", "read-only root"),
    ] {
        tap.swap_once(field, spoilt);
        assert_mentions(exec(&http, script("true")).refused(400), named);
    }
    assert_mentions(
        exec(&http, json!({"command": "ls -l"})).refused(400),
        "could not be started",
    );
    assert_nothing_is_left(&home, &engine);
}

#[test]
#[ignore = "needs ODINN_TEST_ENGINE"]
fn a_cancel_or_a_killed_daemon_leaves_no_container_and_touches_no_other() {
    let engine = Engine::shared();
    let (mut home, mut http, tap) = with_sandbox(&engine);
    let approval = submit(&http, script("sleep 600"));
    thread::scope(|threads| {
        let cancel = || drop(home.json(&["job", "cancel", approval["runId"].as_str().unwrap()]));
        tap.at(
            "/start",
            || drop(threads.spawn(|| approve(&http, &approval))),
            cancel,
        );
    });
    assert_eq!(job_of(&http, &approval)["status"], "needs-review");
    assert_nothing_is_left(&home, &engine);

    for step in STEPS {
        let approval = submit(
            &http,
            script(if step == "/start" {
                "sleep 600"
            } else {
                "true"
            }),
        );
        thread::scope(|threads| {
            tap.at(
                step,
                || drop(threads.spawn(|| approve(&http, &approval))),
                || home.kill(),
            )
        });
        http = home.start();
        assert_nothing_is_left(&home, &engine);
        assert_eq!(job_of(&http, &approval)["status"], "needs-review", "{step}");
    }

    let foreign = format!("foreign-{}", std::process::id());
    engine.docker(&["create", "--name", &foreign, Engine::IMAGE]);
    home.alter_database(&format!(
        "INSERT INTO sandbox_journal VALUES ('{foreign}', 'r', '{}', 0)",
        tap.socket.display()
    ));
    home.json(&["sandbox", "reconcile"]);
    assert_eq!(engine.docker(&["rm", &foreign]).trim(), foreign);
}

#[test]
#[ignore = "needs root and Docker, to start an engine of its own"]
fn a_killed_engine_quarantines_the_sandbox_until_it_is_reconciled() {
    let folder = tempfile::tempdir().unwrap();
    let engine = Engine::start_in(folder.path());
    let (home, http, tap) = with_sandbox(&engine);
    for (step, status) in STEPS.into_iter().zip([
        "failed",
        "failed",
        "failed",
        "needs-review",
        "needs-review",
        "completed",
    ]) {
        let approval = submit(&http, script("true"));
        thread::scope(|threads| {
            tap.at(
                step,
                || drop(threads.spawn(|| approve(&http, &approval))),
                || engine.kill(),
            )
        });
        assert_eq!(job_of(&http, &approval)["status"], status, "{step}");
        assert_eq!(
            home.failed_check(&["sandbox", "reconcile"])["remaining"][0]["runId"],
            approval["runId"]
        );

        Engine::start_in(folder.path());
        assert_mentions(exec(&http, script("true")).refused(400), "quarantined");
        home.json(&["sandbox", "reconcile"]);
        assert_nothing_is_left(&home, &engine);
    }
    assert_eq!(exec(&http, script("true")).ok()["output"]["exitCode"], 0);
    engine.stop();
}

#[test]
#[ignore = "needs ODINN_TEST_ENGINE, Dovecot and aiosmtpd"]
fn the_crash_drill_with_commands_and_mail() {
    let engine = Engine::shared();
    let needs = odinn_tests::drill::Needs {
        engine: Some(&engine),
        has_mail: true,
    };
    assert_eq!(odinn_tests::drill::run(6, 2, needs).kills, 6);
}
