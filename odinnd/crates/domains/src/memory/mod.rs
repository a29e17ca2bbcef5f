//! Long-term memory, found by its words and, once the model is installed, by its meaning.

pub mod browse;
pub mod compact;
mod filter;
pub mod import;
pub mod meaning;
mod pool;
mod rank;
pub mod recall;
mod record;
mod table;
pub mod write;

use sqlx::SqlitePool;

use self::{import::Uploads, meaning::Meaning, pool::Pools};
pub use self::{
    record::NewMemory,
    table::{StoredMemory, texts_by_id},
};

/// What memory keeps outside the database.
pub struct Library {
    readers: SqlitePool,
    pools: Pools,
    pub meaning: Meaning,
    pub uploads: Uploads,
}

impl Library {
    pub fn new(readers: SqlitePool, meaning: Meaning) -> Self {
        Self {
            readers,
            pools: Pools::default(),
            meaning,
            uploads: Uploads::default(),
        }
    }
}
