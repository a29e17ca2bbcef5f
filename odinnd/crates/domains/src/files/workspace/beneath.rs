//! The system calls that open a name under a held directory and never follow a link.

use std::{fs::File, io::Read, os::fd::OwnedFd, path::Path};

use odinn_core::{
    clock::Time,
    error::{Error, Result},
};
use rustix::{
    fs::{self, AtFlags, FileType, Mode, OFlags, Stat},
    io::Errno,
};

const READ: OFlags = OFlags::RDONLY
    .union(OFlags::CLOEXEC)
    .union(OFlags::NOFOLLOW);
const FOLDER: OFlags = READ.union(OFlags::DIRECTORY);

/// Should a file turn into a pipe or a terminal just before it is opened, opening it does nothing.
const FILE: OFlags = READ.union(OFlags::NONBLOCK).union(OFlags::NOCTTY);

pub enum Opened {
    File(File, Stat),
    Folder(OwnedFd, Stat),
    /// Where it points.
    Link(Vec<u8>),
    /// A pipe, socket or device, which is left unopened.
    Special,
}

pub fn open_root(path: &Path) -> Result<OwnedFd, Errno> {
    fs::open(path, FOLDER, Mode::empty())
}

pub fn open(root: &OwnedFd, path: &Path) -> Result<Option<Opened>> {
    let name = Path::new(path.file_name().unwrap_or(".".as_ref()));
    let parent = path
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty());
    let attempt = || {
        let parent = parent.map(|parent| open_folder(root, parent)).transpose()?;
        let parent = parent.as_ref().unwrap_or(root);
        Ok(match kind(&stat(parent, name)?) {
            FileType::RegularFile => {
                open_file(parent, name)?.map_or(Opened::Special, |(f, s)| Opened::File(f, s))
            }
            FileType::Directory => {
                let folder = open_folder(parent, name)?;
                let stat = fs::fstat(&folder)?;
                Opened::Folder(folder, stat)
            }
            FileType::Symlink => {
                Opened::Link(fs::readlinkat(parent, name, Vec::new())?.into_bytes())
            }
            _ => Opened::Special,
        })
    };
    match attempt() {
        Ok(opened) => Ok(Some(opened)),
        Err(Errno::NOENT | Errno::NOTDIR) => Ok(None),
        Err(Errno::LOOP) => Err(link_refused()),
        Err(errno) => Err(unreadable(errno)),
    }
}

pub fn link_refused() -> Error {
    Error::invalid("the path is, or leads through, a symbolic link")
        .hint("Name the file by its own path, or move the link away.")
}

pub fn unreadable(error: impl Into<std::io::Error>) -> Error {
    Error::invalid(format!("cannot be read: {}", error.into())).hint("Check its permissions.")
}

/// `None` if what was opened is no regular file.
pub fn open_file(folder: &OwnedFd, name: &Path) -> Result<Option<(File, Stat)>, Errno> {
    let file = fs::openat(folder, name, FILE, Mode::empty())?;
    let stat = fs::fstat(&file)?;
    Ok((kind(&stat) == FileType::RegularFile).then(|| (file.into(), stat)))
}

/// `path` has no `..` in it.
pub fn open_folder(root: &OwnedFd, path: &Path) -> Result<OwnedFd, Errno> {
    #[cfg(target_os = "linux")]
    match fs::openat2(
        root,
        path,
        OFlags::DIRECTORY | OFlags::CLOEXEC,
        Mode::empty(),
        fs::ResolveFlags::BENEATH | fs::ResolveFlags::NO_SYMLINKS,
    ) {
        // A kernel before 5.6, or a container that filters the call.
        Err(Errno::NOSYS | Errno::PERM) => {}
        opened => return opened,
    }
    open_folder_stepwise(root, path)
}

fn open_folder_stepwise(root: &OwnedFd, path: &Path) -> Result<OwnedFd, Errno> {
    path.iter().try_fold(
        fs::openat(root, ".", FOLDER, Mode::empty())?,
        |folder, name| {
            fs::openat(&folder, name, FOLDER, Mode::empty()).map_err(|errno| {
                match stat(&folder, name.as_ref()) {
                    Ok(stat) if kind(&stat) == FileType::Symlink => Errno::LOOP,
                    _ => errno,
                }
            })
        },
    )
}

pub fn stat(folder: &OwnedFd, name: &Path) -> Result<Stat, Errno> {
    fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)
}

pub fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

pub fn size(stat: &Stat) -> usize {
    usize::try_from(stat.st_size).unwrap_or(0)
}

/// With the setuid, setgid and sticky bits.
pub fn permissions(stat: &Stat) -> u32 {
    (u64::from(stat.st_mode) & 0o7777) as u32
}

pub fn modified_at(stat: &Stat) -> Time {
    Time(
        stat.st_mtime
            .saturating_mul(1000)
            .saturating_add(stat.st_mtime_nsec as i64 / 1_000_000),
    )
}

/// Reads until `buffer` holds `length` bytes or the file ends.
pub fn fill(file: &File, buffer: &mut Vec<u8>, length: usize) -> Result<()> {
    let missing = length.saturating_sub(buffer.len());
    buffer.reserve(missing);
    file.take(missing as u64)
        .read_to_end(buffer)
        .map(drop)
        .map_err(unreadable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_of_opening_refuse_a_link_anywhere_on_the_path() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(folder.path().join("real/inner")).unwrap();
        std::os::unix::fs::symlink("real", folder.path().join("link")).unwrap();
        let root = open_root(folder.path()).unwrap();
        for open in [open_folder, open_folder_stepwise] {
            assert!(open(&root, Path::new("real/inner")).is_ok());
            assert_eq!(open(&root, Path::new("link")).err(), Some(Errno::LOOP));
            assert_eq!(
                open(&root, Path::new("link/inner")).err(),
                Some(Errno::LOOP)
            );
            assert_eq!(
                open(&root, Path::new("real/absent")).err(),
                Some(Errno::NOENT)
            );
        }
    }
}
