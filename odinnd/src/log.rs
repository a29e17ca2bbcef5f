//! The daemon's log: redacted, rotated by size, and open to followers.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use tokio::sync::broadcast;

use crate::error::{Context, Result};
use crate::secrets::Secrets;
use crate::state::StateDir;

const BYTES_PER_FILE: usize = 5 << 20;
const OLDER_FILES_KEPT: usize = 3;

/// A follower that falls this many lines behind misses some, and holds nothing up.
const FOLLOWER_BACKLOG: usize = 256;

/// The default is a log that nothing is sent to.
#[derive(Clone)]
pub struct Log {
    lines: broadcast::Sender<Arc<str>>,
}

impl Default for Log {
    fn default() -> Self {
        Self { lines: broadcast::Sender::new(FOLLOWER_BACKLOG) }
    }
}

impl Log {
    /// Sends all of this process's `tracing` events and panics to the log.
    pub fn start(state: &StateDir, secrets: Arc<Secrets>, also_to_stderr: bool) -> Result<Self> {
        let path = state.paths().log();
        if let Some(folder) = path.parent() {
            std::fs::create_dir_all(folder).context(format_args!("make {}", folder.display()))?;
        }
        let limit = ContentLimit::BytesSurpassed(BYTES_PER_FILE);
        let file = FileRotate::new(path, AppendCount::new(OLDER_FILES_KEPT), limit, Compression::None, None);
        let Self { lines } = Self::default();
        let sink = Sink { file, secrets, also_to_stderr, lines: lines.clone() };
        let subscriber = tracing_subscriber::fmt().with_target(false).with_writer(Mutex::new(sink)).finish();
        tracing::subscriber::set_global_default(subscriber).context("start the log")?;
        std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
        Ok(Self { lines })
    }

    pub fn follow(&self) -> broadcast::Receiver<Arc<str>> {
        self.lines.subscribe()
    }
}

struct Sink {
    file: FileRotate<AppendCount>,
    secrets: Arc<Secrets>,
    also_to_stderr: bool,
    lines: broadcast::Sender<Arc<str>>,
}

impl Write for Sink {
    /// `tracing` writes each event in one call. A full disk or a closed stderr must not stop the
    /// daemon, so their errors are dropped.
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line: Arc<str> = self.secrets.redactor().redact(&String::from_utf8_lossy(event)).into();
        self.file.write_all(line.as_bytes()).ok();
        if self.also_to_stderr {
            io::stderr().write_all(line.as_bytes()).ok();
        }
        self.lines.send(line).ok();
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
