//! What `odinn` and `odinnd` agree on: the control protocol, its replies, and where to find its
//! socket.

pub mod chore;
pub mod preferences;
pub mod replies;
mod socket;
mod state;
mod time;

pub use generated::*;
pub use socket::{Client, Connection, connect, listen};
pub use state::{StatePaths, Tenant, default_prefix};
pub use time::{Time, machine_zone};

#[allow(unused_qualifications)]
mod generated {
    tonic::include_proto!("odinn.v1");
}

/// The metadata key under which a failed call says what to do next.
pub const NEXT_ACTION: &str = "odinn-next-action-bin";

/// The most that a request body, an input file or a plan may hold.
pub const MAX_REQUEST_BYTES: usize = 16 << 20;
/// For the files of one message together. In base64 they still fit a request.
pub const MAX_ATTACHED_BYTES: usize = 11 << 20;

/// The most that a file of memories may hold.
pub const MAX_IMPORT_BYTES: usize = 256 << 20;

/// `odinnd` exits with this when another daemon holds the state folder (`EX_TEMPFAIL`).
pub const EXIT_STATE_IN_USE: u8 = 75;

/// A service exits with this when starting again would not help (`EX_CONFIG`).
pub const EXIT_CANNOT_START: u8 = 78;

/// Of both programs. `packaging/release` may set these two.
pub const VERSION: &str = match option_env!("ODINN_VERSION") {
    Some(version) => version,
    None => env!("CARGO_PKG_VERSION"),
};
pub const COMMIT: &str = match option_env!("ODINN_COMMIT") {
    Some(commit) => commit,
    None => "unknown",
};

/// As in the name of a release's archive.
pub fn platform() -> String {
    format!("{}-{}", std::env::consts::OS, architecture())
}

pub fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "x64",
        "aarch64" => "arm64",
        other => other,
    }
}
