//! The service's definitions, and the daemon under a real systemd.

use std::{
    fs,
    net::TcpListener,
    process::{Child, Stdio},
};

use odinn_tests::{Home, program, wait_for};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{assert_mentions, update::shell};

const AWKWARD: &str = "a b%h&<$HOME>";

/// A user whose programs and state lie in folders with awkward names.
fn awkward_home() -> (Home, impl Fn(&Home, &str) -> String) {
    let mut home = Home::within(program("odinn").parent().unwrap());
    let folder = home.root.join(AWKWARD);
    fs::create_dir(&folder).unwrap();
    for name in ["odinn", "odinnd"] {
        fs::hard_link(program(name), folder.join(name)).unwrap();
    }
    home.state = folder.join("the \"state\"");
    (home, |home: &Home, words: &str| {
        shell(home, &format!("'{AWKWARD}/odinn' {words}"))
    })
}

#[test]
fn a_daemon_that_cannot_start_tells_its_manager_not_to_retry() {
    let home = Home::default();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    for (manager, code) in [("systemd", 78), ("launchd", 0)] {
        let ran = home
            .command(program("odinnd"))
            .args(["--service", manager, "--port", &port])
            .output()
            .unwrap();
        assert_eq!(ran.status.code(), Some(code));
    }
    assert_mentions(home.text(&["logs"]), "is in use by another program");
}

#[test]
#[ignore = "needs systemd-analyze and python3"]
fn other_programs_read_the_definitions_as_meant() {
    let (home, odinn) = awkward_home();
    odinn(&home, "service print --manager systemd > odinn.service");
    assert_eq!(
        shell(
            &home,
            "XDG_RUNTIME_DIR=$PWD systemd-analyze --user verify ./odinn.service 2>&1"
        ),
        ""
    );
    let read = "service print --manager launchd | python3 -c 'import json, plistlib, sys; print(json.dumps(plistlib.loads(sys.stdin.buffer.read())))'";
    let agent: Value = serde_json::from_str(&odinn(&home, read)).unwrap();
    assert_eq!(
        agent["ProgramArguments"],
        json!([
            home.root.join(AWKWARD).join("odinnd"),
            "--service",
            "launchd",
            "--state",
            home.state
        ])
    );
    assert_eq!(agent["KeepAlive"], json!({"SuccessfulExit": false}));
    assert_eq!(agent["RunAtLoad"], true);
}

/// A user manager of the test's own, with a bare environment.
struct Manager(Child);

impl Manager {
    fn start(home: &Home) -> Self {
        let mut command = home.command(concat!(env!("CARGO_MANIFEST_DIR"), "/user-manager"));
        let manager = Self(
            command
                .env_remove("ODINN_STATE_DIR")
                .stdout(Stdio::null())
                .spawn()
                .unwrap(),
        );
        wait_for("systemd", || {
            home.command("systemctl")
                .args(["--user", "is-active", "default.target"])
                .output()
                .ok()?
                .status
                .success()
                .then_some(())
        });
        manager
    }
}

impl Drop for Manager {
    fn drop(&mut self) {
        kill_process(Pid::from_child(&self.0), Signal::TERM).ok();
        self.0.wait().ok();
    }
}

#[test]
#[ignore = "needs a machine on which tests/user-manager can start"]
fn under_systemd_it_starts_at_login_survives_a_crash_and_does_not_spin() {
    let (mut home, odinn) = awkward_home();
    let runtime = tempfile::tempdir().unwrap();
    home.env
        .push(("XDG_RUNTIME_DIR", runtime.path().to_str().unwrap().into()));
    let manager = Manager::start(&home);
    let report = |words: &str| serde_json::from_str::<Value>(&odinn(&home, words)).unwrap();
    report(
        "config provider add a --base-url http://127.0.0.1:1 --model m --api-key-env SHELL_API_KEY",
    );
    let installed: Value = serde_json::from_str(&shell(
        &home,
        &format!("SHELL_API_KEY=x '{AWKWARD}/odinn' service install --port 0"),
    ))
    .unwrap();
    assert_mentions(&installed["warnings"], "only this shell has SHELL_API_KEY");
    let show = |property: &str| {
        shell(
            &home,
            &format!(
                "systemctl --user show --value -p {property} {}",
                installed["name"]
            ),
        )
    };
    assert_eq!(report("status")["state"], json!(home.state));

    kill_process(
        Pid::from_raw(show("MainPID").parse().unwrap()).unwrap(),
        Signal::KILL,
    )
    .unwrap();
    wait_for("the restart", || {
        (show("NRestarts") == "1" && show("ActiveState") == "active").then_some(())
    });
    report("stop");
    report("service install");
    report("stop");
    assert_eq!(report("service status")["running"], false);
    odinn(&home, "start --no-open");
    assert!(report("restart")["gateway"].is_string());
    assert!(report("service status")["running"] == true);

    drop(manager);
    let _manager = Manager::start(&home);
    wait_for("the start at login", || {
        (show("ActiveState") == "active").then_some(())
    });

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    assert_mentions(
        home.fails(&["service", "install", "--port", &port]),
        "is in use",
    );
    assert!(show("ActiveState") == "active");
    assert!(show("ExecStart").contains("--port 0"));
    shell(
        &home,
        &format!(
            "sed -i 's/\"--port\" \"0/\"--port\" \"{port}/' {}; systemctl --user daemon-reload",
            installed["path"]
        ),
    );
    assert_mentions(home.fails(&["restart"]), "is in use");
    assert_eq!([show("ActiveState"), show("NRestarts")], ["failed", "0"]);
    report("config get");
    report("service uninstall");
    assert_eq!(show("LoadState"), "not-found");
}
