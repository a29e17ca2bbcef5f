use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_BYTES: usize = 4096;

/// A path relative to the workspace's root, such as `docs/index.md`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("minLength" = 1))]
pub struct WorkspacePath(String);

impl WorkspacePath {
    pub fn is_root(&self) -> bool {
        self.0 == "."
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for WorkspacePath {
    fn default() -> Self {
        Self(".".into())
    }
}

impl TryFrom<String> for WorkspacePath {
    type Error = &'static str;

    /// Accepts only what names the same file on every platform, and cannot leave the root.
    fn try_from(path: String) -> Result<Self, Self::Error> {
        if path.is_empty() || path.len() > MAX_BYTES {
            return Err("a path has 1 to 4,096 bytes");
        }
        if path.starts_with('/') {
            return Err(
                "the path leads outside the workspace; give it from the root, with no leading `/` or `..`",
            );
        }
        if path.contains(['\0', '\\', ':']) {
            return Err("a path may not hold NUL, `\\` or `:`");
        }
        let segments: Vec<&str> = path
            .split('/')
            .filter(|segment| !matches!(*segment, "" | "."))
            .collect();
        for segment in &segments {
            if *segment == ".." {
                return Err("a path may not hold `..`, which could leave the workspace");
            }
            if segment.ends_with(['.', ' ']) {
                return Err("no part of a path may end in a dot or a space");
            }
            if names_a_device(segment) {
                return Err("the path uses a name that Windows reserves for a device");
            }
        }
        Ok(if segments.is_empty() {
            Self::default()
        } else {
            Self(segments.join("/"))
        })
    }
}

fn names_a_device(segment: &str) -> bool {
    let stem = segment
        .split('.')
        .next()
        .unwrap_or_default()
        .to_ascii_uppercase();
    matches!(
        stem.as_bytes(),
        b"CON"
            | b"PRN"
            | b"AUX"
            | b"NUL"
            | [b'C', b'O', b'M', b'1'..=b'9']
            | [b'L', b'P', b'T', b'1'..=b'9']
    )
}

impl fmt::Display for WorkspacePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use std::path::{Component, Path};

    use odinn_core::testing::seeded;
    use proptest::prelude::*;

    use super::*;

    fn parse(path: &str) -> Option<String> {
        WorkspacePath::try_from(path.to_owned())
            .ok()
            .map(|path| path.0)
    }

    #[test]
    fn cases() {
        for (path, normal) in [
            ("./a//b/", "a/b"),
            ("./", "."),
            (".hidden", ".hidden"),
            ("com0/console", "com0/console"),
        ] {
            assert_eq!(parse(path).as_deref(), Some(normal));
        }
        for path in [
            "",
            "/a",
            "a/../a",
            "a\\b",
            "c:a",
            "a\0",
            "a./b",
            "a ",
            "a/Nul.txt",
            "lpt9",
            &"a".repeat(4097),
        ] {
            assert_eq!(parse(path), None, "{path}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn an_accepted_path_is_normal_and_stays_inside(path in "(a|界|\\.|\\.\\.|/|/| ){1,8}") {
            if let Some(normal) = parse(&path) {
                let stays_inside = Path::new(&normal).components().all(|part| matches!(part, Component::Normal(_)));
                prop_assert!(normal == "." || stays_inside);
                prop_assert_eq!(parse(&normal), Some(normal));
            }
        }
    }
}
