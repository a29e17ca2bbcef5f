//! The times of one iCalendar document, in the zones that it names.

use std::collections::HashMap;

use calcard::{
    common::{PartialDateTime, timezone::Tz},
    icalendar::{
        ICalendar, ICalendarComponent, ICalendarComponentType as Type, ICalendarEntry,
        ICalendarProperty as Property, ICalendarValue,
    },
};
use jiff::{civil::DateTime, tz::TimeZone};
use odinn_core::clock::Time;

/// A time as a clock somewhere shows it.
#[derive(Clone)]
pub struct Local {
    pub clock: DateTime,
    pub zone: TimeZone,
    pub is_date: bool,
}

pub struct Zones<'a> {
    document: &'a ICalendar,
    /// For dates, and for times without a zone.
    owners: &'a TimeZone,
    known: HashMap<&'a str, Option<TimeZone>>,
}

impl Local {
    /// A time that the clock skips is taken as later, and one that it repeats as the first.
    pub fn time_of(&self, clock: DateTime) -> Option<Time> {
        self.zone.to_timestamp(clock).ok().map(Time::from)
    }

    pub fn time(&self) -> Option<Time> {
        self.time_of(self.clock)
    }

    pub fn clock_at(&self, time: Time) -> DateTime {
        time.in_zone(&self.zone).datetime()
    }
}

impl<'a> Zones<'a> {
    pub fn of(document: &'a ICalendar, owners: &'a TimeZone) -> Self {
        Self {
            document,
            owners,
            known: HashMap::new(),
        }
    }

    /// The names that stand for no zone. Their times are taken to be the owner's.
    pub fn unknown(&self) -> impl Iterator<Item = &'a str> {
        self.known
            .iter()
            .filter(|(_, zone)| zone.is_none())
            .map(|(name, _)| *name)
    }

    /// `usual` is the zone of one that names none.
    pub fn local(
        &mut self,
        entry: &'a ICalendarEntry,
        written: &PartialDateTime,
        usual: Option<&TimeZone>,
    ) -> Option<Local> {
        let part = |part: Option<u8>| i8::try_from(part.unwrap_or_default()).ok();
        let clock = DateTime::new(
            written.year?.try_into().ok()?,
            part(written.month)?,
            part(written.day)?,
            part(written.hour)?,
            part(written.minute)?,
            part(written.second)?.min(59),
            0,
        )
        .ok()?;
        let is_date = written.hour.is_none();
        let named = match entry.tz_id() {
            _ if is_date => None,
            _ if written.tz_hour.is_some() => {
                TimeZone::posix(&format!("OFF{}", posix_offset(written))).ok()
            }
            Some(name) => self
                .known
                .entry(name)
                .or_insert_with(|| resolve(self.document, name))
                .clone(),
            None => None,
        };
        Some(Local {
            clock,
            zone: named.unwrap_or_else(|| usual.unwrap_or(self.owners).clone()),
            is_date,
        })
    }

    pub fn of_property(
        &mut self,
        event: &'a ICalendarComponent,
        property: &Property,
        usual: Option<&TimeZone>,
    ) -> Option<Local> {
        let entry = event.property(property)?;
        self.local(entry, entry.values.first()?.as_partial_date_time()?, usual)
    }
}

/// By its IANA name, by one of Windows', or else by the document's own rules for it.
fn resolve(document: &ICalendar, name: &str) -> Option<TimeZone> {
    let translated = || TimeZone::get(&name.parse::<Tz>().ok()?.name()?).ok();
    let is_definition = |zone: &&ICalendarComponent| {
        value(zone, &Property::Tzid).and_then(ICalendarValue::as_text) == Some(name)
    };
    let defined = || from_rules(document, document.timezones().find(is_definition)?);
    // A name such as "(UTC+01:00) Amsterdam" may translate to its offset alone.
    let has_history = |zone: &TimeZone| {
        zone.iana_name()
            .is_some_and(|name| !name.starts_with("Etc/"))
    };
    TimeZone::get(name)
        .ok()
        .or_else(|| translated().filter(has_history))
        .or_else(defined)
        .or_else(translated)
}

fn from_rules(document: &ICalendar, definition: &ICalendarComponent) -> Option<TimeZone> {
    let latest = |kind: Type| {
        let parts = definition
            .component_ids
            .iter()
            .filter_map(|id| document.component_by_id(*id));
        parts
            .filter(|part| part.component_type == kind)
            .max_by_key(|part| date(part, &Property::Dtstart))
    };
    let offset = |part| date(part, &Property::Tzoffsetto).map(posix_offset);
    let change = |part| {
        let ICalendarValue::RecurrenceRule(rule) = value(part, &Property::Rrule)? else {
            return None;
        };
        let (day, at) = (
            rule.byday.first().filter(|_| rule.until.is_none())?,
            date(part, &Property::Dtstart)?,
        );
        let week = day.ordwk.filter(|week| *week > 0).unwrap_or(5);
        Some(format!(
            "M{}.{week}.{}/{}:{:02}",
            rule.bymonth.first()?.month(),
            day.weekday as u8,
            at.hour?,
            at.minute?
        ))
    };
    let standard = latest(Type::Standard)?;
    let summer = latest(Type::Daylight).and_then(|daylight| {
        Some(format!(
            "DST{},{},{}",
            offset(daylight)?,
            change(daylight)?,
            change(standard)?
        ))
    });
    TimeZone::posix(&format!(
        "STD{}{}",
        offset(standard)?,
        summer.unwrap_or_default()
    ))
    .ok()
}

/// POSIX counts westwards.
fn posix_offset(written: &PartialDateTime) -> String {
    let sign = if written.tz_minus { "" } else { "-" };
    format!(
        "{sign}{}:{:02}",
        written.tz_hour.unwrap_or_default(),
        written.tz_minute.unwrap_or_default()
    )
}

pub fn value<'a>(
    component: &'a ICalendarComponent,
    property: &Property,
) -> Option<&'a ICalendarValue> {
    component.property(property)?.values.first()
}

fn date<'a>(component: &'a ICalendarComponent, property: &Property) -> Option<&'a PartialDateTime> {
    value(component, property)?.as_partial_date_time()
}
