//! What all records are made of.

use odinn_core::{
    clock::Time,
    json::{self, Text},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use uuid::Uuid;

/// An id, a name of a source, a tag.
pub type Label = Text<256>;

/// A title or a subject.
pub type ShortText = Text<4096>;

/// A description, a note or a memory.
pub type Prose = Text<100_000>;

pub const LOCAL: &str = "local";

pub fn new_id(prefix: &str) -> String {
    format!("{prefix}_{}", Uuid::now_v7().simple())
}

/// Whether `text` has the form that [`new_id`] gives.
pub fn is_made_id(text: &str) -> bool {
    text.split_once('_').is_some_and(|(prefix, rest)| {
        prefix.len() <= 8 && rest.len() == 32 && Uuid::try_parse(rest).is_ok()
    })
}

/// Trimmed, without blanks or repeats.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<Label>")]
pub struct Tags<const MAX: usize = 20>(pub Vec<String>);

impl<const MAX: usize> TryFrom<Vec<Label>> for Tags<MAX> {
    type Error = String;

    fn try_from(given: Vec<Label>) -> Result<Self, String> {
        let mut tags = Vec::new();
        for tag in given.iter().map(|tag| tag.trim().to_owned()) {
            if !tag.is_empty() && !tags.contains(&tag) {
                tags.push(tag);
            }
            if tags.len() > MAX {
                return Err(format!("there may be at most {MAX}"));
            }
        }
        Ok(Self(tags))
    }
}

/// A list that a column holds as JSON.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Listed<T>(pub Vec<T>);

impl<T: DeserializeOwned> TryFrom<String> for Listed<T> {
    type Error = serde_json::Error;

    fn try_from(column: String) -> Result<Self, Self::Error> {
        serde_json::from_str(&column).map(Self)
    }
}

impl<const MAX: usize> Tags<MAX> {
    pub(super) fn column(&self) -> String {
        json::to_string(self)
    }
}

/// What every write's reply starts with.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Stamp {
    /// For a creation, the id of what was made.
    pub id: String,
    #[serde(rename = "type")]
    kind: &'static str,
    pub at: Time,
    schema_version: u8,
    pub source: String,
}

impl Stamp {
    pub fn new(kind: &'static str, id: String, source: Option<Label>) -> Self {
        Self {
            id,
            kind,
            at: Time::now(),
            schema_version: 1,
            source: Text::or(source, LOCAL),
        }
    }

    /// For a change to something that exists.
    pub fn change(kind: &'static str, source: Option<Label>) -> Self {
        Self::new(kind, new_id("evt"), source)
    }
}

/// Who writes, and through what. Both are `local` by default.
#[derive(Deserialize, JsonSchema)]
pub struct Author {
    pub actor: Option<Label>,
    pub source: Option<Label>,
}
