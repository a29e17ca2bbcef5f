//! The ends of a stretch of time, as people write them.

use jiff::{
    Span, Timestamp, ZonedDateTime,
    civil::{Date, DateTime},
};
use odinn_core::error::{Error, Result};

/// The seconds from `since` to `until`, both included. A bare date is the whole of that local day.
pub fn period(
    since: Option<&str>,
    until: Option<&str>,
    now: &ZonedDateTime,
) -> Result<std::ops::RangeInclusive<i64>> {
    let read = |field, text: Option<&str>, time_of_day: fn(Date) -> DateTime| {
        let unreadable = || {
            Error::invalid_field(
                field,
                "expected a date such as 2026-03-01, a time, or a span such as `2 weeks ago`",
            )
        };
        text.map(|text| {
            moment(text.trim(), now, time_of_day)
                .map(Timestamp::as_second)
                .ok_or_else(unreadable)
        })
        .transpose()
    };
    let first = read("since", since, DateTime::from)?;
    let last = read("until", until, |date| DateTime::from(date).end_of_day())?;
    Ok(first.unwrap_or(i64::MIN)..=last.unwrap_or(i64::MAX))
}

fn moment(text: &str, now: &ZonedDateTime, time_of_day: fn(Date) -> DateTime) -> Option<Timestamp> {
    if let Ok(timestamp) = text.parse() {
        return Some(timestamp);
    }
    let text = text.to_lowercase();
    let local = match text.as_str() {
        "now" => return Some(now.timestamp()),
        "today" => time_of_day(now.date()),
        "yesterday" => time_of_day(now.date().yesterday().ok()?),
        date if !date.contains(':')
            && let Ok(date) = date.parse() =>
        {
            time_of_day(date)
        }
        time if let Ok(time) = time.parse() => time,
        span => {
            let span: Span = span.replace("last ", "1 ").parse().ok()?;
            return Some(now.checked_sub(span.abs()).ok()?.timestamp());
        }
    };
    Some(
        local
            .to_zoned_datetime(now.time_zone().clone())
            .ok()?
            .timestamp(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_read_in_the_owners_zone() {
        let now = "2027-03-10T12:00[Europe/Berlin]".parse().unwrap();
        for (text, first, last) in [
            ("2027-03-01", "2027-02-28T23:00:00Z", "2027-03-01T22:59:59Z"),
            ("Yesterday", "2027-03-08T23:00:00Z", "2027-03-09T22:59:59Z"),
            (
                "2027-03-01 08:30",
                "2027-03-01T07:30:00Z",
                "2027-03-01T07:30:00Z",
            ),
            (
                "2027-03-01T08:30:00Z",
                "2027-03-01T08:30:00Z",
                "2027-03-01T08:30:00Z",
            ),
            (
                "2 weeks ago",
                "2027-02-24T11:00:00Z",
                "2027-02-24T11:00:00Z",
            ),
            ("last week", "2027-03-03T11:00:00Z", "2027-03-03T11:00:00Z"),
        ] {
            let [first, last] =
                [first, last].map(|time| time.parse::<Timestamp>().unwrap().as_second());
            assert_eq!(
                period(Some(text), Some(text), &now).unwrap(),
                first..=last,
                "{text}"
            );
        }
        assert!(period(Some("soon"), None, &now).is_err());
    }
}
