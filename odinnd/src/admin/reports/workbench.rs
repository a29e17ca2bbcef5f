use std::path::Path;

use odinn_assistant::tools::workbench::RUN;
use odinn_core::error::{Error, Result};
use odinn_domains::{
    files::workspace,
    sandbox::{PinnedImage, workbench::WorkbenchSection},
};
use odinn_engine::gate::Policy;
use serde::Serialize;

use super::Finding;
use crate::services::Services;

/// In one workspace.
#[derive(Serialize)]
pub struct WorkbenchStatus {
    /// A model in a draft can run commands.
    ready: bool,
    image: Option<PinnedImage>,
    prepare: Option<String>,
    missing: Vec<Finding>,
}

impl WorkbenchStatus {
    pub async fn of(services: &Services, folder: &Path) -> Result<Self> {
        let settings = services.config.settings();
        let folder = workspace::real_folder(folder)?;
        let setup = settings.get::<WorkbenchSection>().setup_in(&folder).ok();
        let tool = services.executor.registry.get(RUN)?.declaration;
        let denial = settings
            .get::<Policy>()
            .permits(tool)
            .err()
            .filter(|_| setup.is_some());
        let problems = [
            services.workbench.check(&settings, &folder).await.err(),
            denial.map(|denial| Error::invalid(denial.reason(RUN)).hint(denial.next_action())),
        ];
        let redactor = services.secrets.redactor();
        let missing: Vec<_> = problems
            .iter()
            .flatten()
            .map(|problem| Finding::of(problem, &redactor))
            .collect();
        Ok(Self {
            ready: missing.is_empty(),
            image: setup.map(|setup| setup.image.clone()),
            prepare: setup.and_then(|setup| setup.prepare).map(Into::into),
            missing,
        })
    }
}
