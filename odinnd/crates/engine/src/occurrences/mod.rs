//! What becomes of one run of a schedule: where its news goes, and what the schedule keeps of it.
//! It is apart from `cron`, as jobs and the agent report here too.

mod delivery;
pub mod outcome;

pub use self::delivery::Delivery;
