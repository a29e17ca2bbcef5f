//! An account as a person describes it. What they leave out comes from the one of that name, if there is one.

use std::path::PathBuf;

use odinn_core::error::{Error, Result};
use odinn_domains::outside::accounts::{
    config::{Calendar, Mail},
    server::{IMAP, Protocol, Provider, SMTP, Server, calendar_url},
};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "New{T}Account")]
pub struct New<T> {
    pub name: String,
    /// It is stored in `.env`.
    pub password: Option<String>,
    /// In its place, a variable that holds it already.
    pub password_env: Option<String>,
    /// Let tools read it.
    pub enabled: Option<bool>,
    /// Let a scheduled `agent.run` read it too.
    pub allow_schedules: Option<bool>,
    #[serde(flatten)]
    pub place: T,
}

#[derive(Deserialize, JsonSchema)]
pub struct MailFields {
    address: Option<String>,
    /// The address by default.
    user: Option<String>,
    /// A host, with a port or as a whole address. Those of the big providers are known.
    imap: Option<String>,
    smtp: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct CalendarFields {
    /// The address of a calendar, of its owner, or of the server.
    caldav: Option<String>,
    user: Option<String>,
    /// An absolute path, or an address.
    ics: Option<String>,
}

/// Where an account is, and what follows for its secret.
pub struct Settled<T> {
    pub place: T,
    /// Otherwise the stored secret would go to a server that it was not given for.
    pub is_where_it_was: bool,
    /// One that the place itself holds.
    pub secret: Option<String>,
}

impl MailFields {
    pub fn settle(self, old: Option<&Mail>) -> Result<Settled<Mail>> {
        let (imap, named_user) = self
            .imap
            .as_deref()
            .map(|typed| server("imap", &IMAP, typed))
            .transpose()?
            .unzip();
        let user = self.user.or(named_user.flatten());
        let address = self
            .address
            .or(old.map(|old| old.address.clone()))
            .or(user.clone());
        let address = address.ok_or_else(|| {
            Error::invalid_field("address", "expected the account's mail address")
                .hint("Pass --address.")
        })?;

        let provider =
            Provider::of_address(&address).or(imap.as_ref().and_then(Provider::of_server));
        // An account that has moved keeps no server of its old provider's, or the new password
        // would go there.
        let staying = old.filter(|old| match &imap {
            Some(imap) => imap.host() == old.imap.host(),
            None => domain_of(&address) == domain_of(&old.address),
        });
        let known = |protocol, host| Server::read(protocol, host).map(|(server, _)| server);
        let usual_imap = provider.and_then(|provider| known(&IMAP, provider.imap));
        let imap = imap.or(staying.map(|old| old.imap.clone())).or(usual_imap).ok_or_else(|| {
            Error::invalid_field("imap", "the servers of that address are not known")
                .hint("Pass --imap HOST. For Outlook and Microsoft 365, run `odinn config integration login microsoft-graph`.")
        })?;
        let smtp = self
            .smtp
            .as_deref()
            .map(|typed| server("smtp", &SMTP, typed))
            .transpose()?
            .map(|(server, _)| server);
        let smtp = smtp
            .or(staying.and_then(|old| old.smtp.clone()))
            .or(Provider::of_server(&imap).and_then(|provider| known(&SMTP, provider.smtp)));

        let hosts = |mail: &Mail| {
            (
                mail.imap.host().to_owned(),
                mail.smtp.as_ref().unwrap_or(&mail.imap).host().to_owned(),
            )
        };
        let user = user
            .or(old
                .filter(|old| old.address == address)
                .map(|old| old.user.clone()))
            .unwrap_or(address.clone());
        let place = Mail {
            address: address.trim().into(),
            user: user.trim().into(),
            imap,
            smtp,
        };
        Ok(Settled {
            is_where_it_was: old.is_some_and(|old| hosts(old) == hosts(&place)),
            place,
            secret: None,
        })
    }
}

fn domain_of(address: &str) -> Option<String> {
    Some(address.trim().rsplit_once('@')?.1.to_lowercase())
}

impl CalendarFields {
    pub fn settle(self, old: Option<&Calendar>) -> Result<Settled<Calendar>> {
        let (place, secret) = match (self.caldav, self.ics, old) {
            (Some(url), None, _) => (
                Calendar::Caldav {
                    url: calendar_url(&url)?.into(),
                    user: self.user.unwrap_or_default(),
                },
                None,
            ),
            (None, Some(url), _) if url.contains("://") => {
                (Calendar::Feed, Some(calendar_url(&url)?.into()))
            }
            (None, Some(path), _) => (
                Calendar::File {
                    path: PathBuf::from(path),
                },
                None,
            ),
            (None, None, Some(old)) => {
                return Ok(Settled {
                    place: old.clone(),
                    is_where_it_was: true,
                    secret: None,
                });
            }
            _ => {
                return Err(Error::invalid("a calendar needs one of `caldav` and `ics`")
                    .hint("Pass --caldav URL or --ics FILE."));
            }
        };
        Ok(Settled {
            place,
            is_where_it_was: false,
            secret,
        })
    }
}

fn server(field: &str, protocol: &Protocol, typed: &str) -> Result<(Server, Option<String>)> {
    Server::read(protocol, typed).ok_or_else(|| {
        Error::invalid_field(
            field,
            format_args!("expected a host, host:port or {field}s://host:port, without a password"),
        )
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn an_account_that_moves_leaves_its_old_servers_behind() {
        let settle = |fields: Value, old: Option<&Mail>| {
            MailFields::deserialize(fields)
                .unwrap()
                .settle(old)
                .unwrap()
                .place
        };
        let old = settle(json!({"address": "ada@gmail.com"}), None);
        let moved = settle(json!({"address": "ada@fastmail.com"}), Some(&old));
        assert_eq!(moved.imap.host(), "imap.fastmail.com");
        assert_eq!(moved.smtp.unwrap().host(), "smtp.fastmail.com");
        assert_eq!(moved.user, "ada@fastmail.com");

        let own = settle(
            json!({"address": "a@example.test", "imap": "mail.example.test"}),
            Some(&old),
        );
        assert!(own.smtp.is_none());
        let renamed = settle(json!({"address": "b@example.test"}), Some(&own));
        assert_eq!(renamed.imap.host(), "mail.example.test");
    }
}
