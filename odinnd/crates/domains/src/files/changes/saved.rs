//! The bytes that changes replaced and snapshots hold: one owner-only file each, named by its
//! digest.

use std::{collections::HashSet, fs, path::PathBuf};

use odinn_core::{
    digest,
    error::{Context, Result},
    state,
};
use odinn_proto::replies::ConflictCode;

#[derive(Clone)]
pub struct Saved(pub PathBuf);

impl Saved {
    /// Returns once the bytes are durable. A damaged copy is replaced.
    pub fn keep(&self, digest: &str, content: impl FnOnce() -> Result<Vec<u8>>) -> Result<()> {
        if self.load(digest).is_ok() {
            return Ok(());
        }
        fs::create_dir_all(&self.0).context(format_args!("make {}", self.0.display()))?;
        state::write(&self.0.join(digest), &content()?)
    }

    pub fn load(&self, digest: &str) -> Result<Vec<u8>, ConflictCode> {
        let content = fs::read(self.0.join(digest)).map_err(|_| ConflictCode::ArtifactMissing)?;
        if digest::bare(&content) == digest {
            Ok(content)
        } else {
            Err(ConflictCode::ArtifactCorrupt)
        }
    }

    /// What stays behind is found by the next [`Self::sweep`].
    pub fn discard(&self, digests: &[String]) {
        for digest in digests {
            fs::remove_file(self.0.join(digest)).ok();
        }
    }

    /// Removes all that is not `needed`, such as what was saved for a change that never began.
    pub fn sweep(&self, needed: &HashSet<String>) {
        let names = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let names = names.filter_map(|entry| entry.file_name().into_string().ok());
        self.discard(
            &names
                .filter(|name| !needed.contains(name))
                .collect::<Vec<_>>(),
        );
    }
}
