//! The process: takes the state folder, serves it, and shuts down in order.

mod maintenance;
mod process;
mod tenancy;
#[cfg(test)]
mod tests;
mod wiring;

use std::{
    path::PathBuf,
    pin::pin,
    process::ExitCode,
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use clap::Parser;
use odinn_core::{
    clock::{Clock, Time},
    error::{Context, Error, Result},
    json,
    log::Log,
    secrets::{Redactor, Secrets},
    state::{Lock, StateDir},
};
use odinn_domains::outside::World;
use odinn_proto::{EXIT_CANNOT_START, EXIT_STATE_IN_USE, StatePaths};
use tokio::sync::Notify;
use tokio_util::task::TaskTracker;

use self::wiring::Surroundings;
use crate::{
    admin::{lifecycle::entry, reports::VERSION},
    doors::{
        http::{self, Gateway},
        rpc::RpcDoor,
    },
    services::Services,
};

/// At shutdown, for running work to end before it is cancelled.
const WORK_GRACE: Duration = Duration::from_secs(5);

/// After that, for clients to take their replies.
const REPLY_GRACE: Duration = Duration::from_secs(2);

/// The Odinn daemon. It runs in the foreground until SIGINT or SIGTERM.
#[derive(Parser)]
#[command(name = "odinnd", version = VERSION)]
pub struct Args {
    /// The state folder [default: $ODINN_STATE_DIR, else ~/.odinn]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,

    /// Where runs from HTTP work [default: workspaceRoot in the configuration, else ~/odinn]
    #[arg(long, value_name = "DIR", value_parser = absolute)]
    workspace: Option<PathBuf>,

    /// The gateway's port; 0 picks a free one [default: gateway.port in the configuration, else
    /// 18790]
    #[arg(long)]
    port: Option<u16>,

    /// The workspace to use in place of ~/odinn
    #[arg(long, value_name = "DIR", value_parser = absolute, hide = true)]
    fallback_workspace: Option<PathBuf>,

    /// Leave the terminal, serve the control socket alone, and stop after so long with nothing to
    /// do
    #[arg(long, value_name = "SECONDS", num_args = 0..=1, default_missing_value = "900", hide = true)]
    on_demand: Option<u64>,

    /// The service manager that has started it
    #[arg(long, hide = true)]
    service: Option<Manager>,

    /// Do one thing for `odinn`, print a report, and exit
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<serde_json::Value>(text), hide = true)]
    chore: Option<serde_json::Value>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Manager {
    Systemd,
    Launchd,
}

fn absolute(path: &str) -> std::io::Result<PathBuf> {
    std::path::absolute(path)
}

pub fn main(args: Args) -> ExitCode {
    let service = args.service;
    let code = run(args).unwrap_or_else(|error| {
        complain(&error);
        if service.is_some() {
            EXIT_CANNOT_START
        } else {
            1
        }
    });
    // launchd starts a program again after any exit but 0.
    if matches!(service, Some(Manager::Launchd)) {
        ExitCode::SUCCESS
    } else {
        code.into()
    }
}

fn complain(error: &Error) {
    eprintln!(
        "odinnd: {}\n{}",
        Redactor::default().describe(error),
        error.next_action()
    );
}

fn run(args: Args) -> Result<u8> {
    let state =
        StateDir::at(StatePaths::locate(args.state.clone()).context("find the state folder")?);
    process::prepare(args.on_demand.is_some())?;
    let runtime = tokio::runtime::Runtime::new().context("start the runtime")?;
    let exit = runtime.block_on(async {
        if let Some(chore) = &args.chore {
            let (report, passed) =
                maintenance::run(json::decode_field("chore", chore)?, &state).await?;
            println!("{report}");
            return Ok(u8::from(!passed));
        }
        state.prepare()?;
        let Some(lock) = tenancy::take(&state, args.on_demand.is_none()).await? else {
            let in_use = Error::conflict(format!(
                "another daemon is serving {}",
                state.root().display()
            ));
            complain(
                &in_use.hint("Stop it with `odinn stop`, or name another folder with --state."),
            );
            return Ok(EXIT_STATE_IN_USE);
        };
        live(state, &lock, args).await.map(|()| 0)
    });
    // A read that hangs on a dead mount must not keep the process alive.
    runtime.shutdown_background();
    exit
}

/// Everything that happens under the lock. After a restore, it goes round again.
async fn live(state: StateDir, lock: &Lock, args: Args) -> Result<()> {
    let mut signalled = pin!(process::stop_signal()?);
    let secrets = Arc::new(Secrets::open(&state)?);
    let log = Log::start(
        &state,
        secrets.clone(),
        args.on_demand.is_none() && args.service.is_none(),
    )?;
    let Args {
        port,
        workspace,
        fallback_workspace,
        on_demand,
        service,
        ..
    } = args;
    let mut opening = on_demand.is_none().then_some(http::Options {
        port,
        workspace,
        fallback_workspace,
    });
    let living = async {
        loop {
            let _turn = entry::enter(&state).await?;
            let surroundings = Surroundings {
                secrets: secrets.clone(),
                log: log.clone(),
                clock: Clock::new(Time::now),
                world: World::system(),
                tools: wiring::tools,
            };
            let (services, writer) = wiring::open(state.clone(), surroundings).await?;
            // On a full disk the daemon still serves what it can.
            lock.sign().ok();
            let doors = TaskTracker::new();
            let outcome = serve(&services, opening.take(), on_demand, &doors, &mut signalled).await;

            services.stop.cancel();
            services.executor.drain(WORK_GRACE).await;
            services.mcp.close_all();
            doors.close();
            tokio::time::timeout(REPLY_GRACE, doors.wait()).await.ok();
            std::fs::remove_file(state.paths().socket()).ok();
            writer.finish().await;
            opening = outcome?;
            if !services.reopens.load(SeqCst) {
                return Ok(());
            }
        }
    };
    let outcome: Result<()> = living.await;
    match &outcome {
        Ok(()) => tracing::info!("odinnd has stopped"),
        // Anyone else reads it on stderr.
        Err(error) if service.is_some() => {
            tracing::error!("odinnd cannot start: {error}. {}", error.next_action())
        }
        Err(_) => {}
    }
    outcome
}

/// Gives what would open the gateway again, if it was open.
async fn serve(
    services: &Arc<Services>,

    opening: Option<http::Options>,
    on_demand: Option<u64>,
    doors: &TaskTracker,
    signalled: impl Future<Output = ()>,
) -> Result<Option<http::Options>> {
    let stop = &services.stop;
    let gateway = Arc::new(Gateway::new(services.clone(), doors.clone(), stop.clone()));
    if let Some(options) = opening {
        gateway.open(options).await?;
    }
    let activity = Arc::new(Notify::new());
    let started_on_demand = on_demand.is_some();
    let door = RpcDoor {
        services: services.clone(),
        gateway: gateway.clone(),

        activity: activity.clone(),
        started_on_demand,
    };
    doors.spawn(
        stop.clone()
            .run_until_cancelled_owned(http::respond_to_nodes(services.clone()).await),
    );
    doors.spawn(door.listen()?);
    wiring::start_background(services, doors);
    tracing::info!(
        "odinnd {VERSION} is serving {}",
        services.state.root().display()
    );
    process::report_ready(started_on_demand)?;

    let unneeded = async {
        let patience = Duration::from_secs(on_demand?);
        while gateway.get().is_none() {
            let was_quiet = tokio::time::timeout(patience, activity.notified())
                .await
                .is_err();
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
    Ok(gateway.get().map(http::Open::options_again))
}
