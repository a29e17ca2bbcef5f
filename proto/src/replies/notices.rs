use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Time;

/// Something that the owner is told without asking.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Notice {
    /// It only rises, and is the same if the notice is sent again.
    pub seq: i64,
    pub at: Time,
    pub kind: NoticeKind,
    pub title: String,
    pub text: String,
    /// The id of its run, its approval or its schedule.
    pub subject: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    /// The chat that has been told already.
    #[serde(skip)]
    pub told: Option<String>,
    /// When it was due, if it came late.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due_at: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(rename_all = "lowercase"))]
pub enum NoticeKind {
    Reminder,
    /// A schedule's answer, or its tool's result.
    Answer,
    /// A call waits for approval.
    Question,
    /// A schedule has stopped for failing.
    Paused,
    /// Work may or may not have taken effect.
    Review,
    /// The answer of a job, or of a turn that nobody watched to its end.
    Finished,
    /// The owner is trying a target out.
    Test,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NoticePage {
    /// Oldest first. One whose question has been answered, or whose text was erased, is left out.
    pub notices: Vec<Notice>,
    /// The `after` of the next page.
    pub next_after: i64,
    /// The `seq` of the latest notice of all.
    pub latest_seq: i64,
}
