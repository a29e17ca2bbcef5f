//! What the daemon says about itself. No report holds a credential.

mod diagnostics;
mod sandbox;
mod status;

pub use self::diagnostics::{Diagnostics, Finding, Postmortem};
pub use self::sandbox::SandboxStatus;
pub use self::status::{OperatorStatus, Status};

pub use odinn_proto::VERSION;
