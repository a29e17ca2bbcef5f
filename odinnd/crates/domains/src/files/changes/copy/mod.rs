//! Working in a copy of a workspace, and taking over what was changed there. Drafts and
//! counterfactuals are both made of these steps:
//!
//! 1. [`mirror`]: the copy is made like the workspace, and a [`Baseline`] notes what it then holds.
//! 2. [`differences`]: what has happened in the copy since becomes a list of [`Edit`]s.
//! 3. [`adopt`]: those are made in the workspace, as one change that can be undone.

mod adopt;
mod differences;
mod edit;
mod mirror;
mod originals;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::{
    adopt::Adopt,
    differences::Differences,
    edit::{Edit, lay_over},
    originals::Originals,
};
use super::{plan::Tree, state::State};
use crate::files::workspace::{Scope, Stamp, Workspace};

/// What a kind of copy holds, and how much may come back from it.
pub struct CopyRules {
    pub scope: Scope,
    pub copies_links: bool,
    pub max_paths: usize,
    pub max_bytes: usize,
    /// A larger file is copied, but no change to it comes back.
    pub max_edited_file_bytes: usize,
    pub max_edits: usize,
    pub max_edited_bytes: usize,
}

/// A workspace and its copy.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub source: &'a Workspace,
    pub copy: &'a Workspace,
    pub rules: &'a CopyRules,
    /// Without them, an edit cannot be merged or shown.
    pub originals: Option<&'a Originals>,
}

/// Each path as it was when it was copied.
#[derive(Default, Serialize, Deserialize)]
pub struct Baseline(BTreeMap<String, Copied>);

#[derive(Clone, Default, Serialize, Deserialize)]
struct Copied {
    /// `None` for a link or a large file, no change to which comes back.
    state: Option<State>,
    /// While a side has this stamp, it need not be read.
    in_source: Option<Stamp>,
    in_copy: Option<Stamp>,
    /// Where its bytes start among the [`Originals`].
    offset: Option<u64>,
}

/// A baseline as a record keeps it: without stamps, links or large files.
#[derive(Serialize, Deserialize)]
pub struct RecordedBaseline(Tree);

impl Baseline {
    /// Each file's path and digest.
    pub fn digests(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .filter_map(|(path, copied)| Some((path.as_str(), copied.state.as_ref()?.digest()?)))
    }

    /// Those of the [`Originals`] that are still needed.
    pub fn original_bytes(&self) -> usize {
        self.0
            .values()
            .filter_map(|copied| copied.state.as_ref()?.bytes())
            .sum()
    }

    /// For a path that is about to be written so soon after it was copied that its stamp might
    /// stay.
    pub fn distrust(&mut self, path: &str) {
        if let Some(copied) = self.0.get_mut(path) {
            copied.in_copy = None;
        }
    }
}

impl From<Baseline> for RecordedBaseline {
    fn from(Baseline(paths): Baseline) -> Self {
        Self(
            paths
                .into_iter()
                .filter_map(|(path, copied)| Some((path, copied.state?)))
                .collect(),
        )
    }
}

impl From<RecordedBaseline> for Baseline {
    fn from(RecordedBaseline(tree): RecordedBaseline) -> Self {
        let unstamped = |state| Copied {
            state: Some(state),
            ..Copied::default()
        };
        Self(
            tree.into_iter()
                .map(|(path, state)| (path, unstamped(state)))
                .collect(),
        )
    }
}
