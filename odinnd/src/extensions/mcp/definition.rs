//! What a server says of one of its tools.

use odinn_core::json;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Definition {
    pub description: String,
    /// As text, which takes a fraction of the memory.
    pub input_schema: Box<RawValue>,
    /// Format 11 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hints: Option<Hints>,
    /// It is no tool of the server's, but Odinn's way to its resources.
    #[serde(default, skip_serializing_if = "json::is_false")]
    pub is_for_resources: bool,
}

/// The server's own word, which allows nothing.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hints {
    pub read_only: bool,
    pub open_world: bool,
}

impl Definition {
    pub fn new(description: String, schema: &impl Serialize, hints: Hints) -> Self {
        Self {
            description,
            input_schema: serde_json::value::to_raw_value(schema).expect("a schema is JSON"),
            hints: Some(hints),
            is_for_resources: false,
        }
    }

    pub fn of(tool: &rmcp::model::Tool) -> Self {
        let annotations = tool.annotations.as_ref();
        let hints = Hints {
            read_only: annotations.and_then(|hints| hints.read_only_hint) == Some(true),
            open_world: annotations.and_then(|hints| hints.open_world_hint) == Some(true),
        };
        let description = tool.description.as_deref().unwrap_or_default();
        Self::new(description.into(), &*tool.input_schema, hints)
    }

    /// It says that it changes nothing, and not that it reaches the outside world.
    pub fn claims_to_read(&self) -> bool {
        self.hints
            .is_some_and(|hints| hints.read_only && !hints.open_world)
    }

    /// Whether what the server says `now` is what was accepted as `self`.
    pub fn covers(&self, now: &Self) -> bool {
        let schema = |tool: &Self| json::parse_own::<Value>(tool.input_schema.get().as_bytes());
        self.description == now.description
            && self.is_for_resources == now.is_for_resources
            && (self.hints.is_none() || self.hints == now.hints)
            && schema(self) == schema(now)
    }
}
