//! Which of a tool's arguments the rules are about. The tool says so, and no rule guesses.

use odinn_core::{json, json::Object};
use serde_json::Value;

#[derive(Clone, Copy, Debug)]
pub struct Arguments {
    /// The fields that name places, the main one first.
    pub paths: &'static [&'static str],
    /// The fields that make up a command line, in order.
    pub command: &'static [&'static str],
    /// Another program reads them. Its paths can get a call refused, but never let one through.
    pub(super) are_foreign: bool,
    /// A field of attached files. They have a limit of their own, in place of the policy's.
    files: Option<&'static str>,
}

impl Arguments {
    pub const NONE: Self = Self::paths(&[]);

    /// Of a tool that Odinn did not write: the usual names for places.
    pub const FOREIGN: Self = Self {
        are_foreign: true,
        ..Self::paths(&["path", "paths", "basePath", "from", "to", "cwd"])
    };

    /// Of a tool that nobody declared, which could do anything.
    pub const UNKNOWN: Self = Self::FOREIGN.with_command(&["command", "args"]);

    pub const fn paths(paths: &'static [&'static str]) -> Self {
        Self {
            paths,
            command: &[],
            are_foreign: false,
            files: None,
        }
    }

    pub const fn with_command(self, command: &'static [&'static str]) -> Self {
        Self { command, ..self }
    }

    pub const fn with_files(self, field: &'static str) -> Self {
        Self {
            files: Some(field),
            ..self
        }
    }

    /// The size that `policy.maxInputBytes` bounds.
    pub(super) fn counted_bytes(&self, input: &Object) -> usize {
        let files = self.files.and_then(|field| input.get(field));
        json::size(input) - files.map_or(0, json::size)
    }

    /// Whether a call can be said to work in some folder of the workspace.
    pub fn has_paths(&self) -> bool {
        !self.are_foreign && !self.paths.is_empty()
    }

    /// The folder of the first single path that a call names below the workspace's root.
    pub fn main_folder<'a>(&self, input: &'a Object) -> Option<&'a str> {
        let folder_in = |field: &&str| Some(input.get(*field)?.as_str()?.rsplit_once('/')?.0);
        let main = self.paths.iter().find(|field| input.contains_key(**field));
        main.filter(|_| self.has_paths()).and_then(folder_in)
    }

    /// Whether a call names a path, and every one that it names lies in `folder`.
    pub fn name_only_paths_in(&self, input: &Object, folder: &str) -> bool {
        self.has_paths()
            && self.paths_in(input).next().is_some()
            && self.paths_in(input).all(|path| lies_in(path, folder))
    }

    pub fn paths_in<'a>(&self, input: &'a Object) -> impl Iterator<Item = &'a str> {
        strings(input, self.paths)
    }

    /// Whether two calls name a place in common. One that names none may touch any.
    pub fn overlap(&self, input: &Object, other: &Self, other_input: &Object) -> bool {
        let own = Vec::from_iter(self.paths_in(input));
        let others = Vec::from_iter(other.paths_in(other_input));
        let meets = |path: &&str| {
            others
                .iter()
                .any(|other| lies_in(path, other) || lies_in(other, path))
        };
        own.is_empty() || others.is_empty() || own.iter().any(meets)
    }

    pub(super) fn command_line(&self, input: &Object) -> String {
        Vec::from_iter(strings(input, self.command)).join(" ")
    }
}

pub(super) fn lies_in(path: &str, root: &str) -> bool {
    segments(path)
        .zip(segments(root))
        .is_some_and(|(path, root)| path.starts_with(&root))
}

/// The strings in `fields`, whether alone or in a list.
fn strings<'a>(input: &'a Object, fields: &'a [&str]) -> impl Iterator<Item = &'a str> {
    let values = fields.iter().filter_map(|field| input.get(*field));
    values
        .flat_map(|value| {
            value
                .as_array()
                .map_or(std::slice::from_ref(value), Vec::as_slice)
        })
        .filter_map(Value::as_str)
}

/// With `.` and `..` resolved. `None` if the path leaves the workspace.
pub(super) fn segments(path: &str) -> Option<Vec<&str>> {
    let mut resolved = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => drop(resolved.pop()?),
            name => resolved.push(name),
        }
    }
    (!path.starts_with('/')).then_some(resolved)
}
