use std::{path::PathBuf, sync::Arc};

use odinn_core::error::Result;

use super::{Interrupt, Rules, Workspace};

/// A workspace that has not been opened yet.
#[derive(Clone)]
pub struct Site {
    pub root: PathBuf,
    pub rules: Arc<Rules>,
    /// Odinn's own folders.
    pub off_limits: Arc<[PathBuf]>,
    /// A copy of `root`, in which all the work is done instead.
    pub stand_in: Option<PathBuf>,
}

impl Site {
    /// Does blocking work there. Dropping the future interrupts the work.
    pub async fn work<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Workspace) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let Self {
            root,
            rules,
            off_limits,
            stand_in,
        } = self.clone();
        let interrupt = Interrupt::default();
        let _raised_on_drop = interrupt.on_drop();
        tokio::task::spawn_blocking(move || {
            let workspace = Workspace::open(&root, rules, &off_limits, interrupt)?;
            match stand_in {
                Some(copy) => work(&workspace.stand_in_at(&copy)?),
                None => work(&workspace),
            }
        })
        .await?
    }
}
