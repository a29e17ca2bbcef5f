//! A stdio server's process, with all that it starts.

use std::{io, path::Path, process::Stdio, sync::Arc, time::Duration};

use odinn_core::{
    error::{Error, Kind, Result},
    secrets::Secrets,
};
use tokio::{
    process::{Child, ChildStdin, ChildStdout, Command},
    task::JoinHandle,
};

use super::{
    launch::{Launch, expand},
    log::Log,
};

/// It leads the server's process group, and ends the group once its input closes. The system closes
/// that even when the daemon is killed.
const WARDEN: &str = "trap '' TERM; read -r _; kill -TERM 0; sleep 1; kill -KILL 0";

/// Dropping it ends every process of the server.
pub struct Processes {
    _warden: Child,
    _server: Child,
    logging: JoinHandle<()>,
}

impl Processes {
    /// Waits a moment for the last that they print.
    pub async fn end(self) {
        let Self {
            _warden: warden,
            logging,
            ..
        } = self;
        drop(warden);
        tokio::time::timeout(Duration::from_millis(500), logging)
            .await
            .ok();
    }
}

pub fn start(
    program: &Path,
    launch: &Launch,
    secrets: &Secrets,
    log: Arc<Log>,
) -> Result<(Processes, ChildStdout, ChildStdin)> {
    let mut command = Command::new(program);
    command
        .env_clear()
        .current_dir(launch.cwd.as_deref().unwrap_or("/".as_ref()));
    for argument in &launch.args {
        command.arg(expand(argument, secrets)?);
    }
    for (name, value) in &launch.env {
        command.env(name, expand(value, secrets)?);
    }
    spawn(command, log).map_err(|error| {
        let unrunnable = Error::new(Kind::Remote, "the MCP server cannot be run").about(error);
        unrunnable.hint("Check that its program is there, and executable.")
    })
}

fn spawn(mut server: Command, log: Arc<Log>) -> io::Result<(Processes, ChildStdout, ChildStdin)> {
    let mut warden = Command::new("/bin/sh");
    warden
        .args(["-c", WARDEN])
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .process_group(0);
    let warden = warden
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    let group = warden.id().ok_or(io::ErrorKind::BrokenPipe)?.cast_signed();
    server
        .process_group(group)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut server = server.spawn()?;
    let (output, input) = server
        .stdout
        .take()
        .zip(server.stdin.take())
        .ok_or(io::ErrorKind::BrokenPipe)?;
    let stderr = server.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let logging = tokio::spawn(log.follow(stderr));
    Ok((
        Processes {
            _warden: warden,
            _server: server,
            logging,
        },
        output,
        input,
    ))
}
