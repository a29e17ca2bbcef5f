//! What a path holds, and the ways in which that can differ from what was expected. No I/O.

use odinn_core::digest;
use odinn_core::json::Bounded;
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
    pub fn mismatch(&self, found: &Self) -> Option<Code> {
        match (self.r#type(), found.r#type()) {
            _ if self == found => None,
            (None, _) => Some(Code::StateExists),
            (_, None) => Some(Code::StateMissing),
            (wanted, found) if wanted != found => Some(Code::TypeMismatch),
            _ if self.digest() != found.digest() => Some(Code::DigestMismatch),
            _ => Some(Code::ModeMismatch),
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
    pub fn unmet_by(&self, found: &State) -> Vec<Code> {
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
                Code::TypeMismatch,
            ),
            (
                digest
                    .as_ref()
                    .is_some_and(|digest| found.digest() != Some(&digest.0)),
                Code::DigestMismatch,
            ),
            (
                bytes.is_some() && *bytes != found.bytes(),
                Code::BytesMismatch,
            ),
            (
                mode.is_some_and(|mode| mode_bits != Some(mode.get())),
                Code::ModeMismatch,
            ),
        ];
        let unmet: Vec<Code> = checks
            .into_iter()
            .filter_map(|(unmet, code)| unmet.then_some(code))
            .collect();
        match (found.exists(), exists) {
            (true, Some(false)) => vec![Code::StateExists],
            (false, _) if *exists == Some(true) || !unmet.is_empty() => vec![Code::StateMissing],
            _ => unmet,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[schemars(rename = "ConflictCode")]
pub enum Code {
    StateExists,
    StateMissing,
    TypeMismatch,
    DigestMismatch,
    BytesMismatch,
    ModeMismatch,
    BudgetExceeded,
    ParentInvalid,
    DirectoryNotEmpty,
    DestinationExists,
    PathOverlap,
    EditNotFound,
    EditAmbiguous,
    PatchMiss,
    PatchAmbiguous,
    PatchOccurrenceMiss,
    ManifestDigestRequired,
    TargetDigestMismatch,
    ArtifactMissing,
    ArtifactCorrupt,
    ApprovalStale,
}

/// Why a change that is valid in itself cannot be made now.
#[derive(Serialize, JsonSchema)]
pub struct Conflict {
    pub code: Code,
    path: String,
    message: &'static str,
}

impl Code {
    pub fn at(self, path: &str) -> Conflict {
        let message = match self {
            Self::StateExists => "something is there, where nothing was expected",
            Self::StateMissing => "nothing is there",
            Self::TypeMismatch => {
                "it is of another type: a folder, a file, or a file that is not UTF-8"
            }
            Self::DigestMismatch => "its content is not what was expected",
            Self::BytesMismatch => "its size is not what was expected",
            Self::ModeMismatch => "its mode is not what was expected",
            Self::BudgetExceeded => "it is over maxBytes or maxFiles",
            Self::ParentInvalid => "its folder does not exist; make that first",
            Self::DirectoryNotEmpty => "the folder holds other files",
            Self::DestinationExists => "something is there already",
            Self::PathOverlap => "one end of the move lies in the other",
            Self::EditNotFound | Self::PatchMiss => "the text to find is not in the file",
            Self::EditAmbiguous | Self::PatchAmbiguous => {
                "the text occurs more than once; give more of it, or replaceAll"
            }
            Self::PatchOccurrenceMiss => "the text does not occur that often",
            Self::ManifestDigestRequired => "give the manifestDigest from the preview",
            Self::TargetDigestMismatch => "this is not the digest that a preview gives",
            Self::ArtifactMissing => "the saved bytes are gone",
            Self::ArtifactCorrupt => "the saved bytes are damaged",
            Self::ApprovalStale => "the files have changed since the diff was shown",
        };
        Conflict {
            code: self,
            path: path.into(),
            message,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_expectation_has_its_own_code() {
        let (file, folder) = (
            State::file(b"abc", 0o640),
            State::Directory { mode: 0o2755 },
        );
        let labelled = digest::labelled("abc");
        for (expected, found, unmet) in [
            (json!({}), &State::Missing, vec![]),
            (json!({"exists": false}), &State::Missing, vec![]),
            (
                json!({"exists": true}),
                &State::Missing,
                vec![Code::StateMissing],
            ),
            (
                json!({"bytes": 0}),
                &State::Missing,
                vec![Code::StateMissing],
            ),
            (
                json!({"exists": false, "bytes": 1}),
                &file,
                vec![Code::StateExists],
            ),
            (
                json!({"type": "file", "digest": labelled, "bytes": 3, "mode": 0o640}),
                &file,
                vec![],
            ),
            (
                json!({"bytes": 4, "mode": 0o644}),
                &file,
                vec![Code::BytesMismatch, Code::ModeMismatch],
            ),
            (
                json!({"type": "file", "digest": labelled}),
                &folder,
                vec![Code::TypeMismatch, Code::DigestMismatch],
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
