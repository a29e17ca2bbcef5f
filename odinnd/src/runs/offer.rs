//! Tools in a model's hands. Content cannot grant authority: what a model has read decides only how
//! much the operator is asked, never what is allowed.

use schemars::Schema;
use schemars::transform::{RecursiveTransform, Transform};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Tool;
use crate::json::Object;

/// The least trusted thing that has entered a model's context.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, sqlx::Type)]
#[repr(u8)]
pub enum Exposure {
    /// Only what its user typed.
    #[default]
    None = 0,
    /// The owner's files, repositories or records. Adding a record now needs approval.
    Own = 1,
    /// What a stranger may have written. Grants no longer apply.
    Untrusted = 2,
}

/// How a model came to make a call.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ModelsChoice {
    pub exposure: Exposure,
    pub was_offered: bool,
}

/// How a tool is put to a model. One without an offer is never run for a model.
#[derive(Clone, Copy)]
pub struct Offer {
    /// The fields that a model is told of.
    fields: &'static [&'static str],
    /// It only adds a record, so it needs no approval until the model has read something.
    pub is_addition: bool,
    /// Its results may be erased where they came from, so no session keeps a copy.
    pub is_transient: bool,
    /// Sets what is not the model's to choose, or what it should not have to.
    pub complete: fn(&mut Object),
}

impl Offer {
    pub const fn of(fields: &'static [&'static str]) -> Self {
        Self { fields, is_addition: false, is_transient: false, complete: |_| {} }
    }

    pub const fn addition(self) -> Self {
        Self { is_addition: true, ..self }
    }

    pub const fn transient(self) -> Self {
        Self { is_transient: true, ..self }
    }

    pub const fn completed_by(self, complete: fn(&mut Object)) -> Self {
        Self { complete, ..self }
    }
}

impl Tool {
    pub(super) fn needs_consent(&self, choice: ModelsChoice) -> bool {
        let is_own_idea =
            choice.exposure == Exposure::None && self.offer.is_some_and(|offer| offer.is_addition);
        !self.declaration.safety.retry_safe && !is_own_idea
    }

    /// Its entry in a model's tool list.
    pub fn signature(&self) -> Option<&Value> {
        let fields = self.offer?.fields;
        Some(self.signature.get_or_init(|| {
            let mut schema = (self.input_schema)();
            RecursiveTransform(simplify).transform(&mut schema);
            let schema = schema.as_value();
            let properties: Object = fields.iter().map(|&field| (field.into(), schema["properties"][field].clone())).collect();
            let required = schema["required"].as_array().cloned().unwrap_or_default();
            let parameters = json!({"type": "object", "properties": properties, "required": required});
            let function = json!({"name": self.declaration.name, "description": self.declaration.description, "parameters": parameters});
            json!({"type": "function", "function": function})
        }))
    }
}

/// Keeps what every provider understands, and what is worth its tokens on each turn.
fn simplify(schema: &mut Schema) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.retain(|name, _| {
        ["type", "description", "enum", "items", "properties", "required"].contains(&name.as_str())
    });
    if let Some(Value::Array(choices)) = keywords.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(kind) = keywords.get_mut("type").filter(|kind| kind.is_array()) {
        *kind = kind[0].take();
    }
}
