//! A reply as text that a person or a model can read.

use std::sync::LazyLock;

use dom_query::Document;
use encoding_rs::{Encoding, UTF_8};
use odinn_core::{
    error::{Error, Result},
    net::Fetched,
};
use regex::bytes::Regex;
use reqwest::Url;
use schemars::JsonSchema;
use serde::Serialize;

use crate::outside::remote::clean;

/// Parsing takes the square of a page's depth, so it is bounded. That is far more than the text
/// that is returned.
const MAX_TAGS: usize = 30_000;
const MAX_LINKS: usize = 50;
const UNSEEN: &str = "script, style, noscript, template, svg, iframe, head";

static HEADER_CHARSET: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i-u)charset\s*=\s*["']?([\w.:-]+)"#).expect("the pattern is valid")
});
static MARKUP_CHARSET: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i-u)(?:<meta\s[^>]*?charset|<\?xml\s[^>]*?encoding)\s*=\s*["']?([\w.:-]+)"#)
        .expect("the pattern is valid")
});
static SCRIPT: LazyLock<regex::Regex> = LazyLock::new(|| {
    regex::Regex::new(r"(?is)<script[\s>].*?</script>").expect("the pattern is valid")
});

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
    clean(
        &text.split_whitespace().collect::<Vec<_>>().join(" "),
        max_bytes,
    )
}

/// Says too whether some of it was left out.
pub fn parse(html: &str) -> (Document, bool) {
    let html = SCRIPT.replace_all(html, "");
    let end = html.match_indices('<').nth(MAX_TAGS).map(|(at, _)| at);
    (
        Document::from(&html[..end.unwrap_or(html.len())]),
        end.is_some(),
    )
}

impl Page {
    pub fn of(fetched: &Fetched) -> Result<Self> {
        let declared = fetched.header("content-type").unwrap_or("text/plain");
        let kind = declared
            .split(';')
            .next()
            .unwrap_or_default()
            .trim()
            .to_lowercase();
        let is_html = kind.contains("html");
        let label =
            |pattern: &Regex, place: &[u8]| Encoding::for_label(&pattern.captures(place)?[1]);
        let markup = if is_html || kind.ends_with("xml") {
            &fetched.body[..]
        } else {
            &[]
        };
        // A label that could be read as ASCII cannot be in UTF-16, whatever it says.
        let stated = label(&HEADER_CHARSET, declared.as_bytes())
            .or_else(|| label(&MARKUP_CHARSET, markup).map(Encoding::output_encoding));
        let (text, ..) = stated.unwrap_or(UTF_8).decode(&fetched.body);
        let is_text = kind.starts_with("text/")
            || ["json", "xml", "javascript", "yaml", "toml"]
                .iter()
                .any(|form| kind.ends_with(form));
        if !is_text || text.contains('\0') {
            return Err(Error::invalid("the page is binary, not text")
                .about(phrase(&kind, 100))
                .hint("Text, HTML, PDF, DOCX, XLSX and pictures can be read."));
        }
        Ok(if is_html {
            Self::of_html(&text, Some(&fetched.url))
        } else {
            Self {
                text: clean(&text, usize::MAX),
                ..Self::default()
            }
        })
    }

    pub fn of_html(html: &str, address: Option<&Url>) -> Self {
        let (document, is_cut) = parse(html);
        let title = phrase(&document.select_single("title").text(), 1024);
        let stated_base = document
            .select_single("base[href]")
            .attr("href")
            .unwrap_or_default();
        let base = address.and_then(|address| address.join(&stated_base).ok());
        document.select(UNSEEN).remove();
        let mut links: Vec<Link> = Vec::new();
        // A site's menus alone would use up the list.
        let anchors =
            ["main a[href], article a[href]", "a[href]"].map(|selector| document.select(selector));
        for anchor in anchors.iter().flat_map(|anchors| anchors.iter()) {
            let url = base
                .as_ref()
                .zip(anchor.attr("href"))
                .and_then(|(base, target)| super::parse_url(base.join(&target).ok()?.as_str()));
            let is_new = |url: &Url| {
                Some(url) != address && links.iter().all(|known| known.url != url.as_str())
            };
            if let Some(url) = url.filter(|url| links.len() < MAX_LINKS && is_new(url)) {
                links.push(Link {
                    text: phrase(&anchor.text(), 100),
                    url: url.into(),
                });
            }
        }
        Self {
            title,
            text: clean(text_of(&document).trim(), usize::MAX),
            links,
            is_cut,
        }
    }
}

/// What a browser sets apart by layout is set apart here too, so that 10⁶ does not become 106.
fn text_of(document: &Document) -> String {
    document.select("sup").prepend_html("^");
    document
        .select("td + td, td + th, th + td, th + th")
        .prepend_html("| ");
    document
        .select("dt, dd, option, button, nav, summary, details, caption, figcaption, legend")
        .rename("div");
    document.formatted_text().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_layout_sets_apart_stays_apart() {
        for (html, expected) in [
            ("10<sup>6</sup>", "10^6"),
            (
                "<dl><dt>a</dt><dd>b</dd></dl><button>OK</button><button>No</button>",
                "a b OK No",
            ),
            ("<table><tr><th>Apple<td><td>3</table>", "Apple | | 3"),
            (
                &format!("<script>{}</script>text", "<b>".repeat(MAX_TAGS)),
                "text",
            ),
        ] {
            assert_eq!(phrase(&Page::of_html(html, None).text, 100), expected);
        }
    }

    #[test]
    fn the_articles_links_come_first_and_follow_the_base() {
        let menu = String::from_iter((0..80).map(|number| format!("<a href=/{number}>menu</a>")));
        let html = format!("<base href=/v2/><nav>{menu}</nav><main><a href=intro>Intro</a></main>");
        let links = Page::of_html(&html, Url::parse("https://hub.test/").ok().as_ref()).links;
        assert_eq!(&*links[0].url, "https://hub.test/v2/intro");
        assert_eq!(links.len(), MAX_LINKS);
    }
}
