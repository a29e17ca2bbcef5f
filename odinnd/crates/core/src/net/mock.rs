//! A TLS server on loopback that stands in for the whole internet.

#![allow(clippy::unwrap_used, reason = "only tests use this")]

use std::{
    convert::Infallible,
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, Mutex},
    time::Duration,
};

use http_body_util::{BodyExt, Full};
use hyper::{
    body::{Bytes, Incoming},
    server::conn::http1,
};
use hyper_util::rt::TokioIo;
use reqwest::{Certificate, Url, header::HeaderMap};
use tokio::net::TcpListener;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivatePkcs8KeyDer},
};

use super::{Outbound, address};

/// Any other name is unknown, but for `inner.test`, which also has a private address.
const HOSTS: [&str; 9] = [
    "api.telegram.org",
    "hub.test",
    "other.test",
    "evil.test",
    "api.github.com",
    "graph.microsoft.com",
    "login.microsoftonline.com",
    "html.duckduckgo.com",
    "searx.test",
];

#[derive(Clone)]
pub struct Asked {
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// `None` never answers.
pub type Answer = Option<hyper::Response<Vec<u8>>>;
type Script = Box<dyn Fn(&Asked) -> Answer + Send>;

pub struct Internet {
    pub outbound: Outbound,
    pub address: SocketAddr,
    asked: Arc<Mutex<Vec<Asked>>>,
    script: Arc<Mutex<Script>>,
}

pub fn answer(status: u16, headers: &[(&str, &str)], body: impl Into<Vec<u8>>) -> Answer {
    headers
        .iter()
        .fold(
            hyper::Response::builder().status(status),
            |reply, &(name, value)| reply.header(name, value),
        )
        .body(body.into())
        .ok()
}

pub fn json(status: u16, body: serde_json::Value) -> Answer {
    answer(
        status,
        &[("content-type", "application/json; charset=utf-8")],
        body.to_string(),
    )
}

impl Asked {
    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    }

    pub fn query(&self, name: &str) -> Option<String> {
        self.url
            .query_pairs()
            .find(|(own, _)| own == name)
            .map(|(_, value)| value.into())
    }
}

impl Internet {
    pub async fn start() -> Self {
        let made = rcgen::generate_simple_self_signed(HOSTS.map(String::from)).unwrap();
        let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
        let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![made.cert.der().clone()], key.into());
        let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let own = listener.local_addr().unwrap();
        let resolve = move |host: &str, _| match host {
            "inner.test" => Ok(vec![own, SocketAddr::from(([10, 0, 0, 1], 1))]),
            host if HOSTS.contains(&host) => Ok(vec![own]),
            _ => Err(std::io::ErrorKind::NotFound.into()),
        };
        let outbound = Outbound {
            resolve: Arc::new(resolve),
            is_public: |ip| ip == Ipv4Addr::LOCALHOST || address::is_public(ip),
            roots: Some(vec![Certificate::from_der(made.cert.der()).unwrap()]),
            longest_deadline: Duration::from_secs(5),
            proxy_variables: Arc::default(),
            network: Arc::default(),
            clients: Arc::default(),
        };
        let internet = Self {
            outbound,
            address: own,
            asked: Arc::default(),
            script: Arc::new(Mutex::new(Box::new(|_| None))),
        };
        let log = internet.asked.clone();
        let script = internet.script.clone();
        let service = hyper::service::service_fn(move |request: hyper::Request<Incoming>| {
            let url = format!(
                "https://{}{}",
                request.headers()["host"].to_str().unwrap(),
                request.uri()
            );
            let log = log.clone();
            let script = script.clone();
            async move {
                let headers = request.headers().clone();
                let body = request.into_body().collect().await;
                let asked = Asked {
                    url: url.parse().unwrap(),
                    headers,
                    body: body.map(|body| body.to_bytes()).unwrap_or_default(),
                };
                let answer = script.lock().unwrap()(&asked);
                log.lock().unwrap().push(asked);
                let Some(answer) = answer else {
                    return std::future::pending().await;
                };
                Ok::<_, Infallible>(answer.map(|body| Full::new(Bytes::from(body))))
            }
        });
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                if let Ok(stream) = acceptor.accept(stream).await {
                    tokio::spawn(
                        http1::Builder::new()
                            .serve_connection(TokioIo::new(stream), service.clone()),
                    );
                }
            }
        });
        internet
    }

    pub fn serve(&self, script: impl Fn(&Asked) -> Answer + Send + 'static) {
        *self.script.lock().unwrap() = Box::new(script);
    }

    /// All that was asked since last time.
    pub fn take(&self) -> Vec<Asked> {
        std::mem::take(&mut self.asked.lock().unwrap())
    }
}
