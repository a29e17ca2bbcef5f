//! Installing a release, and going back to the one before.

use std::{fs, path::PathBuf};

use odinn_core::{
    audit::EventType,
    error::{Context, Error, Result},
    json,
    state::StateDir,
};
use odinn_proto::{
    COMMIT, VERSION,
    chore::{ReleaseSource, Updated},
};
use semver::Version;
use serde_json::{Value, json};

use super::{
    archive, formats, note,
    prefix::{CURRENT, Installed, PREVIOUS, Prefix, RECEIPT},
    progress,
    release::{Release, untrusted},
    staging::Staging,
    switch::{Program, stop_daemon, switch},
};

/// What the prefix runs, or else this program.
fn current(prefix: &Prefix) -> Result<Installed> {
    let own = Installed {
        id: String::new(),
        version: Version::parse(VERSION).context("read this program's version")?,
        commit: COMMIT.into(),
    };
    Ok(prefix.installed(CURRENT).unwrap_or(own))
}

pub async fn check(
    state: &StateDir,
    prefix: Option<PathBuf>,
    source: ReleaseSource,
) -> Result<Value> {
    let current = current(&Prefix::inspect(prefix)?)?;
    let release = Release::find(state, source).await?;
    let manifest = &release.manifest;
    let (migrates, blocking) = match (
        formats::stored_versions(state).await,
        &manifest.state_schemas,
    ) {
        (Ok(stored), Some(target)) => {
            let migrates = target
                .iter()
                .any(|(surface, target)| stored.get(surface).is_some_and(|stored| stored < target));
            (
                migrates,
                formats::too_new(&stored, target, &manifest.version.to_string()),
            )
        }
        (stored, _) => (
            false,
            Vec::from_iter(stored.err().map(|error| error.to_string())),
        ),
    };
    let reads_target = manifest
        .minimum_application_version_for_target_state
        .as_ref()
        .is_none_or(|minimum| *minimum <= current.version);
    Ok(json!({
        "ok": true, "currentVersion": current.version, "currentCommit": current.commit,
        "availableVersion": manifest.version, "availableCommit": manifest.commit, "availableReleaseChannel": release.channel,
        "updateAvailable": manifest.version.cmp_precedence(&current.version).is_gt(),
        "stateMigrationRequired": migrates, "blockingIncompatibilities": blocking, "applicationRollbackCompatible": reads_target && !migrates,
        "downloadSize": release.download_size(), "artifact": release.artifact, "manifestLocation": release.location.to_string(),
    }))
}

/// With `installs`, an empty prefix takes any version, and the state is left alone.
pub async fn update(
    state: &StateDir,
    prefix: Option<PathBuf>,
    source: ReleaseSource,
    installs: bool,
) -> Result<Updated> {
    let prefix = Prefix::inspect(prefix)?;
    let release = Release::find(state, source).await?;
    let old = prefix.installed(CURRENT);
    let version = &release.manifest.version;
    let is_first = installs && old.is_none();
    let now = current(&prefix)?.version;
    if !is_first && version.cmp_precedence(&now).is_le() {
        return Err(
            Error::conflict(format!("version {version} is not newer than {now}"))
                .hint("There is nothing to do."),
        );
    }
    let was_there = prefix.path().exists();
    let _lock = prefix.lock()?;
    let new = stage(&prefix, state, &release, is_first)
        .await
        .inspect_err(|_| {
            [prefix.versions()]
                .into_iter()
                .chain((!was_there).then(|| prefix.path().into()))
                .for_each(|made| drop(fs::remove_dir(made)));
        })?;
    let mut backup = None;
    if is_first {
        prefix
            .point(CURRENT, Some(&new))
            .and_then(|()| prefix.add_launchers())?;
    } else {
        backup = switch(&prefix, state, &new, "pre-update").await?;
        note(
            state,
            EventType::Updated,
            json!({"from": now, "to": new.version, "commit": new.commit}),
        )
        .await;
    }
    Ok(Updated {
        ok: true,
        operation: if is_first { "install" } else { "update" }.into(),
        version: new.version.to_string(),
        commit: new.commit,
        version_id: new.id,
        previous_version_id: old.map(|old| old.id),
        state_schemas: formats::stored_versions(state).await.ok(),
        state_backup: backup,
        health: "passed".into(),
        launchers: prefix.path().join("bin"),
    })
}

/// Puts a release among the versions, once it has passed every check that can be made beforehand.
async fn stage(
    prefix: &Prefix,
    state: &StateDir,
    release: &Release,
    is_first: bool,
) -> Result<Installed> {
    let staging = Staging::within(&prefix.versions())?;
    let version = release.manifest.version.clone();
    let digest = release.download(&staging.scratch()).await?;
    progress("Unpacking");
    archive::unpack(
        &staging.scratch(),
        &format!("odinn-v{version}"),
        &staging.path(),
    )?;
    let new = Installed {
        id: format!("{version}-{}", &digest[..12]),
        version,
        commit: release.manifest.commit.clone(),
    };
    let program = Program {
        path: staging.path().join("bin/odinn"),
        state,
    };
    let reported = program
        .run(&["--version"], "/")
        .await
        .map_err(|error| untrusted("its odinn does not run here").about(error))?;
    if reported != new.version.to_string() {
        return Err(untrusted("its odinn reports another version").about(reported));
    }
    if is_first {
        let scratch = Staging::within(&prefix.versions())?;
        let trial = Program {
            state: &StateDir::named(scratch.path())?,
            ..program
        };
        let health = trial.check_health(&new).await;
        stop_daemon(trial.state).await.and(health)?;
    } else {
        program.accepts_state().await?;
    }
    fs::write(staging.path().join(RECEIPT), json::to_string(&new)).context("write the receipt")?;
    let place = prefix.versions().join(&new.id);
    // It is there already after a rollback.
    if !place.exists() {
        staging.publish(&place)?;
    }
    Ok(new)
}

pub async fn rollback(state: &StateDir, prefix: Option<PathBuf>) -> Result<Value> {
    let prefix = Prefix::inspect(prefix)?;
    let pair = prefix
        .installed(CURRENT)
        .zip(prefix.installed(PREVIOUS))
        .filter(|(current, previous)| current != previous);
    let (old, new) = pair.ok_or_else(|| {
        Error::conflict("there is no previous version")
            .hint("One is kept from the first update on.")
    })?;
    let _lock = prefix.lock()?;
    Program {
        path: prefix.program(&new),
        state,
    }
    .accepts_state()
    .await?;
    switch(&prefix, state, &new, "pre-rollback").await?;
    note(
        state,
        EventType::RolledBack,
        json!({"from": old.version, "to": new.version, "commit": new.commit}),
    )
    .await;
    Ok(json!({
        "ok": true,
        "operation": "rollback",
        "version": new.version,
        "commit": new.commit,
        "versionId": new.id,
        "previousVersionId": old.id,
    }))
}
