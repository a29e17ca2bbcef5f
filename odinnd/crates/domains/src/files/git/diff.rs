//! Finds the two versions of each changed file: from a commit, and from the index or working tree.

use std::{ffi::OsStr, fs::File, io::Read, os::unix::ffi::OsStrExt, path::Path};

use gix::{
    ObjectId, attrs::StateRef, bstr::BStr, status::UntrackedFiles,
    worktree::stack::state::attributes::Source,
};
use odinn_core::{digest, error::Result, json::Bounded, text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Identity, OrUnreadable, Repository,
    changes::Change,
    patch::{self, EXECUTABLE, FILE, LINK, SUBMODULE, Style, Version},
    path::GitPath,
    revision::Revision,
};
use crate::files::workspace::Opened;

/// A larger file is reported as a binary one that differs.
const MAX_FILE_BYTES: u64 = 32 << 20;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct DiffInput {
    path: Option<GitPath>,
    #[serde(rename = "ref")]
    revision: Revision,
    /// Compare `ref` with the index instead of the working tree.
    staged: bool,
    /// The most bytes of patch to return.
    max_bytes: Bounded<1, 262_144, 65_536>,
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
    pub fn diff(
        &self,
        DiffInput {
            path,
            revision,
            staged,
            max_bytes,
        }: DiffInput,
    ) -> Result<Patch> {
        let commit = self.resolve(&revision)?;
        let tree = commit
            .as_ref()
            .map_or_else(|| Ok(self.git.empty_tree()), gix::Commit::tree)
            .or_unreadable()?;
        let changes = self.changes(tree.id, path.as_ref(), UntrackedFiles::None)?;
        let (filters, index) = self.git.filter_pipeline(None).or_unreadable()?;
        let mut sides = Sides {
            repository: self,
            tree,
            index: &index,
            filters,
        };
        let mut attributes = self
            .git
            .attributes_only(&index, Source::WorktreeThenIdMapping)
            .or_unreadable()?;
        let mut diff_attribute = attributes.selected_attribute_matches(["diff"]);
        let id_digits = commit.map_or(7, |commit| commit.id().shorten_or_id().hex_len());
        let quote_non_ascii = self
            .git
            .config_snapshot()
            .boolean("core.quotePath")
            .unwrap_or(true);

        let mut patch = String::new();
        for (path, change) in changes
            .tracked
            .iter()
            .filter(|(_, change)| !staged || change.index != ' ')
        {
            self.workspace.interrupt.check()?;
            let path = BStr::new(path);
            if patch.len() > max_bytes.get() {
                break;
            }
            if staged && change.unmerged {
                patch.push_str(&format!("* Unmerged path {path}\n"));
                continue;
            }
            let new = if staged || change.worktree == ' ' {
                sides.in_index(path)?
            } else {
                sides.on_disk(path, change)?
            };
            attributes
                .at_entry(path, None)
                .or_unreadable()?
                .matching_attributes(&mut diff_attribute);
            let binary =
                diff_attribute
                    .iter_selected()
                    .find_map(|found| match found.assignment.state {
                        StateRef::Set => Some(false),
                        StateRef::Unset => Some(true),
                        _ => None,
                    });
            let style = Style {
                id_digits,
                quote_non_ascii,
                binary,
            };
            patch::write(
                &mut patch,
                path,
                sides.in_tree(path)?.as_ref(),
                new.as_ref(),
                &style,
            );
        }
        let truncated = text::truncate(&mut patch, max_bytes.get());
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
}

struct Sides<'a> {
    repository: &'a Repository<'a>,
    tree: gix::Tree<'a>,
    index: &'a gix::index::State,
    filters: gix::filter::Pipeline<'a>,
}

impl Sides<'_> {
    fn in_tree(&self, path: &BStr) -> Result<Option<Version>> {
        let entry = self
            .tree
            .lookup_entry(path.split(|&byte| byte == b'/'))
            .or_unreadable()?;
        let entry = entry.filter(|entry| !entry.mode().is_tree());
        entry
            .map(|entry| self.stored(entry.mode().kind() as u32, entry.object_id()))
            .transpose()
    }

    fn in_index(&self, path: &BStr) -> Result<Option<Version>> {
        self.index
            .entry_by_path(path)
            .map(|entry| self.stored(entry.mode.bits(), entry.id))
            .transpose()
    }

    fn stored(&self, mode: u32, id: ObjectId) -> Result<Version> {
        let git = &self.repository.git;
        let content = if mode == SUBMODULE {
            Some(format!("Subproject commit {id}\n").into_bytes())
        } else if git.find_header(id).or_unreadable()?.size() > MAX_FILE_BYTES {
            None
        } else {
            Some(git.find_object(id).or_unreadable()?.detach().data)
        };
        Ok(Version { mode, id, content })
    }

    /// What `git add` would store.
    fn on_disk(&mut self, path: &BStr, change: &Change) -> Result<Option<Version>> {
        if let Some(head) = change.submodule_head {
            return self.stored(SUBMODULE, head).map(Some);
        }
        if change.worktree == 'D' && !change.unmerged {
            return Ok(None);
        }
        let os_path = Path::new(OsStr::from_bytes(path));
        let (mode, content) = match self.repository.workspace.open_entry(os_path)? {
            Some(Opened::Link(target)) => (LINK, target),
            Some(Opened::File(file, stat)) => {
                let mode = self.mode_of_file(path, stat.st_mode & 0o100 != 0);
                if stat.st_size.unsigned_abs() > MAX_FILE_BYTES {
                    return Ok(Some(Version {
                        mode,
                        id: self.repository.git.object_hash().null(),
                        content: None,
                    }));
                }
                (mode, self.normalised(file, os_path)?)
            }
            _ => return Ok(None),
        };
        let id = gix::objs::compute_hash(
            self.repository.git.object_hash(),
            gix::objs::Kind::Blob,
            &content,
        );
        Ok(Some(Version {
            mode,
            id: id.or_unreadable()?,
            content: Some(content),
        }))
    }

    fn mode_of_file(&self, path: &BStr, executable: bool) -> u32 {
        let trusts = |key| {
            self.repository
                .git
                .config_snapshot()
                .boolean(key)
                .unwrap_or(true)
        };
        match self
            .index
            .entry_by_path(path)
            .map(|entry| entry.mode.bits())
        {
            Some(LINK) if !trusts("core.symlinks") => LINK,
            Some(indexed @ (FILE | EXECUTABLE)) if !trusts("core.fileMode") => indexed,
            _ if executable => EXECUTABLE,
            _ => FILE,
        }
    }

    /// With line endings and encodings converted as the repository asks.
    fn normalised(&mut self, file: File, path: &Path) -> Result<Vec<u8>> {
        let mut content = Vec::new();
        let mut converted = self
            .filters
            .convert_to_git(file.take(MAX_FILE_BYTES), path, self.index)
            .or_unreadable()?;
        converted.read_to_end(&mut content).or_unreadable()?;
        Ok(content)
    }
}
