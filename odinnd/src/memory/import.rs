//! Memories from JSON Lines: all of them in one commit, or none.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::SqliteConnection;

use super::Library;
use super::record::Draft;
use super::table::{self, Indexed, Unindexed};
use crate::clock::Time;
use crate::error::{Error, Kind, Result};
use crate::records::{Label, Line};
use crate::{digest, json, text};

const MAX_LINES: usize = 250_000;
const INDEXED_AT_ONCE: usize = 2000;

/// Files that are too large to be a tool's input. The input names one by its digest, so the record pins it.
#[derive(Default)]
pub struct Uploads(Mutex<HashMap<String, Weak<Vec<u8>>>>);

impl Uploads {
    /// The file can be named for as long as the caller keeps it.
    pub fn offer(&self, file: &Arc<Vec<u8>>) -> String {
        let name = digest::labelled(&**file);
        let mut offered = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        offered.retain(|_, file| file.strong_count() > 0);
        offered.insert(name.clone(), Arc::downgrade(file));
        name
    }

    fn get(&self, name: &str) -> Option<Arc<Vec<u8>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(name)?.upgrade()
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Import {
    /// One memory a line: an exported one, or the input of `memory.remember`.
    lines: Option<String>,
    /// In place of `lines`, a file that `odinn memory import` is sending.
    upload: Option<Label>,
}

/// What an export has beyond a draft.
#[derive(Deserialize)]
struct History {
    id: Option<String>,
    at: Option<Time>,
    supersedes: Option<Label>,
    reason: Option<Line>,
}

pub struct Entry {
    line: usize,
    indexed: Indexed,
    /// An exported memory keeps its scope, though the project or session may not exist here.
    exported: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Imported {
    imported: usize,
    /// Lines that an active memory says already.
    duplicates: usize,
}

pub async fn parse(library: Arc<Library>, Import { lines, upload }: Import) -> Result<Vec<Entry>> {
    let file = lines.map(|lines| Arc::new(lines.into())).or_else(|| library.uploads.get(&upload?));
    let file = file.ok_or_else(|| Error::invalid("there is nothing to import").hint("Give `lines`."))?;
    let parse_all = move || {
        let lines = (1..).zip(text::without_bom(&file).split(|&byte| byte == b'\n'));
        let lines = lines.filter(|(_, text)| !text.trim_ascii().is_empty());
        if lines.clone().nth(MAX_LINES).is_some() {
            return Err(Error::invalid("the file has over 250,000 memories").hint("Import it in parts."));
        }
        if text::without_bom(&file).trim_ascii_start().starts_with(b"[") {
            let error = Error::invalid("the file is a JSON array, and not one object a line");
            return Err(error.hint("Convert it with `jq -c '.[]'`."));
        }
        lines.map(|(line, text)| parse_line(line, text).map_err(|error| at_line(line, error))).collect()
    };
    tokio::task::spawn_blocking(parse_all).await?
}

fn parse_line(line: usize, text: &[u8]) -> Result<Entry> {
    let fields = serde_json::from_slice(text::without_bom(text)).map_err(|error| {
        Error::invalid(format!("column {}: not one JSON object in UTF-8", error.column().max(1)))
    })?;
    let fields = json::tidy(&fields);
    let (mut memory, history) =
        (json::decode::<Draft>(&fields)?.finish()?, json::decode::<History>(&fields)?);
    // Another program's ids mean nothing here.
    let own_id = history.id.filter(|id| id.starts_with("mem_") && text::is_name(id, "_-", 5..=64));
    let exported = own_id.is_some();
    (memory.id, memory.at) = (own_id.unwrap_or(memory.id), history.at.unwrap_or(memory.at));
    (memory.supersedes, memory.reason) = (history.supersedes.map(Into::into), history.reason.map(Into::into));
    Ok(Entry { line, indexed: memory.indexed(), exported })
}

pub async fn store(db: &mut SqliteConnection, entries: Vec<Entry>) -> Result<Imported> {
    let mut counts = Imported { imported: 0, duplicates: 0 };
    let mut unindexed = Unindexed::default();
    for Entry { line, mut indexed, exported } in entries {
        let storing = async {
            if !exported {
                indexed.memory.scope.confirm(db).await?;
            }
            table::insert_one_of_many(db, indexed, &mut unindexed).await
        };
        let stored = storing.await.map_err(|error| at_line(line, error))?;
        *if stored.duplicate { &mut counts.duplicates } else { &mut counts.imported } += 1;
        if unindexed.len() == INDEXED_AT_ONCE {
            unindexed.flush(db).await?;
        }
    }
    unindexed.flush(db).await.map(|()| counts)
}

fn at_line(line: usize, error: Error) -> Error {
    let placed = error.within(format_args!("nothing was imported: line {line}"));
    if placed.kind == Kind::Invalid {
        placed.hint("Correct that line, and import the file again.")
    } else {
        placed
    }
}
