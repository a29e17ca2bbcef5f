use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use odinn_core::error::{Error, Kind, Result};

/// Tells blocking work that nobody waits for it any more.
#[derive(Clone, Default)]
pub struct Interrupt(Arc<AtomicBool>);

pub struct RaiseOnDrop(Interrupt);

impl Interrupt {
    pub fn on_drop(&self) -> RaiseOnDrop {
        RaiseOnDrop(self.clone())
    }

    pub fn check(&self) -> Result<()> {
        if self.0.load(Ordering::Relaxed) {
            Err(Error::new(Kind::Unavailable, "interrupted"))
        } else {
            Ok(())
        }
    }

    pub fn flag(&self) -> Arc<AtomicBool> {
        self.0.clone()
    }
}

impl Drop for RaiseOnDrop {
    fn drop(&mut self) {
        self.0.0.store(true, Ordering::Relaxed);
    }
}
