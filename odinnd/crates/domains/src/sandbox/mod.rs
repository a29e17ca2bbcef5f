//! Running programs in OCI containers: one at a time on a sealed copy of the workspace, or on the
//! [`workbench`]. There is no other way to run one: without an engine, a command fails.

mod command;
mod config;
mod confinement;
mod container;
mod engine;
mod journal;
pub mod workbench;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use odinn_core::{
    audit::Intent,
    clock::Time,
    error::{Context, Error, Kind, Result},
};
use schemars::JsonSchema;
use serde::Serialize;
use sqlx::SqlitePool;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use self::{
    command::{Captured, Limits},
    container::Container,
    engine::Image,
    journal::{Entry, Tended},
};
pub use self::{
    command::{Command, Finished},
    config::{PinnedImage, SandboxSection},
    engine::Engine,
};
use crate::files::workspace::Site;

pub struct Sandbox {
    readers: SqlitePool,
    /// Holds each running command's copy of its workspace.
    copies: PathBuf,
    tended: Tended,
    reconciling: Arc<Mutex<()>>,
}

/// The run on whose behalf a command is run.
pub struct CommandContext {
    pub run_id: String,
    pub site: Site,
    pub intent: Intent,
    pub cancel: CancellationToken,
}

enum End {
    Exited(i64),
    TooSlow,
    TooMuchOutput,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "SandboxHealth")]
pub struct Health {
    pub recovery: Recovery,
    backends: [Backend; 1],
    /// Why a command would fail now.
    #[serde(skip)]
    pub problems: Vec<Error>,
}

#[derive(Serialize, JsonSchema)]
pub struct Recovery {
    /// Containers that may exist, though their commands have ended.
    pending: usize,
    pub quarantined: bool,
}

#[derive(Serialize, JsonSchema)]
struct Backend {
    backend: &'static str,
    /// It answers. Until an image is configured, it is not asked.
    available: bool,
    /// It has the image, and that is fit to run.
    compatible: bool,
}

impl Sandbox {
    pub fn new(readers: SqlitePool, copies: PathBuf) -> Self {
        Self {
            readers,
            copies,
            tended: Tended::default(),
            reconciling: Arc::default(),
        }
    }

    /// Fails with the reason for which a command would.
    pub async fn check(&self, section: &SandboxSection) -> Result<(Engine, Image)> {
        self.refuse_in_quarantine().await?;
        equipment(section).await
    }

    pub async fn health(&self, section: &SandboxSection) -> Result<Health> {
        let quarantine = self.refuse_in_quarantine().await;
        let equipped = equipment(section).await;
        let pending = self.in_doubt().await?.len();
        let was_asked = section.image().is_some() && section.process.enabled != Some(false);
        let engine = was_asked
            .then(|| Engine::find(section.socket()).ok())
            .flatten();
        let backend = Backend {
            backend: engine.as_ref().map_or("docker", Engine::backend),
            available: engine.is_some()
                && !equipped
                    .as_ref()
                    .is_err_and(|error| error.kind == Kind::Remote),
            compatible: equipped.is_ok(),
        };
        let problems = [quarantine.err(), equipped.err()]
            .into_iter()
            .flatten()
            .collect();
        Ok(Health {
            recovery: Recovery {
                pending,
                quarantined: pending > 0,
            },
            backends: [backend],
            problems,
        })
    }

    pub async fn exec(
        &self,
        section: &SandboxSection,
        context: CommandContext,
        command: Command,
        limits: Limits,
    ) -> Result<Finished> {
        let (engine, image) = self.check(section).await?;
        let tending = self.tended.add_new();
        let name = tending.name.clone();
        let copy = self.copies.join(&tending.name);

        let journaled = async {
            self.seal(&context, &command, &copy).await?;
            let run_id = context.run_id.clone();
            let socket = engine.socket.to_string_lossy().into();
            let entry = Entry {
                container: name.clone(),
                run_id,
                socket,
                created_at: Time::now(),
            };
            context
                .intent
                .declare(|db| Box::pin(entry.insert(db)))
                .await
        };
        if let Err(error) = journaled.await {
            discard_copy(copy).await;
            return Err(error);
        }

        let container = Container {
            engine: &engine,
            name: &name,
        };
        let mut captured = Captured::default();
        let created = container
            .create(confinement::describe(
                &name, &image, &copy, &command, &limits,
            ))
            .await;
        // A request that got no answer may yet be carried out, after the engine has said "no such
        // container".
        let may_yet_appear = created
            .as_ref()
            .is_err_and(|error| error.kind == Kind::Remote);
        let began = Instant::now();
        let end = match created {
            Ok(()) => run(&container, &limits, &context.cancel, &mut captured).await,
            Err(error) => Err(error),
        };
        let duration_ms = began.elapsed().as_millis() as u64;
        let (dismissed, ()) = tokio::join!(container.dismiss(), discard_copy(copy));
        if dismissed
            .as_ref()
            .is_ok_and(|state| state.is_some() || !may_yet_appear)
        {
            context
                .intent
                .write_with_outcome(move |db| Box::pin(journal::clear(db, tending.name.clone())));
        }

        let (end, state) = match (end?, dismissed) {
            (End::TooSlow | End::TooMuchOutput, Err(error)) => return Err(uncertain(error)),
            (end, dismissed) => (end, dismissed.ok().flatten().unwrap_or_default()),
        };
        let exit_code = if let End::Exited(code) = end {
            Some(code)
        } else {
            None
        };
        let output_truncated = matches!(end, End::TooMuchOutput);
        Ok(Finished {
            cwd: if command.cwd.is_root() {
                String::new()
            } else {
                command.cwd.to_string()
            },
            command: command.command,
            args: command.args,
            exit_code,
            signal: exit_code.is_none().then_some("SIGKILL"),
            stdout: command::as_text(&captured.stdout, output_truncated),
            stderr: command::as_text(&captured.stderr, output_truncated),
            stdout_bytes: captured.stdout.len(),
            stderr_bytes: captured.stderr.len(),
            timed_out: matches!(end, End::TooSlow),
            output_truncated,
            duration_ms,
            oom_killed: state.oom_killed == Some(true),
            backend: engine.backend(),
        })
    }

    async fn seal(&self, context: &CommandContext, command: &Command, copy: &Path) -> Result<()> {
        let copies = self.copies.clone();
        let copy = copy.to_owned();
        let cwd = command.cwd.clone();
        let sealing = context.site.work(move |workspace| {
            std::fs::create_dir_all(&copies).context(format_args!("make {}", copies.display()))?;
            workspace.seal_into(&copy)?;
            if copy.join(cwd.as_str()).is_dir() {
                return Ok(());
            }
            Err(
                Error::invalid("`cwd` is not in the copy, which leaves out ignored folders")
                    .about(cwd)
                    .hint("Name another."),
            )
        });
        sealing.await
    }
}

async fn equipment(section: &SandboxSection) -> Result<(Engine, Image)> {
    if section.process.enabled == Some(false) {
        return Err(Error::invalid("the sandbox is turned off")
            .hint("Run `odinn config set sandbox.process.enabled true`."));
    }
    let set_up = "Run `odinn sandbox setup --image NAME --pull`.";
    let pinned = section
        .image()
        .ok_or_else(|| Error::invalid("the sandbox has no image").hint(set_up))?;
    engine_with(section, pinned, set_up).await
}

/// `set_up` says how to get the image.
async fn engine_with(
    section: &SandboxSection,
    pinned: &PinnedImage,
    set_up: &str,
) -> Result<(Engine, Image)> {
    let engine = Engine::find(section.socket())?;
    let image = engine.image(pinned.as_str()).await?;
    Ok((
        engine,
        image.ok_or_else(|| {
            Error::invalid(format!("the engine does not have the image {pinned}")).hint(set_up)
        })?,
    ))
}

/// From the start onwards, losing the engine leaves it unknown what the command did.
async fn run(
    container: &Container<'_>,
    limits: &Limits,
    cancel: &CancellationToken,
    captured: &mut Captured,
) -> Result<End> {
    let cancelled = || Error::new(Kind::Unavailable, "the command was cancelled");
    let output = container.attach().await?;
    if cancel.is_cancelled() {
        return Err(cancelled());
    }
    container.start().await.map_err(|error| {
        if error.kind == Kind::Remote {
            uncertain(error)
        } else {
            error
        }
    })?;
    tokio::select! {
        exit = container.follow(output, captured, limits.output_bytes) => {
            Ok(exit.map_err(uncertain)?.map_or(End::TooMuchOutput, End::Exited))
        }
        () = tokio::time::sleep(Duration::from_millis(limits.timeout_ms as u64)) => Ok(End::TooSlow),
        () = cancel.cancelled() => Err(cancelled()),
    }
}

fn uncertain(cause: Error) -> Error {
    Error::new(Kind::Uncertain, "the engine was lost while the command ran")
        .about(cause)
        .hint(
            "Start the engine, run `odinn sandbox reconcile`, and close the job with `odinn job \
             resolve`.",
        )
}

/// What cannot be removed now is found by the next reconciliation.
async fn discard_copy(copy: PathBuf) {
    tokio::task::spawn_blocking(|| std::fs::remove_dir_all(copy))
        .await
        .ok();
}
