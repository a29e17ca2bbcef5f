//! Backing up, restoring, migrating, updating and uninstalling.
//!
//! These run in an `odinnd` of their own, beside the daemon or without one, so they work when no
//! daemon can start and cost a running one nothing. They may block.

mod archive;
pub mod backup;
pub mod entry;
pub mod formats;
mod manifest;
pub mod migration;
mod prefix;
pub mod release;
pub mod restore;
mod staging;
pub mod status;
mod switch;
pub mod uninstall;
pub mod update;

use odinn_core::{
    audit::{Audit, Event, EventType},
    error::{Context, Error, Result},
    json,
    state::StateDir,
    store::{Database, offline},
};
use odinn_proto::LifecycleNote;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

pub use self::release::UpdateSection;

pub const ACTOR: &str = "cli";

fn progress(step: impl std::fmt::Display) {
    use std::io::Write;
    writeln!(std::io::stderr(), "{step}").ok();
}

/// For a state that no daemon has open.
async fn with_audit<T>(state: &StateDir, work: impl AsyncFnOnce(&Audit) -> Result<T>) -> Result<T> {
    let stop = CancellationToken::new();
    let (audit, writing) = Audit::open(
        state,
        Database::open(&state.database()).await?,
        stop.clone(),
    )
    .await?;
    let writing = tokio::spawn(writing);
    let outcome = work(&audit).await;
    stop.cancel();
    writing.await?;
    outcome
}

async fn has_valid_audit(state: &StateDir) -> bool {
    async { read_audit(state).await?.0.health().await }
        .await
        .is_ok_and(|health| health.valid)
}

async fn read_audit(state: &StateDir) -> Result<(Audit, sqlx::SqlitePool)> {
    if !state.audit_keys().exists() {
        return Err(Error::invalid("audit.keys is missing"));
    }
    let database = Database::open_to_read(&state.database()).await?;
    let readers = database.readers.clone();
    // Its writer is dropped unstarted.
    Audit::open(state, database, CancellationToken::new())
        .await
        .map(|(audit, _)| (audit, readers))
}

/// Puts something that is done on the record. A state that cannot take it does not make it undone.
async fn note(state: &StateDir, kind: EventType, data: Value) {
    let noting = async {
        if let Some(daemon) = odinn_proto::connect(state.paths())
            .await
            .context("reach the daemon")?
        {
            let note = LifecycleNote {
                r#type: json::word(&kind),
                data: data.to_string(),
            };
            return daemon
                .control()
                .note_lifecycle(note)
                .await
                .map(drop)
                .context("reach the daemon");
        }
        if offline::stored_format(&state.database()).await? != offline::known_format() {
            return Ok(());
        }
        let _held = (
            state
                .try_lock()?
                .ok_or("a daemon is starting")
                .context("open the audit")?,
            state.share()?,
        );
        with_audit(state, async |audit| {
            audit
                .record(vec![Event::standalone(kind, ACTOR, &data)])
                .await
        })
        .await
    };
    if let Err(error) = noting.await {
        progress(format_args!("This is not in the audit: {error}"));
    }
}
