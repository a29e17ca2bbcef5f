//! The hours of each day in which a target is left in peace.

use jiff::{civil, tz::TimeZone};
use odinn_core::clock::Time;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct QuietHours {
    start: civil::Time,
    end: civil::Time,
}

impl QuietHours {
    /// `None` unless `now` is in them.
    pub(super) fn end_after(self, now: Time, zone: &TimeZone) -> Option<Time> {
        let local = now.in_zone(zone);
        let has_started = local.time() >= self.start;
        let has_ended = local.time() >= self.end;
        let last_day = match (self.start < self.end, has_started, has_ended) {
            (true, true, false) | (false, _, false) => local.date(),
            (false, true, true) => local.date().tomorrow().ok()?,
            _ => return None,
        };
        let end = zone.to_ambiguous_timestamp(last_day.to_datetime(self.end));
        let readings = [end.earlier().ok()?, end.later().ok()?].map(Time::from);
        readings.into_iter().find(|&end| end > now)
    }
}

impl TryFrom<String> for QuietHours {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let read = |time: &str| match time.trim() {
            "24:00" => Some(civil::Time::MIN),
            time => civil::Time::strptime("%H:%M", time).ok(),
        };
        let hours = text.split_once(['-', '–']).and_then(|(start, end)| {
            Some(Self {
                start: read(start)?,
                end: read(end)?,
            })
        });
        hours
            .filter(|hours| hours.start != hours.end)
            .ok_or("expected two different times of day, such as 22:00-07:00")
    }
}

impl From<QuietHours> for String {
    fn from(QuietHours { start, end }: QuietHours) -> Self {
        format!("{}-{}", start.strftime("%H:%M"), end.strftime("%H:%M"))
    }
}

#[cfg(test)]
mod tests {
    use odinn_core::testing::time;

    use super::*;

    #[test]
    fn they_end_by_the_local_clock() {
        let zone = TimeZone::get("Europe/Berlin").unwrap();
        for (hours, now, end) in [
            ("22:00-7:00", "2027-01-04T20:59", None),
            ("22:00-7:00", "2027-01-04T21:00", Some("2027-01-05T06:00")),
            ("22:00-7:00", "2027-01-05T05:59", Some("2027-01-05T06:00")),
            ("22:00-7:00", "2027-01-05T06:00", None),
            ("22:00-07:00", "2027-03-27T22:00", Some("2027-03-28T05:00")),
            (
                "12:00 – 13:30",
                "2027-01-04T11:10",
                Some("2027-01-04T12:30"),
            ),
            ("12:00-13:30", "2027-01-04T10:10", None),
            ("12:00-13:30", "2027-01-04T12:30", None),
            ("20:00-24:00", "2027-01-04T20:00", Some("2027-01-04T23:00")),
            ("22:00-02:30", "2027-10-31T01:10", Some("2027-10-31T01:30")),
        ] {
            let quiet = QuietHours::try_from(hours.to_owned()).unwrap();
            assert_eq!(
                quiet.end_after(time(now), &zone),
                end.map(time),
                "{hours} at {now}"
            );
        }
        for hours in ["22-7", "night", "08:00-08:00", "25:00-07:00"] {
            assert!(QuietHours::try_from(hours.to_owned()).is_err(), "{hours}");
        }
    }
}
