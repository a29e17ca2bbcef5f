//! What Odinn's own model is shown of a result: plain text, without what only a program needs.
//!
//! A view gets the reply after redaction. A line in square brackets is Odinn's own.

pub mod files;
pub mod git;

use odinn_core::{json::items, text};
use serde_json::Value;

const MAX_MATCH_BYTES: usize = 400;

fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn number_of(value: &Value) -> usize {
    value.as_u64().unwrap_or_default() as usize
}

/// Puts `lines` in the place of `reply`, or `otherwise` if there are none.
fn show(reply: &mut Value, lines: &[String], otherwise: &str) {
    *reply = if lines.is_empty() {
        otherwise.into()
    } else {
        lines.join("\n").into()
    };
}

fn numbered<'a>(first: usize, lines: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    (first..)
        .zip(lines)
        .map(|(number, line)| format!("{number}\t{line}"))
        .collect()
}

/// As grep has them: `12:` before a match, and `13-` before a line of its context.
fn matched_lines(holder: &Value) -> Vec<String> {
    let line = |number: usize, mark: char, line: &Value| {
        let mut line = text_of(line).to_owned();
        let ellipsis = if text::truncate(&mut line, MAX_MATCH_BYTES) {
            "…"
        } else {
            ""
        };
        format!("{number}{mark}{line}{ellipsis}")
    };
    let mut lines = Vec::new();
    for found in items(&holder["matches"]) {
        let number = number_of(&found["line"]);
        let first = number - items(&found["before"]).count();
        lines.extend(
            (first..)
                .zip(items(&found["before"]))
                .map(|(number, text)| line(number, '-', text)),
        );
        lines.push(line(number, ':', &found["text"]));
        lines.extend(
            (number + 1..)
                .zip(items(&found["after"]))
                .map(|(number, text)| line(number, '-', text)),
        );
    }
    let more = number_of(&holder["moreMatches"]);
    lines.extend(
        (more > 0)
            .then(|| format!("[{more} later lines match too. Narrow the query to see them.]")),
    );
    lines
}

pub fn aside(passage: &mut Value) {
    if passage["content"].is_null() {
        let lines = matched_lines(passage);
        return show(passage, &lines, "[No line matches.]");
    }
    let content = text_of(&passage["content"]).trim_end_matches('\n');
    let first = number_of(&passage["startLine"]);
    let last = first + text_of(&passage["content"]).lines().count() - 1;
    *passage = format!(
        "[Lines {first} to {last} of {}]\n{content}",
        passage["lineCount"]
    )
    .into();
}

pub fn skill(loaded: &mut Value) {
    let files: Vec<_> = items(&loaded["files"]).map(text_of).collect();
    let mut lines = vec![text_of(&loaded["content"]).to_owned()];
    lines.extend(
        (!files.is_empty()).then(|| format!("[The skill's other files: {}]", files.join(", "))),
    );
    show(loaded, &lines, "");
}

pub fn web_page(page: &mut Value) {
    let mut lines = vec![
        format!(
            "[{} answered {}] {}",
            text_of(&page["url"]),
            page["status"],
            text_of(&page["title"])
        ),
        text_of(&page["content"]).into(),
    ];
    lines.extend(
        (page["truncated"] == true).then(|| "[The page goes on, past what can be read.]".into()),
    );
    lines.extend(items(&page["links"]).map(|link| {
        format!(
            "[Link] {} {}",
            text_of(&link["text"]),
            text_of(&link["url"])
        )
    }));
    show(page, &lines, "");
}

pub fn shell(ran: &mut Value) {
    // After a restart, the record's form stands in its place.
    if ran["output"].is_null() {
        return;
    }
    let ending = match (text_of(&ran["stoppedBy"]), ran["exitCode"].as_i64()) {
        ("", Some(0)) => "[It succeeded.]".into(),
        ("", code) => format!("[Failed, with exit code {}.]", code.unwrap_or(-1)),
        (limit, _) => format!("[Failed: it ran out of {limit}.]"),
    };
    let unprepared = ran["prepared"]["failure"].as_str().map(|end| {
        format!("[The owner's command that fetches dependencies has failed, so some may be missing. It said:]\n{}", end.trim_end())
    });
    let output =
        Some(text_of(&ran["output"]).trim_end().to_owned()).filter(|text| !text.is_empty());
    let lines: Vec<_> = [unprepared, Some(ending), output]
        .into_iter()
        .flatten()
        .collect();
    show(ran, &lines, "");
}

pub fn process(finished: &mut Value) {
    // After a restart, the record's form stands in its place.
    if finished["stdout"].is_null() {
        return;
    }
    let ending = match finished["exitCode"].as_i64() {
        _ if finished["timedOut"] == true => "[Failed: it ran out of time.]".into(),
        _ if finished["oomKilled"] == true => "[Failed: it ran out of memory.]".into(),
        _ if finished["outputTruncated"] == true => {
            "[Failed: it was stopped for printing too much.]".into()
        }
        Some(0) => "[It succeeded.]".into(),
        Some(code) => format!("[Failed, with exit code {code}.]"),
        None => "[Failed: it was killed.]".into(),
    };
    let streams = ["stdout", "stderr"]
        .into_iter()
        .filter(|stream| finished[stream] != "");
    let printed =
        streams.map(|stream| format!("[{stream}]\n{}", text_of(&finished[stream]).trim_end()));
    let lines: Vec<_> = [ending].into_iter().chain(printed).collect();
    show(finished, &lines, "");
}
