//! A conversation, in the one form that every wire format is translated to and from.

use odinn_core::{
    error::{Error, Result},
    json::{self, Object},
};
use odinn_proto::replies::Picture;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// About what a chat template puts around a message or a call.
const FRAMING_BYTES: usize = 24;
/// About what providers count for a picture of the largest size that Odinn sends.
const PICTURE_TOKENS: usize = 1600;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "ChatRole")]
pub enum Role {
    System,
    User,
    Assistant,
    Tool,
}

/// What a result in the flat form says of itself.
#[derive(Deserialize)]
struct OkFlag {
    ok: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "WrittenMessage")]
#[schemars(rename = "ChatMessage")]
pub struct Message {
    pub role: Role,
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "ChatPart")]
pub enum Part {
    Text(String),
    /// Odinn's own words in a user's message, such as the time.
    Note(String),
    Thinking(String),
    Call(ToolCall),
    Result(ToolResult),
    /// In a user's message, or after a result.
    Picture(Picture),
    /// The id of a picture that is kept aside. It becomes that picture when the model is asked.
    KeptPicture(String),
    /// It belongs to the text or the call that follows it.
    State(ProviderState),
}

/// `name` and `arguments` may also be inside `function`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "WrittenCall")]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// JSON text as the model wrote it, so perhaps not valid.
    pub arguments: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolResult {
    pub call_id: String,
    pub content: String,
    #[serde(default, skip_serializing_if = "json::is_false")]
    pub is_error: bool,
}

/// What a provider wants back unchanged, such as signed reasoning. Only its wire format looks
/// inside.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProviderState {
    /// A digest that stands for the model that made it, the only one to get it back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) origin: Option<String>,
    /// A digest of all that came before it, if the provider takes it back only after the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) bound_to: Option<String>,
    pub(super) data: Value,
}

/// A message as callers write it: by its `parts`, or in the flat form of chat completions.
#[derive(Deserialize, JsonSchema)]
struct WrittenMessage {
    role: Role,
    /// Required unless there are tool calls or parts.
    content: Option<String>,
    #[serde(default, alias = "toolCalls")]
    tool_calls: Vec<ToolCall>,
    #[serde(alias = "toolCallId")]
    tool_call_id: Option<String>,
    /// As a reply gave it. Some providers need it back beside the calls.
    reasoning: Option<Value>,
    /// As a reply gave them. They take the place of the fields above.
    #[serde(default)]
    parts: Vec<Part>,
}

#[derive(Deserialize, JsonSchema)]
struct WrittenCall {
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

impl Message {
    pub fn new(role: Role, text: impl Into<String>) -> Self {
        Self {
            role,
            parts: vec![Part::Text(text.into())],
        }
    }

    pub fn assistant(text: String, calls: Vec<ToolCall>) -> Self {
        let text = (!text.is_empty()).then_some(Part::Text(text));
        Self {
            role: Role::Assistant,
            parts: text
                .into_iter()
                .chain(calls.into_iter().map(Part::Call))
                .collect(),
        }
    }

    pub fn success(call: &ToolCall, content: String) -> Self {
        ToolResult {
            call_id: call.id.clone(),
            content,
            is_error: false,
        }
        .into()
    }

    pub fn failure(call: &ToolCall, content: String) -> Self {
        ToolResult {
            call_id: call.id.clone(),
            content,
            is_error: true,
        }
        .into()
    }

    /// What its speaker said.
    pub fn text(&self) -> String {
        let texts = self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    /// What the model reads: Odinn's notes, and then what the speaker said.
    pub(super) fn noted_text(&self) -> String {
        let mut paragraphs: Vec<&str> = self.notes().collect();
        let text = self.text();
        paragraphs.extend((!text.is_empty()).then_some(text.as_str()));
        paragraphs.join("\n\n")
    }

    pub fn notes(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Note(note) => Some(note.as_str()),
            _ => None,
        })
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts.iter().filter_map(|part| match part {
            Part::Call(call) => Some(call),
            _ => None,
        })
    }

    pub fn calls_mut(&mut self) -> impl Iterator<Item = &mut ToolCall> {
        self.parts.iter_mut().filter_map(|part| match part {
            Part::Call(call) => Some(call),
            _ => None,
        })
    }

    pub fn result(&self) -> Option<&ToolResult> {
        self.parts.iter().find_map(|part| match part {
            Part::Result(result) => Some(result),
            _ => None,
        })
    }

    pub fn result_mut(&mut self) -> Option<&mut ToolResult> {
        self.parts.iter_mut().find_map(|part| match part {
            Part::Result(result) => Some(result),
            _ => None,
        })
    }

    pub(super) fn pictures(&self) -> impl Iterator<Item = &Picture> {
        self.parts.iter().filter_map(|part| match part {
            Part::Picture(picture) => Some(picture),
            _ => None,
        })
    }

    pub fn has_pictures(&self) -> bool {
        self.parts.iter().any(Part::is_picture)
    }

    /// Takes out the pictures that are `unwanted`, and says `notice` for each.
    pub fn replace_pictures(&mut self, unwanted: impl Fn(&Part) -> bool, notice: &str) {
        let count = self
            .parts
            .extract_if(.., |part| part.is_picture() && unwanted(part))
            .count();
        let notices = format!("\n{notice}").repeat(count);
        match self.result_mut() {
            Some(result) => result.content += &notices,
            None => self
                .parts
                .extend((count > 0).then_some(Part::Text(notices))),
        }
    }

    pub fn has_state(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::State(_)))
    }

    /// Drops thinking, and state of unknown origin. Either would go to whichever provider comes
    /// next.
    pub fn drop_unowned(&mut self) {
        self.parts.retain(|part| {
            !matches!(
                part,
                Part::Thinking(_) | Part::State(ProviderState { origin: None, .. })
            )
        });
    }

    /// About what it takes of a context.
    pub fn bytes(&self) -> usize {
        FRAMING_BYTES + self.parts.iter().map(Part::bytes).sum::<usize>()
    }

    pub fn check_all(messages: &[Self]) -> Result<()> {
        if messages.is_empty() {
            return Err(Error::invalid_field("messages", "expected at least one"));
        }
        for (index, message) in messages.iter().enumerate() {
            if let Some((field, fault)) = message.fault() {
                return Err(Error::invalid_field(
                    &format!("messages[{index}].{field}"),
                    fault,
                ));
            }
        }
        Ok(())
    }

    fn fault(&self) -> Option<(&'static str, &'static str)> {
        let content = self
            .result()
            .map_or_else(|| self.noted_text(), |result| result.content.clone());
        if self.role == Role::Tool && self.result().is_none() {
            Some(("tool_call_id", "a tool's result needs it"))
        } else if self.result().is_some()
            && (self.role != Role::Tool
                || self.parts.iter().filter(|part| !part.is_picture()).count() > 1)
        {
            Some((
                "parts",
                "a message with the role `tool` has one result, and perhaps pictures",
            ))
        } else if self.has_pictures() && !matches!(self.role, Role::User | Role::Tool) {
            Some(("parts", "only the user and tools can bring pictures"))
        } else if self.calls().any(|call| call.name.is_empty()) {
            Some(("tool_calls", "each needs a name"))
        } else if content.trim().is_empty() && self.calls().next().is_none() && !self.has_pictures()
        {
            Some(("content", "it is empty"))
        } else {
            None
        }
    }
}

impl Part {
    pub fn is_picture(&self) -> bool {
        matches!(self, Self::Picture(_) | Self::KeptPicture(_))
    }

    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::Text(text) | Self::Note(text) | Self::Thinking(text) => text.len(),
            Self::Call(call) => FRAMING_BYTES + call.name.len() + call.arguments.len(),
            Self::Result(result) => result.content.len(),
            Self::State(state) => json::size(&state.data),
            Self::Picture(_) | Self::KeptPicture(_) => PICTURE_TOKENS * super::BYTES_PER_TOKEN,
        }
    }
}

impl ToolCall {
    /// Some models wrap the object in a second layer of quotes.
    pub fn input(&self) -> Result<Object> {
        let unquoted = serde_json::from_str::<String>(&self.arguments);
        json::parse_body(unquoted.as_deref().unwrap_or(&self.arguments).as_bytes())
            .map_err(|_| Error::invalid("the arguments are not a JSON object"))
    }
}

impl From<ToolResult> for Message {
    fn from(result: ToolResult) -> Self {
        Self {
            role: Role::Tool,
            parts: vec![Part::Result(result)],
        }
    }
}

impl From<WrittenMessage> for Message {
    fn from(written: WrittenMessage) -> Self {
        let WrittenMessage {
            role,
            content,
            tool_calls,
            tool_call_id,
            reasoning,
            parts,
        } = written;
        if !parts.is_empty() {
            return Self { role, parts };
        }
        let content = content.unwrap_or_default();
        if let (Role::Tool, Some(call_id)) = (role, tool_call_id) {
            // The flat form has no flag for it, and this is how Odinn words a failure.
            let is_error = serde_json::from_str(&content).is_ok_and(|OkFlag { ok }| !ok);
            return ToolResult {
                call_id,
                content,
                is_error,
            }
            .into();
        }
        let unowned = |data| {
            Part::State(ProviderState {
                origin: None,
                bound_to: None,
                data,
            })
        };
        let mut parts = match reasoning {
            Some(Value::String(thinking)) => vec![Part::Thinking(thinking)],
            Some(Value::Array(blocks)) => blocks.into_iter().map(unowned).collect(),
            _ => Vec::new(),
        };
        parts.extend(Self::assistant(content, tool_calls).parts);
        Self { role, parts }
    }
}

impl From<WrittenCall> for ToolCall {
    fn from(WrittenCall { id, function, flat }: WrittenCall) -> Self {
        let Function { name, arguments } = function.unwrap_or(flat);
        Self {
            id,
            name,
            arguments,
        }
    }
}
