//! A copy that stands in for a workspace, and the quick ways in which only a copy is altered. None
//! of them is durable, or can be undone.

use std::{
    ffi::OsStr,
    fs::File,
    io::{self, Read},
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::Path,
};

use odinn_core::error::{Error, Result};
use rustix::{
    fs::{self, AtFlags, Dir, Mode, OFlags, RawMode},
    io::Errno,
};

use super::{Workspace, beneath, unusable_root};

/// Each level that is being removed holds a descriptor.
const MAX_DEPTH: usize = 512;

impl Workspace {
    /// The folder `root`, under this workspace's name and rules.
    pub fn stand_in(&self, root: OwnedFd) -> Self {
        Self {
            path: self.path.clone(),
            root,
            is_stand_in: true,
            rules: self.rules.clone(),
            off_limits: self.off_limits.clone(),
            interrupt: self.interrupt.clone(),
        }
    }

    /// `folder` is one of Odinn's own.
    pub fn stand_in_at(&self, folder: &Path) -> Result<Self> {
        let root =
            beneath::open_root(folder).map_err(|errno| unusable_root(folder, errno.into()))?;
        Ok(self.stand_in(root))
    }

    pub fn is_stand_in(&self) -> bool {
        self.is_stand_in
    }

    /// Nothing may be there.
    pub fn create_file(&self, path: &str, mut content: impl Read, mode: u32) -> Result<()> {
        self.alter(path, |folder, name| {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file = File::from(fs::openat(folder, name, flags, Mode::RUSR | Mode::WUSR)?);
            io::copy(&mut content, &mut file)?;
            Ok(fs::fchmod(
                &file,
                Mode::from_raw_mode((mode & 0o777) as RawMode),
            )?)
        })
    }

    pub fn create_link(&self, path: &str, target: &[u8]) -> Result<()> {
        self.alter(path, |folder, name| {
            Ok(fs::symlinkat(target, folder, name)?)
        })
    }

    /// Its owner can work in it, whatever `mode` says.
    pub fn create_folder(&self, path: &str, mode: u32) -> Result<()> {
        let mode = Mode::from_raw_mode((mode & 0o777) as RawMode) | Mode::RWXU;
        self.alter(path, |folder, name| {
            fs::mkdirat(folder, name, mode)?;
            Ok(fs::fchmod(beneath::open_folder(folder, name)?, mode)?)
        })
    }

    /// Removes whatever is at `path`, with all that is in it.
    pub fn clear(&self, path: &str) -> Result<()> {
        self.alter(path, |folder, name| Ok(remove_all(folder, name, 0)?))
    }
}

/// The same for one of Odinn's own folders. Unlike the standard library, it is not stopped by a
/// read-only folder, which some build tools leave behind.
pub fn clear_folder(path: &Path) -> Result<()> {
    let parent = path.parent().unwrap_or(path);
    let name = path.file_name().unwrap_or_default();
    match beneath::open_root(parent).and_then(|parent| remove_all(&parent, name.as_ref(), 0)) {
        Ok(()) | Err(Errno::NOENT) => Ok(()),
        Err(errno) => Err(
            Error::invalid(format!("cannot remove {}: {errno}", path.display()))
                .hint("Remove it yourself."),
        ),
    }
}

fn remove_all(parent: &OwnedFd, name: &Path, depth: usize) -> Result<(), Errno> {
    match fs::unlinkat(parent, name, AtFlags::empty()) {
        Ok(()) | Err(Errno::NOENT) => return Ok(()),
        Err(Errno::ISDIR | Errno::PERM) if depth < MAX_DEPTH => {}
        Err(errno) => return Err(errno),
    }
    let folder = match beneath::open_folder(parent, name) {
        Err(Errno::ACCESS) => {
            fs::chmodat(parent, name, Mode::RWXU, AtFlags::empty())?;
            beneath::open_folder(parent, name)?
        }
        opened => opened?,
    };
    fs::fchmod(&folder, Mode::RWXU)?;
    for entry in Dir::read_from(&folder)?.collect::<Result<Vec<_>, _>>()? {
        let name = entry.file_name().to_bytes();
        if !matches!(name, b"." | b"..") {
            remove_all(&folder, OsStr::from_bytes(name).as_ref(), depth + 1)?;
        }
    }
    fs::unlinkat(parent, name, AtFlags::REMOVEDIR)
}
