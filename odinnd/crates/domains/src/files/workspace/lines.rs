//! Finding lines in a file that is too large to hold.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read, Seek},
    os::unix::fs::FileExt,
};

use odinn_core::error::{Error, Result};
use schemars::JsonSchema;
use serde::Serialize;

use super::beneath::unreadable;

/// Lines are counted this far into a file.
pub const MAX_BYTES: usize = 1 << 30;
const BUFFER_BYTES: usize = 64 << 10;

/// The last lines of a file.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FileEnd {
    start_line: usize,
    content: String,
}

/// How many bytes come before `line`, which counts from 1.
pub fn offset_of(mut file: &File, line: usize) -> Result<usize> {
    file.rewind().map_err(unreadable)?;
    let mut reader = BufReader::with_capacity(BUFFER_BYTES, file.take(MAX_BYTES as u64));
    let mut offset = 0;
    let mut breaks_left = line - 1;
    while breaks_left > 0 {
        let piece = reader.fill_buf().map_err(unreadable)?;
        if piece.is_empty() {
            let reason = format!("the file's first GiB ends in line {}", line - breaks_left);
            return Err(Error::invalid_field("startLine", reason));
        }
        let mut taken = piece.len();
        for end in memchr::memchr_iter(b'\n', piece).take(breaks_left) {
            breaks_left -= 1;
            if breaks_left == 0 {
                taken = end + 1;
            }
        }
        offset += taken;
        reader.consume(taken);
    }
    Ok(offset)
}

/// The whole lines in the last `max_bytes` of a file of `size`. `None` if there is none, or if they
/// lie too far in to be numbered.
pub fn end_of(mut file: &File, size: usize, max_bytes: usize) -> Result<Option<FileEnd>> {
    if size > MAX_BYTES {
        return Ok(None);
    }
    let mut last = vec![0; max_bytes.min(size)];
    let offset = (size - last.len()) as u64;
    file.read_exact_at(&mut last, offset).map_err(unreadable)?;
    let Some(first_break) = memchr::memchr(b'\n', &last).filter(|place| place + 1 < last.len())
    else {
        return Ok(None);
    };

    file.rewind().map_err(unreadable)?;
    let mut reader = BufReader::with_capacity(BUFFER_BYTES, file.take(offset));
    let mut breaks = 1;
    while let piece @ [_, ..] = reader.fill_buf().map_err(unreadable)? {
        breaks += memchr::memchr_iter(b'\n', piece).count();
        let length = piece.len();
        reader.consume(length);
    }
    Ok(Some(FileEnd {
        start_line: breaks + 1,
        content: String::from_utf8_lossy(&last[first_break + 1..]).into(),
    }))
}
