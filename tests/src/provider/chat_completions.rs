//! Chat completions, with the rules that all its servers share and those of each.

use serde_json::{Value, json};

use super::{
    Service,
    rules::{
        self, Answer, Asked, Calls, Ending, Format, Verdict, halves, list, only_fields, require,
        text,
    },
};

const THINKING: &str = "Hmm, let me think.";
const UNSIGNED: &str = "skip_thought_signature_validator";

pub struct ChatCompletions;

impl Format for ChatCompletions {
    fn judge(&self, asked: &Asked<'_>) -> Verdict {
        judge_terms(asked)?;
        rules::tools(asked.body, |tool| {
            (&tool["function"]["name"], &tool["function"]["parameters"])
        })?;
        let mut calls = Calls::default();
        let mut previous = "";
        for message in list(&asked.body["messages"]) {
            let role = text(&message["role"]);
            match (previous, role) {
                (_, "tool") => calls.result(&message["tool_call_id"])?,
                ("", "system")
                | ("" | "system" | "assistant", "user")
                | ("user" | "tool", "assistant") => calls.all_answered()?,
                (_, "system") => return Err("System message must be at the beginning."),
                _ => return Err("Conversation roles must alternate."),
            }
            judge_message(asked, message)?;
            for (index, call) in list(&message["tool_calls"]).enumerate() {
                judge_call(asked, call, index == 0)?;
                calls.call(&call["id"])?;
            }
            previous = role;
        }
        calls.all_answered()
    }

    fn goes_on(&self, request: &Value) -> bool {
        list(&request["messages"])
            .next_back()
            .is_some_and(|last| last["role"] == "tool")
    }

    fn state(&self, asked: &Asked<'_>) -> Option<String> {
        matches!(
            asked.service,
            Service::Gemini | Service::OpenRouter | Service::DeepSeek
        )
        .then(|| asked.fresh_state())
    }

    fn document(&self, asked: &Asked<'_>, answer: &Answer<'_>) -> Value {
        let mut message = match asked.service {
            Service::OpenRouter => {
                json!({
                    "reasoning": THINKING,
                    "reasoning_details": [detail(THINKING, &answer.state)],
                })
            }
            Service::DeepSeek => json!({"reasoning_content": answer.state}),
            _ => json!({}),
        };
        message["content"] = answer.text.into();
        message["tool_calls"] = (0..answer.calls.len())
            .map(|index| whole_call(asked, answer, index))
            .collect();
        json!({
            "id": "m",
            "choices": [{"message": message, "finish_reason": finish_reason(answer)}],
            "usage": usage(),
        })
    }

    fn events(&self, asked: &Asked<'_>, answer: &Answer<'_>) -> Vec<Value> {
        let [first_thought, last_thought] = halves(THINKING);
        let mut deltas = match asked.service {
            Service::OpenRouter => [(first_thought, ""), (last_thought, &answer.state)]
                .map(|(piece, signature)| {
                    json!({
                        "reasoning": piece,
                        "reasoning_details": [detail(piece, signature)],
                    })
                })
                .into(),
            Service::DeepSeek => halves(&answer.state)
                .map(|piece| json!({"reasoning_content": piece}))
                .into(),
            Service::Groq => vec![json!({"reasoning": THINKING})],
            _ => Vec::new(),
        };
        deltas.extend(halves(answer.text).map(|piece| json!({"content": piece})));
        for (index, (_, arguments)) in answer.calls.iter().enumerate() {
            let mut call = whole_call(asked, answer, index);
            // Gemini sends each call whole, and without an index.
            if asked.service == Service::Gemini {
                deltas.push(json!({"tool_calls": [call]}));
                continue;
            }
            call["index"] = index.into();
            call["function"]["arguments"] = "".into();
            deltas.push(json!({"tool_calls": [call]}));
            let pieces = halves(arguments)
                .map(|piece| json!({"index": index, "function": {"arguments": piece}}));
            deltas.extend(pieces.map(|piece| json!({"tool_calls": [piece]})));
        }
        let mut chunks: Vec<_> = deltas
            .iter()
            .map(|delta| json!({"id": "m", "choices": [{"delta": delta}], "usage": null}))
            .collect();
        if answer.ending != Ending::Missing {
            chunks
                .push(json!({"choices": [{"delta": {}, "finish_reason": finish_reason(answer)}]}));
            let tells_usage = asked.body["stream_options"]["include_usage"] == true
                || asked.service == Service::Mistral;
            chunks.extend(tells_usage.then(|| json!({"choices": [], "usage": usage()})));
        }
        chunks
    }

    fn overload(&self) -> Value {
        json!({"error": {"code": 503, "message": "Overloaded"}})
    }

    fn farewell(&self) -> &'static str {
        "data: [DONE]\n\n"
    }
}

fn judge_terms(asked: &Asked<'_>) -> Verdict {
    let request = asked.body;
    require(
        request["stream"] == true || request["stream_options"].is_null(),
        "stream_options needs stream",
    )?;
    let shared = [
        "model",
        "messages",
        "tools",
        "tool_choice",
        "temperature",
        "reasoning_effort",
        "stream",
    ];
    let own: &[&str] = match asked.service {
        // It passes over what it does not know.
        Service::LlamaCpp => return Ok(()),
        Service::OpenAi | Service::Azure | Service::OpenRouter => {
            &["max_completion_tokens", "stream_options"]
        }
        Service::Mistral => &["max_tokens"],
        _ => &["max_tokens", "stream_options"],
    };
    only_fields(request, &[&shared, own].concat())?;
    let model = text(&request["model"]);
    let reasons_with_tools = request["tools"].is_array() && request["reasoning_effort"] != "none";
    let needs_responses = ["gpt-6-astra", "gpt-6.1-sol"].contains(&model)
        || reasons_with_tools && (model.starts_with("gpt-5.6") || model.starts_with("gpt-6"));
    require(
        !needs_responses,
        "Function tools with reasoning_effort are not supported here. Please use /v1/responses.",
    )
}

fn judge_message(asked: &Asked<'_>, message: &Value) -> Verdict {
    let own = match asked.service {
        Service::OpenRouter => "reasoning_details",
        Service::DeepSeek | Service::LlamaCpp => "reasoning_content",
        _ => "content",
    };
    only_fields(
        message,
        &["role", "content", "tool_calls", "tool_call_id", own],
    )?;
    let has_parts = message["content"][0].is_object();
    require(
        !has_parts || message["role"] == "user",
        "Image URLs are only allowed for messages with role 'user'",
    )?;
    require(
        has_parts || !text(&message["content"]).is_empty() || message["tool_calls"].is_array(),
        "a message is empty",
    )?;
    for sent in list(&message["reasoning_details"]) {
        asked.require_own(&sent["signature"])?;
        require(
            *sent == detail(THINKING, text(&sent["signature"])),
            "the reasoning was changed",
        )?;
    }
    match message["reasoning_content"].as_str() {
        None => require(
            asked.service != Service::DeepSeek || message["role"] != "assistant",
            "reasoning_content is missing",
        ),
        Some("") => Ok(()),
        Some(_) => asked.require_own(&message["reasoning_content"]),
    }
}

fn judge_call(asked: &Asked<'_>, call: &Value, is_first: bool) -> Verdict {
    rules::name(&call["function"]["name"]).and(rules::arguments(&call["function"]["arguments"]))?;
    let id = text(&call["id"]);
    let is_legal = match asked.service {
        Service::Mistral => id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric()),
        _ => (1..=40).contains(&id.len()),
    };
    require(is_legal, "a call's id has an illegal form")?;
    if asked.service != Service::Gemini {
        return only_fields(call, &["id", "type", "function"]);
    }
    match &call["extra_content"]["google"]["thought_signature"] {
        Value::Null => require(!is_first, "Function call is missing a thought_signature"),
        signature if signature == UNSIGNED => Ok(()),
        signature => asked.require_own(signature),
    }
}

fn detail(thinking: &str, signature: &str) -> Value {
    json!({
        "type": "reasoning.text",
        "text": thinking,
        "signature": signature,
        "format": "unknown",
        "index": 0,
    })
}

fn whole_call(asked: &Asked<'_>, answer: &Answer<'_>, index: usize) -> Value {
    let (name, arguments) = &answer.calls[index];
    let unique = rules::fingerprint(&json!([asked.body, index]));
    let id = match asked.service {
        Service::LlamaCpp => format!("call_{index}"),
        Service::Mistral => unique[..9].into(),
        // As some of the models behind it write them.
        Service::OpenRouter => format!("functions.{name}:{index}"),
        Service::Groq => format!("fc_{unique}-{unique}-{unique}"),
        _ => format!("call_{unique}"),
    };
    let mut call =
        json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
    if asked.service == Service::Gemini && index == 0 {
        call["extra_content"] = json!({"google": {"thought_signature": answer.state}});
    }
    call
}

fn finish_reason(answer: &Answer<'_>) -> &'static str {
    match answer.ending {
        Ending::Cut => "length",
        Ending::Declined => "content_filter",
        // Many servers say this of calls too.
        Ending::Whole | Ending::Missing => "stop",
    }
}

fn usage() -> Value {
    json!({"prompt_tokens": 30, "completion_tokens": 10})
}
