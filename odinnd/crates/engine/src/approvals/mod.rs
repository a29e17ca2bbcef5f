//! The way of a call that needs the operator's word, in the order in which it goes:
//!
//! 1. [`ask`]: whether a call needs approval, and if so, the question.
//! 2. [`pause`]: a run that made the call seals its state, in the commit that stores the question.
//!    One question may hold several calls, each with an approval of its own.
//! 3. [`answer`]: the operator approves, and exactly what was asked is run; or denies.
//!    If nobody answers, [`expiry`] does.
//! 4. [`resume`]: the paused run goes on, once it has the outcome of each.
//!
//! Each step is one commit, so a daemon that dies between two of them is carried on by the next.

mod answer;
mod ask;
mod expiry;
mod explanation;
mod grants;
mod grounds;
mod listing;
pub mod origin;
mod patience;
pub mod pause;
mod resume;
pub mod table;
mod watchers;

pub use odinn_proto::replies::Approval;

pub use self::{
    answer::{Answer, Reason, UsedApproval},
    ask::Question,
    explanation::Explanation,
    grants::NewGrant,
    listing::PendingApproval,
    patience::ApprovalsSection,
    watchers::{Stretch, Watching, withdraw},
};
pub(crate) use self::{ask::Consent, resume::Outcomes, watchers::Watchers};

/// The codes of the errors that a paused run gets for a call that did not run.
pub const DENIED: &str = "APPROVAL_DENIED";
pub const EXPIRED: &str = "APPROVAL_EXPIRED";
