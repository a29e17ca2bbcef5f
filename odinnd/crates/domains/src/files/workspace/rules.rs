//! `policy.security.workspace`: which files are sensitive or protected, and which list what to
//! ignore.

use globset::{GlobBuilder, GlobSet};
use odinn_core::error::{Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_PATTERNS: usize = 128;
const MAX_IGNORE_FILES: usize = 16;
const MAX_CHARS: usize = 256;

const DEFAULT_PATTERNS: [&str; 13] = [
    ".env",
    ".env.*",
    "**/.env",
    "**/.env.*",
    "**/*.key",
    "**/*.pem",
    "**/.ssh/**",
    ".git/**",
    "**/.git/**",
    ".odinn/**",
    "**/.aws/**",
    "**/.netrc",
    "**/.git-credentials",
];

const DEFAULT_PROTECTED: [&str; 3] = ["**/.*", "**/node_modules", "!**/.gitignore"];

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct WorkspaceSecurity {
    denied_patterns: Vec<String>,
    /// What tools may read but not change. The last match counts, and `!` makes an exception.
    protected_patterns: Vec<String>,
    ignore_files: IgnoreFileNames,
}

impl WorkspaceSecurity {
    /// Certainly so only if `other`'s list is kept as it is, and no exception is added to it.
    pub fn protects_all_of(&self, other: &Self) -> bool {
        let added = self
            .protected_patterns
            .strip_prefix(other.protected_patterns.as_slice());
        added.is_some_and(|added| !added.iter().any(|pattern| pattern.starts_with('!')))
    }

    pub fn denies_all_of(&self, other: &Self) -> bool {
        other
            .denied_patterns
            .iter()
            .all(|pattern| self.denied_patterns.contains(pattern))
    }
}

impl Default for WorkspaceSecurity {
    fn default() -> Self {
        Self {
            denied_patterns: DEFAULT_PATTERNS.map(String::from).into(),
            protected_patterns: DEFAULT_PROTECTED.map(String::from).into(),
            ignore_files: IgnoreFileNames(vec![".gitignore".into(), ".odinnignore".into()]),
        }
    }
}

/// Up to 16 bare file names. Where their rules disagree, the later name wins.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>")]
pub struct IgnoreFileNames(pub Vec<String>);

impl TryFrom<Vec<String>> for IgnoreFileNames {
    type Error = String;

    fn try_from(names: Vec<String>) -> Result<Self, String> {
        let is_bare = |name: &String| {
            !matches!(name.as_str(), "" | "." | "..")
                && !name.contains(['/', '\\', '\0'])
                && name.chars().count() <= MAX_CHARS
        };
        if names.len() > MAX_IGNORE_FILES || !names.iter().all(is_bare) {
            return Err(format!(
                "expected up to {MAX_IGNORE_FILES} file names, each without a folder"
            ));
        }
        Ok(Self(names))
    }
}

pub struct Rules {
    pub(super) section: WorkspaceSecurity,
    denied: GlobSet,
    protected: GlobSet,
}

impl Rules {
    pub fn compile(section: &WorkspaceSecurity) -> Result<Self> {
        let protected = section
            .protected_patterns
            .iter()
            .map(|pattern| pattern.strip_prefix('!').unwrap_or(pattern));
        Ok(Self {
            section: section.clone(),
            denied: compile(
                "deniedPatterns",
                section.denied_patterns.iter().map(String::as_str),
            )?,
            protected: compile("protectedPatterns", protected)?,
        })
    }

    pub(super) fn protects(&self, folded: &str) -> bool {
        let last = self.protected.matches(folded).into_iter().max();
        last.is_some_and(|last| !self.section.protected_patterns[last].starts_with('!'))
    }

    /// `folded` is a whole relative path in lower case.
    pub(super) fn denies(&self, folded: &str) -> bool {
        self.denied.is_match(folded)
    }

    pub(super) fn ignore_files(&self) -> &IgnoreFileNames {
        &self.section.ignore_files
    }
}

fn compile<'a>(key: &str, patterns: impl ExactSizeIterator<Item = &'a str>) -> Result<GlobSet> {
    let field = format!("policy.security.workspace.{key}");
    if patterns.len() > MAX_PATTERNS {
        return Err(Error::invalid_field(
            &field,
            format_args!("at most {MAX_PATTERNS} may be listed"),
        ));
    }
    let mut globs = GlobSet::builder();
    for (index, pattern) in patterns.enumerate() {
        let invalid = |reason: String| Error::invalid_field(&format!("{field}[{index}]"), reason);
        if pattern.is_empty() || pattern.chars().count() > MAX_CHARS {
            return Err(invalid(format!(
                "a pattern has 1 to {MAX_CHARS} characters"
            )));
        }
        let glob = GlobBuilder::new(&to_glob(pattern))
            .literal_separator(true)
            .build();
        globs.add(glob.map_err(|error| invalid(error.kind().to_string()))?);
    }
    globs
        .build()
        .map_err(|error| Error::invalid_field(&field, error))
}

/// A denied folder denies all that is in it, so `x/**` needs to match only `x`. The glob library
/// lets `**` cross folders only as a whole segment; elsewhere it is spelt out.
fn to_glob(pattern: &str) -> String {
    let pattern = pattern.to_lowercase();
    let pattern = pattern
        .trim_start_matches("./")
        .trim_end_matches("/**")
        .trim_matches('/');
    let segment = |segment: &str| {
        if segment == "**" {
            segment.into()
        } else {
            segment.replace("**", "{*,*/**/*}")
        }
    };
    pattern
        .split('/')
        .map(segment)
        .collect::<Vec<String>>()
        .join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns() {
        for (pattern, path, denied) in [
            ("**/*.pem", "a/b/server.pem", true),
            ("*.pem", "a/server.pem", false),
            ("**.pem", "a/b/server.pem", true),
            ("**.pem", "server.pem", true),
            ("Vault/**", "vault", true),
            ("/secrets/", "secrets", true),
            ("ÞÓRR.*", "þórr.txt", true),
            ("a?c", "a/c", false),
            (".env", ".envrc", false),
        ] {
            let section = WorkspaceSecurity {
                denied_patterns: vec![pattern.into()],
                ..Default::default()
            };
            assert_eq!(
                Rules::compile(&section).unwrap().denies(path),
                denied,
                "{pattern} {path}"
            );
        }
    }
}
