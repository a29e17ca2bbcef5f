//! A unified diff from a baseline to a file.

use odinn_core::{
    digest,
    error::{Error, Result},
    text,
    text::diff::{self, Headings},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Workspace, WorkspacePath,
    read::{Excerpt, Location, MaxBytes},
};

const MAX_LABEL_BYTES: usize = 256;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DiffInput {
    path: WorkspacePath,
    /// A file to take as the baseline. With neither this nor `before`, the baseline is empty.
    base_path: Option<WorkspacePath>,
    /// Text to take as the baseline.
    before: Option<String>,
    /// What to call `before` in the diff; up to 256 bytes.
    before_path: Option<String>,
    /// Bounds each side, and the diff.
    #[serde(default)]
    max_bytes: MaxBytes<262_144>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Difference {
    #[serde(flatten)]
    location: Location,
    base_path: String,
    before_digest: Option<String>,
    digest: String,
    /// Neither side was cut.
    digest_complete: bool,
    /// Empty when the two are equal.
    diff: String,
    diff_digest: String,
    /// The diff was cut.
    truncated: bool,
}

impl Workspace {
    pub fn diff(&self, input: DiffInput) -> Result<Difference> {
        let max_bytes = input.max_bytes.get();
        let (base_path, baseline) = match (input.base_path, input.before, input.before_path) {
            (Some(_), Some(_), _) => {
                return Err(Error::invalid("give `basePath` or `before`, not both"));
            }
            (_, None, Some(_)) => return Err(Error::invalid("`beforePath` needs `before`")),
            (Some(path), None, None) => (path.to_string(), Some(self.excerpt(&path, max_bytes)?)),
            (None, Some(text), label) => {
                let excerpt = Excerpt {
                    size: text.len(),
                    bytes: text.bytes().take(max_bytes).collect(),
                };
                (checked_label(label)?, Some(excerpt))
            }
            (None, None, None) => ("/dev/null".to_owned(), None),
        };
        let path = &input.path;
        let current = self.excerpt(&input.path, max_bytes)?;

        let binary = |name: &str| Error::invalid("a binary file cannot be compared").about(name);
        let old = baseline
            .as_ref()
            .map_or(Some(""), Excerpt::text)
            .ok_or_else(|| binary(&base_path))?;
        let new = current.text().ok_or_else(|| binary(path.as_str()))?;
        let mut diff = diff::hunks(old.as_bytes(), new.as_bytes(), Headings::Omitted);
        if !diff.is_empty() {
            diff.insert_str(0, &format!("--- a/{base_path}\n+++ b/{path}\n"));
        }
        let truncated = text::truncate(&mut diff, max_bytes);
        Ok(Difference {
            location: Location::of(path),
            base_path,
            before_digest: baseline.as_ref().map(Excerpt::digest),
            digest: current.digest(),
            digest_complete: !current.is_cut()
                && !baseline.is_some_and(|baseline| baseline.is_cut()),
            diff_digest: digest::labelled(&diff),
            diff,
            truncated,
        })
    }
}

/// A line break in the label would let it pass for lines of the diff.
fn checked_label(label: Option<String>) -> Result<String> {
    let label = label.unwrap_or_else(|| "/provided".into());
    if label.is_empty() || label.len() > MAX_LABEL_BYTES || label.contains(char::is_control) {
        return Err(Error::invalid_field(
            "beforePath",
            "expected 1 to 256 bytes of printable text",
        ));
    }
    Ok(label)
}
