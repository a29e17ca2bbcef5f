//! The daemon's side: one child process for each file.

use std::{
    os::unix::process::ExitStatusExt,
    path::PathBuf,
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use odinn_core::error::{Context, Result};
use rustix::process::Signal;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::Command,
    sync::Semaphore,
};

use crate::{
    Format, MAX_BYTES, Opened, child,
    fault::{Fault, MAX_TEXT_BYTES},
};

const MAX_CHILDREN: usize = 2;
/// JSON can take two bytes for each of the text's.
const MAX_REPLY_BYTES: u64 = 2 * MAX_TEXT_BYTES as u64 + 1024;
/// Text has no NUL this early.
const SNIFF_BYTES: usize = 8192;

#[derive(Clone)]
pub struct Opener {
    /// An `odinnd`.
    pub program: PathBuf,
    slots: Arc<Semaphore>,
}

impl Opener {
    pub fn new(program: PathBuf) -> Self {
        Self {
            program,
            slots: Arc::new(Semaphore::new(MAX_CHILDREN)),
        }
    }

    /// On Linux that holds even after an update has replaced the program's file.
    pub fn by_this_program() -> Self {
        if cfg!(target_os = "linux") {
            Self::new("/proc/self/exe".into())
        } else {
            Self::new(std::env::current_exe().unwrap_or_default())
        }
    }

    /// Plain text needs no child. Dropping the future kills one.
    pub async fn open(&self, bytes: &[u8]) -> Result<Opened> {
        if bytes.len() > MAX_BYTES {
            return Err(Fault::TooLarge.into());
        }
        if Format::of(bytes).is_none() {
            let text = crate::decode(bytes);
            if text.bytes().take(SNIFF_BYTES).any(|byte| byte == 0) {
                return Err(Fault::OtherFormat.into());
            }
            return Ok(Opened::Text(text));
        }
        let _slot = self.slots.acquire().await;
        let deadline = Duration::from_secs(child::MAX_SECONDS);
        let answer = tokio::time::timeout(deadline, self.ask_child(bytes)).await;
        answer.map_err(|_| Fault::TooSlow)?
    }

    async fn ask_child(&self, bytes: &[u8]) -> Result<Opened> {
        let mut process = Command::new(&self.program)
            .arg(child::FLAG)
            .env_clear()
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .context("start the process that opens files")?;
        let mut stdin = process.stdin.take().expect("it is piped");
        let stdout = process.stdout.take().expect("it is piped");

        // If either pipe breaks, the way in which the child ends tells why.
        stdin.write_all(bytes).await.ok();
        drop(stdin);
        let mut reply = Vec::new();
        stdout
            .take(MAX_REPLY_BYTES)
            .read_to_end(&mut reply)
            .await
            .ok();
        let status = process
            .wait()
            .await
            .context("wait for the process that opens files")?;

        let outcome: Result<Opened, Fault> =
            serde_json::from_slice(&reply).unwrap_or_else(|_| Err(cause_of_death(status)));
        Ok(outcome?)
    }
}

fn cause_of_death(status: ExitStatus) -> Fault {
    match status.signal().and_then(Signal::from_named_raw) {
        // Rust aborts when it is refused memory.
        Some(Signal::ABORT) => Fault::TooMuchMemory,
        Some(Signal::KILL | Signal::XCPU) => Fault::TooSlow,
        _ => Fault::Damaged,
    }
}
