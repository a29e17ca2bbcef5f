//! Memories from JSON Lines: all of them, or none.
//!
//! A short import is part of its run's commit. A long one would hold up the one writer, so it goes
//! in batches, each noted in `import_batches`. Its run's commit clears those notes; any other end
//! takes the noted memories out again.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, LazyLock, Mutex, PoisonError, Weak},
};

use odinn_core::{
    audit::Audit,
    clock::Time,
    digest,
    error::{Error, Kind, Result},
    json, text,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::{SqliteConnection, SqlitePool};

use super::{
    Library,
    record::NewMemory,
    table::{self, Indexed, Unindexed},
};
use crate::records::{Label, ShortText, new_id};

static SCHEMA: LazyLock<serde_json::Value> =
    LazyLock::new(|| json::input_schema::<NewMemory>().into());

const MAX_LINES: usize = 250_000;
const BATCH_LINES: usize = 250;

/// Files that are too large to be a tool's input. The input names one by its digest, so the record
/// pins it.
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
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get(name)?
            .upgrade()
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
    reason: Option<ShortText>,
    /// Another program's may be anything.
    #[serde(default)]
    origin: serde_json::Value,
}

struct Entry {
    line: usize,
    indexed: Indexed,
    /// An exported memory keeps its scope, though the project or session may not exist here.
    exported: bool,
}

pub struct Prepared {
    /// Of a short import.
    entries: Vec<Entry>,
    /// Of a long one.
    stored: Option<(Batches, Imported)>,
}

/// Once this is dropped, the batches that are still noted are taken back.
struct Batches {
    import_id: String,
    audit: Arc<Audit>,
}

impl Drop for Batches {
    fn drop(&mut self) {
        let audit = self.audit.clone();
        let import_id = self.import_id.clone();
        tokio::spawn(async move { take_back(&audit, &import_id).await });
    }
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Imported {
    imported: usize,
    /// Lines that an active memory says already.
    duplicates: usize,
}

pub async fn prepare(
    library: Arc<Library>,
    audit: Arc<Audit>,
    Import { lines, upload }: Import,
) -> Result<Prepared> {
    let file = lines
        .map(|lines| Arc::new(lines.into()))
        .or_else(|| library.uploads.get(&upload?));
    let file =
        file.ok_or_else(|| Error::invalid("there is nothing to import").hint("Give `lines`."))?;
    let lines = find_lines(&file)?;
    if lines.len() <= BATCH_LINES {
        return Ok(Prepared {
            entries: parse(&file, &lines).await?,
            stored: None,
        });
    }
    // All are checked first. Keeping them would take several times the file's size.
    for batch in lines.chunks(BATCH_LINES) {
        parse(&file, batch).await?;
    }
    let batches = Batches {
        import_id: new_id("import"),
        audit,
    };
    let mut counts = Imported::default();
    for batch in lines.chunks(BATCH_LINES) {
        match batches.add(parse(&file, batch).await?).await {
            Ok(more) => {
                counts.imported += more.imported;
                counts.duplicates += more.duplicates;
            }
            Err(error) => {
                return take_back(&batches.audit, &batches.import_id)
                    .await
                    .and(Err(error));
            }
        }
    }
    Ok(Prepared {
        entries: Vec::new(),
        stored: Some((batches, counts)),
    })
}

/// The number and the place of each line that is not blank.
fn find_lines(file: &[u8]) -> Result<Vec<(usize, Range<usize>)>> {
    if text::without_bom(file).trim_ascii_start().starts_with(b"[") {
        let error = Error::invalid("the file is a JSON array, and not one object a line");
        return Err(error.hint("Convert it with `jq -c '.[]'`."));
    }
    let mut start = 0;
    let places = memchr::memchr_iter(b'\n', file)
        .chain([file.len()])
        .map(|end| std::mem::replace(&mut start, end + 1)..end);
    let has_text = |(_, place): &(usize, Range<usize>)| {
        !text::without_bom(&file[place.clone()])
            .trim_ascii()
            .is_empty()
    };
    let lines: Vec<_> = (1..)
        .zip(places)
        .filter(has_text)
        .take(MAX_LINES + 1)
        .collect();
    if lines.len() > MAX_LINES {
        return Err(
            Error::invalid("the file has over 250,000 memories").hint("Import it in parts.")
        );
    }
    Ok(lines)
}

async fn parse(file: &Arc<Vec<u8>>, lines: &[(usize, Range<usize>)]) -> Result<Vec<Entry>> {
    let file = file.clone();
    let lines = lines.to_vec();
    let parse_one = move |(line, place): (usize, Range<usize>)| {
        parse_line(line, &file[place]).map_err(|error| at_line(line, error))
    };
    tokio::task::spawn_blocking(move || lines.into_iter().map(parse_one).collect()).await?
}

fn parse_line(line: usize, text: &[u8]) -> Result<Entry> {
    json::check_shape(text)?;
    let fields = serde_json::from_slice(text::without_bom(text)).map_err(|error| {
        Error::invalid(format!(
            "column {}: not one JSON object in UTF-8",
            error.column().max(1)
        ))
    })?;
    let mut fields = json::tidy(&fields);
    json::read_fixed_words(&mut fields, &SCHEMA);
    let mut memory = json::decode::<NewMemory>(&fields)?.finish()?;
    let history = json::decode::<History>(&fields)?;
    // Another program's ids mean nothing here.
    let own_id = history
        .id
        .filter(|id| id.starts_with("mem_") && text::is_name(id, "_-", 5..=64));
    let exported = own_id.is_some();
    memory.id = own_id.unwrap_or(memory.id);
    memory.at = history.at.unwrap_or(memory.at);
    memory.supersedes = history.supersedes.map(Into::into);
    memory.reason = history.reason.map(Into::into);
    memory.origin = serde_json::from_value(history.origin).ok();
    Ok(Entry {
        line,
        indexed: memory.indexed(),
        exported,
    })
}

pub async fn finish(
    db: &mut SqliteConnection,
    Prepared { entries, stored }: Prepared,
) -> Result<Imported> {
    let Some((batches, counts)) = stored else {
        return Ok(store(db, entries).await?.0);
    };
    sqlx::query("DELETE FROM import_batches WHERE import_id = ?")
        .bind(&batches.import_id)
        .execute(db)
        .await?;
    Ok(counts)
}

impl Batches {
    async fn add(&self, entries: Vec<Entry>) -> Result<Imported> {
        let import_id = self.import_id.clone();
        let adding = self.audit.change(move |db| {
            Box::pin(async move {
                let (counts, ids) = store(db, entries).await?;
                sqlx::query(
                    "INSERT INTO import_batches (import_id, memory_ids)
                 VALUES (?, ?)",
                )
                .bind(import_id)
                .bind(json::to_string(&ids))
                .execute(db)
                .await?;
                Ok(counts)
            })
        });
        adding.await
    }
}

/// For those that the last daemon died in.
pub async fn take_back_interrupted(audit: &Audit, readers: &SqlitePool) -> Result<()> {
    let imports = sqlx::query_scalar::<_, String>("SELECT DISTINCT import_id FROM import_batches");
    for import_id in imports.fetch_all(readers).await? {
        take_back(audit, &import_id).await?;
    }
    Ok(())
}

async fn take_back(audit: &Audit, import_id: &str) -> Result<()> {
    loop {
        let import_id = import_id.to_owned();
        let taking = audit.change(move |db| {
            Box::pin(async move {
                let batch = sqlx::query_scalar::<_, String>(
                    "DELETE FROM import_batches
                     WHERE rowid = (SELECT max(rowid) FROM import_batches WHERE import_id = ?)
                     RETURNING memory_ids",
                );
                let Some(ids) = batch.bind(import_id).fetch_optional(&mut *db).await? else {
                    return Ok(false);
                };
                sqlx::query("DELETE FROM memories WHERE id IN (SELECT value FROM json_each(?))")
                    .bind(ids)
                    .execute(db)
                    .await?;
                Ok(true)
            })
        });
        if !taking.await? {
            return Ok(());
        }
    }
}

/// Gives the ids of the new ones too.
async fn store(db: &mut SqliteConnection, entries: Vec<Entry>) -> Result<(Imported, Vec<String>)> {
    let lines = entries.len();
    let mut ids = Vec::new();
    let mut unindexed = Unindexed::default();
    for Entry {
        line,
        mut indexed,
        exported,
    } in entries
    {
        let storing = async {
            if !exported {
                indexed.memory.scope.confirm(db).await?;
            }
            table::insert_one_of_many(db, indexed, &mut unindexed).await
        };
        let stored = storing.await.map_err(|error| at_line(line, error))?;
        ids.extend((!stored.duplicate).then_some(stored.memory.id));
    }
    unindexed.flush(db).await?;
    Ok((
        Imported {
            imported: ids.len(),
            duplicates: lines - ids.len(),
        },
        ids,
    ))
}

fn at_line(line: usize, error: Error) -> Error {
    let placed = error.within(format_args!("nothing was imported: line {line}"));
    if placed.kind == Kind::Invalid {
        placed.hint("Correct that line, and import the file again.")
    } else {
        placed
    }
}
