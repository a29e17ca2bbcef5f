//! The one SQLite database: a single writer that commits in groups, and a pool of readers.

pub mod offline;
pub mod scan;
mod scrub;

mod writer;

use std::{path::Path, sync::Arc};

pub use odinn_proto::replies::Stored;
use serde::de::DeserializeOwned;
use sqlx::{
    ConnectOptions, Connection, SqliteConnection, SqlitePool,
    migrate::Migrator,
    sqlite::{
        SqliteAutoVacuum, SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions,
        SqliteSynchronous,
    },
};

pub use self::{
    scrub::Scrubber,
    writer::{Journal, Writer},
};
use crate::error::{Context, Error, Kind, Result};

static MIGRATIONS: Migrator = sqlx::migrate!("../../../migrations");

const READERS: u32 = 4;

/// The log shrinks back to this after a burst.
const WAL_BYTES_KEPT: usize = 8 << 20;

/// A migrated database whose writer has not started yet.
pub struct Database {
    pub readers: SqlitePool,
    pub scrubber: Arc<Scrubber>,
    scrubs: scrub::Requests,
    writing: SqliteConnection,
}

impl Database {
    pub async fn open(path: &Path) -> Result<Self> {
        Self::connect(path)
            .await
            .map_err(|error| error.within(path.display()))
    }

    /// As it is, for a process that is not its writer.
    pub async fn open_to_read(path: &Path) -> Result<Self> {
        let options = offline::options(path).read_only(true);
        Ok(Self::with(options.connect().await?, options))
    }

    async fn connect(path: &Path) -> Result<Self> {
        let options = offline::options(path);
        let mut writing = options
            .clone()
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            // Without this, macOS acknowledges a sync that is still in the drive's cache.
            .pragma("fullfsync", "ON")
            .pragma("secure_delete", "ON")
            // A savepoint's journal must not put private text in a temporary file.
            .pragma("temp_store", "MEMORY")
            .pragma("max_page_count", scrub::MAX_PAGES.to_string())
            .pragma("journal_size_limit", WAL_BYTES_KEPT.to_string());
        if !path.exists() {
            writing = writing.auto_vacuum(SqliteAutoVacuum::Incremental);
        }
        let mut writing = writing.connect().await?;
        refuse_newer_state(&mut writing).await?;
        // All in one transaction, so that a kill leaves the old format or the new.
        let mut migrating = writing.begin().await?;
        MIGRATIONS
            .run(&mut *migrating)
            .await
            .map_err(sqlx::Error::from)?;
        migrating.commit().await?;
        Ok(Self::with(writing, options))
    }

    fn with(writing: SqliteConnection, options: SqliteConnectOptions) -> Self {
        // With no lifetimes to enforce, the pool runs no timer.
        let readers = SqlitePoolOptions::new()
            .max_connections(READERS)
            .idle_timeout(None)
            .max_lifetime(None)
            .test_before_acquire(false)
            .connect_lazy_with(options.pragma("query_only", "ON").with_regexp());
        let (scrubber, scrubs) = Scrubber::new(readers.clone());
        Self {
            readers,
            scrubber: Arc::new(scrubber),
            scrubs,
            writing,
        }
    }
}

async fn refuse_newer_state(connection: &mut SqliteConnection) -> Result<()> {
    let stored = offline::format_in(connection).await?;
    let known = offline::known_format();
    if stored > known {
        return Err(
            Error::conflict("this state was written by a newer version of Odinn")
                .about(format_args!(
                    "its format is {stored}, and this version reads up to {known}"
                ))
                .hint("Run the newer version, or name another folder with --state."),
        );
    }
    Ok(())
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        const CORRUPT: i32 = 11;
        const FULL: i32 = 13;
        const NOT_A_DATABASE: i32 = 26;
        let extended_code = error
            .as_database_error()
            .and_then(|error| error.code()?.parse::<i32>().ok());
        match extended_code.map(|code| code & 0xff) {
            Some(FULL) => Error::new(
                Kind::Unavailable,
                "the disk is full, so nothing was changed",
            )
            .hint("Free some space on the state folder's disk, then try again."),
            Some(CORRUPT | NOT_A_DATABASE) => damaged(error),
            _ => Error::internal("the database failed").about(error),
        }
    }
}

fn damaged(how: impl std::fmt::Display) -> Error {
    Error::internal("the database is damaged").about(how).hint(
        "Restore a backup with `odinn restore`, or move the state folder aside to start afresh.",
    )
}

/// Transactions are spelt out because sqlx's own lose count when SQLite rolls back by itself.
async fn execute(connection: &mut SqliteConnection, statement: &'static str) -> Result<()> {
    sqlx::query(statement).execute(connection).await?;
    Ok(())
}

/// Has the readers that are idle give up their cached pages.
pub async fn shrink(readers: &SqlitePool) {
    for mut reader in Vec::from_iter(std::iter::from_fn(|| readers.try_acquire())) {
        execute(&mut reader, "PRAGMA shrink_memory").await.ok();
    }
}

/// Reads what a query gathered with `json_group_array`. Each row costs a trip from SQLite's thread,
/// so many cross far faster as one value.
pub fn decode<T: DeserializeOwned>(gathered: String) -> Result<T> {
    serde_json::from_str(&gathered).context("read stored rows")
}
