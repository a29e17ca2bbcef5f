use super::*;

/// Each occurrence from 22 March to 5 April 2027, in UTC, for an owner in Berlin. Its clocks go forward on the 28th.
fn found(body: &str) -> (Vec<String>, Vec<String>) {
    let text = format!(
        "BEGIN:VCALENDAR\n{}\nEND:VCALENDAR\n",
        body.replace(' ', "\n").replace('~', " ")
    );
    let [start, end] = ["2027-03-22T00:00:00Z", "2027-04-06T00:00:00Z"]
        .map(|time| Time::from(time.parse::<jiff::Timestamp>().unwrap()));
    let listing = within(
        &[text],
        &(start..end),
        &TimeZone::get("Europe/Berlin").unwrap(),
        100,
    );
    let in_words = |Details { event, .. }: &Details| {
        format!(
            "{} {}",
            &event.start.to_string()[5..16],
            &event.end.to_string()[5..16]
        )
    };
    (
        listing.items.iter().map(in_words).collect(),
        listing.problems,
    )
}

fn starts(lines: &str) -> Vec<String> {
    let (occurrences, problems) = found(&format!("BEGIN:VEVENT UID:a {lines} END:VEVENT"));
    assert_eq!(problems, [""; 0], "{lines}");
    occurrences.iter().map(|times| times[..11].into()).collect()
}

#[test]
fn a_series_keeps_to_its_own_clock() {
    for zone in [
        "Europe/Berlin",
        "W.~Europe~Standard~Time",
        "\"(UTC+01:00)~Amsterdam,~Berlin,~Bern,~Rome,~Stockholm,~Vienna\"",
    ] {
        assert_eq!(
            starts(&format!(
                "DTSTART;TZID={zone}:20120102T090000 RRULE:FREQ=WEEKLY"
            )),
            ["03-22T08:00", "03-29T07:00", "04-05T07:00"],
            "{zone}"
        );
    }
    assert_eq!(
        starts("DTSTART;TZID=Europe/Berlin:20270327T023000 RRULE:FREQ=DAILY;COUNT=3"),
        ["03-27T01:30", "03-28T01:30", "03-29T00:30"]
    );
    assert_eq!(
        starts("DTSTART:20270101T120000Z RRULE:FREQ=MONTHLY;BYDAY=-1WE"),
        ["03-31T12:00"]
    );
    assert_eq!(
        starts("DTSTART:20260105T120000Z RRULE:FREQ=WEEKLY;INTERVAL=2;BYDAY=MO,FR"),
        ["03-29T12:00", "04-02T12:00"]
    );
}

#[test]
fn a_series_ends_at_its_very_last_time() {
    let series = "DTSTART;TZID=Asia/Tokyo:20270323T080000 RRULE:FREQ=DAILY;UNTIL=";
    assert_eq!(
        starts(&format!("{series}20270323T230000Z")),
        ["03-22T23:00", "03-23T23:00"]
    );
    assert_eq!(
        starts(&format!("{series}20270323T225959Z")),
        ["03-22T23:00"]
    );
    assert_eq!(starts(&format!("{series}20270324")).len(), 2);
    assert_eq!(starts(&format!("{series}99991231T235959Z")).len(), 15);
}

#[test]
fn exceptions_skip_add_and_move_occurrences() {
    let moved = "END:VEVENT BEGIN:VEVENT UID:a SEQUENCE:3 RECURRENCE-ID:20270329T070000Z DTSTART:20270330T100000Z";
    let series = "SEQUENCE:0 DTSTART;TZID=Europe/Berlin:20270301T090000 RRULE:FREQ=WEEKLY EXDATE;VALUE=DATE:20270405 RDATE:20270324T150000Z";
    assert_eq!(
        starts(&format!("{series} {moved}")),
        ["03-22T08:00", "03-24T15:00", "03-30T10:00"]
    );
    // Exchange names a whole day by its midnight in the organiser's zone.
    let series = "DTSTART;VALUE=DATE:20270323 RRULE:FREQ=WEEKLY;COUNT=2";
    let moved = "END:VEVENT BEGIN:VEVENT UID:a RECURRENCE-ID;TZID=Pacific~Standard~Time:20270323T000000 DTSTART;VALUE=DATE:20270325";
    assert_eq!(
        starts(&format!("{series} {moved}")),
        ["03-24T23:00", "03-29T22:00"]
    );
}

#[test]
fn a_whole_day_is_the_owners_however_long() {
    let (occurrences, _) = found(
        "BEGIN:VEVENT DTSTART;VALUE=DATE:19900328 RRULE:FREQ=YEARLY END:VEVENT BEGIN:VEVENT DTSTART;VALUE=DATE:20270320 DTEND;VALUE=DATE:20270330 END:VEVENT",
    );
    assert_eq!(
        occurrences,
        ["03-19T23:00 03-29T22:00", "03-27T23:00 03-28T22:00"]
    );
}

#[test]
fn a_documents_own_zone_holds_and_a_bad_event_is_named() {
    let zone = "BEGIN:VTIMEZONE TZID:Customized~Time~Zone \
        BEGIN:STANDARD DTSTART:16010101T020000 TZOFFSETFROM:-0400 TZOFFSETTO:-0500 RRULE:FREQ=YEARLY;BYDAY=1SU;BYMONTH=11 END:STANDARD \
        BEGIN:DAYLIGHT DTSTART:16010101T020000 TZOFFSETFROM:-0500 TZOFFSETTO:-0400 RRULE:FREQ=YEARLY;BYDAY=1SU;BYMONTH=4 END:DAYLIGHT END:VTIMEZONE";
    let (occurrences, problems) = found(&format!(
        "{zone} BEGIN:VEVENT SUMMARY:Broken DTSTART:soon END:VEVENT \
         BEGIN:VEVENT SUMMARY:Endless DTSTART:20270101T000000Z RRULE:FREQ=SECONDLY END:VEVENT \
         BEGIN:VEVENT DTSTART;TZID=Customized~Time~Zone:20270329T090000 DURATION:PT1H RRULE:FREQ=WEEKLY END:VEVENT"
    ));
    assert_eq!(
        occurrences,
        ["03-29T14:00 03-29T15:00", "04-05T13:00 04-05T14:00"]
    );
    assert!(
        problems[0].contains("Broken") && problems[1].contains("Endless"),
        "{problems:?}"
    );
}

#[test]
fn an_event_that_the_parser_passes_over_is_counted() {
    let (occurrences, problems) = found("BEGIN:VEVENT~ DTSTART:20270329T090000Z END:VEVENT~");
    assert_eq!((occurrences.len(), problems.len()), (0, 1));
}
