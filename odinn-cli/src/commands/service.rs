use std::{
    io::{self, Write},
    path::PathBuf,
};

use clap::{Args, Subcommand};
use odinn_proto::{GatewayRequest, StopRequest, chore::Chore};
use serde::Serialize;
use serde_json::json;

use crate::{
    daemon::Daemon,
    failure::Result,
    input, output,
    service::{Manager, Order, Service},
};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Start the daemon now and at each login, and again after a crash
    Install(Options),
    /// Stop the service, and remove it; the state stays
    Uninstall,
    /// Say whether the service is installed, and whether it runs
    Status,
    /// Print the unit or the plist that `install` would write
    Print {
        #[command(flatten)]
        options: Options,
        /// For which manager [default: this system's]
        #[arg(long)]
        manager: Option<Manager>,
    },
}

#[derive(Args, Default)]
pub struct Options {
    /// The port [default: gateway.port in the configuration, else 18790]
    #[arg(long)]
    port: Option<u16>,
    /// Where runs from HTTP work [default: workspaceRoot in the configuration, else ~/odinn]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
}

#[derive(Serialize)]
pub struct ServiceStatus {
    ok: bool,
    manager: Manager,
    pub name: String,
    path: PathBuf,
    installed: bool,
    enabled: bool,
    running: bool,
}

#[derive(Serialize)]
pub struct Installed {
    #[serde(flatten)]
    pub status: ServiceStatus,
    pub gateway: String,
    warnings: Vec<String>,
}

impl Command {
    pub async fn run(self, daemon: &Daemon) -> Result {
        match self {
            Self::Install(options) => output::print(&install(daemon, options).await?),
            Self::Status => output::print(&status(daemon)?),
            Self::Uninstall => {
                let service = Service::installed(&daemon.state);
                service.as_ref().map(Service::remove).transpose()?;
                let removed = Vec::from_iter(service.map(|service| service.file));
                output::print(&json!({"ok": true, "removed": removed}))
            }
            Self::Print { options, manager } => {
                let service = Service::of(&daemon.state, manager.unwrap_or(Manager::NATIVE));
                let definition = service.definition(
                    &daemon.lasting_program()?,
                    &daemon.state,
                    &options.gateway()?,
                )?;
                Ok(io::stdout().write_all(definition.as_bytes())?)
            }
        }
    }
}

impl Options {
    fn gateway(&self) -> Result<GatewayRequest> {
        let workspace = self.workspace.as_deref().map(input::absolute).transpose()?;
        Ok(GatewayRequest {
            port: self.port.map(Into::into),
            workspace,
            fallback_workspace: None,
        })
    }
}

/// The port and the workspace stay as they are, unless the flags name others. A failure leaves the
/// service as it was.
pub async fn install(daemon: &Daemon, options: Options) -> Result<Installed> {
    let service = Service::of(&daemon.state, Manager::NATIVE);
    let program = daemon.lasting_program()?;
    let asked = options.gateway()?;
    // Both can fail, and should do so before any daemon is stopped.
    service
        .definition(&program, &daemon.state, &asked)
        .and_then(|_| service.condition())?;
    let served = daemon
        .stop(StopRequest { for_restart: true })
        .await?
        .and_then(|stopping| stopping.gateway);
    let earlier = std::fs::read_to_string(&service.file).ok();
    let before = if earlier.is_some() {
        service.gateway()
    } else {
        served.unwrap_or_default()
    };
    let gateway = GatewayRequest {
        port: asked.port.or(before.port),
        workspace: asked.workspace.or(before.workspace),
        ..before
    };
    let warnings: Vec<String> = daemon.chore(&Chore::ServiceWarnings)?;
    output::notices(&warnings);
    let put_in_force = async |definition: &str| {
        service
            .write(definition)
            .and_then(|()| service.order(Order::Enable))?;
        daemon.start_service(&service).await
    };
    if let Err(failure) =
        put_in_force(&service.definition(&program, &daemon.state, &gateway)?).await
    {
        // The first failure is the one to tell.
        match earlier {
            Some(earlier) => put_in_force(&earlier).await.ok(),
            None => service.remove().ok(),
        };
        return Err(failure);
    }
    let status = status(daemon)?;
    let opened = daemon.client().await?.open_gateway(gateway).await?;
    Ok(Installed {
        status,
        gateway: opened.into_inner().address,
        warnings,
    })
}

fn status(daemon: &Daemon) -> Result<ServiceStatus> {
    let service = Service::of(&daemon.state, Manager::NATIVE);
    let installed = service.file.exists();
    let (enabled, running) = if installed {
        service.condition()?
    } else {
        (false, false)
    };
    Ok(ServiceStatus {
        ok: true,
        manager: service.manager,
        name: service.name,
        path: service.file,
        installed,
        enabled,
        running,
    })
}
