//! What a start would do about a state in another format.

use std::path::PathBuf;

use odinn_core::{
    clock::Time,
    error::{Error, Result},
    state::{self, StateDir},
    store::offline,
};
use odinn_proto::VERSION;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    backup::{self, Care},
    formats::{DATABASE, Versions, incompatibilities, stored_versions, target_versions},
};

pub const LAST_MIGRATION: &str = "migration.json";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    schema_version: u8,
    dry_run: bool,
    application_version: &'static str,
    state_root: PathBuf,
    current_versions: Versions,
    target_versions: Versions,
    steps: Vec<Step>,
    blocking_incompatibilities: Vec<String>,
    /// The folder in which the backup would be made.
    backup_location: Option<PathBuf>,
    rollback_compatible: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Step {
    id: String,
    surface: &'static str,
    from: i64,
    to: i64,
    rollback_compatible: bool,
}

impl Plan {
    pub async fn of(state: &StateDir) -> Self {
        let (current_versions, blocking_incompatibilities) = match stored_versions(state).await {
            Ok(stored) => (stored.clone(), incompatibilities(&stored)),
            Err(error) => (Versions::new(), vec![error.to_string()]),
        };
        let formats = current_versions
            .get(DATABASE)
            .into_iter()
            .flat_map(|&stored| stored..offline::known_format());
        let step = |from| Step {
            id: format!("{DATABASE}-{}", from + 1),
            surface: DATABASE,
            from,
            to: from + 1,
            rollback_compatible: false,
        };
        let steps: Vec<Step> = formats.map(step).collect();
        Self {
            schema_version: 1,
            dry_run: true,
            application_version: VERSION,
            state_root: state.root().into(),
            target_versions: target_versions(),
            backup_location: (!steps.is_empty()).then(|| state.backups()),
            rollback_compatible: steps.is_empty(),
            current_versions,
            steps,
            blocking_incompatibilities,
        }
    }
}

/// Before a daemon opens the state: refuses a newer one, and backs up an older one. Gives what to
/// [`remember`] once that has been migrated.
pub async fn prepare(state: &StateDir) -> Result<Option<Value>> {
    let Plan {
        current_versions,
        target_versions,
        steps,
        ..
    } = Plan::of(state).await;
    if let Some(reason) = incompatibilities(&current_versions).first() {
        let newer =
            Error::conflict("this state was written by a newer version of Odinn").about(reason);
        return Err(newer.hint("Run the newer version, or restore a backup that this one made."));
    }
    if steps.is_empty() {
        return Ok(None);
    }
    let made = backup::take(state, backup::place(state, "pre-migration"), Care::Checked).await;
    let backup = made
        .map_err(|error| error.within("the state was not migrated, as it could not be backed up"))?
        .destination;
    Ok(Some(json!({
        "at": Time::now(),
        "from": current_versions,
        "to": target_versions,
        "backup": backup,
    })))
}

pub fn remember(state: &StateDir, migration: &Value) -> Result<()> {
    state::write(
        &state.root().join(LAST_MIGRATION),
        migration.to_string().as_bytes(),
    )
}

pub fn last(state: &StateDir) -> Option<Value> {
    serde_json::from_slice(&state::read(&state.root().join(LAST_MIGRATION)).ok()??).ok()
}
