use std::sync::{PoisonError, RwLock};

use super::Declaration;

/// The tools that the gate knows: those that are built in, and those that the operator has added
/// since.
pub struct Catalog {
    pub(super) built_in: Vec<&'static Declaration>,
    added: RwLock<Vec<&'static Declaration>>,
}

impl Catalog {
    pub fn of(built_in: impl IntoIterator<Item = &'static Declaration>) -> Self {
        Self {
            built_in: built_in.into_iter().collect(),
            added: RwLock::default(),
        }
    }

    pub fn set_added(&self, added: Vec<&'static Declaration>) {
        *self.added.write().unwrap_or_else(PoisonError::into_inner) = added;
    }

    pub fn all(&self) -> Vec<&'static Declaration> {
        [
            &self.built_in[..],
            &self.added.read().unwrap_or_else(PoisonError::into_inner),
        ]
        .concat()
    }

    pub fn find(&self, name: &str) -> Option<&'static Declaration> {
        let among =
            |tools: &[&'static Declaration]| tools.iter().copied().find(|tool| tool.name == name);
        among(&self.built_in)
            .or_else(|| among(&self.added.read().unwrap_or_else(PoisonError::into_inner)))
    }
}
