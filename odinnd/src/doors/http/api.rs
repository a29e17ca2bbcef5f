//! Routes and their schemas are registered together, so the OpenAPI document cannot drift.

use std::sync::{Arc, LazyLock};

use axum::{
    Extension, Router,
    extract::Request,
    http::{Method, StatusCode},
    routing::{MethodFilter, get, on},
};
use odinn_core::{
    error::{Error, Kind, Result},
    json::{self, Object},
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::{
    context::Context,
    input,
    openapi::{self, Operation},
    reply::{Refusal, Reply},
};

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
        O: Reply + 'static,
        F: Future<Output = Result<O>> + Send + 'static,
    {
        self.add(
            Operation::new::<I, O>(route, summary),
            move |context, input| async move { handler(context, json::decode(&input)?).await },
        )
    }

    /// For a handler that takes its input undecoded.
    pub fn add<O, F>(
        self,
        operation: Operation,
        handler: impl Fn(Context, Object) -> F + Copy + Send + Sync + 'static,
    ) -> Self
    where
        O: Reply,
        F: Future<Output = Result<O>> + Send + 'static,
    {
        let describe_input = operation.input.clone();
        let schema = Arc::new(LazyLock::new(move || describe_input()));
        self.add_raw(operation, move |context, request| {
            let schema = schema.clone();
            async move {
                let input = input::gather(request, || (*schema).clone()).await?;
                Ok(handler(context, input).await?)
            }
        })
    }

    /// For a handler that reads its request itself.
    pub fn add_raw<O, F>(
        mut self,
        operation: Operation,
        handler: impl Fn(Context, Request) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        O: Reply,
        F: Future<Output = Result<O, Refusal>> + Send + 'static,
    {
        let answer = move |Extension(context): Extension<Context>, request: Request| async move {
            handler(context, request).await.map(Reply::respond)
        };
        let filter = MethodFilter::try_from(operation.method.clone())
            .expect("routes use the standard methods");
        self.router = self.router.route(operation.path, on(filter, answer));
        self.operations.push(operation);
        self
    }

    pub fn into_router(self) -> Router {
        let operations: Arc<[Operation]> = self.operations.into();
        self.router
            .route(
                "/openapi.json",
                get(async move || openapi::document(&operations).respond()),
            )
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
