//! Reading one file.

use std::{
    fs::File,
    io::{Seek, SeekFrom},
};

use odinn_core::{
    clock::Time,
    digest,
    error::{Error, Result},
    json::Bounded,
};
use odinn_documents::{Format, Opener};
use odinn_proto::replies::Picture;
use rustix::fs::Stat;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Opened, Workspace, WorkspacePath, beneath,
    lines::{self, FileEnd},
};

const MAX_END_BYTES: usize = 4096;

pub type MaxBytes<const DEFAULT: usize> = Bounded<1, { 8 << 20 }, DEFAULT>;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReadInput {
    path: WorkspacePath,
    /// The most bytes to return.
    #[serde(default)]
    max_bytes: MaxBytes<65_536>,
    /// The first line to return, within the file's first GiB.
    #[serde(default)]
    start_line: Bounded<1, { lines::MAX_BYTES }, 1>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReadTextInput {
    #[serde(flatten)]
    part: ReadInput,
    /// Also take text that is not UTF-8, and a picture, PDF, DOCX or XLSX, which is returned whole.
    #[serde(default)]
    any_format: bool,
    /// If the file goes on past `maxBytes`, also return its last lines.
    #[serde(default)]
    with_end: bool,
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
    /// The number of the first line of `content`. A document or a picture has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    start_line: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end: Option<FileEnd>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub picture: Option<Picture>,
    /// A document or a picture that is yet to go through [`Self::opened_by`].
    #[serde(skip)]
    unopened: Option<Vec<u8>>,
}

impl FileText {
    pub async fn opened_by(mut self, opener: &Opener) -> Result<Self> {
        if let Some(bytes) = self.unopened.take() {
            match opener
                .open(&bytes)
                .await
                .map_err(|error| error.about(&self.path))?
            {
                odinn_documents::Opened::Text(text) => self.content = text,
                odinn_documents::Opened::Picture(picture) => self.picture = Some(picture),
            }
        }
        Ok(self)
    }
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

    pub fn read_text(&self, input: ReadTextInput) -> Result<FileText> {
        let ReadInput {
            path,
            max_bytes,
            start_line,
        } = input.part;
        if input.any_format && is_read_whole(&self.excerpt(&path, Format::SIGNATURE_BYTES)?.bytes) {
            return self.read_document(path);
        }
        let (excerpt, _) = self.excerpt_from(&path, start_line.get(), max_bytes.get())?;
        let content = match (excerpt.utf8(), input.any_format) {
            (Some(text), false) => Some(text.to_owned()),
            (None, false) => None,
            (_, true) => {
                Some(odinn_documents::decode(&excerpt.bytes)).filter(|text| !is_binary(text))
            }
        };
        let content = content.ok_or_else(|| {
            Error::invalid("the file is not UTF-8 text")
                .about(&path)
                .hint("`workspace.read` describes a binary file, and `anyFormat` opens a document.")
        })?;
        let mut end = None;
        if input.with_end && excerpt.is_cut() {
            let (file, stat) = self.open_file(&path)?;
            let unread_bytes = excerpt.size - excerpt.bytes.len();
            end = lines::end_of(
                &file,
                beneath::size(&stat),
                unread_bytes.min(max_bytes.get() / 8).min(MAX_END_BYTES),
            )?;
        }
        Ok(FileText {
            path,
            content,
            bytes_read: excerpt.bytes_probed(),
            truncated: excerpt.is_cut(),
            digest: excerpt.digest(),
            start_line: Some(start_line.get()),
            end,
            picture: None,
            unopened: None,
        })
    }

    fn read_document(&self, path: WorkspacePath) -> Result<FileText> {
        // One byte over the limit is enough for the opener to refuse it.
        let whole = self.excerpt(&path, odinn_documents::MAX_BYTES + 1)?;
        Ok(FileText {
            path,
            content: String::new(),
            bytes_read: whole.bytes.len(),
            truncated: false,
            digest: whole.digest(),
            start_line: None,
            end: None,
            picture: None,
            unopened: Some(whole.bytes),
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

    /// The same for a file that a walk has found, which may have any name and other links.
    pub fn start_of_walked(&self, path: &str, max_bytes: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if let Some(Opened::File(file, stat)) = self
            .open_entry(path.as_ref())
            .map_err(|error| error.about(path))?
        {
            beneath::fill(&file, &mut bytes, beneath::size(&stat).min(max_bytes))?;
        }
        Ok(bytes)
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
        let (mut file, stat) = self.open_file(path)?;
        let skipped = lines::offset_of(&file, line)?;
        file.seek(SeekFrom::Start(skipped as u64))
            .map_err(beneath::unreadable)?;
        Ok((
            read_from(path.as_str(), &file, &stat, skipped, max_bytes)?,
            skipped,
        ))
    }

    pub(super) fn excerpt(&self, path: &WorkspacePath, max_bytes: usize) -> Result<Excerpt> {
        let (file, stat) = self.open_file(path)?;
        read_steadily(path.as_str(), &file, &stat, max_bytes)
    }

    fn open_file(&self, path: &WorkspacePath) -> Result<(File, Stat)> {
        match self.open_target(path)? {
            Opened::File(file, stat) => Ok((file, stat)),
            Opened::Folder(..) => Err(Error::invalid("the path is a folder")
                .about(path)
                .hint("`workspace.list` lists a folder.")),
            _ => Err(special_refused().about(path)),
        }
    }
}

/// Lines cannot be found in the bytes of a document, nor in those of UTF-16.
fn is_read_whole(start: &[u8]) -> bool {
    Format::of(start).is_some() || matches!(start, [0xff, 0xfe, ..] | [0xfe, 0xff, ..])
}

/// As Git tells it: by a NUL near the start.
fn is_binary(text: &str) -> bool {
    text.bytes().take(8000).any(|byte| byte == 0)
}

pub fn special_refused() -> Error {
    Error::invalid("the path is a pipe, a socket or a device")
}

/// Refuses a file that was written to, replaced or linked to while it was read: each moves its
/// ctime.
pub fn read_steadily(path: &str, file: &File, before: &Stat, max_bytes: usize) -> Result<Excerpt> {
    read_from(path, file, before, 0, max_bytes)
}

/// The same, for a file whose position is at `offset`.
fn read_from(
    path: &str,
    file: &File,
    before: &Stat,
    offset: usize,
    max_bytes: usize,
) -> Result<Excerpt> {
    let mut excerpt = Excerpt {
        bytes: Vec::new(),
        size: beneath::size(before).saturating_sub(offset),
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
