//! The tools that one run offers its model.

use odinn_core::error::{Error, Result};
use odinn_domains::models::wire_name;
use odinn_engine::{
    gate::Policy,
    runs::{Call, Registry, Tool},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Default, Serialize, Deserialize)]
pub struct Toolbox(Vec<String>);

impl Toolbox {
    /// Those that are meant for a model and that policy allows, or only the `wanted` among them.
    pub fn pack(call: &Call, wanted: Option<&[String]>) -> Result<Self> {
        let registry = &call.executor.registry;
        let policy = call.settings.get::<Policy>();
        let is_offered = |name: &str| registry.get(name).is_ok_and(|tool| tool.offer.is_some());
        if let Some(stray) = wanted.into_iter().flatten().find(|name| !is_offered(name)) {
            let reason = format_args!("{stray} is not a tool that a model may call");
            return Err(Error::invalid_field("tools", reason)
                .hint("`odinn tools` marks those with forModels."));
        }
        let tools = registry.declarations();
        let allowed = tools
            .iter()
            .filter(|tool| is_offered(tool.name) && policy.permits(tool).is_ok());
        let names = allowed
            .filter(|tool| tool.may_run_on_schedule() || call.caller.schedule.is_none())
            .filter(|tool| {
                registry
                    .get(tool.name)
                    .is_ok_and(|tool| tool.is_offered(call.draft.is_some()))
            })
            .map(|tool| tool.name.to_owned());
        let is_usual = |name: &str| {
            registry
                .get(name)
                .is_ok_and(|tool| tool.offer.is_some_and(|offer| !offer.is_on_request))
        };
        Ok(Self(
            names
                .filter(|name| {
                    wanted.map_or_else(|| is_usual(name), |wanted| wanted.contains(name))
                })
                .collect(),
        ))
    }

    pub fn leave_out(&mut self, name: &str) {
        self.0.retain(|held| held != name);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// As the model knows them.
    pub fn wire_names(&self, registry: &Registry) -> Vec<String> {
        self.listed(registry)
            .map(|tool| wire_name(tool.declaration.name))
            .collect()
    }

    pub fn holds(&self, name: &str) -> bool {
        self.0.iter().any(|held| held == name)
    }

    pub fn signatures<'a>(&self, registry: &'a Registry) -> Vec<&'a Value> {
        self.listed(registry).filter_map(Tool::signature).collect()
    }

    /// For the system prompt: a line for each of the everyday tools.
    pub fn guidance(&self, registry: &Registry) -> String {
        let line = |tool: &Tool| {
            Some(format!(
                "\n- To {}: {}",
                tool.offer?.everyday?.1,
                wire_name(tool.declaration.name)
            ))
        };
        self.listed(registry).filter_map(line).collect()
    }

    fn listed<'a>(&self, registry: &'a Registry) -> impl Iterator<Item = &'a Tool> {
        let has_twin_here = |tool: &Tool| {
            tool.offer
                .and_then(|offer| offer.twin)
                .is_some_and(|twin| self.holds(twin))
        };
        let held = self.0.iter().filter_map(|name| registry.get(name).ok());
        let mut tools: Vec<_> = held.filter(|tool| !has_twin_here(tool)).collect();
        tools.sort_by_key(|tool| {
            tool.offer
                .and_then(|offer| offer.everyday)
                .map_or(u8::MAX, |(place, _)| place)
        });
        tools.into_iter()
    }
}
