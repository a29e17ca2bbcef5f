//! `policy.security.workspace`: which files are sensitive, and which files list what to ignore.

use globset::{GlobBuilder, GlobSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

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

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct WorkspaceSecurity {
    denied_patterns: Vec<String>,
    ignore_files: IgnoreFileNames,
}

impl WorkspaceSecurity {
    pub fn denies_all_of(&self, other: &Self) -> bool {
        other.denied_patterns.iter().all(|pattern| self.denied_patterns.contains(pattern))
    }
}

impl Default for WorkspaceSecurity {
    fn default() -> Self {
        Self {
            denied_patterns: DEFAULT_PATTERNS.map(String::from).into(),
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
            return Err(format!("expected up to {MAX_IGNORE_FILES} file names, each without a folder"));
        }
        Ok(Self(names))
    }
}

pub struct Rules {
    pub(super) section: WorkspaceSecurity,
    denied: GlobSet,
}

impl Rules {
    pub fn compile(section: &WorkspaceSecurity) -> Result<Self> {
        const FIELD: &str = "policy.security.workspace.deniedPatterns";
        if section.denied_patterns.len() > MAX_PATTERNS {
            return Err(Error::invalid_field(FIELD, format_args!("at most {MAX_PATTERNS} may be listed")));
        }
        let mut denied = GlobSet::builder();
        for (index, pattern) in section.denied_patterns.iter().enumerate() {
            let invalid = |reason: String| Error::invalid_field(&format!("{FIELD}[{index}]"), reason);
            if pattern.is_empty() || pattern.chars().count() > MAX_CHARS {
                return Err(invalid(format!("a pattern has 1 to {MAX_CHARS} characters")));
            }
            let glob = GlobBuilder::new(&to_glob(pattern)).literal_separator(true).build();
            denied.add(glob.map_err(|error| invalid(error.kind().to_string()))?);
        }
        let denied = denied.build().map_err(|error| Error::invalid_field(FIELD, error))?;
        Ok(Self { section: section.clone(), denied })
    }

    /// `folded` is a whole relative path in lower case.
    pub(super) fn denies(&self, folded: &str) -> bool {
        self.denied.is_match(folded)
    }

    pub(super) fn ignore_files(&self) -> &IgnoreFileNames {
        &self.section.ignore_files
    }
}

/// A denied folder denies all that is in it, so `x/**` needs to match only `x`. The glob library
/// lets `**` cross folders only as a whole segment; elsewhere it is spelt out.
fn to_glob(pattern: &str) -> String {
    let pattern = pattern.to_lowercase();
    let pattern = pattern.trim_start_matches("./").trim_end_matches("/**").trim_matches('/');
    let segment =
        |segment: &str| if segment == "**" { segment.into() } else { segment.replace("**", "{*,*/**/*}") };
    pattern.split('/').map(segment).collect::<Vec<String>>().join("/")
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
            let section = WorkspaceSecurity { denied_patterns: vec![pattern.into()], ..Default::default() };
            assert_eq!(Rules::compile(&section).unwrap().denies(path), denied, "{pattern} {path}");
        }
    }
}
