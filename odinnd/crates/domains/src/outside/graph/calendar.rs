use std::ops::Range;

use jiff::{civil::DateTime, tz::TimeZone};
use odinn_core::{clock::Time, error::Result};
use serde_json::Value;

use super::{Account, address, addresses, body_text};
use crate::outside::{
    accounts::{Id, Listing},
    calendar::{Details, Diary, Event, MAX_CALENDARS},
    remote::{MAX_BODY_BYTES, clean, text_of},
};

const EVENT_FIELDS: &str =
    "id,subject,start,end,organizer,location,bodyPreview,isCancelled,isAllDay";

/// Graph writes a time without an offset, and its zone beside it.
fn moment(value: &Value) -> Option<Time> {
    let local: DateTime = value["dateTime"]
        .as_str()?
        .trim_end_matches('Z')
        .parse()
        .ok()?;
    let zone = value["timeZone"]
        .as_str()
        .filter(|&name| name != "UTC")
        .map_or(Ok(TimeZone::UTC), TimeZone::get)
        .ok()?;
    zone.to_timestamp(local).ok().map(Time::from)
}

fn event(item: &Value) -> Option<Event> {
    Some(Event {
        event_id: Id::of(&item["id"])?,
        subject: text_of(&item["subject"], 4096).unwrap_or_default(),
        start: moment(&item["start"])?,
        end: moment(&item["end"])?,
        organizer: address(&item["organizer"]),
        location: text_of(&item["location"]["displayName"], 4096),
        snippet: text_of(&item["bodyPreview"], 8192),
        cancelled: item["isCancelled"] == true,
        all_day: item["isAllDay"] == true,
    })
}

impl Account<'_> {
    pub async fn calendars(&self) -> Result<Vec<Diary>> {
        let calendar = |item: &Value| {
            Some(Diary {
                calendar_id: Id::of(&item["id"])?,
                name: text_of(&item["name"], 1024).unwrap_or_default(),
                can_edit: item["canEdit"] == true,
                is_default: item["isDefaultCalendar"] == true,
            })
        };
        let url = self.url(
            &["calendars"],
            &[
                ("$top", &MAX_CALENDARS.to_string()),
                ("$select", "id,name,canEdit,isDefaultCalendar"),
            ],
        )?;
        Ok(self
            .in_time(self.list(url, MAX_CALENDARS, calendar))
            .await?
            .0)
    }

    pub async fn events(
        &self,
        calendar: &Id,
        window: &Range<Time>,
        limit: usize,
    ) -> Result<Listing<Event>> {
        let query = [
            ("startDateTime", &*window.start.to_string()),
            ("endDateTime", &window.end.to_string()),
            ("$top", &limit.to_string()),
            ("$orderby", "start/dateTime"),
            ("$select", EVENT_FIELDS),
        ];
        let url = self.url(&["calendars", &calendar.0, "calendarView"], &query)?;
        self.in_time(self.list(url, limit, event))
            .await
            .map(Listing::of)
    }

    pub async fn event(&self, calendar: &Id, id: &Id) -> Result<Details> {
        let details = |item: &Value| {
            Some(Details {
                event: event(item)?,
                body_text: clean(&body_text(item), MAX_BODY_BYTES),
                attendees: addresses(&item["attendees"], 256),
            })
        };
        let url = self.url(
            &["calendars", &calendar.0, "events", &id.0],
            &[("$select", &format!("{EVENT_FIELDS},body,attendees"))],
        )?;
        self.in_time(self.one(url, details)).await
    }
}
