//! How each channel is doing.

use schemars::JsonSchema;
use serde::Serialize;

use crate::channel_board::{ChannelState, Standing};
use crate::channel_config::{ChannelConfig, ChannelConfigs};
use crate::clock::Time;
use crate::error::Error;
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
    pub fn of(services: &Services) -> Self {
        let report = |config: &ChannelConfig| {
            let Standing { state, error, connected_at, last_event_at, reconnect_attempts } =
                match config.enabled {
                    true => services.channels.standing(&config.name),
                    false => Standing { state: ChannelState::Stopped, ..Standing::default() },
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
                capabilities: Abilities { chat_types: ["direct", "group", "thread"], approval_buttons: true },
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
            channels: services.config.settings().get::<ChannelConfigs>().0.iter().map(report).collect(),
        }
    }
}
