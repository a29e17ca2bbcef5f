//! The Odinn daemon. `docs/architecture.md` is the map.

mod admin;
pub mod daemon;
mod doors;
mod extensions;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod services;
