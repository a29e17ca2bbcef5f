//! What the daemon asks of the operating system for itself.

use std::fs::File;

use odinn_core::error::{Context, Result};
use rustix::{
    fs::Mode,
    process::{self, Resource},
};
use tokio::signal::unix::{SignalKind, signal};

/// Enough for the gateway's connections. macOS starts at 256, and refuses more than 10,240.
const FILE_DESCRIPTORS: u64 = 8192;

pub fn prepare(leave_terminal: bool) -> Result<()> {
    odinn_core::heap::return_large_blocks();
    process::umask(Mode::RWXG | Mode::RWXO);
    // Holding on to the caller's folder would keep its disk from being unmounted.
    std::env::set_current_dir("/").context("leave the current folder")?;
    let mut limit = process::getrlimit(Resource::Nofile);
    let wanted = limit
        .maximum
        .map_or(FILE_DESCRIPTORS, |maximum| maximum.min(FILE_DESCRIPTORS));
    limit.current = limit.current.map(|current| current.max(wanted));
    process::setrlimit(Resource::Nofile, limit).context("raise the limit on open files")?;
    if leave_terminal {
        // It fails only for a process that leads a group of its own already.
        process::setsid().ok();
    }
    Ok(())
}

/// The command that started the daemon reads its stderr to the end: an error, or nothing once it
/// serves. systemd is told through its socket.
pub fn report_ready(to_command: bool) -> Result<()> {
    if !to_command {
        // A socket that was only inherited is no reason to stop.
        sd_notify::notify(&[sd_notify::NotifyState::Ready]).ok();
        return Ok(());
    }
    let nowhere = File::options()
        .write(true)
        .open("/dev/null")
        .context("open /dev/null")?;
    rustix::stdio::dup2_stderr(nowhere).context("close stderr")
}

/// Signals that arrive from now on are held for the future.
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    let listen = |kind| signal(kind).context("listen for signals");
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut terminate = listen(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
