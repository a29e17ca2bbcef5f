//! What `odinnd` does for a command without being the daemon, and the reports that the command
//! reads.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};

/// It comes as JSON from the `odinn` beside this program, so its form is no interface.
#[derive(Serialize, Deserialize)]
#[serde(
    tag = "chore",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub enum Chore {
    /// Why no daemon starts.
    Doctor,
    VerifyExport {
        file: PathBuf,
        public_key: String,
    },
    /// The fields of a release's manifest that come from its programs.
    Describe,
    /// What a service would lack of this shell's environment.
    ServiceWarnings,
    Status,
    PlanMigration,
    Backup {
        output: Option<PathBuf>,
    },
    Restore {
        input: PathBuf,
    },
    CheckUpdate {
        prefix: Option<PathBuf>,
        source: ReleaseSource,
    },
    Update {
        prefix: Option<PathBuf>,
        source: ReleaseSource,
        installs: bool,
    },
    Rollback {
        prefix: Option<PathBuf>,
    },
    Uninstall {
        prefix: Option<PathBuf>,
        remove_state: bool,
    },
}

/// Where a release is, as the operator named it. Paths are absolute.
#[derive(Serialize, Deserialize)]
pub struct ReleaseSource {
    pub manifest: Option<String>,
    pub artifact: Option<String>,
    pub checksums: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Updated {
    pub ok: bool,
    /// `install` or `update`.
    pub operation: String,
    pub version: String,
    pub commit: String,
    pub version_id: String,
    pub previous_version_id: Option<String>,
    pub state_schemas: Option<BTreeMap<String, i64>>,
    pub state_backup: Option<PathBuf>,
    pub health: String,
    /// The folder to put on the `PATH`.
    pub launchers: PathBuf,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Uninstalled {
    pub ok: bool,
    pub operation: String,
    pub removed: Vec<PathBuf>,
    pub state_removed: bool,
    pub retained_state: Option<PathBuf>,
    pub reinstall: String,
}
