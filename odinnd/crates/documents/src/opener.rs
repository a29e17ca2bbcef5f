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
        let (reply, status) = self.ask_child(child::FLAG, bytes).await?;
        let outcome: Result<Opened, Fault> =
            serde_json::from_slice(&reply).unwrap_or_else(|_| Err(cause_of_death(status)));
        Ok(outcome?)
    }

    /// Whether a child has parsed it and lived, so that the daemon may too.
    pub async fn survives_mail(&self, bytes: &[u8]) -> Result<bool> {
        let (_, status) = self.ask_child(child::MAIL_FLAG, bytes).await?;
        Ok(status.success())
    }

    async fn ask_child(&self, flag: &str, bytes: &[u8]) -> Result<(Vec<u8>, ExitStatus)> {
        let _slot = self.slots.acquire().await;
        let deadline = Duration::from_secs(child::MAX_SECONDS);
        let answer = tokio::time::timeout(deadline, self.run_child(flag, bytes)).await;
        answer.map_err(|_| Fault::TooSlow)?
    }

    async fn run_child(&self, flag: &str, bytes: &[u8]) -> Result<(Vec<u8>, ExitStatus)> {
        let mut process = Command::new(&self.program)
            .arg(flag)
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
        Ok((reply, status))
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
