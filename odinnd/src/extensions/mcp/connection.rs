//! One MCP server, in either era of the protocol. Nothing that it sends is part of an error's
//! message.

use std::{path::Path, time::Duration};

use odinn_core::{
    error::{Error, Kind, Result, root_cause},
    json::{self, Object},
    text::{self, visible},
};
use odinn_engine::runs::Executor;
use rmcp::{
    ClientHandler, RoleClient, ServiceError,
    model::{
        CallToolRequest, CallToolRequestParams, ClientConfig, ClientRequest, Implementation,
        ProgressNotificationParam, ProtocolVersion, ServerCapabilities, ServerResult,
    },
    service::{
        ClientCacheConfig, ClientLifecycleMode, ClientServiceExt, NotificationContext,
        PeerRequestOptions, RequestHandle, RunningService,
    },
    transport::{
        StreamableHttpClientTransport, async_rw::AsyncRwTransport,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde_json::Value;
use tokio::{sync::broadcast, time::Instant};

use super::{
    Link,
    definition::Definition,
    launch::{Launch, expand},
    process::{self, Processes},
    remote::{MAX_MESSAGE_BYTES, MeasuringClient},
};

pub const MAX_PAGES: usize = 256;
const MAX_TOOLS: usize = 256;
const MAX_DEFINITION_BYTES: usize = 64 << 10;
/// However often a server reports progress.
const LONGEST_CALL: Duration = Duration::from_secs(3600);
const MAX_PROGRESS_CHARS: usize = 200;
const QUOTED_LINES: usize = 10;
const MAX_QUOTED_BYTES: usize = 1500;

pub struct Connection {
    pub(super) client: RunningService<RoleClient, Listener>,
    _processes: Option<Processes>,
}

/// Odinn's side of a connection. It passes on the progress of all calls.
pub(super) struct Listener(broadcast::Sender<ProgressNotificationParam>);

/// A call that has been sent.
pub struct Underway {
    request: RequestHandle<RoleClient>,
    progress: broadcast::Receiver<ProgressNotificationParam>,
}

pub fn failed(what: &str, cause: &(dyn std::error::Error + 'static)) -> Error {
    let failure = Error::new(Kind::Remote, format!("the MCP server {what}"));
    match cause.downcast_ref() {
        // The library's own words are advice for programmers.
        Some(ServiceError::ResponseTooLarge { .. }) => failure
            .about("its message is over 16 MiB")
            .hint("Ask it for less at once."),
        _ => failure.about(root_cause(cause)),
    }
}

pub fn wants_input() -> Error {
    Error::new(
        Kind::Remote,
        "the MCP server wants more input, which Odinn does not give",
    )
}

fn either_era() -> ClientLifecycleMode {
    ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        legacy_version: None,
    }
}

impl Listener {
    fn new() -> Self {
        Self(broadcast::Sender::new(32))
    }
}

impl ClientHandler for Listener {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(
            Default::default(),
            Implementation::new("odinn", odinn_proto::VERSION),
        )
        // The last era that has `initialize`.
        .with_protocol_version(ProtocolVersion::V_2025_11_25)
    }

    async fn on_progress(
        &self,
        progress: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        self.0.send(progress).ok();
    }
}

impl Connection {
    pub async fn open(launch: &Launch, executor: &Executor, link: &Link) -> Result<Self> {
        let greet = async |handshake| match &launch.command {
            Some(program) => Self::start(program, launch, executor, link, handshake).await,
            None => Self::dial(launch, executor, link, handshake).await,
        };
        let connection = match greet(either_era()).await {
            // Some exit, or talk nonsense, on any request but `initialize`.
            Err(_) if !link.pass.is_refused() => greet(ClientLifecycleMode::Initialize).await?,
            connection => connection?,
        };
        // A server could ask for its old list to be believed for a day.
        connection
            .client
            .set_response_cache_config(ClientCacheConfig::disabled())
            .await;
        Ok(connection)
    }

    async fn start(
        program: &Path,
        launch: &Launch,
        executor: &Executor,
        link: &Link,
        handshake: ClientLifecycleMode,
    ) -> Result<Self> {
        let (processes, output, input) =
            process::start(program, launch, &executor.secrets, link.log.clone())?;
        let lines = json::checked_rpc_lines(output, MAX_MESSAGE_BYTES);
        let transport =
            AsyncRwTransport::new_client(lines, input).with_max_line_length(MAX_MESSAGE_BYTES);
        let cause = match Listener::new()
            .serve_with_lifecycle(transport, handshake)
            .await
        {
            Ok(client) => {
                return Ok(Self {
                    client,
                    _processes: Some(processes),
                });
            }
            Err(cause) => cause,
        };
        processes.end().await;

        let mut error = failed("did not start", &cause);
        let printed = link.log.last_words(QUOTED_LINES);
        // Whole lines, so that the redactor finds each credential whole.
        let end = text::last_bytes(&printed, MAX_QUOTED_BYTES);
        let lines = if end.len() < printed.len() {
            end.split_once('\n').unwrap_or_default().1
        } else {
            end
        };
        if !lines.is_empty() {
            error = error.about(format_args!("it printed:\n{lines}"));
        }
        Err(error.hint(
            "Run its command by hand. It gets only the variables named for it, so it may need \
             --env PATH and --env HOME.",
        ))
    }

    async fn dial(
        launch: &Launch,
        executor: &Executor,
        link: &Link,
        handshake: ClientLifecycleMode,
    ) -> Result<Self> {
        let url = launch.address(&executor.secrets)?;
        let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
        for (name, value) in &launch.headers {
            let header = name
                .parse()
                .ok()
                .zip(expand(value, &executor.secrets)?.parse().ok());
            let invalid =
                || Error::invalid_field("headers", format_args!("{name} is no valid header"));
            config.custom_headers.extend([header.ok_or_else(invalid)?]);
        }
        let http = MeasuringClient {
            client: executor.outbound.client_for_configured(&url).await?,
            pass: link.pass.clone(),
        };
        let transport = StreamableHttpClientTransport::with_client(http, config);
        let client = Listener::new()
            .serve_with_lifecycle(transport, handshake)
            .await
            .map_err(|cause| {
                failed("did not start", &cause)
                    .hint("Check that it runs, and its address and headers.")
            })?;
        Ok(Self {
            client,
            _processes: None,
        })
    }

    pub fn is_closed(&self) -> bool {
        self.client.is_transport_closed()
    }

    pub fn offers(&self, has: impl Fn(&ServerCapabilities) -> bool) -> bool {
        self.client
            .peer_info()
            .is_some_and(|server| has(&server.capabilities))
    }

    pub async fn tools(&self) -> Result<Vec<(String, Definition)>> {
        let listed = match self.client.list_all_tools_with_max_pages(MAX_PAGES).await {
            Ok(listed) => listed.items,
            // It may have only resources or prompts.
            Err(ServiceError::McpError(_)) if !self.offers(|has| has.tools.is_some()) => Vec::new(),
            Err(error) => return Err(failed("did not list its tools", &error)),
        };
        let tools = Vec::from_iter(
            listed
                .iter()
                .map(|tool| (tool.name.to_string(), Definition::of(tool))),
        );
        let is_fit = |(name, definition): &(String, Definition)| {
            text::is_name(&format!("x{name}"), "._-/", 2..=129)
                && json::size(definition) <= MAX_DEFINITION_BYTES
        };
        if tools.len() > MAX_TOOLS || !tools.iter().all(is_fit) {
            let cause = "the MCP server has over 256 tools, or one with an unfit name or over 64 KiB of definition";
            return Err(Error::new(Kind::Remote, cause).hint("Have it offer fewer."));
        }
        Ok(tools)
    }

    pub async fn start_call(&self, name: &str, arguments: Object) -> Result<Underway> {
        let progress = self.client.service().0.subscribe();
        let params = CallToolRequestParams::new(name.to_owned()).with_arguments(arguments);
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(params));
        let sending = self
            .client
            .send_cancellable_request(request, PeerRequestOptions::no_options());
        Ok(Underway {
            request: sending.await.map_err(unanswered)?,
            progress,
        })
    }
}

impl Underway {
    /// `None` if the server has said nothing for so long. `tell` gets each report of progress, as a
    /// line.
    pub async fn result(
        &mut self,
        patience: Duration,
        tell: impl Fn(String),
    ) -> Option<Result<Value>> {
        let last_deadline = Instant::now() + LONGEST_CALL;
        let mut deadline = Instant::now() + patience;
        let reply = loop {
            tokio::select! {
                biased;
                () = tokio::time::sleep_until(deadline) => return None,
                report = self.progress.recv(), if !self.progress.is_closed() => {
                    if let Some(report) = report.ok().filter(|report| report.progress_token == self.request.progress_token) {
                        deadline = last_deadline.min(Instant::now() + patience);
                        tell(progress_in_words(&report));
                    }
                }
                reply = &mut self.request.rx => break reply,
            }
        };
        Some(match reply.unwrap_or(Err(ServiceError::TransportClosed)) {
            Ok(ServerResult::InputRequiredResult(_) | ServerResult::CreateTaskResult(_)) => {
                Err(wants_input())
            }
            Ok(result) => Ok(json::to_value(&result)),
            Err(error) => Err(unanswered(error)),
        })
    }

    pub async fn cancel(self) {
        self.request.cancel(None).await.ok();
    }
}

fn progress_in_words(report: &ProgressNotificationParam) -> String {
    let total = report
        .total
        .map(|total| format!(" of {total}"))
        .unwrap_or_default();
    let message = text::first_chars(
        report.message.as_deref().unwrap_or_default(),
        MAX_PROGRESS_CHARS,
    );
    let line = format!("{}{total} {}", report.progress, visible::line(message));
    format!("{}\n", line.trim_end())
}

fn unanswered(error: ServiceError) -> Error {
    match error {
        ServiceError::McpError(_) => failed("refused the call", &error),
        ServiceError::ResponseTooLarge { .. } => {
            Error::new(Kind::Uncertain, "the MCP server's result is over 16 MiB")
                .hint("Check whether the call took effect, and ask for less at once.")
        }
        _ => Error::new(Kind::Uncertain, "the MCP server broke off during the call")
            .about(root_cause(&error)),
    }
}
