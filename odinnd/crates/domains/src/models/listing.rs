//! Providers and models as reports show them.

use odinn_core::config::Settings;
use odinn_core::secrets::Secrets;
use schemars::JsonSchema;
use serde::Serialize;

use super::presets::PRESETS;
use super::wire::{Family, Transport};
use super::{Effort, MaxTokens, Model, Provider, Providers};

const AUTH_MODE: &str = "api-key";

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModelList {
    /// Empty if there is no model.
    pub default_model: String,
    pub models: Vec<ModelEntry>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModelEntry {
    id: String,
    provider: String,
    model: String,
    r#type: Family,
    transport: Transport,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<Effort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<MaxTokens>,
}

/// Without its address, whose path may hold a credential.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProviderMode {
    name: String,
    r#type: Family,
    auth_mode: &'static str,
    /// It needs no key, or has one.
    configured: bool,
    models: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProviderEntry {
    #[serde(flatten)]
    mode: ProviderMode,
    display_name: String,
    support_tier: &'static str,
    base_url: String,
    api_key_env: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Catalog(Vec<CatalogEntry>);

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct CatalogEntry {
    name: &'static str,
    display_name: &'static str,
    support_tier: &'static str,
    auth_modes: [&'static str; 1],
    base_url: &'static str,
    api_key_env: &'static str,
    models: &'static [&'static str],
    transport: Transport,
}

impl ModelList {
    pub fn of(settings: &Settings) -> Self {
        let entry = |model: Model<'_>| ModelEntry {
            id: model.to_string(),
            provider: model.provider.name.clone(),
            model: model.name.into(),
            r#type: model.format().family(),
            transport: model.transport(),
            reasoning_effort: model.own_settings().reasoning_effort,
            max_tokens: model.own_settings().max_tokens,
        };
        Self {
            default_model: Model::name_of(settings, None).unwrap_or_default(),
            models: settings.get::<Providers>().models().map(entry).collect(),
        }
    }
}

impl ProviderMode {
    pub fn of(provider: &Provider, secrets: &Secrets) -> Self {
        Self {
            name: provider.name.clone(),
            r#type: provider.transport().0.family(),
            auth_mode: AUTH_MODE,
            configured: provider.key(secrets).is_ok(),
            models: provider.models.clone(),
        }
    }
}

impl ProviderEntry {
    pub fn all(settings: &Settings, secrets: &Secrets) -> Vec<Self> {
        let entry = |provider: &Provider| {
            let preset = provider.preset;
            let (initial, rest) = provider.name.split_at(1);
            let is_preset = preset.name == provider.name;
            Self {
                mode: ProviderMode::of(provider, secrets),
                display_name: if is_preset {
                    preset.display_name.into()
                } else {
                    initial.to_uppercase() + rest
                },
                support_tier: preset.support_tier,
                base_url: secrets.redactor().redact(&provider.entry.base_url).into(),
                api_key_env: provider.api_key_env.to_string(),
            }
        };
        settings.get::<Providers>().0.iter().map(entry).collect()
    }
}

impl Catalog {
    pub fn of_presets() -> Self {
        let entries = PRESETS.iter().map(|preset| CatalogEntry {
            name: preset.name,
            display_name: preset.display_name,
            support_tier: preset.support_tier,
            auth_modes: [AUTH_MODE],
            base_url: preset.base_url,
            api_key_env: preset.api_key_env,
            models: preset.models,
            transport: preset.transport,
        });
        Self(entries.collect())
    }
}
