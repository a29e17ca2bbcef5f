//! One model of one provider: choosing it, and what is known of it.

use std::fmt;

use odinn_core::{
    config::Settings,
    digest,
    error::{Error, Result},
    json,
};

use super::{
    FallbackModels, MaxTokens, ModelSettings, Provider, Providers, Usage,
    config::{DefaultModel, Price},
    quirk::Quirk,
    wire::{Family, Transport, WireFormat},
};

/// From this version on, OpenAI's models cannot both reason and call tools through chat
/// completions.
const NEEDS_RESPONSES: (u32, u32) = (5, 6);

/// It is written `provider:model`.
#[derive(Clone, Copy)]
pub struct Model<'a> {
    pub provider: &'a Provider,
    pub name: &'a str,
}

impl<'a> Model<'a> {
    /// In place of a model's id, it leaves the choice to Odinn.
    pub const AUTO: &'static str = "auto";

    pub fn is_auto(settings: &Settings, id: Option<&str>) -> bool {
        id.map(str::trim)
            .filter(|id| !id.is_empty())
            .unwrap_or(&settings.get::<DefaultModel>().0)
            == Self::AUTO
    }

    /// The one that `id` names, or else the default.
    pub fn choose(settings: &'a Settings, id: Option<&str>) -> Result<Self> {
        let providers = settings.get::<Providers>();
        match id
            .map(str::trim)
            .filter(|id| !["", Self::AUTO].contains(id))
        {
            Some(id) => providers.find(id).ok_or_else(|| {
                let hint = "`odinn config model list` lists the models, each as provider:model.";
                Error::invalid("that model is not configured")
                    .about(id)
                    .hint(hint)
            }),
            None => providers
                .find(&settings.get::<DefaultModel>().0)
                .or_else(|| providers.models().next())
                .ok_or_else(|| {
                    Error::invalid("no model is configured").hint("Run `odinn onboard`.")
                }),
        }
    }

    /// What to call that choice: its id, or else `auto`.
    pub fn name_of(settings: &'a Settings, id: Option<&str>) -> Result<String> {
        Self::choose(settings, id).map(|model| {
            if Self::is_auto(settings, id) {
                Self::AUTO.into()
            } else {
                model.to_string()
            }
        })
    }

    /// The others to try if it stays down: those that are `named`, or else those of the setting.
    pub fn fallbacks(self, settings: &'a Settings, named: Option<&[String]>) -> Result<Vec<Self>> {
        let ids = named.unwrap_or(&settings.get::<FallbackModels>().0);
        let mut fallbacks = Vec::new();
        for model in settings.get::<Providers>().fallbacks(ids)? {
            if model != self && !fallbacks.contains(&model) {
                fallbacks.push(model);
            }
        }
        Ok(fallbacks)
    }

    /// As the owner has set them.
    pub fn own_settings(self) -> ModelSettings {
        self.provider
            .entry
            .model_settings
            .get(self.name)
            .copied()
            .unwrap_or_default()
    }

    pub fn settings(self) -> ModelSettings {
        let max_tokens = self.provider.preset.max_tokens.and_then(MaxTokens::new);
        self.own_settings().or(ModelSettings {
            max_tokens,
            ..ModelSettings::default()
        })
    }

    pub(super) fn transport(self) -> Transport {
        let entry = &self.provider.entry;
        let is_left_open = entry.transport.is_none() && entry.family != Some(Family::Anthropic);
        let needs_responses = self
            .gpt_version()
            .is_some_and(|version| version >= NEEDS_RESPONSES);
        if is_left_open && needs_responses && self.provider.is_openai() {
            Transport::RESPONSES
        } else {
            self.provider.transport()
        }
    }

    pub(super) fn format(self) -> &'static dyn WireFormat {
        self.transport().0
    }

    /// `(6, 1)` for `gpt-6.1-sol`.
    pub(super) fn gpt_version(self) -> Option<(u32, u32)> {
        let rest = self.name.strip_prefix("gpt-")?;
        let version = rest
            .split(|c: char| !c.is_ascii_digit() && c != '.')
            .next()?;
        let (major, minor) = version.split_once('.').unwrap_or((version, "0"));
        major.parse().ok().zip(minor.parse().ok())
    }

    /// Changes with anything that could put another model behind its name.
    pub(super) fn origin(self) -> String {
        let identity = (
            &self.provider.name,
            self.provider.base_url.as_str(),
            self.format().name(),
            self.name,
        );
        digest::bare(json::to_string(&identity))[..16].into()
    }

    /// In US dollars, if it has a price.
    pub fn cost(self, input_tokens: u64, output_tokens: u64) -> Option<f64> {
        let Price { input, output } = self.provider.entry.prices.get(self.name)?;
        Some((input * input_tokens as f64 + output * output_tokens as f64) / 1e6)
    }

    pub(super) fn priced(self, usage: Usage) -> Usage {
        Usage {
            cost_usd: usage
                .cost_usd
                .or_else(|| self.cost(usage.input_tokens, usage.output_tokens)),
            ..usage
        }
    }

    /// It takes a key, so it probably bills, and yet nothing says how much.
    pub fn has_unknown_cost(self) -> bool {
        !self.provider.api_key_env.is_empty()
            && self.cost(0, 0).is_none()
            && !self.provider.has(Quirk::ReportsCost)
    }
}

impl PartialEq for Model<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.provider.name == other.provider.name && self.name == other.name
    }
}

impl fmt::Display for Model<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.provider.name, self.name)
    }
}
