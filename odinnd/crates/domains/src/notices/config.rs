//! The `notify` section: where notices go, which of them, and when not.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use odinn_core::{
    clock::{self, Time},
    config::Section,
    error::{Error, Result},
    secrets::CredentialName,
    text,
};
use odinn_proto::replies::NoticeKind;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{QuietHours, webhook::Format};
use crate::channels::config::Address;

const MAX_TARGETS: usize = 32;

/// By name.
#[derive(Default, Deserialize)]
pub struct Targets(pub BTreeMap<String, Target>);

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Target {
    pub r#type: TargetType,
    /// The variable that holds a webhook's address.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    #[schemars(with = "Option<String>")]
    pub url_env: CredentialName,
    /// A webhook's; `json` by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<Format>,
    /// A channel's chat, as `<channel>:<chat id>`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chat: Option<String>,
    /// All but `finished` by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kinds: Option<Vec<NoticeKind>>,
    /// Such as `22:00-07:00`. What comes in that time is sent when it ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub quiet_hours: Option<QuietHours>,
    /// That of the quiet hours; the machine's by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timezone: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TargetType {
    Desktop,
    Webhook,
    Channel,
}

impl Section for Targets {
    const KEY: &str = "notify";

    fn check(&self) -> Result<()> {
        if self.0.len() > MAX_TARGETS {
            let reason = format_args!("there may be {MAX_TARGETS} targets");
            return Err(Error::invalid_field(Self::KEY, reason));
        }
        self.0.iter().try_for_each(|(name, target)| {
            let key = format!("{}.{name}", Self::KEY);
            if !text::is_name(name, "_-", 1..=64) {
                let reason = "a name is a letter or digit, then up to 63 letters, digits, _ and -";
                return Err(Error::invalid_field(&key, reason));
            }
            target.check().map_err(|error| error.under(&key))
        })
    }
}

impl Targets {
    pub fn get(&self, name: &str) -> Result<&Target> {
        let absent =
            || Error::not_found("target", name).hint("`odinn config notify list` lists them.");
        self.0.get(name).ok_or_else(absent)
    }
}

impl Target {
    fn check(&self) -> Result<()> {
        let is_webhook = self.r#type == TargetType::Webhook;
        let is_channel = self.r#type == TargetType::Channel;
        if is_webhook == self.url_env.is_empty() {
            let reason = "a webhook, and nothing else, has an address";
            return Err(Error::invalid_field("urlEnv", reason));
        }
        if !is_webhook && self.format.is_some() {
            return Err(Error::invalid_field("format", "only a webhook has one"));
        }
        if is_channel != self.chat.as_deref().and_then(Address::parse).is_some() {
            let reason = "a channel, and nothing else, has one, written <channel>:<chat id>";
            return Err(Error::invalid_field("chat", reason));
        }
        self.zone().map(drop)
    }

    pub fn takes(&self, kind: NoticeKind) -> bool {
        match &self.kinds {
            Some(kinds) => kinds.contains(&kind),
            None => kind != NoticeKind::Finished,
        }
    }

    /// When the quiet hours end, if `now` is in them.
    pub fn quiet_until(&self, now: Time) -> Option<Time> {
        self.quiet_hours?.end_after(now, &self.zone().ok()?)
    }

    fn zone(&self) -> Result<TimeZone> {
        let name = self.timezone.as_deref();
        name.map_or_else(|| Ok(TimeZone::system()), clock::zone)
    }
}
