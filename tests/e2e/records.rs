use odinn_tests::{Client, Home};
use serde_json::{Value, json};

use crate::{assert_mentions, each};

/// One field of every item, over all pages of three.
pub fn paged(http: &Client, tool: &str, mut input: Value, list: &str, field: &str) -> Value {
    let mut all = Vec::new();
    input["limit"] = 3.into();
    loop {
        let page = http.output(tool, input.clone());
        all.extend(each(&page[list], field).as_array().unwrap().clone());
        if page["hasMore"] == false {
            return all.into();
        }
        input["cursor"] = page["nextCursor"].clone();
    }
}

fn id(event: Value) -> String {
    event["id"].as_str().unwrap().into()
}

#[test]
fn every_list_pages_without_gaps_or_repeats() {
    let (_home, http) = Home::serving();
    let names: Vec<String> = (1..=9).map(|n| format!("item {n}")).collect();
    let session = id(http.post(
        "/sessions",
        json!({"projectId": id(http.post("/projects", json!({"name": "Other"})))}),
    ));
    for name in &names {
        http.post("/sessions", json!({"title": name}));
        http.post("/goals", json!({"title": name}));
        http.post("/projects", json!({"name": name}));
        http.post(
            &format!("/sessions/{session}/messages"),
            json!({"content": name}),
        );
    }
    let newest_first: Value = names.iter().rev().cloned().collect();
    assert_eq!(
        paged(
            &http,
            "session.list",
            json!({"projectId": "project_default"}),
            "sessions",
            "title"
        ),
        json!(names)
    );
    assert_eq!(
        paged(&http, "goal.list", json!({}), "goals", "title"),
        json!(names)
    );
    assert_eq!(
        paged(&http, "project.list", json!({}), "projects", "name")
            .as_array()
            .unwrap()[2..],
        names
    );
    assert_eq!(
        paged(
            &http,
            "session.read",
            json!({"sessionId": session}),
            "messages",
            "content"
        ),
        json!(names)
    );
    assert_eq!(
        paged(
            &http,
            "session.search",
            json!({"query": "Items"}),
            "messages",
            "content"
        ),
        newest_first
    );

    let cursor = http.get("/sessions?limit=1").ok()["nextCursor"].take();
    assert_mentions(
        http.run("goal.list", json!({"cursor": cursor}))
            .refused(400),
        "cursor",
    );
    for limit in ["0", "-1", "2.5", "many", "999"] {
        assert_eq!(
            http.get(&format!("/sessions?limit={limit}")).ok()["sessions"]
                .as_array()
                .unwrap()
                .len(),
            10
        );
    }
}

#[test]
fn goals_and_memories_move_with_their_session() {
    let home = Home::default();
    home.json(&["project", "create", "--name", "Atlas", "--id", "atlas"]);
    let session = id(home.json(&["session", "create"]));
    home.json(&["goal", "create", "--title", "Ship", "--session", &session]);
    let memory = id(home.json(&[
        "memory",
        "remember",
        "--text",
        "Noted",
        "--session",
        &session,
    ]));
    assert_mentions(
        home.fails(&[
            "goal",
            "create",
            "--title",
            "x",
            "--session",
            &session,
            "--project",
            "atlas",
        ]),
        "projectId",
    );
    assert_eq!(
        home.json(&[
            "session",
            "assign",
            "--session",
            &session,
            "--project",
            "atlas"
        ])["type"],
        "session.assigned"
    );
    assert_eq!(
        each(&home.json(&["project"])["projects"], "goalCount"),
        json!([0, 1])
    );
    assert_eq!(
        home.json(&["memory", "open", "--id", &memory])["memory"]["projectId"],
        "atlas"
    );

    home.json(&[
        "project",
        "update",
        "--project",
        "atlas",
        "--status",
        "archived",
    ]);
    assert_mentions(
        home.fails(&["session", "create", "--project", "atlas"]),
        "archived",
    );
    assert_eq!(
        home.json(&[
            "session",
            "rename",
            "--session",
            &session,
            "--title",
            "Still here"
        ])["session"]["projectId"],
        "atlas"
    );
    assert_eq!(
        each(&home.json(&["goals"])["goals"], "title"),
        json!(["Ship"])
    );
}

#[test]
fn fields_are_tidied_and_bounded() {
    let (_home, http) = Home::serving();
    for prefix in ["", "a", "ab"] {
        let title = format!("{prefix}{}", "界".repeat(2000));
        assert_eq!(
            http.post(
                "/sessions",
                json!({"title": format!(" {title}\n"), "projectId": ""})
            )["title"],
            title
        );
        let summary = http.post("/memory", json!({"text": title}))["summary"].take();
        assert_eq!(summary.as_str().unwrap().chars().count(), 280);
    }
    let tags: Vec<String> = (0..21).map(|n| n.to_string()).collect();
    for (path, body, cause) in [
        ("/sessions", json!({"title": "x".repeat(4097)}), "`title`"),
        ("/sessions", json!({"tags": tags}), "`tags`"),
        ("/sessions", json!({"source": 7}), "`source`"),
        ("/goals", json!({"title": " "}), "`title`"),
        (
            "/memory",
            json!({"text": "x", "expiresAt": "soon"}),
            "`expiresAt`",
        ),
        (
            "/memory",
            json!({"text": "x", "scopeType": "global", "projectId": "project_default"}),
            "one scope",
        ),
    ] {
        assert_mentions(http.send(&format!("POST {path}"), body).refused(400), cause);
    }
    let project = id(http.post("/projects", json!({"name": "P", "description": "old"})));
    assert_eq!(
        http.send(
            &format!("PATCH /projects/{project}"),
            json!({"description": "", "projectId": "x"})
        )
        .ok()["description"],
        ""
    );
}

#[test]
fn a_write_happens_once_and_survives_a_kill() {
    let (mut home, http) = Home::serving();
    let session = id(http.post("/sessions", json!({})));
    let say = json!({
        "tool": "session.message",
        "id": "once",
        "input": {"sessionId": session, "content": "a"},
    });
    let tagged = json!({"content": "b", "externalId": "e1"});
    std::thread::scope(|threads| {
        for _ in 0..6 {
            threads.spawn(|| {
                (
                    http.send("POST /run", say.clone()),
                    http.post(&format!("/sessions/{session}/messages"), tagged.clone()),
                )
            });
        }
    });
    home.kill();
    let http = home.start();
    assert_eq!(
        http.get(&format!("/sessions/{session}")).ok()["session"]["messageCount"],
        2
    );
    assert_eq!(http.get("/audit/verify").ok()["valid"], true);
}

#[test]
fn a_session_is_exported_whole_and_its_text_stays_text() {
    let (home, http) = Home::serving();
    let session = id(http.post("/sessions", json!({"title": "<b>Plan</b>\n# x"})));
    for n in 0..205 {
        http.post(
            &format!("/sessions/{session}/messages"),
            json!({"content": format!("````\n## user {n}")}),
        );
    }
    let exported = home.json(&["session", "export", "--session", &session]);
    assert_eq!(exported["messages"][204]["content"], "````\n## user 204");
    let markdown = home.text(&[
        "session",
        "export",
        "--session",
        &session,
        "--format",
        "markdown",
    ]);
    assert!(
        markdown.starts_with("# \\<b\\>Plan\\</b\\> \\# x\n\n## user, 20"),
        "{}",
        &markdown[..80]
    );
    assert!(markdown.ends_with("`````text\n````\n## user 204\n`````\n"));
    assert_mentions(
        home.fails(&["session", "export", "--session", "sess_none"]),
        "not found",
    );
}

#[test]
fn deleting_a_session_erases_it_from_the_disk() {
    let (home, http) = Home::serving();
    let [doomed, kept] = ["quokka title", "kept title"]
        .map(|title| id(http.post("/sessions", json!({"title": title}))));
    for n in 0..300 {
        let padding = " and so on".repeat(n * 7 % 600);
        http.post(
            &format!("/sessions/{doomed}/messages"),
            json!({"content": format!("quokka{n}{padding} quokka")}),
        );
        http.post(
            &format!("/sessions/{kept}/messages"),
            json!({"content": format!("wombat{n}{padding}")}),
        );
    }
    http.post("/memory/compact", json!({"sessionId": doomed}));
    assert_eq!(
        home.json(&["session", "search", "--query", "QUOKKA7"])["messages"][0]["sessionTitle"],
        "quokka title"
    );
    home.json(&["session", "delete", "--session", &doomed]);
    assert!(!home.state_holds("quokka"));
    assert!(home.state_holds("wombat"));
    assert_eq!(home.json(&["audit", "verify"])["valid"], true);
}

#[test]
fn a_page_of_huge_messages_ends_early() {
    let (_home, http) = Home::serving();
    let path = format!("/sessions/{}", id(http.post("/sessions", json!({}))));
    for _ in 0..4 {
        http.post(
            &format!("{path}/messages"),
            json!({"content": "—".repeat(1_000_000)}),
        );
    }
    let page = http.get(&path).ok();
    assert_eq!(page["messages"].as_array().unwrap().len(), 3);
    assert_eq!(page["hasMore"], true);
}
