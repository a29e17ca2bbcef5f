//! One MCP server, in either era of the protocol. Nothing that it sends is part of an error's
//! message.

use odinn_core::{
    error::{Error, Kind, Result, root_cause},
    json::{self, Object},
    net::Outbound,
    secrets::Secrets,
};
use rmcp::{
    RoleClient, ServiceError,
    model::{
        CallToolRequestParams, CallToolResponse, ClientConfig, Implementation, ProtocolVersion,
    },
    service::{ClientCacheConfig, ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::{
        StreamableHttpClientTransport, async_rw::AsyncRwTransport,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    launch::{Launch, expand},
    process::{self, Processes},
    remote::{MAX_MESSAGE_BYTES, MeasuringClient},
};

const MAX_TOOLS: usize = 256;
const MAX_DEFINITION_BYTES: usize = 64 << 10;

pub struct Connection {
    client: RunningService<RoleClient, ClientConfig>,
    _processes: Option<Processes>,
}

/// All that a model is told of a tool.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Definition {
    pub description: String,
    pub input_schema: Object,
}

fn failed(what: &str, cause: &(dyn std::error::Error + 'static)) -> Error {
    Error::new(Kind::Remote, format!("the MCP server {what}")).about(root_cause(cause))
}

impl Connection {
    pub async fn open(launch: &Launch, secrets: &Secrets, outbound: &Outbound) -> Result<Self> {
        let me = ClientConfig::new(
            Default::default(),
            Implementation::new("odinn", odinn_proto::VERSION),
        );
        let either_era = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            legacy_version: None,
        };
        let mut processes = None;
        let (opened, hint) = match (&launch.command, &launch.url) {
            (Some(program), _) => {
                let (started, output, input) = process::start(program, launch, secrets)?;
                processes = Some(started);
                let transport = AsyncRwTransport::new_client(
                    json::checked_rpc_lines(output, MAX_MESSAGE_BYTES),
                    input,
                );
                (
                    me.serve_with_lifecycle(
                        transport.with_max_line_length(MAX_MESSAGE_BYTES),
                        either_era,
                    )
                    .await,
                    "Run its command by hand. It gets only the variables named for it, so it may need --env PATH and --env HOME.",
                )
            }
            (None, url) => (
                me.serve_with_lifecycle(
                    dial(
                        url.as_deref().unwrap_or_default(),
                        launch,
                        secrets,
                        outbound,
                    )
                    .await?,
                    either_era,
                )
                .await,
                "Check that it runs, and its address and headers.",
            ),
        };
        let client = opened.map_err(|error| failed("did not start", &error).hint(hint))?;
        // A server could ask for its old list to be believed for a day.
        client
            .set_response_cache_config(ClientCacheConfig::disabled())
            .await;
        Ok(Self {
            client,
            _processes: processes,
        })
    }

    pub fn is_closed(&self) -> bool {
        self.client.is_transport_closed()
    }

    pub async fn tools(&self) -> Result<Vec<(String, Definition)>> {
        let listed = self
            .client
            .list_all_tools_with_max_pages(MAX_TOOLS)
            .await
            .map_err(|error| failed("did not list its tools", &error))?;
        let define = |tool: rmcp::model::Tool| {
            let description = tool.description.unwrap_or_default().into();
            (
                tool.name.into_owned(),
                Definition {
                    description,
                    input_schema: Object::clone(&tool.input_schema),
                },
            )
        };
        let tools: Vec<_> = listed.items.into_iter().map(define).collect();
        let is_name = |name: &str| odinn_core::text::is_name(&format!("x{name}"), "._-/", 2..=129);
        if tools.len() > MAX_TOOLS
            || !tools.iter().all(|(name, definition)| {
                is_name(name) && json::size(definition) <= MAX_DEFINITION_BYTES
            })
        {
            let cause = "the MCP server has over 256 tools, or one with an unfit name or over 64 KiB of definition";
            return Err(Error::new(Kind::Remote, cause).hint("Have it offer fewer."));
        }
        Ok(tools)
    }

    pub async fn call(&self, name: &str, arguments: Object) -> Result<Value> {
        match self
            .client
            .call_tool_once(CallToolRequestParams::new(name.to_owned()).with_arguments(arguments))
            .await
        {
            Ok(CallToolResponse::Complete(result)) => Ok(json::to_value(&result)),
            Ok(_) => Err(Error::new(
                Kind::Remote,
                "the MCP server wants more input, which Odinn does not give",
            )),
            Err(error @ ServiceError::McpError(_)) => Err(failed("refused the call", &error)),
            Err(error) => Err(Error::new(
                Kind::Uncertain,
                "the MCP server broke off during the call",
            )
            .about(root_cause(&error))),
        }
    }
}

async fn dial(
    url: &str,
    launch: &Launch,
    secrets: &Secrets,
    outbound: &Outbound,
) -> Result<StreamableHttpClientTransport<MeasuringClient>> {
    let url = reqwest::Url::parse(&expand(url, secrets)?)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    let url =
        url.ok_or_else(|| Error::invalid_field("url", "expected an http:// or https:// URL"))?;
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
    for (name, value) in &launch.headers {
        let header = name.parse().ok().zip(expand(value, secrets)?.parse().ok());
        config.custom_headers.extend([header.ok_or_else(|| {
            Error::invalid_field("headers", format_args!("{name} is no valid header"))
        })?]);
    }
    Ok(StreamableHttpClientTransport::with_client(
        MeasuringClient(outbound.client_for_configured(&url).await?),
        config,
    ))
}
