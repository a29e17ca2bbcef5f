use serde::{Deserialize, Serialize};

use crate::json::Object;

/// What a tool tells the operator about a call that waits for them. It is sealed with the call.
#[derive(Default, Serialize, Deserialize)]
pub struct Explanation {
    /// Completes "X asks to …".
    pub summary: String,
    /// Stands for what was shown. The tool gets it back, and refuses to do anything else.
    pub binding: Option<String>,
    pub warning: Option<String>,
    pub diff: Option<String>,
    /// More fields for the approval's `effect`.
    pub effect: Object,
    /// With that binding it will change nothing, so a model needs no consent for it.
    pub is_harmless: bool,
}
