use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ModelList, Object, ProviderEntry};
use crate::Time;

/// The part of the status that says what is installed where.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Installation {
    pub version: String,
    pub state: String,
    #[serde(flatten)]
    pub models: ModelList,
    pub providers: Vec<ProviderEntry>,
}

/// The part of the status that only the operator's door has.
#[derive(Serialize, Deserialize)]
pub struct GatewayStatus {
    /// Null while the daemon serves the socket alone.
    pub gateway: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IntegrationChanged {
    /// As they are now.
    #[serde(flatten)]
    pub settings: Object,
    pub restart_required: bool,
}

/// What a list shows of an audit event. The whole is served byte for byte as it was signed.
#[derive(Deserialize)]
pub struct EventHeading {
    pub at: Time,
    pub r#type: String,
    pub actor: String,
    pub tool: Option<String>,
    pub decision: String,
}

/// A prompt of an MCP server, which is a command in a chat.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ServerPrompt {
    /// Such as `/git:review branch [focus]`.
    pub usage: String,
    pub description: String,
}
