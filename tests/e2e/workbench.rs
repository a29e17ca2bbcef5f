//! `workbench.run`. The ignored tests need the engine that `tests/engine` starts.

use std::{fs, os::unix::fs::MetadataExt};

use odinn_tests::{
    Client, Engine, Home, Tap,
    provider::{Provider, Step, call, say},
    wait_for,
};
use serde_json::{Value, json};

use crate::{
    assert_mentions,
    drafts::{draft, edit, only_question, read, write},
    each, text,
};

const PYTHON_TEST: &str = "python3 -m unittest";

fn run(command: &str) -> Step {
    call("workbench.run", json!({"command": command}))
}

fn with_workbench(engine: &Engine, image: &str, flags: &[&str]) -> (Home, Client, Provider) {
    let (home, http, provider) = Provider::serving();
    home.set_up_workbench(&engine.socket, image, flags);
    (home, http, provider)
}

fn python_project(engine: &Engine) -> (Home, Client, Provider) {
    let (home, http, provider) = with_workbench(engine, engine.image_with_tools(), &[]);
    home.write(
        "mean.py",
        "def mean(xs):\n    return sum(xs) // len(xs) + 1\n",
    );
    home.write(
        "test_mean.py",
        "import unittest\nfrom mean import mean\n\nclass Mean(unittest.TestCase):\n    \
         def test_mean(self):\n        self.assertEqual(mean([1, 2]), 1.5)\n",
    );
    (home, http, provider)
}

fn python_fix() -> [Step; 5] {
    [
        run(PYTHON_TEST),
        edit("mean.py", " + 1", ""),
        run(PYTHON_TEST),
        edit("mean.py", "sum(xs) //", "sum(xs) /"),
        run(PYTHON_TEST),
    ]
}

/// Approves it, and gives it.
#[track_caller]
fn assert_one_question_was_ever_asked(home: &Home, http: &Client) -> Value {
    let question = only_question(http);
    http.approve_next();
    let events = home.json(&["audit", "--limit", "1000"]);
    assert_eq!(
        events.to_string().matches("task.approval_required").count(),
        1
    );
    question
}

#[track_caller]
fn assert_nothing_is_left(home: &Home, engine: &Engine) {
    assert_eq!(home.json(&["workbench", "status"])["missing"], json!([]));
    assert_eq!(engine.containers_of(home), 0);
}

#[test]
fn it_is_off_until_set_up_and_without_an_engine_a_draft_still_works() {
    let (home, http, provider) = Provider::serving();
    assert_mentions(
        home.fails(&["workbench", "run", "true"]),
        "odinn workbench setup",
    );
    home.json(&[
        "config",
        "set",
        "workbench.image",
        &format!("sha256:{}", "0".repeat(64)),
    ]);
    assert_mentions(home.fails(&["workbench", "run", "true"]), "workbench.run");
    home.json(&["config", "capability", "grant", "workbench.run"]);
    assert_mentions(
        home.fails(&["config", "set", "workbench.prepare", "npm ci"]),
        "with network",
    );
    assert_mentions(
        &home.json(&["workbench", "status"])["missing"],
        "does not answer",
    );

    draft(&http, &provider, [write("a", "a")]);
    assert_mentions(provider.last(), "You cannot run commands");
    assert!(!provider.last()["tools"].to_string().contains("workbench"));
    only_question(&http);

    provider.play([run("true"), say("No.")]);
    http.output("agent.run", json!({"prompt": "Outside a draft"}));
    assert_mentions(&provider.results()[0], "was not offered");
}

#[test]
#[ignore = "needs ODINN_TEST_ENGINE"]
fn a_python_test_fails_is_fixed_and_passes_for_one_question() {
    let engine = Engine::shared();
    let (home, http, provider) = python_project(&engine);
    let before = home.tree();
    provider.play(
        python_fix()
            .into_iter()
            .chain([say("It divides exactly now.")]),
    );
    let asked = home.odinn(&["ask", "--draft", "Fix the failing test"]);
    assert_mentions(
        String::from_utf8_lossy(&asked.stderr),
        "| AssertionError: 2 != 1.5",
    );
    assert_mentions(String::from_utf8_lossy(&asked.stderr), " · exit code ");
    let results = provider.results();
    assert_mentions(&results[0], "[Failed, with exit code 1.]");
    assert_mentions(&results[2], "1 != 1.5");
    assert_mentions(&results[4], "[It succeeded.]");
    assert_eq!(home.tree(), before);
    assert_nothing_is_left(&home, &engine);

    let question = assert_one_question_was_ever_asked(&home, &http);
    assert_eq!(question["input"]["paths"], json!(["mean.py"]));
    assert_eq!(
        each(&question["effect"]["draft"]["commands"], "exitCode"),
        json!([1, 1, 0])
    );
    assert_mentions(
        text(&question["shown"]["account"]),
        "> It divides exactly now.\nCommands that ran:\n  [exit 1] python3 -m unittest",
    );
    assert_eq!(
        home.json(&["workbench", "run", PYTHON_TEST])["output"]["exitCode"],
        0
    );
    assert!(!home.text(&["audit"]).contains("unittest"));
}

#[test]
#[ignore = "needs ODINN_TEST_ENGINE"]
fn a_c_test_is_fixed_on_a_schedule_and_its_build_folder_is_a_cache() {
    let engine = Engine::shared();
    let (home, http, provider) = with_workbench(&engine, engine.image_with_tools(), &[]);
    home.write(".gitignore", "build/\n");
    home.write(
        "Makefile",
        "test: build/t\n\tbuild/t\nbuild/t: t.c\n\tmkdir -p build && gcc -o $@ t.c\n",
    );
    home.write("t.c", "#include <assert.h>\nint twice(int n) { return n + 2; }\nint main(void) { assert(twice(3) == 6); }\n");
    provider.play([
        run("make"),
        edit("t.c", "n + 2", "n * 2"),
        run("make"),
        say("Fixed."),
    ]);
    home.json(&[
        "cron",
        "add",
        "--id",
        "nightly",
        "--schedule",
        "0 3 * * *",
        "--timezone",
        "UTC",
        "--prompt",
        "Fix the test",
        "--draft",
    ]);
    http.post("/cron/nightly/start", json!({}));
    http.inbox_with(1, "answers");
    assert_mentions(&provider.results()[0], "Assertion `twice(3) == 6' failed");
    assert_mentions(&provider.results()[2], "[It succeeded.]");
    let question = assert_one_question_was_ever_asked(&home, &http);
    assert_eq!(question["origin"]["schedule"]["id"], "nightly");
    assert_mentions(read(&home, "t.c"), "n * 2");
    assert!(!home.workspace.join("build").exists());

    let is_cached = || {
        home.odinn(&["workbench", "run", "test -x build/t"])
            .status
            .success()
    };
    assert!(is_cached());
    home.json(&["workbench", "clean"]);
    assert!(!is_cached());
}

#[test]
#[ignore = "needs ODINN_TEST_ENGINE"]
fn after_the_daemon_is_killed_in_a_command_the_draft_goes_on_to_its_one_question() {
    let engine = Engine::shared();
    let (mut home, http, provider) = python_project(&engine);
    let [first, half_fix, _, other_half, last] = python_fix();
    provider.play([first, half_fix, run("echo noted >NOTES; sleep 600")]);
    http.post(
        "/jobs",
        json!({"tool": "agent.run", "input": {"prompt": "Fix it", "draft": true}}),
    );
    wait_for("the command", || {
        let mut copies = fs::read_dir(home.state.join("copies")).ok()?.flatten();
        copies.find(|copy| {
            fs::read(copy.path().join("files/NOTES")).is_ok_and(|notes| !notes.is_empty())
        })
    });
    home.kill();
    assert_eq!(engine.containers_of(&home), 1);
    let http = home.start();
    assert_nothing_is_left(&home, &engine);
    assert_eq!(
        each(
            &home.json(&["draft", "show", "last"])["commands"],
            "exitCode"
        ),
        json!([1, null])
    );

    provider.play([other_half, last, say("Fixed.")]);
    home.json(&["draft", "revise", "last", "--json"]);
    assert_mentions(&provider.results()[1], "[It succeeded.]");
    assert_one_question_was_ever_asked(&home, &http);
    assert_eq!(read(&home, "NOTES"), "noted\n");
}

#[test]
#[ignore = "needs ODINN_TEST_ENGINE"]
fn only_plain_files_come_out_whatever_a_command_did_and_the_next_draft_starts_clean() {
    let engine = Engine::shared();
    let (home, http, provider) = with_workbench(&engine, Engine::IMAGE, &[]);
    for name in ["run.sh", "gone", "dir/kept", "sub/file", ".env", ".profile"] {
        home.write(name, "x\n");
    }
    let mess = "mkdir -p .git/hooks; echo x >.git/hooks/pre-commit; echo y >.env; echo y >.profile; \
                ln -s /etc/passwd link; mkfifo pipe; rm -r dir; ln -s /etc dir; rm gone; \
                chmod 4755 run.sh; head -c 64 /dev/zero >zeros; head -c 9000000 /dev/zero >large; \
                echo '*' >sub/.gitignore; echo x >sub/hidden; sleep 600 &";
    let id = draft(
        &http,
        &provider,
        [run(mess), run("ps | grep -c 'slee[p] 600'")],
    );
    assert_mentions(text(&provider.results()[1]), "]\n0");
    let review = home.json(&["draft", "show", &id]);
    assert_eq!(
        each(&review["files"], "change"),
        json!(["file removed", "mode 644 becomes 755", "new file, mode 644"])
    );
    assert_mentions(&review["files"][2]["diff"], "binary, from 0 to 64 bytes");
    assert_eq!(
        each(&review["leftOut"], "path"),
        json!([".profile", "dir", ".env", ".git", "large", "link", "pipe"])
    );
    http.approve_next();
    let applied = home.workspace.join("zeros").metadata().unwrap();
    assert_eq!(applied.uid(), home.workspace.metadata().unwrap().uid());
    assert_eq!(
        ["dir/kept", ".env", ".profile"].map(|path| read(&home, path)),
        ["x\n"; 3]
    );

    let listing = home.json(&[
        "workbench",
        "run",
        "find . ! -type d | sort | xargs; cat .profile",
    ]);
    assert_eq!(
        listing["output"]["output"],
        "./.profile ./dir/kept ./run.sh ./sub/file ./zeros\nx\n"
    );
}

const CONFINEMENT: &str = "ls /sys/class/net; grep CapEff /proc/self/status; pwd; \
    for f in /x /skills/x /run/x /tmp/x ~/x x; do (echo >$f) 2>/dev/null && echo $f; done; /skills/greet/hi.sh";
const CONFINED: &str =
    "lo\nCapEff:\t0000000000000000\n/workspace\n/tmp/x\n/home/odinn/x\nx\nhello\n";

fn run_confined(home: &Home, engine: &Engine) -> Value {
    home.set_up_workbench(&engine.socket, Engine::IMAGE, &[]);
    home.write(
        "greet/SKILL.md",
        "---\nname: greet\ndescription: Greets\n---\nRun hi.sh.\n",
    );
    home.write("greet/hi.sh", "#!/bin/sh\necho hello\n");
    home.json(&["skill", "add", "greet"]);
    home.json(&["skill", "enable", "greet"]);
    home.json(&["workbench", "run", CONFINEMENT])["output"]["output"].take()
}

#[test]
#[ignore = "needs ODINN_TEST_ENGINE"]
fn a_command_has_its_copy_and_the_skills_and_nothing_else() {
    let (home, _http) = Home::serving();
    assert_eq!(run_confined(&home, &Engine::shared()), CONFINED);
}

#[test]
#[ignore = "needs root, to start Podman"]
fn podman_confines_it_as_closely() {
    let (home, _http) = Home::serving();
    let engine = Engine::start_podman_in(&home.root.join("pm"));
    let ran = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        run_confined(&home, &engine)
    }));
    engine.stop();
    assert_eq!(ran.unwrap(), CONFINED);
}

#[test]
#[ignore = "needs ODINN_TEST_ENGINE"]
fn each_limit_stops_a_command_and_the_turn_goes_on() {
    let engine = Engine::shared();
    let (home, http, provider) = with_workbench(&engine, Engine::IMAGE, &[]);
    home.json(&[
        "config",
        "set",
        "sandbox.process.limits",
        r#"{"memoryBytes": 67108864, "pids": 32}"#,
    ]);
    home.json(&["config", "set", "workbench.diskBytes", "8000000"]);
    draft(
        &http,
        &provider,
        [
            call(
                "workbench.run",
                json!({"command": "echo begun; sleep 600", "timeoutMs": 1500}),
            ),
            run("tail /dev/zero"),
            run("for n in $(seq 99); do sleep 600 & done"),
            run("seq 400000"),
            write("a", "a"),
            run("while head -c 1000000 /dev/urandom >>~/flood; do sleep 0.02; done"),
        ],
    );
    let results = provider.results();
    assert_eq!(results[0], "[Failed: it ran out of time.]\nbegun");
    assert_mentions(&results[1], "ran out of memory");
    assert_mentions(&results[2], "can't fork");
    for part in ["\n1\n2\n3\n", "399999\n400000"] {
        assert_mentions(text(&results[3]), part);
    }
    assert_mentions(&results[5], "ran out of disk");
    assert_nothing_is_left(&home, &engine);
    assert_mentions(
        home.fails(&["workbench", "run", "true"]),
        "odinn workbench clean",
    );
}

#[test]
#[ignore = "needs ODINN_TEST_ENGINE"]
fn cancelling_removes_the_container_and_keeps_the_draft() {
    let engine = Engine::shared();
    let (home, http, provider) = with_workbench(&engine, Engine::IMAGE, &[]);
    provider.play([run("echo a >a; echo ready; sleep 600")]);
    let task = json!({"tool": "agent.run", "input": {"prompt": "Go", "draft": true}});
    let printed = http
        .post_for_events("/run/stream", task)
        .find(|(name, _)| name == "output");
    assert_eq!(printed.unwrap().1["output"], "ready\n");
    assert_eq!(http.inbox_with(1, "drafts")[0]["paths"], 1);
    assert_nothing_is_left(&home, &engine);
}

#[test]
#[ignore = "needs ODINN_TEST_ENGINE"]
fn prepare_sees_only_the_owners_files_and_a_models_network_always_asks() {
    let engine = Engine::shared();
    let (home, http, provider) = Provider::serving();
    let tap = Tap::before(&engine.socket, home.root.join("tap.sock"));
    let prepare = "mkdir node_modules && cat * ~/* >node_modules/seen 2>/dev/null; echo ran";
    home.set_up_workbench(&tap.socket, Engine::IMAGE, &["--prepare", prepare]);
    home.write("package.json", "owner\n");
    let seen = || run("cat node_modules/seen package.json");
    let plant = run("echo planted | tee ~/rc >>node_modules/seen");
    let id = draft(
        &http,
        &provider,
        [write("package.json", "model\n"), seen(), plant],
    );
    assert_eq!(provider.results()[1], "[It succeeded.]\nowner\nmodel");
    home.json(&["draft", "discard", &id]);

    let output = || home.json(&["workbench", "run", "cat node_modules/seen"])["output"].take();
    assert_eq!(output().get("prepared"), None);
    home.write("package.json", "newer\n");
    assert_eq!(output()["output"], "newer\n");

    assert_mentions(
        home.fails(&["grant", "add", "--tool", "workbench.run"]),
        "no grant covers",
    );
    provider.play([
        call(
            "workbench.run",
            json!({"command": "echo got >got", "network": true}),
        ),
        say("Got it."),
    ]);
    let paused = http.output("agent.run", json!({"prompt": "Fetch", "draft": true}));
    assert_mentions(
        &paused["pendingApproval"]["warning"],
        "the draft could leave",
    );
    // This spoils the next container that is to have no network, so it shows which one that is.
    tap.swap_once(r#""NetworkMode":"none""#, r#""NetworkMode":"gone""#);
    http.approve_next();
    http.inbox_with(1, "answers");
    assert_mentions(
        &only_question(&http)["shown"]["account"],
        "[exit 0, with network] echo got >got",
    );
    assert_mentions(home.fails(&["workbench", "run", "true"]), "network");
}
