//! Replacing or removing one file while other programs, which take no lock, may be saving it.
//!
//! The new file is durable before the old one is compared, so next to no time lies between the
//! comparison and the swap. The swap deletes nothing: what it displaces is compared again, and goes
//! back if it has changed.

use odinn_core::error::{Error, Result};

use super::{plan, state::State};
use crate::files::workspace::{self, Seen, Workspace};

pub struct Swap<'a> {
    workspace: &'a Workspace,
    path: &'a str,
    before: &'a State,
    checkpoint_id: &'a str,
}

/// The name, in the folder of a change, of the file that is on its way in or out.
pub fn staged_name(checkpoint_id: &str) -> String {
    format!(".odinn-{checkpoint_id}.tmp")
}

impl<'a> Swap<'a> {
    pub fn new(
        workspace: &'a Workspace,
        path: &'a str,
        before: &'a State,
        checkpoint_id: &'a str,
    ) -> Self {
        Self {
            workspace,
            path,
            before,
            checkpoint_id,
        }
    }

    pub fn put(&self, content: &[u8], mode: u32) -> Result<()> {
        self.workspace
            .stage(self.path, content, mode, &staged_name(self.checkpoint_id))?;
        self.confirm()?;
        self.swap_in(&State::file(content, mode))
    }

    pub fn remove(&self) -> Result<()> {
        self.confirm()?;
        self.swap_out()
    }

    fn confirm(&self) -> Result<()> {
        plan::mismatch(self.workspace, self.path, self.before)?
            .map_or(Ok(()), |_| Err(self.lost_race()))
    }

    fn swap_in(&self, after: &State) -> Result<()> {
        let Self {
            workspace, path, ..
        } = self;
        if !self.before.exists() {
            let was_vacant = workspace.rename_to_vacant(&self.staged(), self.name())?;
            return if was_vacant {
                Ok(())
            } else {
                Err(self.lost_race())
            };
        }
        workspace.exchange(path, &staged_name(self.checkpoint_id))?;
        if self.is_undisturbed() {
            return self.discard_staged();
        }
        workspace.exchange(path, &staged_name(self.checkpoint_id))?;
        // Somebody may have written to ours too, in the moment that it stood there.
        if self.staged_is(after) {
            self.discard_staged().and(Err(self.lost_race()))
        } else {
            self.keep_staged()
        }
    }

    fn swap_out(&self) -> Result<()> {
        if !self
            .workspace
            .rename_to_vacant(self.path, &staged_name(self.checkpoint_id))?
        {
            return Err(self.lost_race());
        }
        if self.is_undisturbed() {
            return self.discard_staged();
        }
        let is_back = self
            .workspace
            .rename_to_vacant(&self.staged(), self.name())?;
        if is_back {
            Err(self.lost_race())
        } else {
            self.keep_staged()
        }
    }

    /// It looks twice, as a program that opened the file before the swap may write just after it.
    fn is_undisturbed(&self) -> bool {
        if !self.has_staged() {
            return true;
        }
        self.staged_is(self.before) && {
            self.workspace
                .sync_folder(workspace::parent(self.path))
                .ok();
            self.staged_is(self.before)
        }
    }

    /// A file system that cannot exchange two names leaves none.
    fn has_staged(&self) -> bool {
        !matches!(self.workspace.look(&self.staged()), Ok(Seen::Missing))
    }

    fn staged_is(&self, state: &State) -> bool {
        matches!(
            plan::mismatch(self.workspace, &self.staged(), state),
            Ok(None)
        )
    }

    fn discard_staged(&self) -> Result<()> {
        if self.has_staged() {
            self.workspace.remove_file(&self.staged())
        } else {
            Ok(())
        }
    }

    fn keep_staged(&self) -> Result<()> {
        let kept = format!("odinn-kept-{}", self.checkpoint_id);
        self.workspace.rename_to_vacant(&self.staged(), &kept)?;
        Err(Error::invalid(format!(
            "another program saved a file twice meanwhile, and one save is beside it as {kept}"
        ))
        .about(self.path)
        .hint("Merge the two, then try again."))
    }

    fn lost_race(&self) -> Error {
        plan::changed_meanwhile(self.path)
    }

    fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or(self.path)
    }

    fn staged(&self) -> String {
        let folder = &self.path[..self.path.len() - self.name().len()];
        format!("{folder}{}", staged_name(self.checkpoint_id))
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::PermissionsExt, sync::Arc};

    use super::*;
    use crate::files::workspace::Rules;

    #[test]
    fn a_save_that_slips_in_after_the_comparison_wins() {
        let folder = tempfile::tempdir().unwrap();
        let rules = Arc::new(Rules::compile(&Default::default()).unwrap());
        let workspace = Workspace::open(folder.path(), rules, &[], Default::default()).unwrap();
        let file = folder.path().join("a");
        fs::write(&file, "the owner's").unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();

        let compared = State::file(b"as it was", 0o644);
        for before in [&State::Missing, &compared] {
            workspace
                .stage("a", b"ours", 0o644, &staged_name("c"))
                .unwrap();
            let swap = Swap::new(&workspace, "a", before, "c");
            assert!(swap.swap_in(&State::file(b"ours", 0o644)).is_err());
            assert_eq!(fs::read_to_string(&file).unwrap(), "the owner's");
            swap.discard_staged().unwrap();
        }
        assert!(
            Swap::new(&workspace, "a", &compared, "c")
                .swap_out()
                .is_err()
        );
        assert_eq!(fs::read_to_string(&file).unwrap(), "the owner's");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
