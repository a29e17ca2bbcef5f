//! The three things that Odinn asks of a CalDAV server: its calendars, their events, and to take one more.

use std::ops::Range;

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::tz::TimeZone;
use odinn_core::{
    clock::Time,
    error::{Error, Kind, Result},
    net::{FetchRules, Fetched, Private},
};
use reqwest::{
    Method, Url,
    header::{HeaderMap, HeaderName, HeaderValue},
};
use roxmltree::{Document, Node};

use super::{Diary, MAX_BYTES, MAX_CALENDARS, no_such_calendar};
use crate::outside::{
    accounts::{Fault, Id, Login, config::Calendar, server::calendar_url},
    remote::clean,
};

const PROPERTIES: &str = r#"<propfind xmlns="DAV:" xmlns:c="urn:ietf:params:xml:ns:caldav"><prop>
    <resourcetype/><displayname/><current-user-principal/><current-user-privilege-set/>
    <c:calendar-home-set/><c:supported-calendar-component-set/>
</prop></propfind>"#;

const XML: (&str, &str) = ("content-type", "application/xml; charset=utf-8");

/// A server puts all-day events in a zone of its own, so it is asked for this much more.
const MARGIN: i64 = 86_400_000;

pub struct Collection {
    pub url: Url,
    pub diary: Diary,
}

/// What a server says of one address.
#[derive(Default)]
struct Described {
    calendars: Vec<Collection>,
    home: Option<Url>,
    principal: Option<Url>,
}

/// From the address of a calendar, of its owner, or of the server.
pub async fn discover(login: &Login<'_, Calendar>) -> Result<Vec<Collection>> {
    let (start, _) = address_and_user(login)?;
    let mut found = match describe(login, start.clone(), "0").await? {
        Some(found) => found,
        None => describe(
            login,
            start.join("/.well-known/caldav").expect("it is a path"),
            "0",
        )
        .await?
        .unwrap_or_default(),
    };
    if found.calendars.is_empty() {
        if let (None, Some(principal)) = (&found.home, found.principal.take()) {
            found = describe(login, principal, "0").await?.unwrap_or_default();
        }
        found = describe(login, found.home.unwrap_or(start), "1")
            .await?
            .unwrap_or_default();
    }
    found.calendars.truncate(MAX_CALENDARS);
    found
        .calendars
        .sort_by(|one, other| one.url.cmp(&other.url));
    let none = || {
        login
            .failure("there is no calendar at its address")
            .hint("Use the CalDAV address that your provider gives, and make a calendar there.")
    };
    found
        .calendars
        .first_mut()
        .ok_or_else(none)?
        .diary
        .is_default = true;
    Ok(found.calendars)
}

/// Those with that id or name, or all.
pub async fn collections(
    login: &Login<'_, Calendar>,
    wanted: Option<&Id>,
) -> Result<Vec<Collection>> {
    let mut all = discover(login).await?;
    all.retain(|Collection { diary, .. }| {
        wanted.is_none_or(|id| diary.calendar_id == *id || diary.name == id.0)
    });
    if all.is_empty() {
        Err(no_such_calendar())
    } else {
        Ok(all)
    }
}

/// For each calendar, the iCalendar texts that may have an event in `window`. `None` for one
/// that the server will not search, as it may not a shared one.
pub async fn documents(
    login: &Login<'_, Calendar>,
    wanted: Option<&Id>,
    window: &Range<Time>,
) -> Result<Vec<(Id, Option<Vec<String>>)>> {
    let [start, end] = [window.start.0 - MARGIN, window.end.0 + MARGIN].map(|time| {
        Time(time)
            .in_zone(&TimeZone::UTC)
            .strftime("%Y%m%dT%H%M%SZ")
            .to_string()
    });
    let query = format!(
        r#"<calendar-query xmlns="urn:ietf:params:xml:ns:caldav" xmlns:d="DAV:">
            <d:prop><calendar-data/></d:prop>
            <filter><comp-filter name="VCALENDAR"><comp-filter name="VEVENT">
                <time-range start="{start}" end="{end}"/>
            </comp-filter></comp-filter></filter>
        </calendar-query>"#
    );
    let mut documents = Vec::new();
    for Collection { url, diary } in collections(login, wanted).await? {
        let reply = request(login, "REPORT", url, &[XML, ("depth", "1")], query.clone()).await?;
        let xml = xml_of(&reply);
        let tree = Document::parse(&xml).ok().filter(|_| reply.status == 207);
        let texts = tree.map(|tree| {
            let data = named(tree.root(), "calendar-data");
            data.filter_map(|data| data.text().map(Into::into))
                .collect()
        });
        documents.push((diary.calendar_id, texts));
    }
    if !documents.is_empty() && documents.iter().all(|(_, texts)| texts.is_none()) {
        return Err(login.fault(Fault::Garbled));
    }
    Ok(documents)
}

pub async fn put(
    login: &Login<'_, Calendar>,
    mut url: Url,
    name: &str,
    event: String,
) -> Result<()> {
    url.path_segments_mut()
        .expect("it is an HTTP address")
        .pop_if_empty()
        .push(name);
    let headers = [
        ("content-type", "text/calendar; charset=utf-8"),
        ("if-none-match", "*"),
    ];
    let doubt = || {
        Error::new(
            Kind::Uncertain,
            "the server did not answer, and may have added the event",
        )
        .hint("Look in the calendar.")
    };
    let status = login
        .attempt(request(login, "PUT", url, &headers, event))
        .await
        .map_err(|_| doubt())?
        .status;
    // A gateway says so when the server behind it is silent.
    if matches!(status.as_u16(), 502 | 504) {
        return Err(doubt());
    }
    if !status.is_success() {
        return Err(Error::new(
            Kind::Remote,
            format!("the server refused the event ({})", status.as_u16()),
        )
        .hint("Check that you may write to that calendar."));
    }
    Ok(())
}

/// `None` if it is no WebDAV address.
async fn describe(login: &Login<'_, Calendar>, url: Url, depth: &str) -> Result<Option<Described>> {
    let reply = request(
        login,
        "PROPFIND",
        url,
        &[XML, ("depth", depth)],
        PROPERTIES.into(),
    )
    .await?;
    let xml = xml_of(&reply);
    let Some(tree) = Document::parse(&xml).ok().filter(|_| reply.status == 207) else {
        return Ok(None);
    };
    let link_in = |name| named(tree.root(), name).find_map(|holder| link(holder, &reply.url));
    Ok(Some(Described {
        calendars: named(tree.root(), "response")
            .filter_map(|response| collection(response, &reply.url))
            .collect(),
        home: link_in("calendar-home-set"),
        principal: link_in("current-user-principal"),
    }))
}

fn collection(response: Node<'_, '_>, base: &Url) -> Option<Collection> {
    named(response, "calendar").next()?;
    let kinds = Vec::from_iter(named(response, "comp").filter_map(|kind| kind.attribute("name")));
    (kinds.is_empty() || kinds.contains(&"VEVENT")).then_some(())?;
    let url = link(response, base)?;
    let segment = url.path_segments()?.rfind(|segment| !segment.is_empty())?;
    let calendar_id = Id::try_from(
        percent_encoding::percent_decode_str(segment)
            .decode_utf8_lossy()
            .into_owned(),
    )
    .ok()?;
    let has = |name| named(response, name).next().is_some();
    let diary = Diary {
        name: clean(
            named(response, "displayname")
                .find_map(|name| name.text())
                .unwrap_or(&calendar_id.0),
            1024,
        ),
        calendar_id,
        can_edit: !has("privilege") || ["all", "write", "bind"].into_iter().any(has),
        is_default: false,
    };
    Some(Collection { url, diary })
}

fn named<'a, 'input>(
    node: Node<'a, 'input>,
    name: &'static str,
) -> impl Iterator<Item = Node<'a, 'input>> {
    node.descendants()
        .filter(move |node| node.tag_name().name() == name)
}

fn link(holder: Node<'_, '_>, base: &Url) -> Option<Url> {
    base.join(named(holder, "href").next()?.text()?.trim()).ok()
}

/// A control character in one event's text would make the whole reply no XML.
fn xml_of(reply: &Fetched) -> String {
    clean(&odinn_documents::decode(&reply.body), usize::MAX)
}

fn address_and_user<'a>(login: &Login<'a, Calendar>) -> Result<(Url, &'a str)> {
    let Calendar::Caldav { url, user } = login.place else {
        return Err(
            Error::invalid("an iCalendar file or feed is read-only").hint("Name a CalDAV account.")
        );
    };
    Ok((calendar_url(url)?, user))
}

async fn request(
    login: &Login<'_, Calendar>,
    method: &str,
    url: Url,
    headers: &[(&'static str, &str)],
    body: String,
) -> Result<Fetched> {
    let (own, user) = address_and_user(login)?;
    // The password goes wherever a link leads. iCloud keeps each account on a host of its own.
    let is_icloud = |url: &Url| {
        url.scheme() == "https"
            && url
                .host_str()
                .is_some_and(|host| host.ends_with(".icloud.com"))
    };
    let admits =
        |next: &Url| match next.origin() == own.origin() || is_icloud(next) && is_icloud(&own) {
            true => Ok(()),
            false => Err(login
                .failure("its server points to another one")
                .hint("Add the account again with that one's address.")),
        };
    let mut headers = Vec::from(headers);
    let credentials = (!user.is_empty())
        .then(|| login.secret())
        .transpose()?
        .map(|password| format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))));
    headers.extend(
        credentials
            .as_deref()
            .map(|credentials| ("authorization", credentials)),
    );
    let header = |(name, value)| {
        Some((
            HeaderName::from_static(name),
            HeaderValue::from_str(value).ok()?,
        ))
    };
    let rules = FetchRules {
        method: Method::from_bytes(method.as_bytes()).expect("it is a method"),
        redirects: 5,
        private: Private::Host(own.host_str().unwrap_or_default()),
        admits: Some(&admits),
        starts_at_fixed_origin: true,
        headers: HeaderMap::from_iter(headers.into_iter().filter_map(header)),
        body: Some(body),
        decompresses: true,
        max_bytes: MAX_BYTES,
        ..FetchRules::default()
    };
    let reply = login
        .context
        .world
        .outbound
        .fetch(url, &rules)
        .await
        .map_err(|error| match error.code {
            Some(_) => error,
            None => login.fault(Fault::of_connecting(&error)).about(error),
        })?;
    match reply.status.as_u16() {
        401 if is_icloud(&own) => Err(login.fault(Fault::AppPassword)),
        401 => Err(login.fault(Fault::Password)),
        _ => Ok(reply),
    }
}
