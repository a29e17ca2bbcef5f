//! Tools in a model's hands. Content cannot grant authority: what a model has read decides only how
//! much the operator is asked, never what is allowed.

use std::ops::BitOr;

use odinn_core::{
    error::Error,
    json::{self, Object},
    secrets::Redactor,
};
use schemars::{
    Schema,
    transform::{RecursiveTransform, Transform},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Tool;
use crate::gate::Arguments;
use crate::gate::{Content, Declaration};

/// What has entered a model's context, beyond what its user typed. With either part, adding a
/// record needs approval.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, sqlx::Type)]
#[sqlx(transparent)]
pub struct Exposure(u8);

impl Exposure {
    pub const NONE: Self = Self(0);
    /// The owner's files or records. A request to an address of the model's making now needs
    /// approval.
    pub const PRIVATE: Self = Self(1);
    /// What a stranger may have written. Grants no longer apply.
    pub const UNTRUSTED: Self = Self(2);

    pub fn includes(self, part: Self) -> bool {
        self | part == self
    }
}

impl BitOr for Exposure {
    type Output = Self;

    fn bitor(self, more: Self) -> Self {
        Self(self.0 | more.0)
    }
}

impl From<Content> for Exposure {
    fn from(content: Content) -> Self {
        match content {
            Content::Plain => Self::NONE,
            Content::Private => Self::PRIVATE,
            Content::Untrusted => Self::UNTRUSTED,
            Content::PrivateAndUntrusted => Self::PRIVATE | Self::UNTRUSTED,
        }
    }
}

/// How a model came to make a call.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ModelsChoice {
    pub exposure: Exposure,
    pub was_offered: bool,
    /// The call's address came from the operator, or whole from a remote reply.
    pub has_safe_address: bool,
}

/// Where a model has to be for a tool to be of use.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Anywhere,
    InDraft,
    OutsideDraft,
}

/// How a tool is put to a model. One without an offer is never run for a model.
#[derive(Clone, Copy)]
pub struct Offer {
    /// The fields that a model is told of.
    fields: &'static [&'static str],
    /// It only adds a record, so it needs no approval until the model has read something.
    pub is_addition: bool,
    /// What the model may have read even so.
    tolerated: Exposure,
    /// It is offered only to a run that names it.
    pub is_on_request: bool,
    place: Place,
    /// For the tools of everyday work: its place among them, and what it is for. A small model
    /// reaches for those that are listed first, and needs telling which does what.
    pub everyday: Option<(u8, &'static str)>,
    /// Another tool that does the same for a model. Beside that one, this runs if it is called, but
    /// is not listed.
    pub twin: Option<&'static str>,
    /// Its results may be erased where they came from, so no session keeps a copy.
    pub is_transient: bool,
    /// Sets what is not the model's to choose, or what it should not have to.
    pub complete: fn(&mut Object),
    /// Takes out of a result what is of no use to a model.
    pub show: fn(&mut Value),
    /// Sets more for Odinn's own model, which can have a long result kept aside.
    pub complete_for_agent: fn(&mut Object),
    /// Each result says in its assessment whose words it holds, and the declaration adds nothing.
    pub is_quotation: bool,
    /// Fields of a result, at any depth, that only a program needs. Odinn's own model does not pay
    /// for them.
    noise: &'static [&'static str],
    /// Rewords a result for that model, once the noise is out. A string reaches it as plain text.
    view: fn(&mut Value),
    /// What that model might do about a failure.
    pub advice: fn(&Error) -> Option<&'static str>,
    /// The field in which the model names where a request goes.
    pub address: Option<&'static str>,
    /// The field that bounds a result's bytes. For Odinn's own model it is set to what fits.
    pub size_field: Option<&'static str>,
    /// In place of the schema's descriptions, which are for programs: a few words on the fields
    /// that need any.
    hints: Option<&'static [(&'static str, &'static str)]>,
}

impl Offer {
    pub const fn of(fields: &'static [&'static str]) -> Self {
        Self {
            fields,
            is_addition: false,
            tolerated: Exposure::NONE,
            is_on_request: false,
            place: Place::Anywhere,
            everyday: None,
            twin: None,
            is_transient: false,
            complete: |_| {},
            show: |_| {},
            complete_for_agent: |_| {},
            is_quotation: false,
            noise: &[],
            view: |_| {},
            advice: |_| None,
            address: None,
            size_field: None,
            hints: None,
        }
    }

    pub const fn addition(self) -> Self {
        Self {
            is_addition: true,
            ..self
        }
    }

    pub const fn tolerating(self, tolerated: Exposure) -> Self {
        Self { tolerated, ..self }
    }

    pub const fn on_request(self) -> Self {
        Self {
            is_on_request: true,
            ..self
        }
    }

    pub const fn only(self, place: Place) -> Self {
        Self { place, ..self }
    }

    pub const fn everyday(self, place: u8, purpose: &'static str) -> Self {
        Self {
            everyday: Some((place, purpose)),
            ..self
        }
    }

    pub const fn unlisted_beside(self, twin: &'static str) -> Self {
        Self {
            twin: Some(twin),
            ..self
        }
    }

    pub const fn transient(self) -> Self {
        Self {
            is_transient: true,
            ..self
        }
    }

    pub const fn shown_by(self, show: fn(&mut Value)) -> Self {
        Self { show, ..self }
    }

    pub const fn completed_for_agent_by(self, complete_for_agent: fn(&mut Object)) -> Self {
        Self {
            complete_for_agent,
            ..self
        }
    }

    pub const fn quotation(self) -> Self {
        Self {
            is_quotation: true,
            ..self
        }
    }

    pub const fn without_noise(self, noise: &'static [&'static str]) -> Self {
        Self { noise, ..self }
    }

    pub const fn viewed_by(self, view: fn(&mut Value)) -> Self {
        Self { view, ..self }
    }

    pub const fn advised_by(self, advice: fn(&Error) -> Option<&'static str>) -> Self {
        Self { advice, ..self }
    }

    pub const fn addressed_by(self, field: &'static str) -> Self {
        Self {
            address: Some(field),
            ..self
        }
    }

    pub const fn sized_by(self, field: &'static str) -> Self {
        Self {
            size_field: Some(field),
            ..self
        }
    }

    pub const fn hinting(self, hints: &'static [(&'static str, &'static str)]) -> Self {
        Self {
            hints: Some(hints),
            ..self
        }
    }

    pub const fn completed_by(self, complete: fn(&mut Object)) -> Self {
        Self { complete, ..self }
    }
}

impl Tool {
    pub fn is_offered(&self, is_in_draft: bool) -> bool {
        let elsewhere = if is_in_draft {
            Place::OutsideDraft
        } else {
            Place::InDraft
        };
        self.offer.is_some_and(|offer| offer.place != elsewhere)
    }

    /// Those that say what a call is about: the first that a model is told of, a command line, and
    /// the places.
    pub fn main_fields(&self, input: &Object) -> impl Iterator<Item = &'static str> {
        let Arguments { paths, command, .. } = self.declaration.arguments;
        let offered = self.offer.iter().flat_map(|offer| offer.fields);
        let first = offered.copied().find(|name| input.contains_key(*name));
        let others = command.iter().chain(paths).copied();
        first
            .into_iter()
            .chain(others.filter(move |name| Some(*name) != first))
    }

    /// Why a model may not make this call unasked, if it may not.
    pub(crate) fn consent_needed(&self, choice: ModelsChoice) -> Option<&'static str> {
        let offers = |quality: fn(Offer) -> bool| self.offer.is_some_and(quality);
        let is_own_idea = self
            .offer
            .is_some_and(|offer| offer.is_addition && offer.tolerated.includes(choice.exposure));
        let could_leak = choice.exposure.includes(Exposure::PRIVATE)
            && offers(|offer| offer.address.is_some())
            && !choice.has_safe_address;
        if could_leak {
            Some("the model chose the address, which could carry something out")
        } else if self.declaration.safety.retry_safe || is_own_idea {
            None
        } else if offers(|offer| offer.is_addition) {
            Some("the model would add a record")
        } else {
            Some("the model would change something")
        }
    }

    /// Reads and completes a model's input, and gives any exposure that the input itself betrays.
    pub fn take_from_model(&self, input: &mut Object) -> Exposure {
        json::read_by_schema(input, self.schema_for_reading());
        self.offer.inspect(|offer| (offer.complete)(input));
        // Writing a mask back would destroy what it hides, so the operator sees that whatever they
        // have granted.
        if json::to_string(input).contains(Redactor::MASK) {
            Exposure::UNTRUSTED
        } else {
            Exposure::NONE
        }
    }

    pub fn show_to_model(&self, output: &mut Value, redactor: &Redactor) {
        self.offer.inspect(|offer| (offer.show)(output));
        redactor.redact_within(output);
    }

    /// Makes of what any model may be shown the shorter view for Odinn's own.
    pub fn shorten_for_agent(&self, output: &mut Value) {
        if let Some(offer) = self.offer {
            remove_fields(output, offer.noise);
            (offer.view)(output);
        }
    }

    /// That view, as one text.
    pub fn view_in_words(&self, mut output: Value, redactor: &Redactor) -> String {
        self.show_to_model(&mut output, redactor);
        self.shorten_for_agent(&mut output);
        match output {
            Value::String(text) => text,
            fields => format!("{fields:#}"),
        }
    }

    /// Such as `path (required), startLine`.
    pub fn arguments_in_words(&self) -> Option<String> {
        let schema = &self.signature()?["function"]["parameters"];
        let describe = |name: &String| {
            let is_required = json::items(&schema["required"]).any(|required| required == name);
            if is_required {
                format!("{name} (required)")
            } else {
                name.clone()
            }
        };
        let names: Vec<_> = schema["properties"]
            .as_object()?
            .keys()
            .map(describe)
            .collect();
        Some(if names.is_empty() {
            "no arguments".into()
        } else {
            names.join(", ")
        })
    }

    /// Its entry in a model's tool list.
    pub fn signature(&self) -> Option<&Value> {
        let offer = self.offer?;
        Some(self.signature.get_or_init(|| {
            let parameters = match &self.foreign_schema {
                Some(_) => self.schema().into(),
                None => parameters((self.input_schema)(), offer),
            };
            let Declaration {
                name, description, ..
            } = self.declaration;
            json!({
                "type": "function",
                "function": {"name": name, "description": description, "parameters": parameters},
            })
        }))
    }
}

fn remove_fields(value: &mut Value, names: &[&str]) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| remove_fields(item, names)),
        Value::Object(fields) => {
            fields.retain(|name, _| !names.contains(&name.as_str()));
            fields
                .values_mut()
                .for_each(|field| remove_fields(field, names));
        }
        _ => {}
    }
}

fn parameters(mut schema: Schema, Offer { fields, hints, .. }: Offer) -> Value {
    RecursiveTransform(simplify).transform(&mut schema);
    if hints.is_some() {
        RecursiveTransform(|schema: &mut Schema| drop(schema.remove("description")))
            .transform(&mut schema);
    }
    let schema = schema.as_value();
    let mut properties: Object = fields
        .iter()
        .map(|&field| (field.into(), schema["properties"][field].clone()))
        .collect();
    for &(field, hint) in hints.unwrap_or_default() {
        properties[field]["description"] = hint.into();
    }
    let is_offered = |name: &&Value| name.as_str().is_some_and(|name| fields.contains(&name));
    let required: Vec<_> = json::items(&schema["required"])
        .filter(is_offered)
        .collect();
    json!({"type": "object", "properties": properties, "required": required})
}

/// Keeps what every provider understands, and what is worth its tokens on each turn.
fn simplify(schema: &mut Schema) {
    let Some(keywords) = schema.as_object_mut() else {
        return;
    };
    keywords.retain(|name, _| {
        [
            "type",
            "description",
            "enum",
            "items",
            "properties",
            "required",
        ]
        .contains(&name.as_str())
    });
    if let Some(Value::Array(choices)) = keywords.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(kind) = keywords.get_mut("type").filter(|kind| kind.is_array()) {
        *kind = kind[0].take();
    }
}
