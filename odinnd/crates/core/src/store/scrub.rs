//! Makes deleted rows vanish from the disk.
//!
//! `secure_delete` zeroes a row where it lies, but two kinds of copy outlive it. Older versions of
//! its page stay in the write-ahead log until that is folded in and cut. And when SQLite moves rows
//! between pages, it can leave their bytes in a page's unused middle; that befalls about one row in
//! 300.

use std::{ops::Range, sync::Arc};

use futures_util::TryStreamExt;
use sqlx::{Row, SqliteConnection, SqlitePool};
use tokio::sync::{Mutex, mpsc, oneshot};

use super::execute;
use crate::error::{Error, Result};

/// A page that is no part of a tree starts with a page number. Below this, its first byte cannot
/// pass for a tree's flag.
pub(super) const MAX_PAGES: u32 = (1 << 25) - 1;

/// Every page of the tables that hold erasable text, and of their indexes.
const PAGES: &str = "
    SELECT pgno, data FROM sqlite_schema tree CROSS JOIN dbstat ON dbstat.name = tree.name
    CROSS JOIN sqlite_dbpage ON pgno = pageno
    WHERE (tbl_name GLOB 'memor*' OR tbl_name GLOB 'message*' OR tbl_name = 'sessions')
    AND pagetype != 'overflow'";

pub struct Scrubber {
    readers: SqlitePool,
    writer: mpsc::Sender<(Scrub, oneshot::Sender<Result<()>>)>,
    /// Those who wait here usually find their deletion covered by the scrub before.
    turn: Mutex<()>,
}

pub(super) type Requests = mpsc::Receiver<(Scrub, oneshot::Sender<Result<()>>)>;

/// The writer's part.
pub(super) struct Scrub {
    deletions: i64,
    pages: Vec<u32>,
}

impl Scrubber {
    pub(super) fn new(readers: SqlitePool) -> (Self, Requests) {
        let (writer, requests) = mpsc::channel(1);
        (
            Self {
                readers,
                writer,
                turn: Mutex::default(),
            },
            requests,
        )
    }

    /// Returns once all that was deleted so far is gone. A scrub that fails stays owed, and is done
    /// with the next one or at the next start.
    pub async fn scrub(self: Arc<Self>) {
        if let Err(error) = self.scrub_if_owed().await {
            tracing::error!("deleted text may still be on the disk: {error}");
        }
    }

    async fn scrub_if_owed(&self) -> Result<()> {
        let _turn = self.turn.lock().await;
        let owed = sqlx::query_scalar("SELECT count FROM deletions WHERE count > scrubbed");
        let Some(deletions) = owed.fetch_optional(&self.readers).await? else {
            return Ok(());
        };
        let (done, outcome) = oneshot::channel();
        self.writer
            .send((
                Scrub {
                    deletions,
                    pages: self.littered_pages().await?,
                },
                done,
            ))
            .await
            .ok();
        outcome.await.map_err(|_| Error::shutting_down())?
    }

    /// The long part, so it is a reader's. Litter that appears later comes from rows that still
    /// exist.
    async fn littered_pages(&self) -> sqlx::Result<Vec<u32>> {
        let mut pages = sqlx::query(PAGES).fetch(&self.readers);
        let mut littered = Vec::new();
        while let Some(row) = pages.try_next().await? {
            let page: &[u8] = row.try_get(1)?;
            if unused_middle(page).is_some_and(|middle| page[middle].iter().any(|&byte| byte != 0))
            {
                littered.push(row.try_get(0)?);
            }
        }
        Ok(littered)
    }
}

impl Scrub {
    pub async fn apply(self, connection: &mut SqliteConnection) -> Result<()> {
        sweep(connection, self.pages).await?;
        if sqlx::query_scalar("PRAGMA wal_checkpoint(TRUNCATE)")
            .fetch_one(&mut *connection)
            .await?
        {
            return Err(Error::internal(
                "a long read kept the write-ahead log from being cut",
            ));
        }
        sqlx::query("UPDATE deletions SET scrubbed = ?")
            .bind(self.deletions)
            .execute(connection)
            .await?;
        Ok(())
    }
}

async fn sweep(connection: &mut SqliteConnection, pages: Vec<u32>) -> Result<()> {
    execute(connection, "BEGIN IMMEDIATE").await?;
    for number in pages {
        let page =
            sqlx::query_scalar::<_, Vec<u8>>("SELECT data FROM sqlite_dbpage WHERE pgno = ?")
                .bind(number);
        if let Some(mut page) = page.fetch_optional(&mut *connection).await?
            && let Some(middle) = unused_middle(&page)
        {
            page[middle].fill(0);
            sqlx::query("UPDATE sqlite_dbpage SET data = ? WHERE pgno = ?")
                .bind(page)
                .bind(number)
                .execute(&mut *connection)
                .await?;
        }
    }
    execute(connection, "COMMIT").await
}

/// In a b-tree page, what lies between the list of cell pointers and the cells themselves.
fn unused_middle(page: &[u8]) -> Option<Range<usize>> {
    let &[flag, _, _, cells_high, cells_low, start_high, start_low] = page.first_chunk()?;
    let header = match flag {
        0x0a | 0x0d => 8,
        0x02 | 0x05 => 12,
        _ => return None,
    };
    let cells = usize::from(u16::from_be_bytes([cells_high, cells_low]));
    let middle = header + 2 * cells..usize::from(u16::from_be_bytes([start_high, start_low]));
    page.get(middle.clone()).map(|_| middle)
}
