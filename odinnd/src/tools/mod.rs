//! The built-in tools: thin, typed declarations over the domains below.

mod basic;
mod git;
mod memory;
mod records;
mod workspace;

use std::sync::Arc;

use sqlx::SqlitePool;

use crate::memory::Library;
use crate::runs::Tool;
use crate::store::Scrubber;

/// What tools use beyond their call.
pub struct Domains {
    pub readers: SqlitePool,
    pub scrubber: Arc<Scrubber>,
    pub library: Arc<Library>,
}

pub fn all(domains: &Domains) -> Vec<Tool> {
    let families =
        [basic::tools(), git::tools(), memory::tools(domains), records::tools(domains), workspace::tools()];
    families.into_iter().flatten().collect()
}
