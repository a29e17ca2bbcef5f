//! Adding an event to a CalDAV calendar. It has no attendees, so nobody is sent an invitation.

use calcard::{
    common::PartialDateTime,
    icalendar::{
        ICalendar, ICalendarComponent, ICalendarComponentType, ICalendarParameter,
        ICalendarProperty as Property, ICalendarValueType,
    },
};
use jiff::{
    Timestamp,
    civil::{Date, DateTime},
    tz::TimeZone,
};
use odinn_core::{
    clock::Time,
    error::{Error, Result},
    json::Text,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Source,
    caldav::{self, Collection},
    holders,
};
use crate::{
    outside::{
        RemoteContext,
        accounts::{FromAccount, Id, Login, config::Calendar},
        remote::clean,
    },
    records::new_id,
};

const HOUR: i64 = 3_600_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct NewEvent {
    /// Needed if there are several.
    account_id: Option<String>,
    /// The first that can be written to by default.
    calendar_id: Option<Id>,
    subject: Text<1000>,
    /// Such as 2027-03-01 09:00 in the owner's zone, or a date for a whole day.
    start: Text<100>,
    /// An hour later by default. For whole days, the last of them.
    end: Option<Text<100>>,
    location: Option<Text<1000>>,
    description: Option<Text<100_000>>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "CreatedEvent")]
pub struct Created {
    status: &'static str,
    calendar_id: Id,
}

enum When {
    /// The first and the last.
    Days(Date, Date),
    Times(Time, Time),
}

/// An event, with its time and its calendar settled.
pub struct Booking<'a> {
    login: Login<'a, Calendar>,
    calendar: Collection,
    when: When,
    event: NewEvent,
}

impl When {
    fn of(NewEvent { start, end, .. }: &NewEvent) -> Option<Self> {
        let day = |text: &str| {
            text.trim()
                .parse::<Date>()
                .ok()
                .filter(|_| !text.contains(':'))
        };
        let time = |text: &str| {
            let local = || {
                TimeZone::system()
                    .to_timestamp(text.trim().parse::<DateTime>().ok()?)
                    .ok()
            };
            text.trim()
                .parse::<Timestamp>()
                .ok()
                .or_else(local)
                .map(Time::from)
        };
        if let Some(first) = day(start) {
            return end
                .as_deref()
                .map_or(Some(first), day)
                .filter(|last| *last >= first)
                .map(|last| Self::Days(first, last));
        }
        let start = time(start)?;
        end.as_deref()
            .map_or(Some(Time(start.0 + HOUR)), time)
            .filter(|end| *end >= start)
            .map(|end| Self::Times(start, end))
    }
}

impl<'a> Booking<'a> {
    pub async fn new(context: &'a RemoteContext, event: NewEvent) -> Result<Self> {
        let unfit = || {
            Error::invalid_field(
                "start",
                "expected two dates, or two times such as 2027-03-01 09:00, with `end` the later",
            )
        };
        let when = When::of(&event).ok_or_else(unfit)?;
        let mut sources = holders(
            context,
            event.account_id.as_deref(),
            event.calendar_id.as_ref(),
        )?;
        sources.retain(|source| source.provider() == "caldav");
        let login = Source::only_own(sources)?;
        let wanted = event.calendar_id.as_ref().filter(|id| id.0 != login.name);
        let calendars = login.attempt(caldav::collections(&login, wanted)).await?;
        let read_only = || {
            Error::invalid("that calendar is read-only")
                .hint("`calendar.calendars` says which can be written to.")
        };
        let calendar = calendars
            .into_iter()
            .find(|calendar| calendar.diary.can_edit)
            .ok_or_else(read_only)?;
        Ok(Self {
            login,
            calendar,
            when,
            event,
        })
    }

    /// Where and when it will be, as the owner is shown it.
    pub fn in_words(&self) -> String {
        let local = |time: Time| {
            time.in_zone(&TimeZone::system())
                .strftime("%a %Y-%m-%d %H:%M %Z")
                .to_string()
        };
        let when = match self.when {
            When::Days(first, last) => format!("all day, {first} to {last}"),
            When::Times(start, end) => format!("{} to {}", local(start), local(end)),
        };
        format!(
            "Calendar: {} ({})\nWhen: {when}",
            self.calendar.diary.name, self.login.name
        )
    }

    pub async fn add(self) -> Result<FromAccount<Created>> {
        let uid = new_id("odinn");
        caldav::put(
            &self.login,
            self.calendar.url.clone(),
            &format!("{uid}.ics"),
            self.document(&uid).to_string(),
        )
        .await?;
        Ok(Source::Own(self.login).reply(Created {
            status: "created",
            calendar_id: self.calendar.diary.calendar_id,
        }))
    }

    fn document(&self, uid: &str) -> ICalendar {
        let utc = |time: Time| PartialDateTime::from_utc_timestamp(time.0 / 1000);
        let date = |day: Date| PartialDateTime {
            year: day.year().try_into().ok(),
            month: day.month().try_into().ok(),
            day: day.day().try_into().ok(),
            ..PartialDateTime::default()
        };
        let (start, end, form) = match self.when {
            When::Days(first, last) => (
                date(first),
                date(last.tomorrow().unwrap_or(last)),
                vec![ICalendarParameter::value(ICalendarValueType::Date)],
            ),
            When::Times(start, end) => (utc(start), utc(end), Vec::new()),
        };
        let mut event = ICalendarComponent::new(ICalendarComponentType::VEvent);
        event.add_uid(uid);
        event.add_dtstamp(utc(Time::now()));
        event.add_property_with_params(Property::Dtstart, form.clone(), start);
        event.add_property_with_params(Property::Dtend, form, end);
        let NewEvent {
            subject,
            location,
            description,
            ..
        } = &self.event;
        for (property, text) in [
            (Property::Summary, Some(&**subject)),
            (Property::Location, location.as_deref()),
            (Property::Description, description.as_deref()),
        ] {
            if let Some(text) = text {
                event.add_property(property, clean(text, usize::MAX));
            }
        }

        let mut root = ICalendarComponent::new(ICalendarComponentType::VCalendar);
        root.add_property(Property::Version, "2.0");
        root.add_property(Property::Prodid, "-//Odinn//EN");
        root.component_ids.push(1);
        ICalendar {
            components: vec![root, event],
        }
    }
}
