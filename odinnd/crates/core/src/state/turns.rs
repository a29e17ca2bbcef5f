//! Who may have the state's files open: any number of users, or one restore.
//!
//! A restore first shuts the turnstile, so a daemon that it asks to let go cannot get back in
//! before it.

use std::{
    fs::{File, TryLockError},
    time::{Duration, Instant},
};

use super::StateDir;
use crate::error::{Context, Error, Result};

const PATIENCE: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_millis(10);

/// A right that ends when it is dropped, or when its process ends.
pub struct Turn {
    _held: File,
}

impl StateDir {
    /// Waits for as long as a restore takes.
    pub fn share(&self) -> Result<Turn> {
        let turnstile = self.turnstile()?;
        let folder = self.folder()?;
        turnstile
            .lock_shared()
            .and_then(|()| folder.lock_shared())
            .context("lock the state folder")?;
        Ok(Turn { _held: folder })
    }

    pub fn shut_turnstile(&self) -> Result<Turn> {
        let turnstile = self.turnstile()?;
        turnstile.lock().context("lock the state folder")?;
        Ok(Turn { _held: turnstile })
    }

    /// `ask_to_leave` is called again and again, since a daemon that is starting cannot hear yet.
    pub async fn monopolise(
        &self,
        _shut: &Turn,
        mut ask_to_leave: impl AsyncFnMut(),
    ) -> Result<Turn> {
        let folder = self.folder()?;
        let deadline = Instant::now() + PATIENCE;
        loop {
            match folder.try_lock() {
                Ok(()) => return Ok(Turn { _held: folder }),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => ask_to_leave().await,
                Err(error) => {
                    let busy = Error::conflict("the state is still in use, so nothing was changed")
                        .about(error);
                    return Err(
                        busy.hint("Let any backup end, or run `odinn stop`, and try again.")
                    );
                }
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    fn turnstile(&self) -> Result<File> {
        File::options()
            .create(true)
            .append(true)
            .open(self.root().join("restore.lock"))
            .context("open restore.lock")
    }

    fn folder(&self) -> Result<File> {
        File::open(self.root()).context("open the state folder")
    }
}
