//! What can be wrong with an account, in Odinn's own words, and what last was.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use odinn_core::error::{Error, Kind, Result};
use secrecy::{ExposeSecret, SecretString};

use super::{Login, Resource};

const DEADLINE: Duration = Duration::from_secs(30);

/// The code of an error that is the account's, and not one call's.
const ACCOUNT_FAULT: &str = "ACCOUNT_FAULT";

#[derive(Clone, Copy)]
pub enum Fault {
    NoSecret,
    Unreachable,
    NoTls,
    Certificate,
    Password,
    AppPassword,
    Garbled,
}

/// By kind and name.
#[derive(Default)]
pub struct Faults(Mutex<BTreeMap<(&'static str, String), Error>>);

impl Faults {
    pub fn of<T: Resource>(&self, name: &str) -> Option<Error> {
        self.all().get(&(T::COMMAND, name.into())).cloned()
    }

    pub fn forget<T: Resource>(&self, name: &str) {
        self.all().remove(&(T::COMMAND, name.into()));
    }

    fn all(&self) -> MutexGuard<'_, BTreeMap<(&'static str, String), Error>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Fault {
    /// For a connection that was not made.
    pub fn of_connecting(cause: &impl ToString) -> Self {
        if cause.to_string().contains("certificate") {
            Self::Certificate
        } else {
            Self::Unreachable
        }
    }
}

impl<T: Resource> Login<'_, T> {
    pub fn fault(&self, fault: Fault) -> Error {
        let again = format!("`odinn config {} add {}`", T::COMMAND, self.name);
        let (cause, hint) = match fault {
            Fault::NoSecret => ("its password or address is not stored", format!("Run {again} again.")),
            Fault::Unreachable => ("its server cannot be reached", format!("Check the network, and the host and the port that {again} was given.")),
            Fault::NoTls => ("its server offers no TLS there, and no password is sent without", "Use the port for TLS: 993 for IMAP, and 465 or 587 for SMTP.".into()),
            Fault::Certificate => ("its server's certificate is not trusted", "Check the host's name. For an authority of your own, run `odinn config set network.caFile FILE`.".into()),
            Fault::Password => ("its server refuses the user name or the password", format!("Check both, and run {again} again.")),
            Fault::AppPassword => ("its provider refuses the password, and wants an app password", format!("Make one in the provider's security settings, and give it to {again}.")),
            Fault::Garbled => ("its server does not answer as it should", format!("Try again later, and check the address that {again} was given.")),
        };
        self.failure(cause).hint(hint)
    }

    pub fn failure(&self, cause: &str) -> Error {
        Error::new(
            Kind::Remote,
            format!("the {} account {}: {cause}", T::COMMAND, self.name),
        )
        .coded(ACCOUNT_FAULT)
    }

    pub fn secret(&self) -> Result<&str> {
        self.secret
            .as_ref()
            .map(SecretString::expose_secret)
            .ok_or_else(|| self.fault(Fault::NoSecret))
    }

    /// Gives `work` a deadline, and notes how the account has done.
    pub async fn attempt<O>(&self, work: impl Future<Output = Result<O>>) -> Result<O> {
        let world = &self.context.world;
        let outcome = world
            .outbound
            .within(DEADLINE, work)
            .await
            .map_err(|error| match error.kind {
                Kind::Timeout => self.fault(Fault::Unreachable),
                _ => error,
            });
        match &outcome {
            Err(error) if error.code == Some(ACCOUNT_FAULT) => drop(
                world
                    .faults
                    .all()
                    .insert((T::COMMAND, self.name.into()), error.clone()),
            ),
            Err(_) => {}
            Ok(_) => world.faults.forget::<T>(self.name),
        }
        outcome
    }
}
