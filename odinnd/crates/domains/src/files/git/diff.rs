//! Finds the two versions of each changed file: from a commit, and from another, the index or the
//! working tree.

use gix::{ObjectId, bstr::BStr, status::UntrackedFiles};
use odinn_core::{
    digest,
    error::{Error, Result},
    json::Bounded,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Identity, OrUnreadable, Repository,
    commit::Commit,
    patch::{SUBMODULE, Version},
    path::GitPath,
    revision::{Revision, Span},
    sides::{MAX_FILE_BYTES, Sides},
    writer::PatchWriter,
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct DiffInput {
    path: Option<GitPath>,
    #[serde(rename = "ref")]
    revision: Revision,
    /// Compare `ref` with the index instead of the working tree.
    staged: bool,
    /// The most bytes of patch to return.
    max_bytes: MaxPatchBytes,
}

type MaxPatchBytes = Bounded<1, 262_144, 65_536>;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ShowInput {
    path: Option<GitPath>,
    #[serde(rename = "ref")]
    revision: Revision,
    /// The most bytes of patch to return.
    max_bytes: MaxPatchBytes,
}

#[derive(Serialize, JsonSchema)]
pub struct ShownCommit {
    #[serde(flatten)]
    identity: Identity,
    commit: Commit,
    /// From its first parent.
    patch: String,
    truncated: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Patch {
    #[serde(flatten)]
    identity: Identity,
    #[serde(rename = "ref")]
    revision: Revision,
    staged: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<GitPath>,
    patch: String,
    patch_bytes: usize,
    /// Of `patch` as returned.
    patch_digest: String,
    digest_complete: bool,
    truncated: bool,
}

impl Repository<'_> {
    pub fn diff(&self, input: DiffInput) -> Result<Patch> {
        let DiffInput {
            path,
            revision,
            staged,
            max_bytes,
        } = input;
        let index = self.git.index_or_empty().or_unreadable()?;
        let span = self.resolve(&revision)?;
        if staged && !matches!(span, Span::One(_)) {
            return Err(Error::invalid_field(
                "staged",
                "it does not go with a range",
            ));
        }
        let mut writer = PatchWriter::new(self, &index, max_bytes.get())?;
        match span {
            Span::One(commit) => {
                self.write_uncommitted(&mut writer, commit.as_ref(), path.as_ref(), staged)?
            }
            Span::Range { from, to } => {
                self.write_between(&mut writer, Some(&from), &to, path.as_ref())?
            }
            Span::Diverging { right, base, .. } => {
                self.write_between(&mut writer, base.as_ref(), &right, path.as_ref())?
            }
        }
        let (patch, truncated) = writer.finish();
        Ok(Patch {
            identity: self.identity("git.diff")?,
            revision,
            staged,
            path,
            patch_bytes: patch.len(),
            patch_digest: digest::labelled(&patch),
            patch,
            digest_complete: !truncated,
            truncated,
        })
    }

    pub fn show(&self, input: ShowInput) -> Result<ShownCommit> {
        let commit = self.resolve_one(&input.revision)?;
        let parents = self.parents_of(&commit)?;
        let index = self.git.index_or_empty().or_unreadable()?;
        let mut writer = PatchWriter::new(self, &index, input.max_bytes.get())?;
        self.write_between(&mut writer, parents.first(), &commit, input.path.as_ref())?;
        let (patch, truncated) = writer.finish();
        Ok(ShownCommit {
            identity: self.identity("git.show")?,
            commit: self.describe(&commit, &parents),
            patch,
            truncated,
        })
    }

    fn write_between(
        &self,
        writer: &mut PatchWriter<'_>,
        old: Option<&gix::Commit<'_>>,
        new: &gix::Commit<'_>,
        within: Option<&GitPath>,
    ) -> Result<()> {
        let within = self.path_in_repository(within);
        writer.shorten_ids_like(Some(new));
        for change in self.files_changed(old, Some(new))? {
            if writer.is_full() {
                break;
            }
            if change.lies_in(&within) && self.path_in_workspace(change.path.as_ref()).is_some() {
                let [old, new] = [change.old, change.new].map(|side| {
                    side.map(|entry| self.stored(entry.mode, entry.id))
                        .transpose()
                });
                writer.write(change.path.as_ref(), old?, new?)?;
            }
        }
        Ok(())
    }

    fn write_uncommitted(
        &self,
        writer: &mut PatchWriter<'_>,
        commit: Option<&gix::Commit<'_>>,
        within: Option<&GitPath>,
        staged: bool,
    ) -> Result<()> {
        let tree = self.tree_of(commit)?;
        let changes = self.changes(tree.id, within, UntrackedFiles::None)?;
        let mut sides = Sides::new(self, tree)?;
        writer.shorten_ids_like(commit);
        for (path, change) in changes
            .tracked
            .iter()
            .filter(|(_, change)| !staged || change.index != ' ')
        {
            let path = BStr::new(path);
            if writer.is_full() {
                break;
            }
            if staged && change.unmerged {
                writer.write_unmerged(path);
                continue;
            }
            let new = if staged || change.worktree == ' ' {
                sides.in_index(path)?
            } else {
                sides.on_disk(path, change)?
            };
            writer.write(path, sides.in_tree(path)?, new)?;
        }
        Ok(())
    }

    pub(super) fn stored(&self, mode: u32, id: ObjectId) -> Result<Version> {
        let content = if mode == SUBMODULE {
            Some(format!("Subproject commit {id}\n").into_bytes())
        } else if self.git.find_header(id).or_unreadable()?.size() > MAX_FILE_BYTES {
            None
        } else {
            Some(self.git.find_object(id).or_unreadable()?.detach().data)
        };
        Ok(Version { mode, id, content })
    }
}
