//! iCalendar files, Radicale, and the morning briefing.

use odinn_tests::{
    Home,
    post::{Dovecot, Radicale},
    program,
    provider::{Provider, Step, say},
};
use serde_json::{Value, json};

use crate::{assert_mentions, each, text};

const STANDUP: &str = "BEGIN:VCALENDAR\nVERSION:2.0\nPRODID:test\nBEGIN:VEVENT\nUID:standup\nDTSTAMP:20270101T000000Z\nSUMMARY:Stand-up\n\
    DESCRIPTION:Bring news\\, briefly\nATTENDEE;CN=Bob:mailto:bob@example.test\n\
    DTSTART;TZID=Europe/Berlin:20270301T090000\nDURATION:PT15M\nRRULE:FREQ=WEEKLY\nEND:VEVENT\nEND:VCALENDAR\n";

fn spring() -> Value {
    json!({"start": "2027-03-22T00:00:00Z", "end": "2027-03-30T00:00:00Z"})
}

#[test]
fn a_file_is_a_calendar_under_its_accounts_name_however_it_was_saved() {
    let (home, http) = Home::serving();
    let add = [
        "config",
        "calendar",
        "add",
        "home",
        "--ics",
        "home.ics",
        "--confirm-impact",
    ];
    home.write("home.ics", "<html>");
    assert_mentions(home.fails(&add), "no iCalendar file");
    assert_mentions(
        home.fails(&[
            "config",
            "calendar",
            "add",
            "feed",
            "--ics",
            "http://calendar.test/a.ics",
        ]),
        "needs TLS",
    );
    home.write("home.ics", STANDUP);
    home.json(&add);
    let mut window = spring();
    window["calendarId"] = "home".into();
    let found = http.output("calendar.events", window.clone());
    assert_eq!(
        each(&found["events"], "start"),
        json!(["2027-03-22T08:00:00.000Z", "2027-03-29T07:00:00.000Z"])
    );
    let event = http.output("calendar.read", json!({"accountId": "home", "calendarId": "home", "eventId": found["events"][1]["eventId"]}));
    assert_eq!(
        [&event["bodyText"], &event["attendees"][0]],
        ["Bring news, briefly", "bob@example.test"]
    );

    let windows = format!(
        "\u{feff}{}",
        STANDUP
            .replace("Stand-up", "Stand\n -up")
            .replace('\n', "\r\n")
    );
    let utf16 = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    for saved in [
        windows.as_bytes(),
        &utf16,
        STANDUP.trim().as_bytes(),
        format!("\n{STANDUP}\n\n").as_bytes(),
    ] {
        home.write("home.ics", saved);
        assert_eq!(http.output("calendar.events", window.clone()), found);
    }
}

#[test]
#[ignore = "needs Radicale"]
fn caldav_is_read_beside_a_broken_account_and_takes_an_event_once_approved() {
    let (home, http) = Home::serving();
    let radicale = Radicale::start();
    radicale.store("standup.ics", STANDUP);
    let url = format!("http://127.0.0.1:{}/ada/work/", radicale.port);
    let wrong = home.piped(
        &[
            "config", "calendar", "add", "office", "--caldav", &url, "--user", "ada",
        ],
        "wrong",
    );
    assert_mentions(
        String::from_utf8_lossy(&wrong.stderr),
        "refuses the user name or the password",
    );
    radicale.add_to(&home, &[]);
    let file = home.write("gone.ics", STANDUP);
    home.json(&[
        "config",
        "calendar",
        "add",
        "gone",
        "--ics",
        "gone.ics",
        "--confirm-impact",
    ]);
    std::fs::remove_file(file).unwrap();
    let found = http.output("calendar.events", spring());
    assert_eq!(
        each(&found["events"], "calendarId"),
        json!(["work", "work"])
    );
    assert_mentions(&found["problems"], "gone: its file cannot be read");

    home.json(&["config", "capability", "grant", "calendar.create"]);
    let subject = "Lunch; with Bob, long\r\nEND:VEVENT\nATTENDEE:mailto:eve@example.test";
    for (start, shown) in [
        ("2027-03-23T12:00:00+01:00", "Calendar: Work"),
        ("2027-03-25", "all day"),
    ] {
        assert_mentions(
            &http
                .run(
                    "calendar.create",
                    json!({"subject": subject, "start": start}),
                )
                .ok()["pendingApproval"]["shown"],
            shown,
        );
        http.approve_next();
    }
    let events = http.output("calendar.events", spring())["events"].take();
    assert_eq!(
        [&events[1]["subject"], &events[1]["end"]],
        [&subject.replace('\r', ""), "2027-03-23T12:00:00.000Z"]
    );
    assert_eq!(events[2]["allDay"], true);
    assert!(
        radicale
            .documents()
            .iter()
            .all(|document| !document.contains("\nATTENDEE:mailto:eve"))
    );
}

#[test]
#[ignore = "needs Dovecot and Radicale"]
fn the_morning_briefing_arrives_as_a_notice_once_the_accounts_allow_schedules() {
    let (mut home, provider) = (Home::default(), Provider::start());
    let mut daemon = home.command(program("odinnd"));
    daemon.env("TZ", "America/New_York");
    let http = home.start_with(daemon);
    provider.onboard(&home, &[]);
    let (dovecot, radicale) = (Dovecot::start(), Radicale::start());
    dovecot.deliver(
        "",
        [(
            1_800_000_000,
            false,
            "From: bob@example.test\nSubject: Budget\n\nplanted words",
        )],
    );
    radicale.store("standup.ics", STANDUP);
    dovecot.add_to(&home, &[]);
    radicale.add_to(&home, &["--allow-schedules"]);
    home.git("init");
    home.git("commit --allow-empty -m Groundwork");
    assert_mentions(
        home.fails(&[
            "cron",
            "add",
            "--schedule",
            "@daily",
            "--tool",
            "calendar.calendars",
        ]),
        "live-only",
    );
    let schedule = home.json(&[
        "cron",
        "add",
        "--schedule",
        "0 7 * * 1-5",
        "--prompt",
        "Brief me",
    ])["job"]["id"]
        .take();

    let calls = [
        (
            "calendar.events",
            json!({"start": "2027-03-22", "end": "2027-03-22"}),
        ),
        ("email.search", json!({"unread": true})),
        ("git.log", json!({"since": "yesterday"})),
    ];
    let brief = |count| {
        provider.play([
            Step::Call(
                calls
                    .iter()
                    .map(|(tool, input)| ((*tool).into(), input.to_string()))
                    .collect(),
            ),
            say("Stand-up at 4; Bob asks about the budget"),
        ]);
        home.json(&["cron", "run", text(&schedule)]);
        http.inbox_with(count, "answers");
        provider.results()
    };
    assert_eq!(brief(1)[1]["ok"], false);
    home.json(&[
        "config",
        "mail",
        "add",
        "home",
        "--allow-schedules",
        "--confirm-impact",
    ]);
    let results = brief(2);
    assert_eq!(results[0]["events"][0]["start"], "Mon 2027-03-22 04:00 EDT");
    assert_eq!(
        results[1]["messages"][0]["receivedAt"],
        "Fri 2027-01-15 03:00 EST"
    );
    assert_mentions(&results[2], "Groundwork");
    assert_mentions(&http.get("/notices").ok()["notices"][1]["text"], "Bob asks");
    assert!(!home.state_holds("planted words"));
}
