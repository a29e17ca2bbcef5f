use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_BYTES: usize = 1024;

/// A file or a folder, relative to the workspace. It is never a pattern.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("minLength" = 1))]
pub struct GitPath(String);

impl GitPath {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for GitPath {
    type Error = &'static str;

    fn try_from(path: String) -> Result<Self, Self::Error> {
        if path.len() > MAX_BYTES {
            return Err("a path has at most 1,024 bytes");
        }
        let has_drive =
            matches!(path.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic());
        if has_drive || path.contains(|c: char| c == '\\' || c.is_control()) {
            return Err("a path may not hold `\\`, a control character or a drive letter");
        }
        if path.starts_with('/') {
            return Err(
                "the path leads outside the workspace; give it from the root, with no leading `/` or `..`",
            );
        }
        let is_refused = |part: &str| {
            matches!(
                &*part.to_ascii_lowercase(),
                "" | "." | ".." | ".git" | ".odinn"
            )
        };
        if path.split('/').any(is_refused) {
            return Err(
                "a path is relative, and no part of it is empty, `.`, `..`, `.git` or `.odinn`",
            );
        }
        Ok(Self(path))
    }
}
