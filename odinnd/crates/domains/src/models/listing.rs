//! Providers and models as reports show them.

use odinn_core::{config::Settings, json, secrets::Secrets};
use odinn_proto::replies::{CatalogEntry, ModelEntry, ModelList, ProviderEntry, ProviderMode};

use super::{MaxTokens, Model, Provider, Providers, presets::PRESETS};

const AUTH_MODE: &str = "api-key";

pub fn models(settings: &Settings) -> ModelList {
    let entry = |model: Model<'_>| {
        let own = model.own_settings();
        ModelEntry {
            id: model.to_string(),
            provider: model.provider.name.clone(),
            model: model.name.into(),
            r#type: json::word(&model.format().family()),
            transport: json::word(&model.transport()),
            reasoning_effort: own.reasoning_effort.as_ref().map(json::word),
            max_tokens: own.max_tokens.map(MaxTokens::get),
        }
    };
    ModelList {
        default_model: Model::name_of(settings, None).unwrap_or_default(),
        models: settings.get::<Providers>().models().map(entry).collect(),
    }
}

pub fn mode_of(provider: &Provider, secrets: &Secrets) -> ProviderMode {
    ProviderMode {
        name: provider.name.clone(),
        r#type: json::word(&provider.transport().0.family()),
        auth_mode: AUTH_MODE.into(),
        configured: provider.key(secrets).is_ok(),
        models: provider.models.clone(),
    }
}

pub fn providers(settings: &Settings, secrets: &Secrets) -> Vec<ProviderEntry> {
    let entry = |provider: &Provider| ProviderEntry {
        mode: mode_of(provider, secrets),
        display_name: display_name(provider),
        support_tier: provider.preset.support_tier.into(),
        base_url: secrets.redactor().redact(&provider.entry.base_url).into(),
        api_key_env: provider.api_key_env.to_string(),
    };
    settings.get::<Providers>().0.iter().map(entry).collect()
}

fn display_name(provider: &Provider) -> String {
    if provider.preset.name == provider.name {
        return provider.preset.display_name.into();
    }
    let (initial, rest) = provider.name.split_at(1);
    initial.to_uppercase() + rest
}

pub fn presets() -> Vec<CatalogEntry> {
    let entries = PRESETS.iter().map(|preset| CatalogEntry {
        name: preset.name.into(),
        display_name: preset.display_name.into(),
        support_tier: preset.support_tier.into(),
        auth_modes: vec![AUTH_MODE.into()],
        base_url: preset.base_url.into(),
        api_key_env: preset.api_key_env.into(),
        models: preset.models.iter().map(|&model| model.into()).collect(),
        transport: json::word(&preset.transport),
    });
    entries.collect()
}
