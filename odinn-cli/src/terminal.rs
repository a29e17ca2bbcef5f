//! Showing things to a person, and asking them. All of it goes to stderr, which leaves stdout to
//! programs.

use std::io::{self, IsTerminal, Write};

use indicatif::{ProgressBar, ProgressStyle};

use crate::failure::{self, Failure, Result};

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

pub fn show_diff(diff: &str) {
    for line in diff.lines() {
        match line.chars().next() {
            Some('+') => styled(32, line),
            Some('-') => styled(31, line),
            Some('@' | '#') => styled(36, line),
            _ => failure::tell(line),
        }
    }
}

/// A line that is beside the point, in faint type.
pub fn aside(line: &str) {
    styled(2, line);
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

fn styled(style: u8, line: &str) {
    if io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none() {
        writeln!(
            io::stderr(),
            "\x1b[{style}m{}\x1b[0m",
            failure::printable(line)
        )
        .ok();
    } else {
        failure::tell(line);
    }
}

/// It draws nothing unless stderr is a terminal.
pub fn download_bar() -> ProgressBar {
    let style = ProgressStyle::with_template(
        "{wide_bar} {decimal_bytes} of {decimal_total_bytes}, {eta} left",
    );
    ProgressBar::no_length().with_style(style.expect("the template is valid"))
}
