//! OpenAI's chat completions, as the many servers that imitate them really answer.
//!
//! Its state is the extra fields that a server put on a message or a call: `{"message": {…}}` or
//! `{"call": {…}}`.

use odinn_core::json::{self, items};
use serde_json::{Value, json};

use super::{WireFormat, extend, set_fields, text, tokens};
use crate::models::{
    Message, Model, Part, Provider, Role, Shortfall, ToolCall, Usage,
    partial::{Block, PartialReply},
    quirk::Quirk,
    request::{PLAIN_ID_CHARS, Request, WireTool},
};

const MAX_ID_BYTES: usize = 40;
/// The index of the block for the message itself. Those of its calls count from 0.
const MESSAGE: u64 = u64::MAX;
/// What Gemini documents in place of a signature, for a call that it did not make.
const UNSIGNED: &str = "skip_thought_signature_validator";

pub struct ChatCompletions;

impl WireFormat for ChatCompletions {
    fn name(&self) -> &'static str {
        "openai-chat-completions"
    }

    fn route(&self) -> &'static [&'static str] {
        &["chat", "completions"]
    }

    fn takes_call_id(&self, id: &str, model: Model<'_>) -> bool {
        if model.provider.has(Quirk::PlainCallIds) {
            id.len() == PLAIN_ID_CHARS && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
        } else {
            (1..=MAX_ID_BYTES).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_graphic())
        }
    }

    fn encode(&self, request: &Request<'_>) -> Value {
        let provider = request.model.provider;
        let system = (!request.system.is_empty())
            .then(|| json!({"role": "system", "content": request.system}));
        let messages = system
            .into_iter()
            .chain(messages(&request.messages, provider));
        let limit_field = if provider.has(Quirk::CompletionTokens) {
            "max_completion_tokens"
        } else {
            "max_tokens"
        };
        let wants_usage = request.stream && !provider.has(Quirk::NoStreamOptions);
        let wants_progress = request.stream && provider.has(Quirk::ReportsProgress);
        set_fields([
            ("model", Some(request.model.name.into())),
            (
                "tools",
                (!request.tools.is_empty()).then(|| request.tools.iter().map(tool).collect()),
            ),
            ("messages", Some(messages.collect())),
            ("tool_choice", request.forbids_calls.then(|| "none".into())),
            (
                "reasoning_effort",
                request.effort.as_ref().map(json::to_value),
            ),
            ("temperature", request.temperature.map(Value::from)),
            (limit_field, request.max_tokens.map(Value::from)),
            ("stream", Some(request.stream.into())),
            (
                "stream_options",
                wants_usage.then(|| json!({"include_usage": true})),
            ),
            ("return_progress", wants_progress.then_some(true.into())),
        ])
    }

    fn decode(&self, partial: &mut PartialReply, chunk: &Value) {
        if partial.id.is_empty() {
            partial.id = text(&chunk["id"]).into();
        }
        read_usage(partial, &chunk["usage"]);
        let choice = &chunk["choices"][0];
        let said = choice.get("delta").unwrap_or(&choice["message"]);
        read_text(partial, said);
        read_reasoning(partial, said);
        for (place, piece) in (0..).zip(items(&said["tool_calls"])) {
            read_call(partial, place, piece);
        }
        if let Some(reason) = choice["finish_reason"]
            .as_str()
            .filter(|reason| !reason.is_empty())
        {
            partial.finish_reason = Some(reason.into());
            partial.shortfall = shortfall(reason).or(partial.shortfall);
        }
    }

    fn failure_in<'a>(&self, chunk: &'a Value) -> Option<&'a Value> {
        let choice = &chunk["choices"][0];
        if !choice["error"].is_null() {
            return Some(choice);
        }
        (!chunk["error"].is_null() || choice["finish_reason"] == "error").then_some(chunk)
    }
}

fn tool(tool: &WireTool<'_>) -> Value {
    let function = set_fields([
        ("name", Some(tool.name.as_str().into())),
        ("description", tool.description.map(Value::from)),
        ("parameters", Some(tool.parameters.clone().into())),
        ("strict", tool.strict.map(Value::from)),
    ]);
    json!({"type": "function", "function": function})
}

/// Only a user's message can hold pictures, and many servers want the assistant to speak between a
/// result and the user.
fn messages(conversation: &[Message], provider: &Provider) -> Vec<Value> {
    let mut sent = Vec::new();
    for turn in conversation.chunk_by(|one, next| one.role == Role::Tool && next.role == Role::Tool)
    {
        sent.extend(turn.iter().map(|one| message(one, provider)));
        let results = turn.iter().filter(|one| one.role == Role::Tool);
        let pictures: Vec<_> = results
            .flat_map(Message::pictures)
            .cloned()
            .map(Part::Picture)
            .collect();
        if !pictures.is_empty() {
            let mut showing = Message::new(Role::User, "(The pictures from those results.)");
            showing.parts.extend(pictures);
            let bridge = [
                Message::new(Role::Assistant, "(I will look at the pictures.)"),
                showing,
            ];
            sent.extend(bridge.iter().map(|one| message(one, provider)));
        }
    }
    sent
}

fn message(message: &Message, provider: &Provider) -> Value {
    if let Some(result) = message.result() {
        return json!({
            "role": message.role,
            "content": result.content,
            "tool_call_id": result.call_id,
        });
    }
    let pictures = message.pictures().map(
        |picture| json!({"type": "image_url", "image_url": {"url": super::data_url(picture)}}),
    );
    let content = super::content(message.noted_text(), pictures.collect(), "text");
    let mut sent = json!({"role": message.role, "content": content});
    let mut calls = Vec::new();
    let mut thinking = "";
    let mut call_state = &Value::Null;
    for part in &message.parts {
        match part {
            Part::State(state) => {
                add_fields(&mut sent, &state.data["message"]);
                call_state = &state.data["call"];
            }
            Part::Call(ToolCall {
                id,
                name,
                arguments,
            }) => {
                let function = json!({"name": name, "arguments": arguments});
                let call =
                    calls.push_mut(json!({"id": id, "type": "function", "function": function}));
                add_fields(call, std::mem::replace(&mut call_state, &Value::Null));
            }
            Part::Thinking(own) => thinking = own,
            Part::Text(_)
            | Part::Note(_)
            | Part::Result(_)
            | Part::Picture(_)
            | Part::KeptPicture(_) => {}
        }
    }
    if let Some(first) = calls
        .first_mut()
        .filter(|_| provider.has(Quirk::SignsCalls))
    {
        add_fields(
            first,
            &json!({"extra_content": {"google": {"thought_signature": UNSIGNED}}}),
        );
    }
    if !calls.is_empty() {
        sent["tool_calls"] = calls.into();
    }
    if message.role == Role::Assistant && provider.has(Quirk::WantsReasoning) {
        add_fields(&mut sent, &json!({"reasoning_content": thinking}));
    }
    sent
}

/// A field that `target` has already stays as it is.
fn add_fields(target: &mut Value, fields: &Value) {
    for (name, value) in fields.as_object().into_iter().flatten() {
        if target[name].is_null() {
            target[name] = value.clone();
        }
    }
}

fn shortfall(finish_reason: &str) -> Option<Shortfall> {
    match finish_reason {
        "length" | "model_length" | "max_tokens" => Some(Shortfall::Length),
        // Gemini adds its reason to the word.
        filtered if filtered.starts_with("content_filter") => Some(Shortfall::Refused),
        "refusal" => Some(Shortfall::Refused),
        _ => None,
    }
}

fn read_usage(partial: &mut PartialReply, counts: &Value) {
    let Some(input_tokens) = tokens(&counts["prompt_tokens"]) else {
        return;
    };
    let Some(answer_tokens) = tokens(&counts["completion_tokens"]) else {
        return;
    };
    // Gemini and xAI count thinking in the total alone, and bill it.
    let beyond_input = tokens(&counts["total_tokens"])
        .unwrap_or(0)
        .saturating_sub(input_tokens);
    let cost_usd = counts["cost"].as_f64().filter(|cost| *cost >= 0.0);
    partial.usage = Some(Usage {
        input_tokens,
        output_tokens: answer_tokens.max(beyond_input),
        cost_usd,
    });
}

fn read_text(partial: &mut PartialReply, said: &Value) {
    partial.say(MESSAGE, text(&said["content"]));
    for part in items(&said["content"]) {
        partial.say(MESSAGE, text(&part["text"]));
    }
    if let Some(refusal) = said["refusal"]
        .as_str()
        .filter(|refusal| !refusal.is_empty())
    {
        partial.say(MESSAGE, refusal);
        partial.shortfall = Some(Shortfall::Refused);
    }
}

/// The servers that send `reasoning` do not want it back, and some refuse it.
fn read_reasoning(partial: &mut PartialReply, said: &Value) {
    let wanted_back = said["reasoning_content"]
        .as_str()
        .filter(|piece| !piece.is_empty());
    partial.thinking += wanted_back.unwrap_or(text(&said["reasoning"]));
    let block = partial.block(MESSAGE);
    if let Some(piece) = wanted_back {
        extend(&mut block.state["message"]["reasoning_content"], piece);
    }
    if said["extra_content"].is_object() {
        block.state["message"]["extra_content"] = said["extra_content"].clone();
    }
    for piece in items(&said["reasoning_details"]).filter(|piece| piece.is_object()) {
        read_detail(block, piece);
    }
}

/// OpenRouter streams the text of one detail in pieces, the last of which has its signature.
fn read_detail(block: &mut Block, piece: &Value) {
    block.is_bound |= text(&piece["format"]).starts_with("anthropic");
    let details = &mut block.state["message"]["reasoning_details"];
    let Value::Array(details) = details else {
        *details = json!([piece]);
        return;
    };
    let goes_on = |last: &&mut Value| {
        matches!(text(&piece["type"]), "reasoning.text" | "reasoning.summary")
            && last["type"] == piece["type"]
            && last["index"] == piece["index"]
            && text(&last["signature"]).is_empty()
    };
    let Some(last) = details.last_mut().filter(goes_on) else {
        return details.push(piece.clone());
    };
    for (name, value) in piece.as_object().into_iter().flatten() {
        match name.as_str() {
            "text" | "summary" | "signature" if value.is_string() => {
                extend(&mut last[name], text(value))
            }
            _ if last[name].is_null() => last[name] = value.clone(),
            _ => {}
        }
    }
}

fn read_call(partial: &mut PartialReply, place: u64, piece: &Value) {
    let id = text(&piece["id"]);
    let name = text(&piece["function"]["name"]);
    let given_index = piece["index"].as_u64().filter(|index| *index != MESSAGE);
    let index = given_index.unwrap_or(place);
    let is_another = partial.block(index).call.as_ref().is_some_and(|call| {
        // Some servers number every call 0, or none at all, and some of those give them all one id
        // too.
        let has_new_id = !id.is_empty() && !call.id.is_empty() && call.id != id;
        has_new_id || !name.is_empty() && !call.name.is_empty() && starts_anew(call, piece)
    });
    let block = if is_another {
        partial.new_block(index)
    } else {
        partial.block(index)
    };
    if piece["extra_content"].is_object() {
        block.state["call"]["extra_content"] = piece["extra_content"].clone();
    }
    let call = block.call.get_or_insert_default();
    for (field, given) in [(&mut call.id, id), (&mut call.name, name)] {
        if field.is_empty() {
            *field = given.into();
        }
    }
    match &piece["function"]["arguments"] {
        whole @ Value::Object(_) => call.arguments = whole.to_string(),
        more => call.arguments += text(more),
    }
}

/// The call has its arguments whole, and the piece opens others.
fn starts_anew(call: &ToolCall, piece: &Value) -> bool {
    let arguments = &piece["function"]["arguments"];
    (arguments.is_object() || text(arguments).starts_with('{'))
        && call.arguments.ends_with('}')
        && call.input().is_ok()
}
