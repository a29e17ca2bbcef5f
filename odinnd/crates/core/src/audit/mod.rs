//! The signed record of everything that was asked, allowed and done.
//!
//! Each event is signed together with its predecessor's signature, and a signed head outside the
//! database pins the end of the chain. Every write to the database passes through here, so that a
//! change and its events are one commit.

mod chain;
mod event;
mod export;
mod head;
mod intent;
mod keys;
mod prune;
mod query;
mod rows;
mod run_index;
mod verify;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use sqlx::{SqliteConnection, SqlitePool};
use tokio::sync::{RwLock, watch};
use tokio_util::sync::CancellationToken;

use self::{
    chain::{Chain, Link},
    head::Head,
    keys::Keys,
};
pub use self::{
    event::{Event, EventType, Recorded, RunStatus, Subject},
    export::check_export,
    intent::{FinalWrite, Intent, Uncommitted},
    query::{Filter, Query, Start},
    run_index::{RunDetail, RunSummary},
    verify::{Health, Totals, Verification},
};
use crate::{
    error::{Error, Result},
    secrets::PrivateKey,
    state::StateDir,
    store::{Database, Writer},
};

pub struct Audit {
    readers: SqlitePool,
    writer: Writer<Event>,
    keys: Arc<Keys>,
    head: Arc<Head>,
    /// The last event that was committed.
    tip: watch::Receiver<Link>,
    /// Written while the chain's start moves, and read by whatever needs it to stay.
    pruning: RwLock<()>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rotation {
    ok: bool,
    current_key_id: String,
    retired_key_ids: Vec<String>,
}

impl Audit {
    /// The task commits until `stop`, then writes the head a last time.
    pub async fn open(
        state: &StateDir,
        database: Database,
        stop: CancellationToken,
    ) -> Result<(Self, impl Future<Output = ()> + Send + use<>)> {
        let readers = database.readers.clone();
        let last = chain::last_link(&readers).await?;
        let (keys, head) = Head::open_with_keys(state, &readers, &last).await?;
        let (committed, tip) = watch::channel(last);
        let (writer, writing) = Writer::new(database, Chain::new(keys.clone(), committed), stop);
        let following = head.clone().follow(tip.clone());
        Ok((
            Self {
                readers,
                writer,
                keys,
                head,
                tip,
                pruning: RwLock::default(),
            },
            async { tokio::join!(writing, following).0 },
        ))
    }

    /// Returns once `events` are durable.
    pub async fn record(&self, events: Vec<Event>) -> Result<()> {
        self.writer.append(events).await
    }

    /// Commits `change` and the events that it returns, or neither.
    pub async fn transact<T, F>(&self, change: F) -> Result<T>
    where
        T: Send + 'static,
        F: for<'c> FnOnce(&'c mut SqliteConnection) -> BoxFuture<'c, Result<(T, Vec<Event>)>>
            + Send
            + 'static,
    {
        self.writer.transact(change).await
    }

    /// Commits a change that is no event of its own.
    pub async fn change<T, F>(&self, change: F) -> Result<T>
    where
        T: Send + 'static,
        F: for<'c> FnOnce(&'c mut SqliteConnection) -> BoxFuture<'c, Result<T>> + Send + 'static,
    {
        self.transact(|db| Box::pin(async { Ok((change(db).await?, Vec::new())) }))
            .await
    }

    /// Changes with each commit.
    pub fn commits(&self) -> watch::Receiver<impl Send + Sync + use<>> {
        let mut commits = self.tip.clone();
        commits.mark_unchanged();
        commits
    }

    /// Keys digests and cursors. It outlives rotation, so that old digests stay comparable.
    pub fn private_key(&self) -> PrivateKey {
        self.keys.ring().private.clone()
    }

    /// Signs from now on with a new key. Retired keys are kept, to verify what they signed.
    pub async fn rotate_key(&self, actor: &str) -> Result<Rotation> {
        let keys = self.keys.clone();
        let ring = tokio::task::spawn_blocking(move || keys.rotate()).await??;
        let current_key_id = ring.current().id.clone();
        let retired_key_ids = ring.retired_ids();
        let data = json!({"currentKeyId": current_key_id, "retiredKeyId": retired_key_ids.last()});
        self.record(vec![Event::standalone(EventType::KeyRotated, actor, &data)])
            .await?;
        Ok(Rotation {
            ok: true,
            current_key_id,
            retired_key_ids,
        })
    }

    /// Accepts the database as it now is, after putting on record what the head had exposed.
    pub async fn reset_head(&self, actor: &str) -> Result<Verification> {
        let Some(exposed) = self.head.mismatch(&self.readers).await? else {
            return Err(Error::conflict("the audit's head matches the database")
                .hint("There is nothing to reset."));
        };
        self.record(vec![Event::standalone(
            EventType::HeadReset,
            actor,
            &json!({"exposed": exposed}),
        )])
        .await?;
        let tip = self.tip.borrow().clone();
        self.head.reset(tip).await?;
        self.verify(false).await
    }
}
