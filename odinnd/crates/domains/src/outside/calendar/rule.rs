//! When a recurring event starts.
//!
//! calcard spells a rule out on a clock without a zone. Its own handling of whole events is not
//! used: it knows no window, and misses an exception that has been edited since its series was.

use std::ops::Range;

use calcard::{
    common::{PartialDateTime, timezone::Tz},
    icalendar::{
        ICalendar, ICalendarComponent, ICalendarComponentType, ICalendarFrequency,
        ICalendarProperty, ICalendarRecurrenceRule,
    },
};
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

/// Once a day for 270 years.
const MAX_STARTS: usize = 100_000;
const DAY_SECONDS: i64 = 86_400;

/// At least those `within` a stretch of the event's own clock. `None` if the rule makes no sense, or gives too many.
pub fn starts(
    rule: &ICalendarRecurrenceRule,
    first: DateTime,
    within: Range<DateTime>,
) -> Option<Vec<DateTime>> {
    let [mut first, from, until] = [
        seconds(first)?,
        seconds(within.start)?,
        seconds(within.end)?,
    ];
    let days = match rule.freq {
        ICalendarFrequency::Daily => 1,
        ICalendarFrequency::Weekly => 7,
        _ => 0,
    };
    let period = days * DAY_SECONDS * i64::from(rule.interval.unwrap_or(1));
    if period > 0 && rule.count.is_none() {
        // Whole periods that lie before the stretch change nothing in it.
        first += ((from - first) / period - 1).max(0) * period;
    }
    if first > until {
        return Some(Vec::new());
    }

    let mut event = ICalendarComponent::new(ICalendarComponentType::VEvent);
    event.add_property(
        ICalendarProperty::Dtstart,
        PartialDateTime::from_naive_timestamp(first),
    );
    let bounded = ICalendarRecurrenceRule {
        until: Some(PartialDateTime::from_naive_timestamp(until)),
        ..rule.clone()
    };
    event.add_property(ICalendarProperty::Rrule, bounded);
    let expanded = ICalendar {
        components: vec![event],
    }
    .expand_dates(Tz::Floating, MAX_STARTS);
    (expanded.errors.is_empty() && expanded.events.len() < MAX_STARTS).then_some(())?;
    let starts = expanded
        .events
        .iter()
        .map(|event| event.timestamps().0)
        .filter(|start| *start >= from);
    starts
        .map(|start| {
            Some(
                Timestamp::from_second(start)
                    .ok()?
                    .to_zoned_datetime(TimeZone::UTC)
                    .datetime(),
            )
        })
        .collect()
}

fn seconds(clock: DateTime) -> Option<i64> {
    Some(TimeZone::UTC.to_timestamp(clock).ok()?.as_second())
}
