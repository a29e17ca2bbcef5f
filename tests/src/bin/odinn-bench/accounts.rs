//! A large mailbox on Dovecot, and a large iCalendar file.

use odinn_tests::post::Dovecot;
use serde_json::json;

use crate::measure::{self, at_most, milliseconds, percentile};

pub fn measure() {
    let mut home = measure::home();
    let http = home.start();
    let dovecot = Dovecot::start();
    let mail = |number: u64| {
        format!(
            "From: sender{number}@example.test\nSubject: Mail {number}\n\n{}",
            "Some words. ".repeat(200)
        )
    };
    dovecot.deliver(
        "",
        (0..50_000).map(|number| (1_700_000_000 + 60 * number, number % 2 == 0, mail(number))),
    );
    dovecot.add_to(&home, &[]);
    let idle = home.resident_megabytes();
    let median = |tool: &str, input: serde_json::Value, list: &str, count: usize| {
        let ask = |_| {
            milliseconds(|| {
                assert_eq!(
                    http.output(tool, input.clone())[list]
                        .as_array()
                        .map(Vec::len),
                    Some(count)
                )
            })
        };
        percentile((0..7).map(ask).collect(), 50)
    };
    at_most(
        "The 20 newest unread of 50,000 mails",
        median("email.search", json!({"unread": true}), "messages", 20),
        1000.0,
        "ms",
    );
    at_most(
        "What the daemon grows by",
        home.resident_megabytes() - idle,
        20.0,
        "MB",
    );

    let event = |number: u32| {
        let start = format!(
            "{}{:02}{:02}T{:02}0000",
            2018 + number % 10,
            1 + number / 10 % 12,
            1 + number / 120 % 28,
            8 + number % 9
        );
        let rule = if number.is_multiple_of(20) {
            "RRULE:FREQ=WEEKLY\r\n"
        } else {
            ""
        };
        format!(
            "BEGIN:VEVENT\r\nUID:{number}\r\nSUMMARY:Meeting {number}\r\nDESCRIPTION:{}\r\nDTSTART;TZID=Europe/Berlin:{start}\r\nDURATION:PT1H\r\n{rule}END:VEVENT\r\n",
            "Notes. ".repeat(8)
        )
    };
    home.write(
        "large.ics",
        format!(
            "BEGIN:VCALENDAR\r\n{}END:VCALENDAR\r\n",
            String::from_iter((0..10_000).map(event))
        ),
    );
    home.json(&[
        "config",
        "calendar",
        "add",
        "large",
        "--ics",
        "large.ics",
        "--confirm-impact",
    ]);
    let week =
        json!({"start": "2027-03-22T00:00:00Z", "end": "2027-03-29T00:00:00Z", "limit": 100});
    at_most(
        "One week of a calendar of 10,000 events",
        median("calendar.events", week, "events", 100),
        200.0,
        "ms",
    );
}
