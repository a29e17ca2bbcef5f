//! The owner's word that some of a server's tools only read, and may run unasked.

use odinn_core::error::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Summary, stored, survey};
use crate::{
    admin::settings::{self, Editor},
    extensions::mcp::table::Server,
    services::Services,
};

#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "McpAllowance")]
pub struct Allowance {
    /// The server's.
    pub name: String,
    /// All tools that the server marks as read-only, and not as reaching the outside world.
    #[serde(default)]
    pub reads: bool,
    /// These, whatever the server says of them.
    #[serde(default)]
    pub tools: Vec<String>,
    /// They ask again. If none is chosen, all do.
    #[serde(default)]
    pub revoke: bool,
}

impl Allowance {
    fn chosen_in(&self, server: &Server) -> Result<Vec<String>> {
        let usable = server.tools_that(|tool| tool.held.is_none());
        let prefix = format!("mcp.{}.", server.name);
        let mut chosen = if self.reads {
            server.reads()
        } else {
            Vec::new()
        };
        for tool in &self.tools {
            let tool = tool.strip_prefix(&prefix).unwrap_or(tool).to_owned();
            if !usable.contains(&tool) {
                let error =
                    Error::invalid("the server has no such tool, or it is held").about(tool);
                return Err(error.hint("`odinn mcp list` lists its tools."));
            }
            chosen.push(tool);
        }
        if chosen.is_empty() && self.revoke {
            return Ok(usable);
        }
        if chosen.is_empty() {
            let cause = if self.reads {
                "the server marks none of its tools as read-only"
            } else {
                "no tool is chosen"
            };
            return Err(Error::invalid(cause).hint("Name each that only reads with --tool."));
        }
        Ok(chosen)
    }
}

pub async fn allow(services: &Services, editor: Editor, allowance: Allowance) -> Result<Summary> {
    let name = allowance.name.clone();
    let mut server = stored(services, &name).await?;
    let lacks_hints = server
        .tools
        .values()
        .flat_map(|tool| &tool.accepted)
        .any(|tool| tool.hints.is_none());
    if lacks_hints && !allowance.revoke {
        server = survey(services, editor.actor, name.clone(), false).await?;
    }
    let chosen = allowance.chosen_in(&server)?;
    if !allowance.revoke && !editor.impact_confirmed {
        return Err(settings::unconfirmed(&format!(
            "{} would run unasked, even after a stranger's words, and the server would see all that a model puts in their arguments",
            chosen.join(", ")
        )));
    }

    let change = move |server: &mut Server| {
        for (_, tool) in server
            .tools
            .iter_mut()
            .filter(|(name, _)| chosen.contains(name))
        {
            tool.allowed = !allowance.revoke && tool.held.is_none();
        }
    };
    let what = if allowance.revoke {
        "revoked"
    } else {
        "allowed"
    };
    let server = services
        .mcp
        .change(&services.executor, editor.actor, what, name, change)
        .await?;
    Ok(Summary::of(&server))
}
