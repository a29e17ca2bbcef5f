//! The switches of the plugin modules. All are off by default.

use odinn_core::{
    config::Section,
    error::{Error, Result},
    json,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const WARNING: &str = "Experimental modules may change or go in any release.";

/// Each module's id, label and command.
const FEATURES: [(&str, &str, &str); 3] = [
    (
        "capabilities",
        "Rune Key capability tokens",
        "odinn capability",
    ),
    ("capsules", "Saga Archive capsules", "odinn capsule"),
    (
        "counterfactual",
        "Worldtree Paths counterfactuals",
        "odinn counterfactual",
    ),
];

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Experimental {
    pub capabilities: bool,
    pub capsules: bool,
    pub counterfactual: bool,
}

impl Section for Experimental {
    const KEY: &str = "experimental";
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Feature {
    pub id: &'static str,
    label: &'static str,
    display_name: &'static str,
    pub enabled: bool,
    pub config_key: String,
    entrypoint: &'static str,
}

impl Experimental {
    pub fn features(&self) -> Vec<Feature> {
        let flags = json::to_value(self);
        let feature = |(id, label, entrypoint)| Feature {
            id,
            label,
            display_name: label,
            enabled: flags[id] == true,
            config_key: format!("experimental.{id}"),
            entrypoint,
        };
        FEATURES.map(feature).into()
    }

    pub fn feature(&self, id: &str) -> Result<Feature> {
        let found = self.features().into_iter().find(|feature| feature.id == id);
        found.ok_or_else(|| {
            Error::not_found("feature", id).hint("`odinn experimental list` lists them.")
        })
    }
}
