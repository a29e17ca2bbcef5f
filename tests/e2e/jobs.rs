use std::{fs, path::PathBuf};

use odinn_tests::{Home, drill, program, wait_for};
use serde_json::json;

use crate::{assert_mentions, each};

#[test]
fn the_crash_drill() {
    let tally = drill::run(12, 1, drill::Needs::default());
    assert!(tally.acknowledged > 0, "{tally:?}");
}

#[test]
fn content_reaches_whoever_waits_and_is_never_stored() {
    let home = Home::default();
    home.write("note", "the marmalade");
    let submit = [
        "job",
        "submit",
        "--id",
        "j",
        "--tool",
        "workspace.search",
        "--input-json",
        r#"{"query": "marmalade"}"#,
        "--wait",
    ];
    let ended = home.json(&submit);
    assert_mentions(&ended["result"], "the marmalade");
    assert_eq!(ended["job"]["result"]["contentUnavailableOnReplay"], true);
    assert_eq!(
        home.json(&["job", "result", "j"])["result"],
        ended["result"]
    );
    assert!(!home.state_holds("marmalade"));

    home.json(&["restart"]);
    assert_mentions(home.fails(&["job", "result", "j"]), "no longer kept");
    assert_eq!(home.json(&submit)["job"], ended["job"]);
    assert_eq!(
        home.failed_check(&["job", "submit", "--tool", "no.such", "--wait"])["job"]["status"],
        "failed"
    );
    assert_eq!(
        each(&home.json(&["job", "list"]), "status"),
        json!(["failed", "completed"])
    );
    assert_eq!(
        each(
            &home.json(&["tasks", "--status", "review"])["tasks"],
            "source"
        ),
        json!(["job"])
    );
}

#[test]
fn jobs_and_runs_share_one_space_of_ids() {
    let (_home, http) = Home::serving();
    for round in 0..20 {
        let call = json!({"id": format!("shared-{round}"), "tool": "session.create"});
        std::thread::scope(|threads| {
            for route in ["POST /jobs", "POST /run", "POST /jobs"] {
                threads.spawn(|| {
                    assert!([200, 202, 409].contains(&http.send(route, call.clone()).status))
                });
            }
        });
    }
    wait_for("the jobs", || {
        (http.get("/tasks?status=active").ok()["summary"]["total"] == 0).then_some(())
    });
    assert_eq!(
        http.get("/sessions").ok()["sessions"]
            .as_array()
            .unwrap()
            .len(),
        20
    );
}

#[test]
fn a_full_queue_and_a_damaged_input_are_named() {
    let (mut home, http) = Home::serving();
    home.alter_database("REPLACE INTO job_counts VALUES ('queued', 100000)");
    assert_mentions(
        http.send("POST /jobs", json!({"tool": "text.echo"}))
            .refused(429),
        "queued already",
    );
    home.alter_database("DELETE FROM job_counts");
    http.post("/jobs", json!({"id": "j", "tool": "text.echo"}));
    home.json(&["job", "wait", "j"]);
    home.stop();
    home.alter_database(
        "UPDATE jobs SET status = 'queued', completed_at = NULL, sealed = 'damaged'",
    );
    assert_mentions(
        &home.failed_check(&["job", "wait", "j"])["job"]["error"],
        "damaged",
    );
}

#[test]
fn a_schedule_keeps_its_workspace_its_zone_and_the_daemon() {
    let mut home = Home::default();
    home.env.push(("TZ", "Asia/Kolkata".into()));
    home.write("note", "here");
    let add = [
        "cron",
        "add",
        "--id",
        "s",
        "--tool",
        "workspace.read",
        "--input-json",
        r#"{"path": "note", "x": "quince"}"#,
    ];
    for (flags, field) in [
        (["--schedule", "0 25 * * *"], "hour field"),
        (["--schedule=@daily", "--timezone=Mars"], "`timezone`"),
    ] {
        assert_mentions(home.fails(&[&add[..], &flags].concat()), field);
    }
    assert_mentions(
        home.fails(&["cron", "add", "--schedule", "@daily", "--tool", "no.such"]),
        "`tool`",
    );
    let added = home.json(&[&add[..], &["--schedule", "0 9 1 1 *"]].concat());
    assert_eq!(added["job"]["timezone"], "Asia/Kolkata");
    assert_eq!(added["nextRuns"].as_array().unwrap().len(), 3);
    assert_mentions(&added["nextRuns"][2], "-01-01T09:00:00+05:30");
    assert!(!home.state_holds("quince"));
    home.fails(&[
        "cron",
        "edit",
        "s",
        "--name",
        "other",
        "--schedule",
        "0 0 31 2 *",
    ]);
    assert_eq!(home.json(&["cron", "list"])["jobs"], json!([added["job"]]));

    home.json(&["stop"]);
    home.alter_database("UPDATE schedules SET next_run_at = 0");
    let mut daemon = home
        .command(program("odinnd"))
        .args(["--on-demand", "0"])
        .spawn()
        .unwrap();
    wait_for("the daemon", || {
        home.state.join("control.sock").exists().then_some(())
    });
    wait_for("the catch-up", || {
        (home.json(&["cron", "list"])["jobs"][0]["lastStatus"] == "ok").then_some(())
    });
    assert_eq!(
        home.json(&["cron", "run", "s"])["result"]["output"]["content"],
        "here"
    );
    assert!(daemon.try_wait().unwrap().is_none());
    home.odinn(&["cron", "remove", "s"]);
    assert!(daemon.wait().unwrap().success());
}

#[test]
#[ignore = "needs a small file system in ODINN_TEST_SMALL_DISK"]
fn a_full_disk_refuses_new_work_and_loses_none() {
    let disk = PathBuf::from(
        std::env::var_os("ODINN_TEST_SMALL_DISK").expect("ODINN_TEST_SMALL_DISK names a folder"),
    );
    let mut home = Home::default();
    let folder = tempfile::tempdir_in(&disk).unwrap();
    home.state = folder.path().join("state");
    let http = home.start();
    let session = http.post("/sessions", json!({}))["id"].take();
    let say = |n: usize| {
        json!({
            "id": format!("j{n}"),
            "tool": "session.message",
            "input": {"sessionId": session, "content": "hi"},
        })
    };

    let filler = folder.path().join("filler");
    let accepted = std::thread::scope(|threads| {
        let sending = threads.spawn(|| {
            (0..)
                .take_while(|&n| http.send("POST /jobs", say(n)).status == 202)
                .count()
        });
        wait_for("some jobs", || {
            (http.get("/jobs/j20").status == 200).then_some(())
        });
        let mut endless = std::io::Read::take(std::io::repeat(0), 256 << 20);
        std::io::copy(&mut endless, &mut fs::File::create(&filler).unwrap())
            .expect_err("the file system is small");
        sending.join().unwrap()
    });
    let too_big = json!({"tool": "text.echo", "input": {"text": "x".repeat(1 << 20)}});
    assert_mentions(
        http.send("POST /jobs", too_big.clone()).refused(503),
        "disk is full",
    );
    http.get("/status").ok();

    fs::remove_file(filler).unwrap();
    http.post("/jobs", too_big);
    for n in 0..accepted {
        assert_eq!(
            home.json(&["job", "wait", &format!("j{n}")])["job"]["attempts"],
            1
        );
    }
    assert_eq!(
        http.output("session.read", json!({"sessionId": session}))["session"]["messageCount"],
        accepted
    );
    assert_eq!(http.get("/audit/verify").ok()["valid"], true);
}
