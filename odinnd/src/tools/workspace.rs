//! Reading the workspace's files. Content reaches the live caller only, never the record.

use crate::error::Result;
use crate::gate::{Capability, Declaration};
use crate::runs::Offer;
use crate::runs::Rule::{Count, Digest, Drop, Each};
use crate::runs::{Input, Keep, Output, Projection, Rule, Tool};
use crate::secrets::PrivateKey;
use crate::workspace::Workspace;

pub fn tools() -> Vec<Tool> {
    vec![
        tool(
            "workspace.read",
            "Reads part of a file, or describes it if it is binary.",
            without(&[], &[Drop("content")]),
            |workspace, _, input| workspace.read(input),
        )
        .offered(Offer::of(&["path", "startLine", "maxBytes"])),
        tool(
            "workspace.readText",
            "Reads part of a UTF-8 text file.",
            without(&[], &[Drop("content")]),
            |workspace, _, input| workspace.read_text(input),
        )
        .offered(Offer::of(&["path", "startLine", "maxBytes"])),
        tool(
            "workspace.stat",
            "Gives the size, time, mode and digest of a file or folder.",
            Projection::WHOLE,
            |workspace, _, input| workspace.stat(input),
        )
        .offered(Offer::of(&["path"])),
        tool(
            "workspace.list",
            "Lists a folder, a page at a time, without ignored or sensitive files.",
            Projection {
                output: Keep::AllBut(&[Count("entries", "entryCount"), Drop("entries")]),
                ..Projection::WHOLE
            },
            Workspace::list,
        )
        .offered(Offer::of(&["path", "recursive", "cursor"])),
        tool(
            "workspace.search",
            "Finds the lines that hold some literal text, in all files under a folder.",
            without(
                &[Digest("query")],
                &[
                    Drop("query"),
                    Count("matches", "matchCount"),
                    Each("matches", &[Count("matches", "matchCount"), Drop("matches")]),
                ],
            ),
            Workspace::search,
        )
        .offered(Offer::of(&["query", "path", "cursor"])),
        tool(
            "workspace.diff",
            "Gives a unified diff from another file, or from some text, to a file.",
            without(&[Digest("before")], &[Drop("diff")]),
            |workspace, _, input| workspace.diff(input),
        )
        .offered(Offer::of(&["path", "basePath", "before"]).on_request()),
    ]
}

fn without(input: &'static [Rule], output: &'static [Rule]) -> Projection {
    Projection { input: Keep::AllBut(input), output: Keep::AllBut(output), drops_content: true }
}

fn tool<I: Input, O: Output + Send>(
    name: &'static str,
    description: &'static str,
    record: Projection,
    read: fn(&Workspace, &PrivateKey, I) -> Result<O>,
) -> Tool {
    let declaration =
        Declaration::reading(name, description, &[Capability::WORKSPACE_INSPECT]).or_legacy(name);
    Tool::reading(declaration, record, move |call, input| async move {
        call.site.work(move |workspace| read(workspace, &call.key, input)).await
    })
}
