use std::fmt;

use odinn_core::{
    error::{Error, Result},
    text,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

const MAX_BYTES: usize = 256;

/// A letter or digit, then letters, digits and `. _ : / -`; at most 256 bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("pattern" = "^[A-Za-z0-9][A-Za-z0-9._:/-]*$", "maxLength" = MAX_BYTES))]
pub struct RunId(String);

impl RunId {
    pub fn generate() -> Self {
        Self::with_prefix("run")
    }

    pub fn with_prefix(prefix: &str) -> Self {
        Self(format!("{prefix}_{}", Uuid::now_v7()))
    }

    /// An id that the daemon stored or put together, which may be longer than a caller's.
    pub fn made_here(id: String) -> Self {
        Self(id)
    }

    /// The id of a run that this one gives rise to.
    pub fn child(&self, suffix: impl fmt::Display) -> Result<Self> {
        format!("{self}:{suffix}").try_into()
    }

    /// The same, under a suffix that no caller can have taken.
    pub fn fresh_child(&self) -> Self {
        Self(format!(
            "{self}:{}",
            hex::encode(&Uuid::now_v7().as_bytes()[10..])
        ))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for RunId {
    type Error = Error;

    fn try_from(id: String) -> Result<Self> {
        if !text::is_name(&id, "._:/-", 1..=MAX_BYTES) {
            return Err(Error::invalid(format!(
                "an id is a letter or digit, then letters, digits and . _ : / -, up to {MAX_BYTES} bytes in all"
            )));
        }
        Ok(Self(id))
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
