//! The Odinn daemon. `docs/architecture.md` is the map.

mod admin;
pub mod daemon;
mod doors;
mod extensions;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod services;
