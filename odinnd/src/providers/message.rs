//! A conversation, in the one form that both transports are translated to and from.

use std::ops::Add;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::error::{Error, Result};
use crate::json::{self, Object};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "ChatRole")]
pub enum Role {
    System,
    User,
    Assistant,
    Tool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ChatMessage")]
pub struct Message {
    pub role: Role,
    /// Required unless there are tool calls.
    #[serde(default, deserialize_with = "text_or_null")]
    pub content: String,
    #[serde(default, alias = "toolCalls", skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    #[serde(alias = "toolCallId", skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<String>,
    /// As a reply gave it. Some providers need it back beside the calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<Value>,
}

/// `name` and `arguments` may also be inside `function`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "FlatOrNested")]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// JSON text as the model wrote it, so perhaps not valid.
    pub arguments: String,
}

#[derive(Deserialize, JsonSchema)]
struct FlatOrNested {
    id: String,
    function: Option<Function>,
    #[serde(flatten)]
    flat: Function,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Function {
    name: String,
    arguments: String,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<Value>,
    /// Absent if the provider reports none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", into = "ShownUsage")]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cost_usd: Option<f64>,
}

/// Each count under both of the names that clients look for.
#[derive(Serialize, JsonSchema)]
struct ShownUsage {
    #[serde(rename = "inputTokens")]
    input: u64,
    #[serde(rename = "outputTokens")]
    output: u64,
    #[serde(rename = "totalTokens")]
    total: u64,
    prompt_tokens: u64,
    completion_tokens: u64,
    total_tokens: u64,
    source: &'static str,
    /// If the provider states it, or the model has a price.
    #[serde(rename = "costUsd", skip_serializing_if = "Option::is_none")]
    cost: Option<f64>,
}

/// An object of those that are set.
pub fn set_fields<const N: usize>(fields: [(&str, Option<Value>); N]) -> Value {
    fields.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

fn text_or_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

impl Message {
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self { role, content: content.into(), tool_calls: Vec::new(), tool_call_id: None, reasoning: None }
    }

    pub fn result(call: &ToolCall, content: String) -> Self {
        Self { tool_call_id: Some(call.id.clone()), ..Self::new(Role::Tool, content) }
    }

    pub fn check_all(messages: &[Self]) -> Result<()> {
        if messages.is_empty() {
            return Err(Error::invalid_field("messages", "expected at least one"));
        }
        for (index, message) in messages.iter().enumerate() {
            let (field, fault) = match message.role {
                Role::Tool if message.tool_call_id.is_none() => ("tool_call_id", "a tool's result needs it"),
                _ if message.tool_calls.iter().any(|call| call.name.is_empty()) => {
                    ("tool_calls", "each needs a name")
                }
                _ if message.content.trim().is_empty() && message.tool_calls.is_empty() => {
                    ("content", "it is empty")
                }
                _ => continue,
            };
            return Err(Error::invalid_field(&format!("messages[{index}].{field}"), fault));
        }
        Ok(())
    }

    /// It is the result of a call that failed.
    pub fn reports_failure(&self) -> bool {
        self.content.starts_with(r#"{"ok":false"#)
    }

    /// About what it takes of a context.
    pub fn bytes(&self) -> usize {
        const FRAMING: usize = 24;
        let calls = self.tool_calls.iter().map(|call| FRAMING + call.name.len() + call.arguments.len());
        FRAMING + self.content.len() + calls.sum::<usize>()
    }
}

impl Reply {
    pub fn is_cut_short(&self) -> bool {
        is_limit(self.finish_reason.as_deref())
    }
}

/// Whether a finish reason says that the tokens ran out.
pub fn is_limit(reason: Option<&str>) -> bool {
    matches!(reason, Some("length" | "max_tokens" | "model_context_window_exceeded"))
}

impl ToolCall {
    pub fn input(&self) -> Result<Object> {
        json::parse_body(self.arguments.as_bytes())
            .map_err(|_| Error::invalid("the arguments are not a JSON object"))
    }
}

impl From<FlatOrNested> for ToolCall {
    fn from(FlatOrNested { id, function, flat }: FlatOrNested) -> Self {
        let Function { name, arguments } = function.unwrap_or(flat);
        Self { id, name, arguments }
    }
}

impl Usage {
    pub fn total(&self) -> u64 {
        self.input_tokens + self.output_tokens
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self {
            input_tokens: self.input_tokens + more.input_tokens,
            output_tokens: self.output_tokens + more.output_tokens,
            cost_usd: self.cost_usd.into_iter().chain(more.cost_usd).reduce(f64::add),
        }
    }
}

impl From<Usage> for ShownUsage {
    fn from(usage: Usage) -> Self {
        let (input, output, total, cost) =
            (usage.input_tokens, usage.output_tokens, usage.total(), usage.cost_usd);
        Self {
            input,
            output,
            total,
            prompt_tokens: input,
            completion_tokens: output,
            total_tokens: total,
            source: "provider",
            cost,
        }
    }
}
