//! What a path holds, and the ways in which that can differ from what was expected. No I/O.

use odinn_core::{digest, json::Bounded};
use odinn_proto::replies::ConflictCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum State {
    Missing,
    File {
        mode: u32,
        bytes: usize,
        digest: String,
    },
    Directory {
        mode: u32,
    },
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    File,
    Directory,
}

impl State {
    pub fn file(content: &[u8], mode: u32) -> Self {
        Self::File {
            mode,
            bytes: content.len(),
            digest: digest::bare(content),
        }
    }

    pub fn r#type(&self) -> Option<Type> {
        match self {
            Self::Missing => None,
            Self::File { .. } => Some(Type::File),
            Self::Directory { .. } => Some(Type::Directory),
        }
    }

    pub fn exists(&self) -> bool {
        *self != Self::Missing
    }

    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Directory { .. })
    }

    pub fn mode(&self) -> Option<u32> {
        match self {
            Self::Missing => None,
            Self::File { mode, .. } | Self::Directory { mode } => Some(*mode),
        }
    }

    pub fn bytes(&self) -> Option<usize> {
        if let Self::File { bytes, .. } = self {
            Some(*bytes)
        } else {
            None
        }
    }

    pub fn digest(&self) -> Option<&str> {
        if let Self::File { digest, .. } = self {
            Some(digest)
        } else {
            None
        }
    }

    /// The first way in which `found` is not this.
    pub fn mismatch(&self, found: &Self) -> Option<ConflictCode> {
        match (self.r#type(), found.r#type()) {
            _ if self == found => None,
            (None, _) => Some(ConflictCode::StateExists),
            (_, None) => Some(ConflictCode::StateMissing),
            (wanted, found) if wanted != found => Some(ConflictCode::TypeMismatch),
            _ if self.digest() != found.digest() => Some(ConflictCode::DigestMismatch),
            _ => Some(ConflictCode::ModeMismatch),
        }
    }
}

/// One path on both sides of a change.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub path: String,
    pub before: State,
    pub after: State,
}

impl Entry {
    pub fn alters(&self) -> bool {
        self.before != self.after
    }

    /// What is there has to go before anything else can be.
    pub fn clears(&self) -> bool {
        self.before.exists() && self.before.r#type() != self.after.r#type()
    }
}

pub type Mode = Bounded<0, 0o777, 0o644>;

/// What the caller believes of a path. If any of it is not so, nothing changes.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expected {
    exists: Option<bool>,
    r#type: Option<Type>,
    digest: Option<Digest>,
    bytes: Option<usize>,
    mode: Option<Mode>,
}

/// 64 hex digits, with or without `sha256:`.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
struct Digest(String);

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bare = text
            .trim()
            .trim_start_matches("sha256:")
            .to_ascii_lowercase();
        digest::is_bare(&bare)
            .then_some(Self(bare))
            .ok_or("expected 64 hex digits, with or without sha256:")
    }
}

impl Expected {
    pub fn unmet_by(&self, found: &State) -> Vec<ConflictCode> {
        let Self {
            exists,
            r#type,
            digest,
            bytes,
            mode,
        } = self;
        let mode_bits = found.mode().map(|mode| mode as usize & 0o777);
        let checks = [
            (
                r#type.is_some() && *r#type != found.r#type(),
                ConflictCode::TypeMismatch,
            ),
            (
                digest
                    .as_ref()
                    .is_some_and(|digest| found.digest() != Some(&digest.0)),
                ConflictCode::DigestMismatch,
            ),
            (
                bytes.is_some() && *bytes != found.bytes(),
                ConflictCode::BytesMismatch,
            ),
            (
                mode.is_some_and(|mode| mode_bits != Some(mode.get())),
                ConflictCode::ModeMismatch,
            ),
        ];
        let unmet: Vec<ConflictCode> = checks
            .into_iter()
            .filter_map(|(unmet, code)| unmet.then_some(code))
            .collect();
        match (found.exists(), exists) {
            (true, Some(false)) => vec![ConflictCode::StateExists],
            (false, _) if *exists == Some(true) || !unmet.is_empty() => {
                vec![ConflictCode::StateMissing]
            }
            _ => unmet,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_expectation_has_its_own_code() {
        let file = State::file(b"abc", 0o640);
        let folder = State::Directory { mode: 0o2755 };
        let labelled = digest::labelled("abc");
        for (expected, found, unmet) in [
            (json!({}), &State::Missing, vec![]),
            (json!({"exists": false}), &State::Missing, vec![]),
            (
                json!({"exists": true}),
                &State::Missing,
                vec![ConflictCode::StateMissing],
            ),
            (
                json!({"bytes": 0}),
                &State::Missing,
                vec![ConflictCode::StateMissing],
            ),
            (
                json!({"exists": false, "bytes": 1}),
                &file,
                vec![ConflictCode::StateExists],
            ),
            (
                json!({"type": "file", "digest": labelled, "bytes": 3, "mode": 0o640}),
                &file,
                vec![],
            ),
            (
                json!({"bytes": 4, "mode": 0o644}),
                &file,
                vec![ConflictCode::BytesMismatch, ConflictCode::ModeMismatch],
            ),
            (
                json!({"type": "file", "digest": labelled}),
                &folder,
                vec![ConflictCode::TypeMismatch, ConflictCode::DigestMismatch],
            ),
            (json!({"mode": 0o755}), &folder, vec![]),
        ] {
            assert_eq!(
                Expected::deserialize(&expected).unwrap().unmet_by(found),
                unmet,
                "{expected}"
            );
        }
    }
}
