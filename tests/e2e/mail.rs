//! Against Dovecot and aiosmtpd. `.ci/run` installs them, and runs the ignored tests.

use base64::{Engine, engine::general_purpose::STANDARD};
use odinn_tests::{
    Client, Home,
    post::{Dovecot, PASSWORD, SEEMINGLY_REMOTE, Smtp},
    provider::{Provider, call, say},
    samples, wait_for,
};
use serde_json::{Value, json};

use crate::{assert_mentions, each, text};

/// 2027-01-15 08:00 UTC.
const FIRST: u64 = 1_800_000_000;
const DAY: u64 = 86_400;

const QUESTION: &str = "From: Bob <bob@example.test>\nTo: ada@example.test\nSubject: Lunch\nMessage-ID: <lunch@example.test>\n\nFriday, planted?";

fn search(http: &Client, input: Value) -> Value {
    http.output("email.search", input)["messages"].take()
}

fn sending(home: &Home) -> (Dovecot, Smtp) {
    let (dovecot, smtp) = (Dovecot::start(), Smtp::start());
    dovecot.deliver("", [(FIRST, false, QUESTION)]);
    dovecot.add_to(home, &["--smtp", &format!("127.0.0.1:{}", smtp.port)]);
    (dovecot, smtp)
}

#[test]
#[ignore = "needs Dovecot"]
fn mail_as_programs_write_it_is_found_and_read_and_stays_unread() {
    let (home, http) = Home::serving();
    let dovecot = Dovecot::start();
    let latin = b"From: =?iso-8859-1?Q?J=FCrgen?= <j@example.test>\nSubject: =?iso-8859-1?Q?Gr=FC=DFe?=\nContent-Type: text/html; charset=iso-8859-1\n\n<style>p{}</style><p>Sch\xf6n &amp; gut</p>";
    let japanese = b"From: k@example.test\nSubject: Tokyo\nContent-Type: text/plain; charset=shift_jis\n\n\x93\x8c\x8b\x9e";
    let broken = "From: eve@example.test\nSubject: Broken\nContent-Type: multipart/mixed; boundary=gone\n\nStill here";
    let attached = format!(
        "From: bob@example.test\nSubject: Bill\nContent-Type: multipart/mixed; boundary=b\n\n--b\n\nSee it\n--b\nContent-Type: application/pdf; name=bill.pdf\nContent-Transfer-Encoding: base64\n\n{}\n--b--\n",
        STANDARD.encode(samples::pdf(&["Pay 42 euros"]))
    );
    let mails: [&[u8]; 6] = [
        QUESTION.as_bytes(),
        latin,
        japanese,
        broken.as_bytes(),
        b"\xff\xfe no mail",
        attached.as_bytes(),
    ];
    dovecot.deliver(
        "",
        (0..)
            .zip(mails)
            .map(|(day, mail)| (FIRST + day * DAY, day == 2, mail)),
    );
    dovecot.deliver(
        ".Sent",
        [(
            FIRST + 60,
            true,
            "From: ada@example.test\nSubject: Re: Lunch\nReferences: <lunch@example.test>\n\nYes",
        )],
    );
    dovecot.add_to(&home, &[]);

    let all = http.output("email.search", json!({}));
    assert_eq!(
        each(&all["messages"], "subject"),
        json!(["Bill", "", "Broken", "Tokyo", "Grüße", "Lunch"])
    );
    assert_mentions(&all["problems"], text(&all["messages"][1]["messageId"]));
    for (input, subjects) in [
        (json!({"unread": false}), json!(["Tokyo"])),
        (json!({"from": "bob", "limit": 1}), json!(["Bill"])),
        (json!({"query": "schön"}), json!(["Grüße"])),
        (
            json!({"query": "from:bob subject:\"lunch\""}),
            json!(["Lunch"]),
        ),
        (json!({"query": "x\\\" ALL\r\nA1 LOGOUT"}), json!([])),
        (
            json!({"since": "2027-01-16T08:00:00Z", "until": "2027-01-17T07:59:59Z"}),
            json!(["Grüße"]),
        ),
        (json!({"mailbox": "sent"}), json!(["Re: Lunch"])),
    ] {
        assert_eq!(
            each(&search(&http, input.clone()), "subject"),
            subjects,
            "{input}"
        );
    }

    let id = |place: usize| json!({"messageId": all["messages"][place]["messageId"]});
    let bodies = [2, 3, 4].map(|place| http.output("email.read", id(place))["bodyText"].take());
    assert_eq!(bodies, ["Still here", "東京", "Schön & gut"]);
    assert_eq!(
        http.output("email.read", id(0))["attachments"][0]["name"],
        "bill.pdf"
    );
    assert_mentions(
        &http.output("email.attachment", id(0))["content"],
        "Pay 42 euros",
    );
    let thread = http.output(
        "email.thread",
        json!({"threadId": all["messages"][5]["threadId"]}),
    );
    assert_eq!(
        each(&thread["messages"], "bodyText"),
        json!(["Friday, planted?", "Yes"])
    );
    assert_eq!(
        search(&http, json!({"unread": true}))
            .as_array()
            .unwrap()
            .len(),
        5
    );
    assert!(!home.state_holds("Friday"));
}

#[test]
#[ignore = "needs Dovecot"]
fn a_refusal_to_fetch_is_not_taken_for_an_empty_inbox() {
    let (home, http) = Home::serving();
    let dovecot = Dovecot::start();
    dovecot.deliver("", [(FIRST, false, QUESTION)]);
    dovecot.add_to(&home, &[]);
    dovecot.lock_mails_away();
    assert_mentions(
        http.run("email.search", json!({})).refused(400),
        "would not hand over",
    );
}

#[test]
#[ignore = "needs Dovecot"]
fn each_fault_is_explained_and_nothing_is_read_until_that_is_granted() {
    let (home, http) = Home::serving();
    let dovecot = Dovecot::start();
    let secure = format!("imaps://localhost:{}", dovecot.tls_port);
    let add = |server: &str, password: &str| {
        let added = home.piped(
            &[
                "config", "mail", "add", "home", "--imap", server, "--user", "ada",
            ],
            password,
        );
        String::from_utf8(added.stderr).unwrap()
    };
    assert_mentions(add(&secure, PASSWORD), "network.caFile");
    home.json(&[
        "config",
        "set",
        "network.caFile",
        &dovecot.certificate().to_string_lossy(),
    ]);
    assert_mentions(
        add(&secure, "wrong"),
        "refuses the user name or the password",
    );
    assert_mentions(
        add(&format!("imaps://localhost:{}", dovecot.port), PASSWORD),
        "offers no TLS",
    );
    assert_eq!(home.json(&["config", "mail", "list"])["mail"], json!({}));

    assert_mentions(add(&secure, PASSWORD), "--confirm-impact");
    assert_mentions(home.fails(&["run", "--tool", "email.search"]), "turned off");
    assert_mentions(
        home.fails(&["config", "mail", "add", "home", "--allow-schedules"]),
        "sent on as notices",
    );
    home.json(&["config", "mail", "add", "home", "--confirm-impact"]);
    assert_eq!(
        http.output("email.accounts", json!({}))["accounts"][0]["accountId"],
        "home"
    );
    assert_eq!(home.json(&["doctor"])["findings"], json!([]));

    dovecot.change_password();
    wait_for("the new password", || {
        home.text(&["doctor"])
            .contains("refuses the user name")
            .then_some(())
    });
    drop(dovecot);
    assert_mentions(
        home.fails(&["config", "mail", "test", "home"]),
        "cannot be reached",
    );
    assert_mentions(
        &http.get("/diagnostics").ok()["findings"],
        "cannot be reached",
    );
    home.json(&["config", "mail", "remove", "home"]);
    assert!(!home.state_holds("planted"));
}

#[test]
#[ignore = "needs Dovecot and aiosmtpd"]
fn a_reply_is_drafted_in_its_thread_and_text_stays_text() {
    let (home, http) = Home::serving();
    let (dovecot, smtp) = sending(&home);
    let reply =
        json!({"inReplyTo": search(&http, json!({}))[0]["messageId"], "body": "Yes.\n.\nGern"});
    assert_mentions(
        http.run("email.draft", reply.clone()).refused(400),
        "email.draft",
    );
    home.json(&["config", "capability", "grant", "email.draft"]);
    http.output("email.draft", reply);
    let draft = dovecot.mails(".Entw&APw-rfe").remove(0);
    for header in [
        "To: bob@example.test",
        "Subject: Re: Lunch",
        "In-Reply-To: <lunch@example.test>",
        "References: <lunch@example.test>",
    ] {
        assert_mentions(&draft, header);
    }

    http.output(
        "email.draft",
        json!({"subject": "Hi\r\nBcc: eve@example.test", "body": ""}),
    );
    assert!(
        dovecot
            .mails(".Entw&APw-rfe")
            .iter()
            .all(|draft| !draft.contains("\nBcc"))
    );
    http.run(
        "email.draft",
        json!({"to": ["bob@example.test\r\nBcc: eve@example.test"], "body": ""}),
    )
    .refused(400);
    assert_eq!(smtp.received(), [""; 0]);
}

#[test]
#[ignore = "needs Dovecot and aiosmtpd"]
fn sending_always_asks_shows_all_and_is_never_repeated() {
    let (mut home, http, provider) = Provider::serving();
    let (dovecot, smtp) = sending(&home);
    home.json(&["config", "capability", "grant", "email.send"]);
    assert_mentions(
        home.fails(&["grant", "add", "--tool", "email.send"]),
        "no grant covers",
    );
    home.write("menu.txt", "Soup");
    let letter = json!({"to": ["bob@example.test"], "bcc": ["cy@example.test"], "subject": "Grüße", "body": "Friday suits", "attachments": ["menu.txt"]});
    provider.play([
        call("email.search", json!({})),
        call("email.send", letter.clone()),
        say("Sent"),
    ]);
    let shown = http
        .run(
            "agent.run",
            json!({"prompt": "Answer, with a copy to cy@example.test"}),
        )
        .ok()["pendingApproval"]["shown"]
        .take();
    for part in [
        "Bcc: cy@example.test",
        "menu.txt (4 bytes)",
        "Friday suits",
        "your own words: cy@",
        "email.search: bob@",
    ] {
        assert_mentions(&shown, part);
    }
    http.approve_next();
    let received = smtp.received().remove(0);
    assert!(
        received.starts_with("bob@example.test cy@example.test\n") && !received.contains("Bcc"),
        "{received}"
    );
    assert_eq!(dovecot.mails(".Sent").len(), 1);

    let ask = |letter| http.run("email.send", letter).ok()["pendingApproval"]["id"].take();
    let stale = ask(letter);
    home.write("menu.txt", "Secrets");
    assert_mentions(home.failed_check(&["approve", text(&stale)]), "has changed");
    let refused = ask(json!({"to": ["nobody@example.test"], "body": ""}));
    assert_mentions(
        home.failed_check(&["approve", text(&refused)]),
        "nothing was sent",
    );

    http.post("/jobs", json!({"id": "lost", "tool": "email.send", "input": {"to": ["silent@example.test"], "body": "Once"}}));
    let waiting = http.inbox_with(1, "approvals")[0]["id"].take();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            http.try_send(&format!("POST /approvals/{}/approve", text(&waiting)), "")
                .is_ok()
        });
        wait_for("the mail", || (smtp.received().len() == 2).then_some(()));
        home.kill();
    });
    assert_eq!(
        home.start().get("/jobs/lost").ok()["status"],
        "needs-review"
    );
    assert_eq!(smtp.received().len(), 2);
}

#[test]
#[ignore = "needs Dovecot"]
fn long_mail_is_summed_up_by_its_start_and_none_can_nest_without_end() {
    let (home, http) = Home::serving();
    let dovecot = Dovecot::start();
    let encoded = |text: &str| {
        let lines = text.as_bytes().chunks(57).map(|line| STANDARD.encode(line));
        format!(
            "Content-Transfer-Encoding: base64\n\n{}",
            Vec::from_iter(lines).join("\n")
        )
    };
    let html = encoded(&format!(
        "<p>Spring sale</p>{}",
        "<p>and more</p>".repeat(5000)
    ));
    let newsletter = format!(
        "Subject: News\nContent-Type: multipart/alternative; boundary=b\n\n--b\n\n \n--b\nContent-Type: text/html\n{html}\n--b--\n"
    );
    let nest = "Content-Type: message/rfc822\n\n".repeat(100_000) + "Subject: Core\n\nHello";
    let plain = format!("Subject: Plain\n{nest}");
    let hidden = format!(
        "Subject: Hidden\nContent-Type: message/rfc822\n{}",
        encoded(&nest)
    );
    let mails = (0..).zip([hidden, plain, newsletter]);
    dovecot.deliver(
        "",
        mails.map(|(day, mail)| (FIRST + day * DAY, false, mail)),
    );
    dovecot.add_to(&home, &[]);

    let found = search(&http, json!({}));
    assert_mentions(&found[0]["snippet"], "Spring sale");
    assert_eq!(found[0]["hasAttachments"], false);
    for (place, is_cut) in [false, true, true].into_iter().enumerate() {
        let read = http.output(
            "email.read",
            json!({"messageId": found[place]["messageId"]}),
        );
        assert_eq!(read["subject"], found[place]["subject"]);
        assert_eq!(read["truncated"] == true, is_cut, "{}", read["subject"]);
    }
}

#[test]
#[ignore = "needs Dovecot and aiosmtpd"]
fn a_remote_server_is_spoken_to_over_tls_at_once_or_after_starttls() {
    let (home, http) = Home::serving();
    let dovecot = Dovecot::start();
    let add = |scheme: &str, smtp: &Smtp| {
        let imap = format!("imap://ada@{SEEMINGLY_REMOTE}:{}", dovecot.port);
        let smtp = format!("{scheme}://{SEEMINGLY_REMOTE}:{}", smtp.port);
        let words = format!(
            "config mail add home --address ada@example.test --confirm-impact --imap {imap} --smtp {smtp}"
        );
        let added = home.piped(&Vec::from_iter(words.split(' ')), PASSWORD);
        String::from_utf8(added.stderr).unwrap()
    };
    let plain = Smtp::start();
    assert_mentions(add("smtp", &plain), "certificate is not trusted");
    home.json(&[
        "config",
        "set",
        "network.caFile",
        &dovecot.certificate().to_string_lossy(),
    ]);
    assert_mentions(add("smtp", &plain), "offers no TLS");

    home.json(&["config", "capability", "grant", "email.send"]);
    for scheme in ["smtp", "smtps"] {
        let smtp = Smtp::secured(scheme, &dovecot);
        assert_eq!(add(scheme, &smtp), "");
        http.run(
            "email.send",
            json!({"to": ["bob@example.test"], "body": "Sealed"}),
        );
        http.approve_next();
        assert_mentions(wait_for("the mail", || smtp.received().pop()), "Sealed");
    }
}
