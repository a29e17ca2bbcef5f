//! The servers in short, without their tools' definitions.

use odinn_core::error::Result;
use odinn_proto::replies::ServerPrompt;
use schemars::JsonSchema;
use serde::Serialize;

use super::stored;
use crate::{
    extensions::mcp::table::{self, Server, Status},
    services::Services,
};

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "McpServers")]
pub struct Overview {
    pub servers: Vec<Summary>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "McpServer")]
pub struct Summary {
    name: String,
    /// Its address, or else its program.
    place: String,
    is_remote: bool,
    /// How many it has.
    tools: usize,
    /// Those that run unasked.
    allowed: Vec<String>,
    /// Those that the server marks as only reading.
    reads: Vec<String>,
    held: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sign_in: Option<Status>,
    pub prompts: Vec<ServerPrompt>,
}

impl Overview {
    pub async fn of(services: &Services) -> Result<Self> {
        let names = table::names(&mut *services.executor.readers.acquire().await?).await?;
        let mut servers = Vec::new();
        // One at a time, since their definitions may be large.
        for name in names {
            servers.push(Summary::of(&stored(services, &name).await?));
        }
        Ok(Self { servers })
    }
}

impl Summary {
    pub fn of(server: &Server) -> Self {
        let launch = &server.launch;
        let program = || Some(launch.command.as_ref()?.to_string_lossy().into());
        let prompts = server.prompts.iter().map(|prompt| ServerPrompt {
            usage: prompt.usage(&server.name),
            description: prompt.description.clone(),
        });
        Self {
            name: server.name.clone(),
            place: launch.url.clone().or_else(program).unwrap_or_default(),
            is_remote: launch.url.is_some(),
            tools: server.tools.len(),
            allowed: server.tools_that(|tool| tool.allowed),
            reads: server.reads(),
            held: server.held(),
            sign_in: server.sign_in.as_ref().map(|sign_in| sign_in.status),
            prompts: prompts.collect(),
        }
    }

    pub fn advice(&self) -> Option<String> {
        let Self {
            name,
            reads,
            allowed,
            ..
        } = self;
        if self.sign_in.is_some_and(|status| status != Status::Active) {
            return Some(format!(
                "{name} wants you to sign in: run `odinn mcp login {name}`."
            ));
        }
        (allowed.is_empty() && !reads.is_empty()).then(|| {
            format!(
                "each call of {name} will ask you. It marks {} of its tools as only reading: \
                 `odinn mcp allow {name} --reads` lists them, and lets them run unasked.",
                reads.len()
            )
        })
    }
}
