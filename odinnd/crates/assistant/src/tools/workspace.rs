//! Reading the workspace's files. Content reaches the live caller only, never the record.

use super::set_default;
use odinn_core::{error::Result, json::Object, secrets::PrivateKey};
use odinn_domains::files::workspace::{FileText, NO_SUCH_FILE, ReadTextInput, Workspace};
use odinn_engine::{
    gate::{Capability, Declaration},
    runs::{
        Assessed, Assessment, Call, Input, Keep, Offer, Output, Projection,
        Rule::{self, Count, Digest, Drop, Each},
        Tool,
    },
};

use super::views::files as view;

/// Its seal alone is longer.
const MIN_CURSOR_BYTES: usize = 32;
const GLOB: (&str, &str) = ("glob", "Such as *.rs");

pub fn tools() -> Vec<Tool> {
    vec![read(), read_text(), stat(), list(), search(), diff()]
}

fn read() -> Tool {
    let declaration = declare(
        "workspace.read",
        "Reads part of a file, or describes it if it is binary.",
    );
    let offer = offer(&["path", "startLine", "maxBytes"]).unlisted_beside("workspace.readText");
    tool(
        declaration,
        without(&[], &[Drop("content")]),
        |workspace, _, input| workspace.read(input),
    )
    .offered(offer)
}

fn read_text() -> Tool {
    let declaration = declare(
        "workspace.readText",
        "Reads a file: text, PDF, DOCX, XLSX or a picture.",
    );
    let record = without(&[], &[Drop("content"), Drop("end"), Drop("picture")]);
    let offer = offer(&["path", "startLine", "maxBytes"])
        .completed_by(|input| set_default(input, "anyFormat", true))
        .completed_for_agent_by(|input| set_default(input, "withEnd", true))
        .sized_by("maxBytes")
        .shown_by(super::without_picture)
        .viewed_by(view::text)
        .everyday(1, "read or explain a file");
    Tool::reading(declaration, record, read_any_format).offered(offer)
}

async fn read_any_format(call: Call, input: ReadTextInput) -> Result<Assessed<FileText>> {
    let opener = call.executor.opener.clone();
    let file = work(call, input, |workspace, _, input| {
        workspace.read_text(input)
    })
    .await?;
    let output = file.opened_by(&opener).await?;
    let assessment = Assessment {
        pictures: Vec::from_iter(output.picture.clone()),
        ..Assessment::default()
    };
    Ok(Assessed { output, assessment })
}

fn stat() -> Tool {
    let declaration = declare(
        "workspace.stat",
        "Gives the size, time, mode and digest of a file or folder.",
    );
    tool(declaration, Projection::WHOLE, |workspace, _, input| {
        workspace.stat(input)
    })
    .offered(offer(&["path"]))
}

fn list() -> Tool {
    let declaration = declare("workspace.list", "Lists a folder, or finds files by name.");
    let record = Projection {
        input: Keep::AllBut(&[Digest("glob")]),
        output: Keep::AllBut(&[Count("entries", "entryCount"), Drop("entries")]),
        drops_content: false,
    };
    let offer = offer(&["path", "glob", "recursive", "cursor"])
        .hinting(&[("glob", "Such as *.rs, or a part of a name")])
        .completed_by(without_made_up_cursor)
        .completed_for_agent_by(for_long_pages)
        .viewed_by(view::listing)
        .everyday(2, "see which files there are");
    tool(declaration, record, Workspace::list).offered(offer)
}

fn search() -> Tool {
    let declaration = declare(
        "workspace.search",
        "Searches all files for a text, and gives each matching line with its file.",
    );
    let record = without(
        &[Digest("query"), Digest("glob")],
        &[
            Drop("query"),
            Drop("unread"),
            Count("matches", "matchCount"),
            Each(
                "matches",
                &[Count("matches", "matchCount"), Drop("matches")],
            ),
        ],
    );
    let offer = offer(&["query", "regex", "path", "glob", "context", "cursor"])
        .hinting(&[
            ("query", "One or two words find the most"),
            ("path", "A folder or file; all by default"),
            GLOB,
            ("context", "Lines around each match"),
        ])
        .completed_by(without_made_up_cursor)
        .completed_for_agent_by(|input| {
            for_long_pages(input);
            set_default(input, "anySeparator", true);
        })
        .viewed_by(view::findings)
        .everyday(0, "find or count something in files");
    tool(declaration, record, Workspace::search).offered(offer)
}

fn diff() -> Tool {
    let description = "Gives a unified diff from another file, or from some text, to a file.";
    let declaration = declare("workspace.diff", description).with_paths(&["path", "basePath"]);
    let record = without(&[Digest("before")], &[Drop("diff")]);
    let offer = offer(&["path", "basePath", "before"])
        .hinting(&[
            ("basePath", "The old file"),
            ("before", "Or else the old text"),
        ])
        .on_request();
    tool(declaration, record, |workspace, _, input| {
        workspace.diff(input)
    })
    .offered(offer)
}

fn offer(fields: &'static [&'static str]) -> Offer {
    const NOISE: &[&str] = &[
        "resolvedPath",
        "digest",
        "digestComplete",
        "diffDigest",
        "bytesRead",
    ];
    const ADVICE: &str =
        "Call again with the right path. workspace_search and workspace_list need none.";
    Offer::of(fields)
        .hinting(&[])
        .without_noise(NOISE)
        .advised_by(|error| (error.code == Some(NO_SUCH_FILE)).then_some(ADVICE))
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

/// Each page costs a model a turn.
fn for_long_pages(input: &mut Object) {
    set_default(input, "maxDepth", 32);
    set_default(input, "maxFiles", 100_000);
    set_default(input, "maxBytes", 8 << 20);
}

fn without(input: &'static [Rule], output: &'static [Rule]) -> Projection {
    Projection {
        input: Keep::AllBut(input),
        output: Keep::AllBut(output),
        drops_content: true,
    }
}

fn declare(name: &'static str, description: &'static str) -> Declaration {
    Declaration::reading(name, description, &[Capability::WORKSPACE_INSPECT])
        .or_legacy(name)
        .with_paths(&["path"])
        .in_any_folder()
}

type Read<I, O> = fn(&Workspace, &PrivateKey, I) -> Result<O>;

fn tool<I: Input, O: Output + Send>(
    declaration: Declaration,
    record: Projection,
    read: Read<I, O>,
) -> Tool {
    Tool::reading(declaration, record, move |call, input| {
        work(call, input, read)
    })
}

async fn work<I: Input, O: Send + 'static>(call: Call, input: I, read: Read<I, O>) -> Result<O> {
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
}
