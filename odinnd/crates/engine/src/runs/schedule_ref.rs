//! What a scheduled run carries of its schedule, which may be edited or removed meanwhile.

use odinn_core::{
    clock::Time,
    json::{self, Object},
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ScheduleRef {
    pub id: String,
    pub name: String,
    /// The session in which it was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    /// The tool's result goes to the inbox.
    #[serde(skip_serializing_if = "json::is_false")]
    pub to_inbox: bool,
    #[serde(skip_serializing_if = "json::is_false")]
    pub shows_last_answer: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub late: Option<Late>,
    /// Present if the call is the schedule's condition.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequel: Option<Sequel>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Late {
    pub due_at: Time,
    pub in_words: String,
}

/// The call to make if a condition's result has changed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Sequel {
    pub tool: String,
    pub input: Object,
    pub timeout_ms: u32,
}
