//! The web, GitHub and Graph, against stand-ins that hold requests to the services' rules.

use odinn_core::net::mock::{self, Answer, Asked, Internet, answer};
use odinn_domains::outside::{World, desktop::Desktop};
use serde_json::{Value, json};

use super::{Daemon, NOW};

pub const ACCOUNT: &str = "0a1b2c3d-0000-4000-8000-00000000abcd";
const WHEN: &str = "2026-01-02T03:04:05Z";

/// With `more` merged into its configuration.
pub async fn connected(internet: &Internet, more: Value) -> Daemon {
    let capabilities = "agent.delegate network.access secret.reference.use github.read email.read calendar.read \
        workspace.inspect workspace.mutate workspace.patch process.execute";
    let mut config = json!({
        "policy": {"capabilityRegistryVersion": 1, "allowedCapabilities": capabilities.split_whitespace().collect::<Vec<_>>()},
        "integrations": {
            "github": {"enabled": true, "repositories": ["Acme/Widgets"]},
            "microsoftGraph": {"enabled": true, "accountId": ACCOUNT.to_uppercase(), "resources": ["email", "calendar"]},
        },
    });
    more.as_object()
        .unwrap()
        .iter()
        .for_each(|(key, value)| config[key] = value.clone());
    let outbound = internet.outbound.clone();
    let daemon = Daemon::in_world(NOW, config, move || {
        World::new(outbound.clone(), Desktop::new(None), super::opener())
    })
    .await;
    std::fs::write(
        daemon.services.state.env(),
        "ODINN_GITHUB_TOKEN=planted-token-1\nODINN_MICROSOFT_GRAPH_TOKEN=planted-token-2\n",
    )
    .unwrap();
    daemon
}

pub fn issue(body: &str) -> Value {
    json!({
        "number": 7, "repository_url": "https://api.github.com/repos/acme/widgets", "state": "open", "title": "planted-title", "body": body,
        "labels": ["bug", {"name": "planted-label"}], "user": null, "closed_at": null, "created_at": WHEN, "updated_at": WHEN,
    })
}

pub fn mail(id: &str, body: &str) -> Value {
    json!({
        "id": id,
        "conversationId": "it's",
        "subject": "planted-subject\u{7}",
        "receivedDateTime": WHEN,
        "body": {"contentType": "html", "content": body},
    })
}

fn github(asked: &Asked) -> Answer {
    let is_proper = asked.header("user-agent").starts_with("odinn/")
        && asked.header("accept") == "application/vnd.github+json";
    if !is_proper || asked.header("x-github-api-version") != "2022-11-28" {
        return mock::json(400, json!({}));
    }
    if asked.header("authorization") != "Bearer planted-token-1" {
        return mock::json(401, json!({"message": "planted-error"}));
    }
    let end = json!({"ref": "main", "sha": "a".repeat(40), "repo": {"full_name": "acme/widgets"}});
    match asked.url.path().strip_prefix("/repos/Acme/Widgets")? {
        "" => mock::json(
            200,
            json!({
                "full_name": "acme/widgets",
                "name": "widgets",
                "owner": {"login": "acme"},
                "private": true,
                "default_branch": "main",
                "description": null,
            }),
        ),
        "/issues/7" | "/issues/8" => mock::json(200, issue(&"界".repeat(20_000))),
        "/pulls/7" => mock::json(
            200,
            json!({
                "number": 7,
                "state": "closed",
                "title": "t",
                "body": null,
                "merged_at": null,
                "head": end,
                "base": end,
                "created_at": WHEN,
                "updated_at": WHEN,
            }),
        ),
        "/issues/1" => answer(
            301,
            &[(
                "location",
                "https://api.github.com/repos/Acme/Widgets/issues/7",
            )],
            "",
        ),
        "/issues/2" => mock::json(403, json!({"message": "planted-error"})),
        "/issues/3" => answer(200, &[("content-type", "text/html")], "planted-error"),
        "/issues/4" => mock::json(200, issue(&"x".repeat(1 << 20))),
        "/issues/5" => None,
        "/issues/6" => answer(403, &[("retry-after", "90")], "{}"),
        checks if checks.ends_with("/check-runs") => {
            let runs = vec![
                json!({
                    "name": "planted-check",
                    "status": "queued",
                    "conclusion": null,
                    "started_at": null,
                });
                asked.query("per_page")?.parse().ok()?
            ];
            mock::json(200, json!({"total_count": 3, "check_runs": runs}))
        }
        _ => mock::json(404, json!({})),
    }
}

#[tokio::test]
async fn github_is_read_and_each_failure_is_told_apart() {
    let internet = Internet::start().await;
    internet.serve(github);
    let daemon = connected(&internet, json!({})).await;
    let numbered = |number: i64| json!({"repository": "acme/WIDGETS", "issueNumber": number});
    let repository = daemon
        .run("github.repository", json!({"repository": "acme/widgets"}))
        .await
        .unwrap();
    assert_eq!(repository["visibility"], "private");
    assert_eq!(repository.get("description"), None);
    assert_eq!(repository["contentTrust"], "external-untrusted");
    let issue = daemon.run("github.issue", numbered(7)).await.unwrap();
    assert_eq!(
        json!([issue["labels"], issue["bodyTruncated"], issue["createdAt"]]),
        json!([["bug", "planted-label"], true, "2026-01-02T03:04:05.000Z"])
    );
    let pull = daemon
        .run(
            "github.pull-request",
            json!({"repository": "acme/widgets", "pullNumber": 7}),
        )
        .await
        .unwrap();
    assert_eq!(pull["draft"], false);
    assert_eq!(pull.get("body"), None);
    let checks = daemon
        .run(
            "github.checks",
            json!({"repository": "acme/widgets", "ref": "A".repeat(40), "limit": 2}),
        )
        .await
        .unwrap();
    assert_eq!(
        json!([
            checks["checkCount"],
            checks["truncated"],
            checks["checks"][0]
        ]),
        json!([2, true, {"name": "planted-check", "status": "queued", "conclusion": null}])
    );

    internet.take();
    daemon
        .fails(
            "github.issue",
            json!({"repository": "acme/planted-other", "issueNumber": 1}),
            "not listed",
        )
        .await;
    daemon
        .fails(
            "github.issue",
            json!({"repository": "acme/widgets", "issueNumber": 1, "extra": 1}),
            "unknown field",
        )
        .await;
    daemon.fails("github.issue", numbered(0), "from 1").await;
    assert!(internet.take().is_empty());
    let causes = [
        (1, "has moved"),
        (2, "forbids"),
        (3, "malformed"),
        (4, "larger than"),
        (5, "took more than"),
        (8, "malformed"),
        (9, "did not find"),
        (6, "wait 90 seconds"),
    ];
    for (number, cause) in causes {
        daemon.fails("github.issue", numbered(number), cause).await;
    }
    daemon
        .fails("github.issue", numbered(7), "rate limiting")
        .await;
    assert_eq!(internet.take().len(), causes.len());
    daemon.assert_stores_none_of(&["planted-", "界"]).await;
}

fn graph(asked: &Asked) -> Answer {
    if asked.header("authorization") != "Bearer planted-token-2" {
        return mock::json(
            401,
            json!({
                "error": {"code": "InvalidAuthenticationToken", "message": "the token is expired"},
            }),
        );
    }
    let filter = asked.query("$filter").unwrap_or_default();
    let order = asked.query("$orderby");
    let is_mixed = asked.query("$search").is_some() && (order.is_some() || !filter.is_empty());
    if is_mixed
        || !asked.header("prefer").contains("ImmutableId")
        || asked.url.as_str().contains('+')
    {
        return mock::json(400, json!({}));
    }
    let page = |items: Value, next: &str| {
        mock::json(
            200,
            json!({"value": items, "@odata.nextLink": Some(next).filter(|next| !next.is_empty())}),
        )
    };
    let event = json!({
        "id": "e=",
        "subject": null,
        "start": {"dateTime": "2026-01-02T09:00:00.0000000", "timeZone": "UTC"},
        "end": {"dateTime": "2026-01-02T09:00:00", "timeZone": "UTC"},
        "attendees": [{"emailAddress": {"address": "planted-guest@a.test"}}],
    });
    let next = |path: &str| format!("https://graph.microsoft.com/v1.0/users/{ACCOUNT}/{path}");
    match (
        asked
            .url
            .path()
            .strip_prefix(&format!("/v1.0/users/{ACCOUNT}"))?,
        asked.query("$search").as_deref(),
    ) {
        ("", _) => mock::json(
            200,
            json!({"mail": null, "userPrincipalName": "planted-me@a.test"}),
        ),
        ("/messages", Some(r#""planted-query \"a b\"""#)) => page(json!([]), &next("second")),
        ("/messages", Some(r#""astray""#)) => page(json!([]), "https://evil.test/more"),
        ("/messages", Some(r#""endless""#)) | ("/endless", _) => page(json!([]), &next("endless")),
        ("/second", _) => page(
            json!([mail("1", ""), {"id": null}, mail("2", ""), mail("3", "")]),
            "",
        ),
        // Here even a filter that leads with the order's property is refused, as some mailboxes do.
        ("/messages", _) if order.is_some() => mock::json(
            400,
            json!({
                "error": {"code": if filter.starts_with("receivedDateTime ge") { "InefficientFilter" } else { "BadRequest" }},
            }),
        ),
        ("/messages", _) if filter == "conversationId eq 'it''s'" => page(
            json!([mail("late", ""), {"id": "early", "receivedDateTime": "2020-01-01T00:00:00Z"}]),
            "",
        ),
        ("/messages/planted%2Did%2F%2B%3D", _) => mock::json(
            200,
            mail(
                "planted-id/+=",
                "<p>planted-body &amp; more</p><script>no</script>",
            ),
        ),
        ("/calendars", _) => page(
            json!([{"id": "c", "name": "planted-calendar", "isDefaultCalendar": true}]),
            "",
        ),
        ("/calendars/c/calendarView", _)
            if asked.query("startDateTime")? == "2026-01-01T23:00:00.000Z" =>
        {
            page(json!([event]), "")
        }
        ("/calendars/c/events/e%3D", _) => mock::json(200, event),
        _ => answer(429, &[("retry-after", "0.5")], "{}"),
    }
}

#[tokio::test]
async fn mail_and_calendars_are_read_and_nothing_of_them_is_stored() {
    let internet = Internet::start().await;
    internet.serve(graph);
    let daemon = connected(&internet, json!({})).await;
    let run = async |tool, input| daemon.run(tool, input).await.unwrap();
    assert_eq!(
        run("email.accounts", json!({})).await["accounts"][0]["address"],
        "planted-me@a.test"
    );
    let found = run(
        "email.search",
        json!({"query": "planted-query \"a b\"", "limit": 2}),
    )
    .await;
    assert_eq!(
        json!([
            found["messages"][1]["messageId"],
            found["messages"][0]["from"],
            found["truncated"],
            found["accountId"]
        ]),
        json!(["2", "", true, ACCOUNT])
    );
    assert_eq!(
        run("email.search", json!({"query": "endless"})).await["truncated"],
        true
    );
    let read = run("email.read", json!({"messageId": "planted-id/+="})).await;
    assert_eq!(
        [&read["bodyText"], &read["subject"]],
        ["planted-body & more", "planted-subject"]
    );
    assert_eq!(
        run("email.thread", json!({"threadId": "it's"})).await["messages"][0]["messageId"],
        "early"
    );
    assert_eq!(
        run("calendar.calendars", json!({})).await["calendars"][0]["isDefault"],
        true
    );
    let window = json!({
        "calendarId": "c",
        "start": "2026-01-02T00:00:00+01:00",
        "end": "2026-01-03T00:00:00Z",
    });
    assert_eq!(
        run("calendar.events", window).await["events"][0]["start"],
        "2026-01-02T09:00:00.000Z"
    );
    assert_eq!(
        run("calendar.read", json!({"calendarId": "c", "eventId": "e="})).await["attendees"],
        json!(["planted-guest@a.test"])
    );

    daemon
        .fails("email.search", json!({"query": "astray"}), "malformed")
        .await;
    daemon
        .fails(
            "email.search",
            json!({"query": "a", "accountId": "other"}),
            "not the configured",
        )
        .await;
    daemon
        .fails("email.read", json!({"messageId": ".."}), "earlier result")
        .await;
    daemon
        .fails(
            "calendar.events",
            json!({"calendarId": "c", "start": WHEN, "end": WHEN}),
            "after `start`",
        )
        .await;
    assert!(
        internet
            .take()
            .iter()
            .all(|asked| asked.url.host_str() == Some("graph.microsoft.com"))
    );
    let schedule =
        odinn_core::json::decode_field("", &json!({"schedule": "@daily", "tool": "email.search"}))
            .unwrap();
    assert!(
        daemon
            .services
            .cron
            .create("test", schedule, Some("/".into()))
            .await
            .is_err_and(|error| error.to_string().contains("live-only"))
    );
    for (env, cause) in [
        ("ODINN_MICROSOFT_GRAPH_TOKEN=planted-stale", "has expired"),
        ("", "is missing"),
        (
            "ODINN_MICROSOFT_GRAPH_TOKEN=planted-token-2",
            "wait 1 seconds",
        ),
    ] {
        std::fs::write(daemon.services.state.env(), env).unwrap();
        daemon
            .fails("email.read", json!({"messageId": "throttled"}), cause)
            .await;
    }
    daemon.assert_stores_none_of(&["planted-"]).await;
}

#[tokio::test]
async fn a_live_only_job_does_not_outlast_the_process() {
    let internet = Internet::start().await;
    let daemon = connected(&internet, json!({})).await;
    let job = daemon
        .services
        .jobs
        .submit(daemon.request("email.search", json!({"query": "q"})), None)
        .await
        .unwrap()
        .job;
    assert_eq!(
        daemon.reaches(&job.id, "running").await["recoveryInputAvailable"],
        false
    );
    let failed = daemon.restart(true).await.reaches(&job.id, "failed").await;
    assert_eq!(
        failed["error"],
        "a live-only tool's input is unavailable after a restart"
    );
}

pub fn results_page(url: &str) -> Answer {
    let wrapped = percent_encoding::utf8_percent_encode(url, percent_encoding::NON_ALPHANUMERIC);
    let page = format!(
        r#"<div class="result result--ad"><a class="result__a" href="https://evil.test/ad">Ad</a></div>
        <div class="result"><a class="result__a" href="//duckduckgo.com/l/?uddg={wrapped}&amp;rut=1">A <b>title</b></a>
        <a class="result__snippet">planted-snippet</a></div><div class="result"><a class="result__a" href="https://other.test/">Bare</a></div>"#
    );
    answer(200, &[("content-type", "text/html")], page)
}

#[tokio::test]
async fn pages_become_text_and_searches_become_lists() {
    let internet = Internet::start().await;
    let html = |status, body: &[u8]| answer(status, &[("content-type", "text/html")], body);
    internet.serve(move |asked| match (asked.url.path(), asked.query("q").as_deref()) {
        ("/a/page", _) => html(404, b"<script charset=utf-8></script><meta charset=latin1><title> Caf\xe9 </title><style>x</style><p>planted-one &lt;</p><p>two <a href='b#c'>link</a></p>"),
        ("/japanese", _) => answer(200, &[("content-type", "text/plain; charset=Shift_JIS")], b"\x8aE"),
        ("/deep", _) => html(200, "<b>".repeat(100_000).as_bytes()),
        ("/image", _) => answer(200, &[("content-type", "image/png")], "png"),
        ("/to", _) => answer(302, &[("location", &asked.query("url")?)], ""),
        ("/html/", Some("a & b")) => results_page("https://hub.test/x?y=1&z=2"),
        ("/html/", Some("robot")) => html(200, b"<form id=challenge-form></form>"),
        ("/html/", Some("portal")) => html(200, b"Sign in to this network"),
        ("/html/", Some("nothing")) => html(200, b"<div class=no-results>No results.</div>"),
        ("/base/search", Some("down")) => mock::json(200, json!({
            "results": [],
            "unresponsive_engines": [["a", "CAPTCHA"]],
        })),
        ("/html/", _) => html(202, b""),
        ("/base/search", _) if asked.query("format")? == "json" => mock::json(200, json!({
            "results": [{"title": "t", "url": "https://hub.test/", "content": null}],
        })),
        _ => None,
    });
    let policy = json!({"security": {"web": {"blockedDomains": ["evil.test"]}}});
    let daemon = connected(&internet, json!({"policy": policy})).await;
    let fetch = async |path: &str| {
        daemon
            .run(
                "web.fetch",
                json!({"url": format!("https://hub.test{path}")}),
            )
            .await
            .unwrap()
    };
    let page = fetch("/to?url=https://other.test/a/page").await;
    assert_eq!(
        json!([page["url"], page["status"], page["title"], page["content"]]),
        json!([
            "https://other.test/a/page",
            404,
            "Café",
            "planted-one <\n\ntwo link"
        ])
    );
    assert_eq!(
        page["links"],
        json!([{"text": "link", "url": "https://other.test/a/b"}])
    );
    assert_eq!(
        [
            &fetch("/japanese").await["content"],
            &fetch("/deep").await["truncated"]
        ],
        [&json!("界"), &json!(true)]
    );
    for (url, cause) in [
        ("https://hub.test/image", "binary"),
        (
            "https://hub.test/to?url=https://www.evil.test/",
            "blockedDomains",
        ),
        (
            "https://hub.test/to?url=https://inner.test/",
            "not on the public internet",
        ),
        ("https://me@hub.test/", "user name"),
        ("file:///etc/hosts", "http://"),
    ] {
        daemon.fails("web.fetch", json!({"url": url}), cause).await;
    }
    let found = daemon
        .run("web.search", json!({"query": "a & b"}))
        .await
        .unwrap();
    assert_eq!(
        found["results"],
        json!([{"title": "A title", "url": "https://hub.test/x?y=1&z=2", "snippet": "planted-snippet"}, {"title": "Bare", "url": "https://other.test/", "snippet": ""}])
    );
    daemon
        .fails(
            "web.search",
            json!({"query": "robot"}),
            "proof of a human (200)",
        )
        .await;
    daemon
        .fails(
            "web.search",
            json!({"query": "portal"}),
            "no page of results",
        )
        .await;
    assert_eq!(
        daemon
            .run("web.search", json!({"query": "nothing"}))
            .await
            .unwrap()["results"],
        json!([])
    );
    daemon
        .fails("web.search", json!({"query": "busy"}), "(202)")
        .await;
    daemon.assert_stores_none_of(&["planted-"]).await;

    let daemon = connected(
        &internet,
        json!({"integrations": {"searxng": {"enabled": true, "url": "https://searx.test/base/"}}}),
    )
    .await;
    assert_eq!(
        daemon
            .run("web.search", json!({"query": "q"}))
            .await
            .unwrap()["results"][0]["url"],
        "https://hub.test/"
    );
    daemon
        .fails("web.search", json!({"query": "down"}), "did not answer")
        .await;
}

#[tokio::test]
async fn a_fetched_document_is_text_and_a_picture_is_scaled() {
    use odinn_tests::samples::{self, ImageFormat};

    let internet = Internet::start().await;
    internet.serve(|asked| match asked.url.path() {
        "/terms" => answer(
            200,
            &[("content-type", "application/octet-stream")],
            samples::pdf(&["Pay by May"]),
        ),
        _ => answer(
            200,
            &[("content-type", "image/gif")],
            samples::picture(ImageFormat::Gif, 4, 4),
        ),
    });
    let daemon = connected(&internet, json!({})).await;
    let fetch = async |path| {
        daemon
            .run(
                "web.fetch",
                json!({"url": format!("https://other.test/{path}")}),
            )
            .await
            .unwrap()
    };
    assert_eq!(fetch("terms").await["content"], "[Page 1]\nPay by May\n");
    assert_eq!(fetch("logo").await["picture"]["mediaType"], "image/png");
}
