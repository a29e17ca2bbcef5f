//! The MCP client: other programs' tools, in the registry as `mcp.<server>.<tool>`.
//!
//! Servers are kept in the database and not in the configuration, so only the control socket can
//! name a program to run.

mod call;
pub mod connection;
mod content;
pub mod definition;
pub mod launch;
mod log;
mod oauth;
mod process;
pub mod prompts;
mod publish;
mod redirect;
mod remote;
mod resources;
mod search;
pub mod sign_in;
pub mod table;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use odinn_core::{
    audit::{Event, EventType},
    error::{Error, Kind, Result},
    json,
};
use odinn_domains::models::Runtime;
use odinn_engine::{
    gate::Switch,
    runs::{Executor, Keep, Projection, Tool},
};
use serde_json::json;

use self::{connection::Connection, definition::Definition, log::Log, remote::Pass, table::Server};

pub const SWITCH: Switch = Switch {
    is_on: |settings| settings.get::<Runtime>().enable_mcp,
    hint: "Run `odinn config set runtime.enableMcp true`.",
};

const RECORD: Projection = Projection {
    input: Keep::Only(&[]),
    output: Keep::Only(&["isError"]),
    drops_content: true,
};

#[derive(Default)]
pub struct Servers {
    links: Mutex<HashMap<String, Arc<Link>>>,
    /// A tool lasts as long as the process, so each form of one is made only once.
    made: tokio::sync::Mutex<HashMap<String, &'static Tool>>,
    index: search::Index,
}

/// All that is kept in memory of one server.
#[derive(Default)]
pub struct Link {
    /// A lock for each server, so that one which hangs holds up no other.
    connection: Mutex<Arc<tokio::sync::Mutex<Option<Arc<Connection>>>>>,
    pub log: Arc<Log>,
    pub pass: Arc<Pass>,
    /// Held while its tokens change.
    renewal: tokio::sync::Mutex<()>,
    login: Mutex<Option<sign_in::Login>>,
}

/// A server that has answered just now.
pub struct Reached {
    pub connection: Arc<Connection>,
    pub tools: Vec<(String, Definition)>,
}

pub fn tools(servers: &Arc<Servers>) -> Vec<Tool> {
    vec![search::tool(servers), prompts::tool(servers)]
}

impl Servers {
    pub fn link(&self, name: &str) -> Arc<Link> {
        lock(&self.links).entry(name.into()).or_default().clone()
    }

    /// Ends every server's process.
    pub fn close_all(&self) {
        lock(&self.links).drain().for_each(|(_, link)| link.close());
    }

    /// For a server that is not stored, or no longer.
    pub fn forget(&self, name: &str) {
        lock(&self.links).remove(name).inspect(|link| link.close());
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
        self.publish(executor, &server.name).await.map(|()| server)
    }
}

impl Reached {
    /// Asks for the rest that the server has. Gives what puts all of it in the stored server.
    pub async fn survey(self, patience: Duration) -> impl FnOnce(&mut Server) + Send + 'static {
        let Self { connection, tools } = self;
        let asking =
            async { tokio::join!(resources::tools(&connection), prompts::list(&connection)) };
        let (mut all, prompts) = tokio::time::timeout(patience, asking)
            .await
            .unwrap_or_default();
        all.retain(|(name, _)| tools.iter().all(|(own, _)| own != name));
        all.extend(tools);
        move |server| {
            server.compare(all);
            server.prompts = prompts;
        }
    }
}

impl Link {
    /// The server's process ends with the last call that uses it.
    pub fn close(&self) {
        *lock(&self.connection) = Arc::default();
    }

    /// Starts the server if need be, and asks what it says of its tools now.
    pub async fn connect(&self, executor: &Executor, server: &Server) -> Result<Reached> {
        let slot = lock(&self.connection).clone();
        let reaching = async {
            let mut slot = slot.lock().await;
            let connection = match slot.take().filter(|connection| !connection.is_closed()) {
                Some(connection) => connection,
                None => Arc::new(Connection::open(&server.launch, executor, self).await?),
            };
            let tools = connection.tools().await?;
            *slot = Some(connection.clone());
            Ok(Reached { connection, tools })
        };
        let late = |_| {
            Error::new(Kind::Timeout, "the MCP server did not answer in time")
                .hint("`odinn mcp logs` shows what it has printed.")
        };
        tokio::time::timeout(server.launch.patience(), reaching)
            .await
            .map_err(late)?
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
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
