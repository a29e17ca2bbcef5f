//! A stdio server's process, with all that it starts.

use std::{io, path::Path, process::Stdio};

use odinn_core::{
    error::{Error, Kind, Result},
    secrets::Secrets,
};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use super::launch::{Launch, expand};

/// It leads the server's process group, and ends the group once its input closes. The system closes
/// that even when the daemon is killed.
const WARDEN: &str = "trap '' TERM; read -r _; kill -TERM 0; sleep 1; kill -KILL 0";

/// Dropping it ends every process of the server.
pub struct Processes {
    _warden: Child,
    _server: Child,
}

pub fn start(
    program: &Path,
    launch: &Launch,
    secrets: &Secrets,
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
    spawn(command).map_err(|error| {
        let unrunnable = Error::new(Kind::Remote, "the MCP server cannot be run").about(error);
        unrunnable.hint("Check that its program is there, and executable.")
    })
}

fn spawn(mut server: Command) -> io::Result<(Processes, ChildStdout, ChildStdin)> {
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
    // What it logs may quote anything.
    server
        .process_group(group)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut server = server.spawn()?;
    let (output, input) = server
        .stdout
        .take()
        .zip(server.stdin.take())
        .ok_or(io::ErrorKind::BrokenPipe)?;
    Ok((
        Processes {
            _warden: warden,
            _server: server,
        },
        output,
        input,
    ))
}
