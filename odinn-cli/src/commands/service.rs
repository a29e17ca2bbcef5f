use std::io::{self, Write};
use std::path::PathBuf;

use clap::{Args, Subcommand};
use odinn_proto::{GatewayRequest, StopRequest};
use serde_json::{Value, json};

use crate::daemon::Daemon;
use crate::failure::Result;
use crate::input;
use crate::output::{self, items, text};
use crate::service::{Manager, Order, Service};

#[derive(Subcommand)]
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

impl Command {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let report = match self {
            Self::Install(options) => install(daemon, options).await?,
            Self::Status => status(daemon)?,
            Self::Uninstall => {
                let service = Service::installed(&daemon.state);
                service.as_ref().map(Service::remove).transpose()?;
                json!({"ok": true, "removed": Vec::from_iter(service.map(|service| service.file))})
            }
            Self::Print { options, manager } => {
                let service = Service::of(&daemon.state, manager.unwrap_or(Manager::NATIVE));
                let definition = service.definition(
                    &daemon.lasting_program()?,
                    &daemon.state,
                    &options.gateway()?,
                )?;
                return Ok(io::stdout().write_all(definition.as_bytes())?);
            }
        };
        output::json(report.to_string().as_bytes())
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

/// The port and the workspace stay as they are, unless the flags name others. A failure leaves the service as it was.
pub async fn install(daemon: &Daemon, options: Options) -> Result<Value> {
    let (service, program, asked) = (
        Service::of(&daemon.state, Manager::NATIVE),
        daemon.lasting_program()?,
        options.gateway()?,
    );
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
    let warnings = daemon.chore(json!({"chore": "serviceWarnings"}))?.0;
    output::notices(
        &items(&warnings)
            .map(|warning| text(warning).into())
            .collect::<Vec<_>>(),
    );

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
    let mut report = status(daemon)?;
    report["gateway"] = daemon
        .client()
        .await?
        .open_gateway(gateway)
        .await?
        .into_inner()
        .address
        .into();
    report["warnings"] = warnings;
    Ok(report)
}

fn status(daemon: &Daemon) -> Result<Value> {
    let service = Service::of(&daemon.state, Manager::NATIVE);
    let installed = service.file.exists();
    let (enabled, running) = if installed {
        service.condition()?
    } else {
        (false, false)
    };
    Ok(
        json!({"ok": true, "manager": service.manager, "name": service.name, "path": service.file, "installed": installed, "enabled": enabled, "running": running}),
    )
}
