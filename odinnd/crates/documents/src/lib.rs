//! Other people's formats: PDF, DOCX, XLSX and pictures.
//!
//! Their parsers are large, and a crafted file can make one loop or swell. So they run only in a
//! [`child`] process, which an [`Opener`] starts for each file.

pub mod child;
mod docx;
mod fault;
mod format;
mod opener;
mod pdf;
mod picture;
mod xlsx;

use odinn_proto::replies::Picture;
use serde::{Deserialize, Serialize};

pub use self::{format::Format, opener::Opener};

/// The largest file that is opened.
pub const MAX_BYTES: usize = 32 << 20;

/// A file as a model can take it.
#[derive(Serialize, Deserialize)]
pub enum Opened {
    /// Each page or sheet starts with a line such as `[Page 3]`.
    Text(String),
    Picture(Picture),
}

/// Bytes that are meant as text, in UTF-8 unless a byte order mark says otherwise.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}
