//! A patch of several files, in the repository's style and within a size.

use gix::{
    attrs::StateRef,
    bstr::{BStr, ByteSlice},
    worktree::stack::state::attributes::Source,
};
use odinn_core::{error::Result, text};

use super::{
    OrUnreadable, Repository,
    patch::{self, Style, Version},
};

/// It takes paths in the repository, and writes them as the workspace has them.
pub struct PatchWriter<'a> {
    repository: &'a Repository<'a>,
    attributes: gix::AttributeStack<'a>,
    style: Style,
    max_bytes: usize,
    patch: String,
}

impl<'a> PatchWriter<'a> {
    pub fn new(
        repository: &'a Repository<'a>,
        index: &gix::index::State,
        max_bytes: usize,
    ) -> Result<Self> {
        let git = &repository.git;
        let style = Style {
            id_digits: 7,
            quote_non_ascii: git
                .config_snapshot()
                .boolean("core.quotePath")
                .unwrap_or(true),
            binary: None,
        };
        Ok(Self {
            repository,
            attributes: git
                .attributes_only(index, Source::WorktreeThenIdMapping)
                .or_unreadable()?,
            style,
            max_bytes,
            patch: String::new(),
        })
    }

    pub fn shorten_ids_like(&mut self, commit: Option<&gix::Commit<'_>>) {
        if let Some(commit) = commit {
            self.style.id_digits = commit.id().shorten_or_id().hex_len();
        }
    }

    pub fn is_full(&self) -> bool {
        self.patch.len() > self.max_bytes
    }

    pub fn write(&mut self, path: &BStr, old: Option<Version>, new: Option<Version>) -> Result<()> {
        self.repository.workspace.interrupt.check()?;
        self.style.binary = self.is_marked_binary(path)?;
        let shown = &path[self.repository.prefix.len()..];
        patch::write(
            &mut self.patch,
            shown,
            old.as_ref(),
            new.as_ref(),
            &self.style,
        );
        Ok(())
    }

    pub fn write_unmerged(&mut self, path: &BStr) {
        self.patch += &format!(
            "* Unmerged path {}\n",
            path[self.repository.prefix.len()..].as_bstr()
        );
    }

    /// Says too whether it was cut.
    pub fn finish(mut self) -> (String, bool) {
        let truncated = text::truncate(&mut self.patch, self.max_bytes);
        (self.patch, truncated)
    }

    /// What the `diff` attribute says, if anything.
    fn is_marked_binary(&mut self, path: &BStr) -> Result<Option<bool>> {
        let mut matches = self.attributes.selected_attribute_matches(["diff"]);
        self.attributes
            .at_entry(path, None)
            .or_unreadable()?
            .matching_attributes(&mut matches);
        Ok(matches
            .iter_selected()
            .find_map(|found| match found.assignment.state {
                StateRef::Set => Some(false),
                StateRef::Unset => Some(true),
                _ => None,
            }))
    }
}
