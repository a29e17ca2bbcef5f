//! The events of iCalendar documents within a window, with recurrences spelt out.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    time::{Duration, Instant},
};

use calcard::{
    Entry, Parser,
    icalendar::{
        ICalendar, ICalendarComponent, ICalendarComponentType, ICalendarPeriod,
        ICalendarProperty as Property, ICalendarStatus, ICalendarValue,
    },
};
use jiff::{civil::DateTime, tz::TimeZone};
use odinn_core::{clock::Time, digest, text};

use super::{
    Details, Event, rule,
    zones::{Local, Zones, value},
};
use crate::outside::{
    accounts::{Id, Listing},
    remote::{MAX_BODY_BYTES, clean},
};

const MAX_PROBLEMS: usize = 20;
const SNIPPET_CHARS: usize = 200;
const PATIENCE: Duration = Duration::from_secs(10);
const DAY: i64 = 86_400_000;

/// By a series' id, the starts of those of its occurrences that an exception replaces.
type Replaced<'a> = HashMap<&'a str, Vec<Local>>;

struct Occurrence<'a> {
    event: &'a ICalendarComponent,
    times: Range<Time>,
    all_day: bool,
}

/// An event's first start, and how long each of its occurrences lasts.
struct Series<'a> {
    event: &'a ICalendarComponent,
    first: Local,
    milliseconds: i64,
}

struct Expansion<'a> {
    window: &'a Range<Time>,
    owners: &'a TimeZone,
    found: Vec<Occurrence<'a>>,
    problems: Vec<String>,
    /// Of those found, so many are wanted.
    most: usize,
    deadline: Instant,
}

/// The first `limit`. `owners` is the zone of dates, and of times that have none.
pub fn within(
    texts: &[String],
    window: &Range<Time>,
    owners: &TimeZone,
    limit: usize,
) -> Listing<Details> {
    let mut problems = Vec::new();
    let documents = Vec::from_iter(texts.iter().flat_map(|text| parse(text, &mut problems)));
    let mut expansion = Expansion {
        window,
        owners,
        found: Vec::new(),
        problems,
        most: limit.saturating_add(1),
        deadline: Instant::now() + PATIENCE,
    };
    if documents
        .iter()
        .try_for_each(|document| expansion.add(document))
        .is_none()
    {
        expansion.problems.insert(
            0,
            "the recurrences take too long to spell out, so some events are left out".into(),
        );
    }
    expansion.keep_first();
    let Expansion {
        found,
        mut problems,
        ..
    } = expansion;
    if problems.len() > MAX_PROBLEMS {
        let more = problems.split_off(MAX_PROBLEMS).len();
        problems.push(format!("{more} more events cannot be read"));
    }
    Listing {
        has_more: found.len() > limit,
        items: found.iter().take(limit).map(Occurrence::details).collect(),
        problems,
    }
}

/// An occurrence's id starts with its time.
pub fn start_in(id: &Id) -> Option<Time> {
    let seconds = id.0.split_once('_')?.0.parse().ok()?;
    jiff::Timestamp::from_second(seconds).ok().map(Time::from)
}

/// A file may hold several.
fn parse(text: &str, problems: &mut Vec<String>) -> Vec<ICalendar> {
    let mut parser = Parser::new(text.trim_start());
    let mut documents = Vec::new();
    loop {
        match parser.entry() {
            Entry::ICalendar(document) => documents.push(document),
            Entry::Eof => break,
            _ => {}
        }
    }
    // The parser passes over what it does not understand, without a word.
    let parts = documents.iter().flat_map(|document| &document.components);
    let events = parts.filter(|part| part.component_type == ICalendarComponentType::VEvent);
    let starts = text.split(['\r', '\n']);
    let starts = starts.filter(|line| line.trim_end() == "BEGIN:VEVENT");
    match starts.count().saturating_sub(events.count()) {
        _ if documents.is_empty() => problems.push("an item is no iCalendar".into()),
        0 => {}
        lost => problems.push(format!(
            "events that cannot be read, as their lines do not end as iCalendar's do: {lost}"
        )),
    }
    documents
}

impl<'a> Expansion<'a> {
    /// `None` once the time is up.
    fn add(&mut self, document: &'a ICalendar) -> Option<()> {
        let mut zones = Zones::of(document, self.owners);
        let events = || {
            document
                .components
                .iter()
                .filter(|part| part.component_type == ICalendarComponentType::VEvent)
        };
        // An exception is an event by itself, and takes the place of one occurrence of its series.
        let mut replaced = Replaced::new();
        for event in events() {
            let start = zones.of_property(event, &Property::RecurrenceId, None);
            if let Some((uid, start)) = event.uid().zip(start) {
                replaced.entry(uid).or_default().push(start);
            }
        }
        for event in events() {
            (Instant::now() < self.deadline).then_some(())?;
            match Series::of(event, &mut zones)
                .and_then(|series| series.occurrences(&mut zones, self.window, &replaced))
            {
                Some(occurrences) => self.found.extend(occurrences),
                None => {
                    let name = text_in(event, &Property::Summary, 200).or(text_in(
                        event,
                        &Property::Uid,
                        200,
                    ));
                    self.problems.push(format!(
                        "the event “{}” has a start or a recurrence that cannot be read",
                        name.unwrap_or_default()
                    ));
                }
            }
            if self.found.len() / 100 > self.most {
                self.keep_first();
            }
        }
        self.problems.extend(zones.unknown().map(|name| {
            format!(
                "the zone “{}” is unknown, so its times are taken as local",
                clean(name, 200)
            )
        }));
        Some(())
    }

    fn keep_first(&mut self) {
        self.found
            .sort_by_key(|occurrence| (occurrence.times.start, occurrence.times.end));
        self.found.truncate(self.most);
    }
}

impl<'a> Series<'a> {
    fn of(event: &'a ICalendarComponent, zones: &mut Zones<'a>) -> Option<Self> {
        let first = zones
            .of_property(event, &Property::Dtstart, None)
            .or_else(|| zones.of_property(event, &Property::RecurrenceId, None))?;
        let milliseconds = match (
            zones.of_property(event, &Property::Dtend, Some(&first.zone)),
            value(event, &Property::Duration),
        ) {
            (Some(end), _) => end.time()?.0 - first.time()?.0,
            (None, Some(ICalendarValue::Duration(duration))) => {
                duration.as_seconds().saturating_mul(1000)
            }
            (None, _) => 0,
        };
        Some(Self {
            event,
            milliseconds: milliseconds.clamp(if first.is_date { DAY } else { 0 }, 36_500 * DAY),
            first,
        })
    }

    fn occurrences(
        &self,
        zones: &mut Zones<'a>,
        window: &Range<Time>,
        replaced: &Replaced<'a>,
    ) -> Option<Vec<Occurrence<'a>>> {
        let mut starts = vec![self.first.time()?];
        if !self.event.has_property(&Property::RecurrenceId) {
            starts.extend(
                self.by_rule(zones, window)?
                    .into_iter()
                    .filter_map(|clock| self.first.time_of(clock)),
            );
            starts.extend(
                self.listed(zones, &Property::Rdate)
                    .iter()
                    .filter_map(|extra| self.on(extra)),
            );
            let excluded = self.listed(zones, &Property::Exdate);
            let moved = self.event.uid().and_then(|uid| replaced.get(uid));
            let skipped = excluded.iter().chain(moved.into_iter().flatten());
            let skipped: HashSet<Time> = skipped.filter_map(|start| self.on(start)).collect();
            starts.retain(|start| !skipped.contains(start));
            starts.sort_unstable();
            starts.dedup();
        }
        let occurrence = |start| {
            Some(Occurrence {
                event: self.event,
                times: start..self.end_after(start)?,
                all_day: self.first.is_date,
            })
        };
        let overlaps = |Occurrence { times, .. }: &Occurrence<'_>| {
            times.start < window.end && (times.end > window.start || times.start >= window.start)
        };
        Some(
            starts
                .into_iter()
                .filter_map(occurrence)
                .filter(overlaps)
                .collect(),
        )
    }

    fn by_rule(&self, zones: &mut Zones<'a>, window: &Range<Time>) -> Option<Vec<DateTime>> {
        let Some(entry) = self.event.property(&Property::Rrule) else {
            return Some(Vec::new());
        };
        let ICalendarValue::RecurrenceRule(rule) = entry.values.first()? else {
            return None;
        };
        let mut last = self.first.clock_at(window.end);
        if let Some(until) = &rule.until {
            let until = zones.local(entry, until, Some(&self.first.zone))?;
            // Some write the year 9999 for never, which may be more than a time can hold.
            let end = if until.is_date {
                Some(until.clock.end_of_day())
            } else {
                until.time().map(|time| self.first.clock_at(time))
            };
            last = last.min(end.unwrap_or(last));
        }
        rule::starts(
            rule,
            self.first.clock,
            self.first
                .clock_at(Time(window.start.0 - self.milliseconds - DAY))..last,
        )
    }

    fn listed(&self, zones: &mut Zones<'a>, property: &Property) -> Vec<Local> {
        let entries = self
            .event
            .entries
            .iter()
            .filter(|entry| entry.name == *property);
        let values = entries.flat_map(|entry| entry.values.iter().map(move |value| (entry, value)));
        let read = |(entry, value): (_, &'a ICalendarValue)| match value {
            ICalendarValue::Period(
                ICalendarPeriod::Range { start, .. } | ICalendarPeriod::Duration { start, .. },
            ) => zones.local(entry, start, Some(&self.first.zone)),
            value => zones.local(entry, value.as_partial_date_time()?, Some(&self.first.zone)),
        };
        values.filter_map(read).collect()
    }

    /// Where one of the two is a bare date, the occurrence of that day is meant.
    fn on(&self, named: &Local) -> Option<Time> {
        if named.is_date || self.first.is_date {
            return self
                .first
                .time_of(named.clock.date().to_datetime(self.first.clock.time()));
        }
        named.time()
    }

    /// Whole days go by the clock, since one may have 23 or 25 hours.
    fn end_after(&self, start: Time) -> Option<Time> {
        if !self.first.is_date {
            return Some(Time(start.0 + self.milliseconds));
        }
        self.first.time_of(
            self.first
                .clock_at(Time(start.0 + self.milliseconds + DAY / 2))
                .date()
                .into(),
        )
    }
}

impl Occurrence<'_> {
    fn details(&self) -> Details {
        let event = self.event;
        let subject = text_in(event, &Property::Summary, 4096).unwrap_or_default();
        let body_text = text_in(event, &Property::Description, MAX_BODY_BYTES).unwrap_or_default();
        let addresses = |property| {
            let parties = event
                .entries
                .iter()
                .filter(move |entry| entry.name == property);
            parties
                .filter_map(|party| party.calendar_address())
                .map(|address| clean(address, 320))
        };
        Details {
            event: Event {
                event_id: Id(format!(
                    "{}_{:x}",
                    self.times.start.0 / 1000,
                    digest::short(event.uid().unwrap_or(&subject))
                )),
                subject,
                start: self.times.start,
                end: self.times.end,
                all_day: self.all_day,
                organizer: addresses(Property::Organizer).next(),
                location: text_in(event, &Property::Location, 4096),
                snippet: Some(text::first_chars(&body_text, SNIPPET_CHARS).to_owned())
                    .filter(|snippet| !snippet.is_empty()),
                cancelled: event.status() == Some(&ICalendarStatus::Cancelled),
            },
            attendees: addresses(Property::Attendee).take(256).collect(),
            body_text,
        }
    }
}

fn text_in(event: &ICalendarComponent, property: &Property, max_bytes: usize) -> Option<String> {
    Some(clean(value(event, property)?.as_text()?, max_bytes)).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests;
