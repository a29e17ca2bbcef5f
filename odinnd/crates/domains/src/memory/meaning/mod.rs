//! Finding memories and messages by meaning, with a small embedding model.
//!
//! Writes only wake a background task, which embeds whatever has no vector yet. That is all the
//! state there is, so a restart resumes by itself. The model and the vectors are in memory only
//! while they are in use.

mod corpus;
mod install;
pub mod models;
mod vectors;

use std::{path::PathBuf, sync::Arc, time::Duration};

use odinn_core::{
    audit::Audit,
    config::Config,
    error::{Context, Error, Result},
    text,
};
use odinn_encoder::{Encoder, Passage};
use serde::Serialize;
use sqlx::SqlitePool;
use tokio::{
    sync::{Mutex, Notify, RwLock, watch},
    task::spawn_blocking,
};

use self::{
    corpus::{Corpus, MEMORIES, MESSAGES},
    models::Model,
    vectors::{Vector, Vectors},
};
pub use self::{
    install::{Progress, Source},
    vectors::Probe,
};
use super::MemorySection;

/// Texts embedded for each commit.
const BATCH: u32 = 32;

/// More than a model ever reads of a text. The rest is found by its words only.
const MAX_BYTES: usize = 8 << 10;

/// A search waits for a backlog this small, up to so long, so that what was just stored is found.
const SMALL_BACKLOG: i64 = 32;
const BACKLOG_PATIENCE: Duration = Duration::from_secs(2);

const REINSTALL: &str = "Run `odinn memory model install`.";

pub struct Meaning {
    /// The folder that holds, or will hold, the model's own.
    models: PathBuf,
    /// An `odinnd`.
    program: PathBuf,
    readers: SqlitePool,
    loaded: Mutex<Option<Arc<Loaded>>>,
    /// Held while the model's folder is being changed.
    changing: Mutex<()>,
    used: Notify,
    /// Whether the background task has texts to embed.
    busy: watch::Sender<bool>,
    problem: watch::Sender<Option<Error>>,
}

struct Loaded {
    model: &'static Model,
    encoder: Arc<Mutex<Encoder>>,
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
    pub fn new(models: PathBuf, program: PathBuf, readers: SqlitePool) -> Self {
        let (loaded, changing, used, busy, problem) = Default::default();
        Self {
            models,
            program,
            readers,
            loaded,
            changing,
            used,
            busy,
            problem,
        }
    }

    /// Says that there may be new texts.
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

    pub fn installed(&self) -> Option<&'static Model> {
        models::ALL
            .into_iter()
            .find(|model| self.folder_of(model).is_dir())
    }

    pub async fn status(&self) -> Result<ModelStatus> {
        let model = self.installed().unwrap_or(&models::ENGLISH);
        let pending = if corpus::is_embedded_by(&self.readers, model).await? {
            MEMORIES.backlog(&self.readers, i64::MAX).await?
        } else {
            sqlx::query_scalar("SELECT count(*) FROM memories")
                .fetch_one(&self.readers)
                .await?
        };
        Ok(ModelStatus {
            model: model.name,
            installed: self.installed().is_some(),
            loaded: self
                .loaded
                .try_lock()
                .map_or(true, |loaded| loaded.is_some()),
            path: self.folder_of(model).to_string_lossy().into(),
            pending,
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

    /// The query's vector beside those of all memories. `None` without a working model.
    pub async fn probe(&self, query: Passage) -> Option<Probe> {
        let (loaded, query) = self.embed_query(query, &MEMORIES).await?;
        let probe = Probe::new(
            query,
            loaded.model.related,
            loaded.vectors.clone(),
            &self.readers,
        );
        probe.await.map_err(|error| self.report(error)).ok()
    }

    /// The numbers of the messages that are related to `query`, best first.
    pub async fn related_messages(&self, query: &str) -> Result<Vec<i64>> {
        let Some((loaded, query)) = self.embed_query(plain(query), &MESSAGES).await else {
            return Ok(Vec::new());
        };
        let similar =
            vectors::similar_messages(&self.readers, &query, loaded.model.related).await?;
        Ok(similar.into_iter().map(|(seq, _)| seq).collect())
    }

    async fn embed_query(&self, query: Passage, corpus: &Corpus) -> Option<(Arc<Loaded>, Vector)> {
        let model = self.installed()?;
        self.wake();
        let embedding = async {
            if !corpus::is_embedded_by(&self.readers, model).await? {
                return Ok(None);
            }
            let loaded = self.load(model).await?;
            let query = self.embed(&loaded, vec![query]).await?[0];
            let waiting =
                tokio::time::timeout(BACKLOG_PATIENCE, self.small_backlog_cleared(corpus));
            waiting
                .await
                .unwrap_or(Ok(()))
                .map(|()| Some((loaded, query)))
        };
        embedding.await.map_err(|error| self.report(error)).ok()?
    }

    /// A text that the model cannot read gets a vector of zeros, which is similar to nothing.
    async fn embed(&self, loaded: &Loaded, passages: Vec<Passage>) -> Result<Vec<Vector>> {
        let model = loaded.model;
        let mut encoder = loaded.encoder.clone().lock_owned().await;
        let embedding = spawn_blocking(move || {
            let vectors = encoder.embed(&passages).context("embed a text")?;
            let quantise = |(passage, vector): (&Passage, _)| {
                vectors::quantise(if model.can_read(&passage.text) {
                    vector
                } else {
                    &[]
                })
            };
            Ok(passages
                .iter()
                .zip(vectors.iter().map(|vector| &vector[..]))
                .map(quantise)
                .collect())
        });
        let embedded: Result<_> = embedding.await?;
        if embedded.is_err() {
            // Its process has died, and the next use starts another.
            self.unload().await;
        }
        embedded
    }

    fn folder_of(&self, model: &Model) -> PathBuf {
        self.models.join(model.name)
    }

    fn report(&self, error: Error) {
        if self.problem.send_replace(Some(error.clone())).is_none() {
            tracing::warn!("memories are found by their words alone: {error}");
        }
    }

    async fn load(&self, model: &'static Model) -> Result<Arc<Loaded>> {
        let mut slot = self.loaded.lock().await;
        if let Some(loaded) = slot
            .as_ref()
            .filter(|loaded| loaded.model.name == model.name)
        {
            return Ok(loaded.clone());
        }
        let (program, folder) = (self.program.clone(), self.folder_of(model));
        let starting = spawn_blocking(move || {
            model
                .files
                .iter()
                .try_for_each(|file| model.check(file, &folder))?;
            Encoder::start(&program, &folder).context("start the embedding model")
        });
        let encoder = starting.await?.map_err(|error| error.hint(REINSTALL))?;
        self.problem.send_replace(None);
        let loaded = Loaded {
            model,
            encoder: Arc::new(Mutex::new(encoder)),
            vectors: Arc::default(),
        };
        Ok(slot.insert(Arc::new(loaded)).clone())
    }

    async fn unload(&self) {
        drop(self.loaded.lock().await.take());
        odinn_core::store::shrink(&self.readers).await;
        odinn_core::heap::trim();
    }

    async fn small_backlog_cleared(&self, corpus: &Corpus) -> Result<()> {
        let mut progress = self.busy.subscribe();
        while (1..=SMALL_BACKLOG).contains(&corpus.backlog(&self.readers, SMALL_BACKLOG + 1).await?)
            && progress.changed().await.is_ok()
        {}
        Ok(())
    }

    async fn catch_up(&self, audit: &Audit) -> Result<()> {
        while let Some(model) = self.installed() {
            if !corpus::is_embedded_by(&self.readers, model).await? {
                corpus::start_over(audit, model).await?;
            }
            if !self.embed_batch(audit, model, &MEMORIES).await?
                && !self.embed_batch(audit, model, &MESSAGES).await?
            {
                break;
            }
        }
        Ok(())
    }

    /// False if there was none.
    async fn embed_batch(
        &self,
        audit: &Audit,
        model: &'static Model,
        corpus: &'static Corpus,
    ) -> Result<bool> {
        let batch = corpus.next(&self.readers, BATCH).await?;
        if batch.is_empty() {
            return Ok(false);
        }
        self.busy.send_replace(true);
        let (seqs, passages): (Vec<_>, _) = batch
            .into_iter()
            .map(|(seq, text)| (seq, plain(&text)))
            .unzip();
        let vectors = self.embed(&*self.load(model).await?, passages).await?;
        corpus
            .store(audit, seqs.into_iter().zip(vectors).collect())
            .await?;
        Ok(true)
    }
}

fn plain(text: &str) -> Passage {
    Passage {
        text: text::first_bytes(text, MAX_BYTES).into(),
        emphasis: Vec::new(),
    }
}
