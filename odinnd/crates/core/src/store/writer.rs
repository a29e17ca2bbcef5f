//! Group commit: one task writes whatever has queued up in one transaction, so that callers who
//! arrive together share one sync.

use std::panic::AssertUnwindSafe;

use futures_util::{FutureExt, future::BoxFuture};
use sqlx::{Connection, SqliteConnection};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::{Database, execute};
use crate::error::{Error, Result};

const MAX_GROUP: usize = 256;

/// The log that every write adds to. It is written once per group, in the group's transaction.
pub trait Journal: Send + 'static {
    type Entry: Send + 'static;

    /// Adds `entries` and commits, with the transaction that is open if there is one. After an
    /// error, the caller rolls back.
    fn commit(
        &mut self,
        connection: &mut SqliteConnection,
        entries: Vec<Self::Entry>,
    ) -> impl Future<Output = Result<()>> + Send;
}

type Change<E> =
    Box<dyn for<'c> FnOnce(&'c mut SqliteConnection) -> BoxFuture<'c, Result<Vec<E>>> + Send>;

enum Work<E> {
    Append(Vec<E>),
    Change(Change<E>),
}

struct Write<E> {
    work: Work<E>,
    durable: Acknowledge,
}

type Acknowledge = oneshot::Sender<Result<()>>;

pub struct Writer<E> {
    queue: mpsc::Sender<Write<E>>,
}

impl<E: Send + 'static> Writer<E> {
    /// The task ends after `stop`, once all that was queued is written.
    pub fn new(
        database: Database,
        journal: impl Journal<Entry = E>,
        stop: CancellationToken,
    ) -> (Self, impl Future<Output = ()> + Send) {
        let (queue, writes) = mpsc::channel(4 * MAX_GROUP);
        (Self { queue }, serve(database, journal, writes, stop))
    }

    /// Returns once `entries` are durable.
    pub async fn append(&self, entries: Vec<E>) -> Result<()> {
        self.submit(Work::Append(entries)).await
    }

    /// Commits `change` together with the entries that it returns.
    pub async fn transact<T, F>(&self, change: F) -> Result<T>
    where
        T: Send + 'static,
        F: for<'c> FnOnce(&'c mut SqliteConnection) -> BoxFuture<'c, Result<(T, Vec<E>)>>
            + Send
            + 'static,
    {
        let (keep, kept) = oneshot::channel();
        let change: Change<E> = Box::new(|connection| {
            Box::pin(async {
                let (output, entries) = change(connection).await?;
                keep.send(output).ok();
                Ok(entries)
            })
        });
        self.submit(Work::Change(change)).await?;
        kept.await.map_err(|_| Error::shutting_down())
    }

    async fn submit(&self, work: Work<E>) -> Result<()> {
        let (durable, acknowledged) = oneshot::channel();
        self.queue
            .send(Write { work, durable })
            .await
            .map_err(|_| Error::shutting_down())?;
        acknowledged.await.map_err(|_| Error::shutting_down())?
    }
}

async fn serve<J: Journal>(
    mut database: Database,
    mut journal: J,
    mut writes: mpsc::Receiver<Write<J::Entry>>,
    stop: CancellationToken,
) {
    let mut group = Vec::new();
    loop {
        tokio::select! {
            Some((scrub, done)) = database.scrubs.recv() => {
                let outcome = scrub.apply(&mut database.writing).await;
                if outcome.is_err() {
                    execute(&mut database.writing, "ROLLBACK").await.ok();
                }
                done.send(outcome).ok();
                continue;
            }
            received = writes.recv_many(&mut group, MAX_GROUP) => if received == 0 { break },
            () = stop.cancelled(), if !writes.is_closed() => {
                writes.close();
                continue;
            }
        }
        let (work, waiting): (Vec<_>, Vec<_>) = group
            .drain(..)
            .map(|write| (write.work, write.durable))
            .unzip();
        let outcomes = commit(&mut database.writing, &mut journal, work)
            .await
            .unwrap_or_else(|error| {
                tracing::error!("a commit failed: {error}");
                vec![Err(error); waiting.len()]
            });
        for (durable, outcome) in waiting.into_iter().zip(outcomes) {
            durable.send(outcome).ok();
        }
    }
    drop(database.scrubs);
    // The last connection to close folds the log into the database file.
    database.readers.close().await;
    database.writing.close().await.ok();
}

/// The outcome of each piece of work, or the error that undid them all.
async fn commit<J: Journal>(
    connection: &mut SqliteConnection,
    journal: &mut J,
    group: Vec<Work<J::Entry>>,
) -> Result<Vec<Result<()>>> {
    let mut is_committed = false;
    let attempt = async {
        if group.iter().any(|work| matches!(work, Work::Change(_))) {
            execute(connection, "BEGIN IMMEDIATE").await?;
        }
        let mut entries = Vec::new();
        let mut outcomes = Vec::new();
        let is_alone = group.len() == 1;
        for work in group {
            let outcome = match work {
                Work::Append(more) => Ok(more),
                // A savepoint costs a trip to SQLite's thread, and here there is nobody else's work
                // to save.
                Work::Change(change) if is_alone => match apply(connection, change).await {
                    Err(error) => return Ok(vec![Err(error)]),
                    applied => applied,
                },
                Work::Change(change) => apply_apart(connection, change).await?,
            };
            outcomes.push(outcome.map(|more| entries.extend(more)));
        }
        journal.commit(connection, entries).await?;
        is_committed = true;
        Ok(outcomes)
    };
    let outcomes = attempt.await;
    if !is_committed {
        // After some errors, a full disk among them, SQLite has rolled back already.
        execute(connection, "ROLLBACK").await.ok();
    }
    outcomes
}

async fn apply<E>(connection: &mut SqliteConnection, change: Change<E>) -> Result<Vec<E>> {
    let outcome = AssertUnwindSafe(async { change(connection).await })
        .catch_unwind()
        .await;
    outcome.unwrap_or_else(|_| Err(Error::internal("a bug in Odinn stopped this change")))
}

/// The inner error is the change's own; the outer one has ended the whole transaction.
async fn apply_apart<E>(
    connection: &mut SqliteConnection,
    change: Change<E>,
) -> Result<Result<Vec<E>>> {
    // The commit releases it, which saves a trip.
    execute(connection, "SAVEPOINT change").await?;
    let outcome = apply(connection, change).await;
    if let Err(cause) = &outcome {
        execute(connection, "ROLLBACK TO change")
            .await
            .map_err(|_| cause.clone())?;
    }
    Ok(outcome)
}
