//! Reading the public web.

mod page;
pub mod search;

use std::time::Duration;

use odinn_core::{
    error::{Error, Kind, Result},
    json::Bounded,
    net::{self, FetchRules, Fetched, Private},
    text,
};
use odinn_documents::{Format, Opened};
use odinn_proto::replies::Picture;
use reqwest::Url;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::page::Link;
pub use self::page::Page;
use super::RemoteContext;

const DEADLINE: Duration = Duration::from_secs(20);
const MAX_PAGE_BYTES: usize = 2_000_000;
const MAX_DOCUMENT_BYTES: usize = 16 << 20;
pub const MAX_CHARS: usize = 4_000_000;
const MAX_URL_BYTES: usize = 8192;

/// `policy.security.web`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct WebSecurity {
    pub enabled: bool,
    pub allow_private_network: bool,
    allowed_domains: Vec<String>,
    blocked_domains: Vec<String>,
}

impl Default for WebSecurity {
    fn default() -> Self {
        Self {
            enabled: true,
            allow_private_network: false,
            allowed_domains: Vec::new(),
            blocked_domains: Vec::new(),
        }
    }
}

impl WebSecurity {
    /// A block that covers nothing must not look as if it were in force.
    pub fn check(&self) -> Result<()> {
        let mut domains = self.allowed_domains.iter().chain(&self.blocked_domains);
        match domains.find(|domain| read_domain(domain).is_none() || domain.contains(',')) {
            Some(unfit) => Err(Error::invalid_field(
                "policy.security.web",
                format_args!("{unfit:?} is not one domain"),
            )),
            None => Ok(()),
        }
    }

    /// The operator has named its domain, and so chosen it as a destination.
    pub fn lists(&self, url: &Url) -> bool {
        covers(&self.allowed_domains, url)
    }

    fn admits(&self, url: &Url) -> Result<()> {
        let cause = match covers(&self.blocked_domains, url) {
            true => "that domain is in policy.security.web.blockedDomains",
            false if self.allowed_domains.is_empty() || self.lists(url) => return Ok(()),
            false => "that domain is not in policy.security.web.allowedDomains",
        };
        Err(Error::new(Kind::Policy, cause)
            .about(url.host_str().unwrap_or_default())
            .hint("Change that with `odinn config security set`."))
    }
}

/// People write a domain as `Example.com`, `*.example.com`, `bücher.example` or a whole URL.
fn read_domain(domain: &str) -> Option<Url> {
    Url::parse(&format!(
        "http://{}",
        domain
            .trim()
            .rsplit("://")
            .next()?
            .trim_start_matches(['*', '.'])
    ))
    .ok()
}

fn covers(domains: &[String], url: &Url) -> bool {
    let dotted = |url: &Url| Some(format!(".{}", url.host_str()?.trim_end_matches('.')));
    dotted(url).is_some_and(|host| {
        domains
            .iter()
            .filter_map(|domain| dotted(&read_domain(domain)?))
            .any(|domain| host.ends_with(&domain))
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Fetch {
    url: String,
    #[serde(default)]
    max_chars: Bounded<1, MAX_CHARS, 30_000>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Document {
    /// After any redirects.
    url: String,
    status: u16,
    title: String,
    content: String,
    truncated: bool,
    content_type: String,
    /// Up to 50, those of the main text first.
    links: Vec<Link>,
    /// If the address is that of one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub picture: Option<Picture>,
}

/// As it would be requested, so without its fragment.
pub fn parse_url(text: &str) -> Option<Url> {
    let mut url = Url::parse(text.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && !net::has_user(url))?;
    url.set_fragment(None);
    (url.as_str().len() <= MAX_URL_BYTES).then_some(url)
}

/// Who has chosen the address that a request starts at.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Chooser {
    Caller,
    Odinn,
    /// The rules are not about an address from the configuration, though its redirects are.
    Operator,
}

async fn get<T: Send + 'static>(
    context: &RemoteContext,
    security: &WebSecurity,
    url: Url,
    chooser: Chooser,
    max_bytes: usize,
    read: fn(Fetched) -> Result<T>,
) -> Result<T> {
    let own = url
        .host_str()
        .filter(|_| chooser == Chooser::Operator)
        .map(String::from);
    let admits = |hop: &Url| {
        if own.is_some() && hop.host_str() == own.as_deref() {
            Ok(())
        } else {
            security.admits(hop)
        }
    };
    let private = if security.allow_private_network {
        Private::Any
    } else {
        own.as_deref().map_or(Private::None, Private::Host)
    };
    let rules = FetchRules {
        redirects: 5,
        private,
        admits: Some(&admits),
        starts_at_fixed_origin: chooser != Chooser::Caller,
        decompresses: true,
        max_bytes: max_bytes as u64,
        ..FetchRules::default()
    };
    let getting = async {
        let slot = context.world.web_slots.clone().acquire_owned().await;
        let fetched = context.world.outbound.fetch(url, &rules).await?;
        // Reading goes on past the deadline, and keeps its slot for as long.
        tokio::task::spawn_blocking(move || {
            let _slot = slot;
            read(fetched)
        })
        .await?
    };
    context.world.outbound.within(DEADLINE, getting).await
}

pub async fn fetch(
    context: RemoteContext,
    security: WebSecurity,
    Fetch { url, max_chars }: Fetch,
) -> Result<Document> {
    let url = parse_url(&url).ok_or_else(|| {
        Error::invalid_field(
            "url",
            "expected an http:// or https:// URL of up to 8 KiB, without a user name",
        )
    })?;
    let (fetched, page) = get(
        &context,
        &security,
        url,
        Chooser::Caller,
        MAX_DOCUMENT_BYTES,
        |fetched| {
            let page = Format::of(&fetched.body)
                .is_none()
                .then(|| read_page(&fetched))
                .transpose()?;
            Ok((fetched, page))
        },
    )
    .await?;
    let (page, picture) = match page {
        Some(page) => (page, None),
        None => match context.world.opener.open(&fetched.body).await? {
            Opened::Text(text) => (
                Page {
                    text,
                    ..Page::default()
                },
                None,
            ),
            Opened::Picture(picture) => (Page::default(), Some(picture)),
        },
    };
    let Page {
        title,
        text,
        links,
        is_cut,
    } = page;
    let content = text::first_chars(&text, max_chars.get());
    Ok(Document {
        url: fetched.url.to_string(),
        status: fetched.status.as_u16(),
        title,
        truncated: is_cut || content.len() < text.len(),
        content: content.into(),
        content_type: text::first_bytes(fetched.header("content-type").unwrap_or_default(), 256)
            .into(),
        links,
        picture,
    })
}

fn read_page(fetched: &Fetched) -> Result<Page> {
    if fetched.body.len() > MAX_PAGE_BYTES {
        return Err(Error::new(
            Kind::Remote,
            format!("the reply is larger than {MAX_PAGE_BYTES} bytes"),
        )
        .hint("Fetch a smaller page."));
    }
    Page::of(fetched)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_domain_covers_itself_and_what_is_below_it() {
        for (domain, host, expected) in [
            ("Example.com", "docs.example.com.", true),
            ("*.example.com", "example.com", true),
            ("https://example.com/path", "EXAMPLE.com:8443", true),
            ("bücher.example", "xn--bcher-kva.example", true),
            ("example.com", "notexample.com", false),
            ("example.com", "example.com.evil.test", false),
            ("", "example.com", false),
        ] {
            assert_eq!(
                covers(
                    &[domain.into()],
                    &parse_url(&format!("https://{host}/")).unwrap()
                ),
                expected,
                "{domain} {host}"
            );
        }
    }
}
