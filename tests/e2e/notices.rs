//! Notices on their way to a webhook, the desktop and `odinn inbox --follow`.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
    time::Duration,
};

use jiff::{Timestamp, ToSpan};
use odinn_tests::{
    Client, Desktop, Home, Post, Webhook, program,
    provider::{Provider, Step, call, say},
    wait_for,
};
use serde_json::{Value, json};

use crate::{assert_mentions, each, text};

/// Returns once it is in the inbox.
fn remind(http: &Client, words: &str) {
    let before = http.get("/inbox").ok()["unread"].as_u64().unwrap();
    http.post("/cron", json!({"text": words, "in": "1ms"}));
    http.inbox_with(before as usize + 1, "answers");
}

fn add_webhook(home: &Home, name: &str, url: &str, flags: &[&str]) -> Value {
    home.json(
        &[
            &["config", "notify", "add", "webhook", name, "--url", url],
            flags,
        ]
        .concat(),
    )
}

/// On a busy machine a reminder may be late, which it then says below.
fn first_lines(posts: &[Post]) -> Vec<String> {
    let first = |post: &Post| text(&post.json()["text"]).lines().next().unwrap().into();
    posts.iter().map(first).collect()
}

#[test]
fn text_stays_text_in_each_format_and_the_address_stays_secret() {
    let (home, http) = Home::serving();
    let webhook = Webhook::start();
    for format in ["discord", "json", "ntfy", "slack"] {
        add_webhook(
            &home,
            format,
            &webhook.url(&format!("{format}/path-marker")),
            &["--format", format],
        );
    }
    let words = format!(
        "@everyone <!channel> [a](https://example.com/a_b) *é* {}",
        "界".repeat(3000)
    );
    remind(&http, &words);
    let mut posts = webhook.taken(4);
    posts.sort_by_key(|post| post.path.clone());
    let [discord, plain, ntfy, slack] = &posts[..] else {
        panic!("{posts:?}")
    };
    assert_mentions(
        text(&discord.json()["content"]),
        r"\@everyone \<!channel\> \[a\]",
    );
    assert_mentions(
        &discord.json()["content"],
        "more characters are in the inbox",
    );
    assert_eq!(discord.json()["allowed_mentions"], json!({"parse": []}));
    assert_mentions(text(&plain.json()["text"]), &words);
    assert!(ntfy.body.starts_with("@everyone <!channel>"));
    assert!(ntfy.header("title").starts_with("=?UTF-8?B?"));
    assert_mentions(&slack.json()["text"], "&lt;!channel&gt;");
    assert_eq!(slack.json()["link_names"], false);

    webhook.refuse_all(Some(404));
    let failure = home.fails(&["config", "notify", "test", "slack"]);
    assert_mentions(&failure, "answered 404");
    let shown = ["/config", "/notify", "/audit", "/diagnostics"].map(|path| http.get(path).text);
    assert!(!(shown.concat() + &failure + &home.text(&["logs"])).contains("path-marker"));
    home.json(&["config", "notify", "remove", "slack"]);
    assert!(!home.state_holds("slack/path-marker"));
    assert!(home.state_holds("ntfy/path-marker"));
}

#[test]
fn a_target_that_cannot_work_is_refused_and_nothing_is_stored() {
    let (home, http) = Home::serving();
    let url = "http://127.0.0.1:1/x";
    for (words, reason) in [
        (&["webhook", "w"][..], "--url"),
        (&["webhook", "w", "--url", "example.com"], "https://"),
        (
            &["webhook", "w", "--url", "http://me:word@127.0.0.1:1/"],
            "password",
        ),
        (&["webhook", "a b", "--url", url], "name"),
        (
            &["webhook", "w", "--url", url, "--quiet-hours", "22-7"],
            "22:00-07:00",
        ),
        (
            &["webhook", "w", "--url", url, "--timezone", "Mars"],
            "no zone",
        ),
        (
            &["webhook", "w", "--url", url, "--kinds", "all"],
            "reminder",
        ),
        (&["desktop", "d", "--url", url], "only a webhook"),
        (&["channel", "c"], "channel add"),
    ] {
        assert_mentions(
            home.fails(&[&["config", "notify", "add"], words].concat()),
            reason,
        );
    }
    assert_eq!(http.get("/notify").ok()["targets"], json!([]));
    assert!(!home.state_holds(url));
}

#[test]
fn a_failing_target_is_reported_holds_up_no_other_and_catches_up_after_a_crash() {
    let (mut home, http) = Home::serving();
    let [down, up] = [(); 2].map(|()| Webhook::start());
    remind(&http, "before");
    add_webhook(&home, "my-hook", &down.url("json"), &[]);
    add_webhook(&home, "MY_HOOK", &up.url("json"), &[]);
    down.refuse_next([429]);
    down.refuse_all(Some(503));
    remind(&http, "one");
    remind(&http, "two");
    assert_eq!(first_lines(&up.taken(2)), ["one", "two"]);
    assert_eq!(http.inbox_with(1, "failingTargets")[0]["waiting"], 2);
    assert_mentions(
        &home.json(&["doctor"])["findings"],
        "the target my-hook has failed",
    );
    let tries = down.posts();
    assert!(tries[1].at - tries[0].at >= Duration::from_secs(2));

    home.kill();
    down.refuse_all(None);
    let http = home.start();
    assert_eq!(first_lines(&down.taken(2)), ["one", "two"]);
    assert_eq!(http.get("/inbox").ok()["failingTargets"], json!([]));
    assert_eq!(up.posts().len(), 2);

    down.refuse_next([400; 3]);
    remind(&http, "unwanted");
    remind(&http, "next");
    assert_eq!(first_lines(&down.taken(3))[2], "next");
}

#[test]
fn quiet_hours_hold_notices_back_but_not_a_test() {
    let (home, http) = Home::serving();
    let webhook = Webhook::start();
    let [start, end] = [-1, 1].map(|hours| {
        (Timestamp::now() + hours.hours())
            .strftime("%H:%M")
            .to_string()
    });
    add_webhook(
        &home,
        "w",
        &webhook.url("json"),
        &[
            "--quiet-hours",
            &format!("{start}-{end}"),
            "--timezone",
            "UTC",
        ],
    );
    remind(&http, "held");
    home.json(&["config", "notify", "test", "w"]);
    assert_eq!(webhook.taken(1)[0].json()["kind"], "test");
    assert_eq!(
        home.json(&["config", "notify", "list"])["targets"][0]["waiting"],
        1
    );
    home.json(&["config", "notify", "add", "webhook", "w"]);
    assert_eq!(first_lines(&webhook.taken(2))[1], "held");
}

#[test]
fn a_jobs_question_is_announced_and_waits_by_the_setting_and_doubtful_work_is_too() {
    let (mut home, http, provider) = Provider::serving();
    let webhook = Webhook::start();
    add_webhook(&home, "w", &webhook.url("json"), &[]);
    let write = || {
        call(
            "workspace.mutate",
            json!({"operation": "write", "path": "a", "content": "a"}),
        )
    };
    let minutes_to_answer = |approval: &Value| {
        let asked: Timestamp = text(&approval["createdAt"]).parse().unwrap();
        (approval["expiresAt"].as_i64().unwrap() - asked.as_millisecond()) / 60_000
    };
    let submit = |prompt: &str| {
        http.post(
            "/jobs",
            json!({"tool": "agent.run", "input": {"prompt": prompt}}),
        )
    };
    provider.play([write(), write(), write(), Step::Stall(String::new())]);
    submit("Write it");
    let question = webhook.taken(1)[0].json();
    assert_eq!(question["title"], "Approval needed: Write it");
    home.json(&["config", "set", "approvals.waitHours", "2"]);
    submit("Again");
    webhook.taken(2);
    http.run("agent.run", json!({"prompt": "Blocked"})).ok();
    let approvals = http.inbox_with(3, "approvals");
    assert_eq!(
        [0, 1, 2].map(|index| minutes_to_answer(&approvals[index])),
        [24 * 60, 120, 5]
    );

    submit("Think");
    provider.wait_for_requests(4);
    home.kill();
    let http = home.start();
    let review = wait_for("the review", || {
        webhook
            .posts()
            .iter()
            .map(Post::json)
            .find(|notice| notice["kind"] == "review")
    });
    assert_eq!(review["title"], "Needs review: Think");
    assert_eq!(
        http.inbox_with(1, "review")[0]["origin"]["request"],
        "Think"
    );

    provider.always(say("Very well"));
    home.json(&["deny", text(&question["subject"])]);
    assert!(
        !each(&http.get("/notices").ok()["notices"], "subject")
            .to_string()
            .contains(text(&question["subject"]))
    );
}

#[test]
#[cfg(target_os = "linux")]
fn the_desktop_is_told_over_its_bus() {
    let mut home = Home::default();
    let desktop = Desktop::start(&home.root);
    home.env
        .push(("DBUS_SESSION_BUS_ADDRESS", desktop.address.clone()));
    let http = home.start();
    home.json(&["config", "notify", "add", "desktop", "here"]);
    remind(&http, "<b>Tea</b> & cake");
    let (summary, body) = desktop.next();
    assert_mentions(summary.to_lowercase(), "reminder");
    assert_mentions(body, "&lt;b&gt;Tea&lt;/b&gt; &amp; cake");
    drop(desktop);
    assert_mentions(
        home.fails(&["config", "notify", "test", "here"]),
        "the desktop shows no notices",
    );
}

#[test]
fn following_prints_what_is_unread_and_then_what_comes() {
    let (mut home, http) = Home::serving();
    remind(&http, "read");
    home.json(&["inbox", "--read"]);
    remind(&http, "unread");
    let mut command = home.command(program("odinn"));
    let mut follower = command
        .args(["inbox", "--follow"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    let mut notices = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    assert!(text(&notices.next().unwrap()["text"]).starts_with("unread"));
    remind(&http, "new");
    assert!(text(&notices.next().unwrap()["text"]).starts_with("new"));
    home.stop();
    assert!(!follower.wait().unwrap().success());
}
