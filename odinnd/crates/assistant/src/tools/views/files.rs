//! Files, listings and searches.

use odinn_core::json::items;
use serde_json::Value;

use super::{matched_lines, number_of, numbered, show, text_of};

pub fn text(file: &mut Value) {
    let content = text_of(&file["content"]);
    let Some(first) = file["startLine"].as_u64().map(|line| line as usize) else {
        // A document has pages instead, and a picture comes beside the text.
        let whole = Vec::from_iter((!content.is_empty()).then(|| content.to_owned()));
        return show(file, &whole, "[The file has no text.]");
    };
    if file["truncated"] != true {
        let lines = numbered(first, content.lines());
        return show(file, &lines, "[There is nothing to read.]");
    }
    let Some(last_break) = content.rfind('\n') else {
        *file =
            format!("{first}\t{content}\n[This line goes on. Raise maxBytes for the rest.]").into();
        return;
    };
    let mut lines = numbered(first, content[..=last_break].lines());
    let next = first + lines.len();
    lines.push(match file["end"]["startLine"].as_u64() {
        Some(end) => format!(
            "[Lines {next} to {} are not shown. Read on with startLine, or search.]",
            end - 1
        ),
        None => format!("[The file goes on. Read on with startLine {next}, or search.]"),
    });
    lines.extend(numbered(
        number_of(&file["end"]["startLine"]),
        text_of(&file["end"]["content"]).lines(),
    ));
    show(file, &lines, "");
}

pub fn listing(page: &mut Value) {
    let entry = |entry: &Value| match text_of(&entry["type"]) {
        "directory" => format!("{}/", text_of(&entry["path"])),
        _ => text_of(&entry["path"]).into(),
    };
    let mut lines: Vec<_> = items(&page["entries"]).map(entry).collect();
    lines.extend(lines.is_empty().then(|| "[No files.]".into()));
    lines.extend(
        (page["depthLimited"] == true)
            .then(|| "[Some folders lie too deep. List them by their path.]".into()),
    );
    lines.extend(what_is_missing(page));
    show(page, &lines, "");
}

pub fn findings(page: &mut Value) {
    let files = || items(&page["matches"]);
    let count: usize = files()
        .map(|file| items(&file["matches"]).count() + number_of(&file["moreMatches"]))
        .sum();
    let mut lines = vec![match count {
        0 => "[No line matches. Search for a single word, or read the file.]".into(),
        count => format!("[Matching lines: {count}]"),
    }];
    for file in files() {
        lines.push(text_of(&file["path"]).into());
        lines.extend(matched_lines(file));
    }
    let named: Vec<_> = items(&page["unread"])
        .map(|file| format!("{} ({})", text_of(&file["path"]), text_of(&file["reason"])))
        .collect();
    if let Some(count) = page["unreadCount"].as_u64() {
        lines.push(format!(
            "[{count} not searched, or not to the end, such as: {}]",
            named.join(", ")
        ));
    }
    lines.extend(what_is_missing(page));
    show(page, &lines, "");
}

fn what_is_missing(page: &Value) -> Vec<String> {
    let sensitive = number_of(&page["omittedSensitive"]);
    let hidden = (sensitive > 0).then(|| format!("[Sensitive entries left out: {sensitive}]"));
    let more = page["nextCursor"]
        .as_str()
        .map(|cursor| format!("[There is more. Make the same call with cursor {cursor}]"));
    hidden.into_iter().chain(more).collect()
}
