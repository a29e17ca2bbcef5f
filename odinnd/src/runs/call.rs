use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::RunId;
use crate::audit::Intent;
use crate::config::Settings;
use crate::secrets::PrivateKey;
use crate::workspace::Site;

/// What a running tool may use.
#[derive(Clone)]
pub struct Call {
    pub id: RunId,
    pub site: Site,
    pub key: PrivateKey,
    /// Those under which the call was admitted.
    pub settings: Arc<Settings>,
    pub intent: Intent,
    pub cancel: CancellationToken,
    /// The [`binding`](super::Explanation::binding) of what the operator approved.
    pub approved: Option<String>,
}
