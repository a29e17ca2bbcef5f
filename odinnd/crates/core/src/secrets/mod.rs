//! Credentials and keys, and keeping them out of everything that is logged, recorded or reported.

mod env_file;
mod key;
mod literal;
mod redact;

use std::{
    ops::Deref,
    sync::{Arc, Mutex, PoisonError},
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use self::env_file::Variable;
pub use self::{key::PrivateKey, redact::Redactor};
use crate::{
    error::{Error, Result},
    state::{self, StateDir, Watched},
};

const MAX_SECRET_BYTES: usize = 16 << 10;

pub struct Secrets {
    pub gateway_token: Token,
    /// The credentials in the daemon's own environment, which cannot change.
    inherited: Vec<Variable>,
    env_file: Watched<Arc<Known>>,
    /// Makes reading and rewriting the file one step.
    storing: Mutex<()>,
}

#[derive(Default)]
struct Known {
    from_file: Vec<Variable>,
    redactor: Arc<Redactor>,
    env_problem: Option<Error>,
}

impl Secrets {
    /// Makes the gateway token on first use.
    pub fn open(state: &StateDir) -> Result<Self> {
        let inherited = std::env::vars_os()
            .filter_map(|(name, value)| {
                Some((name.into_string().ok()?, value.into_string().ok()?.into()))
            })
            .filter(|(name, _)| is_credential_name(name))
            .collect();
        let env_file = Watched::new(state.env(), Arc::default());
        Ok(Self {
            gateway_token: Token::kept_in(state)?,
            inherited,
            env_file,
            storing: Mutex::default(),
        })
    }

    pub fn redactor(&self) -> Arc<Redactor> {
        self.known().redactor.clone()
    }

    /// The file wins over the environment, since only the file can change while the daemon runs.
    pub fn value(&self, name: &str) -> Option<SecretString> {
        let known = self.known();
        let named = known
            .from_file
            .iter()
            .rev()
            .chain(&self.inherited)
            .filter(|(own, _)| own == name);
        named
            .map(|(_, value)| value.expose_secret().trim())
            .find(|value| !value.is_empty())
            .map(Into::into)
    }

    /// Writes a value to `<state>/.env`, once `approve` has passed. Blocks on the disk.
    pub fn store(
        &self,
        name: &CredentialName,
        value: &SecretString,
        approve: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let _storing = self.storing.lock().unwrap_or_else(PoisonError::into_inner);
        let value = self.check(name, value)?;
        let content = state::read(self.env_file.path())?.unwrap_or_default();
        approve()?;
        state::write(
            self.env_file.path(),
            env_file::with(&String::from_utf8_lossy(&content), name, value).as_bytes(),
        )
    }

    /// Takes a variable out of `<state>/.env`. Blocks on the disk.
    pub fn forget(&self, name: &str) -> Result<()> {
        let _storing = self.storing.lock().unwrap_or_else(PoisonError::into_inner);
        self.env_problem().map_or(Ok(()), Err)?;
        let Some(content) = state::read(self.env_file.path())? else {
            return Ok(());
        };
        let rest = env_file::without(&String::from_utf8_lossy(&content), name);
        state::write(self.env_file.path(), rest.as_bytes())
    }

    /// The value as it would be stored, if it could be.
    pub fn check<'v>(&self, name: &str, value: &'v SecretString) -> Result<&'v str> {
        let value = value.expose_secret().trim_start_matches('\u{feff}').trim();
        if name.is_empty()
            || !(1..=MAX_SECRET_BYTES).contains(&value.len())
            || value.contains(char::is_control)
        {
            return Err(
                Error::invalid("a secret has a name, and one line of up to 16 KiB")
                    .hint("Give the value alone."),
            );
        }
        self.env_problem().map_or(
            Ok(value),
            |problem| Err(problem.within("nothing was saved")),
        )
    }

    /// Why some of `<state>/.env` could not be read.
    pub fn env_problem(&self) -> Option<Error> {
        self.known().env_problem.clone()
    }

    fn known(&self) -> Arc<Known> {
        self.env_file.get(|content, _| {
            let (from_file, problem) = env_file::values(content);
            let values = from_file
                .iter()
                .chain(&self.inherited)
                .map(|(_, value)| value)
                .chain([&self.gateway_token.0]);
            Arc::new(Known {
                redactor: Arc::new(Redactor::knowing(values.map(ExposeSecret::expose_secret))),
                env_problem: problem.map(|problem| problem.within(self.env_file.path().display())),
                from_file,
            })
        })
    }
}

/// The credentials that this process has, and that one with a bare environment would lack.
pub fn only_in_environment(state: &StateDir) -> Vec<String> {
    let (stored, _) = env_file::values(Ok(&state::read(&state.env())
        .ok()
        .flatten()
        .unwrap_or_default()));
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    names
        .filter(|name| is_credential_name(name) && stored.iter().all(|(stored, _)| stored != name))
        .collect()
}

/// 32 random bytes, as unpadded base64url.
pub struct Token(SecretString);

impl Token {
    const LENGTH: usize = 43;

    pub fn random() -> Self {
        Self(URL_SAFE_NO_PAD.encode(random_bytes::<32>()).into())
    }

    fn kept_in(state: &StateDir) -> Result<Self> {
        let path = state.token();
        let Some(stored) = state::read(&path)? else {
            let token = Self::random();
            state::write(&path, format!("{}\n", token.expose()).as_bytes())?;
            return Ok(token);
        };
        let stored = String::from_utf8_lossy(stored.trim_ascii());
        if stored.len() < Self::LENGTH || !stored.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(
                Error::invalid(format!("{} does not hold a token", path.display()))
                    .hint("Delete the file; the next start makes a new one."),
            );
        }
        Ok(Self(stored.as_ref().into()))
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }

    /// Compares in constant time.
    pub fn matches(&self, offered: &str) -> bool {
        self.expose().as_bytes().ct_eq(offered.as_bytes()).into()
    }
}

pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the OS supplies random bytes");
    bytes
}

const CREDENTIAL_ENDINGS: [&str; 7] = [
    "API_KEY",
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "CLIENT_ID",
    "APP_ID",
    "TENANT_ID",
];

fn is_credential_name(name: &str) -> bool {
    name.len() <= 128
        && name.starts_with(|first: char| first.is_ascii_uppercase())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_')
        && CREDENTIAL_ENDINGS
            .iter()
            .any(|ending| name.ends_with(ending))
}

/// The name of a variable that holds a credential, or empty for none. Only names of this form are
/// accepted, so that no setting can send `PATH` or `HOME` to a remote service.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct CredentialName(String);

impl Deref for CredentialName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for CredentialName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if name.is_empty() || is_credential_name(&name) {
            return Ok(Self(name));
        }
        Err(format!(
            "expected the name of a variable, in capitals, that ends in {}",
            CREDENTIAL_ENDINGS.join(", ")
        ))
    }
}

/// Checks the name of a provider or a channel, and that its `entry` at `key` holds no credential.
pub fn check_connection(key: &str, name: &str, entry: &serde_json::Value) -> Result<()> {
    let fault = if !crate::text::is_name(name, "._-", 1..=64) {
        "a name is a letter or digit, then up to 63 letters, digits and . _ -"
    } else if ["token", "botToken", "apiKey"]
        .iter()
        .any(|field| !entry[field].is_null())
    {
        "a credential belongs in the state folder's .env; name its variable here"
    } else {
        return Ok(());
    };
    Err(Error::invalid_field(key, fault))
}
