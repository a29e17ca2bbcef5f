//! A read-only copy of all that a listing would show, for another user to read.

use std::{
    fs::{self, File, Permissions},
    io::{self, Read},
    os::unix::fs::PermissionsExt,
    path::Path,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use odinn_core::error::{Context, Error, Result};
use rayon::iter::{ParallelBridge, ParallelIterator};

use super::{
    Workspace, WorkspacePath, beneath,
    walk::{self, Found, Step, Walk},
};

const MAX_FILES: usize = 100_000;
const MAX_BYTES: usize = 1 << 30;

impl Workspace {
    /// `copy` must not exist. On failure, part of it may.
    pub fn seal_into(&self, copy: &Path) -> Result<()> {
        make_folder(copy)?;
        let walk = Walk::new(
            self,
            &WorkspacePath::default(),
            self.rules.ignore_files(),
            Some(usize::MAX),
        )?;
        let mut files = 0;
        let bytes = AtomicUsize::new(0);
        // Folders are made in the walk's order, so that each is there before its files are handed
        // out.
        let steps = walk.map(|step| {
            let step = step?;
            files += usize::from(step.found == Found::File);
            match step.found {
                _ if files > MAX_FILES => Err(too_large("100,000 files")),
                Found::Folder => make_folder(&copy.join(&step.path)).map(|()| step),
                _ => Ok(step),
            }
        });
        steps.par_bridge().try_for_each(|step| match step? {
            file if file.found == Found::File => copy_file(&file, copy, &bytes),
            _ => Ok(()),
        })
    }
}

fn make_folder(path: &Path) -> Result<()> {
    let made = fs::create_dir(path)
        .and_then(|()| fs::set_permissions(path, Permissions::from_mode(0o755)));
    made.context("copy the workspace")
}

fn copy_file(step: &Step, copy: &Path, bytes: &AtomicUsize) -> Result<()> {
    let (file, stat) = match beneath::open_file(&step.parent, step.name()) {
        Ok(Some((file, stat))) if stat.st_nlink == 1 => (file, stat),
        Err(errno) if !walk::is_gone(errno) && !walk::is_forbidden(errno) => {
            return Err(beneath::unreadable(errno).about(&step.path));
        }
        _ => return Ok(()),
    };
    let size = beneath::size(&stat);
    if bytes.fetch_add(size, Relaxed).saturating_add(size) > MAX_BYTES {
        return Err(too_large("1 GiB"));
    }
    let mode = if beneath::permissions(&stat) & 0o100 == 0 {
        0o444
    } else {
        0o555
    };
    let copied = File::create_new(copy.join(&step.path)).and_then(|mut sealed| {
        io::copy(&mut file.take(size as u64), &mut sealed)?;
        sealed.set_permissions(Permissions::from_mode(mode))
    });
    copied.context("copy the workspace")
}

fn too_large(limit: &str) -> Error {
    Error::invalid(format!("the workspace holds more than {limit}"))
        .hint("List what the command does not need in .odinnignore.")
}
