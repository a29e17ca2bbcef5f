//! Long-term memory, found by its words and, once the model is installed, by its meaning.

pub mod browse;
pub mod chats;
pub mod compact;
mod details;
mod filter;
mod fusion;
pub mod import;
pub mod lessons;
pub mod meaning;
mod period;
mod pool;
pub mod profile;
mod rank;
pub mod recall;
mod record;
pub mod suggestions;
mod table;
pub mod write;

use odinn_core::{config::Section, json::Bounded};
use serde::Deserialize;
use sqlx::SqlitePool;
use tokio::sync::Notify;

use self::{import::Uploads, meaning::Meaning, pool::Pools};
pub use self::{
    period::Period,
    record::{Memory, NewMemory, Origin, SUMMARY_CHARS, Via},
    table::{StoredMemory, texts_by_id},
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MemorySection {
    model_idle_seconds: Bounded<1, 86_400, 300>,
    /// What `agent.run` does unless it is told; both are on by default.
    pub auto_recall: Option<bool>,
    pub auto_compact: Option<bool>,
    pub learn: Learning,
    /// A chat that has been quiet for so long is over.
    pub learn_after_seconds: Bounded<1, 86_400, 60>,
}

impl Section for MemorySection {
    const KEY: &str = "memory";
}

/// What becomes of the lasting facts in the owner's messages.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Learning {
    #[default]
    Off,
    Suggest,
    Auto,
}

/// What memory keeps outside the database.
pub struct Library {
    readers: SqlitePool,
    pools: Pools,
    pub meaning: Meaning,
    pub uploads: Uploads,
    /// Told when there may be new messages to learn from.
    pub has_lessons: Notify,
}

impl Library {
    pub fn new(readers: SqlitePool, meaning: Meaning) -> Self {
        Self {
            readers,
            pools: Pools::default(),
            meaning,
            uploads: Uploads::default(),
            has_lessons: Notify::new(),
        }
    }
}
