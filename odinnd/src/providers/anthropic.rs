//! Anthropic's Messages.

use serde_json::{Value, json};

use super::draft::{self, Draft, text, tokens};
use super::message::{Signature, ToolSpec, set_fields};
use super::names::{Names, wire_name};
use super::{Chat, Message, Model, Role, ToolCall};
use crate::json::items;

pub const ROUTE: &[&str] = &["messages"];
pub const VERSION: &str = "2023-06-01";
/// The service requires a limit.
const DEFAULT_MAX_TOKENS: usize = 8192;

pub fn request(model: Model<'_>, chat: &Chat, names: &Names) -> Value {
    let (mut system, mut turns): (Vec<Value>, Vec<(&str, Vec<Value>)>) = Default::default();
    for message in &chat.messages {
        let (role, blocks) =
            (if message.role == Role::Assistant { "assistant" } else { "user" }, blocks(message, names));
        match turns.last_mut() {
            _ if message.role == Role::System => system.extend(blocks),
            Some((last, earlier)) if *last == role => earlier.extend(blocks),
            _ => turns.push((role, blocks)),
        }
    }
    // Only what precedes a mark is cached: here the fixed prompt, and the conversation so far.
    let marked = [system.first_mut(), turns.last_mut().and_then(|(_, blocks)| blocks.last_mut())];
    marked.into_iter().flatten().for_each(|block| block["cache_control"] = json!({"type": "ephemeral"}));
    let tools =
        chat.tools.iter().map(|ToolSpec { function: Signature { name, description, parameters, .. } }| {
            let schema = parameters.clone().map_or_else(|| json!({"type": "object"}), Value::from);
            set_fields([
                ("name", Some(names.on_wire(name).into())),
                ("description", description.as_deref().map(Value::from)),
                ("input_schema", Some(schema)),
            ])
        });
    let fields = [
        ("model", Some(model.name.into())),
        ("max_tokens", Some(chat.max_tokens.map_or(DEFAULT_MAX_TOKENS, |limit| limit.get()).into())),
        ("system", (!system.is_empty()).then(|| system.into())),
        (
            "messages",
            Some(turns.into_iter().map(|(role, blocks)| json!({"role": role, "content": blocks})).collect()),
        ),
        ("tools", (!chat.tools.is_empty()).then(|| tools.collect())),
        ("temperature", chat.temperature.map(Value::from)),
        ("stream", Some(chat.stream.into())),
    ];
    set_fields(fields)
}

/// A call's id may come from another provider, and has the same alphabet here as a name.
fn blocks(message: &Message, names: &Names) -> Vec<Value> {
    if let (Role::Tool, Some(id)) = (message.role, &message.tool_call_id) {
        let is_error = message.reports_failure();
        return vec![
            json!({"type": "tool_result", "tool_use_id": wire_name(id), "content": message.content, "is_error": is_error}),
        ];
    }
    let thinking = message
        .reasoning
        .iter()
        .filter_map(Value::as_array)
        .flatten()
        .filter(|block| block.is_object())
        .cloned();
    let said = (!message.content.trim().is_empty()).then(|| json!({"type": "text", "text": message.content}));
    let calls = message.tool_calls.iter().map(|call| {
        json!({"type": "tool_use", "id": wire_name(&call.id), "name": names.on_wire(&call.name), "input": call.input().unwrap_or_default()})
    });
    thinking.chain(said).chain(calls).collect()
}

/// Takes in a whole reply, or one event of a stream.
pub fn absorb(draft: &mut Draft, event: &Value) {
    let (index, delta) = (event["index"].as_u64().unwrap_or(0), &event["delta"]);
    match text(&event["type"]) {
        "message_start" => absorb_message(draft, &event["message"]),
        "content_block_start" => open_block(draft, index, &event["content_block"]),
        "content_block_delta" => extend_block(draft, index, delta),
        "message_delta" => {
            draft.finish_reason = delta["stop_reason"].as_str().map(Into::into);
            absorb_usage(draft, &event["usage"]);
        }
        "message_stop" => draft.is_closed = true,
        _ if event["content"].is_array() => absorb_message(draft, event),
        _ => {}
    }
}

fn absorb_message(draft: &mut Draft, message: &Value) {
    (draft.id, draft.finish_reason) =
        (text(&message["id"]).into(), message["stop_reason"].as_str().map(Into::into));
    absorb_usage(draft, &message["usage"]);
    for (index, block) in (0..).zip(items(&message["content"])) {
        open_block(draft, index, block);
    }
}

/// Counts are running totals. Input that was cached is counted apart from the rest.
fn absorb_usage(draft: &mut Draft, counts: &Value) {
    if !counts.is_object() {
        return;
    }
    let usage = draft.usage.get_or_insert_default();
    let inputs = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
    usage.input_tokens = usage.input_tokens.max(inputs.iter().filter_map(|name| tokens(&counts[name])).sum());
    usage.output_tokens = tokens(&counts["output_tokens"]).unwrap_or(usage.output_tokens);
}

fn open_block(draft: &mut Draft, index: u64, block: &Value) {
    match text(&block["type"]) {
        "text" => draft.text += text(&block["text"]),
        "tool_use" => {
            let given = block["input"].as_object().is_some_and(|input| !input.is_empty());
            let arguments = if given { block["input"].to_string() } else { String::new() };
            draft.calls.push((
                index,
                ToolCall { id: text(&block["id"]).into(), name: text(&block["name"]).into(), arguments },
            ));
        }
        "thinking" | "redacted_thinking" => {
            if let Value::Array(blocks) = draft.reasoning.get_or_insert_with(|| json!([])) {
                blocks.push(block.clone());
            }
        }
        _ => {}
    }
}

fn extend_block(draft: &mut Draft, index: u64, delta: &Value) {
    draft.text += text(&delta["text"]);
    if let Some(call) = draft.call(index) {
        call.arguments += text(&delta["partial_json"]);
    }
    if let Some(thinking) = draft.reasoning.as_mut().and_then(|blocks| blocks.as_array_mut()?.last_mut()) {
        for field in ["thinking", "signature"].into_iter().filter(|field| delta[field].is_string()) {
            draft::extend(&mut thinking[field], text(&delta[field]));
        }
    }
}
