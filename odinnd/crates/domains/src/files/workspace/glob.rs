//! Picking files by their names.

use globset::{GlobBuilder, GlobMatcher};
use odinn_core::error::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Workspace, WorkspacePath,
    walk::{Found, Walk},
};

const MAX_BYTES: usize = 1024;
const MAX_DEPTH: usize = 32;
const MAX_EXAMINED: usize = 100_000;

/// Such as `*.rs` or `src/**/*.{js,ts}`; without a wildcard, a part of a name. Letter case does not
/// matter.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("minLength" = 1))]
pub struct Glob(#[schemars(with = "String")] GlobMatcher);

impl TryFrom<String> for Glob {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        if !(1..=MAX_BYTES).contains(&written.len()) {
            return Err("a glob has 1 to 1,024 bytes".into());
        }
        let written = written.trim_start_matches("./");
        let pattern = match (
            written.contains('/'),
            written.contains(['*', '?', '[', '{']),
        ) {
            (true, _) => written.to_owned(),
            (false, true) => format!("**/{written}"),
            (false, false) => format!("**/*{written}*"),
        };
        let glob = GlobBuilder::new(&pattern)
            .literal_separator(true)
            .case_insensitive(true)
            .build();
        glob.map(|glob| Self(glob.compile_matcher()))
            .map_err(|error| error.kind().to_string())
    }
}

impl Glob {
    pub(super) fn exactly(path: &str) -> Result<Self, String> {
        let glob = globset::Glob::new(&globset::escape(path));
        glob.map(|glob| Self(glob.compile_matcher()))
            .map_err(|error| error.kind().to_string())
    }

    pub fn as_str(&self) -> &str {
        self.0.glob().glob()
    }

    /// People write a glob from the workspace's root, or from the folder in which they `start`.
    pub fn picks(&self, path: &str, start: &WorkspacePath) -> bool {
        let below_start = path
            .strip_prefix(start.as_str())
            .and_then(|rest| rest.strip_prefix('/'));
        self.0.is_match(path) || below_start.is_some_and(|path| self.0.is_match(path))
    }
}

impl Workspace {
    /// Without those that are ignored or sensitive.
    pub fn files_picked_by(&self, glob: &Glob, start: &WorkspacePath) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        let walk = Walk::new(self, start, self.rules.ignore_files(), Some(MAX_DEPTH))?;
        for (examined, step) in walk.enumerate() {
            let step = step?;
            if examined == MAX_EXAMINED || step.found == Found::FolderTooDeep {
                return Err(odinn_core::error::Error::invalid(
                    "the folder has over 100,000 entries, or is over 32 deep",
                )
                .hint("Name a smaller one."));
            }
            if step.found == Found::File && glob.picks(&step.path, start) {
                paths.push(step.path);
            }
        }
        Ok(paths)
    }
}
