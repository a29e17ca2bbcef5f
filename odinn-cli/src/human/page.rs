//! A reply as a page: its plain fields, and then its lists and its parts under headings.

use console::style;
use odinn_proto::replies::Object;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{table, words};
use crate::terminal;

/// These are for programs.
const NOISE: [&str; 6] = [
    "schemaVersion",
    "hasMore",
    "capability",
    "pagination",
    "facets",
    "selection",
];
const INDENT: &str = "  ";

#[derive(Default, Deserialize)]
struct Pagination {
    page: u64,
    pages: u64,
}

pub fn page(reply: &Value) -> String {
    let mut lines = lines("", reply, terminal::width());
    lines.extend(what_is_left_out(reply).map(|words| style(words).dim().to_string()));
    match lines.is_empty() {
        true if *reply == json!({"ok": true}) => "Done.".into(),
        true => "There is nothing to show.".into(),
        false => lines.join("\n"),
    }
}

fn what_is_left_out(reply: &Value) -> Option<String> {
    let Pagination { page, pages } =
        Pagination::deserialize(&reply["pagination"]).unwrap_or_default();
    if page < pages {
        return Some(format!(
            "Page {page} of {pages}. --page {} shows the next.",
            page + 1
        ));
    }
    (reply["hasMore"] == true).then(|| "There are more. Raise --limit to see them.".into())
}

fn lines(field: &str, value: &Value, width: usize) -> Vec<String> {
    match value {
        Value::Object(fields) => of_fields(fields, width),
        Value::Array(items) if items.iter().any(is_for_reading) => {
            let pages = items.iter().map(|item| lines(field, item, width));
            Vec::from_iter(pages).join(&String::new())
        }
        Value::Array(items) if is_part(value) => table::table(items, width),
        Value::String(text) if ["diff", "patch"].contains(&field) => {
            text.lines().map(terminal::diff_line).collect()
        }
        other => words::value(field, other).lines().map(Into::into).collect(),
    }
}

/// A message or a diff, which a table would cut to one line.
fn is_for_reading(record: &Value) -> bool {
    record["content"].is_string() || record["diff"].is_string()
}

/// It does not fit beside its label.
fn is_part(value: &Value) -> bool {
    match value {
        Value::Object(_) => true,
        Value::Array(items) => items.first().is_some_and(Value::is_object),
        Value::String(text) => text.trim_end().contains('\n'),
        _ => false,
    }
}

fn of_fields(fields: &Object, width: usize) -> Vec<String> {
    let is_said = |(field, value): &(&String, &Value)| {
        !NOISE.contains(&field.as_str()) && (*field != "ok" || **value != true)
    };
    let (parts, plain): (Vec<_>, Vec<_>) = fields
        .iter()
        .filter(is_said)
        .partition(|(_, value)| is_part(value));
    let facts = plain.into_iter().filter_map(|(field, value)| {
        let label = style(words::label(field)).dim().to_string();
        let said = words::value(field, value);
        (!said.is_empty()).then(|| vec![label, said])
    });
    let mut page = table::aligned(&Vec::from_iter(facts));
    if let [(field, only)] = parts[..]
        && page.is_empty()
    {
        return lines(field, only, width);
    }
    for (field, part) in parts {
        let inner = lines(field, part, width.saturating_sub(INDENT.len()));
        if inner.is_empty() {
            continue;
        }
        page.extend((!page.is_empty()).then(String::new));
        page.push(style(words::label(field)).bold().to_string());
        page.extend(
            inner
                .iter()
                .map(|line| format!("{INDENT}{line}").trim_end().into()),
        );
    }
    page
}
