//! Which addresses a model may open unasked once it has read something private.
//!
//! An address is safe if the model had no hand in writing it, since it then carries nothing out.
//! The choice among such addresses could still spell something, so only a few are free.

use std::collections::BTreeSet;

use linkify::{LinkFinder, LinkKind};
use odinn_domains::{
    models::{Message, Role},
    outside::web::parse_url,
};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{context::Context, owner};

const MAX_FOLLOWED: usize = 20;
const MAX_KEPT: usize = 2000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Links {
    /// They came whole from remote replies, and the model had not written them before.
    received: BTreeSet<String>,
    followed: usize,
}

pub fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

fn urls_in(text: &str, finder: &LinkFinder) -> Vec<Url> {
    let read = |found: &str| parse_url(found).or_else(|| parse_url(&format!("https://{found}")));
    finder
        .links(text)
        .filter_map(|link| read(link.as_str()))
        .chain(parse_url(text).filter(|_| !text.contains(char::is_whitespace)))
        .collect()
}

fn finder(needs_scheme: bool) -> LinkFinder {
    let mut finder = LinkFinder::new();
    finder
        .kinds(&[LinkKind::Url])
        .url_must_have_scheme(needs_scheme);
    finder
}

/// So that a server which echoes an argument in another spelling is not believed.
fn skeleton(text: &str) -> String {
    let decoded = percent_encoding::percent_decode_str(text).decode_utf8_lossy();
    decoded
        .chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

/// A piece of text that the model gave to a tool.
struct Argument {
    /// Of each word, and of each address in it as a parser would rewrite that.
    skeletons: Vec<String>,
    /// It is an address to fetch, so this host learns nothing new from a part of it.
    destination: Option<Url>,
}

impl Argument {
    fn new(text: &str, is_destination: bool) -> Self {
        let addresses = [finder(true), finder(false)]
            .into_iter()
            .flat_map(|finder| urls_in(text, &finder));
        let rewritten = addresses
            .chain(parse_url(text))
            .map(|url| skeleton(url.as_str()));
        Self {
            skeletons: text
                .split_whitespace()
                .map(skeleton)
                .chain(rewritten)
                .collect(),
            destination: parse_url(text).filter(|_| is_destination),
        }
    }

    /// `own` is the skeleton of `url`.
    fn spells(&self, url: &Url, own: &str) -> bool {
        self.destination
            .as_ref()
            .is_none_or(|known| known.host() != url.host())
            && self.skeletons.iter().any(|written| written.contains(own))
    }
}

impl Links {
    /// `address_field` gives, for a tool's name, the argument that says where its request goes.
    pub fn receive(
        &mut self,
        remote_reply: &Value,
        context: &Context,
        address_field: impl Fn(&str) -> Option<&'static str>,
    ) {
        let messages = context.history.iter().chain(&context.steps);
        let mut written = Vec::new();
        for call in messages.flat_map(Message::calls) {
            let address_field = address_field(&call.name);
            for (field, value) in call.input().unwrap_or_default() {
                let is_destination = address_field == Some(&field);
                written.extend(
                    strings(&value)
                        .into_iter()
                        .map(|text| Argument::new(text, is_destination)),
                );
            }
        }
        let finder = finder(true);
        for url in strings(remote_reply)
            .into_iter()
            .flat_map(|text| urls_in(text, &finder))
        {
            let own = skeleton(&url.as_str()[url.scheme().len()..]);
            // Redaction would disguise an echo.
            let is_foreign = !own.contains("redacted")
                && !written.iter().any(|argument| argument.spells(&url, &own));
            if is_foreign && self.received.len() < MAX_KEPT {
                self.received.insert(url.into());
            }
        }
    }

    /// Whether the user typed `url`, or else a remote reply gave it and the allowance is not used
    /// up.
    pub fn clear(&mut self, url: &Url, context: &Context) -> bool {
        let said = context
            .history
            .iter()
            .filter(|message| message.role == Role::User);
        let finder = finder(false);
        let is_typed = |said: String| urls_in(owner::typed(&said), &finder).contains(url);
        if said.map(Message::text).any(is_typed) {
            return true;
        }
        let is_free = self.followed < MAX_FOLLOWED && self.received.contains(url.as_str());
        self.followed += usize::from(is_free);
        is_free
    }

    /// For a copy that outlasts the process: a link may be a piece of a mail.
    pub fn without_received(&self) -> Self {
        Self {
            followed: self.followed,
            ..Self::default()
        }
    }
}
