//! The folder in which one workspace is copied, and all that lies beside the copy. Nothing in it is
//! needed once its draft has been saved.

use std::{
    cmp::Reverse,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use odinn_core::{
    error::{Context, Error, Result},
    json, state,
};
use serde::{Deserialize, Serialize};

use super::RULES;
use crate::{
    files::{
        changes::copy::{Baseline, Originals, Pair},
        workspace::{self, Workspace},
    },
    records::new_id,
};

/// How much of the originals may be of files that have changed since.
const MAX_OUTDATED_BYTES: usize = 256 << 20;

#[derive(Clone, PartialEq)]
pub struct WorkingCopy(PathBuf);

#[derive(Default, Serialize, Deserialize)]
pub struct About {
    pub workspace: PathBuf,
    /// The one that it holds.
    pub draft: Option<String>,
    /// It may hold more of that than the database does.
    pub is_unsaved: bool,
    /// What the owner's `prepare` command has fetched dependencies for.
    pub prepared_for: Option<String>,
}

impl WorkingCopy {
    pub(super) fn make_in(folder: &Path, workspace: &Path) -> Result<Self> {
        let copy = Self(folder.join(new_id("copy")));
        fs::create_dir_all(&copy.0).context("make a folder for the draft")?;
        copy.change_about(|about| about.workspace = workspace.into())?;
        Ok(copy)
    }

    /// The latest used first.
    pub(super) fn all_in(folder: &Path) -> Vec<Self> {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut copies: Vec<_> = entries.map(|entry| Self(entry.path())).collect();
        copies.sort_by_cached_key(|copy| {
            Reverse(
                copy.about_file()
                    .metadata()
                    .and_then(|file| file.modified())
                    .ok(),
            )
        });
        copies
    }

    /// For when the drafts are replaced, so that no copy is taken for one of the new.
    pub fn release_all_in(folder: &Path) -> Result<()> {
        Self::all_in(folder).iter().try_for_each(Self::release)
    }

    /// The copy itself.
    pub fn files(&self) -> PathBuf {
        self.0.join("files")
    }

    /// Where commands keep what they fetch.
    pub fn home(&self) -> PathBuf {
        self.0.join("home")
    }

    pub fn skills(&self) -> PathBuf {
        self.0.join("skills")
    }

    /// If that cannot be read, it is a copy of nothing, and will be pruned.
    pub fn about(&self) -> About {
        fs::read(self.about_file())
            .ok()
            .and_then(|about| json::parse_own(&about))
            .unwrap_or_default()
    }

    pub fn change_about(&self, change: impl FnOnce(&mut About)) -> Result<()> {
        let mut about = self.about();
        change(&mut about);
        state::write(&self.about_file(), json::to_string(&about).as_bytes())
    }

    pub(super) fn hold(&self, draft: &str) -> Result<()> {
        self.change_about(|about| {
            about.draft = Some(draft.into());
            about.is_unsaved = true;
        })
    }

    pub(super) fn release(&self) -> Result<()> {
        if self.about().draft.is_none() {
            return Ok(());
        }
        self.change_about(|about| {
            about.draft = None;
            about.is_unsaved = false;
        })
    }

    /// What it takes on the disk, besides the originals.
    pub fn bytes(&self) -> u64 {
        let mut bytes = 0;
        let mut folders = vec![self.files(), self.home()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let Ok(file) = entry.metadata() else { continue };
                // Each of a file's names bears its share.
                let names = if file.is_dir() {
                    1
                } else {
                    file.nlink().max(1)
                };
                bytes += file.blocks() * 512 / names;
                folders.extend(file.is_dir().then(|| entry.path()));
            }
        }
        bytes
    }

    pub(super) fn remove(&self) -> Result<()> {
        self.release()?;
        workspace::clear_folder(&self.0)
    }

    /// Nothing that a model or a command has written is left.
    pub(super) fn wipe(&self) -> Result<()> {
        self.change_about(|about| about.prepared_for = None)?;
        [
            self.baseline_file(),
            self.originals_file(),
            self.files(),
            self.home(),
        ]
        .iter()
        .try_for_each(|part| workspace::clear_folder(part))
    }

    pub(super) fn baseline(&self) -> Option<Baseline> {
        serde_json::from_slice(&fs::read(self.baseline_file()).ok()?).ok()
    }

    /// It need not be durable: what a stamp does not confirm is copied again.
    pub(super) fn keep(&self, baseline: &Baseline) -> Result<()> {
        fs::write(self.baseline_file(), json::to_string(baseline)).context("copy the workspace")
    }

    /// Makes it like `source`, and says whether its baseline has changed.
    pub(super) fn mirror(&self, source: &Workspace) -> Result<(Baseline, bool)> {
        let attempt = || {
            let originals = self
                .originals_file()
                .metadata()
                .map_or(0, |file| file.len() as usize);
            let known = self
                .baseline()
                .filter(|known| originals <= known.original_bytes() + MAX_OUTDATED_BYTES);
            if known.is_none() {
                [self.baseline_file(), self.originals_file()]
                    .iter()
                    .try_for_each(|part| workspace::clear_folder(part))?;
            }
            [self.files(), self.home()]
                .iter()
                .try_for_each(fs::create_dir_all)
                .context("copy the workspace")?;
            let is_new = known.is_none();
            let mut baseline = known.unwrap_or_default();
            let has_changed = self.paired_with(source, |pair| baseline.mirror(pair))?;
            Ok((baseline, has_changed || is_new))
        };
        // A command may have left it in any state.
        attempt().or_else(|_: Error| self.wipe().and_then(|()| attempt()))
    }

    pub(super) fn paired_with<T>(
        &self,
        source: &Workspace,
        work: impl FnOnce(Pair<'_>) -> Result<T>,
    ) -> Result<T> {
        let copy = &source.stand_in_at(&self.files())?;
        let originals = Originals::open(&self.originals_file())?;
        work(Pair {
            source,
            copy,
            rules: &RULES,
            originals: Some(&originals),
        })
    }

    fn about_file(&self) -> PathBuf {
        self.0.join("about.json")
    }

    fn baseline_file(&self) -> PathBuf {
        self.0.join("baseline.json")
    }

    fn originals_file(&self) -> PathBuf {
        self.0.join("originals")
    }
}
