//! The section of the configuration that the command reads by itself.

use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Preferences {
    /// What a terminal gets without a flag. A pipe gets JSON whatever this says.
    pub output: OutputFormat,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OutputFormat {
    #[default]
    Json,
    Human,
}

impl Preferences {
    pub const KEY: &str = "cli";
}
