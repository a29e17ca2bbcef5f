//! Reads the workspace's Git repository in process.
//!
//! A repository is somebody else's data, and its configuration can name programs. None of them is
//! ever run: see [`Repository::open`]. Refs and paths go in an error's detail, which is not
//! recorded.

mod changes;
mod diff;
mod log;
mod patch;
mod path;
mod revision;
mod status;

use std::path::Path;

use odinn_core::{
    digest,
    error::{Error, Result},
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::files::workspace::{Opened, Workspace};

/// Settings that change what Git reports and name no program, but that gix reads only from
/// trusted sections.
const HARMLESS_SETTINGS: [&str; 4] = [
    "core.excludesFile",
    "core.attributesFile",
    "core.symlinks",
    "core.useReplaceRefs",
];

pub struct Repository<'a> {
    git: gix::Repository,
    workspace: &'a Workspace,
}

/// Digests of real paths, which tell repositories and worktrees apart without naming them.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    /// The tool's name.
    #[serde(rename = "type")]
    kind: &'static str,
    repository_id: String,
    worktree_id: String,
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum HeadState {
    Attached,
    Detached,
    Unborn,
    Unavailable,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "GitDiagnostic")]
pub struct Diagnostic {
    available: bool,
    repository: bool,
    worktree: bool,
    read_only: bool,
    network_access: bool,
    head_state: HeadState,
}

impl Diagnostic {
    pub fn of(workspace: Option<&Workspace>) -> Self {
        let repository = workspace.and_then(|workspace| Repository::open(workspace).ok());
        let head = repository
            .as_ref()
            .and_then(|repository| repository.git.head().ok());
        Self {
            available: head.is_some(),
            repository: repository.is_some(),
            worktree: repository.is_some(),
            read_only: true,
            network_access: false,
            head_state: head.as_ref().map_or(HeadState::Unavailable, HeadState::of),
        }
    }
}

impl HeadState {
    fn of(head: &gix::Head<'_>) -> Self {
        match (head.is_unborn(), head.is_detached()) {
            (true, _) => Self::Unborn,
            (_, true) => Self::Detached,
            _ => Self::Attached,
        }
    }
}

impl<'a> Repository<'a> {
    pub fn open(workspace: &'a Workspace) -> Result<Self> {
        if !matches!(
            workspace.open_entry(Path::new(".git"))?,
            Some(Opened::Folder(..) | Opened::File(..))
        ) {
            return Err(
                Error::invalid("the workspace is not the root of a Git checkout").hint(
                    "Run it in the folder that holds .git, or name that folder with --workspace.",
                ),
            );
        }
        // Isolation shuts out the system, the user and the environment, but gix would still run a
        // filter that the repository itself names. So only what is set from here is trusted.
        let mut permissions = gix::open::Permissions::isolated();
        // The repository's own settings may include other files, and may start a path with `~`.
        permissions.config.includes = true;
        permissions.env.home = gix::sec::Permission::Allow;
        let options = gix::open::Options::isolated()
            .permissions(permissions)
            .open_path_as_is(true)
            .filter_config_section(|section| section.source == gix::config::Source::Api);
        let mut git = gix::open_opts(workspace.path().join(".git"), options).or_unreadable()?;

        let config = git.config_snapshot();
        if config
            .string("extensions.refStorage")
            .is_some_and(|format| format == "reftable")
        {
            return Err(Error::invalid(
                "the repository keeps its refs in a reftable, which Odinn cannot read",
            )
            .hint("`git refs migrate --ref-format=files` converts it."));
        }
        let harmless = HARMLESS_SETTINGS
            .iter()
            .filter_map(|&key| Some(format!("{key}={}", config.string(key)?)));
        let harmless: Vec<String> = harmless.collect();
        if !harmless.is_empty() {
            let mut config = git.config_snapshot_mut();
            config
                .append_config(
                    harmless.iter().map(String::as_str),
                    gix::config::Source::Api,
                )
                .or_unreadable()?;
            config.commit().or_unreadable()?;
        }
        // Whatever `core.worktree` says, no file outside the workspace is compared.
        git.set_workdir(workspace.path().to_owned())
            .or_unreadable()?;
        git.object_cache_size_if_unset(4 << 20);
        Ok(Self { git, workspace })
    }

    fn identity(&self, kind: &'static str) -> Result<Identity> {
        let id_of = |path: &Path| digest::labelled(path.as_os_str().as_encoded_bytes());
        let repository_id = id_of(&self.git.common_dir().canonicalize().or_unreadable()?);
        Ok(Identity {
            kind,
            repository_id,
            worktree_id: id_of(self.workspace.path()),
        })
    }
}

trait OrUnreadable<T> {
    fn or_unreadable(self) -> Result<T>;
}

impl<T, E: std::fmt::Display> OrUnreadable<T> for Result<T, E> {
    fn or_unreadable(self) -> Result<T> {
        self.map_err(|error| {
            Error::invalid("the Git repository cannot be read").about(error).hint(
                "See what `git status` says there. Objects that a partial clone lacks are never fetched.",
            )
        })
    }
}
