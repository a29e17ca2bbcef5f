//! What the two services require of a request.

use serde_json::Value;

type Verdict = Result<(), &'static str>;

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn require(holds: bool, rule: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(rule) }
}

fn name(name: &Value) -> Verdict {
    let is_legal = text(name).chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    require(is_legal && (1..=64).contains(&text(name).len()), "a tool's name has an illegal form")
}

fn schema(schema: &Value) -> Verdict {
    let properties = schema["properties"].as_object().into_iter().flatten();
    require(
        schema["type"] == "object" && properties.into_iter().all(|(_, one)| one.is_object()),
        "a tool's schema is not valid",
    )
}

pub fn openai(request: &Value) -> Verdict {
    require(request["stream"] == true || request["stream_options"].is_null(), "stream_options needs stream")?;
    require(request["tools"].as_array().is_none_or(|tools| !tools.is_empty()), "the list of tools is empty")?;
    list(&request["tools"])
        .try_for_each(|tool| name(&tool["function"]["name"]).and(schema(&tool["function"]["parameters"])))?;
    let mut open: Vec<&Value> = Vec::new();
    for message in list(&request["messages"]) {
        if message["role"] == "tool" {
            let answered = open.iter().position(|&id| *id == message["tool_call_id"]);
            open.remove(answered.ok_or("a result follows no call")?);
            continue;
        }
        require(open.is_empty(), "a call has no result")?;
        for call in list(&message["tool_calls"]) {
            name(&call["function"]["name"])?;
            serde_json::from_str::<Value>(text(&call["function"]["arguments"]))
                .map_err(|_| "arguments are not JSON")?;
            open.push(&call["id"]);
        }
    }
    require(open.is_empty(), "a call has no result")
}

pub fn anthropic(request: &Value, version: &str) -> Verdict {
    require(
        version == "2023-06-01" && request["max_tokens"].is_u64(),
        "the version or max_tokens is missing",
    )?;
    list(&request["tools"]).try_for_each(|tool| name(&tool["name"]).and(schema(&tool["input_schema"])))?;
    let mut open: Vec<&Value> = Vec::new();
    for message in list(&request["messages"]) {
        require(message["role"] == "user" || message["role"] == "assistant", "a role is not allowed")?;
        let blocks = || list(&message["content"]);
        require(
            blocks().take(open.len()).map(|block| &block["tool_use_id"]).eq(open.drain(..)),
            "results must come first",
        )?;
        require(
            blocks().all(|block| block["type"] != "text" || block["text"] != ""),
            "a text block is empty",
        )?;
        for call in blocks().filter(|block| block["type"] == "tool_use") {
            name(&call["name"]).and(require(call["input"].is_object(), "a call's input is no object"))?;
            require(blocks().any(|block| block["signature"] == "signed"), "the thinking was not sent back")?;
            open.push(&call["id"]);
        }
    }
    require(open.is_empty(), "a call has no result")
}
