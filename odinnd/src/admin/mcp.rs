//! What the operator does to the list of MCP servers.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use odinn_core::{
    error::{Error, Result},
    json::{self, Object},
    text,
};
use odinn_engine::approvals;
use serde::{Deserialize, Serialize};

use crate::{
    admin::settings::{self, Editor},
    extensions::mcp::{
        SWITCH, Servers, changed,
        launch::Launch,
        table::{self, Server},
    },
    services::Services,
};

const MAX_SERVERS: usize = 64;

pub struct Addition {
    /// With the usual `mcpServers`.
    pub document: Object,
    /// Where the operator stands, and their `PATH`.
    pub folder: PathBuf,
    pub search_path: String,
    /// For each stdio server that does not name its own.
    pub variables: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Document {
    #[serde(rename = "mcpServers", alias = "servers")]
    servers: BTreeMap<String, Launch>,
}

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
}

pub async fn list(services: &Services) -> Result<Listing> {
    table::all(&mut *services.executor.readers.acquire().await?)
        .await
        .map(Listing::of)
}

/// Starts each once, to read its tools, and accepts those. One that fails is left out.
pub async fn add(
    servers: &Arc<Servers>,
    services: &Services,
    editor: Editor,
    addition: Addition,
) -> Result<Listing> {
    let Document {
        servers: mut wanted,
    } = json::decode(&addition.document)?;
    let present = list(services).await?.servers;
    wanted.retain(|_, launch| launch.is_wanted());
    if wanted.is_empty() || present.len() + wanted.len() > MAX_SERVERS {
        return Err(Error::invalid_field(
            "mcpServers",
            format_args!("expected at least one, and up to {MAX_SERVERS} with those added before"),
        ));
    }
    let mut listing = Listing::of(Vec::new());
    let mut last_error = None;
    for (name, mut launch) in wanted {
        let field = format!("mcpServers.{name}");
        let adding = async {
            if !text::is_name(&name, "_-", 1..=48)
                || present.iter().any(|server| server.name == name)
            {
                let reason = "expected a name of up to 48 letters, digits, _ and -, which no other server has";
                return Err(Error::invalid_field(&field, reason)
                    .hint("Choose another, or run `odinn mcp remove` first."));
            }
            launch
                .settle(&addition.folder, &addition.search_path)
                .map_err(|error| error.under(&field))?;
            if launch.command.is_some() {
                launch.env = addition
                    .variables
                    .clone()
                    .into_iter()
                    .chain(launch.env)
                    .collect();
            }
            add_one(
                servers,
                services,
                editor,
                Server {
                    name: name.clone(),
                    launch,
                    tools: BTreeMap::new(),
                },
            )
            .await
        };
        match adding.await {
            Ok(server) => listing.servers.push(server),
            Err(error) => {
                listing.failures.insert(
                    name,
                    format!(
                        "{}. {}",
                        services.secrets.redactor().describe(&error),
                        error.next_action()
                    ),
                );
                listing.ok = false;
                last_error = Some(error);
            }
        }
    }
    match last_error {
        Some(error) if listing.servers.is_empty() && listing.failures.len() == 1 => Err(error),
        _ => Ok(listing),
    }
}

async fn add_one(
    servers: &Arc<Servers>,
    services: &Services,
    editor: Editor,
    mut server: Server,
) -> Result<Server> {
    let reached = servers
        .reach(&services.executor, &server)
        .await
        .map(|(_, tools)| tools);
    servers.close(&server.name);
    let redactor = services.secrets.redactor();
    // It was tried with its credentials in the clear, which the redactor does not know yet.
    let secrets = server.launch.take_secrets(&server.name, &redactor);
    let known = odinn_core::secrets::Redactor::knowing(
        secrets
            .iter()
            .map(|(_, value)| secrecy::ExposeSecret::expose_secret(value)),
    );
    server.compare(reached.map_err(|error| error.retold(known.describe(&error)))?);
    server.accept(None);
    for (variable, value) in secrets {
        settings::set_secret(services, editor, variable, value).await?;
    }
    settings::enable_mcp(services, editor).await?;
    let saving = services.audit.transact(move |db| {
        Box::pin(async move {
            server.save(db).await?;
            let event = changed(editor.actor, "added", &server);
            Ok((server, vec![event]))
        })
    });
    let server = saving.await?;
    servers.publish(&services.executor).await.map(|()| server)
}

/// Starts it afresh, and holds whatever has changed.
pub async fn test(
    servers: &Arc<Servers>,
    services: &Services,
    actor: &'static str,
    name: String,
) -> Result<Listing> {
    SWITCH.require("the MCP client", &services.config.settings())?;
    let server = table::get(&mut *services.executor.readers.acquire().await?, &name).await?;
    servers.close(&name);
    let (_, tools) = servers.reach(&services.executor, &server).await?;
    servers.close(&name);
    Ok(Listing::of(vec![
        servers
            .change(&services.executor, actor, "tested", name, |server| {
                server.compare(tools)
            })
            .await?,
    ]))
}

/// Accepts what `list` and `test` show as held, whatever the server says by now.
pub async fn accept(
    servers: &Arc<Servers>,
    services: &Services,
    actor: &'static str,
    name: String,
    tool: Option<String>,
) -> Result<Listing> {
    let server = table::get(&mut *services.executor.readers.acquire().await?, &name).await?;
    if !server
        .held()
        .iter()
        .any(|held| tool.as_ref().is_none_or(|tool| tool == *held))
    {
        return Err(
            Error::conflict("no such tool is held").hint("`odinn mcp test` shows those that are.")
        );
    }
    let accept = move |server: &mut Server| server.accept(tool.as_deref());
    Ok(Listing::of(vec![
        servers
            .change(&services.executor, actor, "accepted", name, accept)
            .await?,
    ]))
}

/// Its grants go too, or they would cover another server of that name.
pub async fn remove(
    servers: &Arc<Servers>,
    services: &Services,
    actor: &'static str,
    name: String,
) -> Result<Listing> {
    let removing = services.audit.transact(move |db| {
        Box::pin(async move {
            let event = changed(actor, "removed", &table::get(db, &name).await?);
            sqlx::query("DELETE FROM mcp_servers WHERE name = ?1; DELETE FROM grants WHERE instr(tool, 'mcp.' || ?1 || '.') = 1").bind(&name).execute(&mut *db).await?;
            approvals::table::orphan(db, &format!("mcp.{name}.")).await?;
            Ok((name, vec![event]))
        })
    });
    servers.close(&removing.await?);
    servers.publish(&services.executor).await?;
    services.executor.note_removal();
    list(services).await
}
