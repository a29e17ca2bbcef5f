//! What Odinn works on. Each domain has its own SQL and settings, and knows nothing of policy or of
//! runs.

pub mod channels;
pub mod drafts;
pub mod experimental;
pub mod files;
pub mod memory;
pub mod models;
pub mod moment;
pub mod notices;
pub mod outside;
pub mod records;
pub mod sandbox;
pub mod skills;
