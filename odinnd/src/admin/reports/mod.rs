//! What the daemon says about itself. No report holds a credential.

mod channels;
mod diagnostics;
mod measures;
mod sandbox;
mod status;
mod workbench;

pub use odinn_proto::VERSION;

pub use self::{
    channels::{ChannelList, ChannelReport},
    diagnostics::{Diagnostics, Finding, Postmortem},
    measures::{Measure, measures},
    sandbox::SandboxStatus,
    status::{OperatorStatus, Status},
    workbench::WorkbenchStatus,
};

/// Runemark, Gatewatch, Norn Restore and Raven Route, which are always there.
const CORE_ADVANCED: [&str; 4] = ["proof", "sentinel", "rewind", "darwin"];
