//! The bytes that files had when they were copied. By the time that an edit is merged, neither the
//! workspace nor the copy may have them. They lie end to end in one file, which costs far less than
//! a second copy.

use std::{
    fs::File,
    os::unix::fs::FileExt,
    path::Path,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use odinn_core::{
    digest,
    error::{Context, Result},
};

use crate::files::changes::state::State;

pub struct Originals {
    file: File,
    end: AtomicU64,
}

impl Originals {
    pub fn open(path: &Path) -> Result<Self> {
        let opening = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(path);
        let opened = opening.and_then(|file| {
            Ok(Self {
                end: file.metadata()?.len().into(),
                file,
            })
        });
        opened.context(format_args!("open {}", path.display()))
    }

    /// Gives the offset of `content`.
    pub(super) fn add(&self, content: &[u8]) -> Result<u64> {
        let offset = self.end.fetch_add(content.len() as u64, Relaxed);
        self.file
            .write_all_at(content, offset)
            .context("copy the workspace")?;
        Ok(offset)
    }

    /// `None` if they are damaged.
    pub(super) fn get(&self, offset: u64, state: &State) -> Option<Vec<u8>> {
        let mut content = vec![0; state.bytes()?];
        self.file.read_exact_at(&mut content, offset).ok()?;
        (digest::bare(&content) == state.digest()?).then_some(content)
    }
}
