use std::{
    collections::BTreeMap,
    sync::{PoisonError, RwLock, RwLockReadGuard},
};

use super::Declaration;

type ByName = BTreeMap<&'static str, &'static Declaration>;

/// The tools that the gate knows: those that are built in, and those that the operator has added
/// since.
pub struct Catalog {
    pub(super) built_in: Vec<&'static Declaration>,
    added: RwLock<ByName>,
}

impl Catalog {
    pub fn of(built_in: impl IntoIterator<Item = &'static Declaration>) -> Self {
        Self {
            built_in: built_in.into_iter().collect(),
            added: RwLock::default(),
        }
    }

    /// In place of the added tools whose names start with `prefix`.
    pub fn set_added(&self, prefix: &str, tools: impl Iterator<Item = &'static Declaration>) {
        let mut added = self.added.write().unwrap_or_else(PoisonError::into_inner);
        added.retain(|name, _| !name.starts_with(prefix));
        added.extend(tools.map(|tool| (tool.name, tool)));
    }

    pub fn all(&self) -> Vec<&'static Declaration> {
        self.built_in
            .iter()
            .chain(self.added().values())
            .copied()
            .collect()
    }

    pub fn find(&self, name: &str) -> Option<&'static Declaration> {
        let built_in = self.built_in.iter().find(|tool| tool.name == name);
        built_in
            .copied()
            .or_else(|| self.added().get(name).copied())
    }

    fn added(&self) -> RwLockReadGuard<'_, ByName> {
        self.added.read().unwrap_or_else(PoisonError::into_inner)
    }
}
