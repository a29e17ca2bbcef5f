//! The signed end of the chain, kept outside the database.
//!
//! A chain cannot show that its own tail was cut, that it is an older copy or that it was deleted;
//! the head does. A head that does not match is evidence, so it is never written over until the
//! operator says so, and putting the right database back makes the audit valid again.

use std::{path::PathBuf, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use sqlx::SqlitePool;
use tokio::sync::{Mutex, watch};

use super::{
    chain::Link,
    keys::{Keys, SigningKey},
};
use crate::{
    error::Result,
    json,
    state::{self, StateDir},
};

/// The pause between writes. With the write itself, the head is under a second behind.
const PAUSE: Duration = Duration::from_millis(500);

pub struct Head {
    path: PathBuf,
    keys: Arc<Keys>,
    /// The event that the file was last made to name. `None` while the file is kept as evidence.
    written: Mutex<Option<i64>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    seq: i64,
    #[serde(with = "hex")]
    event_signature: Vec<u8>,
    key_id: String,
    #[serde(with = "hex")]
    signature: [u8; 32],
}

fn sign(key: &SigningKey, seq: i64, event_signature: &[u8]) -> [u8; 32] {
    key.secret
        .sign("head", &[&seq.to_be_bytes(), event_signature])
}

impl Head {
    /// The two are made together, the head first: keys without a head mean that it was removed.
    pub async fn open_with_keys(
        state: &StateDir,
        readers: &SqlitePool,
        last: &Link,
    ) -> Result<(Arc<Keys>, Arc<Self>)> {
        let loaded = Keys::load(state.audit_keys())?;
        let keys_are_new = loaded.is_none();
        if keys_are_new && last.seq > 0 {
            return Err(Keys::missing(&state.audit_keys()));
        }
        let keys = Arc::new(loaded.unwrap_or_else(|| Keys::generate(state.audit_keys())));
        let head = Self {
            path: state.audit_head(),
            keys: keys.clone(),
            written: Mutex::new(None),
        };
        if keys_are_new {
            if head.read()?.is_none_or(|stored| stored.seq == 0) {
                head.write(last.clone()).await?;
            }
            keys.save()?;
        }
        match head.mismatch(readers).await? {
            Some(mismatch) => tracing::error!("the audit is not valid: {mismatch}"),
            None => *head.written.lock().await = head.read()?.map(|stored| stored.seq),
        }
        Ok((keys, Arc::new(head)))
    }

    /// Keeps the head at the chain's tip, until the writer has gone.
    pub async fn follow(self: Arc<Self>, mut tip: watch::Receiver<Link>) {
        loop {
            let link = tip.borrow_and_update().clone();
            let up_to_date = self
                .advance(link)
                .await
                .inspect_err(|error| tracing::error!("{error}"))
                .is_ok();
            if (up_to_date || tip.has_changed().is_err()) && tip.changed().await.is_err() {
                return;
            }
            let mut watcher = tip.clone();
            let writer_gone = async { while watcher.changed().await.is_ok() {} };
            tokio::time::timeout(PAUSE, writer_gone).await.ok();
        }
    }

    pub async fn advance(&self, link: Link) -> Result<()> {
        let mut written = self.written.lock().await;
        if written.is_some_and(|seq| seq < link.seq) {
            *written = Some(self.write(link).await?);
        }
        Ok(())
    }

    pub async fn reset(&self, link: Link) -> Result<()> {
        let mut written = self.written.lock().await;
        *written = Some(self.write(link).await?);
        Ok(())
    }

    /// How the head and the database disagree, if they do.
    pub async fn mismatch(&self, readers: &SqlitePool) -> Result<Option<String>> {
        let Some(Stored {
            seq,
            event_signature,
            key_id,
            signature,
        }) = self.read()?
        else {
            return Ok(Some("the signed head is missing or unreadable".into()));
        };
        let ring = self.keys.ring();
        if ring
            .find(&key_id)
            .is_none_or(|(_, key)| sign(key, seq, &event_signature) != signature)
        {
            return Ok(Some(
                "the head was not signed by a key of this audit".into(),
            ));
        }
        let in_database =
            sqlx::query_scalar("SELECT signature FROM audit_events WHERE seq = ?").bind(seq);
        let in_database: Option<Vec<u8>> = in_database.fetch_optional(readers).await?;
        Ok((in_database.unwrap_or_default() != event_signature).then(|| {
            format!(
                "the database lacks event {seq}, which the signed head names: it was cut, replaced or deleted"
            )
        }))
    }

    fn read(&self) -> Result<Option<Stored>> {
        Ok(state::read(&self.path)?.and_then(|stored| serde_json::from_slice(&stored).ok()))
    }

    async fn write(
        &self,
        Link {
            seq,
            signature: event_signature,
            ..
        }: Link,
    ) -> Result<i64> {
        let ring = self.keys.ring();
        let signature = sign(ring.current(), seq, &event_signature);
        let stored = json::to_string(&Stored {
            seq,
            event_signature,
            key_id: ring.current().id.clone(),
            signature,
        });
        let path = self.path.clone();
        tokio::task::spawn_blocking(move || state::write(&path, stored.as_bytes())).await??;
        Ok(seq)
    }
}
