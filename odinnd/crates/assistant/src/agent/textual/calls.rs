//! The ways in which models write a call as text.

use std::sync::LazyLock;

use jsonc_parser::{ParseOptions, parse_to_serde_value};
use odinn_core::json::{Object, Written};
use odinn_domains::models::ToolCall;
use regex::{Captures, Regex};
use serde_json::Value;

const TOOL_CALL: &str = "<tool_call>";
const FUNCTION: &str = "<function=";
const FUNCTION_END: &str = "</function>";
const PARAMETER: &str = "<parameter=";
const PARAMETER_END: &str = "</parameter>";

/// Any but [`FUNCTION`] has JSON after it, or that.
pub const OPENING_TAGS: [&str; 4] = [TOOL_CALL, "[TOOL_CALLS]", "<|python_tag|>", FUNCTION];

/// Past this, the start of an answer is no name and no fence.
const MAX_LEAD_BYTES: usize = 160;

/// An answer that may be nothing but a call.
pub enum Bare {
    Calls(Vec<ToolCall>),
    Broken,
    Prose,
}

/// The calls behind one of the [`OPENING_TAGS`], and the text that follows them.
pub fn tagged(text: &str) -> Option<(Vec<ToolCall>, &str)> {
    let wrapper = OPENING_TAGS
        .iter()
        .filter(|&&tag| tag != FUNCTION)
        .find_map(|tag| text.strip_prefix(tag));
    let inner = wrapper.unwrap_or(text).trim_start();
    let (calls, rest) = match inner.strip_prefix(FUNCTION) {
        Some(function) => function_call(function).map(|(call, rest)| (vec![call], rest))?,
        None => {
            leading_json(inner).and_then(|(written, rest)| Some((json_calls(&written)?, rest)))?
        }
    };
    Some((calls, rest.trim_start().trim_start_matches("</tool_call>")))
}

/// Whether an answer that starts so may be a [`bare`] call. `None` if it is too soon to say.
pub fn may_be_bare(start: &str) -> Option<bool> {
    let start = odinn_core::text::first_bytes(start, MAX_LEAD_BYTES + 4);
    let body = match after_lead(start) {
        Some((_, body)) => body.strip_prefix('[').unwrap_or(body).trim_start(),
        None => start,
    };
    if body.starts_with('{') {
        return Some(true);
    }
    let may_grow = body.is_empty() || "```json".starts_with(start) || is_name(start.trim_end());
    (!may_grow || start.len() > MAX_LEAD_BYTES).then_some(false)
}

/// `{"name": …, "arguments": …}` or a list of such, perhaps in a fence; or `name: {…}`.
pub fn bare(answer: &str) -> Bare {
    let Some((name, body)) = after_lead(answer) else {
        return Bare::Prose;
    };
    let Some((written, rest)) = leading_json(body) else {
        let squeezed: String = body
            .chars()
            .filter(|c| !c.is_whitespace())
            .map(|c| if c == '\'' { '"' } else { c })
            .take(MAX_LEAD_BYTES)
            .collect();
        let was_meant =
            squeezed.starts_with(r#"{"name":"#) && squeezed.contains(r#","arguments":"#);
        return if was_meant { Bare::Broken } else { Bare::Prose };
    };
    let has_arguments = |call: &Value| arguments_of(call).is_some();
    let calls = match (name, &written) {
        _ if !matches!(
            rest.trim(),
            "" | "```" | "</tool_call>" | "</tool_response>"
        ) =>
        {
            None
        }
        (Some(name), Value::Object(_)) => Some(vec![call(name, written.to_string())]),
        (None, Value::Array(several)) if several.iter().all(has_arguments) => json_calls(&written),
        (None, one) if has_arguments(one) => json_calls(one),
        _ => None,
    };
    calls.map_or(Bare::Prose, Bare::Calls)
}

/// What follows a fence or a `name:`, with that name. Without either, it is all of an answer that
/// starts as JSON does.
fn after_lead(answer: &str) -> Option<(Option<&str>, &str)> {
    if let Some(fenced) = answer.strip_prefix("```") {
        return Some((
            None,
            fenced.strip_prefix("json").unwrap_or(fenced).trim_start(),
        ));
    }
    if answer.starts_with(['{', '[']) {
        return Some((None, answer));
    }
    let (name, body) = answer
        .split_once(':')
        .filter(|(name, _)| is_name(name.trim_end()))?;
    Some((Some(name.trim_end()), body.trim_start()))
}

/// A tool's name starts with a small letter, unlike the "Result" of an answer.
fn is_name(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_lowercase())
        && odinn_core::text::is_name(word, "._-", 1..=128)
}

fn leading_json(text: &str) -> Option<(Value, &str)> {
    // Some chat templates show the tools as Python prints them, and the model follows suit.
    if text.starts_with("{'") {
        let (written, rest) = text.split_at(text.rfind('}')? + 1);
        return Some((python_literal(written)?, rest));
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    let value = values.next()?.ok()?;
    Some((value, &text[values.byte_offset()..]))
}

fn python_literal(written: &str) -> Option<Value> {
    // Strings are matched only so that the words in them are not.
    static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\w+"#).expect("it is a valid pattern")
    });
    let respelt = TOKENS.replace_all(written, |token: &Captures<'_>| match &token[0] {
        "True" | "False" => token[0].to_lowercase(),
        "None" => "null".into(),
        other => other.into(),
    });
    let syntax = ParseOptions {
        allow_single_quoted_strings: true,
        ..Written::SYNTAX
    };
    parse_to_serde_value(&respelt, &syntax).ok()
}

fn json_calls(written: &Value) -> Option<Vec<ToolCall>> {
    let one = |written: &Value| {
        let arguments = match arguments_of(written) {
            Some(Value::String(text)) => text.clone(),
            Some(Value::Null) | None => "{}".into(),
            Some(other) => other.to_string(),
        };
        Some(call(
            written["name"].as_str().filter(|name| !name.is_empty())?,
            arguments,
        ))
    };
    match written {
        Value::Array(several) if !several.is_empty() => several.iter().map(one).collect(),
        _ => Some(vec![one(written)?]),
    }
}

fn arguments_of(written: &Value) -> Option<&Value> {
    written.get("arguments").or(written.get("parameters"))
}

/// `NAME>`, then JSON or `<parameter=KEY>value</parameter>` for each, then `</function>`. Each
/// value is text.
fn function_call(text: &str) -> Option<(ToolCall, &str)> {
    let (name, body) = text
        .split_once('>')
        .filter(|(name, _)| !name.trim().is_empty())?;
    let (body, rest) = body.split_once(FUNCTION_END)?;
    if body.trim_start().starts_with('{') {
        return Some((call(name.trim(), leading_json(body)?.0.to_string()), rest));
    }
    let mut arguments = Object::new();
    for parameter in body.split(PARAMETER).skip(1) {
        let (key, value) = parameter.split_once('>')?;
        let value = value
            .rsplit_once(PARAMETER_END)
            .map_or(value, |(value, _)| value);
        // The template puts a value on lines of its own. Any other space is part of it.
        let value = value.strip_prefix('\n').unwrap_or(value);
        arguments.insert(
            key.trim().into(),
            value.strip_suffix('\n').unwrap_or(value).into(),
        );
    }
    Some((call(name.trim(), Value::from(arguments).to_string()), rest))
}

/// A request makes the id unique.
fn call(name: &str, arguments: String) -> ToolCall {
    ToolCall {
        id: "call".into(),
        name: name.into(),
        arguments,
    }
}
