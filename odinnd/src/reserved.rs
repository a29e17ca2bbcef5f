//! Sections of the configuration that no feature of this version reads.
//!
//! They are checked all the same, so that the file never holds a credential or a misspelt safeguard.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::config::{Section, Sections};
use crate::error::{Error, Result};
use crate::json::Bounded;
use crate::secrets::CredentialName;

pub fn add_to(sections: Sections) -> Sections {
    let models = sections.with::<Providers>().with::<DefaultModel>();
    models.with::<Channels>().with::<Experimental>().with::<Runtime>()
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Experimental {
    capabilities: bool,
    capsules: bool,
    counterfactual: bool,
}

impl Section for Experimental {
    const KEY: &str = "experimental";
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Runtime {
    #[serde(rename = "modelRetries")]
    _model_retries: Bounded<0, 4, 2>,
}

impl Section for Runtime {
    const KEY: &str = "runtime";
}

#[derive(Default, Deserialize)]
#[serde(transparent)]
struct DefaultModel {
    _id: String,
}

impl Section for DefaultModel {
    const KEY: &str = "defaultModel";
}

#[derive(Default, Deserialize)]
struct Providers(BTreeMap<String, Connection>);

#[derive(Default, Deserialize)]
struct Channels(BTreeMap<String, Connection>);

/// A provider or a channel, as far as its credential goes.
#[derive(Deserialize)]
struct Connection {
    #[serde(default, rename = "apiKeyEnv", alias = "tokenEnv")]
    _variable: CredentialName,
    #[serde(rename = "token", alias = "botToken", alias = "apiKey")]
    literal: Option<IgnoredAny>,
}

impl Section for Providers {
    const KEY: &str = "providers";

    fn check(&self) -> Result<()> {
        check_connections(Self::KEY, &self.0)
    }
}

impl Section for Channels {
    const KEY: &str = "channels";

    fn check(&self) -> Result<()> {
        check_connections(Self::KEY, &self.0)
    }
}

fn check_connections(key: &str, connections: &BTreeMap<String, Connection>) -> Result<()> {
    for (name, connection) in connections {
        let invalid = |reason| Err(Error::invalid_field(&format!("{key}.{name}"), reason));
        if !crate::text::is_name(name, "._-", 1..=64) {
            return invalid("a name is a letter or digit, then up to 63 letters, digits and . _ -");
        }
        if connection.literal.is_some() {
            return invalid("a credential belongs in the state folder's .env; name its variable here");
        }
    }
    Ok(())
}
