//! Anthropic's Messages. The model always thinks, and signs its thinking together with all that
//! came before.

use serde_json::{Value, json};

use super::rules::{
    self, Answer, Asked, Calls, Ending, Format, Verdict, halves, list, only_fields, require, text,
};

const THINKING: &str = "Hmm, let me think.";
const MAX_CACHE_MARKS: usize = 4;

pub struct Messages;

impl Format for Messages {
    fn judge(&self, asked: &Asked<'_>) -> Verdict {
        let request = asked.body;
        require(
            asked.header("anthropic-version") == "2023-06-01",
            "the version is missing",
        )?;
        require(request["max_tokens"].is_u64(), "max_tokens is missing")?;
        let known = [
            "model",
            "max_tokens",
            "system",
            "messages",
            "tools",
            "tool_choice",
            "thinking",
            "output_config",
            "temperature",
            "cache_control",
            "stream",
        ];
        only_fields(request, &known)?;
        let effort = request["output_config"]["effort"].as_str();
        require(
            effort.is_none_or(|effort| ["low", "medium", "high", "xhigh", "max"].contains(&effort)),
            "no such effort",
        )?;
        require(
            request.to_string().matches(r#""cache_control":"#).count() <= MAX_CACHE_MARKS,
            "too many cache marks",
        )?;
        rules::tools(request, |tool| (&tool["name"], &tool["input_schema"]))?;
        require(
            request["messages"][0]["role"] == "user",
            "the first message is not the user's",
        )?;
        let mut calls = Calls::default();
        for (index, message) in list(&request["messages"]).enumerate() {
            require(
                message["role"] == "user" || message["role"] == "assistant",
                "a role is not allowed",
            )?;
            require(message["content"][0].is_object(), "a message is empty")?;
            let results =
                list(&message["content"]).take_while(|block| block["type"] == "tool_result");
            let result_count = results
                .map(|result| calls.result(&result["tool_use_id"]))
                .collect::<Result<Vec<_>, _>>()?
                .len();
            calls.all_answered()?;
            for block in list(&message["content"]).skip(result_count) {
                judge_block(block, &signature(asked, index), &mut calls)?;
            }
        }
        calls.all_answered()
    }

    fn goes_on(&self, request: &Value) -> bool {
        list(&request["messages"])
            .next_back()
            .is_some_and(|last| last["content"][0]["type"] == "tool_result")
    }

    fn state(&self, asked: &Asked<'_>) -> Option<String> {
        Some(signature(asked, list(&asked.body["messages"]).count()))
    }

    fn document(&self, _: &Asked<'_>, answer: &Answer<'_>) -> Value {
        let mut content =
            vec![json!({"type": "thinking", "thinking": THINKING, "signature": answer.state})];
        content.push(json!({"type": "text", "text": answer.text}));
        content.extend(answer.calls.iter().enumerate().map(|(index, (name, arguments))| {
            let input: Value = serde_json::from_str(arguments).unwrap_or_default();
            json!({"type": "tool_use", "id": call_id(answer, index), "name": name, "input": input})
        }));
        let usage = json!({"input_tokens": 30, "output_tokens": 10});
        json!({
            "type": "message",
            "id": "m",
            "content": content,
            "stop_reason": stop_reason(answer),
            "usage": usage,
        })
    }

    fn events(&self, _: &Asked<'_>, answer: &Answer<'_>) -> Vec<Value> {
        let thinking = [
            json!({"type": "thinking_delta", "thinking": THINKING}),
            json!({"type": "signature_delta", "signature": answer.state}),
        ];
        let said = halves(answer.text).map(|piece| json!({"type": "text_delta", "text": piece}));
        let mut blocks = vec![
            (
                json!({"type": "thinking", "thinking": "", "signature": ""}),
                thinking,
            ),
            (json!({"type": "text", "text": ""}), said),
        ];
        blocks.extend(
            answer
                .calls
                .iter()
                .enumerate()
                .map(|(index, (name, arguments))| {
                    let pieces = halves(arguments).map(|piece| {
                        json!({
                            "type": "input_json_delta",
                            "partial_json": piece,
                        })
                    });
                    (
                        json!({
                            "type": "tool_use",
                            "id": call_id(answer, index),
                            "name": name,
                            "input": {},
                        }),
                        pieces,
                    )
                }),
        );
        let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 20, "output_tokens": 1});
        let mut events = vec![
            json!({"type": "message_start", "message": {"id": "m", "content": [], "usage": usage}}),
            json!({"type": "ping"}),
        ];
        for (index, (block, deltas)) in blocks.into_iter().enumerate() {
            events.push(
                json!({"type": "content_block_start", "index": index, "content_block": block}),
            );
            events.extend(deltas.map(
                |delta| json!({"type": "content_block_delta", "index": index, "delta": delta}),
            ));
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        if answer.ending != Ending::Missing {
            let delta = json!({"stop_reason": stop_reason(answer)});
            events.push(
                json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": 10}}),
            );
            events.push(json!({"type": "message_stop"}));
        }
        events
    }

    fn overload(&self) -> Value {
        json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
    }
}

/// The conversation before the last calls has changed, so their thinking cannot come back.
pub fn is_void(asked: &Asked<'_>, state: &str) -> bool {
    let before_calls = list(&asked.body["messages"]).count().saturating_sub(2);
    !asked.header("anthropic-version").is_empty() && signature(asked, before_calls) != state
}

fn judge_block<'a>(block: &'a Value, signature: &str, calls: &mut Calls<'a>) -> Verdict {
    match text(&block["type"]) {
        "text" => require(
            !text(&block["text"]).trim().is_empty(),
            "a text block is empty",
        ),
        "thinking" => {
            let unchanged =
                json!({"type": "thinking", "thinking": THINKING, "signature": signature});
            require(
                *block == unchanged,
                "Invalid `signature`. The block is bound to a different conversation.",
            )
        }
        "image" => require(
            block["source"]["type"] == "base64",
            "a picture has no source",
        ),
        "tool_use" => {
            rules::name(&block["name"])?;
            require(
                rules::is_word(&block["id"], usize::MAX),
                "a call's id has an illegal form",
            )?;
            require(block["input"].is_object(), "a call's input is no object")?;
            calls.call(&block["id"])
        }
        _ => Err("a block is unknown, or a result is not first"),
    }
}

/// Of the system prompt, the tools and so many messages. The marks for the cache are no part of it.
fn signature(asked: &Asked<'_>, message_count: usize) -> String {
    let mut messages: Vec<Value> = list(&asked.body["messages"])
        .take(message_count)
        .cloned()
        .collect();
    let blocks = messages
        .iter_mut()
        .filter_map(|message| message["content"].as_array_mut())
        .flatten();
    for block in blocks.filter_map(Value::as_object_mut) {
        block.shift_remove("cache_control");
    }
    format!(
        "{}{}",
        asked.mark,
        rules::fingerprint(&json!([
            asked.body["system"],
            asked.body["tools"],
            messages
        ]))
    )
}

fn call_id(answer: &Answer<'_>, index: usize) -> String {
    format!(
        "toolu_{}_{index}",
        rules::fingerprint(&answer.state.as_str().into())
    )
}

fn stop_reason(answer: &Answer<'_>) -> &'static str {
    match answer.ending {
        Ending::Cut => "max_tokens",
        Ending::Declined => "refusal",
        _ if answer.calls.is_empty() => "end_turn",
        _ => "tool_use",
    }
}
