//! The workbench: shell commands in a container that has a draft's working copy, and nothing else
//! of the host's.
//!
//! A turn keeps one container for all of its commands, since starting one takes longer than most
//! of them. A command with network has a container of its own.

mod bench;
mod config;
mod disk;
mod skills;
mod transcript;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use futures_util::future::BoxFuture;
use odinn_core::{
    audit::Audit,
    config::Settings,
    digest,
    error::{Error, Result},
    json::Text,
    text,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex as AsyncMutex;
use tokio_util::sync::CancellationToken;

use self::bench::Bench;
pub use self::config::WorkbenchSection;
pub use super::confinement::WORKSPACE;
use super::{Engine, Sandbox, SandboxSection, engine::Image};
use crate::drafts::OpenDraft;

/// Where a container has the skills.
pub const SKILLS: &str = "/skills";
/// How much of a failed `prepare` command's output is reported.
const PREPARE_END_BYTES: usize = 2000;
/// When the owner changes one of these, dependencies are fetched again.
const DEPENDENCY_LISTS: [&str; 15] = [
    "Cargo.lock",
    "Gemfile.lock",
    "Pipfile.lock",
    "bun.lock",
    "composer.lock",
    "go.sum",
    "mix.lock",
    "package-lock.json",
    "package.json",
    "pnpm-lock.yaml",
    "poetry.lock",
    "pom.xml",
    "pyproject.toml",
    "uv.lock",
    "yarn.lock",
];

pub struct Workbench {
    sandbox: Arc<Sandbox>,
    /// By working copy.
    shifts: Mutex<HashMap<PathBuf, Weak<Shift>>>,
}

/// What a turn keeps from one command to the next. It has to be [ended](Self::end).
#[derive(Default)]
pub struct Shift(AsyncMutex<Kept>);

#[derive(Default)]
struct Kept {
    bench: Option<Bench>,
    has_tried_preparing: bool,
}

/// The run on whose behalf a command is run. It has declared its intent.
pub struct BenchContext<'a> {
    pub run_id: &'a str,
    pub draft: &'a OpenDraft,

    pub settings: &'a Settings,
    pub audit: &'a Audit,

    pub cancel: &'a CancellationToken,
    pub may_use_skills: bool,
    /// It is given the output as that comes.
    pub tell: &'a (dyn Fn(String) -> BoxFuture<'a, ()> + Sync),
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShellCommand {
    /// For `sh`, which starts in `/workspace`.
    pub command: Text<30_000>,
    /// From 100 up to `workbench.timeoutMs`, which is the default.
    timeout_ms: Option<usize>,
    /// A model always needs approval for this.
    #[serde(default)]
    pub network: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ran {
    /// Null if it was stopped before it ended.
    pub exit_code: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stopped_by: Option<Limit>,
    /// Stdout and stderr as they came. Past the sandbox's `outputBytes`, its start and its end.
    output: String,
    output_bytes: usize,
    omitted_bytes: usize,
    duration_ms: u64,
    /// If the owner's `prepare` command ran first.
    #[serde(skip_serializing_if = "Option::is_none")]
    prepared: Option<Prepared>,
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "WorkbenchLimit")]
enum Limit {
    Time,
    Memory,
    Disk,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Prepared {
    exit_code: Option<i64>,
    /// The end of what it printed, if it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    failure: Option<String>,
}

impl ShellCommand {
    /// Fails if the command is malformed, or asks for more time than the configuration allows.
    pub fn timeout_ms(&self, section: &WorkbenchSection) -> Result<usize> {
        if self.command.trim().is_empty() || self.command.contains('\0') {
            return Err(Error::invalid_field("command", "expected a shell command"));
        }
        let most = section.timeout_ms.get();
        Some(self.timeout_ms.unwrap_or(most))
            .filter(|asked| (100..=most).contains(asked))
            .ok_or_else(|| {
                Error::invalid_field("timeoutMs", format_args!("expected 100 to {most}"))
                    .hint("workbench.timeoutMs sets the most.")
            })
    }
}

impl Workbench {
    pub fn new(sandbox: Arc<Sandbox>) -> Self {
        Self {
            sandbox,
            shifts: Mutex::default(),
        }
    }

    /// Fails with the reason for which a command would.
    pub async fn check(&self, settings: &Settings, workspace: &Path) -> Result<()> {
        equipment(&self.sandbox, settings, workspace)
            .await
            .map(drop)
    }

    /// For as long as it is kept, the commands in `draft` share a container.
    pub fn begin_shift(&self, draft: &OpenDraft) -> Arc<Shift> {
        let shift = Arc::default();
        let mut shifts = self.shifts();
        shifts.retain(|_, other| other.strong_count() > 0);
        shifts.insert(draft.copy.files(), Arc::downgrade(&shift));
        shift
    }

    pub async fn run(&self, context: &BenchContext<'_>, command: &ShellCommand) -> Result<Ran> {
        let timeout_ms = command.timeout_ms(context.workbench())?;
        let shift = self
            .shifts()
            .get(&context.draft.copy.files())
            .and_then(Weak::upgrade);
        let is_alone = shift.is_none() || command.network;
        let shift = shift.unwrap_or_default();
        let mut kept = shift.0.lock().await;
        let mut prepared = None;
        if !std::mem::replace(&mut kept.has_tried_preparing, true) {
            prepared = self.prepare(context).await?;
        }

        let image = context
            .workbench()
            .setup_in(context.draft.workspace())?
            .image;
        if let Some(outdated) = kept.bench.take_if(|bench| bench.image != *image) {
            outdated.dismiss(context.audit).await;
        }
        let mut bench = match kept.bench.take_if(|_| !is_alone) {
            Some(bench) => bench,
            None => Bench::set_up(&self.sandbox, context, command.network).await?,
        };
        let ran = bench.run(context, &command.command, timeout_ms).await;
        if is_alone || bench.is_spent {
            bench.dismiss(context.audit).await;
        } else {
            kept.bench = Some(bench);
        }
        ran.map(|ran| Ran { prepared, ..ran })
    }

    /// Runs the owner's command that fetches dependencies, unless the copy has them.
    async fn prepare(&self, context: &BenchContext<'_>) -> Result<Option<Prepared>> {
        let BenchContext { draft, audit, .. } = context;
        let setup = context.workbench().setup_in(context.draft.workspace())?;
        let Some((script, lists)) = setup.prepare.zip(draft.digest_of(lists_dependencies)) else {
            return Ok(None);
        };
        let purpose = Some(digest::bare(format!("{} {lists} {script}", setup.image)));
        if draft.copy.about().prepared_for == purpose {
            return Ok(None);
        }
        // The cache is not wiped for a command that cannot run.
        context.equipment(&self.sandbox).await?;
        (context.tell)(format!("[Fetching dependencies: {script}]\n")).await;
        let fetching = async {
            let mut bench = Bench::set_up(&self.sandbox, context, true).await?;
            let ran = bench
                .run(context, script, context.workbench().timeout_ms.get())
                .await;
            bench.dismiss(audit).await;
            ran
        };
        let ran = draft
            .while_pristine(audit, &self.sandbox.readers, fetching)
            .await??;
        let has_failed = ran.exit_code != Some(0) || ran.stopped_by.is_some();
        if !has_failed {
            draft
                .copy
                .change_about(|about| about.prepared_for = purpose)?;
        }
        let failure = has_failed.then(|| text::last_bytes(&ran.output, PREPARE_END_BYTES).into());
        Ok(Some(Prepared {
            exit_code: ran.exit_code,
            failure,
        }))
    }

    fn shifts(&self) -> MutexGuard<'_, HashMap<PathBuf, Weak<Shift>>> {
        self.shifts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Shift {
    pub async fn end(&self, audit: &Audit) {
        if let Some(bench) = self.0.lock().await.bench.take() {
            bench.dismiss(audit).await;
        }
    }
}

impl BenchContext<'_> {
    fn workbench(&self) -> &WorkbenchSection {
        self.settings.get()
    }

    fn sandbox(&self) -> &SandboxSection {
        self.settings.get()
    }

    async fn equipment(&self, sandbox: &Sandbox) -> Result<(Engine, Image)> {
        equipment(sandbox, self.settings, self.draft.workspace()).await
    }
}

async fn equipment(
    sandbox: &Sandbox,
    settings: &Settings,
    workspace: &Path,
) -> Result<(Engine, Image)> {
    let setup = settings.get::<WorkbenchSection>().setup_in(workspace)?;
    sandbox.refuse_in_quarantine().await?;
    super::engine_with(settings.get(), setup.image, WorkbenchSection::HOW_TO_SET_UP).await
}

fn lists_dependencies(name: &str) -> bool {
    DEPENDENCY_LISTS.contains(&name) || name.starts_with("requirements") && name.ends_with(".txt")
}
