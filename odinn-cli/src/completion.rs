//! What the editor knows of a chat's input: its commands, its `@` paths, and when it goes on.

use std::path::PathBuf;

use rustyline::{
    Context, Helper, Result,
    completion::{Completer, Pair},
    highlight::Highlighter,
    hint::Hinter,
    validate::{ValidationContext, ValidationResult, Validator},
};

use crate::{attachments, failure::is_unsafe};

pub struct ChatInput {
    /// Each with its slash.
    pub commands: Vec<String>,
    pub folder: PathBuf,
}

impl ChatInput {
    /// `written` has its spaces escaped, and so has each replacement.
    fn paths(&self, written: &str) -> Vec<Pair> {
        let path = written.replace("\\ ", " ");
        let (parent, start) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        let entries = attachments::located(parent, &self.folder).read_dir();
        let pair = |entry: std::fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            let is_hidden = name.starts_with('.') && start.is_empty();
            let is_offered = name.starts_with(start) && !is_hidden && !name.contains(is_unsafe);
            let display = name + if entry.path().is_dir() { "/" } else { "" };
            is_offered.then(|| Pair {
                replacement: format!("{parent}{display}").replace(' ', "\\ "),
                display,
            })
        };
        entries
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(pair)
            .collect()
    }
}

impl Completer for ChatInput {
    type Candidate = Pair;

    fn complete(&self, line: &str, cursor: usize, _: &Context<'_>) -> Result<(usize, Vec<Pair>)> {
        let typed = &line[..cursor];
        let is_one_word = |text: &str| !text.replace("\\ ", "").contains(char::is_whitespace);
        let (start, mut candidates) = match typed.rsplit_once('@') {
            Some((before, path)) if is_one_word(path) => (before.len() + 1, self.paths(path)),
            _ if typed.starts_with('/') => {
                let fitting = self.commands.iter().filter(|name| name.starts_with(typed));
                let pair = |name: &String| Pair {
                    display: name.clone(),
                    replacement: name.clone(),
                };
                (0, fitting.map(pair).collect())
            }
            _ => (cursor, Vec::new()),
        };
        candidates.sort_by(|a, b| a.display.cmp(&b.display));
        Ok((start, candidates))
    }
}

impl Validator for ChatInput {
    fn validate(&self, context: &mut ValidationContext<'_>) -> Result<ValidationResult> {
        let typed = context.input();
        let fences = typed.lines().filter(|line| line.starts_with("```"));
        // Two empty lines send even a block that is never closed.
        let is_in_code = fences.count() % 2 == 1 && !typed.ends_with("\n\n");
        Ok(match typed.ends_with('\\') || is_in_code {
            true => ValidationResult::Incomplete,
            false => ValidationResult::Valid(None),
        })
    }
}

impl Hinter for ChatInput {
    type Hint = String;
}

impl Highlighter for ChatInput {}

impl Helper for ChatInput {}
