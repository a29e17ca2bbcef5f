//! The two commits around an effect that lies outside the database.
//!
//! Most runs are recorded in one commit, once they have ended. A run that acts on the world first
//! commits that it has started, with whatever recovery will need. If the daemon dies then, the next
//! one finds an intent without an outcome.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::future::BoxFuture;
use sqlx::SqliteConnection;

use super::{Audit, Event};
use crate::error::Result;

/// It runs again if the commit that held it failed. What it owns lives until the outcome is
/// durable.
pub type FinalWrite =
    Arc<dyn for<'c> Fn(&'c mut SqliteConnection) -> BoxFuture<'c, Result<()>> + Send + Sync>;

#[derive(Clone)]
pub struct Intent {
    audit: Arc<Audit>,
    uncommitted: Arc<Mutex<Uncommitted>>,
}

/// What is left for the commit of the outcome.
#[derive(Default)]
pub struct Uncommitted {
    /// The run's events that have not been committed.
    pub opening: Vec<Event>,
    pub declared: bool,
    pub final_writes: Vec<FinalWrite>,
}

impl Intent {
    pub fn new(audit: Arc<Audit>) -> Self {
        Self {
            audit,
            uncommitted: Arc::default(),
        }
    }

    pub fn open_with(&self, events: Vec<Event>) {
        self.uncommitted().opening = events;
    }

    /// Commits `change` with the run's events so far. Only then may the effect begin.
    pub async fn declare<T, F>(&self, change: F) -> Result<T>
    where
        T: Send + 'static,
        F: for<'c> FnOnce(&'c mut SqliteConnection) -> BoxFuture<'c, Result<T>> + Send + 'static,
    {
        let opening = self.uncommitted().opening.clone();
        let output = self
            .audit
            .transact(|db| Box::pin(async { Ok((change(db).await?, opening)) }))
            .await?;
        let mut uncommitted = self.uncommitted();
        uncommitted.opening = Vec::new();
        uncommitted.declared = true;
        Ok(output)
    }

    /// Adds `write` to the commit of the outcome, whatever that turns out to be.
    pub fn write_with_outcome<F>(&self, write: F)
    where
        F: for<'c> Fn(&'c mut SqliteConnection) -> BoxFuture<'c, Result<()>>
            + Send
            + Sync
            + 'static,
    {
        self.uncommitted().final_writes.push(Arc::new(write));
    }

    /// Adds `event` to the run's next commit.
    pub fn add_event(&self, event: Event) {
        self.uncommitted().opening.push(event);
    }

    pub fn finish(self) -> Uncommitted {
        std::mem::take(&mut self.uncommitted())
    }

    fn uncommitted(&self) -> MutexGuard<'_, Uncommitted> {
        self.uncommitted
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}
