//! The rows at the bottom of a terminal that are not final. They are there only while a turn waits,
//! so whatever else is printed need not know of them.

use std::io::{self, IsTerminal};

use console::Term;

use crate::{output, terminal};

const MAX_ROWS: usize = 16;

pub fn is_possible() -> bool {
    io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|kind| kind != "dumb")
}

/// It is erased when this is dropped.
pub struct Footer {
    row_count: usize,
}

impl Footer {
    pub fn draw(lines: &[String]) -> Self {
        // The cursor can go back over the rows only if they are counted right, and all on screen.
        let width = terminal::width().saturating_sub(1).max(1);
        let text = lines.join("\n").replace('\t', "    ");
        let rows = textwrap::wrap(&text, width);
        let room = usize::from(Term::stdout().size().0 / 2).clamp(1, MAX_ROWS);
        let shown = &rows[rows.len().saturating_sub(room)..];
        if lines.is_empty() || output::text(&shown.join("\n")).is_err() {
            return Self { row_count: 0 };
        }
        Self {
            row_count: shown.len(),
        }
    }
}

impl Drop for Footer {
    fn drop(&mut self) {
        if self.row_count > 0 {
            output::text(&format!("\r{}\x1b[J", "\x1b[A".repeat(self.row_count - 1))).ok();
        }
    }
}
