//! Credentials and keys, and keeping them out of everything that is logged, recorded or reported.

mod env_file;
mod key;
mod redact;

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use subtle::ConstantTimeEq;

pub use self::key::PrivateKey;
pub use self::redact::Redactor;
use crate::error::{Error, Result};
use crate::state::{self, StateDir, Watched};

pub struct Secrets {
    pub gateway_token: Token,
    /// The credentials in the daemon's own environment, which cannot change.
    inherited: Vec<SecretString>,
    env_file: Watched<Arc<Known>>,
}

#[derive(Default)]
struct Known {
    redactor: Arc<Redactor>,
    env_problem: Option<Error>,
}

impl Secrets {
    /// Makes the gateway token on first use.
    pub fn open(state: &StateDir) -> Result<Self> {
        let inherited = std::env::vars_os()
            .filter(|(name, _)| name.to_str().is_some_and(is_credential_name))
            .filter_map(|(_, value)| value.into_string().ok().map(SecretString::from))
            .collect();
        let env_file = Watched::new(state.env(), Arc::default());
        Ok(Self { gateway_token: Token::kept_in(state)?, inherited, env_file })
    }

    pub fn redactor(&self) -> Arc<Redactor> {
        self.known().redactor.clone()
    }

    /// Why some of `<state>/.env` could not be read.
    pub fn env_problem(&self) -> Option<Error> {
        self.known().env_problem.clone()
    }

    fn known(&self) -> Arc<Known> {
        self.env_file.get(|content, _| {
            let (from_file, problem) = env_file::values(content);
            let values = from_file.iter().chain(&self.inherited).chain([&self.gateway_token.0]);
            Arc::new(Known {
                redactor: Arc::new(Redactor::knowing(values.map(ExposeSecret::expose_secret))),
                env_problem: problem.map(|problem| problem.within(self.env_file.path().display())),
            })
        })
    }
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
            return Err(Error::invalid(format!("{} does not hold a token", path.display()))
                .hint("Delete the file; the next start makes a new one."));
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

fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the OS supplies random bytes");
    bytes
}

const CREDENTIAL_ENDINGS: [&str; 7] =
    ["API_KEY", "TOKEN", "SECRET", "PASSWORD", "CLIENT_ID", "APP_ID", "TENANT_ID"];

fn is_credential_name(name: &str) -> bool {
    name.len() <= 128
        && name.starts_with(|first: char| first.is_ascii_uppercase())
        && name.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_')
        && CREDENTIAL_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// The name of a variable that holds a credential, or empty for none. Only names of this form are
/// accepted, so that no setting can send `PATH` or `HOME` to a remote service.
#[derive(Default, Deserialize)]
#[serde(try_from = "String")]
pub struct CredentialName;

impl TryFrom<String> for CredentialName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if name.is_empty() || is_credential_name(&name) {
            return Ok(Self);
        }
        Err(format!(
            "expected the name of a variable, in capitals, that ends in {}",
            CREDENTIAL_ENDINGS.join(", ")
        ))
    }
}
