//! The HTTP client for MCP servers. rmcp's own parses a reply before anyone can measure it, so this
//! one makes the requests itself, and leaves only the short exchanges of the handshake to that.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, Mutex},
};

use futures_util::{Stream, StreamExt, TryStreamExt, stream::BoxStream};
use odinn_core::json;
use reqwest::{
    Response, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue, WWW_AUTHENTICATE},
};
use rmcp::{
    model::{ClientJsonRpcMessage, ClientRequest},
    transport::streamable_http_client::{
        AuthRequiredError, InsufficientScopeError, SseError, StreamableHttpClient,
        StreamableHttpError, StreamableHttpPostResponse, StreamableHttpResponseLimits,
    },
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use sse_stream::{Sse, SseStream};

use super::lock;

pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
const MAX_HANDSHAKE_BYTES: usize = 256 << 10;

type Fault = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub struct MeasuringClient {
    pub client: reqwest::Client,
    pub pass: Arc<Pass>,
}

/// The token that a server's requests carry, and what the server last had against it.
#[derive(Default)]
pub struct Pass {
    token: Mutex<Option<SecretString>>,
    refusal: Mutex<Option<Refusal>>,
}

pub struct Refusal {
    /// The `WWW-Authenticate` header.
    pub challenge: String,
    /// The token is good, but not for this.
    pub wants_scope: bool,
}

impl Pass {
    pub fn set(&self, token: Option<SecretString>) {
        *lock(&self.token) = token;
    }

    pub fn is_refused(&self) -> bool {
        lock(&self.refusal).is_some()
    }

    pub fn take_refusal(&self) -> Option<Refusal> {
        lock(&self.refusal).take()
    }

    fn token(&self) -> Option<String> {
        lock(&self.token)
            .as_ref()
            .map(|token| token.expose_secret().into())
    }

    fn note(&self, fault: &Fault) {
        let (challenge, wants_scope) = match fault {
            Fault::AuthRequired(refused) => (refused.www_authenticate_header.clone(), false),
            Fault::InsufficientScope(refused) => (refused.www_authenticate_header.clone(), true),
            _ => return,
        };
        *lock(&self.refusal) = Some(Refusal {
            challenge,
            wants_scope,
        });
    }
}

impl StreamableHttpClient for MeasuringClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Fault> {
        let reply = if is_short(&message) {
            let mut limits = StreamableHttpResponseLimits::default();
            limits.max_json_response_size = MAX_HANDSHAKE_BYTES;
            limits.max_sse_event_size = MAX_HANDSHAKE_BYTES;
            let token = self.pass.token();
            self.client
                .post_message_with_response_limits(uri, message, session, token, headers, limits)
                .await
        } else {
            self.post(&uri, json::to_value(&message), session, headers)
                .await
        };
        reply.inspect_err(|fault| self.pass.note(fault))
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), Fault> {
        self.client
            .delete_session(uri, session, self.pass.token(), headers)
            .await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<BoxStream<'static, Result<Sse, SseError>>, Fault> {
        let events = self
            .client
            .get_stream(uri, session, last_event, self.pass.token(), headers)
            .await?;
        Ok(events.map_ok(checked).boxed())
    }
}

impl MeasuringClient {
    async fn post(
        &self,
        uri: &str,
        message: Value,
        session: Option<Arc<str>>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Fault> {
        let mut request = self
            .client
            .post(uri)
            .headers(headers.into_iter().collect())
            .header(ACCEPT, "text/event-stream, application/json")
            .header(CONTENT_TYPE, "application/json");
        if let Some(session) = &session {
            request = request.header("mcp-session-id", &**session);
        }
        if let Some(token) = self.pass.token() {
            request = request.bearer_auth(token);
        }
        let response = request
            .body(message.to_string())
            .send()
            .await
            .map_err(reqwest::Error::without_url)?;

        let challenge = response
            .headers()
            .get(WWW_AUTHENTICATE)
            .and_then(|header| header.to_str().ok());
        let challenge = challenge.unwrap_or_default().to_owned();
        match response.status() {
            // The protocol says 404, but the SDKs' own examples answer 400.
            StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST if session.is_some() => {
                Err(Fault::SessionExpired)
            }
            StatusCode::UNAUTHORIZED => Err(Fault::AuthRequired(AuthRequiredError::new(challenge))),
            StatusCode::FORBIDDEN if challenge.contains("insufficient_scope") => Err(
                Fault::InsufficientScope(InsufficientScopeError::new(challenge, None)),
            ),
            _ => read(response, &message["id"]).await,
        }
    }
}

/// A handshake, or what is no request.
fn is_short(message: &ClientJsonRpcMessage) -> bool {
    let ClientJsonRpcMessage::Request(asked) = message else {
        return true;
    };
    matches!(
        asked.request,
        ClientRequest::InitializeRequest(_) | ClientRequest::DiscoverRequest(_)
    )
}

async fn read(response: Response, id: &Value) -> Result<StreamableHttpPostResponse, Fault> {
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
    let mut reply: json::Object = serde_json::from_slice(&body).map_err(unreadable)?;
    // An error often has no id, and its request would be left waiting.
    reply.insert("id".into(), id.clone());
    let reply = serde_json::from_value(reply.into()).map_err(unreadable)?;
    Ok(StreamableHttpPostResponse::Json(reply, None))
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
