//! Going from one installed version to another with the state in use, and back if the other is
//! unwell.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use odinn_core::{
    error::{Context, Error, Result},
    state::StateDir,
};
use odinn_proto::{GatewayRequest, StopRequest};
use serde_json::Value;
use tokio::{
    process::Command,
    signal::unix::{Signal, SignalKind, signal},
};

use super::{
    backup::{self, Care},
    entry, formats,
    prefix::{CURRENT, Installed, PREVIOUS, Prefix},
    progress,
};

/// For one command. A start may have to back up and migrate.
const PATIENCE: Duration = Duration::from_secs(900);
const STOPPING: Duration = Duration::from_secs(30);

/// The `odinn` of some version, on one state.
pub struct Program<'a> {
    pub path: PathBuf,
    pub state: &'a StateDir,
}

impl Program<'_> {
    pub async fn run(&self, words: &[impl AsRef<OsStr>], folder: &str) -> Result<String> {
        let mut command = Command::new(&self.path);
        command
            .args(words)
            .arg("--state")
            .arg(self.state.root())
            .current_dir(folder)
            .stdin(Stdio::null())
            .kill_on_drop(true);
        let doing = format!("run {}", self.path.display());
        let ran = tokio::time::timeout(PATIENCE, command.output())
            .await
            .context(&doing)?
            .context(&doing)?;
        let [stdout, stderr] = [ran.stdout, ran.stderr]
            .map(|output| String::from_utf8_lossy(&output).trim().to_owned());
        if ran.status.success() {
            return Ok(stdout);
        }
        let report: Value = serde_json::from_str(&stdout).unwrap_or_default();
        let failed = Error::invalid(format!("`odinn {}` failed", words[0].as_ref().display()));
        Err(failed.about(report["findings"][0]["problem"].as_str().unwrap_or(&stderr)))
    }

    /// Fails if it could not open the state.
    pub async fn accepts_state(&self) -> Result<()> {
        let plan: Value =
            serde_json::from_str(&self.run(&["state", "migrate", "--dry-run"], "/").await?)
                .context("read the plan of migration")?;
        let blocked = |reason| {
            Error::conflict("nothing was changed, as that version cannot open the state")
                .about(reason)
        };
        let hint = format!(
            "To go back, run `odinn stop`, then `{} restore` with the pre-update backup.",
            self.path.display()
        );
        plan["blockingIncompatibilities"][0]
            .as_str()
            .map_or(Ok(()), |reason| Err(blocked(reason).hint(hint)))
    }

    /// Leaves the daemon running, with its gateway open as before.
    async fn start(&self, gateway: Option<&GatewayRequest>) -> Result<()> {
        let Some(GatewayRequest {
            port,
            workspace,
            fallback_workspace,
        }) = gateway
        else {
            return self.run(&["init"], "/").await.map(drop);
        };
        let flags = [
            port.map(|port| format!("--port={port}")),
            workspace
                .as_ref()
                .map(|folder| format!("--workspace={folder}")),
        ];
        let words: Vec<String> = ["start".into(), "--no-open".into()]
            .into_iter()
            .chain(flags.into_iter().flatten())
            .collect();
        self.run(&words, fallback_workspace.as_deref().unwrap_or("/"))
            .await
            .map(drop)
    }

    pub async fn check_health(&self, version: &Installed) -> Result<()> {
        let report: Value = serde_json::from_str(&self.run(&["doctor"], "/").await?)
            .context("read the health report")?;
        if report["version"] != version.version.to_string() {
            return Err(Error::conflict(format!(
                "the daemon that started is version {}; the service may run another copy",
                report["version"]
            )));
        }
        Ok(())
    }
}

/// Returns once the daemon has ended. `None` if none ran, and else how its gateway was open.
pub async fn stop_daemon(state: &StateDir) -> Result<Option<Option<GatewayRequest>>> {
    stop(state, false).await
}

/// `for_restart` leaves one running whose configuration would not let it start again.
async fn stop(state: &StateDir, for_restart: bool) -> Result<Option<Option<GatewayRequest>>> {
    let Some(daemon) = odinn_proto::connect(state.paths())
        .await
        .context("reach the daemon")?
    else {
        return Ok(None);
    };
    progress("Stopping the daemon");
    let stopping = daemon.control().stop(StopRequest { for_restart }).await;
    let stopping = stopping.map_err(|refusal| {
        Error::conflict("nothing was changed")
            .about(refusal.message())
            .hint("Run `odinn doctor`.")
    })?;
    let ended = async {
        while state.try_lock()?.is_none() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(Some(stopping.into_inner().gateway))
    };
    tokio::time::timeout(STOPPING, ended)
        .await
        .context("stop the daemon")?
}

/// Makes `new` current, and the current one previous. Gives the backup that it made first.
pub async fn switch(
    prefix: &Prefix,
    state: &StateDir,
    new: &Installed,
    occasion: &str,
) -> Result<Option<PathBuf>> {
    let current = prefix.installed(CURRENT);
    let previous = prefix.installed(PREVIOUS);
    let beside = || {
        std::env::current_exe()
            .map(|own| own.with_file_name("odinn"))
            .context("find this program")
    };
    let old = Program {
        path: current
            .as_ref()
            .map_or_else(beside, |current| Ok(prefix.program(current)))?,
        state,
    };
    let ran = stop(state, true).await?;
    let formats = formats::stored_versions(state).await.ok();
    let mut backup = None;
    let going = async {
        if state.database().exists() {
            let _turn = entry::enter(state).await?;
            let place = backup::place(state, occasion);
            backup = Some(backup::take(state, place, Care::Checked).await?.destination);
        }

        prefix.point(CURRENT, Some(new))?;
        prefix.point(PREVIOUS, current.as_ref())?;
        prefix.add_launchers()?;
        progress(format_args!("Checking version {}", new.version));
        let program = Program {
            path: prefix.program(new),
            state,
        };
        // Some command may have started the old one again meanwhile.
        stop_daemon(state).await?;
        program.start(ran.as_ref().and_then(Option::as_ref)).await?;
        program.check_health(new).await
    };
    let terminate = signal(SignalKind::terminate()).context("listen for signals")?;
    let Err(cause) = unless_interrupted(going, terminate).await else {
        if ran.is_none() {
            stop_daemon(state).await?;
        }
        return prefix.sweep().map(|()| backup);
    };

    progress("Going back");
    prefix.point(PREVIOUS, previous.as_ref())?;
    prefix.point(CURRENT, current.as_ref())?;
    let returning = async {
        stop_daemon(state).await?;
        let was_migrated =
            formats.is_some() && formats::stored_versions(state).await.ok() != formats;
        if let Some(backup) = backup.as_deref().filter(|_| was_migrated) {
            let [restore, confirm, input] = ["restore", "--confirm", "--input"].map(Path::new);
            old.run(&[restore, confirm, input, backup], "/").await?;
        }
        if let Some(gateway) = &ran {
            old.start(gateway.as_ref()).await?;
        }
        if current.is_some() {
            prefix.sweep()
        } else {
            prefix.empty().map(drop)
        }
    };
    let undone = format!("the switch to version {} was undone", new.version);
    Err(match returning.await {
        Ok(()) => cause
            .within(undone)
            .hint("The version that you had is in place. See `odinn logs`."),
        Err(stuck) => cause.within(undone).hint(format!(
            "Going back did not finish: {stuck}. Run `odinn doctor`."
        )),
    })
}

async fn unless_interrupted(
    work: impl Future<Output = Result<()>>,
    mut terminate: Signal,
) -> Result<()> {
    tokio::select! {
        outcome = work => outcome,
        _ = tokio::signal::ctrl_c() => Err(Error::cancelled()),
        _ = terminate.recv() => Err(Error::cancelled()),
    }
}
