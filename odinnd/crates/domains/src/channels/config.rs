//! The `channels` section: where people can write to Odinn, and who may.

use odinn_core::{
    config::{Section, Sections, Settings},
    error::{Error, Result},
    json::{self, Bounded, Object},
    secrets::{self, CredentialName},
};
use serde::Deserialize;

/// `types` are the services that there are.
pub fn add_section(sections: Sections, types: Vec<&'static str>) -> Sections {
    let compile = move |Written(entries), _: &Settings| {
        entries
            .iter()
            .map(|(name, entry)| ChannelConfig::read(name, entry, &types))
            .collect::<Result<_>>()
            .map(ChannelConfigs)
    };
    sections.with_compiled(compile)
}

#[derive(Default, Deserialize)]
struct Written(Object);

impl Section for Written {
    const KEY: &str = "channels";
}

pub struct ChannelConfigs(pub Vec<ChannelConfig>);

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChannelConfig {
    #[serde(skip)]
    pub name: String,
    pub r#type: String,
    #[serde(default)]
    pub enabled: bool,
    #[serde(default)]
    pub token_env: CredentialName,
    /// Users and chats, each as `<type>:<id>` or the bare id. Empty, it lets nobody in.
    #[serde(default)]
    pub allowlist: Vec<String>,
    pub default_model: Option<String>,
    /// Its turns work in drafts.
    #[serde(default)]
    pub draft: bool,
    #[serde(default)]
    pub history_limit: Bounded<1, 200, 40>,
    #[serde(default)]
    pub poll_timeout_seconds: Bounded<1, 50, 30>,
    /// In a group; true by default.
    pub require_mention: Option<bool>,
}

impl ChannelConfig {
    fn read(name: &str, entry: &serde_json::Value, types: &[&str]) -> Result<Self> {
        let key = format!("channels.{name}");
        secrets::check_connection(&key, name, entry)?;
        let channel = Self {
            name: name.into(),
            ..json::decode_field(&key, entry)?
        };
        channel.check(&key, types).map(|()| channel)
    }

    fn check(&self, key: &str, types: &[&str]) -> Result<()> {
        if !types.contains(&self.r#type.as_str()) {
            return Err(Error::invalid_field(
                &format!("{key}.type"),
                format_args!("that type is unsupported; use {}", types.join(" or ")),
            ));
        }
        match self
            .allowlist
            .iter()
            .position(|entry| self.id_in(entry).is_none())
        {
            Some(index) => Err(Error::invalid_field(
                &format!("{key}.allowlist[{index}]"),
                format_args!("expected a numeric id, such as {}:123", self.r#type),
            )),
            None => Ok(()),
        }
    }

    /// A listed user is answered in any chat, and anyone in a listed chat.
    pub fn admits(&self, chat: i64, sender: Option<i64>) -> bool {
        self.allows(chat) || sender.is_some_and(|sender| self.allows(sender))
    }

    pub fn lists_a_group(&self) -> bool {
        self.allowlist
            .iter()
            .any(|entry| self.id_in(entry).is_some_and(i64::is_negative))
    }

    pub fn allows(&self, id: i64) -> bool {
        self.allowlist
            .iter()
            .any(|entry| self.id_in(entry) == Some(id))
    }

    fn id_in(&self, entry: &str) -> Option<i64> {
        let prefix = format!("{}:", self.r#type);
        entry.trim().trim_start_matches(&prefix).parse().ok()
    }
}

/// A conversation, written `<channel>:<chat>` or `<channel>:<chat>:<thread>`.
#[derive(Clone, PartialEq)]
pub struct Address {
    pub channel: String,
    pub chat: i64,
    pub thread: Option<i64>,
}

impl Address {
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.splitn(3, ':');
        let channel = parts.next()?.into();
        let chat = parts.next()?.parse().ok()?;
        Some(Self {
            channel,
            chat,
            thread: parts.next().map(str::parse).transpose().ok()?,
        })
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.channel, self.chat)?;
        self.thread.map_or(Ok(()), |thread| write!(f, ":{thread}"))
    }
}

impl ChannelConfigs {
    /// The address of each entry of each allowlist.
    pub fn destinations(&self) -> Vec<String> {
        let of = |channel: &ChannelConfig| {
            let chats = channel
                .allowlist
                .iter()
                .filter_map(|entry| channel.id_in(entry));
            Vec::from_iter(chats.map(|chat| format!("{}:{chat}", channel.name)))
        };
        self.0.iter().flat_map(of).collect()
    }

    /// The address in its usual form, if it names a chat on a channel's allowlist.
    pub fn destination(&self, text: &str) -> Option<String> {
        let is_listed = |to: &Address| {
            self.0
                .iter()
                .any(|channel| channel.name == to.channel && channel.allows(to.chat))
        };
        Address::parse(text)
            .filter(is_listed)
            .map(|address| address.to_string())
    }
}
