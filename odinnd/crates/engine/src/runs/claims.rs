use std::{
    collections::HashSet,
    sync::{Arc, Mutex, PoisonError},
};

use super::RunId;

/// The ids that are being run. A read is on the record only once it has ended, so until then this
/// is what keeps a racing request with the same id from running too.
#[derive(Clone, Default)]
pub struct Claims(Arc<Mutex<HashSet<RunId>>>);

/// The right to run one id, until dropped.
pub struct Claim {
    claims: Claims,
    id: RunId,
}

impl Claims {
    pub fn take(&self, id: &RunId) -> Option<Claim> {
        let was_free = self
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(id.clone());
        was_free.then(|| Claim {
            claims: self.clone(),
            id: id.clone(),
        })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.claims
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .remove(&self.id);
    }
}
