//! The MCP client: other programs' tools, in the registry as `mcp.<server>.<tool>`.
//!
//! Servers are kept in the database and not in the configuration, so only the control socket can
//! name a program to run.

pub mod connection;
mod content;
pub mod launch;
mod process;
mod remote;
pub mod table;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use odinn_core::{
    audit::{Event, EventType},
    error::{Error, Kind, Result},
    json::{self, Object},
    text,
};
use odinn_domains::models::Runtime;
use odinn_engine::{
    gate::{Arguments, Capability, Content, Declaration, Safety, Switch},
    runs::{Assessed, Assessment, Call, Executor, Keep, Offer, Projection, Tool},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::{
    connection::{Connection, Definition},
    table::Server,
};

pub const SWITCH: Switch = Switch {
    is_on: |settings| settings.get::<Runtime>().enable_mcp,
    hint: "Run `odinn config set runtime.enableMcp true`.",
};

const RECORD: Projection = Projection {
    input: Keep::Only(&[]),
    output: Keep::Only(&["isError"]),
    drops_content: true,
};

const MAX_FAILURE_BYTES: usize = 8 << 10;

type Slot = Arc<tokio::sync::Mutex<Option<Arc<Connection>>>>;

#[derive(Default)]
pub struct Servers {
    /// Each has a lock of its own, so one that hangs holds up no other.
    connections: Mutex<HashMap<String, Slot>>,
    /// A tool lasts as long as the process, so each form of one is made only once.
    made: tokio::sync::Mutex<HashMap<String, &'static Tool>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "McpResult")]
struct McpResult {
    /// Always `external-untrusted`.
    #[serde(skip_deserializing)]
    content_trust: &'static str,
    #[serde(default)]
    content: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    structured_content: Option<Value>,
    #[serde(default)]
    is_error: bool,
}

impl McpResult {
    fn unless_failed(self) -> Result<Self> {
        if !self.is_error {
            return Ok(Self {
                content_trust: "external-untrusted",
                ..self
            });
        }
        let words: Vec<&str> = self
            .content
            .iter()
            .filter_map(|block| block["text"].as_str())
            .collect();
        let mut words = words.join("\n");
        if text::truncate(&mut words, MAX_FAILURE_BYTES) {
            words += "… (cut)";
        }
        Err(Error::new(Kind::Remote, "the MCP tool failed")
            .about(words)
            .hint("Mend what the tool says, and call it again."))
    }
}

impl Servers {
    /// Puts the accepted tools in the registry, in place of those that were there.
    pub async fn publish(self: &Arc<Self>, executor: &Executor) -> Result<()> {
        let mut made = self.made.lock().await;
        let mut tools = Vec::new();
        for server in table::all(&mut *executor.readers.acquire().await?).await? {
            for (name, acceptance) in &server.tools {
                let Some(definition) = &acceptance.accepted else {
                    continue;
                };
                let is_held = acceptance.held.is_some();
                let form = odinn_core::digest::bare(json::to_string(&(
                    &server.name,
                    name,
                    definition,
                    is_held,
                )));
                tools.push(*made.entry(form).or_insert_with(|| {
                    Box::leak(Box::new(self.tool(&server.name, name, definition, is_held)))
                }));
            }
        }
        executor.registry.set_added(tools);
        Ok(())
    }

    /// Ends every server's process.
    pub fn close_all(&self) {
        self.connections
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clear();
    }

    pub(crate) fn close(&self, name: &str) {
        self.connections
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .remove(name);
    }

    fn tool(
        self: &Arc<Self>,
        server: &str,
        name: &str,
        definition: &Definition,
        is_held: bool,
    ) -> Tool {
        let full_name = format!("mcp.{server}.{name}").leak();
        let description = definition.description.clone().leak();
        let declaration = Declaration {
            safety: Safety::FOREIGN,
            arguments: Arguments::FOREIGN,
            content: Content::PrivateAndUntrusted,
            switch: SWITCH,
            ..Declaration::reading(full_name, description, &[Capability::MCP_INVOKE])
        };
        let target = Arc::new((server.to_owned(), name.to_owned()));
        let call = move |servers: Arc<Self>, call, arguments| {
            let target = target.clone();
            async move { servers.call(call, &target.0, &target.1, arguments).await }
        };
        let tool = Tool::acting(declaration, RECORD, self, call)
            .described_by(definition.input_schema.clone());
        if is_held {
            tool
        } else {
            tool.offered(Offer::of(&[]).viewed_by(content::view))
        }
    }

    /// Its connection, started if need be, and what it says of its tools now.
    pub(crate) async fn reach(
        &self,
        executor: &Executor,
        server: &Server,
    ) -> Result<(Arc<Connection>, Vec<(String, Definition)>)> {
        let slot = self
            .connections
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(server.name.clone())
            .or_default()
            .clone();
        let reaching = async {
            let mut slot = slot.lock().await;
            let connection = match slot.take().filter(|connection| !connection.is_closed()) {
                Some(connection) => connection,
                None => Arc::new(
                    Connection::open(&server.launch, &executor.secrets, &executor.outbound).await?,
                ),
            };
            let tools = connection.tools().await?;
            Ok((slot.insert(connection).clone(), tools))
        };
        let late = |_| {
            Error::new(Kind::Timeout, "the MCP server did not answer in time")
                .hint("Try it with `odinn mcp test`.")
        };
        tokio::time::timeout(patience(server), reaching)
            .await
            .map_err(late)?
    }

    async fn call(
        self: Arc<Self>,
        call: Call,
        server: &str,
        name: &str,
        arguments: Object,
    ) -> Result<Assessed<McpResult>> {
        let server = table::get(&mut *call.executor.readers.acquire().await?, server).await?;
        let held = || {
            let cause =
                "the tool's description or schema has changed since it was accepted, so it is held";
            Error::new(Kind::Policy, cause).hint(format!(
                "Read the change with `odinn mcp test {0}`, then run `odinn mcp accept {0}`.",
                server.name
            ))
        };
        let accepted = server
            .tools
            .get(name)
            .filter(|acceptance| acceptance.held.is_none())
            .and_then(|acceptance| acceptance.accepted.as_ref());
        let accepted = accepted.ok_or_else(held)?;
        // Before each call, since a server need not say that it has changed.
        let (connection, listed) = call
            .cancel
            .run_until_cancelled(self.reach(&call.executor, &server))
            .await
            .ok_or_else(Error::cancelled)??;
        match listed.into_iter().rfind(|(listed, _)| listed == name) {
            Some((_, definition)) if definition == *accepted => {}
            Some((name, definition)) => {
                let hold = |server: &mut Server| {
                    server.tools.entry(name).or_default().held = Some(definition)
                };
                return self
                    .change(&call.executor, "daemon", "held", server.name.clone(), hold)
                    .await
                    .and(Err(held()));
            }
            None => {
                return Err(
                    Error::new(Kind::Remote, "the MCP server no longer has this tool")
                        .hint("Run `odinn mcp test`."),
                );
            }
        }
        call.intent.declare(|_| Box::pin(async { Ok(()) })).await?;
        let is_removed = || async {
            call.executor
                .registry
                .get(&format!("mcp.{}.{name}", server.name))
                .is_err()
        };
        let result = tokio::select! {
            result = connection.call(name, arguments) => Ok(result),
            () = tokio::time::sleep(patience(&server)) => Err("the MCP server did not answer in time"),
            () = call.cancel.cancelled() => Err("the call was cancelled before the MCP server had answered"),
            () = call.executor.until_removed(is_removed) => Err("the MCP server was removed during the call"),
        };
        let result = result.map_err(|cause| {
            self.close(&server.name);
            Error::new(Kind::Uncertain, cause)
        })?;
        let mut output = json::decode_field::<McpResult>("result", &result?)?.unless_failed()?;
        let mut assessment = Assessment::default();
        if call.caller.model.is_some() {
            assessment.pictures =
                content::open_files(&mut output.content, &call.executor.opener).await;
        }
        Ok(Assessed { output, assessment })
    }

    pub(crate) async fn change(
        self: &Arc<Self>,
        executor: &Executor,
        actor: &'static str,
        what: &'static str,
        name: String,
        change: impl FnOnce(&mut Server) + Send + 'static,
    ) -> Result<Server> {
        let changing = executor.audit.transact(move |db| {
            Box::pin(async move {
                let mut server = table::get(db, &name).await?;
                change(&mut server);
                server.save(db).await?;
                let event = changed(actor, what, &server);
                Ok((server, vec![event]))
            })
        });
        let server = changing.await?;
        self.publish(executor).await.map(|()| server)
    }
}

fn patience(server: &Server) -> Duration {
    Duration::from_millis(server.launch.timeout_ms.get() as u64)
}

pub(crate) fn changed(actor: &str, what: &str, server: &Server) -> Event {
    let digest = odinn_core::digest::bare(json::to_string(server));
    Event::standalone(
        EventType::McpChanged,
        actor,
        &json!({
            "server": server.name,
            "change": what,
            "held": server.held().len(),
            "digest": digest,
        }),
    )
}
