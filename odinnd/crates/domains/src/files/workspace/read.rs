//! Reading one file.

use std::fs::File;

use odinn_core::{
    clock::Time,
    digest,
    error::{Error, Result},
    json::Bounded,
};
use rustix::fs::Stat;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Opened, Workspace, WorkspacePath, beneath};

pub type MaxBytes<const DEFAULT: usize> = Bounded<1, { 8 << 20 }, DEFAULT>;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReadInput {
    path: WorkspacePath,
    /// The most bytes to return.
    #[serde(default)]
    max_bytes: MaxBytes<65_536>,
    /// The first line to return, within the file's first 8 MiB.
    #[serde(default)]
    start_line: Bounded<1, { 8 << 20 }, 1>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct StatInput {
    /// A file or a folder.
    path: WorkspacePath,
    /// The most bytes to digest.
    max_bytes: MaxBytes<{ 4 << 20 }>,
}

/// Where a result was found.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Location {
    pub path: String,
    /// The same as `path`, since no link is followed.
    resolved_path: String,
}

impl Location {
    pub fn of(path: impl ToString) -> Self {
        Self {
            path: path.to_string(),
            resolved_path: path.to_string(),
        }
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FileContent {
    #[serde(flatten)]
    location: Location,
    /// `text` or `binary`.
    #[serde(rename = "type")]
    kind: &'static str,
    binary: bool,
    /// The file's size.
    bytes: usize,
    bytes_read: usize,
    truncated: bool,
    digest: String,
    digest_complete: bool,
    /// Null for a binary file.
    content: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FileText {
    path: WorkspacePath,
    content: String,
    bytes_read: usize,
    truncated: bool,
    digest: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FileStat {
    #[serde(flatten)]
    location: Location,
    /// `file` or `directory`.
    #[serde(rename = "type")]
    kind: &'static str,
    bytes: usize,
    modified_at: Time,
    /// The permission bits.
    mode: u32,
    binary: Option<bool>,
    digest: Option<String>,
    digest_complete: bool,
}

/// The start of a file.
pub struct Excerpt {
    pub bytes: Vec<u8>,
    /// Of the whole file.
    pub size: usize,
}

impl Excerpt {
    pub fn is_cut(&self) -> bool {
        self.size > self.bytes.len()
    }

    /// What it takes to see whether the file goes on: one byte more than was kept.
    fn bytes_probed(&self) -> usize {
        self.bytes.len() + usize::from(self.is_cut())
    }

    pub fn digest(&self) -> String {
        digest::labelled(&self.bytes)
    }

    /// `None` if it is binary. A character that the cut split is dropped.
    pub fn text(&self) -> Option<&str> {
        if memchr::memchr(0, &self.bytes).is_some() {
            None
        } else {
            self.utf8()
        }
    }

    fn utf8(&self) -> Option<&str> {
        match str::from_utf8(&self.bytes) {
            Err(error) if self.is_cut() && error.error_len().is_none() => {
                str::from_utf8(&self.bytes[..error.valid_up_to()]).ok()
            }
            whole => whole.ok(),
        }
    }
}

impl Workspace {
    pub fn read(
        &self,
        ReadInput {
            path,
            max_bytes,
            start_line,
        }: ReadInput,
    ) -> Result<FileContent> {
        let (excerpt, skipped) = self.excerpt_from(&path, start_line.get(), max_bytes.get())?;
        let content = excerpt.text().map(str::to_owned);
        Ok(FileContent {
            location: Location::of(path),
            kind: if content.is_some() { "text" } else { "binary" },
            binary: content.is_none(),
            bytes: skipped + excerpt.size,
            bytes_read: excerpt.bytes_probed(),
            truncated: excerpt.is_cut(),
            digest: excerpt.digest(),
            digest_complete: skipped == 0 && !excerpt.is_cut(),
            content,
        })
    }

    pub fn read_text(
        &self,
        ReadInput {
            path,
            max_bytes,
            start_line,
        }: ReadInput,
    ) -> Result<FileText> {
        let (excerpt, _) = self.excerpt_from(&path, start_line.get(), max_bytes.get())?;
        let content = excerpt.utf8().ok_or_else(|| {
            Error::invalid("the file is not UTF-8 text")
                .about(&path)
                .hint("`workspace.read` describes a binary file.")
        })?;
        let bytes_read = excerpt.bytes_probed();
        let truncated = excerpt.is_cut();
        Ok(FileText {
            path,
            content: content.into(),
            bytes_read,
            truncated,
            digest: excerpt.digest(),
        })
    }

    /// A file's first bytes, whatever they are. A folder has none, and `None` is for a path with
    /// nothing there.
    pub fn start_of(&self, path: &WorkspacePath, max_bytes: usize) -> Result<Option<Vec<u8>>> {
        self.refuse_sensitive(path.as_str())?;
        let read = |opened| match opened {
            Opened::File(file, stat) => {
                Ok(read_steadily(path.as_str(), &file, &stat, max_bytes)?.bytes)
            }
            _ => Ok(Vec::new()),
        };
        self.open_unlinked(path.as_str())?.map(read).transpose()
    }

    pub fn stat(&self, StatInput { path, max_bytes }: StatInput) -> Result<FileStat> {
        let (stat, excerpt) = match self.open_target(&path)? {
            Opened::File(file, stat) => (
                stat,
                Some(read_steadily(path.as_str(), &file, &stat, max_bytes.get())?),
            ),
            Opened::Folder(_, stat) => (stat, None),
            _ => return Err(Error::invalid("the path is neither a file nor a folder").about(path)),
        };
        Ok(FileStat {
            location: Location::of(path),
            kind: if excerpt.is_some() {
                "file"
            } else {
                "directory"
            },
            bytes: beneath::size(&stat),
            modified_at: beneath::modified_at(&stat),
            mode: beneath::permissions(&stat) & 0o777,
            binary: excerpt.as_ref().map(|excerpt| excerpt.text().is_none()),
            digest: excerpt.as_ref().map(Excerpt::digest),
            digest_complete: excerpt.is_some_and(|excerpt| !excerpt.is_cut()),
        })
    }

    /// As if the file began with `line`. Also gives how many bytes come before that.
    fn excerpt_from(
        &self,
        path: &WorkspacePath,
        line: usize,
        max_bytes: usize,
    ) -> Result<(Excerpt, usize)> {
        let Some(breaks) = line.checked_sub(2) else {
            return Ok((self.excerpt(path, max_bytes)?, 0));
        };
        let Excerpt { bytes, size } = self.excerpt(path, (8 << 20) + max_bytes)?;
        let absent =
            || Error::invalid_field("startLine", "the file has no such line in its first 8 MiB");
        let skipped = memchr::memchr_iter(b'\n', &bytes)
            .nth(breaks)
            .ok_or_else(absent)?
            + 1;
        Ok((
            Excerpt {
                bytes: bytes[skipped..bytes.len().min(skipped + max_bytes)].into(),
                size: size - skipped,
            },
            skipped,
        ))
    }

    pub(super) fn excerpt(&self, path: &WorkspacePath, max_bytes: usize) -> Result<Excerpt> {
        match self.open_target(path)? {
            Opened::File(file, stat) => read_steadily(path.as_str(), &file, &stat, max_bytes),
            Opened::Folder(..) => Err(Error::invalid("the path is a folder")
                .about(path)
                .hint("`workspace.list` lists a folder.")),
            _ => Err(special_refused().about(path)),
        }
    }
}

pub fn special_refused() -> Error {
    Error::invalid("the path is a pipe, a socket or a device")
}

/// Refuses a file that was written to, replaced or linked to while it was read: each moves its
/// ctime.
pub fn read_steadily(path: &str, file: &File, before: &Stat, max_bytes: usize) -> Result<Excerpt> {
    let mut excerpt = Excerpt {
        bytes: Vec::new(),
        size: beneath::size(before),
    };
    let wanted = excerpt.size.min(max_bytes);
    beneath::fill(file, &mut excerpt.bytes, wanted).map_err(|error| error.about(path))?;
    let after = rustix::fs::fstat(file).map_err(beneath::unreadable)?;
    let version = |stat: &Stat| {
        (
            stat.st_size,
            stat.st_nlink,
            stat.st_ctime,
            stat.st_ctime_nsec,
        )
    };
    if excerpt.bytes.len() != wanted || version(before) != version(&after) {
        return Err(Error::invalid("the file changed while it was read")
            .about(path)
            .hint("Read it again."));
    }
    Ok(excerpt)
}
