//! OpenAI's Responses, with nothing stored at the provider.
//!
//! Its state is each encrypted reasoning item, and the id and phase of each message and call.

use odinn_core::json::items;
use serde_json::{Value, json};

use super::{WireFormat, is_word, set_fields, text, tokens};
use crate::models::{
    Message, Model, Part, Role, Shortfall, ToolCall, Usage,
    partial::PartialReply,
    request::{Request, WireTool},
};

const MAX_ID_BYTES: usize = 64;
/// The service refuses a lower limit.
const MIN_OUTPUT_TOKENS: usize = 16;

pub struct Responses;

impl WireFormat for Responses {
    fn name(&self) -> &'static str {
        "openai-responses"
    }

    fn route(&self) -> &'static [&'static str] {
        &["responses"]
    }

    fn takes_call_id(&self, id: &str, _: Model<'_>) -> bool {
        is_word(id, MAX_ID_BYTES)
    }

    fn encode(&self, request: &Request<'_>) -> Value {
        // The generations that do not reason refuse to be asked for it.
        let may_reason = request
            .model
            .gpt_version()
            .is_none_or(|version| version >= (5, 0));
        set_fields([
            ("model", Some(request.model.name.into())),
            (
                "tools",
                (!request.tools.is_empty()).then(|| request.tools.iter().map(tool).collect()),
            ),
            (
                "instructions",
                (!request.system.is_empty()).then(|| request.system.as_str().into()),
            ),
            (
                "input",
                Some(request.messages.iter().flat_map(input_items).collect()),
            ),
            ("tool_choice", request.forbids_calls.then(|| "none".into())),
            (
                "reasoning",
                request.effort.map(|effort| json!({"effort": effort})),
            ),
            (
                "include",
                may_reason.then(|| json!(["reasoning.encrypted_content"])),
            ),
            ("temperature", request.temperature.map(Value::from)),
            (
                "max_output_tokens",
                request
                    .max_tokens
                    .map(|limit| limit.max(MIN_OUTPUT_TOKENS).into()),
            ),
            ("store", Some(false.into())),
            ("stream", Some(request.stream.into())),
        ])
    }

    fn decode(&self, partial: &mut PartialReply, event: &Value) {
        let index = event["output_index"].as_u64().unwrap_or(0);
        let delta = text(&event["delta"]);
        match text(&event["type"]) {
            // This gives it its place, whichever item is done first.
            "response.output_item.added" => partial.say(index, ""),
            "response.output_text.delta" | "response.refusal.delta" => partial.say(index, delta),
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                partial.thinking += delta
            }
            "response.output_item.done" => read_item(partial, index, &event["item"]),
            "response.completed" | "response.incomplete" => {
                read_response(partial, &event["response"])
            }
            _ if event["output"].is_array() => read_response(partial, event),
            _ => {}
        }
    }

    fn failure_in<'a>(&self, event: &'a Value) -> Option<&'a Value> {
        match text(&event["type"]) {
            "response.failed" => Some(&event["response"]),
            "error" => Some(event),
            _ => (!event["error"].is_null()).then_some(event),
        }
    }
}

fn tool(tool: &WireTool<'_>) -> Value {
    set_fields([
        ("type", Some("function".into())),
        ("name", Some(tool.name.as_str().into())),
        ("description", tool.description.map(Value::from)),
        ("parameters", Some(tool.parameters.clone().into())),
        // Here it is on by default, and would make every optional argument required.
        ("strict", Some(tool.strict.unwrap_or(false).into())),
    ])
}

fn input_items(message: &Message) -> Vec<Value> {
    let content = |text| {
        let pictures = message.pictures().map(|picture| json!({"type": "input_image", "image_url": super::data_url(picture), "detail": "auto"}));
        super::content(text, pictures.collect(), "input_text")
    };
    match (message.role, message.result()) {
        (Role::Assistant, _) => assistant_items(message),
        (_, Some(result)) => {
            vec![json!({
                "type": "function_call_output",
                "call_id": result.call_id,
                "output": content(result.content.clone()),
            })]
        }
        (role, None) => vec![json!({"role": role, "content": content(message.noted_text())})],
    }
}

/// The service refuses an id without the reasoning that led to it, and reasoning without the id
/// that it led to.
fn assistant_items(message: &Message) -> Vec<Value> {
    let mut sent = Vec::new();
    let mut has_reasoning = false;
    let mut label = &Value::Null;
    for part in &message.parts {
        let id_of = |kind: &str| {
            label
                .get("id")
                .filter(|_| has_reasoning && label["type"] == kind)
                .cloned()
        };
        match part {
            Part::State(state) if state.data["type"] == "reasoning" => {
                has_reasoning = true;
                sent.push(state.data.clone());
            }
            Part::State(state) => {
                label = &state.data;
                continue;
            }
            Part::Text(said) => sent.push(assistant_text(
                said,
                id_of("message"),
                label.get("phase").cloned(),
            )),
            Part::Call(call) => sent.push(set_fields([
                ("type", Some("function_call".into())),
                ("id", id_of("function_call")),
                ("call_id", Some(call.id.as_str().into())),
                ("name", Some(call.name.as_str().into())),
                ("arguments", Some(call.arguments.as_str().into())),
            ])),
            Part::Note(_)
            | Part::Thinking(_)
            | Part::Result(_)
            | Part::Picture(_)
            | Part::KeptPicture(_) => {}
        }
        label = &Value::Null;
    }
    sent
}

fn assistant_text(said: &str, id: Option<Value>, phase: Option<Value>) -> Value {
    let content = match id {
        Some(_) => json!([{"type": "output_text", "text": said, "annotations": []}]),
        None => said.into(),
    };
    set_fields([
        ("type", Some("message".into())),
        ("role", Some("assistant".into())),
        ("status", id.is_some().then(|| "completed".into())),
        ("id", id),
        ("phase", phase),
        ("content", Some(content)),
    ])
}

fn read_response(partial: &mut PartialReply, response: &Value) {
    partial.id = text(&response["id"]).into();
    partial.is_closed = true;
    for (index, item) in (0..).zip(items(&response["output"])) {
        read_item(partial, index, item);
    }
    let counts = &response["usage"];
    partial.usage = tokens(&counts["input_tokens"])
        .zip(tokens(&counts["output_tokens"]))
        .map(|(input_tokens, output_tokens)| Usage {
            input_tokens,
            output_tokens,
            cost_usd: None,
        });
    partial.shortfall = match (
        text(&response["status"]),
        text(&response["incomplete_details"]["reason"]),
    ) {
        (_, "content_filter") => Some(Shortfall::Refused),
        ("incomplete", _) => Some(Shortfall::Length),
        _ => partial.shortfall,
    };
    // In the words of chat completions, which callers of this provider already test for.
    let finish_reason = match partial.shortfall {
        Some(Shortfall::Length) => "length",
        Some(Shortfall::Refused) => "content_filter",
        None if partial.has_calls() => "tool_calls",
        None => "stop",
    };
    partial.finish_reason = Some(finish_reason.into());
}

/// An item comes whole twice in a stream: when it is done, and again with the response.
fn read_item(partial: &mut PartialReply, index: u64, item: &Value) {
    let block = partial.block(index);
    if !block.state.is_null() {
        return;
    }
    let field = |name: &'static str| {
        (
            name,
            item.get(name).filter(|value| !value.is_null()).cloned(),
        )
    };
    let label = set_fields([field("type"), field("id"), field("phase")]);
    match text(&item["type"]) {
        // Without its content, the service would look for it among what it has stored.
        "reasoning" if item["encrypted_content"].is_string() => block.state = item.clone(),
        "function_call" => {
            let [id, name, arguments] =
                ["call_id", "name", "arguments"].map(|name| text(&item[name]).into());
            block.state = label;
            block.call = Some(ToolCall {
                id,
                name,
                arguments,
            });
        }
        "message" => {
            block.state = label;
            let was_streamed = block.has_text();
            for part in items(&item["content"]) {
                if !was_streamed {
                    partial.say(
                        index,
                        part["text"].as_str().unwrap_or(text(&part["refusal"])),
                    );
                }
                if part["type"] == "refusal" {
                    partial.shortfall = Some(Shortfall::Refused);
                }
            }
        }
        _ => {}
    }
}
