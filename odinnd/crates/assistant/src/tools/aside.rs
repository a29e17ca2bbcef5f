//! Paging and searching a text that was too long to show.

use odinn_core::{
    error::{Error, Result},
    json::Bounded,
    text::matching::{MatchedLine, Pattern, Syntax},
};
use odinn_domains::records::asides::Aside;
use odinn_engine::{
    gate::{Capability, Declaration},
    runs::{Assessed, Assessment, Call, Keep, Offer, Projection, Tool},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::views;

pub const READ: &str = "aside.read";
const CONTEXT_LINES: usize = 2;

const RECORD: Projection = Projection {
    input: Keep::Only(&[]),
    output: Keep::Bare(&[]),
    drops_content: true,
};

pub fn tools() -> Vec<Tool> {
    let description = "Reads or searches a long text that was kept aside.";
    let declaration = Declaration::reading(READ, description, &[Capability::WORKSPACE_INSPECT]);
    let offer = Offer::of(&["id", "query", "regex", "startLine", "page"])
        .hinting(&[("page", "Page number or sheet name")])
        .sized_by("maxBytes")
        .transient()
        .quotation()
        .viewed_by(views::aside);
    vec![Tool::reading(declaration, RECORD, read).offered(offer)]
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Reading {
    /// As the model was told it.
    id: String,
    /// Give the lines that hold this text, in any letter case.
    #[schemars(length(min = 1))]
    query: Option<String>,
    /// `query` is a regular expression.
    #[serde(default)]
    regex: bool,
    /// The first line to return.
    #[serde(default)]
    start_line: Bounded<1, { 32 << 20 }, 1>,
    /// In place of `startLine`: the number of a document's page, or the name of a sheet.
    #[schemars(length(min = 1))]
    page: Option<String>,
    #[serde(default)]
    max_bytes: Bounded<1, { 8 << 20 }, 65_536>,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Passage {
    Lines {
        content: String,
        start_line: usize,
        line_count: usize,
    },
    Found {
        matches: Vec<MatchedLine>,
        more_matches: usize,
    },
}

async fn read(call: Call, reading: Reading) -> Result<Assessed<Passage>> {
    let aside = Aside::load(
        &mut *call.executor.readers.acquire().await?,
        call.aside_keys(),
        reading.id.trim(),
    )
    .await?;
    let Aside::Text {
        text,
        is_private,
        is_untrusted,
    } = aside
    else {
        return Err(Error::invalid("that is a picture, not a text"));
    };
    let output = tokio::task::spawn_blocking(move || reading.passage_of(&text)).await??;
    let assessment = Assessment {
        quotes_private: is_private,
        quotes_untrusted: is_untrusted,
        ..Assessment::default()
    };
    Ok(Assessed { output, assessment })
}

impl Reading {
    fn passage_of(&self, text: &str) -> Result<Passage> {
        if let Some(query) = &self.query {
            let syntax = if self.regex {
                Syntax::Regex
            } else {
                Syntax::Literal
            };
            let pattern = Pattern::new(query, syntax, false)?;
            let found = pattern.find_in(text.as_bytes(), CONTEXT_LINES);
            return Ok(Passage::Found {
                matches: found.lines,
                more_matches: found.more,
            });
        }
        let line_count = text.lines().count();
        let start_line = self.first_line_in(text)?;
        if start_line > line_count {
            return Err(Error::invalid(format!("the text has {line_count} lines")));
        }
        let mut content = String::new();
        for line in text.split_inclusive('\n').skip(start_line - 1) {
            let is_next_page = self.page.is_some() && label_in(line.trim_end()).is_some();
            if !content.is_empty()
                && (is_next_page || content.len() + line.len() > self.max_bytes.get())
            {
                break;
            }
            content += line;
        }
        Ok(Passage::Lines {
            content,
            start_line,
            line_count,
        })
    }

    fn first_line_in(&self, text: &str) -> Result<usize> {
        let Some(page) = &self.page else {
            return Ok(self.start_line.get());
        };
        let wanted = page.trim().to_lowercase();
        let index = text
            .lines()
            .position(|line| label_in(line).is_some_and(|label| label.to_lowercase() == wanted));
        index
            .map(|index| index + 1)
            .ok_or_else(|| Error::invalid("the text has no such page or sheet"))
    }
}

/// `3` for `[Page 3]`.
fn label_in(line: &str) -> Option<&str> {
    line.strip_prefix("[Page ")
        .or(line.strip_prefix("[Sheet "))?
        .strip_suffix(']')
}
