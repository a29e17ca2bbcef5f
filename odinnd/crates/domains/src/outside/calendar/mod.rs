//! The `calendar.*` tools, over CalDAV, iCalendar files and feeds, and Microsoft 365.

mod caldav;
mod feed;
mod new_event;
pub mod occurrences;
mod rule;
mod zones;

use std::ops::Range;

use jiff::tz::TimeZone;
use odinn_core::{
    clock::Time,
    error::{Error, Kind, Result},
    heap,
    json::{self, Bounded},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::new_event::{Booking, Created, NewEvent};
use super::{
    RemoteContext,
    accounts::{self, FromAccount, Id, Listing, Login, Owned, READY, Ready, config::Calendar},
};

pub const MAX_CALENDARS: usize = 64;
const MAX_SPAN_MILLISECONDS: i64 = 366 * 86_400_000;

/// Of a file, a feed or a server's reply.
const MAX_BYTES: u64 = 32 << 20;

type Source<'a> = accounts::Source<'a, Calendar>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct InAccount {
    account_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Window {
    /// All accounts by default.
    account_id: Option<String>,
    /// All calendars by default.
    calendar_id: Option<Id>,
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
    calendars: Vec<Owned<Diary>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    problems: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Calendar")]
pub struct Diary {
    pub calendar_id: Id,
    pub name: String,
    pub can_edit: bool,
    pub is_default: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InCalendar<T> {
    calendar_id: Id,
    #[serde(flatten)]
    found: T,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Events {
    /// As it was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    calendar_id: Option<Id>,
    /// By start, with recurrences spelt out.
    events: Vec<Owned<InCalendar<Event>>>,
    truncated: bool,
    /// The accounts and the events that could not be read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    problems: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub event_id: Id,
    pub subject: String,
    pub start: Time,
    pub end: Time,
    /// It then runs from midnight to midnight in the owner's zone; for Microsoft 365, in UTC.
    #[serde(skip_serializing_if = "json::is_false")]
    pub all_day: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub organizer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snippet: Option<String>,
    pub cancelled: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Details {
    #[serde(flatten)]
    pub event: Event,
    pub body_text: String,
    pub attendees: Vec<String>,
}

/// Reads the list of its calendars, or all of its one.
pub async fn check(login: &Login<'_, Calendar>) -> Result<()> {
    match login.place {
        Calendar::Caldav { .. } => login.attempt(caldav::discover(login)).await.map(drop),
        _ => login.attempt(feed::read(login)).await.map(drop),
    }
}

pub async fn calendars(
    context: RemoteContext,
    InAccount { account_id }: InAccount,
) -> Result<FromAccount<Calendars>> {
    let sources = Source::choose(&context, account_id.as_deref())?;
    let Listing {
        items, problems, ..
    } = accounts::gather(&sources, calendars_of).await?;
    Ok(sources[0].reply(Calendars {
        health: READY,
        calendars: items,
        problems,
    }))
}

async fn calendars_of(source: &Source<'_>) -> Result<Listing<Diary>> {
    let diaries = match source {
        Source::Graph(account) => account.calendars().await?,
        Source::Own(
            login @ Login {
                place: Calendar::Caldav { .. },
                ..
            },
        ) => login
            .attempt(caldav::discover(login))
            .await?
            .into_iter()
            .map(|collection| collection.diary)
            .collect(),
        Source::Own(login) => vec![Diary {
            calendar_id: Id(login.name.into()),
            name: login.name.into(),
            can_edit: false,
            is_default: true,
        }],
    };
    Ok(Listing::of((diaries, false)))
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
) -> Result<FromAccount<Events>> {
    if !(1..=MAX_SPAN_MILLISECONDS).contains(&end.0.saturating_sub(start.0)) {
        return Err(Error::invalid_field(
            "end",
            "expected a time after `start`, by up to 366 days",
        ));
    }
    let sources = holders(&context, account_id.as_deref(), calendar_id.as_ref())?;
    let window = start..end;
    let mut found = accounts::gather(&sources, |source| {
        events_of(source, calendar_id.as_ref(), &window, limit.get())
    })
    .await?;
    found.items.sort_by_key(|event| event.item.found.start);
    found.cut_to(limit.get());
    Ok(sources[0].reply(Events {
        calendar_id,
        events: found.items,
        truncated: found.has_more,
        problems: found.problems,
    }))
}

async fn events_of(
    source: &Source<'_>,
    wanted: Option<&Id>,
    window: &Range<Time>,
    limit: usize,
) -> Result<Listing<InCalendar<Event>>> {
    let mut all = Listing::of((Vec::new(), false));
    match source {
        Source::Graph(account) => {
            let ids = match wanted {
                Some(id) => vec![id.clone()],
                None => account
                    .calendars()
                    .await?
                    .into_iter()
                    .map(|diary| diary.calendar_id)
                    .collect(),
            };
            for id in ids {
                all.add(&id, account.events(&id, window, limit).await?, |event| {
                    event
                });
            }
        }
        Source::Own(login) => {
            for (id, listing) in login
                .attempt(occurrences_in(login, wanted, window, limit))
                .await?
            {
                all.add(&id, listing, |details| details.event);
            }
        }
    }
    Ok(all)
}

pub async fn read(
    context: RemoteContext,
    Read {
        account_id,
        calendar_id,
        event_id,
    }: Read,
) -> Result<FromAccount<InCalendar<Details>>> {
    let mut failure = None;
    for source in holders(&context, account_id.as_deref(), Some(&calendar_id))? {
        let found = match &source {
            Source::Graph(account) => account.event(&calendar_id, &event_id).await,
            Source::Own(login) => occurrence(login, &calendar_id, &event_id).await,
        };
        match found {
            Ok(found) => return Ok(source.reply(InCalendar { calendar_id, found })),
            Err(error) => failure = Some(error),
        }
    }
    Err(failure.expect("there is a source"))
}

async fn occurrence(login: &Login<'_, Calendar>, calendar: &Id, id: &Id) -> Result<Details> {
    let gone = || {
        Error::new(
            Kind::NotFound,
            "there is no such event; it may have been moved",
        )
        .hint("List the events again.")
    };
    let start = occurrences::start_in(id).ok_or_else(gone)?;
    let listings = login
        .attempt(occurrences_in(
            login,
            Some(calendar),
            &(start..Time(start.0 + 1)),
            usize::MAX,
        ))
        .await?;
    listings
        .into_iter()
        .flat_map(|(_, listing)| listing.items)
        .find(|details| details.event.event_id == *id)
        .ok_or_else(gone)
}

/// For each calendar that is `wanted`.
async fn occurrences_in(
    login: &Login<'_, Calendar>,
    wanted: Option<&Id>,
    window: &Range<Time>,
    limit: usize,
) -> Result<Vec<(Id, Listing<Details>)>> {
    let wanted = wanted.filter(|id| id.0 != login.name);
    let documents = match login.place {
        Calendar::Caldav { .. } => caldav::documents(login, wanted, window).await?,
        _ if wanted.is_some() => return Err(no_such_calendar()),
        _ => vec![(Id(login.name.into()), Some(vec![feed::read(login).await?]))],
    };
    let window = window.clone();
    let expand = move |(id, texts): (Id, Option<Vec<String>>)| {
        let listing = match texts {
            Some(texts) => occurrences::within(&texts, &window, &TimeZone::system(), limit),
            None => Listing {
                problems: vec![format!("the server would not search the calendar {}", id.0)],
                ..Listing::of((Vec::new(), false))
            },
        };
        (id, listing)
    };
    let expanding = tokio::task::spawn_blocking(|| {
        let listings = documents.into_iter().map(expand).collect();
        // A parsed calendar takes many times its size.
        heap::trim();
        listings
    });
    Ok(expanding.await?)
}

/// A calendar that has an account's name is that account's.
fn holders<'a>(
    context: &'a RemoteContext,
    named: Option<&str>,
    calendar: Option<&Id>,
) -> Result<Vec<Source<'a>>> {
    let mut sources = Source::choose(context, named)?;
    let is_named = |source: &Source<'_>| calendar.is_some_and(|id| id.0 == source.id());
    if sources.iter().any(is_named) {
        sources.retain(is_named);
    }
    Ok(sources)
}

fn no_such_calendar() -> Error {
    Error::new(Kind::NotFound, "there is no such calendar").hint("`calendar.calendars` lists them.")
}

impl Listing<InCalendar<Event>> {
    fn add<T>(&mut self, calendar: &Id, more: Listing<T>, event: fn(T) -> Event) {
        self.items
            .extend(more.items.into_iter().map(|item| InCalendar {
                calendar_id: calendar.clone(),
                found: event(item),
            }));
        self.has_more |= more.has_more;
        self.problems.extend(more.problems);
    }
}
