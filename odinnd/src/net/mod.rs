//! The one way out to the network.
//!
//! Each hop's name is resolved once, every answer is checked, and the connection goes to those very
//! addresses. No proxy variable or setting can move a request.

mod address;

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::header::LOCATION;
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, ClientBuilder, Method, RequestBuilder, Response, Url};

use crate::error::{Error, Kind, Result, root_cause};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(120);

type Resolver = fn(&str, u16) -> io::Result<Vec<SocketAddr>>;

pub struct Outbound {
    resolve: Resolver,
    /// `None` for those of the operating system.
    roots: Option<Vec<Certificate>>,
}

/// What one caller allows.
pub struct Rules<'a> {
    pub redirects: usize,
    /// The one host that may resolve to an address that is not public.
    pub private_host: Option<&'a str>,
    /// For all hops and the body together.
    pub deadline: Duration,
    pub max_bytes: u64,
}

impl Outbound {
    pub fn system() -> Self {
        Self { resolve: |host, port| Ok((host, port).to_socket_addrs()?.collect()), roots: None }
    }

    /// The body of an HTTPS `GET`. `progress` is told how many bytes have come.
    pub async fn get(&self, url: &str, rules: &Rules<'_>, progress: impl Fn(u64)) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        let keep = |piece: &[u8]| {
            body.extend_from_slice(piece);
            progress(body.len() as u64);
            Ok(())
        };
        self.download(url, rules, keep).await.map(|()| body)
    }

    /// The same, a piece at a time.
    pub async fn download(
        &self,
        url: &str,
        rules: &Rules<'_>,
        mut keep: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let getting = async {
            let mut response = self.follow(Url::parse(url).map_err(|_| bad_url())?, rules).await?;
            let too_large = || failed(format!("the reply is larger than {} bytes", rules.max_bytes));
            if response.content_length().is_some_and(|length| length > rules.max_bytes) {
                return Err(too_large());
            }
            let mut bytes = 0;
            while let Some(chunk) = response.chunk().await.map_err(broken)? {
                bytes += chunk.len() as u64;
                if bytes > rules.max_bytes {
                    return Err(too_large());
                }
                keep(&chunk)?;
            }
            Ok(())
        };
        let late = |_| Error::new(Kind::Timeout, format!("the request took more than {:?}", rules.deadline));
        tokio::time::timeout(rules.deadline, getting).await.map_err(late)?
    }

    async fn follow(&self, mut url: Url, rules: &Rules<'_>) -> Result<Response> {
        for _ in 0..=rules.redirects {
            let response =
                self.pinned_client(&url, rules).await?.get(url.clone()).send().await.map_err(broken)?;
            match (
                response.status(),
                response.headers().get(LOCATION).and_then(|target| target.to_str().ok()),
            ) {
                (status, _) if status.is_success() => return Ok(response),
                (status, Some(target)) if status.is_redirection() => {
                    url = url.join(target).map_err(|_| bad_url())?
                }
                (status, _) => {
                    return Err(failed(format!("{} answered {status}", url.host_str().unwrap_or_default())));
                }
            }
        }
        Err(failed("the request was redirected too often"))
    }

    async fn pinned_client(&self, url: &Url, rules: &Rules<'_>) -> Result<Client> {
        let is_plain = url.scheme() == "https" && url.username().is_empty() && url.password().is_none();
        let host = url.host_str().filter(|_| is_plain).ok_or_else(bad_url)?;
        let (resolve, name, port) =
            (self.resolve, host.trim_matches(['[', ']']).to_owned(), url.port().unwrap_or(443));
        let addresses = tokio::task::spawn_blocking(move || resolve(&name, port)).await?;
        let addresses = addresses.map_err(|error| failed(format!("cannot find {host}")).about(error))?;
        if rules.private_host != Some(host) && !addresses.iter().all(|found| address::is_public(found.ip())) {
            return Err(failed(format!("{host} is not on the public internet")));
        }
        let client = builder().resolve_to_addrs(host, &addresses).read_timeout(SILENCE_TIMEOUT);
        match &self.roots {
            Some(roots) => client.tls_certs_only(roots.clone()).build().map_err(broken),
            None => client.build().map_err(broken),
        }
    }
}

/// A request to an address that the operator configured, which may be private or plain HTTP. It follows no
/// redirect, and shares connections with others like it. The caller bounds the reply.
pub fn to_configured(method: Method, url: Url) -> Result<RequestBuilder> {
    static CLIENTS: [OnceLock<Result<Client>>; 2] = [const { OnceLock::new() }; 2];
    let is_secure = url.scheme() == "https";
    let client = CLIENTS[usize::from(is_secure)].get_or_init(|| {
        // Loading the system's roots takes time and memory, which a local model has no use for.
        if is_secure { builder() } else { builder().tls_certs_only([]) }.build().map_err(broken)
    });
    Ok(client.clone()?.request(method, url))
}

fn builder() -> ClientBuilder {
    let client =
        Client::builder().no_gzip().no_proxy().redirect(Policy::none()).connect_timeout(CONNECT_TIMEOUT);
    client.user_agent(concat!("odinn/", env!("CARGO_PKG_VERSION")))
}

fn failed(message: impl Into<String>) -> Error {
    Error::new(Kind::Remote, message)
}

fn bad_url() -> Error {
    failed("the address is not a plain HTTPS URL")
}

/// The URL is left out, since a redirect's may hold a signature.
fn broken(error: reqwest::Error) -> Error {
    failed("the request failed").about(root_cause(&error.without_url()))
}

#[cfg(test)]
mod tests;
