//! Tool calls that a model wrote into its prose, as small models do when their server does not parse them.

use serde_json::Value;

use crate::providers::ToolCall;
use crate::records::new_id;

const OPEN: &str = "<tool_call>";
const CLOSE: &str = "</tool_call>";

/// The prose and the calls in a model's own answer. `None` if a call cannot be read.
pub fn split(answer: &str) -> Option<(String, Vec<ToolCall>)> {
    let mut rest = without_thinking(answer);
    let (mut prose, mut calls) = (String::new(), Vec::new());
    while let Some((before, after)) = rest.split_once(OPEN) {
        prose += before;
        if is_in_code(&prose) {
            (prose, rest) = (prose + OPEN, after);
            continue;
        }
        let mut values = serde_json::Deserializer::from_str(after).into_iter::<Value>();
        match values.next()?.ok()? {
            Value::Array(several) => calls.extend(several.iter().map(call).collect::<Option<Vec<_>>>()?),
            one => calls.push(call(&one)?),
        }
        rest = after[values.byte_offset()..].trim_start().trim_start_matches(CLOSE);
    }
    Some((prose + rest, calls))
}

/// As much of an answer that is still arriving as is certain to be prose.
pub fn spoken(so_far: &str) -> &str {
    if "<think>".starts_with(so_far.trim_start()) {
        return "";
    }
    let said = without_thinking(so_far);
    let may_open = |&(at, _): &(usize, &str)| {
        (said[at..].starts_with(OPEN) || OPEN.starts_with(&said[at..])) && !is_in_code(&said[..at])
    };
    &said[..said.match_indices('<').find(may_open).map_or(said.len(), |(at, _)| at)]
}

/// In a code span or block, the tag is being talked about.
fn is_in_code(before: &str) -> bool {
    before.matches('`').count() % 2 == 1
}

fn call(written: &Value) -> Option<ToolCall> {
    let arguments = match written.get("arguments").or(written.get("parameters")) {
        Some(Value::String(text)) => text.clone(),
        Some(Value::Null) | None => "{}".into(),
        Some(other) => other.to_string(),
    };
    Some(ToolCall {
        id: new_id("call"),
        name: written["name"].as_str().filter(|name| !name.is_empty())?.into(),
        arguments,
    })
}

fn without_thinking(answer: &str) -> &str {
    match answer.trim_start().strip_prefix("<think>") {
        Some(thought) => thought.split_once("</think>").map_or("", |(_, said)| said.trim_start()),
        None => answer,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_spoken_only_grows() {
        let answer = "<think>so</think> a < b `<tool_call>` <tool_call>{}";
        let stages: Vec<_> = (0..=answer.len()).map(|end| spoken(&answer[..end])).collect();
        assert!(stages.windows(2).all(|pair| pair[1].starts_with(pair[0])));
        assert_eq!(spoken(answer), "a < b `<tool_call>` ");
    }

    #[test]
    fn calls_are_told_from_prose() {
        let read = |answer| {
            split(answer).map(|(prose, calls)| {
                (
                    prose,
                    calls.iter().map(|call| format!("{}{}", call.name, call.arguments)).collect::<String>(),
                )
            })
        };
        for (answer, prose, calls) in [
            ("Hello", "Hello", ""),
            (
                r#"Look. <tool_call>{"name":"a","arguments":{"x":"</tool_call>"}}</tool_call>!"#,
                "Look. !",
                r#"a{"x":"</tool_call>"}"#,
            ),
            (r#"<tool_call>[{"name":"a"},{"name":"b","arguments":"{}"}]"#, "", "a{}b{}"),
            ("Write `<tool_call>` first.", "Write `<tool_call>` first.", ""),
            (r#"<think><tool_call>{"name":"a"}</think> No."#, "No.", ""),
            ("<think>Hmm", "", ""),
        ] {
            assert_eq!(read(answer), Some((prose.into(), calls.into())));
        }
        for broken in [r#"<tool_call>{"name":"a","#, "<tool_call>{}</tool_call>", "<tool_call>"] {
            assert_eq!(read(broken), None);
        }
    }
}
