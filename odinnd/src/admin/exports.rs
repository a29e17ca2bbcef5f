//! Whole sessions and all memories, as files. Each page is an ordinary audited run.

use std::sync::Arc;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use odinn_core::{
    error::Result,
    json::{self, items},
};
use odinn_engine::runs::{Caller, Executor, Request};
use serde_json::{Value, json};

#[derive(Clone, Copy)]
pub enum Format {
    Markdown,
    Json,
}

/// JSON Lines, oldest first.
pub fn memories(
    executor: &Arc<Executor>,
    caller: Caller,
) -> impl Stream<Item = Result<String>> + use<> {
    let lines = |page: Value| {
        items(&page["memories"])
            .map(|memory| format!("{memory}\n"))
            .collect()
    };
    pages(executor, caller, "memory.export", json!({})).map_ok(lines)
}

pub fn session(
    executor: &Arc<Executor>,
    caller: Caller,
    id: &str,
    format: Format,
) -> impl Stream<Item = Result<String>> + use<> {
    pages(executor, caller, "session.read", json!({"sessionId": id}))
        .enumerate()
        .map(move |(number, page)| {
            let page = page?;
            let is_first = number == 0;
            Ok(match format {
                Format::Markdown => markdown(&page, is_first),
                Format::Json => one_document(&page, is_first),
            })
        })
}

fn pages(
    executor: &Arc<Executor>,
    caller: Caller,
    tool: &str,
    mut input: Value,
) -> impl Stream<Item = Result<Value>> + use<> {
    input["limit"] = 200.into();
    let first = Request {
        id: None,
        tool: tool.into(),
        input: json::to_object(&input),
        caller,
        reason: None,
    };
    stream::try_unfold(
        (executor.clone(), Some(first)),
        async |(executor, request)| {
            let Some(mut request) = request else {
                return Ok(None);
            };
            let page = executor.run(request.clone()).await?.output;
            let next = page.get("nextCursor").map(|cursor| {
                request.input.insert("cursor".into(), cursor.clone());
                request
            });
            Ok(Some((page, (executor, next))))
        },
    )
}

fn one_document(page: &Value, is_first: bool) -> String {
    let opening = if is_first {
        format!("{{\"session\":{},\"messages\":[", page["session"])
    } else {
        ",".into()
    };
    let messages = items(&page["messages"])
        .map(Value::to_string)
        .collect::<Vec<_>>()
        .join(",");
    format!(
        "{opening}{messages}{}",
        if page["hasMore"] == true { "" } else { "]}\n" }
    )
}

fn markdown(page: &Value, is_first: bool) -> String {
    let word = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut text = if is_first {
        format!("# {}\n", inline(&word(&page["session"]["title"])))
    } else {
        String::new()
    };
    for message in items(&page["messages"]) {
        let [role, at, content] = ["role", "at", "content"].map(|field| word(&message[field]));
        // In a fence longer than any of its own, a message cannot pose as another or as markup.
        let longest = content.split(|c| c != '`').map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(longest.max(2) + 1);
        text += &format!("\n## {role}, {at}\n\n{fence}text\n{content}\n{fence}\n");
    }
    text
}

/// One line in which no character is markup.
fn inline(text: &str) -> String {
    let escape = |c: char| {
        "\\`*_[]<>#&~"
            .contains(c)
            .then_some('\\')
            .into_iter()
            .chain([c])
    };
    text.split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .chars()
        .flat_map(escape)
        .collect()
}
