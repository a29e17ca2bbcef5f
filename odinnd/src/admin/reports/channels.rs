//! How each channel is doing.

use odinn_core::{
    clock::Time,
    error::{Error, Result},
};
use odinn_domains::channels::{
    board::{ChannelHealth, ChannelState},
    config::{ChannelConfig, ChannelConfigs},
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::services::Services;

#[derive(Serialize, JsonSchema)]
pub struct ChannelList {
    ok: bool,
    pub channels: Vec<ChannelReport>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChannelReport {
    pub name: String,
    r#type: String,
    enabled: bool,
    running: bool,
    pub state: ChannelState,
    credential_configured: bool,
    credential_present: bool,
    allowlist_entries: usize,
    capabilities: Abilities,
    /// Empty if there is none.
    error: String,
    #[serde(skip)]
    pub problem: Option<Error>,
    #[serde(skip_serializing_if = "Option::is_none")]
    connected_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_event_at: Option<Time>,
    /// Since it was last connected.
    reconnect_attempts: u32,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "ChannelCapabilities")]
struct Abilities {
    chat_types: [&'static str; 3],
    approval_buttons: bool,
}

impl ChannelList {
    /// Why a listed group may not be heard.
    pub async fn group_problems(services: &Services) -> Result<Vec<Error>> {
        let settings = services.config.settings();
        let mut problems = Vec::new();
        for config in settings
            .get::<ChannelConfigs>()
            .0
            .iter()
            .filter(|config| config.enabled)
        {
            let name = &config.name;
            if config.lists_a_group() && services.channels.health(name).has_privacy_mode {
                let cause = format!(
                    "the bot of the channel {name} is in privacy mode, so a mention in a group may not reach it"
                );
                problems.push(Error::invalid(cause).hint(
                    "Reply to its messages, make it an admin of the group, or turn /setprivacy off in BotFather and add it to the group again.",
                ));
            }
            let moves = sqlx::query_as::<_, (i64, i64)>(
                "SELECT old_chat, new_chat FROM channel_moves WHERE channel = ?",
            );
            for (old, new) in moves
                .bind(name)
                .fetch_all(&services.executor.readers)
                .await?
            {
                if config.allows(old) && !config.allows(new) {
                    let cause = format!(
                        "the group {old} of the channel {name} is now {new}, which gets nothing"
                    );
                    let consent = format!(
                        "If it is the same group to you, add {}:{new} to channels.{name}.allowlist.",
                        config.r#type
                    );
                    problems.push(Error::invalid(cause).hint(consent));
                }
            }
        }
        Ok(problems)
    }

    pub fn of(services: &Services) -> Self {
        let report = |config: &ChannelConfig| {
            let ChannelHealth {
                state,
                error,
                connected_at,
                last_event_at,
                reconnect_attempts,
                ..
            } = match config.enabled {
                true => services.channels.health(&config.name),
                false => ChannelHealth {
                    state: ChannelState::Stopped,
                    ..ChannelHealth::default()
                },
            };
            ChannelReport {
                name: config.name.clone(),
                r#type: config.r#type.clone(),
                enabled: config.enabled,
                running: !matches!(state, ChannelState::Stopped | ChannelState::Failed),
                state,
                credential_configured: !config.token_env.is_empty(),
                credential_present: services.secrets.value(&config.token_env).is_some(),
                allowlist_entries: config.allowlist.len(),
                capabilities: Abilities {
                    chat_types: ["direct", "group", "thread"],
                    approval_buttons: true,
                },
                error: error
                    .as_ref()
                    .map(|error| services.secrets.redactor().describe(error))
                    .unwrap_or_default(),
                problem: error,
                connected_at,
                last_event_at,
                reconnect_attempts,
            }
        };
        Self {
            ok: true,
            channels: services
                .config
                .settings()
                .get::<ChannelConfigs>()
                .0
                .iter()
                .map(report)
                .collect(),
        }
    }
}
