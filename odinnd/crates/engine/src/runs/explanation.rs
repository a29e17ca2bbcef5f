//! What the operator is told about a call that waits for them. It is kept apart from the call's input.

use odinn_core::json::Object;
use odinn_core::text::visible;
use schemars::JsonSchema;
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

/// What every door puts before the operator. Control codes, invisible characters and odd bytes are escaped.
#[derive(Clone, Serialize, JsonSchema)]
#[schemars(rename = "ApprovalShown")]
pub struct Shown {
    summary: String,
    workspace: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
    /// As indented JSON: every argument, but for the text that `diff` shows.
    arguments: String,
    /// Odinn's own account of a change to files. No argument ever appears here.
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
}

impl Shown {
    pub(super) fn new(
        summary: &str,
        workspace: &str,
        input: &Object,
        explanation: &Explanation,
    ) -> Self {
        let Explanation {
            warning,
            diff,
            is_diff_escaped,
            in_diff,
            ..
        } = explanation;
        let arguments: Object = (input.iter().filter(|(name, _)| !in_diff.contains(name)))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        let escape = |diff: &String| {
            if *is_diff_escaped {
                diff.clone()
            } else {
                visible::text(diff.as_bytes())
            }
        };
        Self {
            summary: visible::line(summary),
            workspace: visible::line(workspace),
            warning: warning.as_deref().map(visible::line),
            arguments: visible::json(&arguments),
            diff: diff.as_ref().map(escape),
        }
    }

    pub fn as_text(&self) -> String {
        let heading = format!("{}, in {}:", self.summary, self.workspace);
        let parts = [
            Some(&heading),
            self.warning.as_ref(),
            Some(&self.arguments),
            self.diff.as_ref(),
        ];
        parts
            .into_iter()
            .flatten()
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join("\n\n")
    }
}
