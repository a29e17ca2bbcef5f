//! Answering another node's questions over HTTPS. It is the only listener beyond loopback, and it
//! gives out nothing but counts and fixed words.

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::response::{IntoResponse, Response};
use hyper::{
    Method, Request, StatusCode,
    body::{Body, Incoming},
    server::conn::http1,
};
use hyper_util::rt::TokioIo;
use odinn_core::{
    clock::Time,
    digest,
    error::{Context, Result},
    json,
};
use odinn_domains::outside::{
    Integrations, Responder,
    node::{self, Check, Condition, Part, Verdict},
};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

use crate::services::Services;

const MAX_CONNECTIONS: usize = 64;
/// For a whole connection, which carries one request.
const PATIENCE: Duration = Duration::from_secs(10);

struct Node {
    services: Arc<Services>,
    config: Responder,
    began: Instant,
}

/// Binds at once. The daemon goes on without a responder that cannot start, and `doctor` says why.
pub async fn respond_to_nodes(services: Arc<Services>) -> impl Future<Output = ()> {
    let config = services
        .config
        .settings()
        .get::<Integrations>()
        .responder()
        .cloned();
    let mut listening = None;
    if let Some(config) = config.clone() {
        match listen(&config).await {
            Ok(parts) => {
                listening = Some((
                    parts,
                    Arc::new(Node {
                        services: services.clone(),
                        config,
                        began: Instant::now(),
                    }),
                ))
            }
            Err(error) => drop(
                services
                    .responder_problem
                    .set(error.hint("Mend integrations.nodeResponder, and run `odinn restart`.")),
            ),
        }
    }
    services.responder.get_or_init(|| config);
    async move {
        let Some(((listener, acceptor), node)) = listening else {
            return;
        };
        let mut connections = JoinSet::new();
        loop {
            while connections.try_join_next().is_some()
                || connections.len() == MAX_CONNECTIONS && connections.join_next().await.is_some()
            {
            }
            match listener.accept().await {
                Ok((stream, _)) => drop(connections.spawn(tokio::time::timeout(
                    PATIENCE,
                    node.clone().converse(acceptor.clone(), stream),
                ))),
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    }
}

async fn listen(config: &Responder) -> Result<(TcpListener, TlsAcceptor)> {
    let chain = CertificateDer::pem_file_iter(&config.cert_file)
        .and_then(Iterator::collect)
        .context("read the responder's certificate")?;
    let key = PrivateKeyDer::from_pem_file(&config.key_file).context("read the responder's key")?;
    let tls = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .context("set TLS up")?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .context("use the responder's certificate")?;
    let listener = TcpListener::bind(config.listen)
        .await
        .context("open the responder's port")?;
    tracing::info!(
        "the node responder is listening on {}",
        listener.local_addr().unwrap_or(config.listen)
    );
    Ok((listener, TlsAcceptor::from(Arc::new(tls))))
}

impl Node {
    async fn converse(self: Arc<Self>, acceptor: TlsAcceptor, stream: TcpStream) -> Option<()> {
        let service = hyper::service::service_fn(|request| {
            let node = self.clone();
            async move { Ok::<_, Infallible>(node.answer(request).await) }
        });
        let stream = TokioIo::new(acceptor.accept(stream).await.ok()?);
        http1::Builder::new()
            .keep_alive(false)
            .max_buf_size(16 << 10)
            .serve_connection(stream, service)
            .await
            .ok()
    }

    async fn answer(&self, request: Request<Incoming>) -> Response {
        let topic = request
            .uri()
            .path()
            .strip_prefix(node::ROUTES)
            .filter(|topic| ["status", "diagnostics"].contains(topic));
        let header = |name| {
            request
                .headers()
                .get(name)
                .map_or(&[][..], |value| value.as_bytes())
        };
        let expected = self
            .services
            .secrets
            .value(&self.config.token_env)
            .map(|token| format!("Bearer {}", token.expose_secret()));
        // As digests, so that the comparison does not tell the length either.
        let is_known = expected.is_some_and(|expected| {
            digest::bytes(expected)
                .ct_eq(&digest::bytes(header("authorization")))
                .into()
        });
        let (status, word) = match topic.filter(|_| request.uri().query().is_none()) {
            None => (StatusCode::NOT_FOUND, "not-found"),
            _ if request.method() != Method::GET => {
                (StatusCode::METHOD_NOT_ALLOWED, "method-not-allowed")
            }
            _ if !request.body().is_end_stream() => {
                (StatusCode::BAD_REQUEST, "request-body-refused")
            }
            _ if header(node::PROTOCOL_HEADER) != b"1" => {
                (StatusCode::BAD_REQUEST, "protocol-version-required")
            }
            _ if !is_known => (StatusCode::UNAUTHORIZED, "unauthorized"),
            Some(topic) => match self.snapshot(topic).await {
                Some(snapshot) => return axum::Json(snapshot).into_response(),
                None => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
            },
        };
        (status, axum::Json(json!({"error": word}))).into_response()
    }

    /// `None` also once the responder has been disabled, though it listens until the next start.
    async fn snapshot(&self, topic: &str) -> Option<Value> {
        let config = self.services.config.current();
        config.settings.get::<Integrations>().responder()?;
        let jobs = self.services.jobs.counts().await.ok()?;
        let audit = self.services.audit.health().await.ok()?;
        let check = |name, is_well, otherwise| Check {
            name,
            status: if is_well { Verdict::Pass } else { otherwise },
        };
        let checks = vec![
            check(Part::Runtime, config.problem.is_none(), Verdict::Warn),
            check(Part::Storage, audit.valid, Verdict::Fail),
            check(Part::WorkQueue, jobs.needs_review == 0, Verdict::Warn),
        ];
        let condition = |well| {
            if checks.iter().all(|check| check.status == Verdict::Pass) {
                well
            } else {
                Condition::Degraded
            }
        };
        let node_id = self.config.node_id.clone();
        let observed_at = Time::now();
        let mut snapshot = if topic == "status" {
            let [active_tasks, queued_tasks] =
                [jobs.running, jobs.queued].map(|count| count.unsigned_abs().min(node::MAX_TASKS));
            let uptime_seconds = self.began.elapsed().as_secs().min(node::MAX_UPTIME_SECONDS);
            let status = condition(Condition::Ready);
            json::to_value(&node::Status {
                schema_version: 1,
                node_id,
                observed_at,
                status,
                uptime_seconds,
                active_tasks,
                queued_tasks,
            })
        } else {
            json::to_value(&node::Diagnostics {
                schema_version: 1,
                node_id,
                observed_at,
                status: condition(Condition::Healthy),
                checks,
            })
        };
        snapshot["type"] = format!("node.{topic}").into();
        Some(snapshot)
    }
}
