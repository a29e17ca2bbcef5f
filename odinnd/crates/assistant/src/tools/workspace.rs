//! Reading the workspace's files. Content reaches the live caller only, never the record.

use odinn_core::{
    error::Result,
    json::{self, Object},
    secrets::PrivateKey,
};
use odinn_domains::files::workspace::{NO_SUCH_FILE, Workspace};
use odinn_engine::{
    gate::{Capability, Declaration},
    runs::{
        Input, Keep, Offer, Output, Projection, Rule,
        Rule::{Count, Digest, Drop, Each},
        Tool,
    },
};
use serde_json::Value;

/// Its seal alone is longer.
const MIN_CURSOR_BYTES: usize = 32;

pub fn tools() -> Vec<Tool> {
    vec![
        tool(
            "workspace.read",
            "Reads part of a file, or describes it if it is binary.",
&["path"],            without(&[], &[Drop("content")]),
            |workspace, _, input| workspace.read(input),
        )
        .offered(offer(&["path", "startLine", "maxBytes"]).unlisted_beside("workspace.readText")),
        tool(
            "workspace.readText",
            "Reads a text file.",
&["path"],            without(&[], &[Drop("content")]),
            |workspace, _, input| workspace.read_text(input),
        )
        .offered(offer(&["path", "startLine", "maxBytes"]).everyday(1, "read or explain a file")),
        tool(
            "workspace.stat",
            "Gives the size, time, mode and digest of a file or folder.",
&["path"],            Projection::WHOLE,
            |workspace, _, input| workspace.stat(input),
        )
        .offered(Offer::of(&["path"])),
        tool(
            "workspace.list",
            "Lists the files and folders in a folder, without ignored or sensitive ones.",
&["path"],            Projection {
                output: Keep::AllBut(&[Count("entries", "entryCount"), Drop("entries")]),
                ..Projection::WHOLE
            },
            Workspace::list,
        )
        .offered(offer(&["path", "recursive", "cursor"]).everyday(2, "see which files there are")),
        tool(
            "workspace.search",
            "Searches all files for a word or other exact text, and gives each matching line with its file.",
&["path"],            without(
                &[Digest("query")],
                &[
                    Drop("query"),
                    Count("matches", "matchCount"),
                    Each("matches", &[Count("matches", "matchCount"), Drop("matches")]),
                ],
            ),
            Workspace::search,
        )
        .offered(
            offer(&["query", "path", "cursor"])
                .everyday(0, "find or count something in files")
                .usually(&["anySeparator"])
                .viewed_by(with_advice),
        ),
        tool(
            "workspace.diff",
            "Gives a unified diff from another file, or from some text, to a file.",
&["path", "basePath"],            without(&[Digest("before")], &[Drop("diff")]),
            |workspace, _, input| workspace.diff(input),
        )
        .offered(offer(&["path", "basePath", "before"]).on_request()),
    ]
}

fn offer(fields: &'static [&'static str]) -> Offer {
    const NOISE: &[&str] = &[
        "resolvedPath",
        "digest",
        "digestComplete",
        "bytesRead",
        "sensitive",
        "visited",
        "limits",
        "resultBytes",
        "searchedBytes",
    ];
    Offer::of(fields)
        .completed_by(without_made_up_cursor)
        .without_noise(NOISE)
        .viewed_by(without_blanks)
        .advised_by(|error| {
            (error.code == Some(NO_SUCH_FILE)).then_some(
                "Call again with the right path. workspace_search and workspace_list need none.",
            )
        })
}

/// A model that writes `start` means the first page.
fn without_made_up_cursor(input: &mut Object) {
    input.retain(|name, value| {
        name != "cursor"
            || value
                .as_str()
                .is_some_and(|text| text.len() >= MIN_CURSOR_BYTES)
    });
}

fn with_advice(findings: &mut Value) {
    without_blanks(findings);
    let lines: usize = json::items(&findings["matches"])
        .map(|file| json::items(&file["matches"]).count())
        .sum();
    findings["matchingLines"] = lines.into();
    if lines == 0 && findings.get("nextCursor").is_none() {
        findings["notice"] =
            "No line has exactly this text. Search for a single word, or read the file.".into();
    }
}

/// Leaves out what says only that nothing is missing.
fn without_blanks(output: &mut Value) {
    let Value::Object(fields) = output else {
        return;
    };
    fields.retain(|name, value| {
        !matches!(
            (name.as_str(), &*value),
            ("truncated", Value::Bool(false)) | ("nextCursor", Value::Null)
        )
    });
    if fields
        .get("omittedSensitive")
        .is_some_and(|count| count == 0)
    {
        fields.shift_remove("omittedSensitive");
    }
    fields
        .values_mut()
        .filter_map(Value::as_array_mut)
        .flatten()
        .for_each(without_blanks);
}

fn without(input: &'static [Rule], output: &'static [Rule]) -> Projection {
    Projection {
        input: Keep::AllBut(input),
        output: Keep::AllBut(output),
        drops_content: true,
    }
}

fn tool<I: Input, O: Output + Send>(
    name: &'static str,
    description: &'static str,
    paths: &'static [&'static str],
    record: Projection,
    read: fn(&Workspace, &PrivateKey, I) -> Result<O>,
) -> Tool {
    let declaration = Declaration::reading(name, description, &[Capability::WORKSPACE_INSPECT])
        .or_legacy(name)
        .with_paths(paths);
    Tool::reading(declaration, record, move |call, input| async move {
        let is_for_model = call.caller.model.is_some();
        let reading = call
            .site
            .work(move |workspace| match read(workspace, &call.key, input) {
                Err(error) if is_for_model && error.code == Some(NO_SUCH_FILE) => {
                    Err(workspace.with_likely_paths(error))
                }
                outcome => outcome,
            });
        reading.await
    })
}
