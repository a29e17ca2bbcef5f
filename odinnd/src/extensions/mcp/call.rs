//! One call of a server's tool.

use std::{sync::Arc, time::Duration};

use odinn_core::{
    error::{Error, Kind, Result},
    json::{self, Object},
    secrets::Redactor,
    text,
};
use odinn_engine::runs::{Assessed, Assessment, Call};
use odinn_proto::replies::{CommandOutput, News};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Reached, Servers,
    connection::Connection,
    content, resources,
    table::{self, Server},
};

const MAX_FAILURE_BYTES: usize = 8 << 10;
/// For a server to show that it still answers, after a call has been cancelled.
const CANCEL_GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Target {
    pub server: &'static str,
    pub tool: &'static str,
    /// The owner has said so, and it runs unasked.
    pub only_reads: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "McpResult")]
pub struct McpResult {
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
    fn unless_failed(self, redactor: &Redactor) -> Result<Self> {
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
        // First, since a secret that was cut in two would no longer be recognised.
        let mut words = redactor.redact(&words.join("\n")).into_owned();
        if text::truncate(&mut words, MAX_FAILURE_BYTES) {
            words += "… (cut)";
        }
        Err(Error::new(Kind::Remote, "the MCP tool failed")
            .about(words)
            .hint("Mend what the tool says, and call it again."))
    }
}

impl Servers {
    pub(super) async fn call(
        self: Arc<Self>,
        call: Call,
        target: Target,
        arguments: Object,
    ) -> Result<Assessed<McpResult>> {
        let server =
            table::get(&mut *call.executor.readers.acquire().await?, target.server).await?;
        let checking = self.check(&call, &server, target);
        let (connection, is_for_resources) = call
            .cancel
            .run_until_cancelled(checking)
            .await
            .ok_or_else(Error::cancelled)??;
        if !target.only_reads {
            call.intent.declare(|_| Box::pin(async { Ok(()) })).await?;
        }

        let result = if is_for_resources {
            let reading = resources::answer(&connection, target.tool, arguments);
            let reading = call
                .executor
                .outbound
                .within(server.launch.patience(), reading);
            call.cancel
                .run_until_cancelled(reading)
                .await
                .ok_or_else(Error::cancelled)?
        } else {
            self.see_through(&call, &server, &connection, target, arguments)
                .await
        };
        let result = match result {
            Ok(result) => result,
            Err(error) => {
                let mut error = self.explain_refusal(&call.executor, &server, error).await;
                if target.only_reads && error.kind == Kind::Uncertain {
                    error.kind = Kind::Remote;
                }
                return Err(error);
            }
        };

        let mut output = json::decode_field::<McpResult>("result", &result)?
            .unless_failed(&call.executor.secrets.redactor())?;
        let mut assessment = Assessment::default();
        if call.caller.model.is_some() {
            assessment.pictures =
                content::open_files(&mut output.content, &call.executor.opener).await;
        }
        Ok(Assessed { output, assessment })
    }

    /// Before each call, since a server need not say that it has changed. Says whether the tool is
    /// Odinn's way to the server's resources.
    async fn check(
        self: &Arc<Self>,
        call: &Call,
        server: &Server,
        target: Target,
    ) -> Result<(Arc<Connection>, bool)> {
        let held = || {
            let cause =
                "the tool's description or schema has changed since it was accepted, so it is held";
            Error::new(Kind::Policy, cause).hint(format!(
                "Read the change with `odinn mcp test {0}`, then run `odinn mcp accept {0}`.",
                server.name
            ))
        };
        let acceptance = server
            .tools
            .get(target.tool)
            .filter(|tool| tool.held.is_none());
        let accepted = acceptance
            .and_then(|tool| tool.accepted.as_ref())
            .ok_or_else(held)?;

        let Reached { connection, tools } = self.reach(&call.executor, server).await?;
        match tools.into_iter().rfind(|(listed, _)| listed == target.tool) {
            Some((_, definition)) if accepted.covers(&definition) => Ok((connection, false)),
            None if accepted.is_for_resources => Ok((connection, true)),
            Some((name, definition)) => {
                let hold =
                    |server: &mut Server| server.tools.entry(name).or_default().hold(definition);
                self.change(&call.executor, "daemon", "held", server.name.clone(), hold)
                    .await?;
                Err(held())
            }
            None => Err(
                Error::new(Kind::Remote, "the MCP server no longer has this tool")
                    .hint("Run `odinn mcp test`."),
            ),
        }
    }

    async fn see_through(
        &self,
        call: &Call,
        server: &Server,
        connection: &Connection,
        target: Target,
        arguments: Object,
    ) -> Result<Value> {
        let full_name = format!("mcp.{}.{}", target.server, target.tool);
        let is_removed = || async { call.executor.registry.get(&full_name).is_err() };
        let mut underway = connection.start_call(target.tool, arguments).await?;
        let tell = |output| {
            let run_id = call.id.to_string();
            call.observer
                .tell_if_room(News::Output(CommandOutput { run_id, output }));
        };
        let cause = tokio::select! {
            result = underway.result(server.launch.patience(), tell) => match result {
                Some(result) => return result,
                None => "the MCP server did not answer in time",
            },
            () = call.cancel.cancelled() => "the call was cancelled before the MCP server had answered",
            () = call.executor.until_removed(is_removed) => "the MCP server was removed during the call",
        };

        // One that heeds this keeps its state, such as a browser's open pages.
        let cancelling = async {
            underway.cancel().await;
            connection.tools().await
        };
        if !matches!(
            tokio::time::timeout(CANCEL_GRACE, cancelling).await,
            Ok(Ok(_))
        ) {
            self.link(target.server).close();
        }
        Err(Error::new(Kind::Uncertain, cause))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_at_the_cut_of_a_long_failure_leaves_no_part_behind() {
        let text = ".".repeat(MAX_FAILURE_BYTES - 8) + "planted-secret";
        let result = json!({"content": [{"text": text}], "isError": true});
        let result: McpResult = json::decode_field("result", &result).unwrap();
        let failure = result.unless_failed(&Redactor::knowing(["planted-secret"]));
        assert!(failure.is_err_and(|error| !error.to_string().contains("planted")));
    }
}
