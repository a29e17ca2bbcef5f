//! Projects, sessions, messages and goals.
//!
//! Each function takes a connection that is already in a transaction, and does one tool's work.

pub mod asides;
mod fields;
pub mod goals;
pub mod messages;
pub mod owners;
pub mod projects;
pub mod sessions;

pub use self::fields::{Label, Prose, ShortText, Stamp, Tags, is_made_id, new_id};
