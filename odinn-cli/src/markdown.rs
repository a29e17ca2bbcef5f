//! Markdown for a terminal, while it arrives. Each line is final once it has ended, and only a table
//! waits for its last.

use console::{Style, measure_text_width, style};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use synoptic::{Highlighter, TokOpt};

use crate::{failure::printable, human::table, terminal};

const TAB_WIDTH: usize = 4;
/// A longer line is minified or data, and slow to highlight.
const MAX_HIGHLIGHTED_BYTES: usize = 1000;
/// Of a line that has not ended, only the end is shown.
const MAX_PREVIEW_BYTES: usize = 4000;
const RULE_WIDTH: usize = 40;

#[derive(Default)]
pub struct Markdown {
    unfinished: String,
    table: Vec<String>,
    code: Option<CodeBlock>,
}

struct CodeBlock {
    fence: String,
    highlighter: Option<Highlighter>,
    line_count: usize,
}

impl Markdown {
    /// Gives the rows that are now final. `piece` must be printable.
    pub fn add(&mut self, piece: &str) -> Vec<String> {
        let mut rows = Vec::new();
        for part in piece.split_inclusive('\n') {
            self.unfinished += part.trim_end_matches('\n');
            if part.ends_with('\n') {
                let line = std::mem::take(&mut self.unfinished);
                rows.extend(self.take_line(&line));
            }
        }
        rows
    }

    pub fn finish(&mut self) -> Vec<String> {
        let mut rows = match self.unfinished.is_empty() {
            true => Vec::new(),
            false => self.add("\n"),
        };
        rows.extend(table_rows(&std::mem::take(self).table));
        rows
    }

    /// What is not final yet, as it stands.
    pub fn preview(&self) -> Vec<String> {
        let start = self.unfinished.len().saturating_sub(MAX_PREVIEW_BYTES);
        let line = &self.unfinished[self.unfinished.ceil_char_boundary(start)..];
        let mut rows = table_rows(&self.table);
        match &self.code {
            _ if line.is_empty() => {}
            Some(_) => rows.push(line.into()),
            None => rows.extend(prose_rows(line)),
        }
        rows
    }

    fn take_line(&mut self, line: &str) -> Vec<String> {
        if let Some(block) = &mut self.code {
            if !block.ends_at(line) {
                return vec![block.highlight(line)];
            }
            self.code = None;
            return vec![style(line).dim().to_string()];
        }
        if line.trim_start().starts_with('|') {
            self.table.push(line.trim().into());
            return Vec::new();
        }
        let mut rows = table_rows(&std::mem::take(&mut self.table));
        self.code = CodeBlock::starting_at(line);
        match self.code {
            Some(_) => rows.push(style(line).dim().to_string()),
            None => rows.extend(prose_rows(line)),
        }
        rows
    }
}

impl CodeBlock {
    fn starting_at(line: &str) -> Option<Self> {
        let line = line.trim();
        let language = line.trim_start_matches(['`', '~']);
        let fence = &line[..line.len() - language.len()];
        let extension = match language.trim().to_lowercase().as_str() {
            "rust" => "rs".into(),
            "python" => "py".into(),
            "javascript" => "js".into(),
            "typescript" => "ts".into(),
            "ruby" => "rb".into(),
            "kotlin" => "kt".into(),
            "csharp" => "cs".into(),
            "c++" => "cpp".into(),
            "shell" | "zsh" | "console" => "sh".into(),
            other => other.to_owned(),
        };
        (fence.len() >= 3 && !language.contains('`')).then(|| Self {
            fence: fence.into(),
            highlighter: synoptic::from_extension(&extension, TAB_WIDTH),
            line_count: 0,
        })
    }

    fn ends_at(&self, line: &str) -> bool {
        let line = line.trim();
        line.starts_with(&self.fence) && line.chars().all(|c| self.fence.contains(c))
    }

    fn highlight(&mut self, line: &str) -> String {
        // The highlighter turns tabs into spaces, and code is there to be copied.
        let code = line.trim_start_matches('\t');
        let is_plain = code.len() > MAX_HIGHLIGHTED_BYTES || code.contains('\t');
        let Some(highlighter) = self.highlighter.as_mut().filter(|_| !is_plain) else {
            return line.into();
        };
        highlighter.append(code);
        let tokens = highlighter.line(self.line_count, code);
        self.line_count += 1;
        let coloured = tokens.into_iter().map(|token| match token {
            TokOpt::Some(text, kind) => token_style(&kind).apply_to(text).to_string(),
            TokOpt::None(text) => text,
        });
        line[..line.len() - code.len()].to_owned() + &String::from_iter(coloured)
    }
}

fn token_style(kind: &str) -> Style {
    let style = Style::new();
    match kind {
        "comment" => style.dim(),
        "string" | "character" | "insertion" => style.green(),
        "deletion" => style.red(),
        "keyword" | "tag" | "header" => style.magenta(),
        "digit" | "boolean" | "attribute" => style.yellow(),
        "function" | "macro" => style.blue(),
        "struct" | "type" | "namespace" | "key" | "table" => style.cyan(),
        _ => style,
    }
}

/// Text with its inline styles applied.
#[derive(Default)]
struct Spans {
    text: String,
    /// Innermost last.
    styles: Vec<Style>,
    /// The address of the link that is open.
    address: String,
}

impl Spans {
    fn take(&mut self, event: Event<'_>) {
        let current = self.styles.last().cloned().unwrap_or_default();
        match event {
            Event::Start(tag) => self.styles.push(match tag {
                Tag::Heading { .. } | Tag::Strong | Tag::TableHead => current.bold(),
                Tag::Emphasis => current.italic(),
                Tag::Strikethrough => current.strikethrough(),
                Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                    self.address = dest_url.into_string();
                    current.underlined()
                }
                _ => current,
            }),
            Event::End(tag) => {
                self.styles.pop();
                if matches!(tag, TagEnd::Link | TagEnd::Image) && !self.text.contains(&self.address)
                {
                    self.push(&Style::new().dim(), &format!(" ({})", self.address));
                }
            }
            Event::Code(code) if console::colors_enabled() => self.push(&current.cyan(), &code),
            Event::Code(code) => self.push(&current, &format!("`{code}`")),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                self.push(&current, &text)
            }
            Event::Rule => self.push(&current.dim(), &"─".repeat(RULE_WIDTH)),
            _ => {}
        }
    }

    /// An entity can spell a control code.
    fn push(&mut self, style: &Style, text: &str) {
        self.text += &style.apply_to(printable(text)).to_string();
    }
}

fn prose_rows(line: &str) -> Vec<String> {
    let content = line.trim_start();
    let mut lead = line[..line.len() - content.len()].to_owned();
    let mut spans = Spans::default();
    let options = Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    for event in Parser::new_ext(content, options) {
        match &event {
            Event::Start(Tag::List(Some(number))) => lead += &format!("{number}. "),
            Event::Start(Tag::List(None)) => lead += "• ",
            Event::Start(Tag::BlockQuote(_)) => lead += "│ ",
            Event::TaskListMarker(is_done) => lead += if *is_done { "☑ " } else { "☐ " },
            _ => {}
        }
        spans.take(event);
    }
    // Such as the definition of a link, which is no text to a parser.
    if spans.text.is_empty() {
        return vec![line.into()];
    }
    terminal::wrapped(&spans.text, &lead, &" ".repeat(measure_text_width(&lead)))
}

fn table_rows(lines: &[String]) -> Vec<String> {
    let source = lines.join("\n");
    let mut rows: Vec<Vec<String>> = Vec::new();
    let mut spans = Spans::default();
    for event in Parser::new_ext(&source, Options::ENABLE_TABLES) {
        match (&event, rows.last_mut()) {
            (Event::Start(Tag::TableHead | Tag::TableRow), _) => rows.push(Vec::new()),
            (Event::End(TagEnd::TableCell), Some(row)) => row.push(std::mem::take(&mut spans.text)),
            _ => {}
        }
        spans.take(event);
    }
    // All lines but the one of dashes are rows, or this is no table.
    match rows.len() + 1 == lines.len() && !rows.is_empty() {
        true => table::aligned(&rows),
        false => lines.to_vec(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn rendered<'a>(pieces: impl IntoIterator<Item = &'a str>) -> String {
        let mut markdown = Markdown::default();
        let mut rows = Vec::from_iter(pieces.into_iter().flat_map(|piece| markdown.add(piece)));
        rows.extend(markdown.finish());
        console::strip_ansi_codes(&rows.join("\n")).into()
    }

    #[test]
    fn marks_become_layout_and_code_stays_as_it_is() {
        for (source, shown) in [
            ("## A **bold** _plan_", "A bold plan"),
            ("- [x] done\n  2. next", "• ☑ done\n  2. next"),
            (
                "> [docs](https://example.com)",
                "│ docs (https://example.com)",
            ),
            (
                "|a|long|\n|-|-|\n|wide|b|\nafter",
                "a     long\nwide  b\nafter",
            ),
            ("| no table", "| no table"),
            (
                "```rust\n\tlet a = **b; // é\n```\n*c*",
                "```rust\n\tlet a = **b; // é\n```\nc",
            ),
            ("a&#27;[2Jb <i>", "a\u{fffd}[2Jb <i>"),
        ] {
            assert_eq!(rendered([source]), shown);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn it_is_the_same_however_it_arrives(text in "(```py\n|```|[-*|#>` \né1.a\"\\[\\]()]){0,60}") {
            prop_assert_eq!(rendered([&*text]), rendered(text.split_inclusive(|_| true)));
        }
    }
}
