//! Which containers may exist. An entry that no running command answers for is in doubt, and
//! quarantines the sandbox until its engine says that the container is gone.

use std::{
    collections::HashSet,
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use odinn_core::{
    audit::{Audit, Event, EventType},
    clock::Time,
    error::{Error, Result},
};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use sqlx::{FromRow, SqliteConnection};

use super::{Sandbox, container::Container, engine::Engine};

/// An engine may still be carrying out what a daemon asked just before it died.
const SETTLING: Duration = Duration::from_millis(500);
const SETTLING_ROUNDS: usize = 6;

#[derive(Clone, Serialize, JsonSchema, FromRow)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "JournalEntry")]
pub struct Entry {
    pub container: String,
    pub run_id: String,
    pub socket: String,
    pub created_at: Time,
}

impl Entry {
    pub async fn insert(self, db: &mut SqliteConnection) -> Result<()> {
        sqlx::query(
            "INSERT INTO sandbox_journal (container, run_id, socket, created_at)
             VALUES (?, ?, ?, ?)",
        )
        .bind(self.container)
        .bind(self.run_id)
        .bind(self.socket)
        .bind(self.created_at)
        .execute(db)
        .await?;
        Ok(())
    }

    async fn dismiss(&self) -> Result<()> {
        let engine = Engine::at(Path::new(&self.socket))?;
        let container = Container {
            engine: &engine,
            name: &self.container,
        };
        let is_young = || {
            Time::now().0 - self.created_at.0
                < (SETTLING.as_millis() as usize * SETTLING_ROUNDS) as i64
        };
        for _ in 0..SETTLING_ROUNDS {
            match container.dismiss().await {
                Ok(None) if is_young() => {}
                Err(refusal) if refusal.kind == odinn_core::error::Kind::Invalid => {}
                settled => return settled.map(drop),
            }
            tokio::time::sleep(SETTLING).await;
        }
        container.dismiss().await.map(drop)
    }
}

pub async fn clear(db: &mut SqliteConnection, container: String) -> Result<()> {
    sqlx::query("DELETE FROM sandbox_journal WHERE container = ?")
        .bind(container)
        .execute(db)
        .await?;
    Ok(())
}

/// The names of the containers that running commands answer for.
#[derive(Clone, Default)]
pub struct Tended(Arc<Mutex<HashSet<String>>>);

/// Answers for one container, until dropped.
pub struct Tending {
    all: Tended,
    pub name: String,
}

impl Tended {
    pub fn add_new(&self) -> Tending {
        let name = format!("odinn-{}", uuid::Uuid::now_v7().simple());
        self.names().insert(name.clone());
        Tending {
            all: self.clone(),
            name,
        }
    }

    fn names(&self) -> MutexGuard<'_, HashSet<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Tending {
    fn drop(&mut self) {
        self.all.names().remove(&self.name);
    }
}

#[derive(Serialize)]
pub struct Reconciled {
    /// Nothing is in doubt any more.
    pub ok: bool,
    cleared: Vec<Entry>,
    remaining: Vec<Remaining>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Remaining {
    #[serde(flatten)]
    entry: Entry,
    error: String,
    next_action: &'static str,
}

impl Sandbox {
    pub(super) async fn in_doubt(&self) -> Result<Vec<Entry>> {
        let read = || {
            sqlx::query_as::<_, Entry>("SELECT * FROM sandbox_journal ORDER BY created_at")
                .fetch_all(&self.readers)
        };
        let mut untended = read().await?;
        untended.retain(|entry| !self.tended.names().contains(&entry.container));
        if !untended.is_empty() {
            // A command may have ended between the reading and the look at the names.
            let still = read().await?;
            untended.retain(|entry| still.iter().any(|other| other.container == entry.container));
        }
        Ok(untended)
    }

    pub(super) async fn refuse_in_quarantine(&self) -> Result<()> {
        drop(self.reconciling.lock().await);
        self.in_doubt().await?.first().map_or(Ok(()), |entry| {
            Err(Error::invalid(format!(
                "the sandbox is quarantined, as the container of {} may still exist",
                entry.run_id
            ))
            .hint("See that the engine is running, then run `odinn sandbox reconcile`."))
        })
    }

    /// Removes the containers in doubt. With `forget`, the operator vouches for those whose engine
    /// does not answer.
    ///
    /// A command that comes once this has been called waits for it.
    pub fn reconcile(
        self: Arc<Self>,
        audit: Arc<Audit>,
        actor: &'static str,
        forget: bool,
    ) -> impl Future<Output = Result<Reconciled>> + Send {
        let at_once = self.reconciling.clone().try_lock_owned();
        async move {
            let _alone = match at_once {
                Ok(alone) => alone,
                Err(_) => self.reconciling.clone().lock_owned().await,
            };
            let mut cleared = Vec::new();
            let mut remaining = Vec::new();
            for entry in self.in_doubt().await? {
                let dismissed = entry.dismiss().await;
                if let (Err(error), false) = (&dismissed, forget) {
                    let next_action = "Start the engine. If it is gone for good, add --forget.";
                    remaining.push(Remaining {
                        entry,
                        error: error.to_string(),
                        next_action,
                    });
                    continue;
                }
                let data = json!({
                    "container": entry.container,
                    "runId": entry.run_id,
                    "confirmed": dismissed.is_ok(),
                });
                let name = entry.container.clone();
                let event = Event::standalone(EventType::SandboxReconciled, actor, &data);
                audit
                    .transact(|db| Box::pin(async { Ok((clear(db, name).await?, vec![event])) }))
                    .await?;
                cleared.push(entry);
            }
            for copy in std::fs::read_dir(&self.copies)
                .into_iter()
                .flatten()
                .flatten()
            {
                if !self
                    .tended
                    .names()
                    .contains(&*copy.file_name().to_string_lossy())
                {
                    super::discard_copy(copy.path()).await;
                }
            }
            Ok(Reconciled {
                ok: remaining.is_empty(),
                cleared,
                remaining,
            })
        }
    }
}
