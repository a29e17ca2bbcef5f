//! The HTTP client for MCP servers. rmcp's own parses a reply before anyone can measure it, so this
//! one makes the requests about tools itself, and leaves only the short exchanges of the handshake
//! to that.

use std::{collections::HashMap, io, sync::Arc};

use futures_util::{Stream, StreamExt, TryStreamExt, stream::BoxStream};
use odinn_core::json;
use reqwest::{
    Response, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue},
};
use rmcp::{
    model::{ClientJsonRpcMessage, ClientRequest},
    transport::streamable_http_client::{
        SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
        StreamableHttpResponseLimits,
    },
};
use sse_stream::{Sse, SseStream};

pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
const MAX_HANDSHAKE_BYTES: usize = 256 << 10;

type Fault = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub struct MeasuringClient(pub reqwest::Client);

impl StreamableHttpClient for MeasuringClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Fault> {
        if !is_about_tools(&message) {
            let mut limits = StreamableHttpResponseLimits::default();
            limits.max_json_response_size = MAX_HANDSHAKE_BYTES;
            limits.max_sse_event_size = MAX_HANDSHAKE_BYTES;
            return self
                .0
                .post_message_with_response_limits(uri, message, session, token, headers, limits)
                .await;
        }
        let mut request = self.0.post(&*uri).headers(headers.into_iter().collect());
        if let Some(session) = &session {
            request = request.header("mcp-session-id", &**session);
        }
        let request = request.header(ACCEPT, "text/event-stream, application/json");
        let response = request
            .header(CONTENT_TYPE, "application/json")
            .body(json::to_string(&message))
            .send()
            .await?;
        if response.status() == StatusCode::NOT_FOUND && session.is_some() {
            return Err(Fault::SessionExpired);
        }
        read(response).await
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), Fault> {
        self.0.delete_session(uri, session, token, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<BoxStream<'static, Result<Sse, SseError>>, Fault> {
        let events = self
            .0
            .get_stream(uri, session, last_event, token, headers)
            .await?;
        Ok(events.map_ok(checked).boxed())
    }
}

fn is_about_tools(message: &ClientJsonRpcMessage) -> bool {
    let ClientJsonRpcMessage::Request(asked) = message else {
        return false;
    };
    matches!(
        asked.request,
        ClientRequest::CallToolRequest(_) | ClientRequest::ListToolsRequest(_)
    )
}

async fn read(response: Response) -> Result<StreamableHttpPostResponse, Fault> {
    let status = response.status();
    let media_type = response
        .headers()
        .get(CONTENT_TYPE)
        .map_or(&[][..], HeaderValue::as_bytes);
    if status.is_success() && media_type.starts_with(b"text/event-stream") {
        let events = SseStream::from_bytes_stream(within_limit(response).map_ok(io::Cursor::new));
        return Ok(StreamableHttpPostResponse::Sse(
            events.map_ok(checked).boxed(),
            None,
        ));
    }
    let body = within_limit(response).try_concat().await?;
    let body = json::refusal_of_rpc(&body).map_or(body, Into::into);
    let unreadable =
        |_| Fault::UnexpectedServerResponse(format!("status {status}, and no JSON-RPC").into());
    Ok(StreamableHttpPostResponse::Json(
        serde_json::from_slice(&body).map_err(unreadable)?,
        None,
    ))
}

fn within_limit(response: Response) -> impl Stream<Item = io::Result<Vec<u8>>> + Send {
    let mut bytes = 0;
    response.bytes_stream().map(move |piece| {
        let piece = piece.map_err(|error| io::Error::other(error.without_url()))?;
        bytes += piece.len();
        if bytes > MAX_MESSAGE_BYTES {
            Err(io::Error::other("its reply is over 16 MiB"))
        } else {
            Ok(piece.into())
        }
    })
}

fn checked(mut event: Sse) -> Sse {
    event.data = event
        .data
        .map(|data| json::refusal_of_rpc(data.as_bytes()).unwrap_or(data));
    event
}
