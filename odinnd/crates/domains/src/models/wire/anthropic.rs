//! Anthropic's Messages. Its state is the signed thinking blocks, each bound to all that came
//! before it.

use odinn_core::json::items;
use serde_json::{Value, json};

use super::{Family, WireFormat, extend, is_word, set_fields, text, tokens};
use crate::models::{
    Effort, MaxTokens, Message, Model, Part, Role, Shortfall, ToolCall,
    partial::PartialReply,
    quirk::Quirk,
    request::{Request, WireTool},
};

const VERSION: &str = "2023-06-01";
const MAX_ID_BYTES: usize = 64;

pub struct Messages;

impl WireFormat for Messages {
    fn name(&self) -> &'static str {
        "anthropic-messages"
    }

    fn family(&self) -> Family {
        Family::Anthropic
    }

    fn route(&self) -> &'static [&'static str] {
        &["messages"]
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        let key = key.map(|key| ("x-api-key", key.into()));
        key.into_iter()
            .chain([("anthropic-version", VERSION.into())])
            .collect()
    }

    fn takes_call_id(&self, id: &str, _: Model<'_>) -> bool {
        is_word(id, MAX_ID_BYTES)
    }

    fn encode(&self, request: &Request<'_>) -> Value {
        // Only what precedes a mark is cached: here the system prompt, and the conversation so far.
        let cache_mark = || json!({"type": "ephemeral"});
        let system =
            json!([{"type": "text", "text": request.system, "cache_control": cache_mark()}]);
        let marks_itself = request.model.provider.has(Quirk::MarksCache);
        let mut turns = turns(&request.messages);
        if !marks_itself
            && let Some(last) = turns.last_mut().and_then(|(_, blocks)| blocks.last_mut())
        {
            last["cache_control"] = cache_mark();
        }
        let turns = turns
            .into_iter()
            .map(|(role, blocks)| json!({"role": role, "content": blocks}));
        let effort = match request.effort {
            None | Some(Effort::None) => None,
            Some(Effort::Minimal) => Some(Effort::Low),
            effort => effort,
        };
        set_fields([
            ("model", Some(request.model.name.into())),
            // The service requires a limit.
            (
                "max_tokens",
                Some(
                    request
                        .max_tokens
                        .unwrap_or(MaxTokens::default().get())
                        .into(),
                ),
            ),
            (
                "tools",
                (!request.tools.is_empty()).then(|| request.tools.iter().map(tool).collect()),
            ),
            ("system", (!request.system.is_empty()).then_some(system)),
            ("messages", Some(turns.collect())),
            (
                "tool_choice",
                request.forbids_calls.then(|| json!({"type": "none"})),
            ),
            (
                "thinking",
                (request.effort == Some(Effort::None)).then(|| json!({"type": "disabled"})),
            ),
            (
                "output_config",
                effort.map(|effort| json!({"effort": effort})),
            ),
            ("temperature", request.temperature.map(Value::from)),
            ("cache_control", marks_itself.then(cache_mark)),
            ("stream", Some(request.stream.into())),
        ])
    }

    fn decode(&self, partial: &mut PartialReply, event: &Value) {
        let index = event["index"].as_u64().unwrap_or(0);
        match text(&event["type"]) {
            "message_start" => read_message(partial, &event["message"]),
            "content_block_start" => open_block(partial, index, &event["content_block"]),
            "content_block_delta" => extend_block(partial, index, &event["delta"]),
            "message_delta" => {
                read_stop_reason(partial, &event["delta"]["stop_reason"]);
                read_usage(partial, &event["usage"]);
            }
            "message_stop" => partial.is_closed = true,
            _ if event["content"].is_array() => read_message(partial, event),
            _ => {}
        }
    }

    fn flat_reasoning(&self, parts: &[Part]) -> Option<Value> {
        let blocks: Vec<_> = parts.iter().filter_map(thinking_block).cloned().collect();
        (!blocks.is_empty()).then(|| blocks.into())
    }
}

fn tool(tool: &WireTool<'_>) -> Value {
    set_fields([
        ("name", Some(tool.name.as_str().into())),
        ("description", tool.description.map(Value::from)),
        ("input_schema", Some(tool.parameters.clone().into())),
    ])
}

/// Results are the user's turn, and one speaker's messages in a row are one turn.
fn turns(messages: &[Message]) -> Vec<(&'static str, Vec<Value>)> {
    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    for message in messages {
        let role = if message.role == Role::Assistant {
            "assistant"
        } else {
            "user"
        };
        let blocks = blocks(message);
        match turns.last_mut() {
            Some((last_role, earlier)) if *last_role == role => earlier.extend(blocks),
            _ => turns.push((role, blocks)),
        }
    }
    turns
}

/// A result holds its pictures, as nothing may come between the results of one turn.
fn blocks(message: &Message) -> Vec<Value> {
    let mut blocks: Vec<_> = message.parts.iter().filter_map(block).collect();
    if let Some(result) = message.result() {
        let pictures = blocks
            .extract_if(.., |block| block["type"] == "image")
            .collect();
        blocks[0]["content"] = super::content(result.content.clone(), pictures, "text");
    }
    blocks
}

fn block(part: &Part) -> Option<Value> {
    match part {
        Part::Text(text) | Part::Note(text) => {
            (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}))
        }
        Part::Call(call) => {
            let input = call.input().unwrap_or_default();
            Some(json!({"type": "tool_use", "id": call.id, "name": call.name, "input": input}))
        }
        Part::Result(result) => Some(json!({
            "type": "tool_result",
            "tool_use_id": result.call_id,
            "content": result.content,
            "is_error": result.is_error,
        })),
        Part::Picture(picture) => Some(json!({
            "type": "image",
            "source": {"type": "base64", "media_type": picture.media_type, "data": picture.data},
        })),
        Part::KeptPicture(_) => None,
        Part::State(_) | Part::Thinking(_) => thinking_block(part).cloned(),
    }
}

fn thinking_block(part: &Part) -> Option<&Value> {
    match part {
        Part::State(state) if is_thinking(&state.data) => Some(&state.data),
        _ => None,
    }
}

fn is_thinking(block: &Value) -> bool {
    matches!(text(&block["type"]), "thinking" | "redacted_thinking")
}

fn read_message(partial: &mut PartialReply, message: &Value) {
    partial.id = text(&message["id"]).into();
    read_stop_reason(partial, &message["stop_reason"]);
    read_usage(partial, &message["usage"]);
    for (index, block) in (0..).zip(items(&message["content"])) {
        open_block(partial, index, block);
    }
}

fn read_stop_reason(partial: &mut PartialReply, reason: &Value) {
    partial.finish_reason = reason.as_str().map(Into::into);
    partial.shortfall = match text(reason) {
        "max_tokens" | "model_context_window_exceeded" => Some(Shortfall::Length),
        "refusal" => Some(Shortfall::Refused),
        _ => None,
    };
}

/// Counts are running totals. Input that was cached is counted apart from the rest.
fn read_usage(partial: &mut PartialReply, counts: &Value) {
    if !counts.is_object() {
        return;
    }
    let usage = partial.usage.get_or_insert_default();
    let inputs = [
        "input_tokens",
        "cache_creation_input_tokens",
        "cache_read_input_tokens",
    ];
    usage.input_tokens = usage
        .input_tokens
        .max(inputs.iter().filter_map(|name| tokens(&counts[name])).sum());
    usage.output_tokens = tokens(&counts["output_tokens"]).unwrap_or(usage.output_tokens);
}

fn open_block(partial: &mut PartialReply, index: u64, sent: &Value) {
    let block = partial.new_block(index);
    if is_thinking(sent) {
        block.state = sent.clone();
        block.is_bound = true;
    } else if sent["type"] == "tool_use" {
        let is_given = sent["input"]
            .as_object()
            .is_some_and(|input| !input.is_empty());
        let arguments = if is_given {
            sent["input"].to_string()
        } else {
            String::new()
        };
        block.call = Some(ToolCall {
            id: text(&sent["id"]).into(),
            name: text(&sent["name"]).into(),
            arguments,
        });
    }
    partial.say(index, text(&sent["text"]));
    partial.thinking += text(&sent["thinking"]);
}

fn extend_block(partial: &mut PartialReply, index: u64, delta: &Value) {
    partial.say(index, text(&delta["text"]));
    partial.thinking += text(&delta["thinking"]);
    let block = partial.block(index);
    if let Some(call) = &mut block.call {
        call.arguments += text(&delta["partial_json"]);
    }
    for field in ["thinking", "signature"] {
        if let Some(piece) = delta[field].as_str().filter(|_| block.state.is_object()) {
            extend(&mut block.state[field], piece);
        }
    }
}
