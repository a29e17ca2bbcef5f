use std::path::PathBuf;
use std::sync::Arc;

use crate::error::Result;
use crate::secrets::PrivateKey;
use crate::workspace::{Interrupt, Rules, Workspace};

/// What a running tool may use.
pub struct Call {
    pub workspace_root: PathBuf,
    pub key: PrivateKey,
    pub(super) rules: Arc<Rules>,
    pub(super) off_limits: Arc<[PathBuf]>,
}

impl Call {
    /// Does blocking work in the call's workspace. Dropping the future interrupts the work.
    pub async fn in_workspace<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Workspace) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (root, rules, off_limits) =
            (self.workspace_root.clone(), self.rules.clone(), self.off_limits.clone());
        let interrupt = Interrupt::default();
        let _raised_on_drop = interrupt.on_drop();
        tokio::task::spawn_blocking(move || work(&Workspace::open(&root, rules, &off_limits, interrupt)?))
            .await?
    }
}
