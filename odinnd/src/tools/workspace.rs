//! Reading the workspace's files. Content reaches the live caller only, never the record.

use crate::error::Result;
use crate::gate::{Capability, Content, Declaration, Safety};
use crate::runs::{Call, Keep, Projection, Rule, Tool};
use crate::workspace;

const fn declare(name: &'static str, description: &'static str) -> Declaration {
    Declaration {
        name,
        description,
        capabilities: &[Capability::WORKSPACE_INSPECT],
        legacy_grant: Some(name),
        safety: Safety::READ,
        content: Content::Private,
    }
}

const WITHOUT_CONTENT: Projection =
    Projection { input: Keep::ALL, output: Keep::AllBut(&[Rule::Drop("content")]), drops_content: true };

pub struct Read;

impl Tool for Read {
    const DECLARATION: Declaration =
        declare("workspace.read", "Reads the start of a file, or describes it if it is binary.");
    const RECORD: Projection = WITHOUT_CONTENT;
    type Input = workspace::ReadInput;
    type Output = workspace::FileContent;

    async fn run(&self, call: &Call, input: Self::Input) -> Result<Self::Output> {
        call.in_workspace(move |workspace| workspace.read(input)).await
    }
}

pub struct ReadText;

impl Tool for ReadText {
    const DECLARATION: Declaration = declare("workspace.readText", "Reads the start of a UTF-8 text file.");
    const RECORD: Projection = WITHOUT_CONTENT;
    type Input = workspace::ReadInput;
    type Output = workspace::FileText;

    async fn run(&self, call: &Call, input: Self::Input) -> Result<Self::Output> {
        call.in_workspace(move |workspace| workspace.read_text(input)).await
    }
}

pub struct Stat;

impl Tool for Stat {
    const DECLARATION: Declaration =
        declare("workspace.stat", "Gives the size, time, mode and digest of a file or folder.");
    const RECORD: Projection = Projection::WHOLE;
    type Input = workspace::StatInput;
    type Output = workspace::FileStat;

    async fn run(&self, call: &Call, input: Self::Input) -> Result<Self::Output> {
        call.in_workspace(move |workspace| workspace.stat(input)).await
    }
}

pub struct List;

impl Tool for List {
    const DECLARATION: Declaration =
        declare("workspace.list", "Lists a folder, a page at a time, without ignored or sensitive files.");
    const RECORD: Projection = Projection {
        output: Keep::AllBut(&[Rule::Count("entries", "entryCount"), Rule::Drop("entries")]),
        ..Projection::WHOLE
    };
    type Input = workspace::ListInput;
    type Output = workspace::Listing;

    async fn run(&self, call: &Call, input: Self::Input) -> Result<Self::Output> {
        let key = call.key.clone();
        call.in_workspace(move |workspace| workspace.list(&key, input)).await
    }
}

pub struct Search;

impl Tool for Search {
    const DECLARATION: Declaration = declare(
        "workspace.search",
        "Finds the lines that hold some literal text, in all files under a folder.",
    );
    const RECORD: Projection = Projection {
        input: Keep::AllBut(&[Rule::Digest("query")]),
        output: Keep::AllBut(&[
            Rule::Drop("query"),
            Rule::Count("matches", "matchCount"),
            Rule::Each("matches", &[Rule::Count("matches", "matchCount"), Rule::Drop("matches")]),
        ]),
        drops_content: true,
    };
    type Input = workspace::SearchInput;
    type Output = workspace::Findings;

    async fn run(&self, call: &Call, input: Self::Input) -> Result<Self::Output> {
        let key = call.key.clone();
        call.in_workspace(move |workspace| workspace.search(&key, input)).await
    }
}

pub struct Diff;

impl Tool for Diff {
    const DECLARATION: Declaration =
        declare("workspace.diff", "Gives a unified diff from another file, or from some text, to a file.");
    const RECORD: Projection = Projection {
        input: Keep::AllBut(&[Rule::Digest("before")]),
        output: Keep::AllBut(&[Rule::Drop("diff")]),
        drops_content: true,
    };
    type Input = workspace::DiffInput;
    type Output = workspace::Difference;

    async fn run(&self, call: &Call, input: Self::Input) -> Result<Self::Output> {
        call.in_workspace(move |workspace| workspace.diff(input)).await
    }
}
