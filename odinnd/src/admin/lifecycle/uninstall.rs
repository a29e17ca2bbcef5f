//! Removing the installed versions and, if asked, the state. Nothing that is not Odinn's is
//! removed.

use std::{fs, path::PathBuf};

use odinn_core::{
    error::{Context, Error, Result},
    state::{self, StateDir},
};
use odinn_proto::chore::Uninstalled;

use super::{entry, migration, prefix::Prefix, progress, staging, switch::stop_daemon};

const OWN_NAMES: [&str; 17] = [
    "config.json",
    ".env",
    "gateway.token",
    "odinn.db",
    "odinn.db-wal",
    "odinn.db-shm",
    "audit.keys",
    "audit.head",
    "saved",
    "sandbox",
    "models",
    "logs",
    "chat.history",
    "control.sock",
    "odinnd.lock",
    "restore.lock",
    migration::LAST_MIGRATION,
];

pub async fn uninstall(
    state: &StateDir,
    prefix: Option<PathBuf>,
    remove_state: bool,
) -> Result<Uninstalled> {
    let prefix = Prefix::inspect(prefix)?;
    if remove_state
        && (state.root().is_symlink()
            || !state.database().is_file() && !state.audit_keys().is_file())
    {
        let refusal = Error::invalid(format!(
            "nothing was removed, as {} is a link or holds no state of Odinn's",
            state.root().display()
        ));
        return Err(refusal.hint("Name the state's own folder with --state."));
    }
    let _lock = prefix.path().exists().then(|| prefix.lock()).transpose()?;
    let runs_from_prefix = state.paths().tenant().is_some_and(|tenant| {
        tenant
            .program
            .starts_with(state::real_path(&prefix.versions()))
    });
    if remove_state || runs_from_prefix {
        stop_daemon(state).await?;
    }
    let mut removed = prefix.empty()?;
    if remove_state {
        erase(state)?;
        removed.push(state.root().into());
    }
    Ok(Uninstalled {
        ok: true,
        operation: "uninstall".into(),
        removed,
        state_removed: remove_state,
        retained_state: (!remove_state).then(|| state.root().into()),
        reinstall: "Run the `install` script of a release.".into(),
    })
}

fn erase(state: &StateDir) -> Result<()> {
    let _lock = state.try_lock()?.ok_or_else(|| {
        Error::conflict("a daemon has started again, so the state was kept").hint("Try again.")
    })?;
    for entry in fs::read_dir(state.root())
        .context("read the state folder")?
        .flatten()
    {
        let name = entry.file_name().to_string_lossy().into_owned();
        let path = entry.path();
        if OWN_NAMES.contains(&&*name)
            || name == entry::DECIDED
            || name.starts_with(staging::PREFIX)
        {
            let removal = if path.is_dir() {
                fs::remove_dir_all(&path)
            } else {
                fs::remove_file(&path)
            };
            removal.context(format_args!("remove {}", path.display()))?;
        }
    }
    if fs::remove_dir(state.root()).is_err() {
        progress(format_args!(
            "Files that are not Odinn's were left in {}.",
            state.root().display()
        ));
    }
    if state.backups().exists() {
        progress(format_args!(
            "The backups in {} were kept.",
            state.backups().display()
        ));
    }
    Ok(())
}
