//! A model's whole answer.

use odinn_core::error::Error;
pub use odinn_proto::replies::outputs::Shortfall;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Message, Part, Role, ToolCall, Usage};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "ChatReply")]
pub struct Reply {
    pub provider: String,
    pub model: String,
    pub id: String,
    pub content: String,
    pub tool_calls: Vec<ToolCall>,
    /// In the provider's own word, such as `stop` or `length`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finish_reason: Option<String>,
    /// Why `content` is less than an answer, if it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incomplete: Option<Shortfall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<Value>,
    /// Present if there is more to it than `content` and `toolCalls`. Send them back as the
    /// assistant's message.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Part>,
    /// Absent if the provider reports none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// The models that were tried before this one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fallback_from: Vec<Outage>,
}

/// A model that stayed down.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Outage {
    pub model: String,
    pub cause: String,
}

impl Outage {
    /// The failure of the last model, with those of the others.
    pub fn recount(outages: &[Self], last: Error) -> Error {
        outages.iter().fold(last, |error, Self { model, cause }| {
            error.adding(format_args!("{model} failed too: {cause}"))
        })
    }
}

impl Reply {
    /// As the next request has it.
    pub fn message(&self) -> Message {
        if self.parts.is_empty() {
            Message::assistant(self.content.clone(), self.tool_calls.clone())
        } else {
            Message {
                role: Role::Assistant,
                parts: self.parts.clone(),
            }
        }
    }

    /// Brings `parts` in line with a changed `content`, and with calls that were added. All state
    /// stays.
    pub fn rewrite_parts(&mut self) {
        let mut content = (!self.content.is_empty()).then(|| self.content.clone());
        let mut added_calls = self.tool_calls.iter();
        self.parts.retain_mut(|part| match part {
            Part::Text(text) => content.take().map(|content| *text = content).is_some(),
            Part::Call(_) => added_calls.next().is_some(),
            _ => true,
        });
        if !self.parts.is_empty() {
            self.parts.extend(added_calls.cloned().map(Part::Call));
        }
    }
}
