//! The replies that a command reads before it goes on. The daemon writes them from these same
//! types.
//!
//! A command may meet an older daemon, so a field that is added here needs a default.

mod approvals;
mod changes;
mod happenings;
mod jobs;
mod models;
pub mod outputs;
mod runs;
mod schedules;
mod status;
mod stored;

pub use self::approvals::{AnsweredApproval, Approval, ApprovalEffect, ApprovalStatus, Shown};
pub use self::changes::{ChangeOutcome, Conflict, ConflictCode, UndoScope};
pub use self::happenings::{CallStatus, Delta, News, Progress, Stage, ToolCallNews};
pub use self::jobs::{Job, JobPayload, JobReply, JobStatus, RecordedTask};
pub use self::models::{
    CatalogEntry, ModelEntry, ModelList, ProposedProvider, ProviderCheck, ProviderEntry,
    ProviderMode, SavedProvider,
};
pub use self::runs::{Assessment, Pending, TaskResult, ToolEntry, ToolSafety};
pub use self::schedules::{Schedule, ScheduleList, Upcoming};
pub use self::status::{EventHeading, GatewayStatus, Installation, IntegrationChanged};
pub use self::stored::Stored;

pub type Object = serde_json::Map<String, serde_json::Value>;

fn is_false(flag: &bool) -> bool {
    !flag
}
