//! Showing things to a person, and asking them. All of it goes to stderr, which leaves stdout to
//! programs.

use std::io::{self, IsTerminal, Write};

use console::{Style, Term};
use indicatif::{ProgressBar, ProgressStyle};

use crate::failure::{self, Failure, Result};

const PIPE_WIDTH: usize = 160;

pub fn is_attended() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Fails unless the person says yes. `--yes` is their way to say so beforehand.
pub fn confirm(question: &str) -> Result {
    if !is_attended() {
        return Err(Failure::new(
            "nothing was changed, as there is no terminal to ask on",
            "Add --yes to confirm.",
        ));
    }
    match ask(&format!("{question} [y/N]"))?.as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Failure::Error {
            cause: "nothing was changed".into(),
            next_action: None,
        }),
    }
}

/// The answer, trimmed and in lower case.
pub fn ask(question: &str) -> Result<String> {
    write!(io::stderr(), "{} ", failure::printable(question))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(answer.trim().to_lowercase())
}

/// Of stdout, in columns. A pipe is taken to be wide.
pub fn width() -> usize {
    let size = Term::stdout().size_checked();
    size.map_or(PIPE_WIDTH, |(_, columns)| columns.into())
}

/// Rows that fit the terminal, the first after `lead` and the others after `indent`.
pub fn wrapped(text: &str, lead: &str, indent: &str) -> Vec<String> {
    // An address or a path is easier to copy whole.
    let options = textwrap::Options::new(width().saturating_sub(1))
        .initial_indent(lead)
        .subsequent_indent(indent)
        .word_separator(textwrap::WordSeparator::AsciiSpace)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .wrap_algorithm(textwrap::WrapAlgorithm::FirstFit)
        .break_words(false);
    let rows = textwrap::wrap(text, options);
    rows.into_iter().map(Into::into).collect()
}

fn diff_style(line: &str) -> Style {
    match line.chars().next() {
        Some('+') => Style::new().green(),
        Some('-') => Style::new().red(),
        Some('@' | '#') => Style::new().cyan(),
        _ => Style::new(),
    }
}

/// For stdout.
pub fn diff_line(line: &str) -> String {
    diff_style(line)
        .apply_to(failure::printable(line))
        .to_string()
}

pub fn show_diff(diff: &str) {
    diff.lines().for_each(|line| styled(diff_style(line), line));
}

/// A line that is beside the point, in faint type.
pub fn aside(line: &str) {
    styled(Style::new().dim(), line);
}

/// What a command prints. Each line is set off, so that none can pass for Odinn's own.
#[derive(Default)]
pub struct Lines(String);

impl Lines {
    pub fn add(&mut self, piece: &str) {
        self.0 += piece;
        let whole: String = self
            .0
            .drain(..self.0.rfind('\n').map_or(0, |end| end + 1))
            .collect();
        for line in whole.lines() {
            // A progress bar draws each of its states over the last.
            aside(&format!("| {}", line.rsplit('\r').next().unwrap_or(line)));
        }
    }

    pub fn finish(&mut self) {
        if !self.0.is_empty() {
            self.add("\n");
        }
    }
}

pub fn styled(style: Style, line: &str) {
    let line = style.for_stderr().apply_to(failure::printable(line));
    writeln!(io::stderr(), "{line}").ok();
}

/// It draws nothing unless stderr is a terminal.
pub fn download_bar() -> ProgressBar {
    let style = ProgressStyle::with_template(
        "{wide_bar} {decimal_bytes} of {decimal_total_bytes}, {eta} left",
    );
    ProgressBar::no_length().with_style(style.expect("the template is valid"))
}
