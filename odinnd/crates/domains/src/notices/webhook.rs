//! A notice as a `POST`. In each format its text stays text: it calls nobody, and has no service
//! fetch a link.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use odinn_core::{
    error::{Error, Kind, Result},
    json,
    net::{self, FetchRules, Fetched, Outbound, Private},
    text,
};
use odinn_proto::replies::Notice;
use reqwest::{
    Method, StatusCode, Url,
    header::{CONTENT_TYPE, HeaderMap, HeaderValue},
};
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Setback, cut_to_fit, without_markup};

const DEADLINE: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: u64 = 1 << 20;
const MAX_QUOTED_CHARS: usize = 200;

const JSON_BYTES: usize = 64 << 10;
const SLACK_CHARS: usize = 4000;
const DISCORD_UTF16_UNITS: usize = 2000;
/// From 4,096 on, ntfy makes a file of the message.
const NTFY_BYTES: usize = 4000;

const DISCORD_SUPPRESS_EMBEDS: u8 = 4;

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "WebhookFormat")]
pub enum Format {
    /// The notice itself.
    #[default]
    Json,
    Slack,
    Discord,
    Ntfy,
}

/// No error quotes the address, which is a secret.
pub fn address(url: &SecretString) -> Result<Url> {
    let invalid = |reason| Error::invalid_field("url", reason);
    let url = Url::parse(url.expose_secret().trim()).ok();
    match url.filter(|url| ["https", "http"].contains(&url.scheme())) {
        None => Err(invalid(
            "expected an address that starts with https:// or http://",
        )),
        Some(url) if net::has_user(&url) => Err(invalid("it may not hold a user or a password")
            .hint("Put the credential in its query, as ntfy's `?auth=` does.")),
        Some(url) => Ok(url),
    }
}

pub async fn send(
    outbound: &Outbound,
    mut url: Url,
    format: Format,
    notice: &Notice,
) -> Result<(), Setback> {
    // Without this, Discord says yes before it has stored the message.
    if format == Format::Discord && url.query_pairs().all(|(name, _)| name != "wait") {
        url.query_pairs_mut().append_pair("wait", "true");
    }
    let rules = FetchRules {
        method: Method::POST,
        private: Private::Any,
        admits: Some(&|_| Ok(())),
        starts_at_fixed_origin: true,
        headers: format.headers(notice),
        body: Some(format.body(notice)),
        max_bytes: MAX_REPLY_BYTES,
        ..FetchRules::default()
    };
    let reply = outbound
        .within(DEADLINE, outbound.fetch(url, &rules))
        .await?;
    if reply.status.is_success() {
        Ok(())
    } else {
        Err(refusal(&reply))
    }
}

fn refusal(reply: &Fetched) -> Setback {
    let is_about_notice = [
        StatusCode::BAD_REQUEST,
        StatusCode::PAYLOAD_TOO_LARGE,
        StatusCode::UNPROCESSABLE_ENTITY,
    ]
    .contains(&reply.status);
    let is_passing =
        reply.status.is_server_error() || reply.status == StatusCode::TOO_MANY_REQUESTS;
    let hint = match (is_about_notice, is_passing) {
        (true, _) => "Check that the target's --format is that of its service.",
        (_, true) => "Try again later.",
        _ => "Check the address, and add the target again with the right one.",
    };
    let host = reply.url.host_str().unwrap_or_default();
    let mut error = Error::new(Kind::Remote, format!("{host} answered {}", reply.status));
    // Some servers quote the address, which is a secret, and would not be known once it is cut.
    let mut words = String::from_utf8_lossy(&reply.body).into_owned();
    let secret_parts = [reply.url.query().unwrap_or_default(), reply.url.path()];
    for part in secret_parts.into_iter().filter(|part| part.len() > 1) {
        words = words.replace(part, "[redacted]");
    }
    if is_about_notice && !words.trim().is_empty() {
        error = error.about(text::first_chars(words.trim(), MAX_QUOTED_CHARS));
    }
    let seconds = reply
        .header("retry-after")
        .and_then(|wait| wait.parse().ok());
    Setback {
        error: error.hint(hint),
        is_about_notice,
        retry_after: seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
    }
}

impl Format {
    /// That of a service which is known by its host.
    pub fn usual_at(url: &Url) -> Self {
        match url.host_str().unwrap_or_default() {
            "hooks.slack.com" => Self::Slack,
            "discord.com" | "discordapp.com" => Self::Discord,
            "ntfy.sh" => Self::Ntfy,
            _ => Self::Json,
        }
    }

    fn headers(self, notice: &Notice) -> HeaderMap {
        let mut headers = HeaderMap::new();
        let media_type = match self {
            Self::Ntfy => "text/plain; charset=utf-8",
            _ => "application/json",
        };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
        if self == Self::Ntfy {
            let title = format!("=?UTF-8?B?{}?=", STANDARD.encode(&notice.title));
            headers.insert("title", title.try_into().expect("base64 fits a header"));
        }
        headers
    }

    fn body(self, notice: &Notice) -> String {
        let titled = format!("{}\n{}", notice.title, notice.text);
        match self {
            Self::Json => json::to_string(&Notice {
                text: cut_to_fit(&notice.text, JSON_BYTES, str::len),
                ..notice.clone()
            }),
            Self::Slack => json::to_string(&json!({
                "text": without_markup(&cut_to_fit(&titled, SLACK_CHARS, |text| without_markup(text).chars().count())),
                "mrkdwn": false,
                "link_names": false,
                "unfurl_links": false,
                "unfurl_media": false,
            })),
            Self::Discord => {
                let size = |text: &str| without_markdown(text).encode_utf16().count();
                json::to_string(&json!({
                    "content": without_markdown(&cut_to_fit(&titled, DISCORD_UTF16_UNITS, size)),
                    "allowed_mentions": {"parse": []},
                    "flags": DISCORD_SUPPRESS_EMBEDS,
                }))
            }
            Self::Ntfy => cut_to_fit(&notice.text, NTFY_BYTES, str::len),
        }
    }
}

/// An address is left as it is, so that it still leads where it says.
fn without_markdown(text: &str) -> String {
    let mut escaped = String::new();
    for word in text.split_inclusive(char::is_whitespace) {
        let is_address = word.starts_with("https://") || word.starts_with("http://");
        let marks = if is_address {
            "\\[]<>`|"
        } else {
            "\\[]<>`|*_~#@"
        };
        for character in word.chars() {
            escaped.extend(marks.contains(character).then_some('\\'));
            escaped.push(character);
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use odinn_core::{clock::Time, testing::seeded};
    use odinn_proto::replies::NoticeKind;
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_text_fits_each_service(piece in "[a <>&@*\\[\n界😀]{1,9}", times in 1..1500_usize) {
            let notice = Notice {
                seq: 1,
                at: Time(0),
                kind: NoticeKind::Answer,
                title: "T".into(),
                text: piece.repeat(times),
                subject: String::new(),
                session_id: None,
                told: None,
                due_at: None,
            };
            let field = |format: Format, name: &str| {
                serde_json::from_str::<Value>(&format.body(&notice)).unwrap()[name].as_str().unwrap().to_owned()
            };
            let discord = field(Format::Discord, "content");
            prop_assert!(discord.encode_utf16().count() <= 2000);
            prop_assert!(!discord.replace("\\@", "").contains('@'));
            prop_assert!(!field(Format::Slack, "text").contains(['<', '>']));
            let ntfy = Format::Ntfy.body(&notice);
            prop_assert!(ntfy.len() < 4096);
            prop_assert!(ntfy == notice.text || ntfy.ends_with("more characters are in the inbox.)"));
        }
    }
}
