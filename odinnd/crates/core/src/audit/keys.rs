use std::{
    path::{Path, PathBuf},
    sync::{Arc, PoisonError, RwLock},
};

use serde::{Deserialize, Serialize};

use crate::{
    error::{Error, Result},
    json,
    secrets::PrivateKey,
    state,
};

/// The keys, as `<state>/audit.keys` holds them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Keyring {
    pub private: PrivateKey,
    /// Oldest first.
    retired: Vec<SigningKey>,
    current: SigningKey,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SigningKey {
    pub id: String,
    pub secret: PrivateKey,
}

impl SigningKey {
    fn random() -> Self {
        let secret = PrivateKey::random();
        Self {
            id: format!("key_{}", hex::encode(&secret.sign("id", &[])[..6])),
            secret,
        }
    }
}

impl Keyring {
    pub fn current(&self) -> &SigningKey {
        &self.current
    }

    pub fn retired_ids(&self) -> Vec<String> {
        self.retired.iter().map(|key| key.id.clone()).collect()
    }

    /// The key, and how many came before it.
    pub fn find(&self, id: &str) -> Option<(usize, &SigningKey)> {
        self.retired
            .iter()
            .chain([&self.current])
            .enumerate()
            .find(|(_, key)| key.id == id)
    }
}

pub struct Keys {
    path: PathBuf,
    ring: RwLock<Arc<Keyring>>,
}

impl Keys {
    pub fn load(path: PathBuf) -> Result<Option<Self>> {
        let Some(stored) = state::read(&path)? else {
            return Ok(None);
        };
        let ring = serde_json::from_slice(&stored).map_err(|_| {
            Error::internal(format!("{} is damaged", path.display()))
                .hint("Put back a copy of it. Without it, the audit so far cannot be verified.")
        })?;
        Ok(Some(Self {
            path,
            ring: RwLock::new(Arc::new(ring)),
        }))
    }

    /// For a database with events whose keys are gone. New ones would only fork the chain.
    pub fn missing(path: &Path) -> Error {
        Error::internal(format!(
            "{} is missing, so the audit cannot be continued",
            path.display()
        ))
        .hint("Put back a copy of it, or move the state folder aside to start afresh.")
    }

    /// New keys, which exist only in memory until [`Self::save`].
    pub fn generate(path: PathBuf) -> Self {
        let ring = Keyring {
            private: PrivateKey::random(),
            retired: Vec::new(),
            current: SigningKey::random(),
        };
        Self {
            path,
            ring: RwLock::new(Arc::new(ring)),
        }
    }

    pub fn save(&self) -> Result<()> {
        state::write(&self.path, json::to_string(&self.ring()).as_bytes())
    }

    pub fn ring(&self) -> Arc<Keyring> {
        self.ring
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    /// The new key is on disk before anything is signed with it.
    pub fn rotate(&self) -> Result<Arc<Keyring>> {
        let mut ring = self.ring.write().unwrap_or_else(PoisonError::into_inner);
        let mut next = Keyring::clone(&ring);
        next.retired
            .push(std::mem::replace(&mut next.current, SigningKey::random()));
        state::write(&self.path, json::to_string(&next).as_bytes())?;
        *ring = Arc::new(next);
        Ok(ring.clone())
    }
}
