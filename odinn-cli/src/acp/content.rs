//! Between the protocol's blocks of content and Odinn's prompts and diffs.

use std::path::Path;

use base64::{Engine, engine::general_purpose::STANDARD};
use odinn_proto::replies::Approval;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Outcome, peer::Fault};
use crate::{attachments::Attachments, output};

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Block {
    Text { text: String },
    Image { data: String },
    ResourceLink { uri: String },
    Resource { resource: Resource },
}

#[derive(Deserialize)]
pub struct Resource {
    uri: String,
    text: Option<String>,
    #[serde(default)]
    blob: String,
}

/// Only text and the paths that it mentions are the owner's words. All else is attached.
pub fn read(blocks: Vec<Block>) -> Outcome<(String, Attachments)> {
    let decoded = |data: &str| STANDARD.decode(data).map_err(Fault::invalid);
    let mut words = Vec::new();
    let mut attachments = Attachments::default();
    for block in blocks {
        match block {
            Block::Text { text } => words.push(text),
            Block::ResourceLink { uri } => match name_of(&uri) {
                path if path.starts_with('/') && !path.contains(char::is_control) => {
                    words.push(path)
                }
                other => attachments.add(Some("link".into()), other.as_bytes())?,
            },
            Block::Image { data } => attachments.add(None, &decoded(&data)?)?,
            Block::Resource { resource } => {
                let Resource { uri, text, blob } = resource;
                let bytes = text.map_or_else(|| decoded(&blob), |text| Ok(text.into()))?;
                attachments.add(Some(name_of(&uri)), &bytes)?;
            }
        }
    }
    let words = words.join(" ");
    Ok(match words.trim() {
        "" if attachments.is_empty() => return Err(Fault::invalid("the prompt is empty")),
        "" => ("Respond to the attachment.".into(), attachments),
        _ => (words, attachments),
    })
}

/// A file's path, and any other address as it is.
fn name_of(uri: &str) -> String {
    let path = uri.strip_prefix("file://");
    path.map_or(uri.into(), |path| {
        percent_decode_str(path).decode_utf8_lossy().into()
    })
}

pub fn text(words: &str) -> Value {
    json!({"type": "text", "text": words})
}

/// For a call's content. Editors render Markdown, in which indented text stays text.
pub fn verbatim(words: &str) -> Value {
    let indented = textwrap::indent(&words.replace('\r', "\n"), "    ");
    json!({"type": "content", "content": text(&indented)})
}

/// It only chooses the icon.
pub fn kind_of(tool: &str) -> &'static str {
    match tool.split_once('.').unwrap_or_default() {
        ("workspace", "patch" | "mutate") | ("draft", _) => "edit",
        (_, "search" | "recall") => "search",
        ("git", "commit") | ("workbench" | "process", _) => "execute",
        ("workspace" | "git", _) => "read",
        ("web", _) => "fetch",
        _ => "other",
    }
}

/// Each hunk for the editor's own view, and then all that every door shows.
pub fn of_question(approval: &Approval) -> Vec<Value> {
    let diff = approval.shown.diff.as_deref().unwrap_or_default();
    let hunks = hunks(diff).into_iter().map(|Hunk { path, old, new }| {
        let path = Path::new(&approval.workspace).join(path);
        json!({"type": "diff", "path": path, "oldText": old, "newText": new})
    });
    hunks
        .chain([verbatim(&output::question(&approval.shown))])
        .collect()
}

#[derive(Debug, PartialEq)]
struct Hunk<'a> {
    path: &'a str,
    /// `None` for a new file.
    old: Option<String>,
    new: String,
}

/// In Odinn's diffs, a line that starts with `#` comes before each file.
fn hunks(diff: &str) -> Vec<Hunk<'_>> {
    let mut hunks = Vec::new();
    for file in diff.split("\n# ") {
        let mut parts = file.split("\n@@");
        let heading = parts.next().unwrap_or_default();
        let named = |mark| heading.lines().find_map(|line| line.strip_prefix(mark));
        let old_path = named("--- a/");
        let Some(path) = named("+++ b/").or(old_path) else {
            continue;
        };
        hunks.extend(parts.map(|hunk| {
            let side = |mark| {
                let lines = hunk.lines().skip(1);
                let kept = lines.filter_map(|line| line.strip_prefix([' ', mark]));
                String::from_iter(kept.flat_map(|line| [line, "\n"]))
            };
            Hunk {
                path,
                old: old_path.map(|_| side('-')),
                new: side('+'),
            }
        }));
    }
    hunks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_of_a_file_never_passes_for_a_heading() {
        let diff = "# a: changed\n--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@\n # kept\n--- a/b\n+++ b/b\n\
                    # dir: new folder\n# c: new\n--- /dev/null\n+++ b/c\n@@ -0,0 +1 @@\n+@@\n";
        let hunk = |path, old: Option<&str>, new: &str| Hunk {
            path,
            old: old.map(Into::into),
            new: new.into(),
        };
        assert_eq!(
            hunks(diff),
            [
                hunk("a", Some("# kept\n-- a/b\n"), "# kept\n++ b/b\n"),
                hunk("c", None, "@@\n")
            ]
        );
    }
}
