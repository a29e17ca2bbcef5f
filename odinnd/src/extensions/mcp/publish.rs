//! Putting the accepted tools in the registry.

use std::sync::Arc;

use odinn_core::{
    digest,
    error::{Kind, Result},
    json,
};
use odinn_engine::{
    gate::{Arguments, Capability, Content, Declaration, Safety},
    runs::{Executor, Offer, Tool},
};

use super::{
    RECORD, SWITCH, Servers,
    call::Target,
    content,
    definition::Definition,
    table::{self, Acceptance},
};

impl Servers {
    pub async fn publish_all(self: &Arc<Self>, executor: &Executor) -> Result<()> {
        let names = table::names(&mut *executor.readers.acquire().await?).await?;
        for name in names {
            self.publish(executor, &name).await?;
        }
        Ok(())
    }

    /// Those of one server as it is stored now, in place of those that were there.
    pub async fn publish(self: &Arc<Self>, executor: &Executor, server: &str) -> Result<()> {
        let mut made = self.made.lock().await;
        let stored = match table::get(&mut *executor.readers.acquire().await?, server).await {
            Ok(server) => server.tools,
            Err(removed) if removed.kind == Kind::NotFound => Default::default(),
            Err(error) => return Err(error),
        };
        let mut tools = Vec::new();
        for (name, acceptance) in &stored {
            if let Some(definition) = &acceptance.accepted {
                let form = digest::bare(json::to_string(&(server, name, acceptance)));
                let make =
                    || &*Box::leak(Box::new(self.tool(server, name, definition, acceptance)));
                tools.push(*made.entry(form).or_insert_with(make));
            }
        }
        executor
            .registry
            .set_added(&format!("mcp.{server}."), &tools);
        self.index.set(server, &tools);
        Ok(())
    }

    fn tool(
        self: &Arc<Self>,
        server: &str,
        name: &str,
        definition: &Definition,
        acceptance: &Acceptance,
    ) -> Tool {
        let full_name = format!("mcp.{server}.{name}").leak();
        let description = definition.description.clone().leak();
        let declaration = Declaration {
            safety: if acceptance.allowed {
                Safety::REMOTE_READ
            } else {
                Safety::FOREIGN
            },
            arguments: Arguments::FOREIGN,
            content: Content::PrivateAndUntrusted,
            switch: SWITCH,
            ..Declaration::reading(full_name, description, &[Capability::MCP_INVOKE])
        };
        let target = Target {
            server: server.to_owned().leak(),
            tool: name.to_owned().leak(),
            only_reads: acceptance.allowed,
        };
        let call = move |servers: Arc<Self>, call, arguments| servers.call(call, target, arguments);
        let tool = Tool::acting(declaration, RECORD, self, call)
            .described_by(definition.input_schema.clone());
        if acceptance.held.is_some() {
            tool
        } else {
            tool.offered(Offer::of(&[]).viewed_by(content::view))
        }
    }
}
