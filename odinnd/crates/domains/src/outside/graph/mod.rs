//! Reading one Microsoft 365 account through Graph.

pub mod calendar;
pub mod mail;

use odinn_core::{
    error::{Context, Error, Kind, Result},
    json::items,
    net::FetchRules,
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{
    Url,
    header::{ACCEPT, HeaderMap, HeaderName, HeaderValue},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    RemoteContext,
    remote::{DEADLINE, MAX_BYTES, clean, text_of},
    web::Page,
};

const ORIGIN: &str = "https://graph.microsoft.com";
const PROVIDER: &str = "microsoft-graph";
const PREFERENCES: &str =
    r#"IdType="ImmutableId", outlook.body-content-type="text", outlook.timezone="UTC""#;
const MAX_PAGES: usize = 5;
const MAX_ID_BYTES: usize = 1024;
const MAX_BODY_BYTES: usize = 128 << 10;

/// As another result gave it.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
struct Id(String);

impl TryFrom<String> for Id {
    type Error = &'static str;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        let is_fit = (1..=MAX_ID_BYTES).contains(&id.len())
            && !id.contains(char::is_control)
            && id != "."
            && id != "..";
        is_fit
            .then_some(Self(id))
            .ok_or("expected an id of up to 1,024 bytes from an earlier result")
    }
}

impl Id {
    fn of(value: &Value) -> Option<Self> {
        value.as_str()?.to_owned().try_into().ok()
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FromGraph<T> {
    provider_id: &'static str,
    account_id: String,
    #[serde(flatten)]
    found: T,
}

/// An item of a list, with its account.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Owned<T> {
    account_id: String,
    #[serde(flatten)]
    item: T,
}

#[derive(Serialize, JsonSchema)]
struct Ready {
    status: &'static str,
}

const READY: Ready = Ready { status: "ready" };

/// One call's reading of the account.
struct Account<'a> {
    context: &'a RemoteContext,
    id: String,
}

impl<'a> Account<'a> {
    fn open(context: &'a RemoteContext, named: Option<String>) -> Result<Self> {
        let id = context.config().microsoft_graph.account_id();
        if named.is_some_and(|named| !named.eq_ignore_ascii_case(&id)) {
            return Err(
                Error::new(Kind::Policy, "that is not the configured account")
                    .hint("Leave `accountId` out."),
            );
        }
        Ok(Self { context, id })
    }

    async fn read<T>(&self, work: impl Future<Output = Result<T>>) -> Result<FromGraph<T>> {
        let found = self.context.world.outbound.within(DEADLINE, work).await?;
        Ok(FromGraph {
            provider_id: PROVIDER,
            account_id: self.id.clone(),
            found,
        })
    }

    fn url(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Url> {
        let encode = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
        let path: String = path
            .iter()
            .map(|segment| format!("/{}", encode(segment)))
            .collect();
        let query: Vec<_> = query
            .iter()
            .map(|(name, value)| format!("{name}={}", encode(value)))
            .collect();
        Url::parse(&format!(
            "{ORIGIN}/v1.0/users/{}{path}?{}",
            self.id,
            query.join("&")
        ))
        .context("form the request")
    }

    async fn get(&self, url: Url) -> Result<Value> {
        let headers = [
            (ACCEPT, "application/json"),
            (HeaderName::from_static("prefer"), PREFERENCES),
        ];
        let headers = HeaderMap::from_iter(
            headers.map(|(name, value)| (name, HeaderValue::from_static(value))),
        );
        let rules = FetchRules {
            headers,
            decompresses: true,
            max_bytes: MAX_BYTES,
            ..FetchRules::default()
        };
        self.context
            .world
            .graph
            .get(
                self.context,
                url,
                self.context.config().microsoft_graph.token_env(),
                rules,
            )
            .await
    }

    async fn one<T>(&self, url: Url, shape: fn(&Value) -> Option<T>) -> Result<T> {
        shape(&self.get(url).await?).ok_or_else(|| self.malformed())
    }

    /// Up to `limit` items, and whether more remain. One that `shape` can make nothing of is left
    /// out.
    async fn list<T>(
        &self,
        first: Url,
        limit: usize,
        shape: fn(&Value) -> Option<T>,
    ) -> Result<(Vec<T>, bool)> {
        let mut found = Vec::new();
        let mut next = Some(first);
        for _ in 0..MAX_PAGES {
            let Some(url) = next.take_if(|_| found.len() < limit) else {
                break;
            };
            let page = self.get(url).await?;
            found.extend(
                page["value"]
                    .as_array()
                    .ok_or_else(|| self.malformed())?
                    .iter()
                    .filter_map(shape),
            );
            // The token goes wherever the link leads.
            let on_graph = |link: &str| {
                Url::parse(link)
                    .ok()
                    .filter(|url| url.origin().ascii_serialization() == ORIGIN)
            };
            next = page["@odata.nextLink"]
                .as_str()
                .map(|link| on_graph(link).ok_or_else(|| self.malformed()))
                .transpose()?;
        }
        let has_more = next.is_some() || found.len() > limit;
        found.truncate(limit);
        Ok((found, has_more))
    }

    fn own<T>(&self, items: Vec<T>) -> Vec<Owned<T>> {
        items
            .into_iter()
            .map(|item| Owned {
                account_id: self.id.clone(),
                item,
            })
            .collect()
    }

    fn malformed(&self) -> Error {
        self.context.world.graph.malformed()
    }
}

fn address(party: &Value) -> Option<String> {
    text_of(&party["emailAddress"]["address"], 320)
}

fn addresses(parties: &Value, most: usize) -> Vec<String> {
    items(parties).filter_map(address).take(most).collect()
}

/// Text was asked for, but HTML may come all the same.
fn body_text(item: &Value) -> String {
    let content = item["body"]["content"].as_str().unwrap_or_default();
    match item["body"]["contentType"]
        .as_str()
        .is_some_and(|kind| kind.eq_ignore_ascii_case("html"))
    {
        true => clean(&Page::of_html(content, None).text, MAX_BODY_BYTES),
        false => clean(content, MAX_BODY_BYTES),
    }
}
