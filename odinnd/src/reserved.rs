//! Sections of the configuration that no feature of this version reads.
//!
//! They are checked all the same, so that the file never holds a credential or a misspelt safeguard.

use serde::Deserialize;

use crate::config::{Section, Sections};
use crate::error::Result;
use crate::json::{self, Object};
use crate::secrets::{self, CredentialName};

pub fn add_to(sections: Sections) -> Sections {
    sections.with::<Channels>()
}

#[derive(Default, Deserialize)]
struct Channels(Object);

impl Section for Channels {
    const KEY: &str = "channels";

    fn check(&self) -> Result<()> {
        self.0.iter().try_for_each(|(name, entry)| {
            let key = format!("channels.{name}");
            secrets::check_connection(&key, name, entry)?;
            json::decode_field::<Channel>(&key, entry).map(drop)
        })
    }
}

#[derive(Deserialize)]
struct Channel {
    #[serde(default, rename = "tokenEnv")]
    _variable: CredentialName,
}
