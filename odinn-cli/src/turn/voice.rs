//! The model's text, on stdout.

use super::footer;
use crate::{
    failure::{Result, printable},
    markdown::Markdown,
    output, terminal,
};

pub enum Voice {
    /// For a terminal.
    Rendered(Box<Markdown>),
    /// All of it, as it comes.
    Plain { is_mid_line: bool },
    /// It is held until it is known to be the answer. What was said on the way goes to stderr.
    AnswerOnly(String),
}

impl Voice {
    pub fn new(is_chat: bool) -> Self {
        if footer::is_possible() {
            Self::Rendered(Box::default())
        } else if is_chat {
            Self::Plain { is_mid_line: false }
        } else {
            Self::AnswerOnly(String::new())
        }
    }

    pub fn say(&mut self, piece: &str) -> Result {
        let piece = printable(&piece.replace('\r', ""));
        match self {
            Self::Rendered(markdown) => print_rows(&markdown.add(&piece)),
            Self::Plain { is_mid_line } => {
                *is_mid_line = piece
                    .chars()
                    .last()
                    .map_or(*is_mid_line, |last| last != '\n');
                output::text(&piece)
            }
            Self::AnswerOnly(held) => {
                *held += &piece;
                Ok(())
            }
        }
    }

    /// Before something else is shown.
    pub fn end_line(&mut self) -> Result {
        match self {
            Self::Rendered(markdown) => print_rows(&markdown.finish()),
            Self::Plain { is_mid_line: true } => self.say("\n"),
            _ => Ok(()),
        }
    }

    /// The text so far was not the answer.
    pub fn move_on(&mut self) -> Result {
        if let Self::AnswerOnly(held) = self {
            std::mem::take(held).lines().for_each(terminal::aside);
        }
        self.end_line()
    }

    pub fn finish(&mut self) -> Result {
        match self {
            Self::AnswerOnly(held) if !held.is_empty() => {
                let answer = std::mem::take(held);
                output::text(&answer)?;
                output::text(if answer.ends_with('\n') { "" } else { "\n" })
            }
            _ => self.end_line(),
        }
    }

    pub fn preview(&self) -> Vec<String> {
        match self {
            Self::Rendered(markdown) => markdown.preview(),
            _ => Vec::new(),
        }
    }
}

fn print_rows(rows: &[String]) -> Result {
    output::text(&String::from_iter(rows.iter().flat_map(|row| [row, "\n"])))
}
