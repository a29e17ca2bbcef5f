//! Reading one Microsoft 365 account through Graph.

mod calendar;
mod mail;
pub mod sign_in;

use odinn_core::{
    error::{Context, Error, Result},
    json::items,
    net::FetchRules,
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{
    Url,
    header::{ACCEPT, HeaderMap, HeaderName, HeaderValue},
};

use serde_json::Value;

use super::{
    RemoteContext,
    config::Graph,
    remote::{DEADLINE, MAX_BYTES, TOKEN_REJECTED, text_of},
    web::Page,
};

const ORIGIN: &str = "https://graph.microsoft.com";
pub const PROVIDER: &str = "microsoft-graph";
const PREFERENCES: &str =
    r#"IdType="ImmutableId", outlook.body-content-type="text", outlook.timezone="UTC""#;
const MAX_PAGES: usize = 5;

/// One call's reading of the account.
pub struct Account<'a> {
    context: &'a RemoteContext,
    pub id: String,
}

impl<'a> Account<'a> {
    pub fn of(context: &'a RemoteContext) -> Self {
        Self {
            context,
            id: context.config().microsoft_graph.account_id(),
        }
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.context.world.outbound.within(DEADLINE, work).await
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
        let user = if self.id == Graph::ME {
            self.id.clone()
        } else {
            format!("users/{}", self.id)
        };
        Url::parse(&format!("{ORIGIN}/v1.0/{user}{path}?{}", query.join("&")))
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
        let RemoteContext { world, .. } = self.context;
        let config = &self.context.config().microsoft_graph;
        if config.client_id.is_empty() {
            return world
                .graph
                .get(self.context, url, config.token_env(), rules)
                .await;
        }
        let token = world.graph_sign_in.token(self.context).await?;
        let reply = world
            .graph
            .get_with(self.context, url, Some(token), sign_in::AGAIN, rules)
            .await;
        if reply
            .as_ref()
            .is_err_and(|error| error.code == Some(TOKEN_REJECTED))
        {
            world.graph_sign_in.drop_token().await;
        }
        reply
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
        true => Page::of_html(content, None).text,
        false => content.into(),
    }
}
