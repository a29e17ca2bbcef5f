//! Routes and their schemas are registered together, so the OpenAPI document cannot drift.

use std::sync::{Arc, LazyLock};

use axum::extract::Request;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::routing::{MethodFilter, get, on};
use axum::{Extension, Router};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::input;
use super::openapi::{self, Operation};
use super::reply::{Refusal, Reply};
use crate::error::{Error, Kind, Result};
use crate::json::{self, Object};
use crate::runs::{Caller, RunId};
use crate::services::Services;

/// What a handler knows of its request, apart from the input.
#[derive(Clone)]
pub struct Context {
    pub services: Arc<Services>,
    pub request_id: Arc<str>,
    idempotency_key: Option<HeaderValue>,
}

impl Context {
    pub const ACTOR: &str = "gateway";

    pub fn new(services: Arc<Services>, request_id: Arc<str>, headers: &HeaderMap) -> Self {
        Self { services, request_id, idempotency_key: headers.get("idempotency-key").cloned() }
    }

    /// HTTP can never name a workspace.
    pub fn caller(actor: &str) -> Caller {
        Caller { actor: actor.into(), workspace: None }
    }

    /// The id in the body, else the `Idempotency-Key` header.
    pub fn id_or_key(&self, id: Option<RunId>) -> Result<Option<RunId>> {
        let (None, Some(key)) = (&id, &self.idempotency_key) else { return Ok(id) };
        let key = RunId::try_from(String::from_utf8_lossy(key.as_bytes()).into_owned());
        key.map(Some).map_err(|error| error.within("Idempotency-Key"))
    }
}

/// The input of a route that takes none.
#[derive(Deserialize, JsonSchema)]
pub struct NoInput {}

#[derive(Default)]
pub struct Api {
    router: Router,
    operations: Vec<Operation>,
}

impl Api {
    /// `route` is a method and a path, such as `GET /runs/{id}`.
    pub fn route<I, O, F>(
        self,
        route: &'static str,
        summary: &'static str,
        handler: fn(Context, I) -> F,
    ) -> Self
    where
        I: DeserializeOwned + JsonSchema + Send + 'static,
        O: Reply,
        F: Future<Output = Result<O>> + Send + 'static,
    {
        self.add(Operation::new::<I, O>(route, summary), move |context, input| async move {
            handler(context, json::decode(&input)?).await
        })
    }

    /// For a handler that takes its input undecoded.
    pub fn add<O, F>(
        mut self,
        operation: Operation,
        handler: impl Fn(Context, Object) -> F + Copy + Send + Sync + 'static,
    ) -> Self
    where
        O: Reply,
        F: Future<Output = Result<O>> + Send + 'static,
    {
        let schema = Arc::new(LazyLock::new(operation.input));
        let answer = move |Extension(context): Extension<Context>, request: Request| async move {
            let input = input::gather(request, || (*schema).clone()).await?;
            Ok::<_, Refusal>(handler(context, input).await?.respond())
        };
        let filter =
            MethodFilter::try_from(operation.method.clone()).expect("routes use the standard methods");
        self.router = self.router.route(operation.path, on(filter, answer));
        self.operations.push(operation);
        self
    }

    pub fn into_router(self) -> Router {
        let operations: Arc<[Operation]> = self.operations.into();
        self.router
            .route("/openapi.json", get(async move || openapi::document(&operations).respond()))
            .fallback(async || {
                Refusal::from(
                    Error::new(Kind::NotFound, "there is no such route")
                        .hint("GET /openapi.json lists them."),
                )
            })
            .method_not_allowed_fallback(async |method: Method| {
                let error = Error::invalid(format!("this route does not take {method}"));
                Refusal::new(
                    StatusCode::METHOD_NOT_ALLOWED,
                    error.hint("The Allow header lists what it takes."),
                )
            })
    }
}
