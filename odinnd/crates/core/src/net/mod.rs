//! The one way out to the network.
//!
//! Each hop's name is resolved once, every answer is checked, and the connection goes to those very
//! addresses. Behind a proxy the check is the same, but the proxy makes the connection.

mod address;
mod clients;
mod network;
mod stream;

use std::{
    io,
    net::{IpAddr, SocketAddr, ToSocketAddrs},
    sync::{Arc, OnceLock},
    time::Duration,
};

use reqwest::{
    Certificate, Client, Method, RequestBuilder, Response, StatusCode, Url,
    header::{HeaderMap, LOCATION},
};

use self::clients::{Clients, Recipe};
pub use self::network::{CaFile, Network, NetworkSection, ProxyVariables};
use crate::error::{Error, Kind, Result, root_cause};

const SILENCE_TIMEOUT: Duration = Duration::from_secs(120);

type NetworkSource = dyn Fn() -> Network + Send + Sync;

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
    proxy_variables: Arc<ProxyVariables>,
    network: Arc<OnceLock<Box<NetworkSource>>>,
    clients: Arc<Clients>,
}

/// Why a request got no reply.
pub struct Breakdown {
    pub cause: String,
    /// If the way there is at fault, and not the server.
    pub hint: Option<&'static str>,
}

/// What one caller allows. By default that is HTTPS to a public address, without redirects.
#[derive(Clone, Default)]
pub struct FetchRules<'a> {
    pub method: Method,
    /// With none allowed, a redirect is the reply.
    pub redirects: usize,
    pub private: Private<'a>,
    /// Judges each hop, which may then be plain HTTP too.
    pub admits: Option<&'a Judge<'a>>,
    /// The first hop is one of Odinn's own choosing, such as a search engine. Without `admits`, all
    /// are.
    pub starts_at_fixed_origin: bool,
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

impl Private<'_> {
    fn covers(self, host: &str) -> bool {
        match self {
            Self::Host(named) => named == host,
            Self::Address(_) | Self::Any => true,
            Self::None => false,
        }
    }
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
            proxy_variables: Arc::new(ProxyVariables::inherited()),
            network: Arc::default(),
            clients: Arc::default(),
        }
    }

    /// From now on it and its clones ask `source` for the settings in force. Only the first call
    /// counts.
    pub fn follow(&self, source: impl Fn() -> Network + Send + Sync + 'static) {
        self.network.get_or_init(|| Box::new(source));
    }

    pub fn network(&self) -> Network {
        self.network
            .get()
            .map(|source| source())
            .unwrap_or_default()
    }

    /// For an address that the operator configured, which may be private or plain HTTP. The client
    /// follows no redirect, and shares connections with others like it. The caller bounds the
    /// reply.
    pub async fn client_for_configured(&self, url: &Url) -> Result<Client> {
        self.clients
            .get(self.recipe_for(url)?, self.roots.clone())
            .await
    }

    /// It quotes no more of the URL than its host, since a path or a redirect may hold a
    /// credential.
    pub fn diagnose(&self, error: reqwest::Error) -> Breakdown {
        let host = error
            .url()
            .map(|url| format!("{}: ", url.authority()))
            .unwrap_or_default();
        let proxy = error
            .url()
            .and_then(|url| self.recipe_for(url).ok()?.proxy)
            .filter(|_| error.is_connect());
        let error = error.without_url();
        let cause = format!("{host}{}", root_cause(&error));
        // The verdict on a certificate comes wrapped in an I/O error, which hides its type.
        let hint = if cause.contains("certificate") {
            Some(
                "If a proxy or your own authority signs it, run `odinn config set network.caFile \
                 FILE`.",
            )
        } else {
            proxy
                .as_ref()
                .map(|_| "Check the proxy and its password, or add the host to `network.noProxy`.")
        };
        match proxy {
            Some(proxy) => {
                let name = proxy.host_str().unwrap_or_default();
                let port = proxy.port_or_known_default().unwrap_or_default();
                Breakdown {
                    cause: format!("{cause} (through the proxy {name}:{port})"),
                    hint,
                }
            }
            None => Breakdown { cause, hint },
        }
    }

    fn recipe_for(&self, url: &Url) -> Result<Recipe> {
        let network = self.network();
        let proxy = network.proxy_for(url, &self.proxy_variables)?;
        let uses_tls = url.scheme() == "https"
            || proxy
                .as_ref()
                .is_some_and(|proxy| proxy.scheme() == "https");
        Ok(Recipe {
            proxy,
            uses_tls,
            ca_file: network.ca_file().filter(|_| uses_tls),
            ..Recipe::default()
        })
    }

    fn unreachable(&self, error: reqwest::Error) -> Error {
        if !error.is_connect() {
            return broken(error);
        }
        let Breakdown { cause, hint } = self.diagnose(error);
        hint.into_iter().fold(
            failed("the host cannot be reached").about(cause),
            Error::hint,
        )
    }

    /// One deadline for all that `work` does: waiting its turn, DNS, every hop and every page.
    pub async fn within<T>(
        &self,
        deadline: Duration,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let deadline = deadline.min(self.longest_deadline);
        let late = |_| {
            Error::new(
                Kind::Timeout,
                format!("the request took more than {deadline:?}"),
            )
            .hint("Try again later.")
        };
        tokio::time::timeout(deadline, work).await.map_err(late)?
    }

    /// A reply, whatever its status.
    pub async fn fetch(&self, url: Url, rules: &FetchRules<'_>) -> Result<Fetched> {
        let response = self.request(url, rules).await?;
        let mut body = Vec::new();
        let url = response.url().clone();
        let status = response.status();
        let headers = response.headers().clone();
        let keep = |piece: &[u8]| {
            body.extend_from_slice(piece);
            Ok(())
        };
        read(response, rules.max_bytes, keep)
            .await
            .map(|()| Fetched {
                url,
                status,
                headers,
                body,
            })
    }

    /// The body of a `GET` that succeeds, a piece at a time.
    pub async fn download(
        &self,
        url: &str,
        rules: &FetchRules<'_>,
        keep: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let response = self
            .request(Url::parse(url).map_err(|_| bad_url())?, rules)
            .await?;
        match response.status() {
            status if status.is_success() => read(response, rules.max_bytes, keep).await,
            status => Err(failed(format!(
                "{} answered {status}",
                response.url().host_str().unwrap_or_default()
            ))),
        }
    }

    async fn request(&self, mut url: Url, rules: &FetchRules<'_>) -> Result<Response> {
        for hop in 0..=rules.redirects {
            let is_fixed = rules.admits.is_none() || rules.starts_at_fixed_origin && hop == 0;
            let request = self
                .checked_client(&url, rules, is_fixed)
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
                .map_err(|error| self.unreachable(error))?;
            match response
                .headers()
                .get(LOCATION)
                .filter(|_| response.status().is_redirection() && rules.redirects > 0)
            {
                Some(target) => {
                    url = url
                        .join(&String::from_utf8_lossy(target.as_bytes()))
                        .map_err(|_| bad_url())?
                }
                None => return Ok(response),
            }
        }
        Err(failed("the request was redirected too often"))
    }

    /// `is_fixed` if neither a model nor a page can have chosen the host.
    async fn checked_client(
        &self,
        url: &Url,
        rules: &FetchRules<'_>,
        is_fixed: bool,
    ) -> Result<Client> {
        let is_secure = url.scheme() == "https";
        let is_plain =
            (is_secure || url.scheme() == "http" && rules.admits.is_some()) && !has_user(url);
        let host = url.host_str().filter(|_| is_plain).ok_or_else(bad_url)?;
        rules.admits.map_or(Ok(()), |admits| admits(url))?;
        let port = url.port_or_known_default().unwrap_or(443);
        let mut recipe = self.recipe_for(url)?;
        recipe.decompresses = rules.decompresses;
        recipe.read_timeout = Some(SILENCE_TIMEOUT);
        // A proxy would dial the name, and not the one address that was allowed.
        recipe
            .proxy
            .take_if(|_| matches!(rules.private, Private::Address(_)));
        match self.addresses(host, port, rules.private).await {
            Ok(addresses) if recipe.proxy.is_none() => recipe.pin = Some((host.into(), addresses)),
            Ok(_) => {}
            Err(error) if recipe.proxy.is_none() || error.kind != Kind::Remote => {
                return Err(error);
            }
            // Behind a proxy, often only the proxy can look names up.
            Err(_) if is_fixed || rules.private.covers(host) => {}
            Err(error) => {
                return Err(error.hint(
                    "Odinn must look a name up itself to know that it is public. To leave that to \
                     the proxy, run `odinn config security set --surface web \
                     --allow-private-network true --confirm-impact`.",
                ));
            }
        }
        match &rules.roots {
            Some(roots) => {
                Recipe {
                    ca_file: None,
                    ..recipe
                }
                .make(Some(roots.clone()))
                .await
            }
            None => self.clients.get(recipe, self.roots.clone()).await,
        }
    }

    async fn addresses(
        &self,
        host: &str,
        port: u16,
        private: Private<'_>,
    ) -> Result<Vec<SocketAddr>> {
        if let Private::Address(address) = private {
            return Ok(vec![(address, port).into()]);
        }
        let may_be_private = private.covers(host);
        let refusal = || {
            let hint = "For web tools, `odinn config security set --surface web \
                        --allow-private-network true --confirm-impact` permits it.";
            Error::new(Kind::Policy, "the address is not on the public internet")
                .about(host)
                .hint(hint)
        };
        if !may_be_private && address::is_local_name(host) {
            return Err(refusal());
        }
        let resolve = self.resolve.clone();
        let name = host.trim_matches(['[', ']']).to_owned();
        let addresses = match name.parse::<IpAddr>() {
            Ok(literal) => Ok(vec![(literal, port).into()]),
            Err(_) => tokio::task::spawn_blocking(move || resolve(&name, port)).await?,
        };
        let addresses = addresses.map_err(|error| {
            failed("the host cannot be found").about(format_args!("{host}: {error}"))
        })?;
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
    let too_large = || {
        failed(format!("the reply is larger than {max_bytes} bytes"))
            .hint("Ask for something smaller.")
    };
    if response
        .content_length()
        .is_some_and(|length| length > max_bytes)
    {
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

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host == "localhost"
        || host
            .trim_matches(['[', ']'])
            .parse::<IpAddr>()
            .is_ok_and(|address| address.is_loopback())
}

pub fn has_user(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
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
    failed("the reply broke off, or is malformed").about(root_cause(&error.without_url()))
}

#[cfg(feature = "testing")]
pub mod mock;
#[cfg(test)]
mod tests;
