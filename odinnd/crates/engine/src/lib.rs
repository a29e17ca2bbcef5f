//! The one path by which a tool runs, and all that decides what runs when. It knows no tool by
//! name.

pub mod approvals;
pub mod cron;
pub mod gate;
pub mod jobs;
pub mod plans;
pub mod runs;
mod schedule_outcomes;
pub mod tasks;
