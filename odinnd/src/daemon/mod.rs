//! The process: takes the state folder, serves it, and shuts down in order.

mod maintenance;
mod process;
mod tenancy;
#[cfg(test)]
mod tests;
mod wiring;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use odinn_proto::{EXIT_STATE_IN_USE, StatePaths};
use tokio::sync::Notify;
use tokio_util::task::TaskTracker;

use self::wiring::Surroundings;
use crate::clock::{Clock, Time};
use crate::error::{Context, Error, Result};
use crate::http::{self, Gateway};
use crate::log::Log;
use crate::reports::VERSION;
use crate::rpc::Door;
use crate::secrets::{Redactor, Secrets};
use crate::services::Services;
use crate::state::StateDir;
use crate::{audit, json};

/// At shutdown, for running work to end before it is cancelled.
const WORK_GRACE: Duration = Duration::from_secs(5);

/// After that, for clients to take their replies.
const REPLY_GRACE: Duration = Duration::from_secs(2);

/// The Odinn daemon. It runs in the foreground until SIGINT or SIGTERM.
#[derive(Parser)]
#[command(name = "odinnd", version)]
pub struct Args {
    /// The state folder [default: $ODINN_STATE_DIR, else ~/.odinn]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,

    /// Where runs from HTTP work [default: workspaceRoot in the configuration, else ~/odinn]
    #[arg(long, value_name = "DIR", value_parser = absolute)]
    workspace: Option<PathBuf>,

    /// The gateway's port; 0 picks a free one [default: gateway.port in the configuration, else 18790]
    #[arg(long)]
    port: Option<u16>,

    /// The workspace to use in place of ~/odinn
    #[arg(long, value_name = "DIR", value_parser = absolute, hide = true)]
    fallback_workspace: Option<PathBuf>,

    /// Leave the terminal, serve the control socket alone, and stop after so long with nothing to do
    #[arg(long, value_name = "SECONDS", num_args = 0..=1, default_missing_value = "900", hide = true)]
    on_demand: Option<u64>,

    /// Print what keeps the daemon from starting, and exit
    #[arg(long, hide = true)]
    doctor: bool,

    /// Check an export of the audit against --public-key, and exit
    #[arg(long, value_name = "FILE", requires = "public_key", hide = true)]
    verify_export: Option<PathBuf>,

    #[arg(long, hide = true)]
    public_key: Option<String>,
}

fn absolute(path: &str) -> std::io::Result<PathBuf> {
    std::path::absolute(path)
}

pub fn main(args: Args) -> ExitCode {
    run(args).unwrap_or_else(|error| {
        complain(&error);
        ExitCode::FAILURE
    })
}

fn complain(error: &Error) {
    eprintln!("odinnd: {}\n{}", Redactor::default().describe(error), error.next_action());
}

fn run(args: Args) -> Result<ExitCode> {
    if let Some((file, key)) = args.verify_export.as_ref().zip(args.public_key.as_ref()) {
        let check = audit::check_export(file, key)?;
        println!("{}", json::to_string(&check));
        return Ok(if check.valid { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }
    let state = StateDir::at(StatePaths::locate(args.state.clone()).context("find the state folder")?);
    process::prepare(args.on_demand.is_some())?;
    let runtime = tokio::runtime::Runtime::new().context("start the runtime")?;
    let exit = runtime.block_on(async {
        if args.doctor {
            println!("{}", maintenance::postmortem(&state).await);
            return Ok(ExitCode::FAILURE);
        }
        state.prepare()?;
        let Some(_lock) = tenancy::take(&state, args.on_demand.is_none()).await? else {
            let in_use = Error::conflict(format!("another daemon is serving {}", state.root().display()));
            complain(&in_use.hint("Stop it with `odinn stop`, or name another folder with --state."));
            return Ok(EXIT_STATE_IN_USE.into());
        };
        live(state, args).await.map(|()| ExitCode::SUCCESS)
    });
    // A read that hangs on a dead mount must not keep the process alive.
    runtime.shutdown_background();
    exit
}

/// Everything that happens under the lock.
async fn live(state: StateDir, args: Args) -> Result<()> {
    let signalled = process::stop_signal()?;
    let secrets = Arc::new(Secrets::open(&state)?);
    let log = Log::start(&state, secrets.clone(), args.on_demand.is_none())?;
    let surroundings = Surroundings { secrets, log, clock: Clock::new(Time::now), tools: wiring::tools };
    let (services, writer) = wiring::open(state, surroundings).await?;
    let doors = TaskTracker::new();
    let outcome = serve(&services, args, &doors, signalled).await;

    services.stop.cancel();
    services.executor.drain(WORK_GRACE).await;
    doors.close();
    tokio::time::timeout(REPLY_GRACE, doors.wait()).await.ok();
    std::fs::remove_file(services.state.paths().socket()).ok();
    writer.finish().await;
    outcome.inspect(|()| tracing::info!("odinnd has stopped"))
}

async fn serve(
    services: &Arc<Services>,
    args: Args,
    doors: &TaskTracker,
    signalled: impl Future<Output = ()>,
) -> Result<()> {
    let Args { port, workspace, fallback_workspace, on_demand, .. } = args;
    let stop = &services.stop;
    let gateway = Arc::new(Gateway::new(services.clone(), doors.clone(), stop.clone()));
    if on_demand.is_none() {
        gateway.open(http::Options { port, workspace, fallback_workspace }).await?;
    }
    let activity = Arc::new(Notify::new());
    let started_on_demand = on_demand.is_some();
    let door = Door {
        services: services.clone(),
        gateway: gateway.clone(),
        activity: activity.clone(),
        started_on_demand,
    };
    doors.spawn(door.listen()?);
    wiring::start_background(services, doors);
    tracing::info!("odinnd {VERSION} is serving {}", services.state.root().display());
    if started_on_demand {
        process::report_ready()?;
    }

    let unneeded = async {
        let patience = Duration::from_secs(on_demand?);
        while gateway.get().is_none() {
            let was_quiet = tokio::time::timeout(patience, activity.notified()).await.is_err();
            if was_quiet && services.is_idle().await && gateway.get().is_none() {
                return Some(());
            }
        }
        None
    };
    tokio::select! {
        () = signalled => tracing::info!("stopping on a signal"),
        () = stop.cancelled() => tracing::info!("stopping on request"),
        Some(()) = unneeded => tracing::info!("stopping, as there is nothing to do"),
    }
    Ok(())
}
