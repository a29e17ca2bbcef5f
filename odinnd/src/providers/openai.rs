//! OpenAI's chat completions, as the many servers that imitate them really answer.

use serde_json::{Value, json};

use super::draft::{self, Draft, text, tokens};
use super::message::{Signature, ToolSpec, set_fields};
use super::names::Names;
use super::presets::Quirk;
use super::{Chat, Message, Model, ToolCall, Usage};
use crate::json::items;

pub const ROUTE: &[&str] = &["chat", "completions"];

/// What is not set is left out, since some models refuse even a default.
pub fn request(model: Model<'_>, chat: &Chat, names: &Names) -> Value {
    let provider = model.provider;
    let message = |message: &Message| {
        let mut sent = json!({"role": message.role, "content": message.content});
        if let Some(id) = &message.tool_call_id {
            sent["tool_call_id"] = id.as_str().into();
        }
        if !message.tool_calls.is_empty() {
            let call = |ToolCall { id, name, arguments }: &ToolCall| json!({"id": id, "type": "function", "function": {"name": names.on_wire(name), "arguments": arguments}});
            sent["tool_calls"] = message.tool_calls.iter().map(call).collect();
            if provider.has(Quirk::WantsReasoning) {
                sent["reasoning_content"] = message.reasoning.as_ref().map_or("", text).into();
            }
        }
        sent
    };
    let tools = chat.tools.iter().map(
        |ToolSpec { function: Signature { name, description, parameters, strict } }| {
            let function = set_fields([
                ("name", Some(names.on_wire(name).into())),
                ("description", description.as_deref().map(Value::from)),
                ("parameters", parameters.clone().map(Value::from)),
                ("strict", strict.map(Value::from)),
            ]);
            set_fields([("type", Some("function".into())), ("function", Some(function))])
        },
    );
    let wants_usage = chat.stream && !provider.has(Quirk::NoStreamOptions);
    let fields = [
        ("model", Some(model.name.into())),
        ("messages", Some(chat.messages.iter().map(message).collect())),
        ("tools", (!chat.tools.is_empty()).then(|| tools.collect())),
        ("temperature", chat.temperature.map(Value::from)),
        (provider.preset().limit_field, chat.max_tokens.map(|limit| limit.get().into())),
        ("stream", Some(chat.stream.into())),
        ("stream_options", wants_usage.then(|| json!({"include_usage": true}))),
        ("return_progress", (chat.stream && provider.has(Quirk::ReportsProgress)).then_some(true.into())),
    ];
    set_fields(fields)
}

/// Takes in a whole reply, or one chunk of a stream.
pub fn absorb(draft: &mut Draft, chunk: &Value) {
    if draft.id.is_empty() {
        draft.id = text(&chunk["id"]).into();
    }
    let usage = &chunk["usage"];
    if let Some((input_tokens, output_tokens)) =
        tokens(&usage["prompt_tokens"]).zip(tokens(&usage["completion_tokens"]))
    {
        let cost_usd = usage["cost"].as_f64().filter(|cost| *cost >= 0.0);
        draft.usage = Some(Usage { input_tokens, output_tokens, cost_usd });
    }
    let choice = &chunk["choices"][0];
    if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
        draft.finish_reason = Some(reason.into());
    }
    let said = choice.get("delta").unwrap_or(&choice["message"]);
    match &said["content"] {
        Value::Array(parts) => draft.text.extend(parts.iter().map(|part| text(&part["text"]))),
        content => draft.text += content.as_str().unwrap_or(text(&said["refusal"])),
    }
    if let Some(thought) = said["reasoning_content"].as_str().or(said["reasoning"].as_str()) {
        draft::extend(draft.reasoning.get_or_insert_default(), thought);
    }
    for (place, piece) in (0..).zip(items(&said["tool_calls"])) {
        absorb_call(draft, piece["index"].as_u64().unwrap_or(place), piece);
    }
}

fn absorb_call(draft: &mut Draft, index: u64, piece: &Value) {
    let (id, function) = (text(&piece["id"]), &piece["function"]);
    // Some servers number every call 0, so a new id starts a new call too.
    if draft.call(index).is_none_or(|call| !id.is_empty() && !call.id.is_empty() && call.id != id) {
        draft.calls.push((index, ToolCall::default()));
    }
    let Some(call) = draft.call(index) else { return };
    for (field, given) in [(&mut call.id, id), (&mut call.name, text(&function["name"]))] {
        if field.is_empty() {
            *field = given.into();
        }
    }
    match &function["arguments"] {
        whole @ Value::Object(_) => call.arguments = whole.to_string(),
        piece => call.arguments += text(piece),
    }
}
