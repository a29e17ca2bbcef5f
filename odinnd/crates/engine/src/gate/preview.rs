//! A whole decision, laid out for someone who asks "what if?".

use odinn_core::json::Object;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Ask, Capabilities, Capability, Denial, Evaluation, Migration, Policy, Safety, decide};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PreviewRequest {
    #[serde(alias = "tool")]
    pub tool_name: String,
    /// Not checked against the tool's schema.
    pub input: Option<Object>,
    pub parent_capabilities: Option<Capabilities>,
    pub requested_capabilities: Option<Capabilities>,
    /// Echoed; grants nothing.
    pub skill_capabilities: Option<Capabilities>,
    /// Echoed; grants nothing.
    pub mcp_capabilities: Option<Capabilities>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    schema_version: u8,
    registry_version: u8,
    tool: String,
    allowed: bool,
    /// `allow` or `deny`.
    decision: &'static str,
    reason: String,
    details: Details,
    /// Always false.
    executes: bool,
    declared_capabilities: Capabilities,
    policy_capabilities: Capabilities,
    parent_capabilities: Capabilities,
    requested_capabilities: Capabilities,
    effective_capabilities: Capabilities,
    declaration_requests: DeclarationRequests,
    migration: Migration,
    invariants: Vec<Evaluation>,
    safety: ToolSafety,
    approval: Approval,
}

#[derive(Serialize, JsonSchema)]
struct Details {
    #[serde(flatten)]
    denial: Option<Denial>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct DeclarationRequests {
    skill: Capabilities,
    mcp: Capabilities,
    grants_authority: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ToolSafety {
    tool_name: String,
    #[serde(flatten)]
    safety: Safety,
    requires_capability: bool,
}

#[derive(Serialize, JsonSchema)]
struct Approval {
    required: bool,
    /// `none`, `tool-safety` or `invariant`.
    source: &'static str,
}

impl Preview {
    pub fn of(policy: &Policy, request: PreviewRequest) -> Self {
        let tool = request.tool_name;
        let input = request.input.unwrap_or_default();
        let parent = request.parent_capabilities;
        let requested = request.requested_capabilities;
        let decision = decide(
            policy,
            Ask {
                tool: &tool,
                input: &input,
                parent,
                requested,
                is_submitted_job: true,
                is_withheld: false,
                is_scheduled: false,
                is_models: false,
                is_operators: true,
            },
        );
        let safety = policy
            .declaration(&tool)
            .map_or(Safety::UNKNOWN, |declaration| declaration.safety);
        let approval = match decision.approval_invariant() {
            _ if safety.requires_approval => Approval {
                required: true,
                source: "tool-safety",
            },
            Some(_) => Approval {
                required: true,
                source: "invariant",
            },
            None => Approval {
                required: false,
                source: "none",
            },
        };
        let effective_capabilities = decision.effective();
        let denial = decision.verdict.err();
        Self {
            schema_version: 1,
            registry_version: Capability::REGISTRY_VERSION,
            allowed: denial.is_none(),
            decision: if denial.is_none() { "allow" } else { "deny" },
            reason: denial.as_ref().map_or_else(
                || format!("policy admits {tool}"),
                |denial| denial.reason(&tool),
            ),
            details: Details { denial },
            executes: false,
            declared_capabilities: decision.declared,
            policy_capabilities: decision.granted,
            parent_capabilities: decision.parent,
            requested_capabilities: decision.requested,
            effective_capabilities,
            declaration_requests: DeclarationRequests {
                skill: request.skill_capabilities.unwrap_or_default(),
                mcp: request.mcp_capabilities.unwrap_or_default(),
                grants_authority: false,
            },
            migration: policy.migration().clone(),
            invariants: decision.invariants,
            safety: ToolSafety {
                tool_name: tool.clone(),
                safety,
                requires_capability: true,
            },
            approval,
            tool,
        }
    }
}
