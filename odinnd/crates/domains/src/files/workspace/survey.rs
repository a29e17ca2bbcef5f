//! Every path of a workspace, with enough of each to tell later whether it has changed. No file is
//! read.

use std::{collections::BTreeMap, path::Path};

use odinn_core::{clock::Time, error::Result};
use rustix::fs::Stat;
use serde::{Deserialize, Serialize};

use super::{
    Workspace, WorkspacePath, beneath,
    rules::IgnoreFileNames,
    walk::{Found, Step, Walk},
};

const MAX_DEPTH: usize = 64;
/// The coarsest clock that a file system has.
const TICK_MILLISECONDS: i64 = 2000;

/// Which paths count as ignored.
#[derive(Clone, Copy)]
pub struct Scope {
    pub heeds_ignore_files: bool,
    /// By the last part of a path.
    pub ignores_name: fn(&str) -> bool,
}

pub struct Survey {
    /// A folder comes before all that is in it.
    pub paths: BTreeMap<String, Surveyed>,
    /// Otherwise it has stopped at its limit.
    pub is_whole: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Surveyed {
    File(Stamp),
    Link(Stamp),
    Folder {
        mode: u32,
    },
    Ignored,
    /// Kept from tools by policy, or Git's own.
    Sensitive,
    /// A special file, or a folder that cannot be entered.
    Other,
}

/// A file's inode, size and time of change in nanoseconds. Whatever alters it alters one of them,
/// and no program can set that time.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stamp(u64, usize, i64);

impl Stamp {
    fn of(stat: &Stat) -> Self {
        let nanoseconds = stat
            .st_ctime
            .saturating_mul(1_000_000_000)
            .saturating_add(stat.st_ctime_nsec as i64);
        Self(stat.st_ino, beneath::size(stat), nanoseconds)
    }

    pub fn bytes(self) -> usize {
        self.1
    }

    /// A younger one could stay the same through another change.
    pub fn is_settled(self) -> bool {
        Time::now().0 - self.2 / 1_000_000 > TICK_MILLISECONDS
    }
}

impl Surveyed {
    pub fn stamp(self) -> Option<Stamp> {
        match self {
            Self::File(stamp) | Self::Link(stamp) => Some(stamp),
            _ => None,
        }
    }

    pub fn is_folder(self) -> bool {
        matches!(self, Self::Folder { .. })
    }
}

impl Workspace {
    pub fn survey(&self, scope: Scope, max_paths: usize) -> Result<Survey> {
        let none = IgnoreFileNames(Vec::new());
        let ignore_files = if scope.heeds_ignore_files {
            self.rules.ignore_files()
        } else {
            &none
        };
        let mut walk = Walk::new(
            self,
            &WorkspacePath::default(),
            ignore_files,
            Some(MAX_DEPTH),
        )?;
        let mut paths = Vec::new();
        while paths.len() <= max_paths
            && let Some(step) = walk.next().transpose()?
        {
            let surveyed = describe(&step, scope);
            if step.found == Found::Folder && !surveyed.is_folder() {
                walk.pass_over_folder();
            }
            paths.push((step.path, surveyed));
        }
        Ok(Survey {
            is_whole: paths.len() <= max_paths,
            paths: paths.into_iter().collect(),
        })
    }

    /// Whether a survey would pass over `path`, which need not exist.
    pub fn ignores(&self, scope: Scope, path: &str, is_folder: bool) -> bool {
        path.split('/').any(scope.ignores_name)
            || scope.heeds_ignore_files && self.is_ignored(path, is_folder, 0)
    }

    pub fn is_ignore_file(&self, path: &str) -> bool {
        self.rules
            .ignore_files()
            .0
            .iter()
            .any(|name| Path::new(path).ends_with(name))
    }

    pub fn stamp(&self, path: &str) -> Result<Stamp> {
        self.alter(path, |folder, name| {
            Ok(Stamp::of(&beneath::stat(folder, name)?))
        })
    }
}

fn describe(step: &Step, scope: Scope) -> Surveyed {
    let name = step.name().to_string_lossy();
    let stat = || beneath::stat(&step.parent, step.name());
    let surveyed = match step.found {
        Found::Sensitive => Ok(Surveyed::Sensitive),
        _ if name.eq_ignore_ascii_case(".git") => Ok(Surveyed::Sensitive),
        Found::LeftOut => Ok(Surveyed::Ignored),
        _ if (scope.ignores_name)(&name) => Ok(Surveyed::Ignored),
        Found::File => stat().map(|stat| Surveyed::File(Stamp::of(&stat))),
        Found::Link => stat().map(|stat| Surveyed::Link(Stamp::of(&stat))),
        Found::Folder => stat().map(|stat| Surveyed::Folder {
            mode: beneath::permissions(&stat),
        }),
        Found::Special | Found::FolderTooDeep | Found::FolderUnreadable => Ok(Surveyed::Other),
    };
    surveyed.unwrap_or(Surveyed::Other)
}
