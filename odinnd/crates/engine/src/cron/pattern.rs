//! A crontab line's five fields, read in a time zone.

use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule},
};
use jiff::{Timestamp, tz::TimeZone};
use odinn_core::{
    clock::{self, Time},
    error::{Error, Result},
};
use odinn_proto::replies::Upcoming;

const FIELDS: [&str; 5] = ["minute", "hour", "day", "month", "weekday"];
const MAX_BYTES: usize = 1024;

/// Missed times are counted no further than this.
const MAX_MISSED: usize = 100_000;

pub struct Pattern {
    cron: Cron,
    zone: TimeZone,
}

/// What to do about a schedule whose time has come.
#[derive(Debug, PartialEq)]
pub struct Due {
    /// The latest time that has passed. It stands for all of them.
    pub at: Time,
    /// How many came before it.
    pub missed: usize,
    pub next: Time,
}

impl Pattern {
    pub fn new(schedule: &str, timezone: &str) -> Result<Self> {
        let cron = parse(schedule).map_err(|reason| {
            Error::invalid_field("schedule", reason)
                .hint("Write it as in a crontab, such as `0 9 * * mon-fri` or `@daily`.")
        })?;
        Ok(Self {
            cron,
            zone: clock::zone(timezone)?,
        })
    }

    pub fn next_after(&self, time: Time) -> Result<Time> {
        let next = self.cron.find_next_occurrence(&self.zoned(time), false);
        next.map(|next| next.timestamp().into()).map_err(|_| {
            Error::invalid_field("schedule", "that date never comes")
                .hint("Check the day against the month.")
        })
    }

    pub fn upcoming(&self, first: Time) -> Upcoming {
        let times = std::iter::successors(Some(first), |&time| self.next_after(time).ok());
        let description = self.cron.describe().replace(
            "Monday, Tuesday, Wednesday, Thursday, and Friday",
            "weekdays",
        );
        Upcoming {
            description,
            upcoming: times.take(3).collect(),
        }
    }

    /// `first` is the earliest time that has not been dealt with, and is not after `now`.
    pub fn due(&self, first: Time, now: Time) -> Result<Due> {
        let mut at = first;
        let mut missed = 0;
        let mut next = self.next_after(first)?;
        while next <= now && missed < MAX_MISSED {
            at = next;
            missed += 1;
            next = self.next_after(next)?;
        }
        if next <= now {
            at = self
                .cron
                .find_previous_occurrence(&self.zoned(now), true)
                .map_or(at, |last| last.timestamp().into());
            next = self.next_after(now)?;
        }
        Ok(Due { at, missed, next })
    }

    fn zoned(&self, time: Time) -> jiff::ZonedDateTime {
        Timestamp::from_second(time.0.div_euclid(1000))
            .unwrap_or_default()
            .to_zoned_datetime(self.zone.clone())
    }
}

fn parse(schedule: &str) -> Result<Cron, String> {
    if schedule.len() > MAX_BYTES {
        return Err(format!("it is over {MAX_BYTES} bytes"));
    }
    let schedule = schedule.trim().to_lowercase();
    let spelt_out = match &*schedule {
        "@hourly" => "0 * * * *",
        "@daily" | "@midnight" => "0 0 * * *",
        "@weekly" => "0 0 * * 0",
        "@monthly" => "0 0 1 * *",
        "@yearly" | "@annually" => "0 0 1 1 *",
        fields => fields,
    };
    let fields: Vec<&str> = spelt_out.split_whitespace().collect();
    let fields = <[&str; 5]>::try_from(fields)
        .map_err(|_| format!("expected five fields: {}", FIELDS.join(", ")))?;
    read(fields).ok_or_else(|| {
        let alone = |index| {
            read(std::array::from_fn(|other| {
                if other == index { fields[index] } else { "*" }
            }))
        };
        let index = (0..5).find(|&index| alone(index).is_none()).unwrap_or(0);
        format!("`{}` is not a valid {} field", fields[index], FIELDS[index])
    })
}

fn read(fields: [&str; 5]) -> Option<Cron> {
    let [_, hour, day, _, weekday] = fields;
    // croner also takes Quartz's `L`, `W`, `#` and `?`, which no crontab does.
    let is_vixie = |part: &str| {
        part == "*"
            || !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit())
            || part.len() >= 3 && part.bytes().all(|byte| byte.is_ascii_lowercase())
    };
    if !fields
        .iter()
        .flat_map(|field| field.split([',', '-', '/']))
        .all(is_vixie)
    {
        return None;
    }
    let parser = CronParser::builder()
        .sloppy_ranges(true)
        // For Vixie cron, a field that starts with `*` is not restricted, even with a step.
        .dom_and_dow(day.starts_with('*') || weekday.starts_with('*'))
        .fixed_time_rule(if hour.starts_with('*') {
            FixedTimeRule::NoWildcard
        } else {
            FixedTimeRule::All
        });
    parser.build().parse(&fields.join(" ")).ok()
}

#[cfg(test)]
mod tests {
    use odinn_core::testing::{seeded, time};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn next_times() {
        for (schedule, zone, from, expected) in [
            (
                "30 1 * * *",
                "America/New_York",
                "2026-11-01T00:00",
                "2026-11-01T05:30 2026-11-02T06:30",
            ),
            (
                "30 2 * * *",
                "America/New_York",
                "2027-03-14T00:00",
                "2027-03-14T07:00 2027-03-15T06:30",
            ),
            (
                "0,30 2 * * *",
                "America/New_York",
                "2027-03-14T00:00",
                "2027-03-14T07:00 2027-03-15T06:00",
            ),
            (
                "30 1,13 * * *",
                "America/New_York",
                "2026-11-01T00:00",
                "2026-11-01T05:30 2026-11-01T18:30",
            ),
            (
                "30 * * * *",
                "America/New_York",
                "2026-11-01T05:00",
                "2026-11-01T05:30 2026-11-01T06:30 2026-11-01T07:30",
            ),
            (
                "30 * * * *",
                "America/New_York",
                "2027-03-14T06:00",
                "2027-03-14T06:30 2027-03-14T07:30",
            ),
            (
                "0 9 * * 1-5",
                "Europe/Berlin",
                "2026-10-23T07:00",
                "2026-10-26T08:00",
            ),
            (
                "0 9 * * 1-5",
                "UTC",
                "2027-01-07T10:00",
                "2027-01-08T09:00 2027-01-11T09:00",
            ),
            ("0 0 * * 0", "UTC", "2027-01-07T10:00", "2027-01-10T00:00"),
            ("0 0 * * 7", "UTC", "2027-01-07T10:00", "2027-01-10T00:00"),
            (
                " 00\t09 * Jan,JUL Fri-Sun ",
                "UTC",
                "2027-01-09T10:00",
                "2027-01-10T09:00 2027-01-15T09:00",
            ),
            (
                "50/5 0 1 1 *",
                "UTC",
                "2027-01-01T00:00",
                "2027-01-01T00:50 2027-01-01T00:55 2028-01-01T00:50",
            ),
            (
                "0 0 13 * 5",
                "UTC",
                "2027-01-09T00:00",
                "2027-01-13T00:00 2027-01-15T00:00",
            ),
            ("0 0 */2 * 5", "UTC", "2027-01-02T00:00", "2027-01-15T00:00"),
            ("0 0 29 2 *", "UTC", "2026-03-01T00:00", "2028-02-29T00:00"),
            (
                "@Weekly",
                "Asia/Kolkata",
                "2027-01-07T10:00",
                "2027-01-09T18:30",
            ),
        ] {
            let pattern = Pattern::new(schedule, zone).unwrap();
            let mut at = time(from);
            for expected in expected.split(' ') {
                at = pattern.next_after(at).unwrap();
                assert_eq!(at.to_string(), time(expected).to_string(), "{schedule}");
            }
        }
    }

    #[test]
    fn a_refusal_names_the_field() {
        for (schedule, cause) in [
            ("* * * * * *", "five fields"),
            ("@reboot", "five fields"),
            ("60 * * * *", "minute"),
            ("*/0 * * * *", "minute"),
            ("1,,2 * * * *", "minute"),
            ("* 9-3 * * *", "hour"),
            ("* * L * *", "day"),
            ("* * * 13 *", "month"),
            ("* * * * 5#2", "weekday"),
            ("0 0 30 2 *", "never"),
        ] {
            let next = Pattern::new(schedule, "UTC")
                .and_then(|pattern| pattern.next_after(time("2027-01-01T00:00")));
            assert!(next.unwrap_err().to_string().contains(cause), "{schedule}");
        }
    }

    #[test]
    fn years_of_missed_minutes_still_end_at_the_latest() {
        let due = Pattern::new("* * * * *", "UTC")
            .unwrap()
            .due(time("2020-01-01T00:00"), time("2027-01-01T00:00:30"));
        assert_eq!(
            due.unwrap(),
            Due {
                at: time("2027-01-01T00:00"),
                missed: MAX_MISSED,
                next: time("2027-01-01T00:01")
            }
        );
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn agrees_with_trying_every_minute(step in 1..40_i64, hour in 0..24_i64, weekday in 0..8_i64, from in 0..2_000_000_000_000_i64) {
            let pattern = Pattern::new(&format!("*/{step} {hour}-23 * * {weekday}"), "UTC").unwrap();
            // The epoch was a Thursday.
            let fits = |minute: &i64| minute % 60 % step == 0 && minute / 60 % 24 >= hour && (minute / 1440 + 4) % 7 == weekday % 7;
            prop_assert_eq!(pattern.next_after(Time(from)).unwrap().0, (from / 60_000 + 1..).find(fits).unwrap() * 60_000);
        }

        #[test]
        fn any_text_is_read_or_refused(schedule in "([0-9*/,é-]{1,4}|mon|dec| ){0,12}") {
            let next = Pattern::new(&schedule, "Europe/Berlin").and_then(|pattern| pattern.next_after(Time(0)));
            prop_assert!(next.map_or_else(|error| error.field.is_some(), |next| next > Time(0)));
        }
    }
}
