use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use schemars::{JsonSchema, Schema};
use serde::Serialize;
use serde_json::Value;

use super::{Call, Projection, Tool};
use crate::error::{Error, Result};
use crate::gate::{Admitted, Capability, Content, Declaration, Policy, Safety};
use crate::json::{self, Object};

/// Every tool, by name.
#[derive(Default)]
pub struct Registry(BTreeMap<&'static str, Registered>);

pub(super) struct Registered {
    pub declaration: &'static Declaration,
    pub record: &'static Projection,
    schemas: fn() -> (Schema, Schema),
    tool: Box<dyn AnyTool>,
}

/// A [`Tool`] with its types erased.
trait AnyTool: Send + Sync {
    fn run<'a>(&'a self, call: &'a Call, input: &'a Object) -> BoxFuture<'a, Result<Value>>;
}

impl<T: Tool> AnyTool for T {
    fn run<'a>(&'a self, call: &'a Call, input: &'a Object) -> BoxFuture<'a, Result<Value>> {
        Box::pin(async move {
            let input = json::decode(input).map_err(|error| {
                error.hint(format!("`odinn tools {}` shows the input that it takes.", T::DECLARATION.name))
            })?;
            Ok(json::to_value(&Tool::run(self, call, input).await?))
        })
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolEntry {
    name: &'static str,
    description: &'static str,
    capabilities: &'static [Capability],
    /// The policy admits it, invariants aside.
    allowed: bool,
    safety: Safety,
    content: Content,
    input_schema: Schema,
    output_schema: Schema,
}

impl Registry {
    pub fn with<T: Tool>(mut self, tool: T) -> Self {
        let registered = Registered {
            declaration: const { &T::DECLARATION },
            record: const { &T::RECORD },
            schemas: || (json::input_schema::<T::Input>(), json::output_schema::<T::Output>()),
            tool: Box::new(tool),
        };
        let replaced = self.0.insert(T::DECLARATION.name, registered);
        assert!(replaced.is_none(), "two tools are named {}", T::DECLARATION.name);
        self
    }

    pub fn declarations(&self) -> Arc<[&'static Declaration]> {
        self.0.values().map(|registered| registered.declaration).collect()
    }

    pub fn describe(&self, policy: &Policy, name: &str) -> Result<ToolEntry> {
        let tool = self
            .get(name)
            .ok_or_else(|| Error::not_found("tool", name).hint("`odinn tools` lists the tools."));
        Ok(tool?.describe(policy))
    }

    pub fn describe_all(&self, policy: &Policy) -> Vec<ToolEntry> {
        self.0.values().map(|tool| tool.describe(policy)).collect()
    }

    pub(super) fn get(&self, name: &str) -> Option<&Registered> {
        self.0.get(name)
    }

    /// The gate admits only tools that this registry declared to it.
    pub(super) fn record_of(&self, admitted: &Admitted) -> &'static Projection {
        self.0[admitted.declaration().name].record
    }

    pub(super) async fn execute(&self, admitted: Admitted, call: &Call, input: &Object) -> Result<Value> {
        self.0[admitted.declaration().name].tool.run(call, input).await
    }
}

impl Registered {
    fn describe(&self, policy: &Policy) -> ToolEntry {
        let &Declaration { name, description, capabilities, safety, content, .. } = self.declaration;
        let (allowed, (input_schema, output_schema)) =
            (policy.permits(self.declaration).is_ok(), (self.schemas)());
        ToolEntry { name, description, capabilities, allowed, safety, content, input_schema, output_schema }
    }
}
