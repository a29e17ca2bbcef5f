//! The one way out to the network.
//!
//! Each hop's name is resolved once, every answer is checked, and the connection goes to those very
//! addresses. No proxy variable or setting can move a request.

mod address;

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use reqwest::header::{HeaderMap, LOCATION};
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, ClientBuilder, Method, RequestBuilder, Response, StatusCode, Url};

use crate::error::{Error, Kind, Result, root_cause};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(120);

const MAX_CLIENTS: usize = 8;

type Resolver = dyn Fn(&str, u16) -> io::Result<Vec<SocketAddr>> + Send + Sync;

type Judge<'a> = dyn Fn(&Url) -> Result<()> + Sync + 'a;

/// Only a test can make one that differs from [`Self::system`].
#[derive(Clone)]
pub struct Outbound {
    resolve: Arc<Resolver>,
    is_public: fn(IpAddr) -> bool,
    /// `None` for those of the operating system.
    roots: Option<Vec<Certificate>>,
    longest_deadline: Duration,
    /// Making a client reads the system's roots from the disk, so the latest are kept, with their connections.
    clients: Arc<Mutex<HashMap<Pin, Client>>>,
}

/// A host, its checked addresses, whether it is reached by TLS, and whether replies are decompressed.
type Pin = (String, Vec<SocketAddr>, bool, bool);

/// What one caller allows. By default that is HTTPS to a public address, without redirects.
#[derive(Clone, Default)]
pub struct Rules<'a> {
    pub method: Method,
    /// With none allowed, a redirect is the reply.
    pub redirects: usize,
    pub private: Private<'a>,
    /// Judges each hop, which may then be plain HTTP too.
    pub admits: Option<&'a Judge<'a>>,
    pub headers: HeaderMap,
    pub body: Option<String>,
    /// The only authorities to trust.
    pub roots: Option<Vec<Certificate>>,
    pub decompresses: bool,
    /// Counted after any decompression.
    pub max_bytes: u64,
}

/// Which addresses may be other than public.
#[derive(Clone, Copy, Default)]
pub enum Private<'a> {
    #[default]
    None,
    Host(&'a str),
    /// This one, which is dialled without asking DNS.
    Address(IpAddr),
    Any,
}

pub struct Fetched {
    /// After any redirects.
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Fetched {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok().map(str::trim)
    }
}

impl Outbound {
    pub fn system() -> Self {
        let resolve = Arc::new(|host: &str, port| Ok((host, port).to_socket_addrs()?.collect()));
        Self {
            resolve,
            is_public: address::is_public,
            roots: None,
            longest_deadline: Duration::MAX,
            clients: Arc::default(),
        }
    }

    /// One deadline for all that `work` does: waiting its turn, DNS, every hop and every page.
    pub async fn within<T>(&self, deadline: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
        let deadline = deadline.min(self.longest_deadline);
        let late = |_| {
            Error::new(Kind::Timeout, format!("the request took more than {deadline:?}"))
                .hint("Try again later.")
        };
        tokio::time::timeout(deadline, work).await.map_err(late)?
    }

    /// A reply, whatever its status.
    pub async fn fetch(&self, url: Url, rules: &Rules<'_>) -> Result<Fetched> {
        let (response, mut body) = (self.follow(url, rules).await?, Vec::new());
        let (url, status, headers) = (response.url().clone(), response.status(), response.headers().clone());
        let keep = |piece: &[u8]| {
            body.extend_from_slice(piece);
            Ok(())
        };
        read(response, rules.max_bytes, keep).await.map(|()| Fetched { url, status, headers, body })
    }

    /// The body of a `GET` that succeeds, a piece at a time.
    pub async fn download(
        &self,
        url: &str,
        rules: &Rules<'_>,
        keep: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let response = self.follow(Url::parse(url).map_err(|_| bad_url())?, rules).await?;
        match response.status() {
            status if status.is_success() => read(response, rules.max_bytes, keep).await,
            status => {
                Err(failed(format!("{} answered {status}", response.url().host_str().unwrap_or_default())))
            }
        }
    }

    async fn follow(&self, mut url: Url, rules: &Rules<'_>) -> Result<Response> {
        for _ in 0..=rules.redirects {
            let request = self
                .pinned_client(&url, rules)
                .await?
                .request(rules.method.clone(), url.clone())
                .headers(rules.headers.clone());
            let response = rules
                .body
                .clone()
                .into_iter()
                .fold(request, RequestBuilder::body)
                .send()
                .await
                .map_err(broken)?;
            match response
                .headers()
                .get(LOCATION)
                .filter(|_| response.status().is_redirection() && rules.redirects > 0)
            {
                Some(target) => {
                    url = url.join(&String::from_utf8_lossy(target.as_bytes())).map_err(|_| bad_url())?
                }
                None => return Ok(response),
            }
        }
        Err(failed("the request was redirected too often"))
    }

    async fn pinned_client(&self, url: &Url, rules: &Rules<'_>) -> Result<Client> {
        let is_secure = url.scheme() == "https";
        let is_plain = (is_secure || url.scheme() == "http" && rules.admits.is_some()) && !has_user(url);
        let host = url.host_str().filter(|_| is_plain).ok_or_else(bad_url)?;
        rules.admits.map_or(Ok(()), |admits| admits(url))?;
        let addresses =
            self.addresses(host, url.port_or_known_default().unwrap_or(443), rules.private).await?;
        let pin = rules
            .roots
            .is_none()
            .then(|| (host.to_owned(), addresses.clone(), is_secure, rules.decompresses));
        let kept = || self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = pin.as_ref().and_then(|pin| kept().get(pin).cloned()) {
            return Ok(client);
        }
        let client = builder()
            .resolve_to_addrs(host, &addresses)
            .read_timeout(SILENCE_TIMEOUT)
            .gzip(rules.decompresses);
        let client = match rules
            .roots
            .clone()
            .or_else(|| self.roots.clone())
            .or_else(|| (!is_secure).then(Vec::new))
        {
            Some(roots) => client.tls_certs_only(roots),
            None => client,
        };
        let client = tokio::task::spawn_blocking(|| client.build()).await?.map_err(broken)?;
        let mut kept = kept();
        if kept.len() >= MAX_CLIENTS {
            kept.clear();
        }
        kept.extend(pin.map(|pin| (pin, client.clone())));
        Ok(client)
    }

    async fn addresses(&self, host: &str, port: u16, private: Private<'_>) -> Result<Vec<SocketAddr>> {
        let may_be_private = match private {
            Private::Address(address) => return Ok(vec![(address, port).into()]),
            Private::Host(named) => named == host,
            Private::Any => true,
            Private::None => false,
        };
        let refusal = || {
            let hint = "For web tools, `odinn config security set --surface web --allow-private-network true --confirm-impact` permits it.";
            Error::new(Kind::Policy, "the address is not on the public internet").about(host).hint(hint)
        };
        if !may_be_private && address::is_local_name(host) {
            return Err(refusal());
        }
        let (resolve, name) = (self.resolve.clone(), host.trim_matches(['[', ']']).to_owned());
        let addresses = match name.parse::<IpAddr>() {
            Ok(literal) => Ok(vec![(literal, port).into()]),
            Err(_) => tokio::task::spawn_blocking(move || resolve(&name, port)).await?,
        };
        let addresses = addresses
            .map_err(|error| failed("the host cannot be found").about(format_args!("{host}: {error}")))?;
        if may_be_private || addresses.iter().all(|found| (self.is_public)(found.ip())) {
            Ok(addresses)
        } else {
            Err(refusal())
        }
    }
}

async fn read(
    mut response: Response,
    max_bytes: u64,
    mut keep: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let too_large =
        || failed(format!("the reply is larger than {max_bytes} bytes")).hint("Ask for something smaller.");
    if response.content_length().is_some_and(|length| length > max_bytes) {
        return Err(too_large());
    }
    let mut bytes = 0;
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        bytes += chunk.len() as u64;
        if bytes > max_bytes {
            return Err(too_large());
        }
        keep(&chunk)?;
    }
    Ok(())
}

/// A request to an address that the operator configured, which may be private or plain HTTP. It follows no
/// redirect, and shares connections with others like it. The caller bounds the reply.
pub fn to_configured(method: Method, url: Url) -> Result<RequestBuilder> {
    Ok(configured_client(&url)?.request(method, url))
}

pub fn configured_client(url: &Url) -> Result<Client> {
    static CLIENTS: [OnceLock<Result<Client>>; 2] = [const { OnceLock::new() }; 2];
    let is_secure = url.scheme() == "https";
    let client = CLIENTS[usize::from(is_secure)].get_or_init(|| {
        // Loading the system's roots takes time and memory, which a local model has no use for.
        if is_secure { builder() } else { builder().tls_certs_only([]) }.build().map_err(broken)
    });
    client.clone()
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host == "localhost"
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

pub fn has_user(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
}

fn builder() -> ClientBuilder {
    let client =
        Client::builder().no_gzip().no_proxy().redirect(Policy::none()).connect_timeout(CONNECT_TIMEOUT);
    client.user_agent(format!("odinn/{}", odinn_proto::VERSION))
}

fn failed(message: impl Into<String>) -> Error {
    Error::new(Kind::Remote, message)
}

fn bad_url() -> Error {
    failed("the address has a scheme that is not allowed here, or a user name")
        .hint("Use a plain https:// URL.")
}

/// The URL is left out, since a redirect's may hold a signature.
fn broken(error: reqwest::Error) -> Error {
    let how = if error.is_connect() {
        "the host cannot be reached"
    } else {
        "the reply broke off, or is malformed"
    };
    failed(how).about(root_cause(&error.without_url()))
}

#[cfg(test)]
pub mod mock;
#[cfg(test)]
mod tests;
