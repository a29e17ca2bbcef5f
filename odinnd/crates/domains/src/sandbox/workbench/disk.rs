//! The limit on what a working copy takes of the disk. No engine can put a quota on a folder of the
//! host's, so it is watched: the free space is cheap to ask for, and the copy is measured only when
//! enough of that has gone.

use std::time::Duration;

use odinn_core::error::{Context, Result};

use crate::drafts::WorkingCopy;

const INTERVAL: Duration = Duration::from_millis(250);
/// Whatever the limit, so much is left for the database.
const RESERVE_BYTES: u64 = 256 << 20;

pub struct DiskWatch {
    copy: WorkingCopy,
    limit: u64,
    /// At the last measuring.
    used: u64,
    free: u64,
}

impl DiskWatch {
    pub async fn start(copy: &WorkingCopy, limit: usize) -> Result<Self> {
        let mut watch = Self {
            copy: copy.clone(),
            limit: limit as u64,
            used: 0,
            free: 0,
        };
        watch.measure().await.map(|()| watch)
    }

    pub async fn is_exceeded(&mut self) -> Result<bool> {
        let free = self.free_now()?;
        // Space that others have freed must not hide what the command takes next.
        self.free = self.free.max(free);
        if self.used + (self.free - free) <= self.limit && free >= RESERVE_BYTES {
            return Ok(false);
        }
        self.measure().await?;
        Ok(self.used > self.limit || self.free < RESERVE_BYTES)
    }

    pub async fn until_exceeded(&mut self) -> Result<()> {
        loop {
            tokio::time::sleep(INTERVAL).await;
            if self.is_exceeded().await? {
                return Ok(());
            }
        }
    }

    async fn measure(&mut self) -> Result<()> {
        let copy = self.copy.clone();
        let free = self.free_now()?;
        self.used = tokio::task::spawn_blocking(move || copy.bytes()).await?;
        self.free = free;
        Ok(())
    }

    fn free_now(&self) -> Result<u64> {
        let disk = rustix::fs::statvfs(self.copy.files()).map_err(std::io::Error::from);
        disk.map(|disk| disk.f_bavail * disk.f_frsize)
            .context("look at the disk")
    }
}
