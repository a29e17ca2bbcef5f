use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{JobStatus, Object};
use crate::Time;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Schedule {
    pub id: String,
    pub name: String,
    /// A crontab line, or else `@once`, `@hook` or `@watch`.
    pub schedule: String,
    /// The time of one that runs once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hook: Option<String>,
    /// A folder in the workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watch: Option<String>,
    /// Of a hook or a watch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_per_hour: Option<u32>,
    pub timezone: String,
    pub enabled: bool,
    /// `reminder` for a reminder, whose input is its `text`.
    pub tool: String,
    pub input: Object,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<Condition>,
    #[serde(default)]
    pub to_inbox: bool,
    #[serde(default)]
    pub last_answer: bool,
    /// The session in which it was asked for, and which gets its answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    pub workspace: String,
    pub timeout_ms: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deliver_to: Option<String>,
    /// In the year 9999 if no time is to come.
    pub next_run_at: Time,
    #[serde(flatten)]
    pub times: Upcoming,
    pub created_at: Time,
    pub updated_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_run_at: Option<Time>,
    /// `ok` or `error`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_status: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_error: Option<String>,
    /// The job of its latest run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_job_id: Option<String>,
    /// In a row. The fifth disables it.
    pub failures: u32,
    /// Its latest job, until that has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub active_job: Option<ActiveJob>,
}

/// A call of a reading tool. The schedule's own call is made only if its result has changed.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    pub tool: String,
    #[serde(default)]
    pub input: Object,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "sqlx", derive(sqlx::FromRow))]
pub struct ActiveJob {
    pub id: String,
    pub status: JobStatus,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ScheduleOutlook")]
pub struct Upcoming {
    /// The schedule in words.
    pub description: String,
    /// The next three times, or as many as there are.
    pub upcoming: Vec<Time>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Schedules")]
pub struct ScheduleList {
    pub enabled: bool,
    /// By name, then id.
    pub jobs: Vec<Schedule>,
    pub next_wake: Option<Time>,
}
