//! Long-term memory, found by its words and, once the model is installed, by its meaning.

pub mod browse;
pub mod compact;
mod filter;
pub mod import;
pub mod meaning;
mod rank;
pub mod recall;
mod record;
mod table;
pub mod write;

use sqlx::SqlitePool;

use self::import::Uploads;
use self::meaning::Meaning;

/// What memory keeps outside the database.
pub struct Library {
    readers: SqlitePool,
    pub meaning: Meaning,
    pub uploads: Uploads,
}

impl Library {
    pub fn new(readers: SqlitePool, meaning: Meaning) -> Self {
        Self { readers, meaning, uploads: Uploads::default() }
    }
}
