use std::{
    fs::File,
    io::{self, IsTerminal, Read},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use clap::Args;
use odinn_proto::{Empty, GatewayRequest, StopRequest};
use serde_json::json;

use crate::{
    daemon::{self, Daemon},
    failure::{Failure, Result},
    input, output,
    service::Service,
};

#[derive(Args)]
pub struct Start {
    /// The port; 0 picks a free one [default: gateway.port in the configuration, else 18790]
    #[arg(long)]
    port: Option<u16>,

    /// Where runs from HTTP work [default: workspaceRoot in the configuration, else the current
    /// folder]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,

    /// Do not open a browser
    #[arg(long)]
    no_open: bool,

    /// Serve in this terminal until SIGINT or SIGTERM
    #[arg(long)]
    foreground: bool,
}

#[derive(Args)]
pub struct Logs {
    /// Go on printing lines until the daemon stops
    #[arg(short, long)]
    follow: bool,
}

impl Start {
    pub async fn run(self, daemon: &Daemon) -> Result {
        let request = GatewayRequest {
            port: self.port.map(Into::into),
            workspace: self.workspace.as_deref().map(input::absolute).transpose()?,
            fallback_workspace: Some(input::absolute(Path::new("."))?),
        };
        if self.foreground {
            return become_daemon(daemon, request);
        }
        let service = Service::installed(&daemon.state);
        let starts_service = service.is_some() && !daemon.is_serving_gateway().await?;
        if let Some(service) = service.as_ref().filter(|_| starts_service) {
            daemon.start_service(service).await?;
        }
        let gateway = daemon
            .client()
            .await?
            .open_gateway(request)
            .await?
            .into_inner();
        output::notices(&gateway.notices);
        if gateway.already_open && (self.port.is_some() || self.workspace.is_some()) {
            let how = if service.is_some() {
                "give them to `odinn service install`"
            } else {
                "run `odinn stop` first"
            };
            output::notices(&[format!("to change the port or the workspace, {how}")]);
        }
        let already = if gateway.already_open && !starts_service {
            "already "
        } else {
            ""
        };
        output::line(format_args!(
            "Odinn is {already}serving {}",
            gateway.address
        ))?;
        output::line(format_args!("Workspace: {}", gateway.workspace))?;
        output::line(format_args!(
            "Token for scripts: {}",
            daemon.state.token().display()
        ))?;
        output::line(format_args!("One-use sign-in link: {}", gateway.login_link))?;
        if !self.no_open && io::stdout().is_terminal() {
            open_browser(&gateway.login_link);
        }
        Ok(())
    }
}

fn become_daemon(daemon: &Daemon, request: GatewayRequest) -> Result {
    let flags = [
        ("--port", request.port.map(|port| port.to_string())),
        ("--workspace", request.workspace),
        ("--fallback-workspace", request.fallback_workspace),
    ];
    let mut command = daemon.command()?;
    let error = command
        .args(
            flags
                .into_iter()
                .filter_map(|(flag, value)| Some(format!("{flag}={}", value?))),
        )
        .exec();
    Err(daemon::cannot_run(&command, &error))
}

/// The address has been printed, so a machine without a browser loses nothing.
pub fn open_browser(link: &str) {
    let opener = if cfg!(target_os = "macos") {
        "open"
    } else {
        "xdg-open"
    };
    Command::new(opener)
        .arg(link)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .ok();
}

pub async fn stop(daemon: &Daemon) -> Result {
    let was_running = daemon
        .stop(StopRequest { for_restart: false })
        .await?
        .is_some();
    output::print(&json!({"ok": true, "wasRunning": was_running}))
}

pub async fn restart(daemon: &Daemon) -> Result {
    let request = daemon
        .stop(StopRequest { for_restart: true })
        .await?
        .and_then(|stopping| stopping.gateway);
    let service = Service::installed(&daemon.state);
    if let Some(service) = &service {
        daemon.start_service(service).await?;
    }
    let request = request.or(service.map(|service| service.gateway()));
    let mut client = daemon.client().await?;
    let gateway = match request {
        Some(request) => Some(client.open_gateway(request).await?.into_inner().address),
        None => None,
    };
    output::print(&json!({"ok": true, "gateway": gateway}))
}

impl Logs {
    /// The file is read directly, since the log matters most when no daemon starts.
    pub async fn run(self, daemon: &Daemon) -> Result {
        let following = if self.follow {
            Some(daemon.client().await?.follow_log(Empty {}).await?)
        } else {
            None
        };
        let path = daemon.state.log();
        let mut file = File::open(&path).map_err(|error| {
            Failure::new(
                format_args!("cannot read {}: {error}", path.display()),
                "`odinn init` starts the log.",
            )
        })?;
        let mut log = Vec::new();
        file.read_to_end(&mut log)?;
        output::foreign(&log)?;
        match following {
            Some(lines) => output::streamed(lines).await,
            None => Ok(()),
        }
    }
}
