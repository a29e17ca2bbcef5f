//! Reading JSON from a service that takes a token, and making sense of what comes back.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use odinn_core::{
    clock::Time,
    error::{Error, Kind, Result},
    net::{FetchRules, Fetched},
    text,
};
use reqwest::{
    Url,
    header::{AUTHORIZATION, HeaderValue},
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use tokio::sync::Semaphore;

use super::RemoteContext;

pub const DEADLINE: Duration = Duration::from_secs(15);
pub const MAX_BYTES: u64 = 1 << 20;
/// Of the text of a mail or an event.
pub const MAX_BODY_BYTES: usize = 128 << 10;
pub const INEFFICIENT_FILTER: &str = "InefficientFilter";
pub const TOKEN_REJECTED: &str = "TOKEN_REJECTED";
const LONGEST_BAR_SECONDS: f64 = 3600.0;

pub struct Service {
    name: &'static str,
    slots: Semaphore,
    /// Asking before a rate limit has ended only lengthens it.
    barred_until: Mutex<Option<Instant>>,
}

impl Service {
    pub fn named(name: &'static str) -> Self {
        Self {
            name,
            slots: Semaphore::new(4),
            barred_until: Mutex::default(),
        }
    }

    /// The token is looked up for each request, so a new one in `.env` applies at once.
    pub async fn get(
        &self,
        context: &RemoteContext,
        url: Url,
        token_env: &str,
        rules: FetchRules<'_>,
    ) -> Result<Value> {
        let store = format!("Store a new one with `odinn config secret set {token_env}`.");
        self.get_with(
            context,
            url,
            context.secrets.value(token_env),
            &store,
            rules,
        )
        .await
    }

    /// `store` says how to get another token.
    pub async fn get_with(
        &self,
        context: &RemoteContext,
        url: Url,
        token: Option<SecretString>,
        store: &str,
        mut rules: FetchRules<'_>,
    ) -> Result<Value> {
        let token = token.and_then(|token| {
            HeaderValue::try_from(format!("Bearer {}", token.expose_secret())).ok()
        });
        let mut token = token.ok_or_else(|| {
            Error::invalid(format!("the token for {} is missing", self.name)).hint(store)
        })?;
        token.set_sensitive(true);
        rules.headers.insert(AUTHORIZATION, token);

        let _slot = self.slots.acquire().await;
        if let Some(left) = self
            .bar()
            .and_then(|until| until.checked_duration_since(Instant::now()))
        {
            return Err(self.limited(left));
        }
        let reply = context.world.outbound.fetch(url, &rules).await?;
        let is_json = reply
            .header("content-type")
            .is_some_and(|kind| kind.contains("json"));
        let body = serde_json::from_slice::<Value>(&reply.body)
            .ok()
            .filter(|body| is_json && body.is_object());
        let says = |word: &str| {
            String::from_utf8_lossy(&reply.body)
                .to_lowercase()
                .contains(word)
        };
        let is_spent = reply.header("x-ratelimit-remaining") == Some("0")
            || reply.header("retry-after").is_some()
            || says("rate limit");
        Err(match reply.status.as_u16() {
            200 => return body.ok_or_else(|| self.malformed()),
            429 | 403 if reply.status == 429 || is_spent => {
                let wait = wait_asked_in(&reply);
                *self.bar() = Some(Instant::now() + wait);
                self.limited(wait)
            }
            401 if says("expired") => self
                .failed("says that the token has expired", store)
                .coded(TOKEN_REJECTED),
            401 => self
                .failed("rejected the token (401)", store)
                .coded(TOKEN_REJECTED),
            403 => self.failed(
                "forbids this with that token (403)",
                "Give the token the permission to read it.",
            ),
            404 | 410 => {
                let cause = format!("{} did not find it, or hides it from this token", self.name);
                Error::new(Kind::NotFound, cause)
                    .hint("Check the name or the id, and what the token may see.")
            }
            300..=399 => self.failed(
                "says that it has moved, and no redirect is followed",
                "Configure its new name.",
            ),
            400 if body.is_some_and(|body| body["error"]["code"] == INEFFICIENT_FILTER) => self
                .failed("refused the filter", "Try again later.")
                .coded(INEFFICIENT_FILTER),
            status @ 500.. => {
                self.failed(&format!("is out of order ({status})"), "Try again later.")
            }
            status => self.failed(
                &format!("refused the request ({status})"),
                "Check the input.",
            ),
        })
    }

    pub fn malformed(&self) -> Error {
        self.failed("sent a malformed reply", "Try again later.")
    }

    fn limited(&self, wait: Duration) -> Error {
        self.failed(
            &format!(
                "is rate limiting; wait {} seconds",
                wait.as_secs_f64().ceil()
            ),
            "Nothing is sent until then.",
        )
    }

    fn failed(&self, how: &str, hint: &str) -> Error {
        Error::new(Kind::Remote, format!("{} {how}", self.name)).hint(hint)
    }

    fn bar(&self) -> MutexGuard<'_, Option<Instant>> {
        self.barred_until
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

fn wait_asked_in(reply: &Fetched) -> Duration {
    let number = |name| {
        reply
            .header(name)?
            .parse::<f64>()
            .ok()
            .filter(|number| number.is_finite())
    };
    let reset =
        number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0.0));
    let seconds =
        number("retry-after").or(reset.map(|reset| reset - Time::now().0 as f64 / 1000.0));
    Duration::from_secs_f64(seconds.unwrap_or(60.0).clamp(0.0, LONGEST_BAR_SECONDS))
}

/// Without control characters, but for line breaks and tabs.
pub fn clean(text: &str, max_bytes: usize) -> String {
    text::first_bytes(
        &text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', ""),
        max_bytes,
    )
    .into()
}

/// `None` for what is null, absent or empty.
pub fn text_of(value: &Value, max_bytes: usize) -> Option<String> {
    value
        .as_str()
        .map(|text| clean(text, max_bytes))
        .filter(|text| !text.is_empty())
}

pub fn time_of(value: &Value) -> Option<Time> {
    value
        .as_str()?
        .parse::<jiff::Timestamp>()
        .ok()
        .map(Time::from)
}
