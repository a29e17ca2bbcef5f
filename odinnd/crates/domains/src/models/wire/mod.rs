//! The formats in which providers are spoken to. A new one is a file here, and its line in
//! [`FORMATS`].

mod anthropic;
mod chat_completions;
mod responses;

use std::borrow::Cow;

use odinn_proto::replies::Picture;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::{Model, Part, partial::PartialReply, request::Request};

pub static FORMATS: &[Transport] = &[
    Transport(&chat_completions::ChatCompletions),
    Transport(&responses::Responses),
    Transport(&anthropic::Messages),
];

/// No real count is near it, and a sum of such counts cannot overflow.
const MAX_TOKENS: u64 = 1 << 32;

/// It only translates. Sending, retrying, limits and refusals are the same for all.
pub trait WireFormat: Sync {
    /// As a provider's `transport` names it.
    fn name(&self) -> &'static str;

    fn family(&self) -> Family {
        Family::OpenaiCompatible
    }

    /// The path beneath the base URL.
    fn route(&self) -> &'static [&'static str];

    /// For each request, the key among them.
    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        Vec::from_iter(key.map(|key| ("authorization", format!("Bearer {key}"))))
    }

    /// Nine letters and digits must always do.
    fn takes_call_id(&self, id: &str, model: Model<'_>) -> bool;

    /// What is not set is left out, since some models refuse even a default.
    fn encode(&self, request: &Request<'_>) -> Value;

    /// Takes in one event of a stream, or a whole reply.
    fn decode(&self, partial: &mut PartialReply, event: &Value);

    /// The part of an event that reports a failure, if it is one.
    fn failure_in<'a>(&self, event: &'a Value) -> Option<&'a Value> {
        (!event["error"].is_null()).then_some(event)
    }

    /// A reply's `reasoning`, for callers who send messages back in the flat form.
    fn flat_reasoning(&self, parts: &[Part]) -> Option<Value> {
        parts.iter().find_map(|part| match part {
            Part::Thinking(thinking) => Some(thinking.as_str().into()),
            _ => None,
        })
    }
}

/// A provider's `type`.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Family {
    OpenaiCompatible,
    Anthropic,
}

/// One of the [`FORMATS`]. It is written as its name.
#[derive(Clone, Copy)]
pub struct Transport(pub &'static dyn WireFormat);

impl Transport {
    pub const CHAT_COMPLETIONS: Self = Self(&chat_completions::ChatCompletions);
    pub const RESPONSES: Self = Self(&responses::Responses);
    pub const ANTHROPIC: Self = Self(&anthropic::Messages);

    fn names() -> Vec<&'static str> {
        FORMATS.iter().map(|format| format.0.name()).collect()
    }
}

impl Serialize for Transport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.0.name())
    }
}

impl<'de> Deserialize<'de> for Transport {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        let named = FORMATS
            .iter()
            .find(|format| format.0.name() == name)
            .copied();
        named.ok_or_else(|| {
            serde::de::Error::custom(format!("expected one of {}", Self::names().join(", ")))
        })
    }
}

impl JsonSchema for Transport {
    fn schema_name() -> Cow<'static, str> {
        "Transport".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "enum": Self::names()})
    }
}

/// An object of those that are set.
fn set_fields<const N: usize>(fields: [(&str, Option<Value>); N]) -> Value {
    fields
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
        .collect()
}

fn data_url(picture: &Picture) -> String {
    format!("data:{};base64,{}", picture.media_type, picture.data)
}

/// `text` alone where there is no picture, since not every server takes a list.
fn content(text: String, pictures: Vec<Value>, text_type: &str) -> Value {
    if pictures.is_empty() {
        return text.into();
    }
    let text = (!text.is_empty()).then(|| serde_json::json!({"type": text_type, "text": text}));
    text.into_iter().chain(pictures).collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn tokens(value: &Value) -> Option<u64> {
    value.as_u64().map(|count| count.min(MAX_TOKENS))
}

/// Adds a piece to a JSON string, or to null.
fn extend(whole: &mut Value, piece: &str) {
    match whole {
        Value::String(whole) => whole.push_str(piece),
        other => *other = piece.into(),
    }
}

/// The alphabet of tool names, which the stricter services also demand of ids.
fn is_word(id: &str, max_bytes: usize) -> bool {
    (1..=max_bytes).contains(&id.len()) && super::wire_name(id) == id
}
