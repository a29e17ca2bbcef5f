//! The workspace of every run that does not come from the operator's own command.

use std::{
    path::PathBuf,
    sync::{PoisonError, RwLock},
};

use odinn_core::{
    config::Section,
    error::{Error, Result},
};
use serde::Deserialize;

#[derive(Clone, Default, PartialEq, Deserialize)]
pub struct WorkspaceRoot(pub Option<PathBuf>);

impl Section for WorkspaceRoot {
    const KEY: &str = "workspaceRoot";

    fn check(&self) -> Result<()> {
        match &self.0 {
            Some(root) if root.is_relative() => {
                Err(Error::invalid_field(Self::KEY, "expected an absolute path"))
            }
            _ => Ok(()),
        }
    }
}

/// It can change once: when a daemon that was started on demand opens its gateway.
pub struct Assigned(RwLock<PathBuf>);

impl Assigned {
    pub fn new(root: PathBuf) -> Self {
        Self(RwLock::new(root))
    }

    pub fn get(&self) -> PathBuf {
        self.0
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    pub fn set(&self, root: PathBuf) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = root;
    }
}

/// The workspace when nothing names one.
pub fn default_root() -> PathBuf {
    std::env::home_dir().unwrap_or_default().join("odinn")
}

pub fn make_default() -> Result<PathBuf> {
    let root = default_root();
    std::fs::create_dir_all(&root).map_err(|error| super::unusable_root(&root, error))?;
    Ok(root)
}
