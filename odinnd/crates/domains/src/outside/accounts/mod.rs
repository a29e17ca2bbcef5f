//! What mail and calendars have in common: which accounts a call is about, and the form of a reply.

pub mod config;
mod faults;
pub mod server;

use std::collections::BTreeMap;

use futures_util::future::join_all;
use odinn_core::{
    config::Settings,
    error::{Error, Kind, Result},
};
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::config::{Account, Accounts, Calendar, Mail};
pub use self::faults::{Fault, Faults};
use super::{Integrations, RemoteContext, config::Graph, graph};

const MAX_ID_BYTES: usize = 1024;

/// As another result gave it.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Id(pub String);

impl TryFrom<String> for Id {
    type Error = &'static str;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        let is_fit = (1..=MAX_ID_BYTES).contains(&id.len())
            && !id.contains(char::is_control)
            && id != "."
            && id != "..";
        is_fit
            .then_some(Self(id))
            .ok_or("expected an id of up to 1,024 bytes from an earlier result")
    }
}

impl Id {
    pub fn of(value: &Value) -> Option<Self> {
        value.as_str()?.to_owned().try_into().ok()
    }
}

/// Where several accounts were asked, these name the first.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FromAccount<T> {
    provider_id: &'static str,
    account_id: String,
    #[serde(flatten)]
    found: T,
}

/// An item of a list, with its account.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Owned<T> {
    account_id: String,
    #[serde(flatten)]
    pub item: T,
}

#[derive(Serialize, JsonSchema)]
pub struct Ready {
    pub status: &'static str,
}

pub const READY: Ready = Ready { status: "ready" };

/// Some items of one account, or of several.
pub struct Listing<T> {
    pub items: Vec<T>,
    pub has_more: bool,
    /// What could not be read.
    pub problems: Vec<String>,
}

/// Mail, or calendars.
pub trait Resource: Sized {
    /// As in `odinn config mail`.
    const COMMAND: &str;

    fn accounts(all: &Accounts) -> &BTreeMap<String, Account<Self>>;
    fn is_in(graph: &Graph) -> bool;
    fn provider(&self) -> &'static str;
}

impl Resource for Mail {
    const COMMAND: &str = "mail";

    fn accounts(all: &Accounts) -> &BTreeMap<String, Account<Self>> {
        &all.mail
    }
    fn is_in(graph: &Graph) -> bool {
        graph.has_email()
    }
    fn provider(&self) -> &'static str {
        "imap"
    }
}

impl Resource for Calendar {
    const COMMAND: &str = "calendar";

    fn accounts(all: &Accounts) -> &BTreeMap<String, Account<Self>> {
        &all.calendars
    }
    fn is_in(graph: &Graph) -> bool {
        graph.has_calendar()
    }
    fn provider(&self) -> &'static str {
        if matches!(self, Self::Caldav { .. }) {
            "caldav"
        } else {
            "ics"
        }
    }
}

/// An account of the `accounts` section, with what it takes to reach it.
pub struct Login<'a, T> {
    pub context: &'a RemoteContext,
    pub name: &'a str,
    pub place: &'a T,
    pub secret: Option<SecretString>,
}

pub enum Source<'a, T> {
    Graph(graph::Account<'a>),
    Own(Login<'a, T>),
}

/// Whether a call, or a scheduled one, has any account of that kind.
pub fn has_any<T: Resource>(settings: &Settings, is_scheduled: bool) -> bool {
    has_graph::<T>(settings, is_scheduled) || usable::<T>(settings, is_scheduled).next().is_some()
}

pub fn usable<'a, T: Resource + 'a>(
    settings: &'a Settings,
    is_scheduled: bool,
) -> impl Iterator<Item = (&'a String, &'a Account<T>)> {
    T::accounts(settings.get())
        .iter()
        .filter(move |(_, account)| account.enabled && (account.allow_schedules || !is_scheduled))
}

fn has_graph<T: Resource>(settings: &Settings, is_scheduled: bool) -> bool {
    let graph = &settings.get::<Integrations>().microsoft_graph;
    T::is_in(graph) && (graph.allow_schedules || !is_scheduled)
}

impl<'a, T: Resource> Login<'a, T> {
    pub fn new(context: &'a RemoteContext, name: &'a str, account: &'a Account<T>) -> Self {
        Self {
            context,
            name,
            place: &account.place,
            secret: context.secrets.value(&account.secret_env),
        }
    }
}

impl<'a, T: Resource> Source<'a, T> {
    /// The one that is `named`, or else all that the call may use. Never none.
    pub fn choose(context: &'a RemoteContext, named: Option<&str>) -> Result<Vec<Self>> {
        let RemoteContext {
            settings,
            is_scheduled,
            ..
        } = context;
        let graph = has_graph::<T>(settings, *is_scheduled)
            .then(|| Self::Graph(graph::Account::of(context)));
        let own = usable::<T>(settings, *is_scheduled)
            .map(|(name, account)| Self::Own(Login::new(context, name, account)));
        let is_wanted =
            |source: &Self| named.is_none_or(|named| named.eq_ignore_ascii_case(source.id()));
        let chosen = Vec::from_iter(graph.into_iter().chain(own).filter(is_wanted));
        match chosen.is_empty() {
            false => Ok(chosen),
            true if *is_scheduled => Err(Error::new(
                Kind::Policy,
                "no schedule may read that account",
            )
            .hint("Add it again with --allow-schedules --confirm-impact.")),
            true => Err(Error::new(
                Kind::Policy,
                "that is not the configured account, or its reading is not granted",
            )
            .hint("Leave `accountId` out.")),
        }
    }

    pub fn id(&self) -> &str {
        match self {
            Self::Graph(account) => &account.id,
            Self::Own(login) => login.name,
        }
    }

    pub fn provider(&self) -> &'static str {
        match self {
            Self::Graph(_) => graph::PROVIDER,
            Self::Own(login) => login.place.provider(),
        }
    }

    pub fn reply<F>(&self, found: F) -> FromAccount<F> {
        FromAccount {
            provider_id: self.provider(),
            account_id: self.id().into(),
            found,
        }
    }

    pub fn own<I>(&self, item: I) -> Owned<I> {
        Owned {
            account_id: self.id().into(),
            item,
        }
    }

    /// For the tools that write, which Graph has none of. It must be clear which account is meant.
    pub fn only_own(sources: Vec<Self>) -> Result<Login<'a, T>> {
        let own = sources.into_iter().filter_map(|source| match source {
            Self::Own(login) => Some(login),
            Self::Graph(_) => None,
        });
        let mut own = Vec::from_iter(own);
        match own.len() {
            0 => Err(Error::invalid("that account is read-only")
                .hint(format!("Add one with `odinn config {} add`.", T::COMMAND))),
            1 => Ok(own.remove(0)),
            _ => {
                let names = Vec::from_iter(own.iter().map(|login| login.name)).join(", ");
                Err(Error::invalid_field(
                    "accountId",
                    format_args!("expected one of {names}"),
                ))
            }
        }
    }
}

impl<T> Listing<T> {
    pub fn of((items, has_more): (Vec<T>, bool)) -> Self {
        Self {
            items,
            has_more,
            problems: Vec::new(),
        }
    }

    pub fn cut_to(&mut self, limit: usize) {
        self.has_more |= self.items.len() > limit;
        self.items.truncate(limit);
    }
}

/// Asks all `sources` side by side. One that fails is named, unless all do.
pub async fn gather<'s, 'a, T: Resource, I, F: Future<Output = Result<Listing<I>>>>(
    sources: &'s [Source<'a, T>],
    list: impl Fn(&'s Source<'a, T>) -> F,
) -> Result<Listing<Owned<I>>> {
    let mut all = Listing::of((Vec::new(), false));
    let mut failures = Vec::new();
    for (source, listed) in sources.iter().zip(join_all(sources.iter().map(list)).await) {
        match listed {
            Ok(Listing {
                items,
                has_more,
                problems,
            }) => {
                all.items
                    .extend(items.into_iter().map(|item| source.own(item)));
                all.has_more |= has_more;
                all.problems.extend(problems);
            }
            Err(error) => {
                // What one account does not have, another may.
                if error.kind != Kind::NotFound {
                    all.problems
                        .push(format!("{}. {}", error.message, error.next_action()));
                }
                failures.push(error);
            }
        }
    }
    if failures.len() < sources.len() {
        Ok(all)
    } else {
        Err(failures.remove(0))
    }
}
