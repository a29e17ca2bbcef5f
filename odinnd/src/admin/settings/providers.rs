//! Adding, trying and removing providers, and storing their keys.

use odinn_assistant::agent;
use odinn_core::{
    audit::{Event, EventType},
    config::{LoadedConfig, Section},
    error::{Error, Result, check_version},
    json::{self, Object},
    secrets::CredentialName,
};
use odinn_domains::models::{
    Client, FallbackModels, Model, ModelSettings, Preset, Provider, Providers, Reply, listing,
};
use odinn_engine::gate::Policy;
use odinn_proto::replies::{ProposedProvider, ProviderCheck, SavedProvider};
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Editor, edit, key::assign};
use crate::services::Services;

/// What is left out comes from the provider's present entry, and else from the preset of its name.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProviderChange {
    #[serde(skip_serializing)]
    pub name: String,
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    /// For a server that wants its key in the URL, the name of that parameter.
    pub key_parameter: Option<String>,
    pub models: Option<Vec<String>>,
    pub r#type: Option<String>,
    /// The wire format, where the usual one for `type` is not wanted.
    pub transport: Option<String>,
    pub context_tokens: Option<u64>,
    pub tools: Option<Vec<String>>,
    /// For input and for output, in dollars for a million tokens. It applies to each of `models`.
    #[serde(skip_serializing)]
    pub price: Option<(f64, f64)>,
    /// They apply to each of `models`.
    #[serde(skip_serializing)]
    pub model_settings: Option<ModelSettings>,
    #[serde(default, skip_serializing)]
    pub make_default: bool,
    /// The configuration's `fingerprint` when it was read. If it has changed since, nothing is
    /// saved.
    #[serde(skip_serializing)]
    pub version: Option<String>,
}

impl ProviderChange {
    fn entry(&self, config: &LoadedConfig) -> Result<Value> {
        let preset = Preset::named(&self.name).map(|preset| {
            json!({
                "type": preset.transport.0.family(),
                "baseUrl": preset.base_url,
                "apiKeyEnv": preset.api_key_env,
                "models": preset.models,
            })
        });
        let present = config
            .saved
            .document
            .get("providers")
            .and_then(|providers| providers.get(&self.name))
            .cloned();
        let mut entry = json::to_object(
            &present
                .or(preset)
                .unwrap_or_else(|| json!({"type": "openai-compatible"})),
        );
        if self.r#type.is_some() {
            entry.shift_remove("transport");
        }
        entry.extend(
            json::to_object(self)
                .into_iter()
                .filter(|(_, value)| !value.is_null()),
        );
        if entry.get("baseUrl").is_none_or(|url| url == "") {
            let hint = "Give --base-url, or use a name from `odinn config provider catalog`.";
            return Err(
                Error::invalid(format!("the provider {} needs a base URL", self.name)).hint(hint),
            );
        }
        let mut entry = Value::from(entry);
        for model in Provider::read(&self.name, &entry)?.models() {
            if let Some((input, output)) = self.price {
                entry["prices"][model.name] = json!({"input": input, "output": output});
            }
            if let Some(settings) = self.model_settings {
                entry["modelSettings"][model.name] =
                    json::to_value(&settings.or(model.own_settings()));
            }
        }
        Ok(entry)
    }

    pub(super) fn provider(&self, config: &LoadedConfig) -> Result<Provider> {
        Provider::read(&self.name, &self.entry(config)?)
    }
}

fn first_model(provider: &Provider) -> Result<Model<'_>> {
    provider.models().next().ok_or_else(|| {
        Error::invalid(format!("the provider {} has no model", provider.name)).hint("Give --model.")
    })
}

pub(super) async fn add_provider(
    services: &Services,
    editor: Editor,
    change: ProviderChange,
) -> Result<SavedProvider> {
    let name = change.name.clone();
    let is_stray = |tool: &&String| {
        !services
            .executor
            .registry
            .get(tool)
            .is_ok_and(|tool| tool.offer.is_some())
    };
    if let Some(stray) = change.tools.iter().flatten().find(is_stray) {
        return Err(Error::invalid("a model cannot call that tool")
            .about(stray)
            .hint("`odinn tools` marks those that it can with forModels."));
    }
    let saved = edit(services, editor, move |before, document| {
        super::policy::refuse_stale(before)?;
        check_version(
            "configuration",
            change.version.as_ref(),
            &before.saved.fingerprint,
        )?;
        let provider = change.provider(before)?;
        // A name may hold dots, so it cannot be part of a dotted key.
        document.entry("providers").or_insert_with(|| json!({}))[&change.name] =
            change.entry(before)?;
        let first = first_model(&provider)?;
        let default = listing::models(&before.settings).default_model;
        let is_dropped = default != Model::AUTO
            && default.split_once(':').is_none_or(|(own, model)| {
                own == change.name && !provider.models.iter().any(|kept| kept == model)
            });
        document.insert(
            "defaultModel".into(),
            if change.make_default || is_dropped {
                first.to_string()
            } else {
                default
            }
            .into(),
        );
        forget_fallbacks(document, &change.name, &provider.models);
        // With a provider there already, it is the owner who has taken these away.
        let is_first = before.settings.get::<Providers>().0.is_empty();
        match before
            .settings
            .get::<Policy>()
            .scoped_grants_for(&["model.chat", "agent.run"])
            .filter(|_| is_first)
        {
            Some(grants) => assign(document, "policy.scopedCapabilities", json!(grants)),
            None => Ok(()),
        }
    });
    Ok(SavedProvider {
        ok: true,
        provider: name,
        models: listing::models(&saved.await?.settings),
    })
}

pub async fn remove_provider(services: &Services, editor: Editor, name: String) -> Result<Value> {
    let reply = json!({"ok": true, "removed": name});
    let remove = move |_: &LoadedConfig, document: &mut Object| {
        let removed = document
            .get_mut("providers")
            .and_then(|providers| providers.as_object_mut()?.shift_remove(&name));
        removed.ok_or_else(|| {
            Error::not_found("provider", &name).hint("`odinn config provider list` lists them.")
        })?;
        let is_its_own = |default: &&mut Value| {
            default
                .as_str()
                .is_some_and(|id| id.starts_with(&format!("{name}:")))
        };
        if let Some(default) = document.get_mut("defaultModel").filter(is_its_own) {
            *default = "".into();
        }
        forget_fallbacks(document, &name, &[]);
        Ok(())
    };
    edit(services, editor, remove).await.map(|_| reply)
}

/// Takes out of `fallbackModels` those of the provider's that it no longer has.
fn forget_fallbacks(document: &mut Object, provider: &str, kept: &[String]) {
    let Some(Value::Array(fallbacks)) = document.get_mut(FallbackModels::KEY) else {
        return;
    };
    fallbacks.retain(
        |id| match id.as_str().and_then(|id| id.trim().split_once(':')) {
            Some((own, model)) if own == provider => kept.iter().any(|kept| kept == model),
            _ => true,
        },
    );
}

/// With `resets`, what `settings` leave open goes back to the provider's default.
pub async fn set_model_settings(
    services: &Services,
    editor: Editor,
    id: String,
    settings: ModelSettings,
    resets: bool,
) -> Result<Value> {
    let saved = edit(services, editor, move |before, document| {
        if Model::is_auto(&before.settings, Some(&id)) {
            return Err(Error::invalid("`auto` has no settings of its own").hint("Name a model."));
        }
        let model = Model::choose(&before.settings, Some(&id))?;
        let settings = if resets {
            settings
        } else {
            settings.or(model.own_settings())
        };
        super::policy::refuse_stale(before)?;
        document["providers"][&model.provider.name]["modelSettings"][model.name] =
            json::to_value(&settings);
        Ok(())
    });
    Ok(json!({"ok": true, "models": listing::models(&saved.await?.settings).models}))
}

pub async fn set_default_model(services: &Services, editor: Editor, id: String) -> Result<Value> {
    let saved = edit(services, editor, move |before, document| {
        assign(
            document,
            "defaultModel",
            Model::name_of(&before.settings, Some(&id))?.into(),
        )
    });
    Ok(json!({"ok": true, "defaultModel": listing::models(&saved.await?.settings).default_model}))
}

/// As with the configuration, the event is committed before the file is written.
pub async fn set_secret(
    services: &Services,
    editor: Editor,
    name: String,
    value: SecretString,
) -> Result<Value> {
    let name =
        CredentialName::try_from(name).map_err(|reason| Error::invalid_field("name", reason))?;
    let secrets = services.secrets.clone();
    let audit = services.audit.clone();
    let reply = json!({"ok": true, "name": &*name, "path": services.state.env().to_string_lossy()});
    let unsettled = services.config.begin_change().await;
    let storing = tokio::task::spawn_blocking(move || {
        let _unsettled = unsettled;
        let event = Event::standalone(EventType::SecretSet, editor.actor, &json!({"name": &*name}));
        secrets.store(&name, &value, || {
            tokio::runtime::Handle::current().block_on(audit.record(vec![event]))
        })
    });
    storing
        .await?
        .inspect(|()| services.config.announce())
        .map(|()| reply)
}

/// A provider as a change would leave it, with a key that may not be stored yet.
pub struct Trial {
    pub change: ProviderChange,
    pub key: Option<SecretString>,
}

impl Trial {
    /// What its entry would be, and whether its key is at hand.
    pub fn describe(&self, services: &Services) -> Result<ProposedProvider> {
        let config = services.config.current();
        let Providers(saved) = config.settings.get();
        Ok(ProposedProvider {
            configured: self
                .change
                .provider(&config)?
                .key(&services.secrets)
                .is_ok(),
            saved: saved
                .iter()
                .any(|provider| provider.name == self.change.name),
            ..json::decode_field("provider", &self.change.entry(&config)?)?
        })
    }

    pub async fn served_models(self, services: &Services, actor: &str) -> Result<Vec<String>> {
        let provider = self.change.provider(&services.config.current())?;
        self.client(services, &provider, actor)
            .await?
            .served_models()
            .await
    }

    /// Checks the default model if that is one of its own, and else its first. It saves nothing.
    pub async fn check(
        self,
        services: &Services,
        actor: &str,
        timeout_ms: u64,
    ) -> Result<ProviderCheck<Reply>> {
        let config = services.config.current();
        let provider = self.change.provider(&config)?;
        let default = Model::choose(&config.settings, None)
            .ok()
            .filter(|_| self.change.models.is_none());
        let model = match default.filter(|default| default.provider.name == provider.name) {
            Some(default) => default.name,
            None => first_model(&provider)?.name,
        };
        agent::check_model(
            &self.client(services, &provider, actor).await?,
            model,
            timeout_ms,
        )
        .await
    }

    async fn client<'a>(
        self,
        services: &'a Services,
        provider: &'a Provider,
        actor: &str,
    ) -> Result<Client<'a>> {
        let key = self
            .key
            .map_or_else(|| provider.key(&services.secrets), |key| Ok(Some(key)))?;
        let event = Event::standalone(
            EventType::ProviderTried,
            actor,
            &json!({"provider": provider.name}),
        );
        services.audit.record(vec![event]).await?;
        Ok(Client::new(provider, key, &services.executor.outbound))
    }
}
