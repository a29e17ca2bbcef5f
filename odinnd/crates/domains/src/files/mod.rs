//! The owner's files: reading them, changing them so that it can be undone, and their Git history.

pub mod changes;
pub mod git;
pub mod workspace;
