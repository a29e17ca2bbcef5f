//! One container with a working copy in it, which runs one command after another.

use std::time::{Duration, Instant};

use bollard::models::ContainerCreateBody;
use futures_util::{StreamExt, TryStreamExt};
use odinn_core::{
    audit::Audit,
    clock::Time,
    error::{Error, Kind, Result},
};

use super::{BenchContext, Limit, Ran, SKILLS, disk::DiskWatch, skills, transcript::Transcript};
use crate::{
    drafts::WorkingCopy,
    sandbox::{
        Engine, PinnedImage, Sandbox,
        command::Limits,
        confinement::{self, WORKSPACE},
        container::Container,
        engine::Image,
        journal::{self, Entry, Tending},
    },
};

const HOME: &str = "/home/odinn";
/// As the first process, a shell reaps the orphans and cannot be killed from within.
const IDLE: &str = "while :; do sleep 3600 & wait; done";
/// What a command leaves running would hold its output open, and could change files during the
/// review.
const WRAPPER: &str = r#"sh -c "$1" 2>&1; code=$?; kill -9 -1 2>/dev/null; exit $code"#;
/// Images point some of these at folders of their own, which are read-only here.
const CACHES: [(&str, &str); 3] = [("HOME", ""), ("CARGO_HOME", "/.cargo"), ("GOPATH", "/go")];
/// Podman hands its own on, and they may hold a password.
const PROXY_VARIABLES: [&str; 6] = [
    "http_proxy",
    "https_proxy",
    "ftp_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "FTP_PROXY",
];
/// The shell's code for a program that was killed, as one is for want of memory.
const KILLED: i64 = 137;
/// Under the second and the first version of cgroups.
const MEMORY_EVENTS: [&str; 2] = [
    "/sys/fs/cgroup/memory.events",
    "/sys/fs/cgroup/memory/memory.oom_control",
];

pub struct Bench {
    engine: Engine,
    tending: Tending,
    pub image: PinnedImage,
    disk: DiskWatch,
    /// A request to create it got no answer, and may yet be carried out.
    may_yet_appear: bool,
    /// Something may still be running in it, so it takes no further command.
    pub is_spent: bool,
}

impl Bench {
    pub async fn set_up(
        sandbox: &Sandbox,
        context: &BenchContext<'_>,
        has_network: bool,
    ) -> Result<Self> {
        let copy = &context.draft.copy;
        let (engine, image) = context.equipment(sandbox).await?;
        let (disk, user, ()) = tokio::try_join!(
            DiskWatch::start(copy, context.workbench().disk_bytes.get()),
            engine.own_user(),
            skills::lay_out(&sandbox.readers, copy.skills(), context.may_use_skills),
        )?;
        let tending = sandbox.tended.add_new();
        let entry = Entry {
            container: tending.name.clone(),
            run_id: context.run_id.into(),
            socket: engine.socket.to_string_lossy().into(),
            created_at: Time::now(),
        };
        let asked = describe(
            &tending.name,
            &image,
            copy,
            &context.sandbox().limits(),
            user,
            has_network,
        );
        context
            .audit
            .change(|db| Box::pin(entry.insert(db)))
            .await?;

        let mut bench = Self {
            engine,
            tending,
            image: image.pinned,
            disk,
            may_yet_appear: false,
            is_spent: false,
        };
        let created = bench.container().create(asked).await;
        bench.may_yet_appear = created
            .as_ref()
            .is_err_and(|error| error.kind == Kind::Remote);
        let started = match created {
            Ok(()) => bench.container().start().await.map_err(without_shell),
            Err(error) => Err(error),
        };
        match started {
            Ok(()) => Ok(bench),
            Err(error) => {
                bench.dismiss(context.audit).await;
                Err(error)
            }
        }
    }

    pub async fn run(
        &mut self,
        context: &BenchContext<'_>,
        command: &str,
        timeout_ms: usize,
    ) -> Result<Ran> {
        if self.disk.is_exceeded().await? {
            return Err(
                Error::invalid("the workbench has used up its share of the disk")
                    .hint("Run `odinn workbench clean`, or raise workbench.diskBytes."),
            );
        }
        self.is_spent = true;
        let container = Container {
            engine: &self.engine,
            name: &self.tending.name,
        };
        let mut transcript = Transcript::new(context.sandbox().limits().output_bytes);
        let began = Instant::now();
        let running = async {
            let program = ["sh", "-c", WRAPPER, "sh", command].map(String::from);
            let (id, mut output) = container.start_beside(program.into()).await?;
            while let Some(piece) = output
                .try_next()
                .await
                .map_err(|error| container.engine.fault(&error))?
            {
                let news = transcript.add(piece.as_ref());
                if !news.is_empty() {
                    (context.tell)(news).await;
                }
            }
            container.exit_code_of(&id).await
        };
        let ending = tokio::select! {
            code = running => Ok(code?),
            () = tokio::time::sleep(Duration::from_millis(timeout_ms as u64)) => Err(Limit::Time),
            watched = self.disk.until_exceeded() => watched.map(|()| Err(Limit::Disk))?,
            () = context.cancel.cancelled() => return Err(Error::new(Kind::Unavailable, "the command was cancelled")),
        };
        let duration_ms = began.elapsed().as_millis() as u64;
        let stopped_by = match ending {
            Err(limit) => Some(limit),
            Ok(KILLED) if has_run_out_of_memory(&container).await => Some(Limit::Memory),
            Ok(_) => self.disk.is_exceeded().await?.then_some(Limit::Disk),
        };
        // A signal may have ended the wrapper before it cleared up.
        self.is_spent = stopped_by.is_some() || ending.is_ok_and(|code| code > 128);
        Ok(Ran {
            exit_code: ending.ok(),
            stopped_by,
            output_bytes: transcript.bytes,
            omitted_bytes: transcript.omitted_bytes(),
            output: transcript.into_text(),
            duration_ms,
            prepared: None,
        })
    }

    /// Unless the engine confirms it, the journal keeps its entry, which quarantines the sandbox.
    pub async fn dismiss(self, audit: &Audit) {
        let name = self.tending.name.clone();
        let clearing = match self.container().dismiss().await {
            Ok(None) if self.may_yet_appear => return,
            Ok(_) => audit.change(|db| Box::pin(journal::clear(db, name))).await,
            Err(error) => Err(error),
        };
        if let Err(error) = clearing {
            tracing::error!(
                "the container {} may still exist: {error}",
                self.tending.name
            );
        }
    }

    fn container(&self) -> Container<'_> {
        Container {
            engine: &self.engine,
            name: &self.tending.name,
        }
    }
}

fn describe(
    name: &str,
    image: &Image,
    copy: &WorkingCopy,
    limits: &Limits,
    user: String,
    has_network: bool,
) -> ContainerCreateBody {
    let mounts = vec![
        confinement::bind(&copy.files(), WORKSPACE, true),
        confinement::bind(&copy.home(), HOME, true),
        confinement::bind(&copy.skills(), SKILLS, false),
    ];
    // Test runners build their programs in /tmp, and talk through shared memory.
    let mut confined = confinement::confined(name, image, limits, "exec", mounts);
    let host = confined.host_config.get_or_insert_default();
    host.ipc_mode = None;
    host.network_mode.take_if(|_| has_network);

    let caches = CACHES
        .iter()
        .map(|(name, within)| format!("{name}={HOME}{within}"));
    let unset = PROXY_VARIABLES
        .iter()
        .filter(|_| !has_network)
        .map(|&name| name.into());
    ContainerCreateBody {
        entrypoint: Some(vec!["sh".into()]),
        cmd: Some(vec!["-c".into(), IDLE.into()]),
        working_dir: Some(WORKSPACE.into()),
        user: Some(user),
        env: Some(caches.chain(unset).collect()),
        ..confined
    }
}

/// It asks the kernel, as an engine may not say so until the whole container has ended.
async fn has_run_out_of_memory(container: &Container<'_>) -> bool {
    let program = ["cat"]
        .into_iter()
        .chain(MEMORY_EVENTS)
        .map(String::from)
        .collect();
    let Ok((_, output)) = container.start_beside(program).await else {
        return false;
    };
    let counts: String = output
        .filter_map(|piece| std::future::ready(piece.ok().map(|piece| piece.to_string())))
        .collect()
        .await;
    counts.lines().any(|line| {
        line.strip_prefix("oom_kill ")
            .is_some_and(|count| count != "0")
    })
}

fn without_shell(error: Error) -> Error {
    match error.kind {
        Kind::Invalid => error
            .hint("The image needs `sh` and `sleep`. Choose another with `odinn workbench setup`."),
        _ => error,
    }
}
