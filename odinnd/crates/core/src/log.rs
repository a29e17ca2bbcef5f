//! The daemon's log: a JSON object a line, redacted, rotated by size, and open to followers.

use std::{
    fmt::Debug,
    io::{self, Write},
    sync::{Arc, Mutex, PoisonError},
};

use file_rotate::{ContentLimit, FileRotate, compression::Compression, suffix::AppendCount};
use serde_json::Value;
use tokio::sync::broadcast;
use tracing::{
    Event, Level, Subscriber,
    field::{Field, Visit},
};
use tracing_subscriber::{
    filter::Targets,
    layer::{self, Layer, SubscriberExt},
};

use crate::{
    clock::Time,
    error::{Context, Result},
    json::{self, Object},
    secrets::{Redactor, Secrets},
    state::StateDir,
};

const BYTES_PER_FILE: usize = 5 << 20;
const OLDER_FILES_KEPT: usize = 3;

/// A follower that falls this many lines behind misses some, and holds nothing up.
const FOLLOWER_BACKLOG: usize = 256;

/// What their names start with.
const OWN_CRATES: &str = "odinn";
/// The target of the line that each HTTP request leaves, which is not for a terminal.
pub const REQUESTS: &str = "odinnd::requests";

/// The default is a log that nothing is sent to.
#[derive(Clone)]
pub struct Log {
    lines: broadcast::Sender<Arc<str>>,
}

impl Default for Log {
    fn default() -> Self {
        Self {
            lines: broadcast::Sender::new(FOLLOWER_BACKLOG),
        }
    }
}

impl Log {
    /// Sends this process's own `tracing` events, and its panics, to the log. A library's might
    /// quote content.
    pub fn start(state: &StateDir, secrets: Arc<Secrets>, also_to_stderr: bool) -> Result<Self> {
        let path = state.paths().log();
        if let Some(folder) = path.parent() {
            std::fs::create_dir_all(folder).context(format_args!("make {}", folder.display()))?;
        }
        let limit = ContentLimit::BytesSurpassed(BYTES_PER_FILE);
        let file = FileRotate::new(
            path,
            AppendCount::new(OLDER_FILES_KEPT),
            limit,
            Compression::None,
            None,
        );
        let Self { lines } = Self::default();
        let sink = Sink {
            file: Mutex::new(file),
            secrets,
            also_to_stderr,
            lines: lines.clone(),
        };
        let subscriber = tracing_subscriber::registry()
            .with(Targets::new().with_target(OWN_CRATES, Level::INFO))
            .with(sink);
        tracing::subscriber::set_global_default(subscriber).context("start the log")?;
        std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
        Ok(Self { lines })
    }

    pub fn follow(&self) -> broadcast::Receiver<Arc<str>> {
        self.lines.subscribe()
    }
}

struct Sink {
    file: Mutex<FileRotate<AppendCount>>,
    secrets: Arc<Secrets>,
    also_to_stderr: bool,
    lines: broadcast::Sender<Arc<str>>,
}

/// Each field is redacted by itself, so that the line stays JSON.
struct LogLine(Object, Arc<Redactor>);

impl Visit for LogLine {
    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.0.insert(
            field.name().into(),
            self.1.redact(&format!("{value:?}")).into(),
        );
    }
}

impl<S: Subscriber> Layer<S> for Sink {
    /// A full disk or a closed stderr must not stop the daemon, so their errors are dropped.
    fn on_event(&self, event: &Event<'_>, _: layer::Context<'_, S>) {
        let time = Time::now();
        let level = event.metadata().level();
        let opening = [
            ("time".into(), time.to_string().into()),
            ("level".into(), level.as_str().into()),
        ];
        let mut fields = LogLine(Object::from_iter(opening), self.secrets.redactor());
        event.record(&mut fields);
        let line: Arc<str> = (json::to_string(&fields.0) + "\n").into();
        self.file
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .write_all(line.as_bytes())
            .ok();
        if self.also_to_stderr && event.metadata().target() != REQUESTS {
            let message = fields
                .0
                .get("message")
                .and_then(Value::as_str)
                .unwrap_or_default();
            io::stderr()
                .write_all(
                    format!(
                        "{time} {level} {}\n",
                        message.replace(char::is_control, " ")
                    )
                    .as_bytes(),
                )
                .ok();
        }
        self.lines.send(line).ok();
    }
}
