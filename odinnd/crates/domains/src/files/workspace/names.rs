//! A folder's names in order. Those of a wide folder are kept from one page to the next, since
//! reading and sorting them for each page would take time that grows with the square of their
//! number.

use std::{
    os::fd::OwnedFd,
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use rustix::{
    fs::{Dir, FileType, Stat},
    io::Errno,
};

use super::beneath;

const WIDE: usize = 2000;
const MAX_KEPT_FOLDERS: usize = 2;

pub type Names = Arc<[(String, FileType)]>;

/// Oldest first.
static KEPT: Mutex<Vec<(Stat, Names)>> = Mutex::new(Vec::new());

fn kept() -> MutexGuard<'static, Vec<(Stat, Names)>> {
    KEPT.lock().unwrap_or_else(PoisonError::into_inner)
}

fn is_same_folder(one: &Stat, other: &Stat) -> bool {
    (one.st_dev, one.st_ino) == (other.st_dev, other.st_ino)
}

/// As they are now.
pub fn read(folder: &OwnedFd) -> Result<Names, Errno> {
    let stat = rustix::fs::fstat(folder)?;
    let mut names = Vec::new();
    for entry in Dir::read_from(folder)? {
        let entry = entry?;
        // A name that is not UTF-8 could be neither shown in JSON nor asked for.
        let Some(name) = entry
            .file_name()
            .to_str()
            .ok()
            .filter(|name| !matches!(*name, "." | ".."))
        else {
            continue;
        };
        let kind = match entry.file_type() {
            FileType::Unknown => beneath::stat(folder, Path::new(name))
                .map_or(FileType::Unknown, |stat| beneath::kind(&stat)),
            kind => kind,
        };
        names.push((name.to_owned(), kind));
    }
    names.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
    let names = Names::from(names);
    if names.len() >= WIDE {
        let mut kept = kept();
        kept.retain(|(other, _)| !is_same_folder(other, &stat));
        if kept.len() == MAX_KEPT_FOLDERS {
            kept.remove(0);
        }
        kept.push((stat, names.clone()));
    }
    Ok(names)
}

/// As an earlier page read them, unless the folder has changed since.
pub fn recall(folder: &OwnedFd) -> Result<Names, Errno> {
    let now = rustix::fs::fstat(folder)?;
    let is_unchanged = |then: &Stat| {
        is_same_folder(then, &now)
            && (then.st_ctime, then.st_ctime_nsec) == (now.st_ctime, now.st_ctime_nsec)
    };
    let known = kept()
        .iter()
        .find(|(then, _)| is_unchanged(then))
        .map(|(_, names)| names.clone());
    known.map_or_else(|| read(folder), Ok)
}

/// For a folder that has been walked to its end.
pub fn forget(names: &Names) {
    if names.len() >= WIDE {
        kept().retain(|(_, other)| !Arc::ptr_eq(other, names));
    }
}
