//! Searching through DuckDuckGo's plain page, or through a SearXNG of the operator's.

use odinn_core::{
    clock::Time,
    error::{Error, Kind, Result},
    json::{Bounded, Text},
    net::Fetched,
};
use reqwest::Url;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Chooser, WebSecurity,
    page::{self, phrase},
    parse_url,
};
use crate::outside::RemoteContext;

const DUCKDUCKGO: &str = "https://html.duckduckgo.com/html/";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Search {
    query: Text<2048>,
    #[serde(default)]
    limit: Bounded<1, 10, 5>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Findings {
    query: String,
    results: Vec<Finding>,
    /// `duckduckgo` or `searxng`.
    source: &'static str,
    fetched_at: Time,
}

#[derive(Serialize, JsonSchema)]
struct Finding {
    title: String,
    url: String,
    snippet: String,
}

pub async fn search(
    context: RemoteContext,
    security: WebSecurity,
    Search { query, limit }: Search,
) -> Result<Findings> {
    let query = query.trim().to_owned();
    if query.is_empty() {
        return Err(Error::invalid_field("query", "it is blank"));
    }
    let searxng = &context.config().searxng;
    let named = searxng
        .enabled
        .then(|| searxng.url.clone())
        .or(std::env::var("ODINN_SEARCH_ENDPOINT")
            .ok()
            .filter(|url| !url.is_empty()));
    let unfit = || {
        Error::invalid("ODINN_SEARCH_ENDPOINT is not an http:// or https:// URL")
            .hint("Correct it, and restart the daemon.")
    };
    let mut url = parse_url(named.as_deref().unwrap_or(DUCKDUCKGO)).ok_or_else(unfit)?;
    url.query_pairs_mut().append_pair("q", &query);
    if searxng.enabled {
        url.set_path(&format!(
            "{}/search",
            url.path().trim_end_matches('/').trim_end_matches("/search")
        ));
        url.query_pairs_mut().append_pair("format", "json");
    }
    let (source, read): (_, fn(_) -> _) = if searxng.enabled {
        ("searxng", read_searxng)
    } else {
        ("duckduckgo", read_duckduckgo)
    };
    let chooser = if named.is_some() {
        Chooser::Operator
    } else {
        Chooser::Odinn
    };
    let mut results = super::get(
        &context,
        &security,
        url,
        chooser,
        super::MAX_PAGE_BYTES,
        read,
    )
    .await?;
    results.truncate(limit.get());
    Ok(Findings {
        query,
        results,
        source,
        fetched_at: Time::now(),
    })
}

fn finding(title: &str, url: &str, snippet: &str) -> Option<Finding> {
    Some(Finding {
        title: phrase(title, 1024),
        url: parse_url(url)?.into(),
        snippet: phrase(snippet, 2048),
    })
}

fn read_searxng(reply: Fetched) -> Result<Vec<Finding>> {
    let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    let results = body["results"]
        .as_array()
        .filter(|_| reply.status == 200)
        .ok_or_else(|| {
            let cause = format!(
                "SearXNG gave no list of results ({})",
                reply.status.as_u16()
            );
            Error::new(Kind::Remote, cause)
                .hint("Check its URL, and that `json` is among its search.formats.")
        })?;
    if results.is_empty() && body["unresponsive_engines"][0].is_array() {
        return Err(Error::new(
            Kind::Remote,
            "SearXNG found nothing, and some of its engines did not answer",
        )
        .about(phrase(&body["unresponsive_engines"].to_string(), 300))
        .hint("Try later, or give it other engines."));
    }
    let read = |one: &Value| {
        finding(
            one["title"].as_str()?,
            one["url"].as_str()?,
            one["content"].as_str().unwrap_or_default(),
        )
    };
    Ok(results.iter().filter_map(read).collect())
}

fn read_duckduckgo(reply: Fetched) -> Result<Vec<Finding>> {
    let (document, _) = page::parse(&String::from_utf8_lossy(&reply.body));
    let is_challenge = document
        .select("#challenge-form, .anomaly-modal__modal, [class*=captcha], form[action*=anomaly]")
        .exists();
    if reply.status != 200 || is_challenge {
        let cause = format!(
            "the search engine refused to search, or asked for proof of a human ({})",
            reply.status.as_u16()
        );
        return Err(Error::new(Kind::Remote, cause)
            .hint("Try later, or use your own with `odinn config integration add searxng`."));
    }
    if !document
        .select(".result__a, .results, [class*=no-result]")
        .exists()
    {
        return Err(Error::new(
            Kind::Remote,
            "the search engine's reply is no page of results",
        ));
    }
    document.select(".result--ad").remove();
    let unwrap = |link: Url| {
        link.query_pairs()
            .find(|(name, _)| name == "uddg")
            .map_or(link.to_string(), |(_, target)| target.into())
    };
    let parts: Vec<_> = document
        .select(".result__a, .result__snippet")
        .iter()
        .collect();
    let titles = parts
        .iter()
        .enumerate()
        .filter(|(_, part)| part.has_class("result__a"));
    let findings = titles.filter_map(|(index, title)| {
        let snippet = parts
            .get(index + 1)
            .filter(|next| next.has_class("result__snippet"))
            .map(|next| next.text());
        finding(
            &title.text(),
            &unwrap(reply.url.join(&title.attr("href")?).ok()?),
            &snippet.unwrap_or_default(),
        )
    });
    Ok(findings.collect())
}
