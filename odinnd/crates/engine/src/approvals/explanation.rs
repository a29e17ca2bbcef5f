//! What the operator is told about a call that waits for them. It is kept apart from the call's
//! input.

use odinn_core::{json::Object, text::visible};
use odinn_proto::replies::Shown;
use serde::{Deserialize, Serialize};

/// The tool's own account. It is sealed beside the call.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Explanation {
    /// Completes "X asks to …".
    pub summary: String,
    /// Stands for what was shown. The tool gets it back, and refuses to do anything else.
    pub binding: Option<String>,
    pub warning: Option<String>,
    /// What led to the call. It has been through [`visible::text`].
    pub account: Option<String>,
    pub diff: Option<String>,
    /// `diff` has been through [`visible::text`], as it could not be a string otherwise.
    pub is_diff_escaped: bool,
    /// The arguments whose whole effect is in `diff`.
    pub in_diff: Vec<String>,
    /// More fields for the approval's `effect`.
    pub effect: Object,
    /// With that binding it will change nothing, so a model needs no consent for it.
    pub is_harmless: bool,
}

impl Explanation {
    pub(super) fn shown(&self, summary: &str, workspace: &str, input: &Object) -> Shown {
        let arguments: Object = input
            .iter()
            .filter(|(name, _)| !self.in_diff.contains(name))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        let escape = |diff: &String| {
            if self.is_diff_escaped {
                diff.clone()
            } else {
                visible::text(diff.as_bytes())
            }
        };
        Shown {
            summary: visible::line(summary),
            grounds: Vec::new(),
            workspace: visible::line(workspace),
            warning: self.warning.as_deref().map(visible::line),
            account: self.account.clone(),
            arguments: visible::json(&arguments),
            diff: self.diff.as_ref().map(escape),
        }
    }
}
