use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Object;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModelList {
    /// Empty if there is no model.
    pub default_model: String,
    pub models: Vec<ModelEntry>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModelEntry {
    pub id: String,
    pub provider: String,
    pub model: String,
    pub r#type: String,
    pub transport: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_effort: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<usize>,
}

/// Without its address, whose path may hold a credential.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProviderMode {
    pub name: String,
    pub r#type: String,
    pub auth_mode: String,
    /// It needs no key, or has one.
    pub configured: bool,
    pub models: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProviderEntry {
    #[serde(flatten)]
    pub mode: ProviderMode,
    pub display_name: String,
    pub support_tier: String,
    pub base_url: String,
    pub api_key_env: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CatalogEntry {
    pub name: String,
    pub display_name: String,
    pub support_tier: String,
    pub auth_modes: Vec<String>,
    pub base_url: String,
    pub api_key_env: String,
    pub models: Vec<String>,
    pub transport: String,
}

/// A provider as a change would leave it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProposedProvider {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_key_env: Option<String>,
    #[serde(default)]
    pub models: Vec<String>,
    /// The rest of its entry in the configuration.
    #[serde(flatten)]
    pub settings: Object,
    /// It needs no key, or has one.
    #[serde(default)]
    pub configured: bool,
    /// There is a provider of its name already.
    #[serde(default)]
    pub saved: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SavedProvider {
    pub ok: bool,
    pub provider: String,
    #[serde(flatten)]
    pub models: ModelList,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "ProviderCheck")]
pub struct ProviderCheck<Reply> {
    pub ok: bool,
    /// The last one.
    #[serde(flatten)]
    pub reply: Reply,
    /// It called the tool, and the provider took the result back.
    pub can_call_tools: bool,
    /// Present if it cannot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}
