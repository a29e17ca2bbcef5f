//! The formats that a state is in, and those that this version reads.

use std::collections::BTreeMap;

use odinn_core::{config, error::Result, state::StateDir, store::offline};
use odinn_proto::VERSION;

pub const CONFIG: &str = "config";
pub const DATABASE: &str = "database";

/// By surface.
pub type Versions = BTreeMap<String, i64>;

pub fn target_versions() -> Versions {
    [
        (CONFIG.into(), config::VERSION as i64),
        (DATABASE.into(), offline::known_format()),
    ]
    .into()
}

/// What does not exist yet will be made in today's format.
pub async fn stored_versions(state: &StateDir) -> Result<Versions> {
    let database = offline::stored_format(&state.database())
        .await
        .map_err(|error| error.within(state.database().display()))?;
    let config = config::document_at(&state.config())
        .ok()
        .and_then(|document| document.get("version")?.as_i64());
    let found = [
        (CONFIG, config),
        (DATABASE, Some(database).filter(|&format| format > 0)),
    ];
    Ok(target_versions()
        .into_iter()
        .chain(
            found
                .into_iter()
                .filter_map(|(surface, version)| Some((surface.into(), version?))),
        )
        .collect())
}

pub fn incompatibilities(stored: &Versions) -> Vec<String> {
    too_new(stored, &target_versions(), VERSION)
}

pub fn too_new(stored: &Versions, readable: &Versions, version: &str) -> Vec<String> {
    let known = |surface| readable.get(surface).copied().unwrap_or(0);
    let newer = stored
        .iter()
        .filter(|(surface, stored)| **stored > known(*surface));
    newer
        .map(|(surface, stored)| {
            format!(
                "the {surface} is in format {stored}, and version {version} reads up to {}",
                known(surface)
            )
        })
        .collect()
}
