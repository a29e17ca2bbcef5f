//! OpenAI's Responses, from a model that always reasons. Nothing is stored, so items count only by
//! what they carry.

use serde_json::{Value, json};

use super::rules::{
    self, Answer, Asked, Calls, Ending, Format, Verdict, halves, list, only_fields, require, text,
};

pub struct Responses;

impl Format for Responses {
    fn judge(&self, asked: &Asked<'_>) -> Verdict {
        let request = asked.body;
        let known = [
            "model",
            "instructions",
            "input",
            "tools",
            "tool_choice",
            "reasoning",
            "include",
            "temperature",
            "max_output_tokens",
            "store",
            "stream",
        ];
        only_fields(request, &known)?;
        require(
            request["store"] == false,
            "the conversation would be stored",
        )?;
        require(
            request["max_output_tokens"]
                .as_u64()
                .is_none_or(|limit| limit >= 16),
            "the limit is below 16",
        )?;
        rules::tools(request, |tool| (&tool["name"], &tool["parameters"]))?;
        require(
            list(&request["tools"]).all(|tool| tool["strict"] == false),
            "a strict schema has optional fields",
        )?;
        let items: Vec<_> = list(&request["input"]).collect();
        let mut calls = Calls::default();
        let mut has_reasoning = false;
        for (index, &item) in items.iter().enumerate() {
            match item["type"].as_str().unwrap_or("message") {
                "reasoning" => {
                    asked.require_own(&item["encrypted_content"])?;
                    require(item["summary"].is_array(), "reasoning lacks its summary")?;
                    let leads_on = items
                        .get(index + 1)
                        .is_some_and(|next| next["id"].is_string());
                    require(
                        leads_on,
                        "reasoning was provided without its required following item",
                    )?;
                    has_reasoning = true;
                }
                "function_call" => {
                    rules::name(&item["name"]).and(rules::arguments(&item["arguments"]))?;
                    require(
                        rules::is_word(&item["call_id"], 64),
                        "a call's id has an illegal form",
                    )?;
                    calls.call(&item["call_id"])?;
                }
                "function_call_output" => {
                    calls.result(&item["call_id"])?;
                    has_reasoning = false;
                }
                "message" => {
                    calls.all_answered()?;
                    has_reasoning &= item["role"] == "assistant";
                    let is_output =
                        item["content"][0]["type"] == "output_text" && item["role"] == "assistant";
                    let is_input = item["role"] == "user"
                        && list(&item["content"]).all(|part| {
                            part["type"] == "input_text" || part["type"] == "input_image"
                        });
                    require(
                        item["content"].is_string() || is_output || is_input,
                        "a message's content has the wrong type",
                    )?;
                }
                _ => return Err("an item is unknown"),
            }
            require(
                item["id"].is_null() || has_reasoning,
                "an item was provided without its required reasoning",
            )?;
        }
        calls.all_answered()
    }

    fn goes_on(&self, request: &Value) -> bool {
        list(&request["input"])
            .next_back()
            .is_some_and(|last| last["type"] == "function_call_output")
    }

    fn state(&self, asked: &Asked<'_>) -> Option<String> {
        list(&asked.body["include"])
            .any(|wanted| wanted == "reasoning.encrypted_content")
            .then(|| asked.fresh_state())
    }

    fn document(&self, asked: &Asked<'_>, answer: &Answer<'_>) -> Value {
        let unique = rules::fingerprint(asked.body);
        let encrypted = Some(&answer.state).filter(|state| !state.is_empty());
        let mut output = vec![json!({
            "type": "reasoning",
            "id": format!("rs_{unique}"),
            "summary": [],
            "encrypted_content": encrypted,
        })];
        output.extend((!answer.text.is_empty()).then(|| {
            let content = json!([{"type": "output_text", "text": answer.text, "annotations": []}]);
            json!({
                "type": "message",
                "id": format!("msg_{unique}"),
                "role": "assistant",
                "phase": "final_answer",
                "content": content,
            })
        }));
        output.extend(
            answer
                .calls
                .iter()
                .enumerate()
                .map(|(index, (name, arguments))| {
                    let [id, call_id] =
                        ["fc", "call"].map(|kind| format!("{kind}_{unique}_{index}"));
                    json!({
                        "type": "function_call",
                        "id": id,
                        "call_id": call_id,
                        "name": name,
                        "arguments": arguments,
                    })
                }),
        );
        let (status, details) = match answer.ending {
            Ending::Cut => ("incomplete", json!({"reason": "max_output_tokens"})),
            Ending::Declined => ("incomplete", json!({"reason": "content_filter"})),
            Ending::Whole | Ending::Missing => ("completed", Value::Null),
        };
        let usage = json!({"input_tokens": 30, "output_tokens": 10});
        json!({
            "id": "m",
            "status": status,
            "error": null,
            "incomplete_details": details,
            "output": output,
            "usage": usage,
        })
    }

    fn events(&self, asked: &Asked<'_>, answer: &Answer<'_>) -> Vec<Value> {
        let response = self.document(asked, answer);
        let mut events = vec![json!({
            "type": "response.created",
            "response": {"id": "m", "error": null, "output": []},
        })];
        for (index, item) in list(&response["output"]).enumerate() {
            // What an item has when it is added may be incomplete.
            let begun =
                json!({"type": item["type"], "id": item["id"], "encrypted_content": "partial"});
            events.push(
                json!({"type": "response.output_item.added", "output_index": index, "item": begun}),
            );
            let (kind, whole) = match text(&item["type"]) {
                "message" => ("response.output_text.delta", answer.text),
                "function_call" => (
                    "response.function_call_arguments.delta",
                    text(&item["arguments"]),
                ),
                _ => (
                    "response.reasoning_summary_text.delta",
                    "Hmm, let me think.",
                ),
            };
            events.extend(
                halves(whole)
                    .map(|piece| json!({"type": kind, "output_index": index, "delta": piece})),
            );
            events.push(
                json!({"type": "response.output_item.done", "output_index": index, "item": item}),
            );
        }
        if answer.ending != Ending::Missing {
            events.push(json!({
                "type": format!("response.{}", text(&response["status"])),
                "response": response,
            }));
        }
        events
    }

    fn overload(&self) -> Value {
        let error = json!({"code": "server_error", "message": "Overloaded"});
        json!({
            "type": "response.failed",
            "response": {"status": "failed", "error": error, "output": []},
        })
    }
}
