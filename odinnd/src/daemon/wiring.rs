//! Where every part is made, once.

use std::sync::{Arc, OnceLock};

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::audit::Audit;
use crate::config::{Config, Sections};
use crate::error::Result;
use crate::gate::Policy;
use crate::log::Log;
use crate::memory::Library;
use crate::memory::meaning::{Meaning, MemorySection};
use crate::runs::{Executor, Registry};
use crate::secrets::Secrets;
use crate::services::{GatewaySection, Services};
use crate::state::StateDir;
use crate::store::Database;
use crate::tools::Domains;
use crate::workspace::{self, Assigned, WorkspaceRoot};
use crate::{plans, reserved, tools};

/// The task that commits. It is the last to stop.
pub struct WriterTask {
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl WriterTask {
    pub async fn finish(self) {
        self.stop.cancel();
        self.task.await.ok();
    }
}

pub fn domains(state: &StateDir, database: &Database) -> Domains {
    let readers = database.readers.clone();
    let library = Arc::new(Library::new(readers.clone(), Meaning::new(state.models(), readers.clone())));
    Domains { readers, scrubber: database.scrubber.clone(), library }
}

pub fn open_config(state: &StateDir, registry: &Registry) -> Result<Config> {
    let tools = registry.declarations();
    let sections = Sections::default()
        .with_compiled(move |section| Policy::compile(section, tools.clone()))
        .with::<GatewaySection>()
        .with::<MemorySection>()
        .with::<WorkspaceRoot>();
    Config::open(state.config(), reserved::add_to(sections))
}

pub async fn open(state: StateDir, log_to_stderr: bool) -> Result<(Arc<Services>, WriterTask)> {
    let secrets = Arc::new(Secrets::open(&state)?);
    let database = Database::open(&state.database()).await?;
    let domains = domains(&state, &database);
    let registry = tools::registry(&domains);
    let config = Arc::new(open_config(&state, &registry)?);
    let log = Log::start(&state, secrets.clone(), log_to_stderr)?;

    let stop = CancellationToken::new();
    let (audit, writing) = Audit::open(&state, database, stop.clone()).await?;
    let (audit, writer) = (Arc::new(audit), WriterTask { stop, task: tokio::spawn(writing) });
    plans::settle_interrupted(&audit).await?;

    let root = config.settings().get::<WorkspaceRoot>().0.clone().unwrap_or_else(workspace::default_root);
    let (assigned, off_limits) = (Assigned::new(root), state.off_limits());
    let executor = Arc::new(Executor::new(
        registry,
        config.clone(),
        audit.clone(),
        secrets.clone(),
        assigned,
        off_limits,
    ));
    Ok((
        Arc::new(Services {
            state,
            config,
            secrets,
            audit,
            executor,
            library: domains.library,
            scrubber: domains.scrubber,
            log,
            opened_with: OnceLock::new(),
        }),
        writer,
    ))
}
