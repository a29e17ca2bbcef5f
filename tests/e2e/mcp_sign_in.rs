//! A remote MCP server on the official SDK, behind npm's oidc-provider.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use odinn_tests::{Client, Home, program};
use serde_json::{Value, json};

use crate::{Listening, assert_mentions, node, text};

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/node/guarded_server.js");

struct Scene {
    home: Home,
    http: Client,
    server: Client,
    _process: Listening,
}

impl Scene {
    fn signed_in(token_seconds: &str) -> Self {
        let (home, http) = Home::serving();
        let process = Listening::start(home.command(node()).args([SERVER, token_seconds]));
        let url = format!("http://127.0.0.1:{}/mcp", process.port);
        let added = home.odinn(&["mcp", "add", "notes", "--url", &url]);
        assert!(added.status.success());
        assert_mentions(
            String::from_utf8_lossy(&added.stderr),
            "odinn mcp login notes",
        );
        let scene = Self {
            home,
            http,
            server: Client::new(process.port),
            _process: process,
        };

        let mut login = scene.home.command(program("odinn"));
        login.args(["mcp", "login", "notes"]).stdout(Stdio::null());
        let mut login = login.stderr(Stdio::piped()).spawn().unwrap();
        let mut told = BufReader::new(login.stderr.take().unwrap())
            .lines()
            .map(Result::unwrap);
        let first = told.next().unwrap();
        scene.visit(&told.next().expect(&first));
        assert!(login.wait().unwrap().success());
        scene
            .home
            .json(&["mcp", "allow", "notes", "--reads", "--confirm-impact"]);
        scene
    }

    fn visit(&self, url: &str) {
        assert_mentions(url, "code_challenge_method=S256");
        let visited = self.server.post("/test/visit", json!({"url": url}));
        assert_mentions(&visited["page"], "Odinn is signed in");
    }

    fn read_note(&self) {
        let note = self.http.output("mcp.notes.note", json!({}));
        assert_eq!(note["content"][0]["text"], "Buy milk");
    }

    fn seen(&self) -> Value {
        self.server.get("/test/seen").ok()
    }
}

#[test]
#[ignore = "needs ODINN_TEST_NODE"]
fn calls_side_by_side_never_use_a_refresh_token_twice() {
    let mut scene = Scene::signed_in("20");
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| (0..3).for_each(|_| scene.read_note()));
        }
    });
    scene.home.kill();
    scene.http = scene.home.start();
    scene.read_note();

    let seen = scene.seen();
    assert!(seen["refreshes"].as_u64() > Some(2));
    assert_eq!(seen["failures"], 0);
    std::fs::remove_file(scene.home.state.join(".env")).unwrap();
    for token in seen["tokens"].as_array().unwrap() {
        assert!(!scene.home.state_holds(text(token)));
    }
}

#[test]
#[ignore = "needs ODINN_TEST_NODE"]
fn a_lost_session_is_replaced_and_an_ended_sign_in_says_so() {
    let scene = Scene::signed_in("3600");
    let Scene {
        home, http, server, ..
    } = &scene;
    scene.read_note();
    server.post("/test/forget-sessions", json!({}));
    scene.read_note();
    assert_eq!(scene.seen()["refreshes"], 0);

    server.post("/test/revoke", json!({}));
    assert_mentions(
        http.run("mcp.notes.note", json!({})).refused(400),
        "has expired",
    );
    assert_eq!(
        home.json(&["inbox"])["signIns"],
        json!([{"server": "notes", "expired": true}])
    );
    assert_mentions(&home.json(&["doctor"])["findings"], "odinn mcp login notes");

    scene.visit(text(&http.post("/mcp/notes/login", json!({}))["url"]));
    scene.read_note();
    assert_eq!(home.json(&["inbox"])["signIns"], json!([]));

    home.json(&["mcp", "logout", "notes"]);
    assert!(
        !std::fs::read_to_string(home.state.join(".env"))
            .unwrap()
            .contains("MCP_")
    );
    assert_mentions(
        http.run("mcp.notes.note", json!({})).refused(400),
        "sign in",
    );
}
