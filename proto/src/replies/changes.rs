use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How a change to files came out, or would. Every report of one has these fields.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChangeOutcome {
    #[serde(default)]
    pub conflicts: Vec<Conflict>,
    /// What to restore, to undo this change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manifest_digest: Option<String>,
    /// If the change has made a Git commit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit_id: Option<String>,
}

/// What an undo takes back.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UndoScope {
    /// The runs whose changes are undone, oldest first.
    pub run_ids: Vec<String>,
    pub workspace: String,
    /// Other folders that the run has changed. Each is undone by a call of its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_workspaces: Vec<String>,
    /// In a preview without conflicts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

/// Why a change that is valid in itself cannot be made now.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Conflict {
    pub code: ConflictCode,
    pub path: String,
    pub message: String,
    /// For an edit: the file's lines that are most like the text to find, with their numbers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nearest: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[schemars(rename = "ConflictCode")]
pub enum ConflictCode {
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
    MergeConflict,
    TipMoved,
}

impl ConflictCode {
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
            Self::MergeConflict => {
                "it was changed in the workspace too, in a way that cannot be merged"
            }
            Self::TipMoved => "the commit is no longer the tip of the branch that is checked out",
        };
        Conflict {
            code: self,
            path: path.into(),
            message: message.into(),
            nearest: None,
        }
    }
}
