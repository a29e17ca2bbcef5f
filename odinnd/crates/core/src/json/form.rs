//! Fields that people fill in.

use std::{borrow::Cow, ops::Deref};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Object;

/// An update sends this blank to clear it.
const CLEARABLE: &str = "description";

/// The input of something that takes none.
#[derive(Deserialize, JsonSchema)]
pub struct Nothing {}

/// Trims the text fields, and leaves out those that are blank or null.
pub fn tidy(fields: &Object) -> Object {
    let tidied = fields.iter().filter_map(|(name, value)| match value {
        Value::Null => None,
        Value::String(text) if text.trim().is_empty() && name != CLEARABLE => None,
        Value::String(text) => Some((name.clone(), text.trim().into())),
        other => Some((name.clone(), other.clone())),
    });
    tidied.collect()
}

/// The schema of an input that is tidied first, so that a field which may be left out may be null.
pub fn with_nulls(mut schema: Schema) -> Schema {
    let required = schema
        .get("required")
        .and_then(Value::as_array)
        .cloned()
        .unwrap_or_default();
    for (name, field) in schema
        .get_mut("properties")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten()
    {
        if field["type"].is_string()
            && field["enum"].is_null()
            && !required.contains(&name.as_str().into())
        {
            field["type"] = json!([field["type"], "null"]);
        }
    }
    schema
}

/// Text of at most `MAX` characters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Text<const MAX: usize>(String);

impl<const MAX: usize> Text<MAX> {
    /// `text` if there is one.
    pub fn or(text: Option<Self>, default: &str) -> String {
        text.map_or_else(|| default.into(), |text| text.0)
    }
}

impl<const MAX: usize> TryFrom<String> for Text<MAX> {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.len() > MAX && text.chars().nth(MAX).is_some() {
            return Err(format!("it is over {MAX} characters"));
        }
        Ok(Self(text))
    }
}

impl<const MAX: usize> From<Text<MAX>> for String {
    fn from(text: Text<MAX>) -> Self {
        text.0
    }
}

impl<const MAX: usize> Deref for Text<MAX> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<const MAX: usize> JsonSchema for Text<MAX> {
    fn schema_name() -> Cow<'static, str> {
        format!("Text_{MAX}").into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "maxLength": MAX})
    }
}
