//! Getting at a state, which first means finishing a restore that was decided.

use std::fs;

use odinn_core::{
    error::{Context, Result},
    state::{self, StateDir, Turn},
    store::offline,
};
use odinn_domains::drafts::WorkingCopy;

pub const DECIDED: &str = "restoring";

/// A turn at a state that is whole.
pub async fn enter(state: &StateDir) -> Result<Turn> {
    loop {
        let turn = state.share()?;
        if !state.root().join(DECIDED).exists() {
            return Ok(turn);
        }
        drop(turn);
        let shut = state.shut_turnstile()?;
        if state.root().join(DECIDED).exists() {
            let _alone = state.monopolise(&shut, async || ()).await?;
            finish(state)?;
        }
    }
}

/// Each step can be repeated. The caller has the state to itself.
pub fn finish(state: &StateDir) -> Result<()> {
    let decided = StateDir::named(state.root().join(DECIDED))?;
    if !decided.root().exists() {
        return Ok(());
    }
    // Written, not moved, since the file may be a link to somewhere else.
    for file in [StateDir::config, StateDir::guide] {
        if let Some(content) = state::read(&file(&decided))? {
            state::write(&file(state), &content)?;
        }
    }
    WorkingCopy::release_all_in(&state.copies())?;
    let move_all = || {
        if decided.database().exists() {
            offline::log_of(&state.database())
                .iter()
                .filter(|file| file.exists())
                .try_for_each(fs::remove_file)?;
            fs::File::open(state.root())?.sync_all()?;
        }
        fs::create_dir_all(state.saved())?;
        let saved = fs::read_dir(decided.saved())
            .into_iter()
            .flatten()
            .flatten()
            .map(|file| (file.path(), state.saved().join(file.file_name())));
        let core = [
            StateDir::database,
            StateDir::audit_keys,
            StateDir::audit_head,
        ]
        .map(|file| (file(&decided), file(state)));
        saved
            .chain(core)
            .filter(|(from, _)| from.exists())
            .try_for_each(|(from, to)| fs::rename(from, to))?;
        [state.saved(), state.root().into()]
            .iter()
            .try_for_each(|folder| fs::File::open(folder)?.sync_all())?;
        fs::remove_dir_all(decided.root())?;
        fs::File::open(state.root())?.sync_all()
    };
    move_all().context("move the restored files into place")
}
