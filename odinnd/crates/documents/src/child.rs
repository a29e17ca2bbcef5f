//! The child's side: a file on stdin, and what came of it as JSON on stdout.

use std::{
    fs::File,
    io::{self, BufWriter, Cursor, Read, Write},
    thread,
};

use mail_parser::MessageParser;
use rustix::process::{Resource, Rlimit, setrlimit};
use zip::{ZipArchive, result::ZipError};

use crate::{
    Format, Opened, docx,
    fault::{Fault, MAX_TEXT_BYTES},
    pdf, picture, xlsx,
};

/// As its only argument, it makes `odinnd` this child.
pub const FLAG: &str = "--open-document";
/// The same for a child that only tries whether a mail can be parsed.
pub const MAIL_FLAG: &str = "--try-mail";
/// Far less than any thread of the daemon's has.
const MAIL_STACK_BYTES: usize = 256 << 10;
pub(crate) const MAX_SECONDS: u64 = 30;
const MAX_MEMORY_BYTES: u64 = 1 << 30;

pub fn main() -> io::Result<()> {
    confine()?;
    // A parser may print, so the reply takes stdout for itself.
    let mut reply = BufWriter::new(File::from(rustix::io::dup(io::stdout())?));
    rustix::stdio::dup2_stdout(io::stderr())?;

    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    serde_json::to_writer(&mut reply, &open(&bytes))?;
    reply.flush()
}

/// The parser recurses into each mail that is attached to another, so a sender can exhaust its stack.
pub fn try_mail() -> io::Result<()> {
    confine()?;
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    let parsing = thread::Builder::new()
        .stack_size(MAIL_STACK_BYTES)
        .spawn(move || drop(MessageParser::default().parse(&bytes)))?;
    parsing
        .join()
        .map_err(|_| io::ErrorKind::InvalidData.into())
}

fn confine() -> io::Result<()> {
    let limit = |resource, most| {
        let most = rustix::process::getrlimit(resource)
            .maximum
            .map_or(most, |hard| hard.min(most));
        setrlimit(
            resource,
            Rlimit {
                current: Some(most),
                maximum: Some(most),
            },
        )
    };
    limit(Resource::Core, 0)?;
    // This ends it even if the daemon has died.
    limit(Resource::Cpu, MAX_SECONDS)?;
    // macOS has no limit on memory that it enforces.
    if cfg!(target_os = "linux") {
        limit(Resource::Data, MAX_MEMORY_BYTES)?;
    }
    Ok(())
}

/// The daemon never calls this in its own process.
pub fn open(bytes: &[u8]) -> Result<Opened, Fault> {
    let text = match Format::of(bytes).ok_or(Fault::OtherFormat)? {
        Format::Picture => return picture::scaled(bytes).map(Opened::Picture),
        Format::Pdf => pdf::text(bytes)?,
        Format::Zip => office_text(bytes)?,
        Format::Compound => return Err(why_compound(bytes)),
    };
    if text.len() > MAX_TEXT_BYTES {
        return Err(Fault::TooMuchText);
    }
    Ok(Opened::Text(text.replace(
        |c: char| c.is_control() && !matches!(c, '\n' | '\t'),
        "",
    )))
}

fn office_text(bytes: &[u8]) -> Result<String, Fault> {
    let archive = ZipArchive::new(Cursor::new(bytes))?;
    if archive.index_for_name(xlsx::WORKBOOK).is_some() {
        xlsx::text(bytes)
    } else {
        docx::text(archive)
    }
}

fn why_compound(bytes: &[u8]) -> Fault {
    let stream_name: Vec<u8> = "EncryptedPackage"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    match memchr::memmem::find(bytes, &stream_name) {
        Some(_) => Fault::Encrypted,
        None => Fault::OldOffice,
    }
}

impl From<ZipError> for Fault {
    fn from(error: ZipError) -> Self {
        match error {
            ZipError::UnsupportedArchive(ZipError::PASSWORD_REQUIRED) => Self::Encrypted,
            ZipError::FileNotFound => Self::OtherFormat,
            _ => Self::Damaged,
        }
    }
}
