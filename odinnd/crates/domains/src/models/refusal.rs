//! What a provider's refusal means, and what may help.
//!
//! An error's message is Odinn's own words, which go on the record. The provider's go in its
//! detail, which does not.

use std::{sync::LazyLock, time::Duration};

use jiff::Timestamp;
use odinn_core::{
    error::{Error, Kind},
    text,
};
use regex::RegexSet;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::Provider;

const LONGEST_WAIT: Duration = Duration::from_secs(30);
const MAX_WORDS_CHARS: usize = 500;
/// A cause is named near the start of a body. The rest may be an echo of the request.
const SEARCHED_BYTES: usize = 2000;

/// The [`Error::code`]s of the failures that a caller can do something about.
pub mod code {
    pub const CONTEXT_OVERFLOW: &str = "CONTEXT_OVERFLOW";
    pub const EMPTY_ANSWER: &str = "EMPTY_ANSWER";
    /// The request is in order, and another model may well answer it.
    pub const MODEL_DOWN: &str = "MODEL_DOWN";
    pub const NO_PICTURES: &str = "NO_PICTURES";
    pub const NO_TOOLS: &str = "NO_TOOLS";
    /// The model or a filter will not have the content.
    pub const REFUSED: &str = "REFUSED";
    /// The provider objects, in words that Odinn does not know. They may mean an overflow.
    pub const UNEXPLAINED: &str = "UNEXPLAINED";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    NoCredit,
    BadKey,
    NoPictures,
    NoTools,
    NeedsResponses,
    /// It will not take back state that it made.
    StaleState,
    Filtered,
    /// The limit on the answer is the trouble, and not the conversation.
    BadLimit,
    Overflow,
    /// Or no such route, which only the list of models can tell.
    NoModel,
    RateLimit,
    OutOfOrder,
    Redirect,
    /// It names a field other than the conversation.
    BadField,
    Unexplained,
}

/// Services share no codes for these, so their words have to do. The first that matches holds.
const WORDINGS: [(Cause, &str); 14] = [
    (
        Cause::NoCredit,
        "insufficient_quota|credit balance|insufficient (balance|credits)",
    ),
    (
        Cause::BadKey,
        "api key not valid|api_key_invalid|invalid_api_key|incorrect api key",
    ),
    (
        Cause::NoTools,
        "not support (tool|function call)|--jinja|enable-auto-tool-choice|that support tool use",
    ),
    (
        Cause::NoPictures,
        "(image|vision|multi.?modal).{0,40}(not |un|only )support|not (support|a) (image|vision|multi.?modal)",
    ),
    (
        Cause::NoPictures,
        "(support|required for) image input|unknown variant .image_url|content.{0,3} must be a string",
    ),
    (Cause::NeedsResponses, "v1/responses|responses api"),
    (
        Cause::StaleState,
        "invalid .?signature|different conversation|thought.signature|encrypted.content|type 'reasoning'",
    ),
    (
        Cause::Filtered,
        "content_filter|content_policy|invalid_prompt|data_inspection_failed",
    ),
    (
        Cause::Overflow,
        "context.(length|size|window|limit)|(prompt|input|request|messages?) (is |are )?too.(long|large)",
    ),
    (Cause::BadLimit, "max_(completion_|output_)?tokens"),
    (Cause::RateLimit, "rate.limit|per minute"),
    (
        Cause::Overflow,
        "(exceed|maximum|too many|range of|reduce).{0,40}(token|(input|prompt) length)",
    ),
    (
        Cause::Overflow,
        "(token|length).{0,60}(exceed|too (long|large|many)|over the limit)",
    ),
    (
        Cause::NoModel,
        "model.{0,120}(not.found|not exist|decommission|deprecated|retired|no longer|shut down)|(invalid|unknown|not a valid|no such).model",
    ),
];

static WORDED: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSet::new(WORDINGS.map(|(_, pattern)| pattern)).expect("the wordings are valid patterns")
});

pub struct Refusal {
    /// For a failure inside a reply, the status that it stands for, or else 200.
    status: u16,
    /// The object that describes the failure, or whatever else was sent.
    fault: Value,
    pub cause: Cause,
}

impl Refusal {
    pub fn new(status: u16, body: &str) -> Self {
        let document = serde_json::from_str(body).unwrap_or_else(|_| Value::from(body));
        // Gemini wraps it in a list.
        let document = document.get(0).unwrap_or(&document);
        let fault = document
            .get("error")
            .filter(|error| !error.is_null())
            .unwrap_or(document)
            .clone();
        let status = if status == 200 {
            status_within(&fault)
        } else {
            status
        };
        Self {
            status,
            cause: cause(status, &fault),
            fault,
        }
    }

    /// The same request may succeed in a moment.
    pub fn is_passing(&self) -> bool {
        matches!(self.cause, Cause::RateLimit | Cause::OutOfOrder)
    }

    /// The provider's own explanation, on one line. It is cut only after `redact`, which needs a
    /// key whole.
    pub fn words(&self, redact: impl Fn(&str) -> String) -> String {
        let mut words = redact(&self.whole_words())
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        let kept_bytes = text::first_chars(&words, MAX_WORDS_CHARS).len();
        if text::truncate(&mut words, kept_bytes) {
            words.push('…');
        }
        words
    }

    fn whole_words(&self) -> String {
        let fault = &self.fault;
        let own = [fault, &fault["message"], &fault["detail"]]
            .into_iter()
            .find_map(Value::as_str);
        let words = own.map_or_else(|| fault.to_string(), Into::into);
        // OpenRouter's own words say only that the provider behind it failed.
        match fault["metadata"]["raw"].as_str() {
            Some(upstream) => format!(
                "{words}: {}",
                Self::new(self.status, upstream).whole_words()
            ),
            None => words,
        }
    }

    /// It lacks the provider's words, which the caller adds once it has cleaned them.
    pub fn error(&self, provider: &Provider) -> Error {
        let (what, hint) = self.describe(&provider.name, &provider.api_key_env);
        let status = if self.status == 200 {
            String::new()
        } else {
            format!(" ({})", self.status)
        };
        let mut error = Error::new(
            Kind::Remote,
            format!("the provider {} {what}{status}", provider.name),
        )
        .hint(hint);
        error.code = match self.cause {
            Cause::NoCredit | Cause::NoModel | Cause::RateLimit | Cause::OutOfOrder => {
                Some(code::MODEL_DOWN)
            }
            Cause::Overflow => Some(code::CONTEXT_OVERFLOW),
            Cause::NoPictures => Some(code::NO_PICTURES),
            Cause::NoTools => Some(code::NO_TOOLS),
            Cause::Filtered => Some(code::REFUSED),
            Cause::Unexplained => Some(code::UNEXPLAINED),
            _ => None,
        };
        error
    }

    fn describe(&self, provider: &str, key_variable: &str) -> (&'static str, String) {
        match self.cause {
            Cause::NoCredit => (
                "says that the account has no credit",
                "Add some there.".into(),
            ),
            Cause::BadKey if key_variable.is_empty() => (
                "wants a key",
                format!(
                    "Name its variable with `odinn config provider add {provider} --api-key-env`."
                ),
            ),
            Cause::BadKey => (
                "refused the key",
                format!("Replace it with `odinn config secret set {key_variable}`."),
            ),
            Cause::NoPictures => (
                "cannot see pictures with this model",
                "Choose one that can.".into(),
            ),
            Cause::NoTools => (
                "cannot call tools with this model",
                format!(
                    "Choose another, start llama.cpp with --jinja, or run `odinn config set providers.{provider}.tools []`."
                ),
            ),
            Cause::NeedsResponses => (
                "wants this model called through Responses",
                format!("Run `odinn config provider add {provider} --transport openai-responses`."),
            ),
            Cause::Filtered => (
                "refused to answer",
                "Ask in other words, or use another model.".into(),
            ),
            Cause::BadLimit => (
                "refused the limit on the answer",
                "Change it with `odinn config model set --max-tokens`.".into(),
            ),
            Cause::Overflow => (
                "found the conversation too long for the model",
                "Send less, or use a larger model.".into(),
            ),
            Cause::NoModel => (
                "knows no such model or route",
                "Check the model's name and the base URL, which often ends in /v1.".into(),
            ),
            Cause::RateLimit => (
                "is limiting requests",
                "Try again later, or set `fallbackModels`.".into(),
            ),
            Cause::OutOfOrder if self.status == 200 => {
                ("failed while it answered", "Try again.".into())
            }
            Cause::OutOfOrder => (
                "is out of order",
                "Try again later, or set `fallbackModels`.".into(),
            ),
            Cause::Redirect => (
                "redirected the request",
                "Set the base URL to the new address.".into(),
            ),
            Cause::StaleState | Cause::BadField | Cause::Unexplained => {
                ("refused the request", "Change what it objects to.".into())
            }
        }
    }
}

/// The status that a failure inside a reply would have had, had it come in time.
fn status_within(fault: &Value) -> u16 {
    let code = fault["code"]
        .as_u64()
        .or_else(|| fault["code"].as_str()?.parse().ok());
    let is = |kind: &str| fault["type"] == kind || fault["code"] == kind;
    match code {
        Some(status @ 400..600) => status as u16,
        _ if is("overloaded_error") => 529,
        _ if is("invalid_request_error") => 400,
        _ if is("authentication_error") => 401,
        _ => 200,
    }
}

fn cause(status: u16, fault: &Value) -> Cause {
    let body = fault.to_string();
    let matches = WORDED.matches(&text::first_bytes(&body, SEARCHED_BYTES).to_lowercase());
    let worded = matches.iter().next().map(|index| WORDINGS[index].0);
    let names_other_field = fault["param"].as_str().is_some_and(|field| {
        !["messages", "input", "prompt"]
            .iter()
            .any(|own| field.starts_with(own))
    });
    match (status, worded) {
        (402, _) | (_, Some(Cause::NoCredit)) => Cause::NoCredit,
        (300..400, _) => Cause::Redirect,
        (401, _) | (403, None) => Cause::BadKey,
        (413, _) => Cause::Overflow,
        (429, _) => Cause::RateLimit,
        // A server's own failures have any words at all, so only the clearest count.
        (
            200 | 500..,
            Some(worded @ (Cause::NoPictures | Cause::NoTools | Cause::Overflow | Cause::Filtered)),
        ) => worded,
        (200 | 408 | 409 | 425 | 500.., _) => Cause::OutOfOrder,
        (_, Some(worded)) => worded,
        (404 | 410, None) => Cause::NoModel,
        (400 | 422, None) if !names_other_field => Cause::Unexplained,
        _ => Cause::BadField,
    }
}

/// How long the provider asks to be left alone.
pub fn asked_pause(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let number = |name| header(name)?.parse::<f64>().ok();
    let until_date = || {
        let date = jiff::fmt::rfc2822::DateTimeParser::new()
            .parse_timestamp(header("retry-after")?)
            .ok()?;
        Some((date.as_second() - Timestamp::now().as_second()) as f64)
    };
    let seconds = number("retry-after-ms")
        .map(|ms| ms / 1000.0)
        .or_else(|| number("retry-after"))
        .or_else(until_date)?;
    Some(
        Duration::try_from_secs_f64(seconds.max(0.0))
            .unwrap_or(LONGEST_WAIT)
            .min(LONGEST_WAIT),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_wait_is_as_asked_within_bounds() {
        for (name, value, milliseconds) in [
            ("retry-after-ms", "250", Some(250)),
            ("retry-after", "1.5", Some(1500)),
            ("retry-after", "1e99", Some(30_000)),
            ("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT", Some(0)),
            ("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT", Some(30_000)),
            ("retry-after", "soon", None),
            ("other", "", None),
        ] {
            let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
            assert_eq!(
                asked_pause(&headers).map(|pause| pause.as_millis()),
                milliseconds,
                "{value}"
            );
        }
    }

    #[test]
    fn a_cause_is_told_from_the_status_and_the_words() {
        for (status, words, expected) in [
            (
                400,
                "Invalid request: request exceeded model token limit: 262144",
                Cause::Overflow,
            ),
            (
                400,
                "Range of input length should be [1, 129024]",
                Cause::Overflow,
            ),
            (
                400,
                "The input token count (1200000) exceeds the maximum allowed",
                Cause::Overflow,
            ),
            (
                400,
                "input length and `max_tokens` exceed context limit",
                Cause::Overflow,
            ),
            (
                500,
                "the request exceeds the available context size",
                Cause::Overflow,
            ),
            (413, "", Cause::Overflow),
            (
                400,
                "max_tokens: 99999 > 64000, which is the maximum number of output tokens",
                Cause::BadLimit,
            ),
            (429, "Too many tokens, please wait", Cause::RateLimit),
            (429, "insufficient_quota", Cause::NoCredit),
            (
                400,
                "API key not valid. Please pass a valid API key.",
                Cause::BadKey,
            ),
            (
                400,
                "The model `llama-3.3-70b-versatile` has been decommissioned",
                Cause::NoModel,
            ),
            (400, "acme/x is not a valid model ID", Cause::NoModel),
            (
                404,
                "No endpoints found that support tool use",
                Cause::NoTools,
            ),
            (
                400,
                "Invalid `signature` in `thinking` block",
                Cause::StaleState,
            ),
            (
                503,
                "model not found in the cache, loading",
                Cause::OutOfOrder,
            ),
            (
                500,
                "image input is not supported - hint: if this is unexpected",
                Cause::NoPictures,
            ),
            (
                404,
                "No endpoints found that support image input",
                Cause::NoPictures,
            ),
            (
                400,
                "image_url is only supported by certain models",
                Cause::NoPictures,
            ),
            (
                400,
                "unknown variant `image_url`, expected `text`",
                Cause::NoPictures,
            ),
            (
                400,
                "messages[1].content must be a string",
                Cause::NoPictures,
            ),
            (400, "acme/x is not a multimodal model", Cause::NoPictures),
            (400, "输入过长", Cause::Unexplained),
        ] {
            let body = json!({"error": {"message": words}}).to_string();
            assert_eq!(Refusal::new(status, &body).cause, expected, "{words}");
        }
    }

    #[test]
    fn the_words_are_found_wherever_a_service_puts_them() {
        let upstream = json!({"error": {"message": "no\n  room"}}).to_string();
        for (body, words) in [
            (
                json!([{"error": {"code": 400, "message": "in a list"}}]),
                "in a list",
            ),
            (
                json!({"error": {"message": "Provider error", "metadata": {"raw": upstream}}}),
                "Provider error: no room",
            ),
            (json!({"detail": "bare"}), "bare"),
            (json!({"error": "plain"}), "plain"),
        ] {
            assert_eq!(
                Refusal::new(400, &body.to_string()).words(str::to_owned),
                words
            );
        }
    }
}
