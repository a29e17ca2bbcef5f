//! What `odinn` and `odinnd` agree on: the control protocol and where to find its socket.

mod socket;
mod state;

pub use generated::*;
pub use socket::{Client, Connection, connect, listen};
pub use state::StatePaths;

#[allow(unused_qualifications)]
mod generated {
    tonic::include_proto!("odinn.v1");
}

/// The metadata key under which a failed call says what to do next.
pub const NEXT_ACTION: &str = "odinn-next-action-bin";

/// The most that a request body, an input file or a plan may hold.
pub const MAX_REQUEST_BYTES: usize = 16 << 20;

/// The most that a file of memories may hold.
pub const MAX_IMPORT_BYTES: usize = 256 << 20;

/// `odinnd` exits with this when another daemon holds the state folder (`EX_TEMPFAIL`).
pub const EXIT_STATE_IN_USE: u8 = 75;
