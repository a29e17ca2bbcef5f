//! Replacing a state with a backup.
//!
//! The new state is made ready beside the old, and one rename decides. Its files are then moved
//! into place, and whoever next opens the state finishes that if need be.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use odinn_core::{
    audit::{Event, EventType},
    clock::Time,
    error::{Error, Result},
    state::StateDir,
    store::offline,
};
use odinn_engine::{cron, jobs};
use odinn_proto::Empty;
use serde_json::{Value, json};

use super::{
    ACTOR,
    backup::{self, Care},
    entry::{DECIDED, finish},
    formats,
    manifest::Manifest,
    progress,
    staging::Staging,
    with_audit,
};

const REOPENING: Duration = Duration::from_secs(20);

/// `check_config` fails for a state whose configuration a daemon would refuse.
pub async fn restore(
    state: &StateDir,
    input: &Path,
    check_config: impl AsyncFnOnce(&StateDir) -> Result<()>,
) -> Result<Value> {
    let manifest = Manifest::read(input)?;
    if let Some(reason) = formats::incompatibilities(&manifest.state_schemas).first() {
        return Err(Error::conflict("nothing was restored")
            .about(reason)
            .hint("Restore it with the version that made it."));
    }
    state.prepare()?;
    progress("Checking the backup");
    let staging = Staging::within(state.root())?;
    let staged = StateDir::named(staging.path())?;
    manifest.copy_checked(input, staged.root())?;
    if !staged.config().exists() || check_config(&staged).await.is_err() {
        progress("The backup's config.json is missing or not valid, so the present one stays.");
        fs::remove_file(staged.config()).ok();
    }
    let readying = async {
        offline::check(&staged.database()).await?;
        make_ready(&staged, &manifest).await
    };
    let integrity = readying.await.map_err(|error| {
        error
            .within("nothing was restored")
            .hint("Use another backup.")
    })?;

    let mut was_served = false;
    let ask_to_leave = async || {
        if let Ok(Some(daemon)) = odinn_proto::connect(state.paths()).await {
            was_served |= daemon.control().reopen(Empty {}).await.is_ok();
        }
    };
    let shut = state.shut_turnstile()?;
    let alone = state.monopolise(&shut, ask_to_leave).await?;
    finish(state)?;
    let kept = keep_present(state).await?;
    staging.publish(&state.root().join(DECIDED))?;
    finish(state)?;
    drop((alone, shut));
    if was_served {
        wait_for_daemon(state).await;
    }
    let Manifest {
        source_application: source,
        state_schemas,
        files,
        ..
    } = manifest;
    Ok(json!({
        "ok": true, "operation": "restore", "sourceVersion": source.version, "sourceCommit": source.commit,
        "sourceSchemas": state_schemas, "preRestoreBackup": kept, "restoredFiles": files.len(), "auditIntegrity": integrity,
    }))
}

/// Whatever was under way or due at the backup may have happened since, so none of it is left to
/// run.
async fn make_ready(staged: &StateDir, manifest: &Manifest) -> Result<Value> {
    let data = json!({
        "backupCreatedAt": manifest.created_at,
        "sourceVersion": manifest.source_application.version,
    });
    with_audit(staged, async |audit| {
        let verification = audit.verify(false).await?;
        if !verification.valid {
            return Err(Error::invalid("the backup's audit does not verify"));
        }
        let settling = audit.transact(move |db| {
            Box::pin(async move {
                // A grant or a token may have been revoked since, and a half-made change completed.
                sqlx::query(
                    "DELETE FROM grants;
                     UPDATE token_claims SET revoked_at = ? WHERE revoked_at IS NULL;
                     DELETE FROM checkpoints WHERE pending",
                )
                .bind(Time::now())
                .execute(&mut *db)
                .await?;
                cron::start_afresh(db).await?;
                let mut events = jobs::close_all(db).await?;
                odinn_domains::notices::progress::pass_over_all(db).await?;
                events.push(Event::standalone(EventType::Restored, ACTOR, &data));
                Ok(((), events))
            })
        });
        settling.await.map(|()| json!(verification.totals()))
    })
    .await
}

async fn keep_present(state: &StateDir) -> Result<Option<PathBuf>> {
    if !state.database().exists() && !state.config().exists() {
        return Ok(None);
    }
    let place = backup::place(state, "pre-restore");
    let made = match backup::take(state, place.clone(), Care::Checked).await {
        Ok(made) => made,
        Err(error) => {
            progress(format_args!(
                "The present state is kept as it is, since {error}"
            ));
            backup::take(state, place, Care::Raw).await?
        }
    };
    Ok(Some(made.destination))
}

async fn wait_for_daemon(state: &StateDir) {
    let answering = async {
        while !matches!(odinn_proto::connect(state.paths()).await, Ok(Some(_))) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    if tokio::time::timeout(REOPENING, answering).await.is_err() {
        progress("The daemon has not come back. See `odinn logs`.");
    }
}
