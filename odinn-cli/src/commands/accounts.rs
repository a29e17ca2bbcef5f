use std::io::{self, IsTerminal};

use clap::{Args, Subcommand};
use odinn_proto::{AccountChange, Empty};
use serde_json::{Value, json};

use super::providers::read_secret;
use crate::{daemon::Daemon, failure::Result, input, output};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Accounts<T: Place> {
    /// Try an account, and save it; for one that is there, change what the flags name
    Add {
        /// A name of your choice, which is its id
        name: String,
        #[command(flatten)]
        place: T,
        #[command(flatten)]
        access: Access,
    },
    /// List the mail and calendar accounts
    List,
    /// Try an account now
    Test {
        /// The account's name
        name: String,
    },
    /// Remove an account, and its password
    Remove {
        /// The account's name
        name: String,
    },
}

pub trait Place: Args {
    const IS_CALENDAR: bool;

    /// `None` if it takes none. Otherwise whether it must have one now, and cannot keep its old one.
    fn needs_password(&self) -> Option<bool>;
    fn fields(self) -> Result<Value>;
}

#[derive(Args)]
pub struct Mail {
    /// Its mail address; the servers of the big providers are known from that
    #[arg(long, alias = "email")]
    address: Option<String>,
    /// Its IMAP server: HOST, HOST:PORT, or imaps:// or imap:// and those; or a mail address
    #[arg(long, value_name = "SERVER", num_args = 0..=1)]
    imap: Option<String>,
    /// Its SMTP server, to send mail through
    #[arg(long, value_name = "SERVER")]
    smtp: Option<String>,
    /// The name to sign in with [default: the address]
    #[arg(long, alias = "username")]
    user: Option<String>,
}

#[derive(Args)]
pub struct Calendar {
    /// The address of a CalDAV calendar, of its owner or of its server
    #[arg(long, value_name = "URL", conflicts_with = "ics")]
    caldav: Option<String>,
    /// The name to sign in there with
    #[arg(long, alias = "username", requires = "caldav")]
    user: Option<String>,
    /// An iCalendar file, or its address, which is kept as a secret
    #[arg(long, value_name = "FILE|URL")]
    ics: Option<String>,
}

#[derive(Args)]
pub struct Access {
    /// Read the password, or an app password, from stdin; at a terminal it is asked for
    #[arg(long)]
    password_stdin: bool,
    /// The variable in the state folder's .env that holds it already
    #[arg(long, value_name = "VAR", conflicts_with = "password_stdin")]
    password_env: Option<String>,
    /// Let scheduled prompts read it; their answers may quote it, and are stored and sent on
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", require_equals = true, value_parser = input::boolean())]
    allow_schedules: Option<bool>,
    /// Let tools and models read it
    #[arg(long)]
    confirm_impact: bool,
}

impl Place for Mail {
    const IS_CALENDAR: bool = false;

    fn needs_password(&self) -> Option<bool> {
        Some(self.address.is_some() || self.imap.is_some() || self.smtp.is_some())
    }

    fn fields(mut self) -> Result<Value> {
        let address = self
            .imap
            .take_if(|typed| typed.contains('@') && !typed.contains(':'));
        Ok(
            json!({"address": self.address.or(address), "imap": self.imap, "smtp": self.smtp, "user": self.user}),
        )
    }
}

impl Place for Calendar {
    const IS_CALENDAR: bool = true;

    fn needs_password(&self) -> Option<bool> {
        (self.user.is_some() || self.caldav.is_none() && self.ics.is_none())
            .then_some(self.user.is_some())
    }

    fn fields(self) -> Result<Value> {
        let whole = |typed: String| {
            if typed.contains("://") {
                Ok(typed)
            } else {
                input::absolute(typed.as_ref())
            }
        };
        Ok(
            json!({"caldav": self.caldav, "user": self.user, "ics": self.ics.map(whole).transpose()?}),
        )
    }
}

impl Access {
    fn password(&self, is_needed: Option<bool>) -> Result<Option<String>> {
        let Some(is_needed) = is_needed.filter(|_| self.password_env.is_none()) else {
            return Ok(None);
        };
        if io::stdin().is_terminal() {
            let prompt = if is_needed {
                "Its password, or an app password"
            } else {
                "Its password (Enter keeps the present one)"
            };
            return Ok(Some(
                cliclack::password(prompt)
                    .mask('*')
                    .allow_empty()
                    .interact()?,
            ));
        }
        (is_needed || self.password_stdin)
            .then(|| read_secret("the password"))
            .transpose()
    }
}

impl<T: Place> Accounts<T> {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let mut ecosystem = daemon.ecosystem().await?;
        let (step, name, mut fields, confirm_impact) = match self {
            Self::List => return output::document(ecosystem.list_accounts(Empty {}).await?),
            Self::Test { name } => ("test", name, json!({}), false),
            Self::Remove { name } => ("remove", name, json!({}), false),
            Self::Add {
                name,
                place,
                access,
            } => {
                let password = access.password(place.needs_password())?;
                let mut fields = place.fields()?;
                fields["password"] = password.into();
                fields["passwordEnv"] = access.password_env.into();
                fields["allowSchedules"] = access.allow_schedules.into();
                fields["enabled"] = access.confirm_impact.then_some(true).into();
                ("add", name, fields, access.confirm_impact)
            }
        };
        fields["name"] = name.as_str().into();
        let change = AccountChange {
            is_calendar: T::IS_CALENDAR,
            step: step.into(),
            fields: Some(input::flags(fields)),
            confirm_impact,
        };
        let reply = ecosystem.change_account(change).await?;
        let kind = if T::IS_CALENDAR { "calendars" } else { "mail" };
        if output::read::<Value>(&reply)?[kind][&name]["enabled"] == false {
            output::notices(&[format!(
                "nothing can read {name} until you add it again with --confirm-impact"
            )]);
        }
        output::document(reply)
    }
}
