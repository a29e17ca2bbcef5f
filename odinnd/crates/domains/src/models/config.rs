//! The `providers`, `defaultModel`, `fallbackModels` and `runtime` sections.

use std::collections::BTreeMap;

use odinn_core::{
    config::{Section, Sections, Settings},
    error::{Error, Result},
    json::{self, Bounded, Object},
    net,
    secrets::{self, CredentialName, Secrets},
};
use reqwest::Url;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::Value;

use super::{
    Model, ModelSettings,
    presets::Preset,
    quirk::Quirk,
    wire::{Family, Transport},
};

const MAX_MODELS: usize = 1000;
const MAX_MODEL_BYTES: usize = 256;
const MAX_FALLBACKS: usize = 8;

pub fn add_sections(sections: Sections) -> Sections {
    let read_providers = |WrittenProviders(entries), _: &Settings| {
        entries
            .iter()
            .map(|(name, entry)| Provider::read(name, entry))
            .collect::<Result<_>>()
            .map(Providers)
    };
    let read_fallbacks = |fallbacks: FallbackModels, earlier: &Settings| {
        earlier.get::<Providers>().fallbacks(&fallbacks.0)?;
        Ok(fallbacks)
    };
    sections
        .with_compiled(read_providers)
        .with_compiled(read_fallbacks)
        .with::<DefaultModel>()
        .with::<Runtime>()
}

#[derive(Default, Deserialize)]
struct WrittenProviders(Object);

impl Section for WrittenProviders {
    const KEY: &str = "providers";
}

#[derive(Default, Deserialize)]
pub(super) struct DefaultModel(pub String);

impl Section for DefaultModel {
    const KEY: &str = "defaultModel";
}

/// The models to try, in order, when the chosen one stays down.
#[derive(Default, Deserialize)]
pub struct FallbackModels(pub Vec<String>);

impl Section for FallbackModels {
    const KEY: &str = "fallbackModels";
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Runtime {
    pub enable_agent_graphs: bool,
    pub enable_mcp: bool,
    pub model_retries: Bounded<0, 4, 2>,
}

impl Section for Runtime {
    const KEY: &str = "runtime";
}

/// In the order of the document.
pub struct Providers(pub Vec<Provider>);

pub struct Provider {
    pub name: String,
    pub api_key_env: CredentialName,
    pub models: Vec<String>,
    pub(super) preset: &'static Preset,
    pub(super) base_url: Url,
    pub(super) entry: Entry,
}

/// A provider as the document has it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entry {
    #[serde(rename = "type")]
    pub family: Option<Family>,
    pub transport: Option<Transport>,
    pub base_url: String,
    #[serde(default)]
    api_key_env: CredentialName,
    #[serde(default)]
    models: Vec<String>,
    context_tokens: Option<Bounded<1024, 100_000_000, 32_000>>,
    tools: Option<Vec<String>>,
    tool_temperature: Option<f64>,
    /// The key goes in this parameter of the URL, and in no header.
    pub key_parameter: Option<String>,
    #[serde(default)]
    pub prices: BTreeMap<String, Price>,
    #[serde(default)]
    pub model_settings: BTreeMap<String, ModelSettings>,
    #[serde(default)]
    pub silence_seconds: Bounded<1, 86_400, 300>,
}

/// In US dollars for a million tokens.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Price {
    pub input: f64,
    pub output: f64,
}

impl Provider {
    pub fn read(name: &str, written: &Value) -> Result<Self> {
        let key = format!("providers.{name}");
        let invalid =
            |field: &str, fault: &str| Error::invalid_field(&format!("{key}.{field}"), fault);
        secrets::check_connection(&key, name, written)?;
        let mut entry: Entry = json::decode_field(&key, written)?;
        let mut base_url = Url::parse(entry.base_url.trim().trim_end_matches('/'))
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && !net::has_user(url))
            .ok_or_else(|| {
                invalid(
                    "baseUrl",
                    "expected an http:// or https:// URL without a user name or password",
                )
            })?;
        if entry.models.len() > MAX_MODELS || !entry.models.iter().all(|model| is_model_name(model))
        {
            return Err(invalid(
                "models",
                "expected up to 1,000 names of 1 to 256 bytes",
            ));
        }
        if entry
            .prices
            .values()
            .any(|price| price.input < 0.0 || price.output < 0.0)
        {
            return Err(invalid("prices", "a price cannot be negative"));
        }
        if entry
            .tool_temperature
            .is_some_and(|temperature| !(0.0..=2.0).contains(&temperature))
        {
            return Err(invalid("toolTemperature", "expected a number from 0 to 2"));
        }
        let preset = Preset::of(name, &base_url);
        preset.complete(&mut base_url);
        Ok(Self {
            name: name.into(),
            api_key_env: std::mem::take(&mut entry.api_key_env),
            models: std::mem::take(&mut entry.models),
            preset,
            base_url,
            entry,
        })
    }

    /// `None` if it needs none.
    pub fn key(&self, secrets: &Secrets) -> Result<Option<SecretString>> {
        let variable = &*self.api_key_env;
        let unset = || {
            Error::invalid(format!(
                "{variable}, the key of the provider {}, is not set",
                self.name
            ))
            .hint(format!("Run `odinn config secret set {variable}`."))
        };
        (!variable.is_empty())
            .then(|| secrets.value(variable).ok_or_else(unset))
            .transpose()
    }

    /// The address of a route beneath the base.
    pub(super) fn url(&self, segments: &[&str]) -> Url {
        let mut url = self.base_url.clone();
        url.path_segments_mut()
            .expect("an HTTP URL has a path")
            .pop_if_empty()
            .extend(segments);
        url
    }

    pub(super) fn has(&self, quirk: Quirk) -> bool {
        self.preset.quirks.contains(&quirk)
    }

    /// That of a model with no needs of its own. A gateway may know no other than chat completions.
    pub(super) fn transport(&self) -> Transport {
        match (self.entry.transport, self.entry.family) {
            (Some(named), _) => named,
            (None, Some(Family::Anthropic)) => Transport::ANTHROPIC,
            (None, _) if self.is_openai() && self.preset.is_at(&self.base_url) => {
                Transport::RESPONSES
            }
            (None, _) => Transport::CHAT_COMPLETIONS,
        }
    }

    /// It is OpenAI or Azure, or has the name of one.
    pub(super) fn is_openai(&self) -> bool {
        self.preset.transport.0.name() == Transport::RESPONSES.0.name()
    }

    pub fn has_key_in_url(&self) -> bool {
        self.entry.key_parameter.is_some()
    }

    pub fn origin(&self) -> String {
        self.base_url.origin().ascii_serialization()
    }

    /// It is on this machine.
    pub fn is_local(&self) -> bool {
        net::is_loopback(&self.base_url)
    }

    pub fn context_tokens(&self) -> usize {
        self.entry
            .context_tokens
            .map_or(self.preset.context_tokens, Bounded::get)
    }

    pub(super) fn tool_temperature(&self) -> Option<f64> {
        self.entry.tool_temperature.or(self.preset.tool_temperature)
    }

    /// The short list that its models are offered, if it has one.
    pub fn tools(&self) -> Option<Vec<String>> {
        self.entry
            .tools
            .clone()
            .or_else(|| Some(self.preset.tools?.iter().map(|&tool| tool.into()).collect()))
    }

    pub fn models(&self) -> impl Iterator<Item = Model<'_>> {
        self.models.iter().map(|name| Model {
            provider: self,
            name,
        })
    }
}

fn is_model_name(name: &str) -> bool {
    (1..=MAX_MODEL_BYTES).contains(&name.len())
        && name.trim() == name
        && !name.contains(char::is_control)
}

impl Providers {
    pub fn models(&self) -> impl Iterator<Item = Model<'_>> {
        self.0.iter().flat_map(Provider::models)
    }

    pub fn named(&self, name: &str) -> Option<&Provider> {
        self.0.iter().find(|provider| provider.name == name)
    }

    pub fn find(&self, id: &str) -> Option<Model<'_>> {
        let (provider, name) = id.split_once(':')?;
        self.named(provider)?
            .models()
            .find(|model| model.name == name)
    }

    pub(super) fn fallbacks(&self, ids: &[String]) -> Result<Vec<Model<'_>>> {
        if ids.len() > MAX_FALLBACKS {
            return Err(Error::invalid_field(
                FallbackModels::KEY,
                format_args!("expected at most {MAX_FALLBACKS}"),
            ));
        }
        let unknown = |id: &str| {
            Error::invalid_field(
                FallbackModels::KEY,
                format_args!("{id} is not a configured model"),
            )
            .hint("`odinn config model list` lists the models, each as provider:model.")
        };
        ids.iter()
            .map(|id| self.find(id.trim()).ok_or_else(|| unknown(id)))
            .collect()
    }
}
