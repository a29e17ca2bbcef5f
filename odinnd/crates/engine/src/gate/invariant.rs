//! The operator's own rules about a call's input.

use odinn_core::{
    error::{Error, Result},
    json::Object,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::{Arguments, lies_in, segments};

const MAX_INVARIANTS: usize = 1000;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Invariant {
    id: String,
    #[serde(rename = "type")]
    rule: Rule,
    values: Vec<String>,
    #[serde(default)]
    enforcement: Enforcement,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
enum Rule {
    #[serde(rename = "command.deny-pattern")]
    DenyCommand,
    #[serde(rename = "tool.requires-approval")]
    RequireApproval,
    #[serde(rename = "filesystem.allowed-roots")]
    AllowedRoots,
}

/// `log` and `warn` record and proceed. The others all refuse the call before it runs.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Enforcement {
    Log,
    Warn,
    #[default]
    Block,
    Pause,
    Rollback,
    Terminate,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Evaluation {
    pub invariant_id: String,
    pub violated: bool,
    decision: Ruling,
    enforcement: Enforcement,
    /// Quotes nothing of the input, as it goes on the record.
    reason: &'static str,
    #[serde(skip)]
    rule: Rule,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Ruling {
    Allow,
    #[serde(untagged)]
    Enforce(Enforcement),
}

impl Evaluation {
    pub(super) fn blocks(&self) -> bool {
        self.is_enforced() && self.rule != Rule::RequireApproval
    }

    pub(super) fn asks_for_approval(&self) -> bool {
        self.is_enforced() && self.rule == Rule::RequireApproval
    }

    pub fn is_enforced(&self) -> bool {
        self.violated && !matches!(self.enforcement, Enforcement::Log | Enforcement::Warn)
    }
}

pub fn check_all(invariants: &[Invariant]) -> Result<()> {
    if invariants.len() > MAX_INVARIANTS {
        return Err(Error::invalid_field(
            "policy.invariants",
            "there are over 1,000",
        ));
    }
    for (
        index,
        Invariant {
            id, rule, values, ..
        },
    ) in invariants.iter().enumerate()
    {
        let invalid = |field, reason| {
            Err(Error::invalid_field(
                &format!("policy.invariants[{index}].{field}"),
                reason,
            ))
        };
        if id.trim().is_empty() || invariants[..index].iter().any(|earlier| earlier.id == *id) {
            return invalid("id", "each invariant needs an id of its own");
        }
        if values.is_empty() || values.iter().any(String::is_empty) {
            return invalid("values", "expected at least one value, and no empty one");
        }
        if *rule == Rule::AllowedRoots && values.iter().any(|root| segments(root).is_none()) {
            return invalid(
                "values",
                "each root is a folder inside the workspace, relative to it",
            );
        }
    }
    Ok(())
}

impl Invariant {
    pub fn evaluate(&self, tool: &str, arguments: Arguments, input: &Object) -> Evaluation {
        let (violated, reason) = match self.rule {
            Rule::DenyCommand => {
                let line = arguments.command_line(input);
                let denied = self.values.iter().any(|pattern| line.contains(pattern));
                (denied, "the command holds a denied pattern")
            }
            Rule::RequireApproval => (
                self.values.iter().any(|name| name == tool),
                "the tool needs approval",
            ),
            Rule::AllowedRoots => (
                arguments.paths_in(input).any(|path| !self.allows(path)),
                "a path lies outside the allowed roots",
            ),
        };
        Evaluation {
            invariant_id: self.id.clone(),
            violated,
            decision: if violated {
                Ruling::Enforce(self.enforcement)
            } else {
                Ruling::Allow
            },
            enforcement: self.enforcement,
            reason: if violated {
                reason
            } else {
                "the invariant holds"
            },
            rule: self.rule,
        }
    }

    fn allows(&self, path: &str) -> bool {
        self.values.iter().any(|root| lies_in(path, root))
    }
}
