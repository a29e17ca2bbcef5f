//! Gatewatch: decides whether a tool call may run. It does no I/O, so a preview and a real call
//! get the same decision from the same code.

mod arguments;
mod capability;
mod catalog;
mod declaration;
mod grants;
mod invariant;
mod policy;
mod preview;
mod regrant;

use odinn_core::json::Object;
use schemars::JsonSchema;
use serde::Serialize;

pub use self::{
    arguments::Arguments,
    capability::{Capabilities, Capability, CapabilityEntry},
    catalog::Catalog,
    declaration::{Content, Declaration, Safety, Switch},
    grants::Migration,
    invariant::{Evaluation, Invariant, check_all as check_invariants},
    policy::{Policy, PolicySection, ScopedGrant, Security},
    preview::{Preview, PreviewRequest},
};

/// A call that asks to run.
pub struct Ask<'a> {
    pub tool: &'a str,
    pub input: &'a Object,
    /// What the delegating parent holds. By default, all that the policy grants the tool.
    pub parent: Option<Capabilities>,
    /// What the call asks for. By default, what the tool declares.
    pub requested: Option<Capabilities>,
    pub is_submitted_job: bool,
    /// A model makes the call, and was not offered the tool.
    pub is_withheld: bool,
    pub is_scheduled: bool,
    pub is_models: bool,
    /// Neither a model, a schedule nor another tool has chosen the call.
    pub is_operators: bool,
}

/// Why a call is refused, in the order in which the checks are made.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(
    tag = "code",
    rename_all = "SCREAMING_SNAKE_CASE",
    rename_all_fields = "camelCase"
)]
pub enum Denial {
    UnknownTool,
    ToolDisabled {
        #[serde(skip)]
        hint: &'static str,
    },
    ToolDenied,
    CapabilityDenied {
        capabilities: Capabilities,
    },
    SecuritySurfaceDisabled,
    InputTooLarge {
        input_bytes: usize,
    },
    PolicyInvariantBlocked {
        invariant_id: String,
    },
    RequiredCapabilityMissing {
        missing_for_tool: Capabilities,
    },
    ToolCapabilityMismatch {
        outside_tool: Capabilities,
    },
    ChildCapabilityEscalation {
        outside_parent: Capabilities,
    },
    DurableJobRequired,
    ToolNotOffered,
    LiveOnlyTool,
    ScheduledRun,
    OperatorRequired,
}

pub struct Decision {
    pub declared: Capabilities,
    /// The part of `declared` that the policy grants.
    granted: Capabilities,
    parent: Capabilities,
    requested: Capabilities,
    pub invariants: Vec<Evaluation>,
    pub verdict: Result<Admitted, Denial>,
}

/// Proof that the gate let a call through. A tool cannot be run without one.
pub struct Admitted {
    declaration: &'static Declaration,
}

impl Admitted {
    pub fn declaration(&self) -> &'static Declaration {
        self.declaration
    }
}

impl Decision {
    pub fn effective(&self) -> Capabilities {
        if self.verdict.is_ok() {
            self.requested.clone()
        } else {
            Capabilities::default()
        }
    }

    pub fn needs_approval(&self) -> bool {
        let by_nature = self
            .verdict
            .as_ref()
            .is_ok_and(|admitted| admitted.declaration.safety.requires_approval);
        by_nature || self.approval_invariant().is_some()
    }

    /// The invariant that wants the operator's approval for this call, if one does.
    pub fn approval_invariant(&self) -> Option<&Evaluation> {
        self.invariants
            .iter()
            .find(|evaluation| evaluation.asks_for_approval())
    }
}

pub fn decide(policy: &Policy, ask: Ask<'_>) -> Decision {
    let declaration = policy.declaration(ask.tool);
    let declared = declaration
        .map(Declaration::capabilities)
        .unwrap_or_default();
    let granted = policy.grants.held_by(ask.tool, &declared);
    let parent = ask.parent.unwrap_or_else(|| granted.clone());
    let requested = ask.requested.unwrap_or_else(|| declared.clone());
    let arguments = declaration.map_or(Arguments::FOREIGN, |tool| tool.arguments);
    let invariants: Vec<_> = policy
        .section
        .invariants
        .iter()
        .map(|rule| rule.evaluate(ask.tool, arguments, ask.input))
        .collect();

    let check = || {
        let declaration = declaration.ok_or(Denial::UnknownTool)?;
        policy.permits(declaration)?;
        let input_bytes = arguments.counted_bytes(ask.input);
        if input_bytes > policy.section.max_input_bytes.get() {
            return Err(Denial::InputTooLarge { input_bytes });
        }
        if let Some(blocking) = invariants.iter().find(|evaluation| evaluation.blocks()) {
            return Err(Denial::PolicyInvariantBlocked {
                invariant_id: blocking.invariant_id.clone(),
            });
        }
        declared
            .within(&requested)
            .map_err(|missing_for_tool| Denial::RequiredCapabilityMissing { missing_for_tool })?;
        requested
            .within(&declared)
            .map_err(|outside_tool| Denial::ToolCapabilityMismatch { outside_tool })?;
        requested
            .within(&parent)
            .map_err(|outside_parent| Denial::ChildCapabilityEscalation { outside_parent })?;
        if declaration.only_as_job && !ask.is_submitted_job {
            return Err(Denial::DurableJobRequired);
        }
        if ask.is_withheld {
            return Err(Denial::ToolNotOffered);
        }
        // Such a tool asks each account whether it allows schedules.
        let is_left_to_tool = ask.is_models && declaration.serves_schedules.is_some();
        if ask.is_scheduled && declaration.is_live_only && !is_left_to_tool {
            return Err(Denial::LiveOnlyTool);
        }
        if ask.is_scheduled && declaration.changes_schedules {
            return Err(Denial::ScheduledRun);
        }
        if declaration.needs_operator && !ask.is_operators {
            return Err(Denial::OperatorRequired);
        }
        Ok(Admitted { declaration })
    };
    let verdict = check();
    Decision {
        declared,
        granted,
        parent,
        requested,
        invariants,
        verdict,
    }
}

impl Denial {
    pub fn reason(&self, tool: &str) -> String {
        match self {
            Self::UnknownTool => format!("there is no tool named {tool}"),
            Self::DurableJobRequired => {
                format!("{tool} runs only as a job that is submitted for it")
            }
            Self::ToolNotOffered => format!("{tool} was not offered to the model"),
            Self::ToolDisabled { .. } => format!("{tool} is turned off"),
            Self::OperatorRequired => format!("only the operator may call {tool}"),
            Self::LiveOnlyTool => format!("{tool} is live-only, so no schedule may call it"),
            Self::ScheduledRun => format!("a scheduled run may not call {tool}"),
            Self::ToolDenied => format!("{tool} is listed in policy.deniedTools"),
            Self::CapabilityDenied { capabilities } => {
                format!("{tool} needs {capabilities}, which policy does not grant")
            }
            Self::SecuritySurfaceDisabled => {
                format!("{tool} is off, as policy.security.web.enabled is false")
            }
            Self::InputTooLarge { input_bytes } => {
                format!("the input is {input_bytes} bytes, over policy.maxInputBytes")
            }
            Self::PolicyInvariantBlocked { invariant_id } => {
                format!("the invariant {invariant_id} stops this call")
            }
            Self::RequiredCapabilityMissing { missing_for_tool } => {
                format!("{tool} needs {missing_for_tool}, which was not requested")
            }
            Self::ToolCapabilityMismatch { outside_tool } => {
                format!("{tool} does not declare {outside_tool}")
            }
            Self::ChildCapabilityEscalation { outside_parent } => {
                format!("the parent does not hold {outside_parent}")
            }
        }
    }

    pub fn next_action(&self) -> &'static str {
        match self {
            Self::UnknownTool => "`odinn tools` lists the tools.",
            Self::DurableJobRequired => "Use `odinn job submit`, or POST /jobs.",
            Self::ToolDisabled { hint } => hint,
            Self::LiveOnlyTool
            | Self::ScheduledRun
            | Self::ToolNotOffered
            | Self::OperatorRequired => "Call it yourself.",
            Self::ToolDenied => "Take it out of policy.deniedTools with `odinn config set`.",
            Self::CapabilityDenied { .. } => "Grant it with `odinn config capability grant`.",
            Self::SecuritySurfaceDisabled => "Turn it on with `odinn config security set`.",
            Self::InputTooLarge { .. } => {
                "Send less, or raise policy.maxInputBytes with `odinn config set`."
            }
            Self::PolicyInvariantBlocked { .. } => {
                "See the rule with `odinn config get policy.invariants`."
            }
            _ => "Request exactly what the tool declares, within what the parent holds.",
        }
    }
}

#[cfg(test)]
mod tests;
