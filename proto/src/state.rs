use std::{
    io,
    path::{Path, PathBuf},
};

/// The state folder, and the files in it that both programs know.
#[derive(Clone, Debug)]
pub struct StatePaths {
    root: PathBuf,
}

impl StatePaths {
    /// `explicit`, else `ODINN_STATE_DIR`, else `~/.odinn`.
    pub fn locate(explicit: Option<PathBuf>) -> io::Result<Self> {
        let from_environment = || std::env::var_os("ODINN_STATE_DIR").filter(|dir| !dir.is_empty());
        let root = explicit
            .or_else(|| from_environment().map(PathBuf::from))
            .or_else(|| std::env::home_dir().map(|home| home.join(".odinn")))
            .ok_or_else(|| io::Error::other("there is no home folder; pass --state DIR"))?;
        Ok(Self {
            root: std::path::absolute(root)?,
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The daemon holds an OS lock on this file for as long as it runs.
    pub fn lock(&self) -> PathBuf {
        self.root.join("odinnd.lock")
    }

    /// The daemon that last held the lock, as it wrote itself into the file.
    pub fn tenant(&self) -> Option<Tenant> {
        let written = std::fs::read_to_string(self.lock()).ok()?;
        written.split_once('\n').map(|(version, program)| Tenant {
            version: version.into(),
            program: program.into(),
        })
    }

    pub fn log(&self) -> PathBuf {
        self.root.join("logs/odinnd.log")
    }

    pub fn token(&self) -> PathBuf {
        self.root.join("gateway.token")
    }

    pub fn socket(&self) -> PathBuf {
        self.root.join(crate::socket::FILE_NAME)
    }
}

pub struct Tenant {
    pub version: String,
    pub program: PathBuf,
}

/// Where releases are installed.
pub fn default_prefix() -> Option<PathBuf> {
    std::env::home_dir().map(|home| home.join(".local/share/odinn"))
}
