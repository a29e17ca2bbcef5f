//! A call in a few words, for whoever watches the run.

use odinn_core::{json::Object, text};
use odinn_engine::runs::Tool;
use serde_json::Value;

use super::links;

const MAX_CHARS: usize = 100;

/// What the call is about. Another program's tool says so in its first text.
pub fn of_input(tool: &Tool, input: &Object) -> String {
    let mut words = Vec::from_iter(
        tool.main_fields(input)
            .filter_map(|name| input.get(name))
            .flat_map(links::strings),
    );
    if words.is_empty() {
        words.extend(input.values().find_map(Value::as_str));
    }
    on_one_line(&words.join(" "))
}

/// How much a model's `view` of a result holds.
pub fn of_result(view: &Value) -> String {
    match view {
        Value::String(text) => match text.trim().lines().count() {
            0 | 1 => on_one_line(text),
            count => format!("{count} lines"),
        },
        Value::Object(fields) => fields
            .iter()
            .find_map(|(name, value)| Some(format!("{name}: {}", value.as_array()?.len())))
            .unwrap_or_default(),
        _ => String::new(),
    }
}

fn on_one_line(text: &str) -> String {
    let start = text::first_chars(text, MAX_CHARS);
    let ending = if start.len() < text.len() { "…" } else { "" };
    Vec::from_iter(start.split_whitespace()).join(" ") + ending
}
