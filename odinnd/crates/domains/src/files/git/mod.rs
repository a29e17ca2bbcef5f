//! Reads the workspace's Git repository, and commits to it, in process.
//!
//! A repository is somebody else's data, and its configuration can name programs. None of them is
//! ever run: see [`Repository::open`]. Refs and paths go in an error's detail, which is not
//! recorded.

mod blame;
mod changes;
mod commit;
mod committer;
mod diff;
mod letters;
mod log;
mod patch;
mod path;
mod revision;
mod root;
mod sides;
mod status;
mod trees;
mod writer;

use std::path::{Path, PathBuf};

use gix::bstr::{BStr, BString, ByteSlice};
use odinn_core::{
    digest,
    error::{Error, Result},
};
use schemars::JsonSchema;
use serde::Serialize;

use self::path::GitPath;
pub use self::{
    committer::{Committer, NewCommit, NewFile, TipMove},
    root::root_of,
};
use crate::files::workspace::Workspace;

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
    /// The checkout's own root.
    root: PathBuf,
    /// From there to the workspace, with a closing slash. It is empty if they are the same.
    prefix: BString,
    /// Where the workspace is a draft: the paths in it that are not as the checkout has them.
    drafted: Vec<String>,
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
        let root = root_of(workspace.path()).ok_or_else(|| {
            Error::invalid("the workspace is not in a Git checkout")
                .hint("Run it in one, or name one with --workspace.")
        })?;
        let folders = workspace
            .path()
            .strip_prefix(root)
            .unwrap_or(Path::new(""))
            .iter();
        let prefix: Vec<u8> = folders
            .flat_map(|name| [name.as_encoded_bytes(), b"/"].concat())
            .collect();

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
        let mut git = gix::open_opts(root.join(".git"), options).or_unreadable()?;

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
        trust(&mut git, &harmless)?;
        // Whatever `core.worktree` says, no file outside the checkout is compared.
        git.set_workdir(root.to_owned()).or_unreadable()?;
        git.object_cache_size_if_unset(4 << 20);
        Ok(Self {
            git,
            workspace,
            root: root.into(),
            prefix: prefix.into(),
            drafted: Vec::new(),
        })
    }

    pub fn with_drafted(self, drafted: Vec<String>) -> Self {
        Self { drafted, ..self }
    }

    /// `None` if `HEAD` is detached.
    pub fn branch(&self) -> Option<String> {
        Some(self.git.head_name().ok()??.shorten().to_string())
    }

    /// A path of the caller's as the repository has it. No path stands for the workspace.
    fn path_in_repository(&self, path: Option<&GitPath>) -> BString {
        let whole = [
            self.prefix.as_slice(),
            path.map_or("", GitPath::as_str).as_bytes(),
        ]
        .concat();
        whole.strip_suffix(b"/").unwrap_or(&whole).into()
    }

    /// The reverse. `None` for a path that lies outside the workspace, or is kept from tools.
    fn path_in_workspace<'p>(&self, path: &'p BStr) -> Option<&'p BStr> {
        let inside = BStr::new(path.strip_prefix(self.prefix.as_slice())?);
        let text = inside.to_str_lossy();
        let is_odinns = text
            .split('/')
            .next()
            .is_some_and(|top| top.eq_ignore_ascii_case(".odinn"));
        // A pattern may have been written for the checkout's root.
        let is_sensitive =
            self.workspace.is_sensitive(&text) || self.workspace.is_sensitive(&path.to_str_lossy());
        (!is_odinns && !is_sensitive).then_some(inside)
    }

    fn identity(&self, kind: &'static str) -> Result<Identity> {
        let id_of = |path: &Path| digest::labelled(path.as_os_str().as_encoded_bytes());
        let repository_id = id_of(&self.git.common_dir().canonicalize().or_unreadable()?);
        Ok(Identity {
            kind,
            repository_id,
            worktree_id: id_of(&self.root),
        })
    }
}

/// Each of `settings` is `key=value`.
fn trust(git: &mut gix::Repository, settings: &[String]) -> Result<()> {
    if settings.is_empty() {
        return Ok(());
    }
    let mut config = git.config_snapshot_mut();
    config
        .append_config(
            settings.iter().map(String::as_str),
            gix::config::Source::Api,
        )
        .or_unreadable()?;
    config.commit().or_unreadable().map(drop)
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
