//! A chat, fitted to one model: one system prompt, names and ids that it takes, and no state but
//! its own.
//!
//! How a message is fitted depends only on those before it, so a conversation that grows gives
//! requests that grow.

use std::collections::HashSet;

use odinn_core::{
    digest,
    json::{self, Object},
};
use serde::Serialize;
use serde_json::json;

use super::{
    Chat, Effort, Message, Model, ModelSettings, Part, Role, ToolChoice,
    chat::{Signature, ToolSpec},
    message::ProviderState,
    names::Names,
};

/// So many letters and digits make an id that every provider takes. Mistral takes no other.
pub const PLAIN_ID_CHARS: usize = 9;

pub struct Request<'a> {
    pub model: Model<'a>,
    /// All the system messages as one, since some chat templates refuse a second.
    pub system: String,
    pub messages: Vec<Message>,
    pub tools: Vec<WireTool<'a>>,
    /// The model is shown the tools, but must answer in words.
    pub forbids_calls: bool,
    pub temperature: Option<f64>,
    pub max_tokens: Option<usize>,
    pub effort: Option<Effort>,
    pub stream: bool,
    pub names: Names,
    /// Stands for the model, in the state that it makes.
    pub origin: String,
    /// Of the tools, the system prompt and the messages.
    pub digest: String,
}

#[derive(Serialize)]
pub struct WireTool<'a> {
    pub name: String,
    pub description: Option<&'a str>,
    pub parameters: Object,
    pub strict: Option<bool>,
}

/// Whether the model gets back the state that it made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OwnState {
    Returned,
    Withheld,
}

impl<'a> Request<'a> {
    pub fn new(model: Model<'a>, chat: &'a Chat, own_state: OwnState) -> Self {
        let names = Names::of(chat);
        let asked = ModelSettings {
            reasoning_effort: chat.reasoning_effort,
            max_tokens: chat.max_tokens,
        };
        let settings = asked.or(model.settings());
        let instructions = chat
            .messages
            .iter()
            .filter(|message| message.role == Role::System);
        let system = instructions
            .map(Message::noted_text)
            .collect::<Vec<_>>()
            .join("\n\n");
        let tools: Vec<_> = chat
            .tools
            .iter()
            .map(|tool| WireTool::new(tool, &names))
            .collect();
        let mut request = Self {
            model,
            digest: digest::bare(json::to_string(&(&tools, &system))),
            system,
            messages: Vec::new(),
            forbids_calls: chat.tool_choice == ToolChoice::None && !tools.is_empty(),
            temperature: chat.temperature.or(model
                .provider
                .tool_temperature()
                .filter(|_| !tools.is_empty())),
            tools,
            max_tokens: settings.max_tokens.map(|limit| limit.get()),
            effort: settings.reasoning_effort,
            stream: chat.stream,
            names,
            origin: model.origin(),
        };
        let mut ids = CallIds::default();
        for message in chat
            .messages
            .iter()
            .filter(|message| message.role != Role::System)
        {
            request.push(message.clone(), &mut ids, own_state);
        }
        request
    }

    pub fn has_state(&self) -> bool {
        self.messages.iter().any(Message::has_state)
    }

    fn push(&mut self, mut message: Message, ids: &mut CallIds, own_state: OwnState) {
        message.parts.retain(|part| match part {
            Part::State(state) => own_state == OwnState::Returned && self.takes_back(state),
            _ => true,
        });
        if message.role != Role::Tool {
            ids.unanswered.clear();
        }
        for call in message.calls_mut() {
            call.name = self.names.on_wire(&call.name).into();
            call.id = ids.for_call(&call.id, self.model);
        }
        if let Some(result) = message.result_mut() {
            result.call_id = ids.for_result(&result.call_id);
        }
        self.digest = digest::bare(json::to_string(&(&self.digest, &message)));
        self.messages.push(message);
    }

    /// State without an origin is the caller's own, who has chosen this model for it.
    fn takes_back(&self, state: &ProviderState) -> bool {
        state
            .origin
            .as_ref()
            .is_none_or(|origin| *origin == self.origin)
            && state
                .bound_to
                .as_ref()
                .is_none_or(|before| *before == self.digest)
    }
}

impl<'a> WireTool<'a> {
    fn new(tool: &'a ToolSpec, names: &Names) -> Self {
        let Signature {
            name,
            description,
            parameters,
            strict,
        } = &tool.function;
        let mut parameters = parameters.clone().unwrap_or_default();
        flatten_choices(&mut parameters);
        // Providers refuse a schema that lacks either.
        parameters.entry("type").or_insert("object".into());
        parameters.entry("properties").or_insert(json!({}));
        Self {
            name: names.on_wire(name).into(),
            description: description.as_deref(),
            parameters,
            strict: *strict,
        }
    }
}

/// Providers refuse a choice at the top of a schema. The fields of all its branches take its
/// place, and the tool itself says if they do not go together.
fn flatten_choices(schema: &mut Object) {
    for keyword in ["not", "enum"] {
        schema.shift_remove(keyword);
    }
    for keyword in ["allOf", "anyOf", "oneOf"] {
        let branches = schema.shift_remove(keyword).unwrap_or_default();
        for branch in json::items(&branches) {
            let whole = json!(schema);
            let referred = branch["$ref"]
                .as_str()
                .and_then(|place| whole.pointer(place.strip_prefix('#')?));
            let fields = referred.unwrap_or(branch)["properties"].as_object();
            if let Some(known) = schema
                .entry("properties")
                .or_insert(json!({}))
                .as_object_mut()
            {
                for (name, field) in fields.into_iter().flatten() {
                    known.entry(name).or_insert_with(|| field.clone());
                }
            }
        }
    }
}

/// A call keeps its id, unless an earlier one has it or the model would refuse it.
#[derive(Default)]
struct CallIds {
    taken: HashSet<String>,
    /// The latest message's calls, each by its own id and that on the wire.
    unanswered: Vec<(String, String)>,
}

impl CallIds {
    fn for_call(&mut self, own: &str, model: Model<'_>) -> String {
        let mut id = own.to_owned();
        while self.taken.contains(&id) || !model.format().takes_call_id(&id, model) {
            id = digest::bare(format!("{}:{id}", self.taken.len()))[..PLAIN_ID_CHARS].into();
        }
        self.taken.insert(id.clone());
        self.unanswered.push((own.into(), id.clone()));
        id
    }

    fn for_result(&mut self, own: &str) -> String {
        let answered = self.unanswered.iter().position(|(id, _)| id == own);
        answered.map_or_else(|| own.into(), |index| self.unanswered.remove(index).1)
    }
}
