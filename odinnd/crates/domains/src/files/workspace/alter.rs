//! Altering one name at a time, beneath the held root. What to alter, and how to take it back, is
//! decided elsewhere.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::OwnedFd,
    path::Path,
};

use odinn_core::error::{Error, Result};
use rustix::{
    fs::{self, AtFlags, Dir, Gid, Mode, OFlags, RawMode, RenameFlags, Stat, Uid},
    io::Errno,
};

use super::{Opened, Workspace, beneath, read};

/// What stands at a path that could be altered.
pub enum Seen {
    Missing,
    File(SeenFile),
    Folder { handle: OwnedFd, mode: u32 },
}

pub struct SeenFile {
    file: File,
    stat: Stat,
}

impl SeenFile {
    pub fn mode(&self) -> u32 {
        beneath::permissions(&self.stat)
    }

    pub fn size(&self) -> usize {
        beneath::size(&self.stat)
    }

    pub fn content(&self, path: &str) -> Result<Vec<u8>> {
        Ok(read::read_steadily(path, &self.file, &self.stat, usize::MAX)?.bytes)
    }
}

/// What is in the folder at `path`, each by its whole path.
pub fn children(folder: &OwnedFd, path: &str) -> Result<Vec<String>> {
    let unreadable = |errno| beneath::unreadable(errno).about(path);
    let mut children = Vec::new();
    for entry in Dir::read_from(folder).map_err(unreadable)? {
        match entry.map_err(unreadable)?.file_name().to_str() {
            Ok("." | "..") => {}
            Ok(name) if path == "." => children.push(name.into()),
            Ok(name) => children.push(format!("{path}/{name}")),
            Err(_) => {
                return Err(Error::invalid("the folder holds a name that is not UTF-8")
                    .about(path)
                    .hint("Rename it."));
            }
        }
    }
    Ok(children)
}

/// `.` for a name in the root.
pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or(".", |(parent, _)| parent)
}

impl Workspace {
    /// Refuses what could not be put back as it was: a link, a hard-linked file, a special file.
    pub fn look(&self, path: &str) -> Result<Seen> {
        Ok(match self.open_unlinked(path)? {
            None => Seen::Missing,
            Some(Opened::File(file, stat)) => Seen::File(SeenFile { file, stat }),
            Some(Opened::Folder(handle, stat)) => Seen::Folder {
                handle,
                mode: beneath::permissions(&stat),
            },
            Some(_) => return Err(read::special_refused().about(path)),
        })
    }

    pub fn refuse_protected(&self, path: &str) -> Result<()> {
        self.refuse_sensitive(path)?;
        if super::with_folders(path).any(|path| self.rules.protects(&path.to_lowercase())) {
            return Err(Error::invalid("the path is protected").about(path).hint(
                "policy.security.workspace.protectedPatterns lists what tools may not change.",
            ));
        }
        Ok(())
    }

    /// Whether one of Odinn's own folders lies in the folder at `path`.
    pub fn holds_off_limits(&self, path: &str) -> bool {
        self.off_limits
            .iter()
            .any(|own| path == "." || Path::new(own).starts_with(path.to_lowercase()))
    }

    /// A durable file named `staged` beside `path`, with the same owner.
    pub fn stage(&self, path: &str, content: &[u8], mode: u32, staged: &str) -> Result<()> {
        self.alter(path, |folder, name| {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file = File::from(fs::openat(folder, staged, flags, Mode::RUSR | Mode::WUSR)?);
            file.write_all(content)?;
            if let Ok(old) = beneath::stat(folder, name) {
                // Only a privileged daemon, or a member of the group, can keep these.
                fs::fchown(
                    &file,
                    Some(Uid::from_raw(old.st_uid)),
                    Some(Gid::from_raw(old.st_gid)),
                )
                .ok();
            }
            fs::fchmod(&file, Mode::from_raw_mode(mode as RawMode))?;
            file.sync_all()
        })
    }

    /// Trades `path` and its neighbour `other` in one step.
    pub fn exchange(&self, path: &str, other: &str) -> Result<()> {
        self.alter(path, |folder, name| {
            Ok(rename(
                folder,
                Path::new(other),
                name,
                RenameFlags::EXCHANGE,
            )?)
        })
    }

    /// Gives `path` another name in its folder. False if that name is taken.
    pub fn rename_to_vacant(&self, path: &str, new_name: &str) -> Result<bool> {
        let mut was_vacant = true;
        let renaming = self.alter(path, |folder, name| {
            let renamed = rename(folder, name, Path::new(new_name), RenameFlags::NOREPLACE);
            was_vacant = renamed != Err(Errno::EXIST);
            if was_vacant { Ok(renamed?) } else { Ok(()) }
        });
        renaming.map(|()| was_vacant)
    }

    /// It is owner-only until [`Self::set_folder_mode`].
    pub fn make_folder(&self, path: &str) -> Result<()> {
        self.alter(path, |folder, name| {
            Ok(fs::mkdirat(folder, name, Mode::RWXU)?)
        })
    }

    pub fn set_folder_mode(&self, path: &str, mode: u32) -> Result<()> {
        self.alter(path, |folder, name| {
            let folder = beneath::open_folder(folder, name)?;
            fs::fchmod(&folder, Mode::from_raw_mode(mode as RawMode))?;
            File::from(folder).sync_all()
        })
    }

    pub fn remove_file(&self, path: &str) -> Result<()> {
        self.alter(path, |folder, name| {
            Ok(fs::unlinkat(folder, name, AtFlags::empty())?)
        })
    }

    pub fn remove_empty_folder(&self, path: &str) -> Result<()> {
        self.alter(path, |folder, name| {
            Ok(fs::unlinkat(folder, name, AtFlags::REMOVEDIR)?)
        })
    }

    /// Makes the names in a folder durable, if it is still there.
    pub fn sync_folder(&self, path: &str) -> Result<()> {
        let Ok(folder) = beneath::open_folder(&self.root, Path::new(path)) else {
            return Ok(());
        };
        File::from(folder)
            .sync_all()
            .map_err(|error| unalterable(path, &error))
    }

    pub(super) fn alter<T>(
        &self,
        path: &str,
        step: impl FnOnce(&OwnedFd, &Path) -> io::Result<T>,
    ) -> Result<T> {
        let name = Path::new(path.rsplit('/').next().unwrap_or(path));
        let folder =
            beneath::open_folder(&self.root, Path::new(parent(path))).map_err(io::Error::from);
        folder
            .and_then(|folder| step(&folder, name))
            .map_err(|error| unalterable(path, &error))
    }
}

/// On a file system without these flags, such as NFS, `from` simply replaces `to`.
fn rename(folder: &OwnedFd, from: &Path, to: &Path, flags: RenameFlags) -> Result<(), Errno> {
    match fs::renameat_with(folder, from, folder, to, flags) {
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => fs::renameat(folder, from, folder, to),
        renamed => renamed,
    }
}

fn unalterable(path: &str, error: &io::Error) -> Error {
    Error::invalid(format!("cannot be changed: {error}"))
        .about(path)
        .hint("Check its folder's permissions, and the space on its disk.")
}
