//! The forms that a reply takes, each with its description for the OpenAPI document.

use std::marker::PhantomData;

use axum::{
    body::Body,
    http::{
        HeaderValue, StatusCode,
        header::{CONTENT_LENGTH, CONTENT_TYPE, WWW_AUTHENTICATE},
    },
    response::{
        IntoResponse, Response,
        sse::{self, KeepAlive, Sse},
    },
};
use futures_util::{Stream, StreamExt, stream::BoxStream};
use odinn_core::{
    error::{Error, Kind, Result},
    json,
};
use odinn_engine::jobs::turns::Frame;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde_json::{Value, json};

use super::context::Context;

const JSON: HeaderValue = HeaderValue::from_static("application/json; charset=utf-8");

pub trait Reply {
    /// The OpenAPI `content` of a success.
    fn describe(schemas: &mut SchemaGenerator) -> Value;

    fn respond(self) -> Response;
}

impl<T: Serialize + JsonSchema> Reply for T {
    fn describe(schemas: &mut SchemaGenerator) -> Value {
        json!({"application/json": {"schema": schemas.subschema_for::<T>()}})
    }

    fn respond(self) -> Response {
        ([(CONTENT_TYPE, JSON)], json::to_string(&self)).into_response()
    }
}

/// 202 for new work, and 200 for work that was there already.
pub struct Accepted<T> {
    pub is_new: bool,
    pub reply: T,
}

impl<T: Reply> Reply for Accepted<T> {
    fn describe(schemas: &mut SchemaGenerator) -> Value {
        T::describe(schemas)
    }

    fn respond(self) -> Response {
        (
            if self.is_new {
                StatusCode::ACCEPTED
            } else {
                StatusCode::OK
            },
            self.reply.respond(),
        )
            .into_response()
    }
}

pub type Rows<T> = Pieces<Vec<T>>;

/// A `T` that is sent piece by piece.
pub struct Pieces<T>(Body, PhantomData<fn() -> T>);

impl<T> Pieces<T> {
    pub fn new(pieces: impl Stream<Item = Result<String>> + Send + 'static) -> Self {
        Self(Body::from_stream(pieces), PhantomData)
    }
}

impl<T: JsonSchema> Reply for Pieces<T> {
    fn describe(schemas: &mut SchemaGenerator) -> Value {
        json!({"application/json": {"schema": schemas.subschema_for::<T>()}})
    }

    fn respond(self) -> Response {
        ([(CONTENT_TYPE, JSON)], self.0).into_response()
    }
}

/// Server-sent events. The stream is dropped when the client goes.
pub struct Events(pub BoxStream<'static, sse::Event>);

impl Events {
    /// Each has a name and its data. A failure is the event `error`.
    pub fn of_run(frames: impl Stream<Item = Frame> + Send + 'static, http: Context) -> Self {
        let events = frames.map(move |frame| {
            let failure = |error| ("error", json::to_string(&Envelope::new(&error, &http)));
            let (name, data) = frame.unwrap_or_else(failure);
            sse::Event::default().event(name).data(data)
        });
        Self(events.boxed())
    }
}

impl Reply for Events {
    fn describe(_: &mut SchemaGenerator) -> Value {
        let field = json!({"type": "string"});
        let event =
            json!({"type": "object", "properties": {"event": field, "id": field, "data": field}});
        json!({"text/event-stream": {"schema": event}})
    }

    fn respond(self) -> Response {
        Sse::new(self.0.map(Ok::<_, Error>))
            .keep_alive(KeepAlive::default())
            .into_response()
    }
}

/// The body of every failure.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Failure")]
pub struct Envelope {
    ok: bool,
    /// The cause, with credentials redacted.
    error: String,
    /// `validation`, `not-found`, `policy`, `provider`, `timeout` or `runtime`.
    category: &'static str,
    next_action: String,
    request_id: String,
    /// If `agent.run` ran out of turns, the model's account of what is done and what is left.
    #[serde(skip_serializing_if = "Option::is_none")]
    last_words: Option<String>,
}

impl Envelope {
    pub fn new(error: &Error, context: &Context) -> Self {
        if error.kind == Kind::Internal {
            tracing::error!(requestId = %context.request_id, "a request failed: {error}");
        }
        Self {
            ok: false,
            error: context.services.secrets.redactor().describe(error),
            category: classify(error.kind).1,
            next_action: error.next_action().into(),
            request_id: context.request_id.to_string(),
            last_words: error.last_words.as_deref().cloned(),
        }
    }
}

fn classify(kind: Kind) -> (StatusCode, &'static str) {
    match kind {
        Kind::Invalid => (StatusCode::BAD_REQUEST, "validation"),
        Kind::Conflict => (StatusCode::CONFLICT, "validation"),
        Kind::NotFound => (StatusCode::NOT_FOUND, "not-found"),
        Kind::Policy => (StatusCode::BAD_REQUEST, "policy"),
        Kind::Forbidden => (StatusCode::FORBIDDEN, "policy"),
        Kind::Pending => (StatusCode::ACCEPTED, "policy"),
        Kind::Busy => (StatusCode::TOO_MANY_REQUESTS, "runtime"),
        Kind::Timeout => (StatusCode::BAD_REQUEST, "timeout"),
        Kind::Remote => (StatusCode::BAD_REQUEST, "provider"),
        Kind::Uncertain => (StatusCode::BAD_REQUEST, "runtime"),
        Kind::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "runtime"),
        Kind::Internal => (StatusCode::INTERNAL_SERVER_ERROR, "runtime"),
    }
}

/// A failure on its way out. It rides in the response until the guard writes its body, in one
/// place.
#[derive(Clone)]
pub struct Refusal {
    status: StatusCode,
    error: Box<Error>,
}

impl Refusal {
    pub fn new(status: StatusCode, error: Error) -> Self {
        Self {
            status,
            error: Box::new(error),
        }
    }

    pub fn write_into(self, response: &mut Response, context: &Context) {
        *response.body_mut() = match &self.error.reply {
            Some(reply) => reply.to_string().into(),
            None => json::to_string(&Envelope::new(&self.error, context)).into(),
        };
        response.headers_mut().remove(CONTENT_LENGTH);
        response.headers_mut().insert(CONTENT_TYPE, JSON);
        if self.status == StatusCode::UNAUTHORIZED {
            response
                .headers_mut()
                .insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::new(classify(error.kind).0, error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = self.status.into_response();
        response.extensions_mut().insert(self);
        response
    }
}
