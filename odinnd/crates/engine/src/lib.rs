//! The one path by which a tool runs, and all that decides what runs when. It knows no tool by
//! name.

pub mod approvals;
pub mod cron;
pub mod gate;
pub mod inbox;
pub mod jobs;
pub mod notices;
pub mod occurrences;
pub mod plans;
pub mod runs;
pub mod tasks;
