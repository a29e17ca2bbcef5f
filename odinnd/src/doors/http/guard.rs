//! What every request passes before its route, in this order: Host, credentials, Origin.

use std::{sync::Arc, time::Instant};

use axum::{
    Router,
    http::{
        HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode,
        header::{AUTHORIZATION, CACHE_CONTROL, CONNECTION, HOST, ORIGIN, X_CONTENT_TYPE_OPTIONS},
    },
    response::{IntoResponse, Response},
};
use hyper::body::{Body as _, Incoming};
use odinn_core::{error::Error, log, text};
use tower::ServiceExt;
use uuid::Uuid;

use super::{
    console,
    context::Context,
    login::{self, Login},
    metrics,
    peer::{Owner, Peer},
    reply::Refusal,
};
use crate::services::{GatewaySection, Services};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-odinn-request-id");
const MAX_REQUEST_ID_BYTES: usize = 128;
const MAX_LOGGED_PATH_BYTES: usize = 300;

/// The refusals that may come before a request's body has been read.
const BEFORE_THE_BODY: [StatusCode; 7] = [
    StatusCode::UNAUTHORIZED,
    StatusCode::FORBIDDEN,
    StatusCode::NOT_FOUND,
    StatusCode::METHOD_NOT_ALLOWED,
    StatusCode::REQUEST_TIMEOUT,
    StatusCode::PAYLOAD_TOO_LARGE,
    StatusCode::MISDIRECTED_REQUEST,
];

/// Each of these has a secret of its own, which its route checks.
pub const HOOKS: &str = "/hooks/";

pub struct Guard {
    services: Arc<Services>,
    login: Arc<Login>,
    router: Router,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Credential {
    Bearer,
    Cookie,
}

impl Guard {
    pub fn new(services: Arc<Services>, login: Arc<Login>, router: Router) -> Self {
        Self {
            services,
            login,
            router,
        }
    }

    pub async fn answer(&self, peer: &Peer, request: Request<Incoming>) -> Response {
        let context = Context::new(
            self.services.clone(),
            request_id(request.headers()),
            request.headers(),
        );
        let began = Instant::now();
        let method = request.method().clone();
        let uri = request.uri().clone();
        let has_body = !request.body().is_end_stream();
        let mut response = self
            .route(peer, request, context.clone())
            .await
            .into_response();
        if let Some(refusal) = response.extensions_mut().remove::<Refusal>() {
            refusal.write_into(&mut response, &context);
        }
        let status = response.status();
        let headers = response.headers_mut();
        // hyper hangs up on a body that was not read. Untold, the client would send its next request there.
        if has_body && BEFORE_THE_BODY.contains(&status) {
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        headers.extend(HeaderValue::from_str(&context.request_id).map(|id| (REQUEST_ID, id)));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        let took = began.elapsed();
        metrics::observe(status, took);
        // A query may hold private words.
        let path = text::first_bytes(uri.path(), MAX_LOGGED_PATH_BYTES);
        if !path.starts_with(console::PREFIX) {
            let id = &context.request_id;
            let status = status.as_u16();
            let micros = took.as_micros() as u64;
            tracing::info!(target: log::REQUESTS, requestId = %id, status, micros, "{method} {path}");
        }
        response
    }

    async fn route(
        &self,
        peer: &Peer,
        mut request: Request<Incoming>,
        context: Context,
    ) -> Result<Response, Refusal> {
        let method = request.method();
        let headers = request.headers();
        let host = loopback_host(headers)?;
        if method == Method::GET && request.uri().path() == "/" {
            let mode = self
                .services
                .config
                .settings()
                .get::<GatewaySection>()
                .console_login;
            return Ok(self
                .login
                .home(peer.owner().await, mode, request.uri().query()));
        }
        if let Some(file) =
            console::file(request.uri().path(), headers).filter(|_| method == Method::GET)
        {
            return Ok(file);
        }
        let credential = if method == Method::POST && request.uri().path().starts_with(HOOKS) {
            Credential::Bearer
        } else {
            self.authenticate(peer, headers).await?
        };
        if method.is_safe() {
            self.services.config.settled().await;
        } else {
            check_origin(headers, host, credential)?;
        }
        request.extensions_mut().insert(context);
        let Ok(response) = self.router.clone().oneshot(request).await;
        Ok(response)
    }

    async fn authenticate(&self, peer: &Peer, headers: &HeaderMap) -> Result<Credential, Refusal> {
        let token = &self.services.secrets.gateway_token;
        if bearer(headers).is_some_and(|offered| token.matches(offered)) {
            return Ok(Credential::Bearer);
        }
        if !self.login.has_cookie(headers) {
            let error = Error::invalid("the request has no valid credentials")
                .hint("Send the content of gateway.token, in the state folder, as the bearer in an Authorization header.");
            return Err(Refusal::new(StatusCode::UNAUTHORIZED, error));
        }
        match peer.owner().await {
            Owner::Other => Err(login::other_user()),
            Owner::Same | Owner::Unknown => Ok(Credential::Cookie),
        }
    }
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, value) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme
        .eq_ignore_ascii_case("bearer")
        .then_some(value.trim())
}

fn request_id(headers: &HeaderMap) -> Arc<str> {
    let own = headers
        .get(REQUEST_ID)
        .and_then(|id| id.to_str().ok())
        .filter(|id| {
            (1..=MAX_REQUEST_ID_BYTES).contains(&id.len())
                && id.bytes().all(|byte| byte.is_ascii_graphic())
        });
    own.map_or_else(|| Uuid::now_v7().to_string().into(), Arc::from)
}

/// A page elsewhere can point its own name at 127.0.0.1, but cannot send a Host other than that
/// name.
fn loopback_host(headers: &HeaderMap) -> Result<&str, Refusal> {
    let mut hosts = headers.get_all(HOST).iter();
    let only = hosts.next().filter(|_| hosts.next().is_none());
    only.and_then(|host| host.to_str().ok())
        .filter(|host| is_loopback(host))
        .ok_or_else(|| {
            let error = Error::invalid("the Host header does not name this machine");
            Refusal::new(
                StatusCode::MISDIRECTED_REQUEST,
                error.hint("Use 127.0.0.1 or localhost in the address."),
            )
        })
}

fn is_loopback(host: &str) -> bool {
    let name = host
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(host, |(name, _)| name);
    ["127.0.0.1", "localhost", "[::1]"]
        .iter()
        .any(|known| name.eq_ignore_ascii_case(known))
}

fn check_origin(headers: &HeaderMap, host: &str, credential: Credential) -> Result<(), Refusal> {
    let origin_fits = match headers.get(ORIGIN) {
        Some(origin) => origin
            .as_bytes()
            .eq_ignore_ascii_case(format!("http://{host}").as_bytes()),
        None => credential == Credential::Bearer,
    };
    let site_fits = credential == Credential::Bearer
        || headers
            .get("sec-fetch-site")
            .is_none_or(|site| site == "same-origin");
    if origin_fits && site_fits {
        return Ok(());
    }
    let error = Error::invalid("the request does not come from the gateway's own origin")
        .hint("From a script, use the bearer token and send no Origin header.");
    Err(Refusal::new(StatusCode::FORBIDDEN, error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_names_are_hosts() {
        for host in [
            "127.0.0.1",
            "127.0.0.1:80",
            "LocalHost:18790",
            "[::1]",
            "[::1]:1",
        ] {
            assert!(is_loopback(host), "{host}");
        }
        for host in [
            "",
            "127.0.0.1.other.example",
            "localhost.",
            "localhost:x",
            "me@localhost",
            "127.0.0.2",
            "::1",
        ] {
            assert!(!is_loopback(host), "{host}");
        }
    }
}
