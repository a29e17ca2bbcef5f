//! Tools, and the one path by which any of them runs: admit, execute, record.

pub mod approvals;
mod attempt;
mod call;
mod claims;
mod executor;
mod explanation;
mod extension;
mod grants;
mod id;
mod ledger;
mod observer;
mod offer;
mod pages;
pub mod pauses;
mod projection;
mod registry;
mod repeat;
mod tool;
mod trail;
mod tries;

use std::path::PathBuf;

use odinn_core::json::{self, Object};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::attempt::{Attempt, Child, Ending, Given, Keeper};
pub use self::call::Call;
pub use self::claims::Claim;
pub use self::executor::{Executor, check_label};
pub use self::explanation::Explanation;
pub use self::extension::{Extension, ModelNeed, ModelUse, Stage, TOKEN_FIELD};
pub use self::grants::NewGrant;
pub use self::id::RunId;
pub use self::ledger::Ledger;
pub use self::observer::{Fresh, Happening, Observer, Veil};
pub use self::offer::{Exposure, ModelsChoice, Offer};
pub use self::pauses::{Driven, Resumed};
pub use self::projection::{Keep, Projection, Rule};
pub use self::registry::Registry;
pub use self::repeat::Prior;
pub use self::tool::{Input, Output, Tool};
pub use self::tries::{RETRY, Tries};
use crate::gate::{Capabilities, Capability, Declaration};

/// A call of one tool.
#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    /// Makes the call idempotent. Without one, an id is made up.
    pub id: Option<RunId>,
    pub tool: String,
    pub input: Object,
    pub caller: Caller,
    pub reason: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Caller {
    /// A label for the record. It grants nothing.
    pub actor: String,
    /// Only the operator's own door names one; all others work in the assigned workspace.
    pub workspace: Option<PathBuf>,
    /// The one that led to the call. Nobody is watching then, so an approval waits longer.
    pub schedule: Option<Schedule>,
    /// The call was submitted as a job. One that a schedule made was not.
    pub submitted: bool,
    /// The plans and runs that led to the call, outermost first.
    pub ancestors: Vec<String>,
    /// Present if a model chose the call.
    pub model: Option<ModelsChoice>,
    /// Odinn put the call together, for a route, a command or a run of its own.
    #[serde(default, skip_serializing_if = "json::is_false")]
    pub is_composed: bool,
    #[serde(default, skip_serializing_if = "Bounds::are_none")]
    pub bounds: Bounds,
}

/// What holds a call, and every call that it makes, to less than policy allows.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    pub capabilities: Option<Capabilities>,
    /// A call that needs approval fails, since what led to it cannot pause.
    pub cannot_wait: bool,
}

impl Bounds {
    fn are_none(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Schedule {
    pub id: String,
    pub name: String,
}

impl Caller {
    /// The same caller, for a call that `parent` makes.
    pub fn under(mut self, parent: &RunId) -> Self {
        self.ancestors.push(parent.to_string());
        self
    }

    pub fn composed(self) -> Self {
        Self {
            is_composed: true,
            ..self
        }
    }

    /// A person or a script has named the tool and its input.
    pub fn is_direct(&self) -> bool {
        !self.is_composed && self.is_operator()
    }

    fn is_operator(&self) -> bool {
        self.model.is_none() && self.schedule.is_none() && !self.bounds.cannot_wait
    }

    fn heeds_grants(&self) -> bool {
        self.model
            .is_none_or(|choice| !choice.exposure.includes(Exposure::UNTRUSTED))
    }

    pub fn is_in_background(&self) -> bool {
        self.schedule.is_some() || self.submitted
    }

    /// One who works in the assigned workspace.
    pub fn named(actor: &str) -> Self {
        Self {
            actor: actor.into(),
            ..Self::default()
        }
    }
}

#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaskResult {
    pub id: RunId,
    pub tool: &'static str,
    capability: Capability,
    capabilities: &'static [Capability],
    ok: bool,
    pub output: Value,
    /// The id had completed before: nothing ran, and `output` is the recorded form.
    #[serde(skip_serializing_if = "json::is_false")]
    replayed: bool,
    #[serde(skip_serializing_if = "json::is_false")]
    content_unavailable_on_replay: bool,
}

impl TaskResult {
    /// Why a change to files was not made, though its run has completed.
    pub fn conflict(&self) -> Option<String> {
        Some(format!(
            "nothing was written: {}",
            self.output["conflicts"][0]["message"].as_str()?
        ))
    }

    fn new(id: RunId, tool: &'static Declaration, output: Value) -> Self {
        Self {
            id,
            tool: tool.name,
            capability: tool.main_capability(),
            capabilities: tool.capabilities,
            ok: true,
            output,
            replayed: false,
            content_unavailable_on_replay: false,
        }
    }
}
