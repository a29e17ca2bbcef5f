//! The daemon as a service of the user's, which starts at login.

mod launchd;
mod systemd;

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use odinn_proto::{GatewayRequest, StatePaths};
use sha2::{Digest, Sha256};

use crate::failure::{Failure, Result};

#[derive(Clone, Copy, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Manager {
    Systemd,
    Launchd,
}

/// What a manager can be asked.
#[derive(Clone, Copy)]
pub enum Order {
    Enable,
    Disable,
    Start,
    Stop,
    /// Take in that a definition has gone.
    Forget,
}

pub struct Service {
    pub manager: Manager,
    pub name: String,
    pub file: PathBuf,
}

impl Manager {
    pub const NATIVE: Self = if cfg!(target_os = "macos") {
        Self::Launchd
    } else {
        Self::Systemd
    };
}

impl Service {
    /// Each state folder has a service of its own.
    pub fn of(state: &StatePaths, manager: Manager) -> Self {
        let home = std::env::home_dir().unwrap_or_default();
        let root = state.root().components().collect::<PathBuf>();
        let digest = Sha256::digest(root.as_os_str().as_encoded_bytes());
        let suffix = digest[..4]
            .iter()
            .fold("-".to_owned(), |suffix, byte| format!("{suffix}{byte:02x}"));
        let stem = format!(
            "odinn{}",
            if root == home.join(".odinn") {
                ""
            } else {
                &suffix
            }
        );
        let (name, file) = match manager {
            Manager::Systemd => systemd::place(&home, &stem),
            Manager::Launchd => launchd::place(&home, &stem),
        };
        Self {
            manager,
            name,
            file,
        }
    }

    pub fn installed(state: &StatePaths) -> Option<Self> {
        Some(Self::of(state, Manager::NATIVE)).filter(|service| service.file.exists())
    }

    pub fn definition(
        &self,
        program: &Path,
        state: &StatePaths,
        gateway: &GatewayRequest,
    ) -> Result<String> {
        let text = |path: &Path| crate::input::absolute(path);
        let manager = serde_json::json!(self.manager).as_str().map(Into::into);
        let flags = [
            ("--service", manager),
            ("--state", Some(text(state.root())?)),
            ("--port", gateway.port.map(|port| port.to_string())),
            ("--workspace", gateway.workspace.clone()),
            ("--fallback-workspace", gateway.fallback_workspace.clone()),
        ];
        let flags = flags
            .into_iter()
            .filter_map(|(flag, value)| Some([flag.into(), value?]))
            .flatten();
        let words: Vec<String> = [text(program)?].into_iter().chain(flags).collect();
        if let Some(word) = words.iter().find(|word| word.contains(char::is_control)) {
            return Err(Failure::new(
                format_args!("{word:?} holds a control character"),
                "Rename that folder.",
            ));
        }
        match self.manager {
            Manager::Systemd => systemd::unit(&words),
            Manager::Launchd => launchd::agent(&self.name, words),
        }
    }

    /// The services of all state folders that run this program.
    pub fn running(program: &Path, state: &StatePaths) -> Vec<Self> {
        let own = Self::of(state, Manager::NATIVE);
        let files = fs::read_dir(own.file.parent().unwrap_or(&own.file))
            .into_iter()
            .flatten()
            .flatten();
        let named = |file: fs::DirEntry| Self {
            name: file
                .file_name()
                .to_string_lossy()
                .trim_end_matches(".plist")
                .into(),
            file: file.path(),
            manager: own.manager,
        };
        files
            .map(named)
            .filter(|service| {
                service
                    .words()
                    .first()
                    .is_some_and(|first| program == first)
            })
            .collect()
    }

    /// How its present definition opens the gateway.
    pub fn gateway(&self) -> GatewayRequest {
        let words = self.words();
        let flag = |name| {
            words
                .iter()
                .skip_while(|word| *word != name)
                .nth(1)
                .cloned()
        };
        GatewayRequest {
            port: flag("--port").and_then(|port| port.parse().ok()),
            workspace: flag("--workspace"),
            fallback_workspace: flag("--fallback-workspace"),
        }
    }

    fn words(&self) -> Vec<String> {
        let definition = fs::read_to_string(&self.file).unwrap_or_default();
        match self.manager {
            Manager::Systemd => systemd::words(&definition),
            Manager::Launchd => launchd::words(&definition),
        }
        .unwrap_or_default()
    }

    pub fn write(&self, definition: &str) -> Result {
        let staged = self.file.with_added_extension("new");
        let written = fs::create_dir_all(self.file.parent().unwrap_or(&self.file))
            .and_then(|()| fs::write(&staged, definition));
        written
            .and_then(|()| fs::rename(staged, &self.file))
            .map_err(|error| self.unwritable(&error))
    }

    /// A manager that cannot be reached runs nothing, so the file goes in any case.
    pub fn remove(&self) -> Result {
        self.order(Order::Disable).ok();
        fs::remove_file(&self.file).map_err(|error| self.unwritable(&error))?;
        self.order(Order::Forget).ok();
        Ok(())
    }

    pub fn order(&self, order: Order) -> Result {
        match self.manager {
            Manager::Systemd => systemd::order(&self.name, order),
            Manager::Launchd => launchd::order(self, order),
        }
    }

    /// Whether it starts at login, and whether it runs.
    pub fn condition(&self) -> Result<(bool, bool)> {
        match self.manager {
            Manager::Systemd => systemd::condition(&self.name),
            Manager::Launchd => Ok((self.file.exists(), launchd::is_running(&self.name))),
        }
    }

    fn unwritable(&self, error: &io::Error) -> Failure {
        Failure::new(
            format_args!("cannot change {}: {error}", self.file.display()),
            "Check its folder's permissions.",
        )
    }
}

/// The stdout of a manager's command.
fn run(program: &str, words: &[&str]) -> Result<String> {
    let failed = |cause: &str| {
        let hint =
            "See `odinn logs`. Without a service manager, run `odinn start` at login instead.";
        Failure::new(
            format_args!("`{program} {}` failed: {}", words.join(" "), cause.trim()),
            hint,
        )
    };
    let ran = Command::new(program)
        .args(words)
        .stdin(Stdio::null())
        .output()
        .map_err(|error| failed(&error.to_string()))?;
    if ran.status.success() {
        Ok(String::from_utf8_lossy(&ran.stdout).into())
    } else {
        Err(failed(&String::from_utf8_lossy(&ran.stderr)))
    }
}
