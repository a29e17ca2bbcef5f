//! Looking at a database, and copying it, without being its writer.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use sqlx::{ConnectOptions, Connection, SqliteConnection, sqlite::SqliteConnectOptions};

use super::{MIGRATIONS, execute};
use crate::error::{Context, Result};

/// The newest format that this version reads, and the one that it writes.
pub fn known_format() -> i64 {
    MIGRATIONS
        .iter()
        .map(|migration| migration.version)
        .max()
        .unwrap_or(0)
}

pub(super) fn options(path: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new()
        .filename(path)
        .disable_statement_logging()
}

pub fn log_of(database: &Path) -> [PathBuf; 2] {
    ["-wal", "-shm"].map(|suffix| {
        let mut path = database.as_os_str().to_owned();
        path.push(suffix);
        path.into()
    })
}

/// 0 if there is no database yet.
pub async fn stored_format(path: &Path) -> Result<i64> {
    if !path.exists() {
        return Ok(0);
    }
    let mut db = options(path).read_only(true).connect().await?;
    let format = format_in(&mut db).await;
    db.close().await.map_err(Into::into).and(format)
}

pub(super) async fn format_in(db: &mut SqliteConnection) -> Result<i64> {
    if !sqlx::query_scalar("SELECT '_sqlx_migrations' IN (SELECT name FROM sqlite_schema)")
        .fetch_one(&mut *db)
        .await?
    {
        return Ok(0);
    }
    Ok(
        sqlx::query_scalar("SELECT coalesce(max(version), 0) FROM _sqlx_migrations")
            .fetch_one(db)
            .await?,
    )
}

/// Reads every page.
pub async fn check(path: &Path) -> Result<()> {
    let mut db = options(path).read_only(true).connect().await?;
    let verdict: String = sqlx::query_scalar("PRAGMA quick_check(1)")
        .fetch_one(&mut db)
        .await?;
    db.close().await?;
    if verdict == "ok" {
        Ok(())
    } else {
        Err(super::damaged(verdict))
    }
}

/// Copies a database that another process may be writing, at the speed of the disk. Gives a
/// connection to the copy.
///
/// While a read is open, SQLite keeps in the log every page that it overwrites in the file. So the
/// file, and then the log, are together a database as a crash would leave it.
pub async fn snapshot(from: &Path, to: &Path) -> Result<SqliteConnection> {
    let mut reader = options(from).read_only(true).connect().await?;
    execute(&mut reader, "BEGIN").await?;
    execute(&mut reader, "SELECT count(*) FROM sqlite_schema").await?;
    let sources = copy_files(from, to)?;
    reader.close().await?;
    // Closing a file drops all of a process's locks on it, the reader's among them.
    drop(sources);
    // The caller syncs the copy once, at the end.
    let copy = options(to)
        .pragma("synchronous", "OFF")
        .pragma("secure_delete", "ON");
    let mut copy = copy.connect().await?;
    execute(&mut copy, "PRAGMA journal_mode = DELETE").await?;
    Ok(copy)
}

/// The file and its log as they are, damaged or not. Gives the sources, still open.
pub fn copy_files(from: &Path, to: &Path) -> Result<Vec<File>> {
    let [from_log, _] = log_of(from);
    let [to_log, _] = log_of(to);
    let copy = |(from, to): (&Path, &Path)| {
        let mut source = File::open(from)?;
        io::copy(&mut source, &mut File::create_new(to)?).map(|_| source)
    };
    let present = [(from, to), (&from_log, &to_log)]
        .into_iter()
        .filter(|(from, _)| from.exists());
    present
        .map(copy)
        .collect::<io::Result<_>>()
        .context("copy the database")
}
