//! The `accounts` section: mail and calendars, each under a name of the owner's choice.

use std::{collections::BTreeMap, path::PathBuf};

use odinn_core::{
    config::Section,
    error::{Error, Result},
    secrets::CredentialName,
    text,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::server::{Server, calendar_url};

const MAX_OF_A_KIND: usize = 16;

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "AccountSettings")]
pub struct Accounts {
    pub mail: BTreeMap<String, Account<Mail>>,
    pub calendars: BTreeMap<String, Account<Calendar>>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "AccountOf{T}")]
pub struct Account<T> {
    /// Tools may use it.
    #[serde(default)]
    pub enabled: bool,
    /// So may a scheduled `agent.run`.
    #[serde(default)]
    pub allow_schedules: bool,
    /// The variable that holds its password, or the address of an iCalendar feed.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    #[schemars(with = "String")]
    pub secret_env: CredentialName,
    #[serde(flatten)]
    pub place: T,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "MailServers")]
pub struct Mail {
    /// What its mail is sent from.
    pub address: String,
    pub user: String,
    #[schemars(with = "String")]
    pub imap: Server,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub smtp: Option<Server>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
#[schemars(rename = "CalendarSource")]
pub enum Calendar {
    Caldav {
        url: String,
        user: String,
    },
    File {
        path: PathBuf,
    },
    /// Its address opens it to anybody, and so is a secret.
    Feed,
}

impl Section for Accounts {
    const KEY: &str = "accounts";

    fn check(&self) -> Result<()> {
        self.mail
            .keys()
            .chain(self.calendars.keys())
            .try_for_each(|name| Self::check_name(name))?;
        if self.mail.len().max(self.calendars.len()) > MAX_OF_A_KIND {
            return Err(Error::invalid_field(
                Self::KEY,
                "expected up to 16 of a kind",
            ));
        }
        for (name, account) in &self.calendars {
            let field = format!("accounts.calendars.{name}");
            match &account.place {
                Calendar::Caldav { url, .. } => {
                    drop(calendar_url(url).map_err(|error| error.within(&field))?)
                }
                Calendar::File { path } if path.is_relative() => {
                    return Err(Error::invalid_field(&field, "expected an absolute path"));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl Accounts {
    pub fn check_name(name: &str) -> Result<()> {
        let unfit = || {
            Error::invalid("an account's name has up to 48 letters, digits and . _ -")
                .hint("Choose one such as `home`.")
        };
        text::is_name(name, "._-", 1..=48)
            .then_some(())
            .ok_or_else(unfit)
    }

    /// What an edit lets tools reach that they could not `before`.
    pub fn widenings(&self, before: &Self) -> Vec<String> {
        [
            widenings("mail", &self.mail, &before.mail),
            widenings("calendar", &self.calendars, &before.calendars),
        ]
        .concat()
    }
}

pub const SCHEDULES_IMPACT: &str = "scheduled runs could read it, and their answers, which may quote mail and events, \
    would be stored and sent on as notices";

fn widenings<T>(
    kind: &str,
    after: &BTreeMap<String, Account<T>>,
    before: &BTreeMap<String, Account<T>>,
) -> Vec<String> {
    let mut impacts = Vec::new();
    for (name, account) in after {
        let old = before.get(name);
        if account.enabled && !old.is_some_and(|old| old.enabled) {
            impacts.push(format!(
                "tools and models could read the {kind} account {name}"
            ));
        }
        if account.allow_schedules && !old.is_some_and(|old| old.allow_schedules) {
            impacts.push(SCHEDULES_IMPACT.into());
        }
    }
    impacts
}
