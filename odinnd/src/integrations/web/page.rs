//! A reply as text that a person or a model can read.

use std::sync::LazyLock;

use dom_query::Document;
use encoding_rs::{Encoding, UTF_8};
use regex::bytes::Regex;
use reqwest::Url;
use schemars::JsonSchema;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::integrations::remote::clean;
use crate::net::Fetched;

/// Parsing takes the square of a page's depth, so it is bounded. That is far more than the text that is returned.
const MAX_TAGS: usize = 30_000;
const MAX_LINKS: usize = 50;
const UNSEEN: &str = "script, style, noscript, template, svg, iframe, head";

static CHARSET: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?i-u)charset\s*=\s*["']?([\w.:-]+)"#).expect("the pattern is valid"));

#[derive(Default)]
pub struct Page {
    pub title: String,
    pub text: String,
    pub links: Vec<Link>,
    pub is_cut: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Link {
    text: String,
    url: String,
}

/// On one line.
pub fn phrase(text: &str, max_bytes: usize) -> String {
    clean(&text.split_whitespace().collect::<Vec<_>>().join(" "), max_bytes)
}

/// Says too whether some of it was left out.
pub fn parse(html: &str) -> (Document, bool) {
    let end = html.match_indices('<').nth(MAX_TAGS).map(|(at, _)| at);
    (Document::from(&html[..end.unwrap_or(html.len())]), end.is_some())
}

impl Page {
    pub fn of(fetched: &Fetched) -> Result<Self> {
        let declared = fetched.header("content-type").unwrap_or("text/plain");
        let kind = declared.split(';').next().unwrap_or_default().trim().to_lowercase();
        let is_html = kind.contains("html");
        // A page states its charset in its header or, if it is HTML, near its start.
        let start = if is_html { &fetched.body[..fetched.body.len().min(4096)] } else { &[] };
        let stated = [declared.as_bytes(), start]
            .into_iter()
            .find_map(|place| Encoding::for_label(&CHARSET.captures(place)?[1]));
        let (text, ..) = stated.unwrap_or(UTF_8).decode(&fetched.body);
        let is_text = kind.starts_with("text/")
            || ["json", "xml", "javascript", "yaml", "toml"].iter().any(|form| kind.ends_with(form));
        if !is_text || text.contains('\0') {
            return Err(Error::invalid("the page is binary, not text")
                .about(phrase(&kind, 100))
                .hint("Only text and HTML can be read."));
        }
        Ok(if is_html {
            Self::of_html(&text, Some(&fetched.url))
        } else {
            Self { text: clean(&text, usize::MAX), ..Self::default() }
        })
    }

    pub fn of_html(html: &str, address: Option<&Url>) -> Self {
        let (document, is_cut) = parse(html);
        let title = phrase(&document.select_single("title").text(), 1024);
        document.select(UNSEEN).remove();
        let mut links: Vec<Link> = Vec::new();
        for anchor in document.select("a[href]").iter() {
            let url = address
                .zip(anchor.attr("href"))
                .and_then(|(base, target)| super::parse_url(base.join(&target).ok()?.as_str()));
            let is_new =
                |url: &Url| Some(url) != address && links.iter().all(|known| known.url != url.as_str());
            if let Some(url) = url.filter(|url| links.len() < MAX_LINKS && is_new(url)) {
                links.push(Link { text: phrase(&anchor.text(), 100), url: url.into() });
            }
        }
        Self { title, text: clean(document.formatted_text().trim(), usize::MAX), links, is_cut }
    }
}
