//! The state folder: its lock, and the small files that lie beside the database.

mod turns;
mod watched;

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use odinn_proto::StatePaths;

pub use self::{
    turns::Turn,
    watched::{MAX_WATCHED_BYTES, Watched},
};
use crate::error::{Context, Error, Result};

const CONFIG: &str = "config.json";
const ENV: &str = ".env";

#[derive(Clone)]
pub struct StateDir {
    paths: StatePaths,
}

/// The sole right to the state folder. The OS withdraws it when the process ends, however it ends.
pub struct Lock {
    held: File,
}

impl Lock {
    /// Says in the file which daemon holds it.
    pub fn sign(&self) -> Result<()> {
        let program = std::env::current_exe()
            .and_then(|program| program.canonicalize())
            .unwrap_or_default();
        self.held
            .set_len(0)
            .and_then(|()| {
                write!(
                    &self.held,
                    "{}\n{}",
                    odinn_proto::VERSION,
                    program.display()
                )
            })
            .context("write the lock file")
    }
}

impl StateDir {
    /// Names the folder without touching it.
    pub fn at(paths: StatePaths) -> Self {
        Self { paths }
    }

    pub fn named(root: PathBuf) -> Result<Self> {
        StatePaths::locate(Some(root))
            .map(Self::at)
            .context("name a state folder")
    }

    /// Makes the folder if need be, and sees to it that only its owner can enter.
    pub fn prepare(&self) -> Result<()> {
        let root = self.root();
        let doing = format!("prepare the state folder {}", root.display());
        let unusable =
            |error: Error| error.hint("Name a folder that you can write to with --state.");
        fs::create_dir_all(root).context(&doing).map_err(unusable)?;
        if is_owner_only(root) {
            return Ok(());
        }
        // A mistyped `--state` must not lock everyone else out of a folder that they share.
        let is_foreign = |entry: io::Result<fs::DirEntry>| {
            entry.is_ok_and(|entry| entry.file_name() != CONFIG && entry.file_name() != ENV)
        };
        if !self.database().exists()
            && fs::read_dir(root).context(&doing)?.any(is_foreign)
            && !is_owner_only(root)
        {
            return Err(Error::invalid(format!(
                "{} holds other files and is open to other users",
                root.display()
            ))
            .hint("Name a new or empty folder with --state."));
        }
        fs::set_permissions(root, fs::Permissions::from_mode(0o700))
            .context(&doing)
            .map_err(unusable)
    }

    /// `None` while another process holds the lock.
    pub fn try_lock(&self) -> Result<Option<Lock>> {
        let path = self.paths.lock();
        let doing = format!("lock {}", path.display());
        let file = File::options()
            .create(true)
            .append(true)
            .open(&path)
            .context(&doing)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock { held: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).context(doing),
        }
    }

    pub fn paths(&self) -> &StatePaths {
        &self.paths
    }

    pub fn root(&self) -> &Path {
        self.paths.root()
    }

    pub fn config(&self) -> PathBuf {
        self.root().join(CONFIG)
    }

    pub fn env(&self) -> PathBuf {
        self.root().join(ENV)
    }

    /// The owner's standing instructions for models.
    pub fn guide(&self) -> PathBuf {
        self.root().join("AGENTS.md")
    }

    pub fn token(&self) -> PathBuf {
        self.paths.token()
    }

    pub fn database(&self) -> PathBuf {
        self.root().join("odinn.db")
    }

    pub fn backups(&self) -> PathBuf {
        self.root()
            .components()
            .collect::<PathBuf>()
            .with_added_extension("backups")
    }

    pub fn models(&self) -> PathBuf {
        self.root().join("models")
    }

    pub fn saved(&self) -> PathBuf {
        self.root().join("saved")
    }

    pub fn sandbox(&self) -> PathBuf {
        real_path(&self.root().join("sandbox"))
    }

    /// The copies of workspaces in which drafts are made.
    pub fn copies(&self) -> PathBuf {
        real_path(&self.root().join("copies"))
    }

    pub fn audit_keys(&self) -> PathBuf {
        self.root().join("audit.keys")
    }

    pub fn audit_head(&self) -> PathBuf {
        self.root().join("audit.head")
    }

    /// Real paths that no tool may look into, wherever the workspace is.
    pub fn off_limits(&self) -> Vec<PathBuf> {
        let mut folders = vec![self.root().to_owned(), self.backups()];
        folders.extend(odinn_proto::default_prefix());
        folders.iter().map(|folder| real_path(folder)).collect()
    }
}

/// Resolves the links in as much of `path` as exists.
pub fn real_path(path: &Path) -> PathBuf {
    path.canonicalize()
        .unwrap_or_else(|_| match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) => real_path(parent).join(name),
            _ => path.to_owned(),
        })
}

/// True also of a path that does not exist.
pub fn is_owner_only(path: &Path) -> bool {
    !fs::metadata(path).is_ok_and(|metadata| metadata.permissions().mode() & 0o077 != 0)
}

/// `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read
            .map(Some)
            .context(format_args!("read {}", path.display())),
    }
}

/// Replaces a file with an owner-only one. A crash leaves the old content or the new, whole.
pub fn write(path: &Path, content: &[u8]) -> Result<()> {
    // People link their configuration to a dotfiles folder; the link must outlive a change.
    let target = real_path(path);
    let replace = || -> io::Result<()> {
        let folder = target.parent().ok_or(io::ErrorKind::InvalidInput)?;
        let mut staged = tempfile::NamedTempFile::new_in(folder)?;
        staged.write_all(content)?;
        staged.as_file().sync_all()?;
        staged.persist(&target)?;
        File::open(folder)?.sync_all()
    };
    replace().context(format_args!("write {}", path.display()))
}
