//! The `providers`, `defaultModel` and `runtime` sections.

use std::collections::BTreeMap;
use std::fmt;

use reqwest::Url;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::presets::{Preset, Quirk, Transport};
use crate::config::{Section, Sections, Settings};
use crate::error::{Error, Result};
use crate::json::{self, Bounded, Object};
use crate::secrets::{self, CredentialName};

const MAX_MODELS: usize = 1000;
const MAX_MODEL_BYTES: usize = 256;

pub fn add_sections(sections: Sections) -> Sections {
    let compile = |Written(entries), _: &Settings| {
        entries.iter().map(|(name, entry)| Provider::read(name, entry)).collect::<Result<_>>().map(Providers)
    };
    sections.with_compiled(compile).with::<DefaultModel>().with::<Runtime>()
}

#[derive(Default, Deserialize)]
struct Written(Object);

impl Section for Written {
    const KEY: &str = "providers";
}

#[derive(Default, Deserialize)]
struct DefaultModel(String);

impl Section for DefaultModel {
    const KEY: &str = "defaultModel";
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

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Provider {
    #[serde(skip)]
    pub name: String,
    #[serde(rename = "type")]
    family: Option<Family>,
    transport: Option<Transport>,
    pub(super) base_url: String,
    #[serde(default)]
    pub api_key_env: CredentialName,
    #[serde(default)]
    pub models: Vec<String>,
    context_tokens: Option<Bounded<1024, 100_000_000, 32_000>>,
    tools: Option<Vec<String>>,
    #[serde(default)]
    prices: BTreeMap<String, Price>,
    #[serde(default)]
    pub(super) silence_seconds: Bounded<1, 86_400, 300>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Family {
    OpenaiCompatible,
    Anthropic,
}

/// In US dollars for a million tokens.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
struct Price {
    input: f64,
    output: f64,
}

/// One of a provider's models. It is written `provider:model`.
#[derive(Clone, Copy)]
pub struct Model<'a> {
    pub provider: &'a Provider,
    pub name: &'a str,
}

impl Transport {
    pub fn family(self) -> Family {
        match self {
            Self::OpenaiChatCompletions => Family::OpenaiCompatible,
            Self::AnthropicMessages => Family::Anthropic,
        }
    }
}

impl Provider {
    pub fn read(name: &str, entry: &Value) -> Result<Self> {
        let key = format!("providers.{name}");
        secrets::check_connection(&key, name, entry)?;
        let provider = Self { name: name.into(), ..json::decode_field(&key, entry)? };
        let is_model = |model: &String| {
            (1..=MAX_MODEL_BYTES).contains(&model.len())
                && model.trim() == model
                && !model.contains(char::is_control)
        };
        let (field, fault) = if provider.url(&[]).is_none() {
            ("baseUrl", "expected an http:// or https:// URL without a user name or password")
        } else if provider.models.len() > MAX_MODELS || !provider.models.iter().all(is_model) {
            ("models", "expected up to 1,000 names of 1 to 256 bytes")
        } else if provider.prices.values().any(|price| price.input < 0.0 || price.output < 0.0) {
            ("prices", "a price cannot be negative")
        } else {
            return Ok(provider);
        };
        Err(Error::invalid_field(&format!("{key}.{field}"), fault))
    }

    /// The address of a route beneath the base.
    pub(super) fn url(&self, segments: &[&str]) -> Option<Url> {
        let mut url = Url::parse(self.base_url.trim().trim_end_matches('/')).ok()?;
        url.path_segments_mut().ok()?.pop_if_empty().extend(segments);
        (matches!(url.scheme(), "http" | "https") && !crate::net::has_user(&url)).then_some(url)
    }

    pub(super) fn preset(&self) -> &'static Preset {
        Preset::of(&self.name, &self.base_url)
    }

    pub(super) fn has(&self, quirk: Quirk) -> bool {
        self.preset().quirk == Some(quirk)
    }

    pub(super) fn transport(&self) -> Transport {
        self.transport.unwrap_or(match self.family {
            Some(Family::Anthropic) => Transport::AnthropicMessages,
            _ => Transport::OpenaiChatCompletions,
        })
    }

    /// It is on this machine.
    pub fn is_local(&self) -> bool {
        self.url(&[]).is_some_and(|url| crate::net::is_loopback(&url))
    }

    pub fn context_tokens(&self) -> usize {
        self.context_tokens.map_or(self.preset().context_tokens, Bounded::get)
    }

    /// The short list that its models are offered, if it has one.
    pub fn tools(&self) -> Option<Vec<String>> {
        self.tools.clone().or_else(|| Some(self.preset().tools?.iter().map(|&tool| tool.into()).collect()))
    }

    pub fn models(&self) -> impl Iterator<Item = Model<'_>> {
        self.models.iter().map(|name| Model { provider: self, name })
    }
}

impl Providers {
    pub fn models(&self) -> impl Iterator<Item = Model<'_>> {
        self.0.iter().flat_map(Provider::models)
    }

    pub fn find(&self, id: &str) -> Option<Model<'_>> {
        let (provider, name) = id.split_once(':')?;
        self.0.iter().find(|listed| listed.name == provider)?.models().find(|model| model.name == name)
    }
}

impl<'a> Model<'a> {
    /// In place of a model's id, it leaves the choice to Odinn.
    pub const AUTO: &'static str = "auto";

    pub fn is_auto(settings: &Settings, id: Option<&str>) -> bool {
        id.map(str::trim).filter(|id| !id.is_empty()).unwrap_or(&settings.get::<DefaultModel>().0)
            == Self::AUTO
    }

    /// The one that `id` names, or else the default.
    pub fn choose(settings: &'a Settings, id: Option<&str>) -> Result<Self> {
        let providers = settings.get::<Providers>();
        match id.map(str::trim).filter(|id| !["", Self::AUTO].contains(id)) {
            Some(id) => providers.find(id).ok_or_else(|| {
                let hint = "`odinn config model list` lists the models, each as provider:model.";
                Error::invalid("that model is not configured").about(id).hint(hint)
            }),
            None => providers
                .find(&settings.get::<DefaultModel>().0)
                .or_else(|| providers.models().next())
                .ok_or_else(|| Error::invalid("no model is configured").hint("Run `odinn onboard`.")),
        }
    }

    /// What to call that choice: its id, or else `auto`.
    pub fn name_of(settings: &'a Settings, id: Option<&str>) -> Result<String> {
        Self::choose(settings, id)
            .map(|model| if Self::is_auto(settings, id) { Self::AUTO.into() } else { model.to_string() })
    }

    /// In US dollars, if it has a price.
    pub fn cost(&self, input_tokens: u64, output_tokens: u64) -> Option<f64> {
        let Price { input, output } = self.provider.prices.get(self.name)?;
        Some((input * input_tokens as f64 + output * output_tokens as f64) / 1e6)
    }

    /// It takes a key, so it probably bills, and yet nothing says how much.
    pub fn has_unknown_cost(&self) -> bool {
        !self.provider.api_key_env.is_empty()
            && self.cost(0, 0).is_none()
            && !self.provider.has(Quirk::ReportsCost)
    }
}

impl fmt::Display for Model<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.provider.name, self.name)
    }
}
