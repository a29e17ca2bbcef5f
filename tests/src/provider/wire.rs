//! A step as the bytes of an HTTP reply. Text and arguments come in two pieces each.

use serde_json::{Value, json};

use super::Step;

pub fn document(status: u16, body: &Value) -> String {
    sized(status, "application/json", &body.to_string())
}

fn sized(status: u16, kind: &str, body: &str) -> String {
    format!(
        "HTTP/1.1 {status} -\r\ncontent-type: {kind}\r\nretry-after: 0\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}

fn events(data: &[Value]) -> String {
    data.iter().fold(": a comment\n\n".into(), |events, data| events + &format!("data: {data}\n\n"))
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

pub fn answer(step: &Step, request: &Value, is_anthropic: bool) -> String {
    let unending =
        |data: &[Value]| format!("HTTP/1.1 200 -\r\ncontent-type: text/event-stream\r\n\r\n{}", events(data));
    let (text, calls) = match step {
        Step::Say(text) => (text.as_str(), [].as_slice()),
        Step::Call(calls) => ("", calls.as_slice()),
        Step::Refuse(status, body) => return document(*status, body),
        Step::Stream(data) => return unending(data),
        Step::Stall(text) => return unending(&[json!({"choices": [{"delta": {"content": text}}]})]),
        Step::HangUp => return String::new(),
    };
    let calls: Vec<_> =
        calls.iter().map(|(tool, arguments)| (tool.replace('.', "_"), arguments.as_str())).collect();
    match (is_anthropic, request["stream"] == true) {
        (true, true) => sized(200, "text/event-stream", &events(&anthropic(text, &calls))),
        (true, false) => {
            let usage = json!({"input_tokens": 30, "output_tokens": 10});
            document(
                200,
                &json!({"type": "message", "id": "m", "content": [{"type": "text", "text": text}], "usage": usage}),
            )
        }
        (false, true) => {
            sized(200, "text/event-stream", &(events(&openai(text, &calls, request)) + "data: [DONE]\n\n"))
        }
        (false, false) => {
            document(200, &json!({"id": "m", "choices": [{"message": {"content": text}}], "usage": usage()}))
        }
    }
}

fn usage() -> Value {
    json!({"prompt_tokens": 30, "completion_tokens": 10})
}

fn openai(text: &str, calls: &[(String, &str)], request: &Value) -> Vec<Value> {
    let mut deltas = Vec::from(halves(text).map(|piece| json!({"content": piece})));
    for (index, (name, arguments)) in calls.iter().enumerate() {
        deltas.push(json!({"tool_calls": [{"index": index, "id": format!("call_{index}"), "function": {"name": name}}]}));
        deltas.extend(
            halves(arguments)
                .map(|piece| json!({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})),
        );
    }
    let mut chunks: Vec<_> =
        deltas.iter().map(|delta| json!({"id": "m", "choices": [{"delta": delta}], "usage": null})).collect();
    chunks.push(json!({"choices": [{"delta": {}, "finish_reason": "stop"}]}));
    chunks.extend(
        (request["stream_options"]["include_usage"] == true)
            .then(|| json!({"choices": [], "usage": usage()})),
    );
    chunks
}

fn anthropic(text: &str, calls: &[(String, &str)]) -> Vec<Value> {
    let thinking = [
        json!({"type": "thinking_delta", "thinking": "Hmm"}),
        json!({"type": "signature_delta", "signature": "signed"}),
    ];
    let mut blocks = vec![
        (json!({"type": "thinking", "thinking": "", "signature": ""}), thinking),
        (
            json!({"type": "text", "text": ""}),
            halves(text).map(|piece| json!({"type": "text_delta", "text": piece})),
        ),
    ];
    blocks.extend(calls.iter().enumerate().map(|(index, (name, arguments))| {
        let pieces =
            halves(arguments).map(|piece| json!({"type": "input_json_delta", "partial_json": piece}));
        (json!({"type": "tool_use", "id": format!("toolu_{index}"), "name": name, "input": {}}), pieces)
    }));
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 20, "output_tokens": 1});
    let mut events = vec![
        json!({"type": "message_start", "message": {"id": "m", "content": [], "usage": usage}}),
        json!({"type": "ping"}),
    ];
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events.extend(
            deltas.map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})),
        );
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 10}}));
    events.push(json!({"type": "message_stop"}));
    events
}
