//! Recall by meaning: a small embedding model, run in process.
//!
//! Writes only wake a background task, which embeds whatever has no vector yet. That is all the
//! state there is, so a restart resumes by itself. The model and the vectors are in memory only
//! while they are in use.

mod encoder;
mod install;
mod vectors;

use std::{path::PathBuf, sync::Arc, time::Duration};

use odinn_core::{
    audit::Audit,
    config::{Config, Section},
    error::{Error, Result},
    json::Bounded,
};
use serde::{Deserialize, Serialize};
use sqlx::SqlitePool;
use tokio::sync::{Mutex, Notify, RwLock, watch};

pub use self::install::{Progress, Source};
use self::{
    encoder::Encoder,
    vectors::{Probe, Vector, Vectors},
};

/// Memories embedded for each commit.
const BATCH: u32 = 32;

/// Of those, so many of like length pass through the model together.
const GROUP: usize = 8;

/// A recall waits for a backlog this small, up to so long, so that what was just stored is found.
const SMALL_BACKLOG: i64 = 32;
const BACKLOG_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MemorySection {
    model_idle_seconds: Bounded<1, 86_400, 300>,
    /// What `agent.run` does unless it is told; both are on by default.
    pub auto_recall: Option<bool>,
    pub auto_compact: Option<bool>,
}

impl Section for MemorySection {
    const KEY: &str = "memory";
}

pub struct Meaning {
    folder: PathBuf,
    readers: SqlitePool,
    loaded: Mutex<Option<Arc<Loaded>>>,
    /// Held while the model's folder is being changed.
    changing: Mutex<()>,
    used: Notify,
    /// Whether the background task has memories to embed.
    busy: watch::Sender<bool>,
    problem: watch::Sender<Option<Error>>,
}

struct Loaded {
    encoder: Encoder,
    vectors: Arc<RwLock<Vectors>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelStatus {
    model: &'static str,
    installed: bool,
    /// It is in memory now.
    loaded: bool,
    path: String,
    /// Memories that are yet to be embedded, and so are found by their words alone.
    pending: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
}

impl Meaning {
    /// `models` is the folder that holds, or will hold, the model's own.
    pub fn new(models: PathBuf, readers: SqlitePool) -> Self {
        let (loaded, changing, used, busy, problem) = Default::default();
        Self {
            folder: models.join(install::MODEL),
            readers,
            loaded,
            changing,
            used,
            busy,
            problem,
        }
    }

    /// Says that there may be new memories.
    pub fn wake(&self) {
        self.used.notify_one();
    }

    pub fn is_busy(&self) -> bool {
        *self.busy.borrow()
    }

    /// Why an installed model is not at work.
    pub fn problem(&self) -> Option<Error> {
        self.problem.borrow().clone()
    }

    pub async fn status(&self) -> Result<ModelStatus> {
        Ok(ModelStatus {
            model: install::MODEL,
            installed: self.is_installed(),
            loaded: self
                .loaded
                .try_lock()
                .map_or(true, |loaded| loaded.is_some()),
            path: self.folder.to_string_lossy().into(),
            pending: self.backlog(i64::MAX).await?,
            problem: self.problem().as_ref().map(Error::to_string),
        })
    }

    /// The background task. Dropping it loses at most one batch of work.
    pub async fn work(&self, audit: &Audit, config: &Config) {
        loop {
            let outcome = self.catch_up(audit).await;
            self.busy.send_replace(false);
            if let Err(error) = outcome {
                self.report(error);
            }
            let idle = config
                .settings()
                .get::<MemorySection>()
                .model_idle_seconds
                .get();
            if tokio::time::timeout(Duration::from_secs(idle as u64), self.used.notified())
                .await
                .is_err()
            {
                self.unload().await;
                self.used.notified().await;
            }
        }
    }

    /// The query's vector beside all the others. `None` without a working model.
    pub async fn probe(&self, query: &str) -> Option<Probe> {
        if !self.is_installed() {
            return None;
        }
        let probing = async {
            self.wake();
            let loaded = self.load().await?;
            let query = query.to_owned();
            let vectors = loaded.vectors.clone();
            let query =
                tokio::task::spawn_blocking(move || loaded.encoder.embed(&[&query])).await??[0];
            tokio::time::timeout(BACKLOG_PATIENCE, self.small_backlog_cleared())
                .await
                .unwrap_or(Ok(()))?;
            Probe::new(query, vectors, &self.readers).await
        };
        probing.await.map_err(|error| self.report(error)).ok()
    }

    fn is_installed(&self) -> bool {
        self.folder.is_dir()
    }

    fn report(&self, error: Error) {
        if self.problem.send_replace(Some(error.clone())).is_none() {
            tracing::warn!("memories are found by their words alone: {error}");
        }
    }

    async fn load(&self) -> Result<Arc<Loaded>> {
        let mut slot = self.loaded.lock().await;
        if let Some(loaded) = &*slot {
            return Ok(loaded.clone());
        }
        let folder = self.folder.clone();
        let encoder = tokio::task::spawn_blocking(move || Encoder::load(&folder)).await??;
        self.problem.send_replace(None);
        Ok(slot
            .insert(Arc::new(Loaded {
                encoder,
                vectors: Arc::default(),
            }))
            .clone())
    }

    async fn unload(&self) {
        drop(self.loaded.lock().await.take());
        odinn_core::heap::trim();
    }

    /// How many memories have no vector, counting no further than `limit`.
    async fn backlog(&self, limit: i64) -> Result<i64> {
        let count = sqlx::query_scalar(
            "SELECT count(*) FROM (
                SELECT 1 FROM memories
                WHERE seq > (SELECT coalesce(max(seq), 0) FROM memory_vectors) LIMIT ?)",
        );
        Ok(count.bind(limit).fetch_one(&self.readers).await?)
    }

    async fn small_backlog_cleared(&self) -> Result<()> {
        let mut progress = self.busy.subscribe();
        while (1..=SMALL_BACKLOG).contains(&self.backlog(SMALL_BACKLOG + 1).await?)
            && progress.changed().await.is_ok()
        {}
        Ok(())
    }

    async fn catch_up(&self, audit: &Audit) -> Result<()> {
        while self.is_installed() {
            let batch = sqlx::query_as(
                "SELECT seq, body ->> 'text' FROM memories
                 WHERE seq > (SELECT coalesce(max(seq), 0) FROM memory_vectors)
                 ORDER BY seq LIMIT ?",
            );
            let batch: Vec<(i64, String)> = batch.bind(BATCH).fetch_all(&self.readers).await?;
            if batch.is_empty() {
                break;
            }
            self.busy.send_replace(true);
            let loaded = self.load().await?;
            vectors::store(
                audit,
                tokio::task::spawn_blocking(move || embed_all(&loaded.encoder, batch)).await??,
            )
            .await?;
        }
        Ok(())
    }
}

fn embed_all(encoder: &Encoder, mut batch: Vec<(i64, String)>) -> Result<Vec<(i64, Vector)>> {
    batch.sort_by_key(|(_, text)| text.len());
    let mut embedded = Vec::new();
    for group in batch.chunks(GROUP) {
        let (seqs, texts): (Vec<i64>, Vec<&str>) = group
            .iter()
            .map(|(seq, text)| (*seq, text.as_str()))
            .unzip();
        embedded.extend(seqs.into_iter().zip(encoder.embed(&texts)?));
    }
    Ok(embedded)
}
