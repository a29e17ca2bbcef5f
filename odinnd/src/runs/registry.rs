use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::{JsonSchema, Schema};
use serde::Serialize;

use super::Tool;
use crate::error::{Error, Result};
use crate::gate::{Admitted, Capability, Content, Declaration, Policy, Safety};

/// Every tool, by name.
pub struct Registry(BTreeMap<&'static str, Tool>);

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolEntry {
    name: &'static str,
    description: &'static str,
    capabilities: &'static [Capability],
    /// The policy admits it, invariants aside.
    allowed: bool,
    /// `agent.run` may offer it.
    for_models: bool,
    safety: Safety,
    content: Content,
    input_schema: Schema,
    output_schema: Schema,
}

impl FromIterator<Tool> for Registry {
    fn from_iter<I: IntoIterator<Item = Tool>>(tools: I) -> Self {
        let mut by_name = BTreeMap::new();
        for tool in tools {
            let name = tool.declaration.name;
            assert!(by_name.insert(name, tool).is_none(), "two tools are named {name}");
        }
        Self(by_name)
    }
}

impl Registry {
    pub fn declarations(&self) -> Arc<[&'static Declaration]> {
        self.0.values().map(|tool| tool.declaration).collect()
    }

    pub fn declaration(&self, name: &str) -> Option<&'static Declaration> {
        self.0.get(name).map(|tool| tool.declaration)
    }

    pub fn get(&self, name: &str) -> Result<&Tool> {
        self.0.get(name).ok_or_else(|| Error::not_found("tool", name).hint("`odinn tools` lists the tools."))
    }

    pub fn describe(&self, policy: &Policy, name: &str) -> Result<ToolEntry> {
        Ok(ToolEntry::of(self.get(name)?, policy))
    }

    pub fn describe_all(&self, policy: &Policy) -> Vec<ToolEntry> {
        self.0
            .values()
            .filter(|tool| policy.is_on(tool.declaration))
            .map(|tool| ToolEntry::of(tool, policy))
            .collect()
    }

    /// The gate admits only tools that this registry declared to it.
    pub(super) fn admitted(&self, admitted: &Admitted) -> &Tool {
        &self.0[admitted.declaration().name]
    }
}

impl ToolEntry {
    fn of(tool: &Tool, policy: &Policy) -> Self {
        let &Declaration { name, description, capabilities, safety, content, .. } = tool.declaration;
        let (input_schema, output_schema) = ((tool.input_schema)(), (tool.output_schema)());
        let allowed = policy.permits(tool.declaration).is_ok();
        Self {
            name,
            description,
            capabilities,
            allowed,
            for_models: tool.offer.is_some(),
            safety,
            content,
            input_schema,
            output_schema,
        }
    }
}
