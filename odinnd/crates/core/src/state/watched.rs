//! A file that people edit while the daemon runs.
//!
//! Each use costs one `stat`. So an edit applies to the very next request, with no watcher thread
//! to race against, and an idle daemon does nothing.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use crate::clock::Time;

pub const MAX_WATCHED_BYTES: usize = 1 << 20;

/// File times move in ticks, so a second edit in the same tick may leave them as they were.
const SETTLING_MILLISECONDS: i64 = 50;

pub struct Watched<T> {
    path: PathBuf,
    seen: Mutex<Seen<T>>,
}

struct Seen<T> {
    /// `None` until the file has been read while at rest.
    stamp: Option<Stamp>,
    content: Option<Vec<u8>>,
    value: T,
}

#[derive(PartialEq, Eq)]
enum Stamp {
    Absent,
    Present {
        inode: u64,
        size: u64,
        changed: Time,
    },
}

impl<T: Clone> Watched<T> {
    pub fn new(path: PathBuf, initial: T) -> Self {
        Self {
            path,
            seen: Mutex::new(Seen {
                stamp: None,
                content: None,
                value: initial,
            }),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The value, which `reload` makes anew from the content and the old value if the file changed.
    pub fn get(&self, reload: impl FnOnce(io::Result<&[u8]>, &T) -> T) -> T {
        let stamp = fs::metadata(&self.path).map_or(Stamp::Absent, |file| Stamp::Present {
            inode: file.ino(),
            size: file.size(),
            changed: Time(file.ctime() * 1000 + file.ctime_nsec() / 1_000_000),
        });
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        if seen.stamp.as_ref() != Some(&stamp) {
            let settling = matches!(stamp, Stamp::Present { changed, .. } if Time::now().0 - changed.0 < SETTLING_MILLISECONDS);
            seen.stamp = (!settling).then_some(stamp);
            match self.read() {
                Ok(content) if seen.content.as_ref() == Some(&content) => {}
                Ok(content) => {
                    (seen.value, seen.content) = (reload(Ok(&content), &seen.value), Some(content))
                }
                Err(error) => (seen.value, seen.content) = (reload(Err(error), &seen.value), None),
            }
        }
        seen.value.clone()
    }

    fn read(&self) -> io::Result<Vec<u8>> {
        let mut content = Vec::new();
        File::open(&self.path)?
            .take(MAX_WATCHED_BYTES as u64 + 1)
            .read_to_end(&mut content)?;
        if content.len() > MAX_WATCHED_BYTES {
            return Err(io::Error::other("it is larger than 1 MiB"));
        }
        Ok(content)
    }
}
