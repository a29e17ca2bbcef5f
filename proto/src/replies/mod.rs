//! The replies that a command reads before it goes on. The daemon writes them from these same
//! types.
//!
//! A command may meet an older daemon, so a field that is added here needs a default.

mod approvals;
mod changes;
mod drafts;
mod happenings;
mod jobs;
mod models;
mod notices;
pub mod outputs;
mod runs;
mod schedules;
mod status;
mod stored;

pub use self::{
    approvals::{
        AnsweredApproval, Approval, ApprovalEffect, ApprovalStatus, Grounds, Named, Origin,
        Provenance, Shown, TextSource,
    },
    changes::{ChangeOutcome, Conflict, ConflictCode, UndoScope},
    drafts::{Draft, DraftCommand, DraftFile, DraftOutcome, DraftReview, LeftOut},
    happenings::{
        Answered, CallStatus, CommandOutput, Delta, GivenMemory, News, Progress, Stage,
        ToolCallNews,
    },
    jobs::{Job, JobPayload, JobReply, JobStatus, RecordedTask},
    models::{
        CatalogEntry, ModelEntry, ModelList, ProposedProvider, ProviderCheck, ProviderEntry,
        ProviderMode, SavedProvider,
    },
    notices::{Notice, NoticeKind, NoticePage},
    runs::{Assessment, Pending, Picture, TaskResult, ToolEntry, ToolSafety},
    schedules::{ActiveJob, Condition, Schedule, ScheduleList, Upcoming},
    status::{EventHeading, GatewayStatus, Installation, IntegrationChanged, ServerPrompt},
    stored::Stored,
};

pub type Object = serde_json::Map<String, serde_json::Value>;

fn is_false(flag: &bool) -> bool {
    !flag
}
