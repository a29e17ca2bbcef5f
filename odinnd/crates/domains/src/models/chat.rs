//! What a caller asks of a model.

use odinn_core::{
    error::{Error, Result},
    json::{self, Bounded, Object},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BYTES_PER_TOKEN, Message};

const MAX_TOOLS: usize = 512;

pub type MaxTokens = Bounded<1, 1_000_000, 8192>;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Chat {
    pub messages: Vec<Message>,
    /// `provider:model` or `auto`; `defaultModel` by default.
    pub model: Option<String>,
    /// The models to try if it stays down; the setting of this name by default.
    pub fallback_models: Option<Vec<String>>,
    /// What `auto` chooses for; `general` by default.
    pub task_class: Option<json::Text<256>>,
    /// From 0 to 2.
    pub temperature: Option<f64>,
    /// For the answer, thinking included; the model's setting by default.
    #[schemars(extend("default" = null))]
    pub max_tokens: Option<MaxTokens>,
    /// The model's setting by default.
    pub reasoning_effort: Option<Effort>,
    /// Up to 512, in OpenAI's form.
    #[serde(default)]
    pub tools: Vec<ToolSpec>,
    #[serde(default)]
    pub tool_choice: ToolChoice,
    #[serde(default)]
    pub stream: bool,
    /// For all attempts at one model together. Without it, only a long silence fails the call.
    pub timeout_ms: Option<Bounded<1000, 3_600_000, 60_000>>,
    /// `runtime.modelRetries` by default.
    pub retries: Option<Bounded<0, 4, 2>>,
}

/// How long a model thinks. Each takes only some of these.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "ReasoningEffort")]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

/// With `none`, the model sees the tools but may not call one.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ToolChoice {
    #[default]
    Auto,
    None,
}

/// What a model is asked with, unless a call says otherwise. What is not set is left to the
/// provider.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ModelSettings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_effort: Option<Effort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<MaxTokens>,
}

/// A tool that a model may call.
#[derive(Deserialize, JsonSchema)]
pub struct ToolSpec {
    pub function: Signature,
}

#[derive(Deserialize, JsonSchema)]
pub struct Signature {
    pub name: String,
    pub description: Option<String>,
    /// A JSON Schema.
    pub parameters: Option<Object>,
    pub strict: Option<bool>,
}

impl Chat {
    pub fn check(&self) -> Result<()> {
        if self
            .temperature
            .is_some_and(|temperature| !(0.0..=2.0).contains(&temperature))
        {
            return Err(Error::invalid_field(
                "temperature",
                "expected a number from 0 to 2",
            ));
        }
        if self.tools.len() > MAX_TOOLS {
            return Err(Error::invalid_field(
                "tools",
                format_args!("there may be at most {MAX_TOOLS}"),
            ));
        }
        Message::check_all(&self.messages)
    }

    pub fn estimated_tokens(&self) -> u64 {
        let tools = self
            .tools
            .iter()
            .map(|tool| json::size(&(&tool.function.description, &tool.function.parameters)));
        (self
            .messages
            .iter()
            .map(Message::bytes)
            .chain(tools)
            .sum::<usize>()
            / BYTES_PER_TOKEN) as u64
    }
}

impl ModelSettings {
    /// These, and for what they leave open, `usual`.
    pub fn or(self, usual: Self) -> Self {
        Self {
            reasoning_effort: self.reasoning_effort.or(usual.reasoning_effort),
            max_tokens: self.max_tokens.or(usual.max_tokens),
        }
    }
}
