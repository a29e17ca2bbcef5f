//! Stdout: JSON as the daemon sent it for a program, and indented or as a page for a person.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
};

use odinn_proto::{
    Chunk, Document,
    replies::{Pending, Shown},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tonic::{Response, Streaming};

use crate::{
    failure::{self, Failure, Result},
    human,
};

const EXCERPT_CHARS: usize = 100;

pub fn line(text: impl Display) -> Result {
    Ok(writeln!(io::stdout(), "{text}")?)
}

/// At once, even if it ends no line.
pub fn text(text: &str) -> Result {
    let mut stdout = io::stdout();
    stdout.write_all(text.as_bytes())?;
    Ok(stdout.flush()?)
}

pub fn document(reply: Response<Document>) -> Result {
    let Document {
        json,
        notices,
        failed,
    } = reply.into_inner();
    self::notices(&notices);
    report(json.as_bytes(), failed)
}

/// The same, but a person who has got what they asked for reads only `words`.
pub fn in_brief(reply: Response<Document>, words: &str) -> Result {
    if !human::is_on() || reply.get_ref().failed || read::<Pending>(&reply).is_ok() {
        return document(reply);
    }
    notices(&reply.get_ref().notices);
    line(failure::printable(words))
}

/// For a command that reads a reply before it goes on.
pub fn read<T: DeserializeOwned>(reply: &Response<Document>) -> Result<T> {
    Ok(serde_json::from_str(&reply.get_ref().json)?)
}

/// The same for a call that policy may hold: `None` if it waits for approval.
pub fn read_unless_pending<T: DeserializeOwned>(reply: &Response<Document>) -> Result<Option<T>> {
    match read::<Pending>(reply) {
        Ok(_) => Ok(None),
        Err(_) => read(reply).map(Some),
    }
}

/// Prints what a command has put together itself.
pub fn print(report: &impl Serialize) -> Result {
    json(&serde_json::to_vec(report)?)
}

/// All that the daemon shows of a call that waits.
pub fn question(shown: &Shown) -> String {
    let heading = format!("{}\nin {}", shown.summary, shown.workspace);
    Vec::from_iter([&*heading].into_iter().chain(shown.details())).join("\n")
}

/// The start of a text, on one line.
pub fn excerpt(text: &str) -> String {
    let start: String = text.trim().chars().take(EXCERPT_CHARS).collect();
    let ending = if start.len() < text.trim().len() {
        "…"
    } else {
        ""
    };
    start.replace(char::is_whitespace, " ") + ending
}

/// Prints the report of a check, and fails if that did.
pub fn report(json: &[u8], failed: bool) -> Result {
    match self::json(json) {
        Ok(()) | Err(Failure::ClosedPipe) if failed => Err(Failure::CheckFailed),
        printed => printed,
    }
}

pub fn notices(notices: &[String]) {
    notices
        .iter()
        .for_each(|notice| failure::tell(format_args!("odinn: note: {notice}")));
}

pub fn json(json: &[u8]) -> Result {
    if human::is_on() {
        return line(human::page(&serde_json::from_slice(json)?));
    }
    let mut stdout = io::stdout().lock();
    match stdout
        .is_terminal()
        .then(|| serde_json::from_slice::<Value>(json).ok())
        .flatten()
    {
        Some(value) => {
            // JSON escapes only some of what a terminal acts on.
            let escape = |c: char| {
                if failure::is_unsafe(c) {
                    format!("\\u{:04x}", u32::from(c))
                } else {
                    c.into()
                }
            };
            write!(
                stdout,
                "{}",
                format!("{value:#}").chars().map(escape).collect::<String>()
            )?;
        }
        None => stdout.write_all(json)?,
    }
    Ok(writeln!(stdout)?)
}

/// One JSON value that arrives in pieces.
pub async fn pieces(reply: Response<Streaming<Chunk>>) -> Result {
    if !io::stdout().is_terminal() && !human::is_on() {
        copy(reply, &mut io::stdout()).await?;
        return line("");
    }
    let mut whole = Vec::new();
    copy(reply, &mut whole).await?;
    json(&whole)
}

/// JSON values that arrive one to a line, without end.
pub async fn followed(reply: Response<Streaming<Chunk>>) -> Result {
    if !human::is_on() {
        return streamed(reply).await;
    }
    let mut chunks = reply.into_inner();
    while let Some(chunk) = chunks.message().await? {
        for record in serde_json::Deserializer::from_slice(&chunk.data).into_iter() {
            line(human::table::row(&record?))?;
        }
    }
    Ok(())
}

/// Text that arrives in pieces. A terminal gets none of the control codes in it.
pub async fn streamed(reply: Response<Streaming<Chunk>>) -> Result {
    if !io::stdout().is_terminal() {
        return copy(reply, &mut io::stdout()).await;
    }
    let mut chunks = reply.into_inner();
    while let Some(chunk) = chunks.message().await? {
        foreign(&chunk.data)?;
    }
    Ok(())
}

pub async fn copy(reply: Response<Streaming<Chunk>>, destination: &mut impl Write) -> Result {
    let mut chunks = reply.into_inner();
    while let Some(chunk) = chunks.message().await? {
        destination.write_all(&chunk.data)?;
        destination.flush()?;
    }
    Ok(())
}

/// Bytes that may quote anything. A program gets them as they are.
pub fn foreign(bytes: &[u8]) -> Result {
    let mut stdout = io::stdout();
    if stdout.is_terminal() {
        let shown = failure::printable(&String::from_utf8_lossy(bytes));
        return Ok(stdout.write_all(shown.as_bytes())?);
    }
    Ok(stdout.write_all(bytes)?)
}
