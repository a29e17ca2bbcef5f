//! Hearing from the system what changes under a folder. What tools would not list is not heard.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::Duration,
};

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use odinn_core::{
    error::{Context, Error, Result},
    text::visible,
};
use tokio::{sync::watch, time::timeout};

use super::{Interrupt, Workspace, WorkspacePath};

/// A burst is over once nothing has changed for so long, or once it has lasted the longer time.
const QUIET: Duration = Duration::from_secs(2);
const LONGEST_BURST: Duration = Duration::from_secs(30);

const MAX_NAMED_PATHS: usize = 200;

/// It listens until it is dropped.
pub struct FolderWatch {
    _watcher: RecommendedWatcher,
    changes: watch::Sender<FolderChanges>,
}

#[derive(Clone, Default)]
pub struct FolderChanges {
    /// Relative to the workspace.
    paths: BTreeSet<String>,
    /// More has changed than is named.
    is_partial: bool,
    /// The folder itself was removed or replaced, so this watch will hear no more.
    pub is_lost: bool,
}

impl Workspace {
    pub fn watch(&self, folder: &WorkspacePath) -> Result<FolderWatch> {
        self.require_folder(folder)?;
        let changes = watch::Sender::default();
        let listener = Listener {
            folder: self.path.join(folder.as_str()).components().collect(),
            changes: changes.clone(),
            workspace: Self {
                interrupt: Interrupt::default(),
                ..self.stand_in(self.root.try_clone().context("hold the workspace open")?)
            },
        };
        let path = listener.folder.clone();
        let config = Config::default()
            .with_follow_symlinks(false)
            .with_event_kinds(EventKindMask::CORE - EventKindMask::MODIFY_META);
        let mut watcher =
            RecommendedWatcher::new(move |event| listener.hear(event), config).map_err(refused)?;
        watcher
            .watch(&path, RecursiveMode::Recursive)
            .map_err(refused)?;
        Ok(FolderWatch {
            _watcher: watcher,
            changes,
        })
    }
}

fn refused(error: notify::Error) -> Error {
    Error::conflict("the system will not watch the folder")
        .about(error)
        .hint("Watch a smaller folder, or raise the fs.inotify limits with sysctl.")
}

/// It runs on the watcher's own thread.
struct Listener {
    workspace: Workspace,
    folder: PathBuf,
    changes: watch::Sender<FolderChanges>,
}

impl Listener {
    fn hear(&self, event: notify::Result<Event>) {
        let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
            return self
                .changes
                .send_modify(|changes| changes.is_partial = true);
        };
        for path in &event.paths {
            if *path == self.folder {
                self.changes.send_modify(|changes| changes.is_lost = true);
            } else if let Some(path) = self.if_listed(path) {
                self.changes.send_modify(|changes| changes.add(path));
            }
        }
    }

    fn if_listed(&self, path: &Path) -> Option<String> {
        let root = &self.workspace.path;
        let exempt_bytes = self.folder.strip_prefix(root).ok()?.as_os_str().len();
        let path = path.strip_prefix(root).ok()?.to_string_lossy();
        // What has been deleted no longer says what it was.
        let is_folder = || !root.join(&*path).is_file();
        let is_left_out = self.workspace.is_sensitive(&path)
            || self.workspace.is_ignored(&path, is_folder(), exempt_bytes);
        (!is_left_out).then(|| path.into())
    }
}

impl FolderWatch {
    /// Waits for a change, and then for its burst to end.
    pub async fn until_settled(&self) {
        let mut changes = self.changes.subscribe();
        changes
            .wait_for(|changes| changes.has_news() || changes.is_lost)
            .await
            .ok();
        let quiet = async { while timeout(QUIET, changes.changed()).await.is_ok() {} };
        timeout(LONGEST_BURST, quiet).await.ok();
    }

    /// All that has changed since this was last called.
    pub fn take(&self) -> FolderChanges {
        self.changes.send_replace(FolderChanges::default())
    }
}

impl FolderChanges {
    pub fn has_news(&self) -> bool {
        self.is_partial || !self.paths.is_empty()
    }

    pub fn absorb(&mut self, later: Self) {
        self.is_partial |= later.is_partial;
        self.is_lost |= later.is_lost;
        later.paths.into_iter().for_each(|path| self.add(path));
    }

    fn add(&mut self, path: String) {
        if self.paths.len() < MAX_NAMED_PATHS {
            self.paths.insert(path);
        } else {
            self.is_partial |= !self.paths.contains(&path);
        }
    }

    pub fn in_words(&self) -> String {
        let mut words = String::from("These were made, changed or removed:");
        for path in &self.paths {
            words += &format!("\n{}", visible::line(path));
        }
        if self.is_partial {
            words += "\n[More has changed than is named here. List the folder to see it all.]";
        }
        words
    }
}
