//! What a provider's refusal means, and whether to ask again.
//!
//! An error's message is Odinn's own words. The provider's go in its detail, which stays off the record.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::error::{Error, Kind};

pub const CONTEXT_OVERFLOW: &str = "CONTEXT_OVERFLOW";
pub const EMPTY_ANSWER: &str = "EMPTY_ANSWER";
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// Services share no code for these causes, so their words have to do.
const OVERFLOW: [&str; 7] = [
    "context_length",
    "context length",
    "context_size",
    "context size",
    "context window",
    "prompt is too long",
    "maximum prompt length",
];
const NO_CREDIT: [&str; 2] = ["insufficient_quota", "credit balance"];
const NO_TOOLS: [&str; 3] = ["does not support tools", "--jinja", "enable-auto-tool-choice"];

pub struct Refusal {
    /// 200 for an error inside a reply.
    pub status: StatusCode,
    pub body: String,
}

impl Refusal {
    pub fn is_transient(&self) -> bool {
        matches!(self.status.as_u16(), 408 | 409 | 425 | 429 | 500..)
            && !(self.says(&NO_CREDIT) || self.says(&NO_TOOLS) || self.says(&OVERFLOW))
    }

    /// `variable` holds the key, and may be empty.
    pub fn into_error(self, provider: &str, variable: &str) -> Error {
        let code = self.status.as_u16();
        let overflowed = code == 413 || self.says(&OVERFLOW);
        let (cause, hint) = match code {
            _ if overflowed => {
                ("found the conversation too long for the model", "Send less, or use a larger model.".into())
            }
            _ if code == 402 || self.says(&NO_CREDIT) => {
                ("says that the account has no credit", "Add some there.".into())
            }
            _ if self.says(&NO_TOOLS) => (
                "cannot call tools with this model",
                format!(
                    "Choose another, start llama.cpp with --jinja, or run `odinn config set providers.{provider}.tools []`."
                ),
            ),
            401 | 403 if variable.is_empty() => (
                "wants a key",
                format!("Name its variable with `odinn config provider add {provider} --api-key-env`."),
            ),
            401 | 403 => {
                ("refused the key", format!("Replace it with `odinn config secret set {variable}`."))
            }
            404 => (
                "knows no such model or route",
                "Check the model's name and the base URL, which often ends in /v1.".into(),
            ),
            429 => ("is limiting requests", "Try again later.".into()),
            300..=399 => ("redirected the request", "Set the base URL to the new address.".into()),
            200 => ("failed while it answered", "Try again.".into()),
            500.. => ("is out of order", "Try again later.".into()),
            _ => ("refused the request", "Change what it objects to.".into()),
        };
        let status = if self.status.is_success() { String::new() } else { format!(" ({code})") };
        let mut error =
            Error::new(Kind::Remote, format!("the provider {provider} {cause}{status}")).hint(hint);
        error.code = overflowed.then_some(CONTEXT_OVERFLOW);
        match self.words() {
            words if words.is_empty() => error,
            words => error.about(words),
        }
    }

    fn says(&self, phrases: &[&str]) -> bool {
        let body = self.body.to_lowercase();
        phrases.iter().any(|phrase| body.contains(phrase))
    }

    fn words(&self) -> String {
        let body: Value = serde_json::from_str(&self.body).unwrap_or_default();
        let places = [&body["error"]["message"], &body["error"], &body["message"], &body["detail"]];
        let words = places.into_iter().find_map(Value::as_str).unwrap_or(&self.body);
        words.split_whitespace().take(80).collect::<Vec<_>>().join(" ")
    }
}

/// How long to wait before the retry that follows `earlier` others.
pub fn pause(headers: &HeaderMap, earlier: usize) -> Duration {
    let header = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let number = |name| header(name)?.parse::<f64>().ok();
    let until_date = || {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header("retry-after")?).ok()?;
        Some((date.as_second() - Timestamp::now().as_second()) as f64)
    };
    let asked =
        number("retry-after-ms").map(|ms| ms / 1000.0).or_else(|| number("retry-after")).or_else(until_date);
    match asked {
        Some(seconds) => {
            Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(LONGEST_WAIT).min(LONGEST_WAIT)
        }
        None => Duration::from_millis(500 << earlier.min(4)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_as_asked_within_bounds() {
        for (name, value, earlier, milliseconds) in [
            ("retry-after-ms", "250", 0, 250),
            ("retry-after", "1.5", 0, 1500),
            ("retry-after", "1e99", 0, 30_000),
            ("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT", 0, 0),
            ("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT", 0, 30_000),
            ("retry-after", "soon", 0, 500),
            ("other", "", 9, 8000),
        ] {
            let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
            assert_eq!(pause(&headers, earlier).as_millis(), milliseconds, "{value}");
        }
    }
}
