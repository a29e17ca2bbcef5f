//! What every part of the daemon stands on: the store, the audit, settings, secrets and the
//! network. It knows of no tool, job or door.

pub mod audit;
pub mod clock;
pub mod config;
pub mod digest;
pub mod error;
pub mod heap;
pub mod json;
pub mod log;
pub mod net;
pub mod paging;
pub mod secrets;
pub mod state;
pub mod store;
#[cfg(feature = "testing")]
pub mod testing;
pub mod text;
