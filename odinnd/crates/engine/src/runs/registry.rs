use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, PoisonError, RwLock},
};

use odinn_core::{
    error::{Error, Result},
    json,
};
use odinn_domains::models::wire_name;
use odinn_proto::replies::ToolEntry;

use super::Tool;
use crate::gate::{Admitted, Catalog, Declaration, Policy};

/// Every tool, by name.
pub struct Registry {
    built_in: BTreeMap<&'static str, Tool>,
    /// Every one that was ever added, so that a call which was just admitted still finds its own.
    /// They go by the addresses of their declarations.
    added: RwLock<HashMap<usize, &'static Tool>>,
    pub catalog: Arc<Catalog>,
}

impl FromIterator<Tool> for Registry {
    fn from_iter<I: IntoIterator<Item = Tool>>(tools: I) -> Self {
        let mut by_name = BTreeMap::new();
        for tool in tools {
            let name = tool.declaration.name;
            assert!(
                by_name.insert(name, tool).is_none(),
                "two tools are named {name}"
            );
        }
        let catalog = Arc::new(Catalog::of(by_name.values().map(|tool| tool.declaration)));
        Self {
            built_in: by_name,
            added: RwLock::default(),
            catalog,
        }
    }
}

impl Registry {
    pub fn declarations(&self) -> Vec<&'static Declaration> {
        self.catalog.all()
    }

    pub fn declaration(&self, name: &str) -> Option<&'static Declaration> {
        self.get(name).ok().map(|tool| tool.declaration)
    }

    pub fn get(&self, name: &str) -> Result<&Tool> {
        let found = self
            .built_in
            .get(name)
            .or_else(|| self.catalog.find(name).map(|added| self.declared(added)));
        found.ok_or_else(|| Error::not_found("tool", name).hint("`odinn tools` lists the tools."))
    }

    /// The tool that a model means, offered or not. A call in prose has the name that was on the
    /// wire.
    pub fn meant_by(&self, name: &str) -> Result<&Tool> {
        let by_wire_name = || {
            let tools = self.declarations();
            let tool = tools
                .iter()
                .find(|tool| tool.name.len() == name.len() && wire_name(tool.name) == name)?;
            Some(self.declared(tool))
        };
        let meant = self.get(name).ok().or_else(by_wire_name);
        meant.ok_or_else(|| Error::not_found("tool", name).coded("UNKNOWN_TOOL"))
    }

    /// In place of the added tools whose names start with `prefix`.
    pub fn set_added(&self, prefix: &str, tools: &[&'static Tool]) {
        let mut added = self.added.write().unwrap_or_else(PoisonError::into_inner);
        added.extend(
            tools
                .iter()
                .map(|&tool| (address_of(tool.declaration), tool)),
        );
        drop(added);
        self.catalog
            .set_added(prefix, tools.iter().map(|tool| tool.declaration));
    }

    pub fn describe(&self, policy: &Policy, name: &str) -> Result<ToolEntry> {
        Ok(entry(self.get(name)?, policy))
    }

    pub fn describe_all(&self, policy: &Policy) -> Vec<ToolEntry> {
        let on = self
            .declarations()
            .into_iter()
            .filter(|tool| policy.is_on(tool));
        on.map(|tool| entry(self.declared(tool), policy)).collect()
    }

    /// The gate admits only tools that this registry declared to it.
    pub(super) fn admitted(&self, admitted: &Admitted) -> &Tool {
        self.declared(admitted.declaration())
    }

    fn declared(&self, declaration: &Declaration) -> &Tool {
        let added = || {
            let added = self.added.read().unwrap_or_else(PoisonError::into_inner);
            added.get(&address_of(declaration)).copied()
        };
        self.built_in
            .get(declaration.name)
            .or_else(added)
            .expect("the catalog holds only this registry's tools")
    }
}

fn address_of(declaration: &Declaration) -> usize {
    std::ptr::from_ref(declaration).addr()
}

fn entry(tool: &Tool, policy: &Policy) -> ToolEntry {
    let declaration = tool.declaration;
    ToolEntry {
        name: declaration.name.into(),
        description: declaration.description.into(),
        capabilities: declaration.capability_ids(),
        allowed: policy.permits(declaration).is_ok(),
        for_models: tool.offer.is_some(),
        safety: declaration.safety.into(),
        content: json::word(&declaration.content),
        input_schema: tool.schema().into(),
        output_schema: (tool.output_schema)().into(),
    }
}
