//! What the operator does to the list of MCP servers.

mod add;
mod allow;
mod overview;

use std::{collections::BTreeMap, sync::Arc};

use futures_util::FutureExt;
use odinn_core::error::{Error, Result};
use odinn_engine::approvals;
use schemars::JsonSchema;
use serde::Serialize;

pub use self::{
    add::{Addition, add},
    allow::{Allowance, allow},
    overview::{Overview, Summary},
};
use crate::{
    extensions::mcp::{
        SWITCH, changed,
        sign_in::Terms,
        table::{self, Server},
    },
    services::Services,
};

#[derive(Serialize)]
pub struct Listing {
    /// No tool is held, and no server has failed.
    pub ok: bool,
    servers: Vec<Server>,
    /// By server.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    failures: BTreeMap<String, String>,
}

impl Listing {
    fn of(servers: Vec<Server>) -> Self {
        Self {
            ok: servers.iter().all(|server| server.held().is_empty()),
            servers,
            failures: BTreeMap::new(),
        }
    }

    /// What the owner may want to do next about each server.
    pub fn advice(&self) -> Vec<String> {
        self.servers
            .iter()
            .filter_map(|server| Summary::of(server).advice())
            .collect()
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "McpLog")]
pub struct Log {
    /// The last 200 that it has printed on stderr since the daemon started, redacted.
    lines: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct SignInPage {
    /// To be opened in a browser on this machine, within ten minutes.
    url: String,
}

async fn stored(services: &Services, name: &str) -> Result<Server> {
    table::get(&mut *services.executor.readers.acquire().await?, name).await
}

pub async fn list(services: &Services) -> Result<Listing> {
    table::all(&mut *services.executor.readers.acquire().await?)
        .await
        .map(Listing::of)
}

pub async fn log(services: &Services, name: &str) -> Result<Log> {
    stored(services, name).await?;
    let redactor = services.secrets.redactor();
    // As one text, since a key may take several lines.
    let text = services.mcp.link(name).log.lines().join("\n");
    Ok(Log {
        lines: redactor.redact(&text).lines().map(Into::into).collect(),
    })
}

/// Starts it afresh, and holds whatever has changed.
pub async fn test(services: &Services, actor: &'static str, name: String) -> Result<Listing> {
    let link = services.mcp.link(&stored(services, &name).await?.name);
    link.close();
    let server = survey(services, actor, name, false).await;
    link.close();
    Ok(Listing::of(vec![server?]))
}

/// Asks a server what it has now.
async fn survey(
    services: &Services,
    actor: &'static str,
    name: String,
    accepts: bool,
) -> Result<Server> {
    SWITCH.require("the MCP client", &services.config.settings())?;
    let server = stored(services, &name).await?;
    let reached = services.mcp.reach(&services.executor, &server).await?;
    let update = reached.survey(server.launch.patience()).await;
    let change = move |server: &mut Server| {
        update(server);
        if accepts {
            server.accept(None);
        }
    };
    services
        .mcp
        .change(&services.executor, actor, "tested", name, change)
        .await
}

/// Accepts what `list` and `test` show as held, whatever the server says by now.
pub async fn accept(
    services: &Services,
    actor: &'static str,
    name: String,
    tool: Option<String>,
) -> Result<Listing> {
    let held = stored(services, &name).await?.held();
    if !held
        .iter()
        .any(|held| tool.as_ref().is_none_or(|tool| tool == held))
    {
        return Err(
            Error::conflict("no such tool is held").hint("`odinn mcp test` shows those that are.")
        );
    }
    let accept = move |server: &mut Server| server.accept(tool.as_deref());
    let server = services
        .mcp
        .change(&services.executor, actor, "accepted", name, accept)
        .await?;
    Ok(Listing::of(vec![server]))
}

pub async fn begin_login(
    services: &Arc<Services>,
    actor: &'static str,
    name: String,
    terms: Terms,
) -> Result<SignInPage> {
    let server = stored(services, &name).await?;
    if server.launch.url.is_none() || server.launch.has_own_credential() {
        let cause = "only a remote server without an Authorization header has a sign-in";
        return Err(
            Error::invalid(cause).hint("Give this one its credential with `odinn mcp add`.")
        );
    }
    // One that has shown no tool yet is only now being added.
    let is_new = server.tools.is_empty();
    let owned = services.clone();
    let then = async move { survey(&owned, actor, name, is_new).await.map(drop) };
    let beginning = services.mcp.begin_login(
        &services.executor,
        server,
        terms,
        services.stop.clone(),
        then.boxed(),
    );
    beginning.await.map(|url| SignInPage { url })
}

pub async fn await_login(services: &Services, name: &str) -> Result<Summary> {
    services
        .mcp
        .await_login(&stored(services, name).await?.name)
        .await?;
    Ok(Summary::of(&stored(services, name).await?))
}

pub async fn logout(services: &Services, actor: &'static str, name: String) -> Result<Summary> {
    services
        .mcp
        .forget_tokens(&services.secrets, &stored(services, &name).await?.name)
        .await?;
    let sign_out = |server: &mut Server| server.sign_in = None;
    let server = services
        .mcp
        .change(&services.executor, actor, "signed out", name, sign_out)
        .await?;
    Ok(Summary::of(&server))
}

/// Its grants and its sign-in go too, or they would serve another server of that name.
pub async fn remove(services: &Services, actor: &'static str, name: String) -> Result<Listing> {
    services
        .mcp
        .forget_tokens(&services.secrets, &stored(services, &name).await?.name)
        .await?;
    let removing = services.audit.transact(move |db| {
        Box::pin(async move {
            let event = changed(actor, "removed", &table::get(db, &name).await?);
            let delete = sqlx::query(
                "DELETE FROM mcp_servers WHERE name = ?1;
                 DELETE FROM grants WHERE instr(tool, 'mcp.' || ?1 || '.') = 1",
            );
            delete.bind(&name).execute(&mut *db).await?;
            approvals::table::orphan(db, &format!("mcp.{name}.")).await?;
            Ok((name, vec![event]))
        })
    });
    let name = removing.await?;
    services.mcp.forget(&name);
    services.mcp.publish(&services.executor, &name).await?;
    services.executor.note_removal();
    list(services).await
}
