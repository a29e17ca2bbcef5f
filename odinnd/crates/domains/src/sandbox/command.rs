//! What is asked of the sandbox, and what comes back.

use std::fmt;

use odinn_core::{
    error::{Error, Result},
    text,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::SandboxSection;
use crate::files::workspace::WorkspacePath;

const MAX_COMMAND_BYTES: usize = 4096;
const MAX_ARGS: usize = 256;
const MAX_ARGS_BYTES: usize = 64 << 10;
const DEFAULT_CPU: f64 = 2.0;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Command {
    /// A program in the image or the workspace. No shell reads it.
    pub command: String,
    /// Up to 256, and 64 KiB in all.
    #[serde(default)]
    pub args: Vec<String>,
    /// A folder of the workspace.
    #[serde(default, deserialize_with = "folder_or_root")]
    pub cwd: WorkspacePath,
    /// From 100 up to the configured limit, which is the default.
    timeout_ms: Option<usize>,
    /// For stdout and stderr together: from 1,024 up to the configured limit, which is the default.
    max_output_bytes: Option<usize>,
}

/// A result names the root as `""`, so that is taken back too.
fn folder_or_root<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<WorkspacePath, D::Error> {
    let given = Option::<String>::deserialize(deserializer)?.filter(|path| !path.is_empty());
    given.map_or(Ok(WorkspacePath::default()), |path| {
        path.try_into().map_err(serde::de::Error::custom)
    })
}

/// What one command is held to.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    pub timeout_ms: usize,
    pub output_bytes: usize,
    pub cpu: f64,
    pub memory_bytes: usize,
    pub pids: usize,
    pub tmpfs_bytes: usize,
}

impl SandboxSection {
    pub(super) fn limits(&self) -> Limits {
        let most = &self.process.limits;
        Limits {
            timeout_ms: most.timeout_ms.get(),
            output_bytes: most.output_bytes.get(),
            cpu: most.cpu.unwrap_or(DEFAULT_CPU),
            memory_bytes: most.memory_bytes.get(),
            pids: most.pids.get(),
            tmpfs_bytes: most.tmpfs_bytes.get(),
        }
    }
}

impl Command {
    /// Fails if the command is malformed, or asks for more than the configuration allows.
    pub fn limits(&self, section: &SandboxSection) -> Result<Limits> {
        if self.command.trim().is_empty()
            || self.command.len() > MAX_COMMAND_BYTES
            || self.command.contains('\0')
        {
            return Err(Error::invalid_field(
                "command",
                "expected a program's name or path, of up to 4,096 bytes",
            ));
        }
        let bytes: usize = self.args.iter().map(String::len).sum();
        if self.args.len() > MAX_ARGS
            || bytes > MAX_ARGS_BYTES
            || self.args.iter().any(|arg| arg.contains('\0'))
        {
            return Err(Error::invalid_field(
                "args",
                "expected up to 256 strings without NUL, and 64 KiB in all",
            ));
        }
        let within = |field, asked: Option<usize>, least, most| match asked.unwrap_or(most) {
            value if (least..=most).contains(&value) => Ok(value),
            _ => Err(
                Error::invalid_field(field, format_args!("expected {least} to {most}"))
                    .hint("sandbox.process.limits sets the most."),
            ),
        };
        let most = section.limits();
        Ok(Limits {
            timeout_ms: within("timeoutMs", self.timeout_ms, 100, most.timeout_ms)?,
            output_bytes: within(
                "maxOutputBytes",
                self.max_output_bytes,
                1024,
                most.output_bytes,
            )?,
            ..most
        })
    }
}

/// For a person to read. A word that is not plain is quoted, so that where each ends is clear.
impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_plain = |word: &str| {
            !word.is_empty()
                && word
                    .chars()
                    .all(|c| c.is_alphanumeric() || "-_./=:,+@".contains(c))
        };
        let shown = |word: &String| {
            if is_plain(word) {
                word.clone()
            } else {
                format!("{word:?}")
            }
        };
        f.write_str(
            &[&self.command]
                .into_iter()
                .chain(&self.args)
                .map(shown)
                .collect::<Vec<_>>()
                .join(" "),
        )
    }
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Finished {
    pub(super) command: String,
    pub(super) args: Vec<String>,
    /// Empty for the root.
    pub(super) cwd: String,
    /// Null if a limit ended it.
    pub exit_code: Option<i64>,
    pub(super) signal: Option<&'static str>,
    pub(super) stdout: String,
    pub(super) stderr: String,
    pub(super) stdout_bytes: usize,
    pub(super) stderr_bytes: usize,
    pub(super) timed_out: bool,
    pub(super) output_truncated: bool,
    pub(super) duration_ms: u64,
    /// One of its processes was killed for want of memory.
    pub(super) oom_killed: bool,
    /// `docker` or `podman`.
    pub(super) backend: &'static str,
}

/// Stdout and stderr, up to a limit that they share.
#[derive(Default)]
pub struct Captured {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Captured {
    /// False if some of `bytes` did not fit.
    pub fn add(&mut self, is_stderr: bool, bytes: &[u8], limit: usize) -> bool {
        let room = limit - self.stdout.len() - self.stderr.len();
        if is_stderr {
            &mut self.stderr
        } else {
            &mut self.stdout
        }
        .extend(&bytes[..bytes.len().min(room)]);
        bytes.len() <= room
    }
}

/// Output that was cut stays within its size, though the cut split a character.
pub fn as_text(bytes: &[u8], was_cut: bool) -> String {
    let text = String::from_utf8_lossy(bytes);
    text::first_bytes(&text, if was_cut { bytes.len() } else { text.len() }).into()
}
