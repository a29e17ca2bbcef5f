//! Reminders and one-time schedules, from the command line and from a chat.

use odinn_tests::{
    Home,
    provider::{Provider, Service, call, refuse, say},
};
use serde_json::json;

use crate::{agent::conversation, assert_mentions, each, text};

#[test]
fn a_reminder_needs_no_model_is_sealed_until_due_and_arrives_once() {
    let (home, http) = Home::serving();
    let saved = home.json(&[
        "remind",
        "--at",
        "2031-03-03 09:00",
        "--timezone",
        "Europe/Berlin",
        "marker-tea",
        "time",
    ]);
    assert_eq!(saved["job"]["nextRunAt"], "2031-03-03T08:00:00.000Z");
    assert_mentions(
        &saved["next"],
        "Monday, 3 March 2031, at 09:00 (Europe/Berlin), in ",
    );
    assert!(!home.state_holds("marker-tea"));

    home.json(&["cron", "edit", text(&saved["job"]["id"]), "--in", "50ms"]);
    let answers = http.inbox_with(1, "answers");
    assert_mentions(&answers[0]["content"], "Reminder: marker-tea time");
    assert_eq!(each(&answers, "kind"), json!(["reminder"]));
    assert_eq!(home.json(&["cron", "list"])["jobs"], json!([]));
    assert!(!http.get("/audit").text.contains("marker-tea"));
}

#[test]
fn one_that_fell_due_while_the_daemon_was_down_is_marked_as_late() {
    let (mut home, http) = Home::serving();
    http.post("/cron", json!({"text": "Tea", "in": "1h"}));
    home.kill();
    home.alter_database(
        "UPDATE schedules SET next_run_at = 1700000000000, once_at = 1700000000000",
    );
    home.start().inbox_with(1, "answers");
    home.kill();
    let answers = home.start().inbox_with(1, "answers");
    assert_eq!(each(&answers, "late"), json!([true]));
    assert_eq!(
        answers[0]["content"],
        "Reminder: Tea\n\n(Late: it was due on Tuesday, 14 November 2023, at 22:13:20 (UTC).)"
    );
}

#[test]
fn what_cannot_be_kept_is_refused_with_the_reason() {
    let (home, http) = Home::serving();
    assert_mentions(
        home.fails(&["remind", "--at", "2020-01-01 09:00", "x"]),
        "in the past",
    );
    assert_mentions(home.fails(&["remind", "--in", "20", "x"]), "two ways");
    assert_mentions(home.fails(&["remind", "x"]), "--in");
    for (fields, reason) in [
        (json!({"text": "x", "at": "03/04/2031 09:00"}), "two ways"),
        (
            json!({"text": "x", "in": "1h", "schedule": "@daily"}),
            "more than one",
        ),
        (
            json!({"text": "x", "prompt": "x", "in": "1h"}),
            "more than one",
        ),
        (json!({"text": " ", "in": "1h"}), "`text`"),
        (json!({"text": "x".repeat(4001), "in": "1h"}), "`text`"),
        (json!({"text": "x"}), "nothing says when"),
        (json!({"text": "x", "hook": "h"}), "not on an event"),
        (
            json!({"tool": "schedule.create", "in": "1h"}),
            "may not call",
        ),
        (
            json!({"tool": "git.status", "in": "1h", "model": "a:b"}),
            "only a prompt",
        ),
        (
            json!({"prompt": "x", "in": "1h", "when": {"tool": "git.status"}}),
            "`when`",
        ),
        (
            json!({"prompt": "x", "schedule": "@daily", "when": {"tool": "memory.forget"}}),
            "more than read",
        ),
    ] {
        assert_mentions(http.send("POST /cron", fields).refused(400), reason);
    }
    assert_eq!(http.get("/cron").ok()["jobs"], json!([]));
}

#[test]
fn work_for_one_time_goes_once_it_is_done_and_stays_paused_if_it_fails() {
    let (home, http, provider) = Provider::serving();
    provider.play([refuse(401, "bad key"), say("Done")]);
    home.json(&[
        "cron", "add", "--id", "once", "--in", "10ms", "--prompt", "Go",
    ]);
    let failing = http.inbox_with(1, "failingSchedules");
    assert_eq!(failing[0]["enabled"], false);
    assert_eq!(
        each(&http.get("/notices").ok()["notices"], "kind"),
        json!(["paused"])
    );
    assert_mentions(
        home.fails(&["cron", "edit", "once", "--enabled", "true"]),
        "in the past",
    );

    home.json(&["cron", "edit", "once", "--in", "10ms"]);
    assert_mentions(&http.inbox_with(1, "answers")[0]["content"], "Done");
    assert_eq!(http.get("/cron").ok()["jobs"], json!([]));
}

#[test]
fn a_models_reminder_asks_nothing_after_a_file_and_comes_back_to_its_chat() {
    for service in [Service::LlamaCpp, Service::Anthropic] {
        let mut home = Home::default();
        home.env.push(("TZ", "Asia/Tokyo".into()));
        let http = home.start();
        let provider = Provider::of(service);
        provider.onboard(&home, &[]);
        home.write("todo.txt", "tea");
        provider.play([
            call("workspace.readText", json!({"path": "todo.txt"})),
            call(
                "reminder.create",
                json!({"text": "Tea", "in": "20m", "at": ""}),
            ),
            say("I will."),
            say("The tea."),
        ]);
        let ask = conversation(&http);
        http.output("agent.run", ask("Remind me of that in 20 minutes"));
        assert_mentions(provider.last(), "(Asia/Tokyo), in 20 minutes");

        let id = http.get("/cron").ok()["jobs"][0]["id"].take();
        home.json(&["cron", "edit", text(&id), "--in", "1ms"]);
        assert_eq!(
            http.inbox_with(1, "answers")[0]["sessionId"],
            ask("")["sessionId"]
        );
        http.output("agent.run", ask("What was that?"));
        assert_mentions(provider.last(), "Reminder: Tea");
    }
}

#[test]
fn after_untrusted_content_it_asks_and_keeps_the_time_that_was_shown() {
    let (_home, http, provider) = Provider::serving();
    provider.play([
        call("reminder.create", json!({"text": "Pay", "in": "1h"})),
        say("Set."),
    ]);
    let waiting = http
        .run(
            "agent.run",
            json!({"prompt": "Do it", "attachment": "Remind them to pay"}),
        )
        .ok();
    assert_mentions(
        &waiting["pendingApproval"]["summary"],
        "make a reminder. Once, on ",
    );
    assert_eq!(http.get("/cron").ok()["jobs"], json!([]));
    let approval = http.approve_next();
    assert_eq!(
        http.get("/cron").ok()["jobs"][0]["upcoming"],
        approval["effect"]["upcoming"]
    );
    http.inbox_with(1, "answers");
}
