//! Working out a commit, and writing its objects.

use std::collections::BTreeMap;

use gix::{
    ObjectId,
    bstr::{BStr, BString, ByteSlice},
    index::entry::Mode,
    status::UntrackedFiles,
    worktree::stack::state::attributes::Source,
};
use odinn_core::{
    digest,
    error::{Error, Result},
};

use super::{
    Committer,
    tip::{Blob, Restaging, TipMove},
    unwritable,
};
use crate::files::{
    changes::lies_in,
    git::{
        OrUnreadable,
        letters::Change,
        patch::{SUBMODULE, Version},
        sides::{MAX_FILE_BYTES, Sides},
        writer::PatchWriter,
    },
    workspace::WorkspacePath,
};

const MAX_FILES: usize = 5000;
const MAX_BYTES: usize = 64 << 20;
const MAX_PATCH_BYTES: usize = 12 << 20;

/// By path in the repository. `None` removes a file.
type Versions = BTreeMap<BString, Option<Version>>;

pub struct NewCommit {
    reference: String,
    parent: Option<ObjectId>,
    message: String,
    versions: Versions,
    /// How much of each path leads to the workspace.
    prefix_length: usize,
    /// Headed by the author and the branch.
    pub patch: Vec<u8>,
    pub warning: Option<String>,
}

/// A path of the workspace as it is about to be.
pub struct NewFile<'a> {
    pub path: &'a str,
    /// Its bytes and its mode, if it is to be a file.
    pub content: Option<(&'a [u8], u32)>,
}

impl NewCommit {
    pub fn paths(&self) -> Vec<String> {
        self.versions
            .keys()
            .map(|path| path[self.prefix_length..].as_bstr().to_string())
            .collect()
    }

    pub fn branch(&self) -> Option<String> {
        self.reference.strip_prefix("refs/heads/").map(Into::into)
    }

    /// The same for two commits that differ only in their time.
    pub fn fingerprint(&self) -> String {
        let versions = self
            .versions
            .iter()
            .map(|(path, version)| (path, version.as_ref().map(|new| (new.mode, new.id))));
        let parts = (
            &self.reference,
            self.parent,
            &self.message,
            &self.warning,
            Vec::from_iter(versions),
        );
        digest::bare(format!("{parts:?}{}", digest::bare(&self.patch)))
    }
}

impl Committer<'_> {
    /// Of all that has changed at or beneath `paths`, except what is ignored or sensitive.
    pub fn plan(&self, message: &str, paths: &[WorkspacePath]) -> Result<NewCommit> {
        let repository = &self.repository;
        if !(1..=MAX_FILES).contains(&paths.len()) {
            return Err(Error::invalid_field(
                "paths",
                format_args!("expected 1 to {MAX_FILES} files or folders"),
            ));
        }
        let mut sides = self.sides()?;
        let tree = repository
            .git
            .head_tree_id_or_empty()
            .or_unreadable()?
            .detach();
        let changes = repository.changes(tree, None, UntrackedFiles::Files)?;
        let changed: Vec<_> = changes.tracked.keys().chain(&changes.untracked).collect();
        let mut versions = Versions::new();
        let mut bytes = 0;
        for named in paths {
            repository.workspace.refuse_sensitive(named.as_str())?;
            let is_named = |path: &&&BString| {
                lies_in(
                    &path[repository.prefix.len()..].to_str_lossy(),
                    named.as_str(),
                )
            };
            let mut found = changed.iter().filter(is_named).peekable();
            if found.peek().is_none() {
                return Err(nothing_to_commit().about(named));
            }
            for &path in found {
                let change = changes
                    .tracked
                    .get(path)
                    .filter(|change| change.submodule_head.is_some());
                let version = sides.on_disk(path.as_ref(), change.unwrap_or(&Change::default()))?;
                bytes += version
                    .iter()
                    .flat_map(|version| &version.content)
                    .map(Vec::len)
                    .sum::<usize>();
                versions.insert(path.clone(), version);
                if versions.len() > MAX_FILES || bytes > MAX_BYTES {
                    return Err(left_to_git(
                        "the commit would have over 5,000 files or 64 MiB",
                    ));
                }
            }
        }
        self.finish(message, versions, &sides)
    }

    pub fn plan_of<'f>(
        &self,
        message: &str,
        files: impl Iterator<Item = NewFile<'f>>,
    ) -> Result<NewCommit> {
        let mut sides = self.sides()?;
        let mut versions = Versions::new();
        for NewFile { path, content } in files {
            let path = BString::from([self.repository.prefix.as_slice(), path.as_bytes()].concat());
            let added = content.map(|(bytes, mode)| {
                sides.as_added(path.as_ref(), bytes, bytes.len() as u64, mode & 0o100 != 0)
            });
            versions.insert(path, added.transpose()?);
        }
        self.finish(message, versions, &sides)
    }

    fn sides(&self) -> Result<Sides<'_>> {
        let git = &self.repository.git;
        let tree = git.head_tree_id_or_empty().or_unreadable()?;
        let sides = Sides::new(&self.repository, git.find_tree(tree).or_unreadable()?)?;
        if git.state().is_some()
            || sides
                .index
                .entries()
                .iter()
                .any(|entry| entry.stage_raw() != 0)
        {
            return Err(left_to_git("a merge, a rebase or the like is under way"));
        }
        if sides.index.is_sparse() {
            return Err(left_to_git("the repository has a sparse index"));
        }
        Ok(sides)
    }

    fn finish(&self, message: &str, all: Versions, sides: &Sides<'_>) -> Result<NewCommit> {
        if message.trim().is_empty() || message.contains('\0') {
            return Err(Error::invalid_field("message", "expected some text"));
        }
        let mut writer = PatchWriter::new(&self.repository, &sides.index, MAX_PATCH_BYTES)?;
        let mut versions = Versions::new();
        let mut refuse_filtered = self.filter_check(&sides.index)?;
        for (path, new) in all {
            let old = sides.in_tree(path.as_ref())?;
            if old.as_ref().map(Blob::of) == new.as_ref().map(Blob::of) {
                continue;
            }
            if let Some(new) = &new {
                refuse_filtered(path.as_ref())?;
                if new.content.is_none() {
                    return Err(left_to_git(&format!(
                        "a file is over {} MiB",
                        MAX_FILE_BYTES >> 20
                    ))
                    .about(&path));
                }
            }
            writer.write(path.as_ref(), old, new.clone())?;
            versions.insert(path, new);
        }
        let (patch, was_cut) = writer.finish();
        if was_cut {
            return Err(left_to_git(
                "the diff is over 12 MiB, and could not be shown whole",
            ));
        }
        if versions.is_empty() {
            return Err(nothing_to_commit());
        }

        let reference = self.checked_out()?;
        let (author, _) = self.identities()?;
        let branch = reference.trim_start_matches("refs/heads/");
        Ok(NewCommit {
            patch: format!(
                "# a commit on {branch}, by {} <{}>\n{patch}",
                author.name, author.email
            )
            .into(),
            parent: self
                .repository
                .git
                .head()
                .or_unreadable()?
                .id()
                .map(gix::Id::detach),
            reference,
            message: format!("{}\n", message.trim()),
            versions,
            prefix_length: self.repository.prefix.len(),
            warning: self.warning(),
        })
    }

    /// Without its filter, such as Git LFS or an encryption, a file would be stored as it never
    /// should be.
    fn filter_check(&self, index: &gix::index::State) -> Result<impl FnMut(&BStr) -> Result<()>> {
        let mut attributes = self
            .repository
            .git
            .attributes_only(index, Source::WorktreeThenIdMapping)
            .or_unreadable()?;
        Ok(move |path: &BStr| {
            let mut matches = attributes.selected_attribute_matches(["filter"]);
            attributes
                .at_entry(path, None)
                .or_unreadable()?
                .matching_attributes(&mut matches);
            if matches
                .iter_selected()
                .any(|found| found.assignment.state.as_bstr().is_some())
            {
                return Err(
                    left_to_git("a file needs a Git filter, which Odinn does not run").about(path),
                );
            }
            Ok(())
        })
    }

    /// No branch leads to the commit until the move is made.
    pub fn write(&self, commit: &NewCommit) -> Result<TipMove> {
        let git = &self.repository.git;
        let index = git.index_or_empty().or_unreadable()?;
        let base = match commit.parent {
            Some(parent) => git
                .find_commit(parent)
                .or_unreadable()?
                .tree()
                .or_unreadable()?,
            None => git.empty_tree(),
        };
        let mut tree = base.edit().or_unreadable()?;
        // First, since a file may give way to a folder of its name.
        for (path, _) in commit
            .versions
            .iter()
            .filter(|(_, version)| version.is_none())
        {
            tree.remove(path).map_err(unwritable)?;
        }
        let mut restaged = Vec::new();
        for (path, version) in &commit.versions {
            if let Some(Version { mode, id, content }) = version {
                if *mode != SUBMODULE {
                    git.write_blob(content.as_deref().unwrap_or_default())
                        .map_err(unwritable)?;
                }
                let mode = Mode::from_bits_retain(*mode)
                    .to_tree_entry_mode()
                    .ok_or_else(|| unwritable(path))?;
                tree.upsert(path, mode.kind(), *id).map_err(unwritable)?;
            }
            restaged.push(Restaging {
                path: path
                    .to_str()
                    .map_err(|_| left_to_git("a name is not UTF-8").about(path))?
                    .into(),
                before: index.entry_by_path(path.as_ref()).map(Blob::indexed),
                after: version.as_ref().map(Blob::of),
            });
        }
        let (author, committer) = self.identities()?;
        let tree = tree.write().map_err(unwritable)?;
        let written = git
            .new_commit_as(committer, author, &commit.message, tree, commit.parent)
            .map_err(unwritable)?;
        Ok(TipMove {
            reference: commit.reference.clone(),
            from: commit.parent.map(|parent| parent.to_string()),
            to: Some(written.id.to_string()),
            restaged,
        })
    }
}

fn nothing_to_commit() -> Error {
    Error::invalid("there is no change to commit").hint("Name only paths that `git status` lists.")
}

fn left_to_git(cause: &str) -> Error {
    Error::invalid(cause).hint("Commit with Git itself.")
}
