use jiff::{civil::DateTime, tz::TimeZone};
use odinn_core::{
    clock::Time,
    error::{Error, Result},
    json::Bounded,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Account, FromGraph, Id, Owned, READY, Ready, address, addresses, body_text};
use crate::outside::{RemoteContext, remote::text_of};

const EVENT_FIELDS: &str = "id,subject,start,end,organizer,location,bodyPreview,isCancelled";
const MAX_CALENDARS: usize = 64;
const MAX_SPAN_MILLISECONDS: i64 = 366 * 86_400_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct InAccount {
    account_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Window {
    account_id: Option<String>,
    calendar_id: Id,
    /// Such as 2027-01-02T00:00:00+01:00.
    start: Time,
    /// Up to 366 days later.
    end: Time,
    #[serde(default)]
    limit: Bounded<1, 100, 50>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Read {
    account_id: Option<String>,
    calendar_id: Id,
    event_id: Id,
}

#[derive(Serialize, JsonSchema)]
pub struct Calendars {
    health: Ready,
    calendars: Vec<Owned<Calendar>>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Calendar {
    calendar_id: Id,
    name: String,
    can_edit: bool,
    is_default: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InCalendar<T> {
    calendar_id: Id,
    #[serde(flatten)]
    found: T,
}

#[derive(Serialize, JsonSchema)]
pub struct Events {
    /// By start, with recurrences spelt out.
    events: Vec<Owned<InCalendar<Event>>>,
    truncated: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Event {
    event_id: Id,
    subject: String,
    start: Time,
    end: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    organizer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    location: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    snippet: Option<String>,
    cancelled: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Details {
    #[serde(flatten)]
    event: Event,
    body_text: String,
    attendees: Vec<String>,
}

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
    })
}

pub async fn calendars(
    context: RemoteContext,
    InAccount { account_id }: InAccount,
) -> Result<FromGraph<Calendars>> {
    let calendar = |item: &Value| {
        let name = text_of(&item["name"], 1024).unwrap_or_default();
        Some(Calendar {
            calendar_id: Id::of(&item["id"])?,
            name,
            can_edit: item["canEdit"] == true,
            is_default: item["isDefaultCalendar"] == true,
        })
    };
    let account = Account::open(&context, account_id)?;
    account
        .read(async {
            let url = account.url(
                &["calendars"],
                &[
                    ("$top", &MAX_CALENDARS.to_string()),
                    ("$select", "id,name,canEdit,isDefaultCalendar"),
                ],
            )?;
            Ok(Calendars {
                health: READY,
                calendars: account.own(account.list(url, MAX_CALENDARS, calendar).await?.0),
            })
        })
        .await
}

pub async fn events(
    context: RemoteContext,
    Window {
        account_id,
        calendar_id,
        start,
        end,
        limit,
    }: Window,
) -> Result<FromGraph<InCalendar<Events>>> {
    if !(1..=MAX_SPAN_MILLISECONDS).contains(&(end.0 - start.0)) {
        return Err(Error::invalid_field(
            "end",
            "expected a time after `start`, by up to 366 days",
        ));
    }
    let start = start.to_string();
    let end = end.to_string();
    let top = limit.get().to_string();
    let query = [
        ("startDateTime", &*start),
        ("endDateTime", &end),
        ("$top", &top),
        ("$orderby", "start/dateTime"),
        ("$select", EVENT_FIELDS),
    ];
    let account = Account::open(&context, account_id)?;
    account
        .read(async {
            let (mut events, truncated) = account
                .list(
                    account.url(&["calendars", &calendar_id.0, "calendarView"], &query)?,
                    limit.get(),
                    event,
                )
                .await?;
            events.sort_by_key(|event| event.start);
            let events = account.own(
                events
                    .into_iter()
                    .map(|found| InCalendar {
                        calendar_id: calendar_id.clone(),
                        found,
                    })
                    .collect(),
            );
            Ok(InCalendar {
                calendar_id,
                found: Events { events, truncated },
            })
        })
        .await
}

pub async fn read(
    context: RemoteContext,
    Read {
        account_id,
        calendar_id,
        event_id,
    }: Read,
) -> Result<FromGraph<InCalendar<Details>>> {
    let details = |item: &Value| {
        Some(Details {
            event: event(item)?,
            body_text: body_text(item),
            attendees: addresses(&item["attendees"], 256),
        })
    };
    let account = Account::open(&context, account_id)?;
    account
        .read(async {
            let url = account.url(
                &["calendars", &calendar_id.0, "events", &event_id.0],
                &[("$select", &format!("{EVENT_FIELDS},body,attendees"))],
            )?;
            Ok(InCalendar {
                found: account.one(url, details).await?,
                calendar_id,
            })
        })
        .await
}
