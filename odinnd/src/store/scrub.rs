//! Makes deleted rows vanish from the disk.
//!
//! SQLite zeroes a deleted row in the page that it writes, but older copies of that page stay in
//! the write-ahead log and in the database file until the log is folded in and cut.

use std::sync::Arc;

use sqlx::SqliteConnection;
use tokio::sync::{mpsc, oneshot};

pub struct Scrubber(pub(super) mpsc::Sender<oneshot::Sender<()>>);

impl Scrubber {
    /// Returns once all that was deleted so far is gone, or the attempt has been put off.
    pub async fn scrub(self: Arc<Self>) {
        let (done, finished) = oneshot::channel();
        if self.0.send(done).await.is_ok() {
            finished.await.ok();
        }
    }
}

/// False if a reader still needs the log, or the disk refuses.
pub(super) async fn cut_log(connection: &mut SqliteConnection) -> bool {
    let blocked =
        sqlx::query_scalar::<_, bool>("PRAGMA wal_checkpoint(TRUNCATE)").fetch_one(connection).await;
    matches!(blocked, Ok(false))
}
