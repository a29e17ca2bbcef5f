//! Moving a branch, and the index along with it.

use std::{collections::HashSet, fmt, io::BufWriter, time::Duration};

use gix::{
    ObjectId,
    index::entry::{Flags, Mode, Stat},
    lock::acquire::Fail,
    refs::transaction::{Change, LogChange, PreviousValue, RefEdit, RefLog},
};
use odinn_core::error::Result;
use serde::{Deserialize, Serialize};

use super::{Committer, unwritable};
use crate::files::git::{OrUnreadable, patch::Version};

/// An editor that watches the checkout holds the index for a moment now and then.
const PATIENCE: Fail = Fail::AfterDurationWithBackoff(Duration::from_secs(1));
const SHORT_ID_DIGITS: usize = 12;

/// A checkpoint keeps it, so its form is stored data.
#[derive(Clone, Serialize, Deserialize)]
pub struct TipMove {
    /// Such as `refs/heads/main`, or `HEAD` if that is detached.
    pub reference: String,
    /// `None` for a branch without commits.
    pub from: Option<String>,
    pub to: Option<String>,
    pub(super) restaged: Vec<Restaging>,
}

/// What happens to one path of the index.
#[derive(Clone, Serialize, Deserialize)]
pub struct Restaging {
    pub path: String,
    pub before: Option<Blob>,
    pub after: Option<Blob>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Blob {
    mode: u32,
    id: String,
}

impl Blob {
    pub fn of(version: &Version) -> Self {
        Self {
            mode: version.mode,
            id: version.id.to_string(),
        }
    }

    pub fn indexed(entry: &gix::index::Entry) -> Self {
        Self {
            mode: entry.mode.bits(),
            id: entry.id.to_string(),
        }
    }
}

impl TipMove {
    pub fn reversed(&self) -> Self {
        let reverse = |Restaging {
                           path,
                           before,
                           after,
                       }| Restaging {
            path,
            before: after,
            after: before,
        };
        Self {
            reference: self.reference.clone(),
            from: self.to.clone(),
            to: self.from.clone(),
            restaged: self.restaged.iter().cloned().map(reverse).collect(),
        }
    }

    pub fn path_count(&self) -> usize {
        self.restaged.len()
    }
}

impl fmt::Display for TipMove {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [from, to] = [&self.from, &self.to].map(|id| {
            id.as_deref()
                .and_then(|id| id.get(..SHORT_ID_DIGITS))
                .unwrap_or("no commit")
        });
        write!(
            f,
            "{} moves from {from} to {to}",
            self.reference.trim_start_matches("refs/heads/")
        )
    }
}

impl Committer<'_> {
    /// The reference that a commit would move.
    pub fn checked_out(&self) -> Result<String> {
        let branch = self.repository.git.head_name().or_unreadable()?;
        Ok(branch.map_or("HEAD".into(), |name| name.as_bstr().to_string()))
    }

    pub fn tip_of(&self, reference: &str) -> Result<Option<String>> {
        let found = self
            .repository
            .git
            .try_find_reference(reference)
            .or_unreadable()?;
        Ok(found.and_then(|reference| Some(reference.try_id()?.to_string())))
    }

    /// Fails unless the tip is where the move starts. What somebody has staged since stays.
    pub fn move_tip(&self, tip_move: &TipMove) -> Result<()> {
        let git = &self.repository.git;
        let lock = gix::lock::File::acquire_to_update_resource(
            git.index_path(),
            PATIENCE,
            None,
            Default::default(),
        );
        let mut lock = BufWriter::new(lock.map_err(unwritable)?);
        self.restaged_index(tip_move)?
            .write_to(&mut lock, Default::default())
            .map_err(unwritable)?;
        let mut lock = lock.into_inner().map_err(unwritable)?;
        lock.with_mut(|file| file.sync_all()).map_err(unwritable)?;

        let expected = match &tip_move.from {
            Some(from) => PreviousValue::MustExistAndMatch(object_id(from)?.into()),
            None => PreviousValue::MustNotExist,
        };
        let change = match &tip_move.to {
            Some(to) => Change::Update {
                log: LogChange {
                    message: format!("odinn: {tip_move}").into(),
                    ..LogChange::default()
                },
                expected,
                new: object_id(to)?.into(),
            },
            None => Change::Delete {
                expected,
                log: RefLog::AndReference,
            },
        };
        // Through `HEAD` where that leads to it, so that both logs have the move.
        let is_checked_out = tip_move.to.is_some() && self.checked_out()? == tip_move.reference;
        let name = if is_checked_out {
            "HEAD"
        } else {
            &tip_move.reference
        };
        let edit = RefEdit {
            change,
            name: name.try_into().map_err(unwritable)?,
            deref: true,
        };
        git.edit_references_as([edit], Some(self.identities()?.1))
            .map_err(unwritable)?;
        lock.commit()
            .map(drop)
            .map_err(|error| unwritable(error.error))
    }

    fn restaged_index(&self, tip_move: &TipMove) -> Result<gix::index::File> {
        let git = &self.repository.git;
        let mut index = if git.index_path().exists() {
            git.open_index().or_unreadable()?
        } else {
            gix::index::File::from_state(
                gix::index::State::new(git.object_hash()),
                git.index_path(),
            )
        };
        let is_as_expected = |restaging: &&Restaging| {
            index
                .entry_by_path(restaging.path.as_str().into())
                .map(Blob::indexed)
                == restaging.before
        };
        let due: Vec<_> = tip_move.restaged.iter().filter(is_as_expected).collect();
        let paths: HashSet<&[u8]> = due
            .iter()
            .map(|restaging| restaging.path.as_bytes())
            .collect();
        index.remove_entries(|_, path, _| paths.contains(&**path));
        for Restaging { path, after, .. } in due {
            if let Some(Blob { mode, id }) = after {
                // With no times, Git compares the file's content when it next looks.
                index.dangerously_push_entry(
                    Stat::default(),
                    object_id(id)?,
                    Flags::empty(),
                    Mode::from_bits_retain(*mode),
                    path.as_str().into(),
                );
            }
        }
        index.sort_entries();
        index.remove_tree();
        Ok(index)
    }
}

fn object_id(hex: &str) -> Result<ObjectId> {
    ObjectId::from_hex(hex.as_bytes()).or_unreadable()
}
