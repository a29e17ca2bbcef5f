use std::{
    io::{Read, Write},
    net::TcpStream,
};

use odinn_tests::{Client, Home};
use serde_json::json;

use crate::assert_mentions;

/// Sends bytes that no HTTP library would, and reads until the daemon hangs up.
fn raw(port: u16, request: &str) -> String {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

fn cookie_from(client: &Client, path: &str) -> Option<String> {
    Some(
        client
            .get(path)
            .header("set-cookie")?
            .split(';')
            .next()?
            .into(),
    )
}

#[test]
fn checks_come_in_order() {
    let (_home, http) = Home::serving();
    let stranger = Client::new(http.port);
    for host in ["other.example:80", "127.0.0.1.other.example"] {
        let page = stranger.with("host", host).get("/");
        page.refused(421);
        assert_eq!(page.header("set-cookie"), None);
    }
    assert_mentions(raw(http.port, "GET / HTTP/1.0\r\n\r\n"), " 421 ");
    stranger.get("/nowhere").refused(401);
    http.with("origin", "null")
        .send("POST /nowhere", json!({}))
        .refused(403);
    http.get("/nowhere").refused(404);
    http.send("PUT /status", json!({})).refused(405);
    http.get("/runs/%zz").refused(400);
    http.get("/runs/%ff").refused(400);
    http.get("/runs?limit=many").refused(400);
    assert_eq!(
        http.with("x-odinn-request-id", "mine")
            .get("/status")
            .header("x-odinn-request-id"),
        Some("mine")
    );
}

#[test]
fn the_cookie_changes_nothing_without_its_own_origin() {
    let (home, http) = Home::serving();
    let cookie = cookie_from(&Client::new(http.port), "/").unwrap();
    assert!(!cookie.contains(&home.token()));
    let browser = Client::new(http.port).with("cookie", &cookie);
    let own = browser.with("origin", &format!("http://127.0.0.1:{}", http.port));
    let others = [
        browser.clone(),
        browser.with("origin", "null"),
        browser.with("origin", "http://127.0.0.1:1"),
        own.with("sec-fetch-site", "same-site"),
    ];
    for client in others {
        let reply = client.run("text.echo", json!({}));
        reply.refused(403);
        assert_eq!(reply.header("connection"), Some("close"));
    }
    assert_eq!(browser.get("/runs").ok(), json!([]));
    own.run("text.echo", json!({})).ok();
    let as_bearer = format!("Bearer {}", cookie.split_once('=').unwrap().1);
    Client::new(http.port)
        .with("authorization", &as_bearer)
        .get("/status")
        .refused(401);
}

#[test]
fn in_link_mode_only_the_link_signs_in_and_only_once() {
    let home = Home::default();
    home.json(&["config", "set", "gateway.consoleLogin", "link"]);
    let (http, printed) = home.open_gateway();
    let browser = Client::new(http.port);
    let link = printed[printed.rfind("/?").unwrap()..].trim();
    assert_eq!(cookie_from(&browser, "/"), None);
    assert_eq!(cookie_from(&browser, "/?login=wrong"), None);
    browser
        .with("cookie", &cookie_from(&browser, link).unwrap())
        .get("/status")
        .ok();
    assert_eq!(cookie_from(&browser, link), None);
}

#[test]
fn bad_bodies_are_refused_and_the_daemon_serves_on() {
    let (home, http) = Home::serving();
    for (body, cause) in [
        ("{", "not valid JSON"),
        ("[]", "not a JSON object"),
        ("", "`tool`"),
        (&"[".repeat(100_000), "nest"),
    ] {
        assert_mentions(
            http.try_send("POST /run", body).unwrap().refused(400),
            cause,
        );
    }
    let head = format!(
        "POST /run HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {}\r\n",
        home.token()
    );
    assert_mentions(
        raw(
            http.port,
            &format!("{head}Content-Length: 17000000\r\n\r\n"),
        ),
        " 413 ",
    );
    http.try_send("POST /run", "\u{feff}{\"tool\": \"text.echo\"}")
        .unwrap()
        .ok();
}

#[test]
fn a_client_that_never_finishes_its_head_is_dropped() {
    let (_home, http) = Home::serving();
    assert!(!raw(http.port, "GET /status HTTP/1.1\r\nHost: loc").contains(" 200 "));
    http.get("/status").ok();
}
