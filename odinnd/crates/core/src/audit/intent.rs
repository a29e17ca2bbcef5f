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

/// It runs again if the commit that held it failed. What it owns lives until the outcome is durable.
pub type Closing =
    Arc<dyn for<'c> Fn(&'c mut SqliteConnection) -> BoxFuture<'c, Result<()>> + Send + Sync>;

#[derive(Clone)]
pub struct Intent {
    audit: Arc<Audit>,
    owed: Arc<Mutex<Owed>>,
}

/// What is left for the commit of the outcome.
#[derive(Default)]
pub struct Owed {
    /// The run's events that have not been committed.
    pub opening: Vec<Event>,
    pub declared: bool,
    pub closings: Vec<Closing>,
}

impl Intent {
    pub fn new(audit: Arc<Audit>) -> Self {
        Self {
            audit,
            owed: Arc::default(),
        }
    }

    pub fn open_with(&self, events: Vec<Event>) {
        self.owed().opening = events;
    }

    /// Commits `change` with the run's events so far. Only then may the effect begin.
    pub async fn declare<T, F>(&self, change: F) -> Result<T>
    where
        T: Send + 'static,
        F: for<'c> FnOnce(&'c mut SqliteConnection) -> BoxFuture<'c, Result<T>> + Send + 'static,
    {
        let opening = self.owed().opening.clone();
        let output = self
            .audit
            .transact(|db| Box::pin(async { Ok((change(db).await?, opening)) }))
            .await?;
        let mut owed = self.owed();
        (owed.opening, owed.declared) = (Vec::new(), true);
        Ok(output)
    }

    /// Adds `closing` to the commit of the outcome, whatever that turns out to be.
    pub fn close_with<F>(&self, closing: F)
    where
        F: for<'c> Fn(&'c mut SqliteConnection) -> BoxFuture<'c, Result<()>>
            + Send
            + Sync
            + 'static,
    {
        self.owed().closings.push(Arc::new(closing));
    }

    /// Adds `event` to the run's next commit.
    pub fn add_event(&self, event: Event) {
        self.owed().opening.push(event);
    }

    pub fn finish(self) -> Owed {
        std::mem::take(&mut self.owed())
    }

    fn owed(&self) -> MutexGuard<'_, Owed> {
        self.owed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
