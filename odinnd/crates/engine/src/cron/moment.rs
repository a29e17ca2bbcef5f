//! One point in the future, as people and models write it and read it. What has two readings is
//! refused, since a reminder at the wrong time is worse than a second try.

use jiff::{
    Span, Timestamp, ZonedDateTime,
    civil::{self, Date, DateTime},
    tz::{AmbiguousOffset, TimeZone},
};
use odinn_core::{
    clock::Time,
    error::{Error, Result},
};

const MAX_BYTES: usize = 100;
const MAX_YEARS: i64 = 10;
const YEAR_MILLISECONDS: i64 = 366 * 86_400_000;

const TWO_READINGS: &str = "can be read in two ways";

/// For the field `in`, such as `90s`, `1h 30m` or `2 days`.
pub fn after(length: &str, now: Time, zone: &TimeZone) -> Result<Time> {
    let moment = within_bounds(length).and_then(|length| {
        let end = now.in_zone(zone).checked_add(span(length)?);
        to_come(
            end.map_or(Time::NEVER, |end| end.timestamp().into()),
            now,
            zone,
        )
    });
    moment.map_err(|reason| {
        Error::invalid_field("in", reason).hint("Write a length such as 90s, 20m, 1h30m or 3d.")
    })
}

/// For the field `at`, such as `2027-03-01 09:00` or `tomorrow 9am`.
pub fn at(text: &str, now: Time, zone: &TimeZone) -> Result<Time> {
    let moment = within_bounds(text).and_then(|text| {
        let moment = match text.parse::<Timestamp>() {
            Ok(exact) => exact,
            Err(_) => only_reading(local(text, &now.in_zone(zone))?, zone)?,
        };
        to_come(moment.into(), now, zone)
    });
    moment.map_err(|reason| {
        Error::invalid_field("at", reason)
            .hint("Write a time to come, such as `2027-03-01 09:00`, `tomorrow 9am` or `17:30`.")
    })
}

/// Such as `Monday, 1 March 2027, at 09:00 (Europe/Berlin)`.
pub fn in_words(time: Time, zone: &TimeZone) -> String {
    let local = time.in_zone(zone);
    let clock = if local.second() == 0 { "%H:%M" } else { "%T" };
    format!(
        "{}, at {} ({})",
        local.strftime("%A, %-d %B %Y"),
        local.strftime(clock),
        zone.iana_name().unwrap_or("local time")
    )
}

/// Such as `in 20 minutes`.
pub fn from_now(time: Time, now: Time) -> String {
    let seconds = (time.0 - now.0 + 500).max(0) / 1000;
    let (unit, length) = [("days", 86_400), ("hours", 3600), ("minutes", 60)]
        .into_iter()
        .find(|(_, length)| seconds >= 2 * length)
        .unwrap_or(("seconds", 1));
    match (seconds + length / 2) / length {
        0 | 1 => "now".into(),
        count => format!("in {count} {unit}"),
    }
}

fn within_bounds(text: &str) -> Result<&str, String> {
    match text.trim() {
        text if text.len() > MAX_BYTES => Err(format!("it is over {MAX_BYTES} bytes")),
        text => Ok(text),
    }
}

fn to_come(moment: Time, now: Time, zone: &TimeZone) -> Result<Time, String> {
    if moment <= now {
        return Err(format!(
            "{}, is in the past; it is now {}",
            in_words(moment, zone),
            in_words(now, zone)
        ));
    }
    if moment.0 - now.0 > MAX_YEARS * YEAR_MILLISECONDS {
        return Err(format!("it is more than {MAX_YEARS} years away"));
    }
    Ok(moment)
}

fn span(length: &str) -> Result<Span, String> {
    let is_number = |text: &str| text.trim().parse::<f64>().is_ok();
    if is_number(length) {
        return Err(format!("{length} has no unit, and so {TWO_READINGS}"));
    }
    if length.strip_suffix('M').is_some_and(is_number) {
        return Err(format!(
            "{length} {TWO_READINGS}; write m for minutes or mo for months"
        ));
    }
    let lower = length.to_lowercase();
    let words = lower.split_whitespace().filter_map(|word| match word {
        "in" | "and" => None,
        "a" | "an" => Some("1"),
        word => Some(word),
    });
    let spelt_out = Vec::from_iter(words).join(" ");
    spelt_out
        .parse()
        .map_err(|_| format!("`{length}` is no length of time"))
}

/// A day and a time of day, in either order. A time alone is the next such time.
fn local(text: &str, now: &ZonedDateTime) -> Result<DateTime, String> {
    let lower = text
        .to_lowercase()
        .replace(',', " ")
        .replace(" am", "am")
        .replace(" pm", "pm");
    let mut times = Vec::new();
    let mut days = Vec::new();
    for word in lower.split_whitespace().flat_map(date_and_time) {
        match time_of_day(word) {
            Some(time) => times.push(time),
            None if ["at", "on"].contains(&word) => {}
            None => days.push(word),
        }
    }
    let unreadable = || format!("`{text}` is no day and time that Odinn can read");
    let is_hour = |word: &&str| word.parse::<u8>().is_ok_and(|hour| hour <= 12);
    let (time, day) = match (&times[..], &days[..]) {
        (_, days) if days.iter().any(|day| day.matches(['/', '.']).count() == 2) => {
            return Err(format!("the day and month of `{text}` {TWO_READINGS}"));
        }
        (_, ["next" | "this", _]) => return Err(format!("`{text}` {TWO_READINGS}; give the date")),
        (_, days) if days.contains(&"midnight") => {
            return Err(format!(
                "midnight {TWO_READINGS}; write 00:00 on the day that starts then"
            ));
        }
        ([], [hour] | [_, hour]) if is_hour(hour) => {
            return Err(format!(
                "the hour {hour} {TWO_READINGS}; add am or pm, or the minutes"
            ));
        }
        ([], [day]) if date(day, now.date()).is_some() => {
            return Err(format!("`{text}` has no time of day"));
        }
        ([time], []) if *time > now.time() => (*time, "today"),
        ([time], []) => (*time, "tomorrow"),
        ([time], [day]) => (*time, *day),
        _ => return Err(unreadable()),
    };
    if names_weekday_of(day, now.date()) && time > now.time() {
        return Err(format!(
            "it is {day} now, so that {TWO_READINGS}; write today, or the date"
        ));
    }
    Ok(date(day, now.date())
        .ok_or_else(unreadable)?
        .to_datetime(time))
}

/// ISO 8601 joins the two with a `T`.
fn date_and_time(word: &str) -> impl Iterator<Item = &str> {
    let is_date = word.starts_with(|first: char| first.is_ascii_digit());
    word.splitn(if is_date { 2 } else { 1 }, 't')
}

fn time_of_day(word: &str) -> Option<civil::Time> {
    let word = if word == "noon" { "12:00" } else { word };
    let forms = ["%H:%M", "%H:%M:%S%.f", "%I%p", "%I:%M%p"];
    forms
        .into_iter()
        .find_map(|form| civil::Time::strptime(form, word).ok())
}

fn date(word: &str, today: Date) -> Option<Date> {
    let coming = std::iter::successors(today.tomorrow().ok(), |day| day.tomorrow().ok());
    match word {
        "today" => Some(today),
        "tomorrow" => today.tomorrow().ok(),
        "yesterday" => today.yesterday().ok(),
        word => coming
            .take(7)
            .find(|&day| names_weekday_of(word, day))
            .or_else(|| Date::strptime("%Y-%m-%d", word).ok()),
    }
}

fn names_weekday_of(word: &str, day: Date) -> bool {
    word.len() >= 3
        && day
            .strftime("%A")
            .to_string()
            .to_lowercase()
            .starts_with(word)
}

fn only_reading(local: DateTime, zone: &TimeZone) -> Result<Timestamp, String> {
    let readings = zone.to_ambiguous_timestamp(local);
    let shown = local.strftime("%F %H:%M");
    match readings.offset() {
        AmbiguousOffset::Gap { .. } => Err(format!("the clocks skip {shown}, for daylight saving")),
        AmbiguousOffset::Fold { before, after } => Err(format!(
            "the clocks go back then, so {shown} {TWO_READINGS}; write {shown}{before} or {shown}{after}"
        )),
        AmbiguousOffset::Unambiguous { .. } => {
            readings.unambiguous().map_err(|error| error.to_string())
        }
    }
}

#[cfg(test)]
mod tests {
    use odinn_core::testing::{seeded, time};
    use proptest::prelude::*;

    use super::*;

    /// A Friday, at 15:00 there. The clocks go forward two days later.
    fn berlin() -> (Time, TimeZone) {
        (
            time("2027-03-26T14:00"),
            TimeZone::get("Europe/Berlin").unwrap(),
        )
    }

    #[test]
    fn a_length_is_counted_from_now_and_a_day_keeps_the_hour() {
        let (now, zone) = berlin();
        for (length, expected) in [
            ("90s", "2027-03-26T14:01:30"),
            (" 20m ", "2027-03-26T14:20"),
            ("in 20 Minutes", "2027-03-26T14:20"),
            ("1h30m", "2027-03-26T15:30"),
            ("1.5h", "2027-03-26T15:30"),
            ("an hour and 5 min", "2027-03-26T15:05"),
            ("PT20M", "2027-03-26T14:20"),
            ("48h", "2027-03-28T14:00"),
            ("2d", "2027-03-28T13:00"),
        ] {
            assert_eq!(
                after(length, now, &zone).unwrap(),
                time(expected),
                "{length}"
            );
        }
    }

    #[test]
    fn a_time_is_read_in_the_zone() {
        let (now, zone) = berlin();
        for (text, expected) in [
            ("2027-04-01 09:00", "2027-04-01T07:00"),
            ("2027-04-01T09:00:30", "2027-04-01T07:00:30"),
            ("2027-04-01T09:00:00.000", "2027-04-01T07:00"),
            ("2027-04-01T09:00:00Z", "2027-04-01T09:00"),
            ("2027-10-31 02:30+01", "2027-10-31T01:30"),
            ("17:30", "2027-03-26T16:30"),
            ("9:00", "2027-03-27T08:00"),
            ("Tomorrow at 9 AM", "2027-03-27T08:00"),
            ("12am tomorrow", "2027-03-26T23:00"),
            ("today, 4:15pm", "2027-03-26T15:15"),
            ("Monday noon", "2027-03-29T10:00"),
            ("fri 8:00", "2027-04-02T06:00"),
        ] {
            assert_eq!(at(text, now, &zone).unwrap(), time(expected), "{text}");
        }
    }

    #[test]
    fn a_refusal_gives_the_reason() {
        let (now, zone) = berlin();
        for (text, reason) in [
            (
                "2027-03-01 09:00",
                "Monday, 1 March 2027, at 09:00 (Europe/Berlin), is in the past",
            ),
            ("today 14:59", "in the past"),
            ("03/04/2027 09:00", TWO_READINGS),
            ("tomorrow 9", TWO_READINGS),
            ("next friday 9am", TWO_READINGS),
            ("friday 17:00", TWO_READINGS),
            ("midnight", TWO_READINGS),
            (
                "2027-10-31 02:30",
                "write 2027-10-31 02:30+02 or 2027-10-31 02:30+01",
            ),
            ("2027-03-28 02:30", "the clocks skip"),
            ("2027-04-01", "no time of day"),
            ("2027-04-31 09:00", "no day and time"),
            ("2127-04-01 09:00", "10 years"),
        ] {
            let error = at(text, now, &zone).unwrap_err().to_string();
            assert!(error.contains(reason), "{text}: {error}");
        }
        for (length, reason) in [
            ("20", "no unit"),
            ("1M", TWO_READINGS),
            ("0s", "in the past"),
            ("5m ago", "in the past"),
            ("1:30", "no length"),
            ("9000 years", "10 years"),
        ] {
            let error = after(length, now, &zone).unwrap_err().to_string();
            assert!(error.contains(reason), "{length}: {error}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_local_time_reads_back_unless_it_comes_twice(minutes in 1..2_000_000_i64) {
            let (now, zone) = berlin();
            let moment = Time(now.0 + minutes * 60_000);
            match at(&moment.in_zone(&zone).strftime("%F %H:%M").to_string(), now, &zone) {
                Ok(read) => prop_assert_eq!(read, moment),
                Err(error) => prop_assert!(error.to_string().contains("the clocks go back")),
            }
        }

        #[test]
        fn any_text_is_a_time_to_come_or_refused(text in "([0-9]{1,4}|[-:/.,é T]|am|fri|today|h|m|d){0,9}") {
            let (now, zone) = berlin();
            for read in [at(&text, now, &zone), after(&text, now, &zone)] {
                prop_assert!(read.map_or_else(|error| error.field.is_some(), |moment| moment > now));
            }
        }
    }
}
