//! Tools, and the one path by which any of them runs: admit, execute, record.

mod admit;
mod attempt;
mod call;
mod claims;
mod commit;
mod execute;
mod executor;
mod output;

mod extension;
mod folder;

mod forecast;
mod id;
mod ledger;
mod observer;
mod offer;
mod pages;

mod projection;
mod registry;
mod repeat;
mod schedule_ref;
mod stopwatch;
mod tool;
mod trail;
mod tries;

use std::{path::PathBuf, sync::Arc};

use odinn_core::json::{self, Object};
use odinn_domains::channels::queue::ReplyTo;
pub use odinn_proto::replies::{Assessment, TaskResult};
use serde::{Deserialize, Serialize};

pub use self::{
    attempt::{Attempt, Child, Ending},
    call::{CHILD_ACTOR, Call},
    claims::Claim,
    commit::{CommitExtras, CommitHook},
    executor::{Executor, check_label},
    extension::{Extension, ModelNeed, ModelUse, Stage, TOKEN_FIELD},
    folder::{FOLDER_FIELD, with_folder_field},
    id::RunId,
    ledger::Ledger,
    observer::{AnswerFilter, Filtered, Happening, Observer},
    offer::{Exposure, ModelsChoice, Offer, Place},
    output::{Assessed, Output, Product},
    projection::{Keep, Projection, Rule},
    registry::Registry,
    repeat::Prior,
    schedule_ref::{Late, ScheduleRef, Sequel},
    stopwatch::Stopwatch,
    tool::{Input, Tool},
    tries::{CommitRetries, RETRY},
};
pub use crate::approvals::{
    Explanation, NewGrant,
    pause::{Driven, Resumed},
};
use crate::gate::Capabilities;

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

impl Request {
    /// Under an id that is made up, and with no reason given.
    pub fn new(tool: &str, input: Object, caller: Caller) -> Self {
        Self {
            id: None,
            tool: tool.into(),
            input,
            caller,
            reason: None,
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Caller {
    /// A label for the record. It grants nothing.
    pub actor: String,
    /// Only the operator's own door names one; all others work in the assigned workspace.
    pub workspace: Option<PathBuf>,
    /// The one that led to the call. Nobody is watching then, so an approval waits longer.
    pub schedule: Option<Arc<ScheduleRef>>,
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
    /// The chat that gets its answer, and the questions of all that it calls.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<ReplyTo>,
    /// What led to the call belongs to the daemon, so no caller is blocked on it.
    #[serde(default, skip_serializing_if = "json::is_false")]
    pub is_detached: bool,
    /// The id of the draft that stands in for the workspace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub draft: Option<String>,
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
        self.model.is_none() && self.schedule.is_none() && !self.is_confined()
    }

    /// It is another run's helper, and stays where that has put it.
    fn is_confined(&self) -> bool {
        self.bounds.cannot_wait || self.is_delegated()
    }

    pub(crate) fn heeds_grants(&self) -> bool {
        self.model
            .is_none_or(|choice| !choice.exposure.includes(Exposure::UNTRUSTED))
    }

    pub fn is_in_background(&self) -> bool {
        self.schedule.is_some() || self.submitted
    }

    /// The schedule whose own call this is, rather than one that such a call has made.
    pub fn own_schedule(&self) -> Option<&Arc<ScheduleRef>> {
        self.schedule.as_ref().filter(|_| self.ancestors.is_empty())
    }

    /// It holds only a share of another run's authority, and answers to that run alone.
    pub fn is_delegated(&self) -> bool {
        self.bounds.capabilities.is_some() && !self.ancestors.is_empty()
    }

    /// One who works in the assigned workspace.
    pub fn named(actor: &str) -> Self {
        Self {
            actor: actor.into(),
            ..Self::default()
        }
    }
}
