use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Object;
use crate::Time;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Schedule {
    pub id: String,
    pub name: String,
    pub schedule: String,
    pub timezone: String,
    pub enabled: bool,
    pub tool: String,
    pub input: Object,
    pub workspace: String,
    pub timeout_ms: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deliver_to: Option<String>,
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
    /// In a row. The fifth disables it.
    pub failures: u32,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ScheduleOutlook")]
pub struct Upcoming {
    /// The schedule in words.
    pub description: String,
    /// The next three times.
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
