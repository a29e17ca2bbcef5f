//! Schedules that a model makes, and what a scheduled run is told and may do.

use odinn_tests::{
    Client,
    provider::{Provider, call, refuse, say},
    wait_for,
};
use serde_json::{Value, json};

use crate::{agent::conversation, assert_mentions, each, text};

/// Runs it as its time would, and gives the schedule once all of that has ended.
fn run(http: &Client, id: &str) -> Value {
    http.post(&format!("/cron/{id}/start"), json!({}));
    wait_for("the schedule's jobs", || {
        let schedule = http.get("/cron").ok()["jobs"][0].take();
        schedule["activeJob"].is_null().then_some(schedule)
    })
}

#[test]
fn a_models_schedule_always_asks_and_answers_in_the_chat_that_asked() {
    let (home, http, provider) = Provider::serving();
    assert_mentions(
        home.fails(&["grant", "add", "--tool", "schedule.create"]),
        "no grant covers",
    );
    let wish =
        json!({"prompt": "Say what changed", "schedule": "0 8 * * mon-fri", "name": "Digest"});
    provider.play([call("schedule.create", wish), say("Set.")]);
    let ask = conversation(&http);
    http.run("agent.run", ask("Every weekday at 8, tell me what changed"))
        .ok();
    let approval = http.approve_next();
    assert_mentions(
        &approval["shown"]["summary"],
        "on weekdays. It has a model answer “Say what changed”. Next: ",
    );
    assert_eq!(
        text(&approval["shown"]["summary"])
            .matches("at 08:00 (")
            .count(),
        3
    );
    assert_eq!(
        approval["origin"]["request"],
        "Every weekday at 8, tell me what changed"
    );
    http.inbox_with(1, "answers");
    http.post("/inbox/read", json!({}));

    let id = provider.results()[0]["id"].take();
    provider.play([
        call("reminder.create", json!({"text": "x", "in": "1h"})),
        say("Two commits."),
    ]);
    run(&http, text(&id));
    assert_mentions(&provider.results()[0], "was not offered");
    assert!(
        !provider.last()["tools"]
            .to_string()
            .contains("schedule_create")
    );
    let answers = http.inbox_with(1, "answers");
    assert_eq!(
        each(&answers, "content"),
        json!(["Two commits.\n\n(From the schedule “Digest”.)"])
    );
    assert_eq!(answers[0]["sessionId"], ask("")["sessionId"]);

    provider.play([
        call("schedule.list", json!({})),
        call(
            "schedule.update",
            json!({"id": id, "schedule": "0 9 * * *", "prompt": ""}),
        ),
        call("schedule.cancel", json!({"id": id})),
        say("Gone."),
    ]);
    http.run("agent.run", ask("Move it, then drop it")).ok();
    assert_mentions(
        &provider.results()[1]["schedules"][0]["does"],
        "Say what changed",
    );
    assert_mentions(
        &http.approve_next()["summary"],
        "change the schedule “Digest”. At 09:00",
    );
    assert_mentions(
        &http.approve_next()["summary"],
        "remove the schedule “Digest”",
    );
    http.inbox_with(2, "answers");
    assert_eq!(http.get("/cron").ok()["jobs"], json!([]));
}

#[test]
fn a_model_can_schedule_only_tools_that_read_and_an_edit_meanwhile_voids_its_change() {
    let (_home, http, provider) = Provider::serving();
    http.post(
        "/cron",
        json!({"id": "s", "schedule": "@yearly", "prompt": "Old"}),
    );
    provider.play([
        call(
            "schedule.create",
            json!({"schedule": "@daily", "tool": "memory_forget", "input": {}}),
        ),
        call(
            "schedule.update",
            json!({"id": "s", "when": "git_log", "whenInput": "{\"limit\": 1}"}),
        ),
        say("No luck."),
    ]);
    let approval = http.run("agent.run", json!({"prompt": "Go"})).ok()["pendingApproval"].take();
    assert_mentions(&provider.results()[0], "only reads");
    assert_mentions(&approval["summary"], "runs git.log with {");
    http.send("PATCH /cron/s", json!({"prompt": "New"})).ok();
    let approving = http.send(
        &format!("POST /approvals/{}/approve", text(&approval["id"])),
        json!({}),
    );
    assert_mentions(approving.refused(409), "has changed");
    http.inbox_with(1, "answers");
}

#[test]
fn a_run_sees_its_last_answer_and_may_say_nothing() {
    let (home, http, provider) = Provider::serving();
    provider.add_to(&home, "other", &[]);
    assert_mentions(
        home.fails(&[
            "cron", "add", "--in", "1h", "--prompt", "x", "--model", "none:x",
        ]),
        "none",
    );
    home.json(&[
        "cron",
        "add",
        "--id",
        "s",
        "--schedule",
        "@yearly",
        "--prompt",
        "Old",
        "--model",
        "other:small",
    ]);
    let saved = home.json(&["cron", "edit", "s", "--prompt", "News?"]);
    assert_eq!(
        saved["job"]["input"],
        json!({"prompt": "News?", "model": "other:small"})
    );

    provider.play([
        say("The first news"),
        say("**NO_REPLY**"),
        say(""),
        say("More"),
    ]);
    for _ in 0..3 {
        assert_eq!(run(&http, "s")["lastStatus"], "ok");
    }
    assert_eq!(provider.received().len(), 3);
    assert_mentions(&provider.received()[0].body, "answer only NO_REPLY");
    assert_mentions(provider.last(), "was:\\nThe first news");
    assert_eq!(
        each(&http.inbox_with(1, "answers"), "content"),
        json!(["The first news"])
    );
    assert_eq!(
        each(&http.get("/notices").ok()["notices"], "kind"),
        json!(["answer"])
    );

    home.json(&["cron", "edit", "s", "--last-answer", "false"]);
    run(&http, "s");
    assert!(!provider.last().to_string().contains("The first news"));
}

#[test]
fn a_condition_wakes_the_model_only_for_a_change_that_has_not_been_dealt_with() {
    let (home, http, provider) = Provider::serving();
    let file = home.write("build.txt", "passing");
    let when = [
        "--when",
        "workspace.readText",
        "--when-input",
        r#"{"path": "build.txt"}"#,
    ];
    home.json(
        &[
            &[
                "cron",
                "add",
                "--id",
                "s",
                "--schedule",
                "@yearly",
                "--prompt",
                "Broken?",
            ][..],
            &when,
        ]
        .concat(),
    );
    provider.play([
        say("NO_REPLY"),
        refuse(401, "bad key"),
        say("It broke"),
        say("It is gone"),
    ]);
    let requests_after_run = || {
        run(&http, "s");
        provider.received().len()
    };
    assert_eq!([requests_after_run(), requests_after_run()], [1, 1]);
    assert!(home.json(&["cron", "run", "s"])["startedJob"].is_null());

    home.write("build.txt", "failing-marker");
    assert_eq!(
        [
            requests_after_run(),
            requests_after_run(),
            requests_after_run()
        ],
        [2, 3, 3]
    );
    assert_mentions(provider.last(), "failing-marker");

    std::fs::remove_file(file).unwrap();
    for _ in 0..6 {
        assert_eq!(requests_after_run(), 4);
    }
    assert_mentions(provider.last(), "now fails: no such file");
    assert_eq!(run(&http, "s")["failures"], 0);
    assert!(!http.get("/audit").text.contains("failing-marker"));
}

#[test]
fn a_tools_result_goes_to_the_inbox_as_text_even_after_an_approval() {
    let (home, http, _provider) = Provider::serving();
    home.write("a.md", "```\n# Title");
    let input = r#"{"path": "a.md"}"#;
    home.json(&[
        "cron",
        "add",
        "--id",
        "s",
        "--schedule",
        "@yearly",
        "--tool",
        "workspace.readText",
        "--input-json",
        input,
        "--to-inbox",
    ]);
    run(&http, "s");
    assert_mentions(
        text(&http.inbox_with(1, "answers")[0]["content"]),
        "workspace.readText:\n\n````\n",
    );

    let rule =
        json!([{"id": "ask", "type": "tool.requires-approval", "values": ["workspace.readText"]}]);
    home.json(&["config", "set", "policy.invariants", &rule.to_string()]);
    let before = http.get("/cron").ok()["jobs"][0]["lastRunAt"].take();
    home.json(&["cron", "run", "s"]);
    assert_eq!(http.approve_next()["origin"]["schedule"]["id"], "s");
    http.inbox_with(2, "answers");
    assert_ne!(http.get("/cron").ok()["jobs"][0]["lastRunAt"], before);
}
