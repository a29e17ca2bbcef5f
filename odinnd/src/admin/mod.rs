//! What the operator does to Odinn itself.

pub mod exports;
pub mod lifecycle;
pub mod mcp;
pub mod reports;
pub mod settings;
pub mod short_ids;
pub mod skills;
