//! The `workbench` section. The engine, and the other limits, are the sandbox's.

use std::path::{Path, PathBuf};

use odinn_core::{
    config::Section,
    error::{Error, Result},
    json::{Bounded, Text},
};
use serde::Deserialize;

use crate::sandbox::PinnedImage;

const MAX_WORKSPACES: usize = 128;

type Script = Text<4096>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct WorkbenchSection {
    image: Option<PinnedImage>,
    prepare: Option<Script>,
    /// Those that have an image and a `prepare` of their own.
    workspaces: Vec<OwnSetup>,
    pub timeout_ms: Bounded<100, 3_600_000, 600_000>,
    pub disk_bytes: Bounded<{ 1 << 20 }, { 1 << 40 }, { 10 << 30 }>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OwnSetup {
    path: PathBuf,
    image: PinnedImage,
    prepare: Option<Script>,
}

/// What applies in one workspace.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub image: &'a PinnedImage,
    pub prepare: Option<&'a str>,
}

impl Section for WorkbenchSection {
    const KEY: &str = "workbench";

    fn check(&self) -> Result<()> {
        if self.workspaces.len() > MAX_WORKSPACES
            || self.workspaces.iter().any(|own| own.path.is_relative())
        {
            let reason =
                format_args!("expected up to {MAX_WORKSPACES}, each with an absolute path");
            return Err(Error::invalid_field("workbench.workspaces", reason));
        }
        Ok(())
    }
}

impl WorkbenchSection {
    pub const HOW_TO_SET_UP: &str = "Run `odinn workbench setup --image NAME --pull`.";

    pub fn is_on(&self) -> bool {
        self.image.is_some() || !self.workspaces.is_empty()
    }

    /// `workspace` is a real path.
    pub fn setup_in(&self, workspace: &Path) -> Result<Setup<'_>> {
        let own = self.workspaces.iter().find(|own| own.path == workspace);
        let own = own.map(|own| Setup {
            image: &own.image,
            prepare: own.prepare.as_deref(),
        });
        let general = self.image.as_ref().map(|image| Setup {
            image,
            prepare: self.prepare.as_deref(),
        });
        own.or(general).ok_or_else(|| {
            Error::invalid("the workbench has no image for this workspace")
                .hint(Self::HOW_TO_SET_UP)
        })
    }

    /// In words, the commands that would run with network and did not under `before`.
    pub fn widenings(&self, before: &Self) -> Vec<String> {
        let new = self
            .scripts()
            .filter(|script| before.scripts().all(|old| old != *script));
        new.map(|script| format!("a container with network could run {script:?} on your files"))
            .collect()
    }

    fn scripts(&self) -> impl Iterator<Item = &str> {
        self.workspaces
            .iter()
            .map(|own| &own.prepare)
            .chain([&self.prepare])
            .filter_map(Option::as_deref)
    }
}
