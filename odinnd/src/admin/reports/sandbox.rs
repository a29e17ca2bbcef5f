use odinn_core::error::{Error, Result};
use odinn_domains::sandbox::{Engine, Health, PinnedImage, SandboxSection};
use odinn_engine::gate::Policy;
use serde::Serialize;

use super::Finding;
use crate::services::Services;

#[derive(Serialize)]
pub struct SandboxStatus {
    /// An approved command would run.
    ready: bool,
    /// Policy admits `process.exec`.
    pub(super) allowed: bool,
    pub(super) image: Option<PinnedImage>,
    socket: Option<String>,
    #[serde(flatten)]
    pub(super) health: Health,
    pub(super) missing: Vec<Finding>,
}

impl SandboxStatus {
    pub async fn of(services: &Services) -> Result<Self> {
        let settings = services.config.settings();
        let policy = settings.get::<Policy>();
        let section = settings.get::<SandboxSection>();
        let health = services.sandbox.health(section).await?;
        let redactor = services.secrets.redactor();
        let tool = services.executor.registry.get("process.exec")?.declaration;
        let refusal = policy
            .permits(tool)
            .err()
            .map(|denial| Error::invalid(denial.reason(tool.name)).hint(denial.next_action()));
        let missing: Vec<_> = health
            .problems
            .iter()
            .chain(&refusal)
            .map(|problem| Finding::of(problem, &redactor))
            .collect();
        Ok(Self {
            ready: missing.is_empty(),
            allowed: refusal.is_none(),
            image: section.image().cloned(),
            socket: Engine::find(section.socket())
                .ok()
                .map(|engine| engine.socket.to_string_lossy().into()),
            health,
            missing,
        })
    }
}
