//! Adding, trying and removing mail and calendar accounts. Their secrets go to `.env`.

mod new;

use std::time::Duration;

use futures_util::future::join_all;
use odinn_core::{
    config::Section,
    digest,
    error::{Error, Result},
    json,
    secrets::CredentialName,
};
use odinn_domains::outside::{
    accounts::{
        Fault, Login, Resource,
        config::{Account, Accounts, Calendar, Mail, SCHEDULES_IMPACT},
    },
    calendar, mail,
};
use odinn_engine::gate::{Capability, Policy};
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Serialize;
use serde_json::{Value, json};

use self::new::Settled;
pub use self::new::{CalendarFields, MailFields, New};
use super::{Editor, edit, key::assign, set_secret, unconfirmed};
use crate::services::Services;

const OWN_VARIABLES: &str = "ODINN_ACCOUNT_";
const DOCTORS_PATIENCE: Duration = Duration::from_secs(5);

/// What differs between mail and calendars here.
pub trait Kind: Resource + Clone + Serialize + Send + Sync + 'static {
    /// Under `accounts`.
    const KEY: &str;
    const READING: Capability;
    type Fields;

    fn settle(fields: Self::Fields, old: Option<&Self>) -> Result<Settled<Self>>;
    fn check(login: &Login<'_, Self>) -> impl Future<Output = Result<()>> + Send;
}

impl Kind for Mail {
    const KEY: &str = "mail";
    const READING: Capability = Capability::EMAIL_READ;
    type Fields = MailFields;

    fn settle(fields: MailFields, old: Option<&Self>) -> Result<Settled<Self>> {
        fields.settle(old)
    }
    async fn check(login: &Login<'_, Self>) -> Result<()> {
        mail::check(login).await
    }
}

impl Kind for Calendar {
    const KEY: &str = "calendars";
    const READING: Capability = Capability::CALENDAR_READ;
    type Fields = CalendarFields;

    fn settle(fields: CalendarFields, old: Option<&Self>) -> Result<Settled<Self>> {
        fields.settle(old)
    }
    async fn check(login: &Login<'_, Self>) -> Result<()> {
        calendar::check(login).await
    }
}

#[derive(Serialize, JsonSchema)]
pub struct AccountList {
    ok: bool,
    #[serde(flatten)]
    accounts: Accounts,
    /// What went wrong when each was last used.
    problems: Vec<String>,
}

impl AccountList {
    pub fn of(services: &Services) -> Self {
        let problems = problems(services)
            .into_iter()
            .map(|problem| format!("{}. {}", problem.message, problem.next_action()));
        Self {
            ok: true,
            accounts: services.config.settings().get::<Accounts>().clone(),
            problems: problems.collect(),
        }
    }
}

/// Nothing is saved unless the account works.
pub async fn add<T: Kind>(
    services: &Services,
    editor: Editor,
    new: New<T::Fields>,
) -> Result<AccountList> {
    let New {
        name,
        password,
        password_env,
        enabled,
        allow_schedules,
        place,
    } = new;
    if allow_schedules == Some(true) && !editor.impact_confirmed {
        return Err(unconfirmed(SCHEDULES_IMPACT));
    }
    Accounts::check_name(&name)?;
    let context = services.remote_context();
    let old = T::accounts(context.settings.get()).get(&name);
    let Settled {
        place,
        is_where_it_was,
        secret,
    } = T::settle(place, old.map(|old| &old.place))?;

    let secret = secret
        .or(password.filter(|password| !password.is_empty()))
        .map(SecretString::from);
    let kept = old
        .filter(|_| is_where_it_was)
        .map(|old| old.secret_env.to_string());
    let variable = secret
        .as_ref()
        .map(|_| own_variable::<T>(&name))
        .or(password_env)
        .or(kept);
    let account = Account {
        enabled: enabled.or(old.map(|old| old.enabled)).unwrap_or_default(),
        allow_schedules: allow_schedules
            .or(old.map(|old| old.allow_schedules))
            .unwrap_or_default(),
        secret_env: CredentialName::try_from(variable.unwrap_or_default())
            .map_err(|reason| Error::invalid_field("passwordEnv", reason))?,
        place,
    };

    let mut login = Login::new(&context, &name, &account);
    if let Some(secret) = &secret {
        login.secret = Some(services.secrets.check(&account.secret_env, secret)?.into());
    }
    let tried = T::check(&login).await;
    services.world.faults.forget::<T>(&name);
    tried.map_err(|error| error.within("nothing was saved"))?;

    if let Some(secret) = secret {
        set_secret(services, editor, account.secret_env.to_string(), secret).await?;
    }
    replace(services, editor, name, Some(account)).await
}

pub async fn remove<T: Kind>(
    services: &Services,
    editor: Editor,
    name: String,
) -> Result<AccountList> {
    stored::<T>(services, &name)?;
    replace::<T>(services, editor, name, None).await
}

pub async fn test<T: Kind>(services: &Services, name: String) -> Result<Value> {
    let account = stored::<T>(services, &name)?;
    T::check(&Login::new(&services.remote_context(), &name, &account)).await?;
    Ok(json!({"ok": true, "name": name}))
}

/// Tries each account, side by side.
pub async fn examine(services: &Services) -> Vec<Error> {
    let (mail, calendars) = tokio::join!(
        examine_all::<Mail>(services),
        examine_all::<Calendar>(services)
    );
    [mail, calendars].concat()
}

/// Without trying any.
pub fn problems(services: &Services) -> Vec<Error> {
    let settings = services.config.settings();
    let (Accounts { mail, calendars }, faults) = (settings.get(), &services.world.faults);
    let of_mail = mail.keys().filter_map(|name| faults.of::<Mail>(name));
    of_mail
        .chain(
            calendars
                .keys()
                .filter_map(|name| faults.of::<Calendar>(name)),
        )
        .collect()
}

async fn examine_all<T: Kind>(services: &Services) -> Vec<Error> {
    let context = &services.remote_context();
    let logins = Vec::from_iter(
        T::accounts(context.settings.get())
            .iter()
            .map(|(name, account)| Login::new(context, name, account)),
    );
    let outcomes = join_all(
        logins
            .iter()
            .map(|login| tokio::time::timeout(DOCTORS_PATIENCE, T::check(login))),
    )
    .await;
    let problem = |(login, outcome): (&Login<'_, T>, Result<Result<()>, _>)| {
        outcome
            .unwrap_or_else(|_| Err(login.fault(Fault::Unreachable)))
            .err()
    };
    logins.iter().zip(outcomes).filter_map(problem).collect()
}

fn stored<T: Kind>(services: &Services, name: &str) -> Result<Account<T>> {
    let unknown = || {
        Error::not_found("account", name)
            .hint(format!("`odinn config {} list` lists them.", T::COMMAND))
    };
    T::accounts(services.config.settings().get())
        .get(name)
        .cloned()
        .ok_or_else(unknown)
}

async fn replace<T: Kind>(
    services: &Services,
    editor: Editor,
    name: String,
    account: Option<Account<T>>,
) -> Result<AccountList> {
    let own = own_variable::<T>(&name);
    let is_unused = account
        .as_ref()
        .is_none_or(|account| *account.secret_env != own);
    let is_enabled = account.as_ref().is_some_and(|account| account.enabled);
    let declarations = services.executor.registry.declarations();
    let readers = Vec::from_iter(
        declarations
            .iter()
            .filter(|tool| is_enabled && tool.main_capability() == T::READING)
            .map(|tool| tool.name),
    );
    let editing = edit(services, editor, move |before, document| {
        let mut all = T::accounts(before.settings.get()).clone();
        match account {
            Some(account) => all.insert(name, account),
            None => all.remove(&name),
        };
        super::policy::refuse_stale(before)?;
        assign(
            document,
            &format!("{}.{}", <Accounts as Section>::KEY, T::KEY),
            json::to_value(&all),
        )?;
        let grants = before
            .settings
            .get::<Policy>()
            .scoped_grants_for(&readers)
            .filter(|_| editor.impact_confirmed);
        grants.map_or(Ok(()), |grants| {
            assign(document, "policy.scopedCapabilities", json!(grants))
        })
    });
    editing.await?;

    if is_unused && services.secrets.value(&own).is_some() {
        let secrets = services.secrets.clone();
        tokio::task::spawn_blocking(move || secrets.forget(&own)).await??;
    }
    Ok(AccountList::of(services))
}

/// Two names may differ only in what a variable's cannot hold.
fn own_variable<T: Kind>(name: &str) -> String {
    format!(
        "{OWN_VARIABLES}{}_{name}_{:.6}_SECRET",
        T::COMMAND,
        digest::bare(name)
    )
    .to_uppercase()
    .replace(['-', '.'], "_")
}
