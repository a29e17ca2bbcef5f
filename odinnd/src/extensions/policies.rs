//! Gatewatch policy files: a list of invariants, tried out before it goes in the configuration.
//! Nothing runs.

use odinn_assistant::tools::records::reads;
use odinn_core::{
    error::Result,
    json::{Bounded, Object},
};
use odinn_engine::{
    gate::{self, Arguments, Evaluation, Invariant},
    runs::{Call, Keep, Projection, Tool},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const RECORD: Projection = Projection {
    input: Keep::Only(&["toolName", "runId"]),
    output: Keep::Bare(&["valid", "allowed"]),
    drops_content: true,
};

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::reading(
            reads("policy.validate", "Checks a policy file."),
            RECORD,
            validate,
        ),
        Tool::reading(
            reads(
                "policy.evaluate",
                "Says what a policy file would make of a call.",
            ),
            RECORD,
            evaluate,
        ),
    ]
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct PolicyFile {
    #[serde(default)]
    version: Bounded<1, 1, 1>,
    invariants: Vec<Invariant>,
}

#[derive(Deserialize, JsonSchema)]
struct PolicyInput {
    policy: PolicyFile,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ValidPolicy")]
struct Valid {
    valid: bool,
    policy: PolicyFile,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct PolicyTrial {
    policy: PolicyFile,
    tool_name: String,
    input: Option<Object>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "PolicyVerdict")]
struct PolicyVerdict {
    /// False too if the call would need approval.
    allowed: bool,
    evaluations: Vec<Evaluation>,
}

async fn validate(_: Call, PolicyInput { policy }: PolicyInput) -> Result<Valid> {
    gate::check_invariants(&policy.invariants).map(|()| Valid {
        valid: true,
        policy,
    })
}

async fn evaluate(
    call: Call,
    PolicyTrial {
        policy,
        tool_name,
        input,
    }: PolicyTrial,
) -> Result<PolicyVerdict> {
    gate::check_invariants(&policy.invariants)?;
    let declaration = call.executor.registry.declaration(&tool_name);
    let arguments = declaration.map_or(Arguments::UNKNOWN, |tool| tool.arguments);
    let input = input.unwrap_or_default();
    let evaluations: Vec<_> = policy
        .invariants
        .iter()
        .map(|rule| rule.evaluate(&tool_name, arguments, &input))
        .collect();
    Ok(PolicyVerdict {
        allowed: !evaluations.iter().any(Evaluation::is_enforced),
        evaluations,
    })
}
