//! One call of a model: sending, retrying, and reading the answer within its limits.

use std::pin::pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use eventsource_stream::{EventStreamError, Eventsource};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;

use super::config::Runtime;
use super::draft::Draft;
use super::failure::{self, EMPTY_ANSWER, Refusal};
use super::message::ToolSpec;
use super::names::Names;
use super::presets::Transport;
use super::{BYTES_PER_TOKEN, Message, Model, Provider, Reply, ToolCall, Usage, anthropic, openai};
use crate::config::Settings;
use crate::error::{Error, Kind, Result, root_cause};
use crate::json::{self, Bounded, items};
use crate::net;
use crate::records::new_id;
use crate::secrets::{Redactor, Secrets};

const MAX_ANSWER_BYTES: usize = 8 << 20;
const MAX_TOOLS: usize = 512;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Chat {
    pub messages: Vec<Message>,
    /// `provider:model` or `auto`; `defaultModel` by default.
    pub model: Option<String>,
    /// What `auto` chooses for; `general` by default.
    pub task_class: Option<json::Text<256>>,
    /// From 0 to 2.
    pub temperature: Option<f64>,
    pub max_tokens: Option<Bounded<1, 32_768, 8192>>,
    /// Up to 512, in OpenAI's form.
    #[serde(default)]
    pub tools: Vec<ToolSpec>,
    #[serde(default)]
    pub stream: bool,
    /// For all attempts together. Without it, only a long silence fails the call.
    pub timeout_ms: Option<Bounded<1000, 3_600_000, 60_000>>,
    /// `runtime.modelRetries` by default.
    pub retries: Option<Bounded<0, 4, 2>>,
}

impl Chat {
    pub fn check(&self) -> Result<()> {
        if self.temperature.is_some_and(|temperature| !(0.0..=2.0).contains(&temperature)) {
            return Err(Error::invalid_field("temperature", "expected a number from 0 to 2"));
        }
        if self.tools.len() > MAX_TOOLS {
            return Err(Error::invalid_field("tools", format_args!("there may be at most {MAX_TOOLS}")));
        }
        Message::check_all(&self.messages)
    }

    pub fn estimated_tokens(&self) -> u64 {
        let tools = self
            .tools
            .iter()
            .map(|tool| json::size(&(&tool.function.description, &tool.function.parameters)));
        (self.messages.iter().map(Message::bytes).chain(tools).sum::<usize>() / BYTES_PER_TOKEN) as u64
    }
}

impl Provider {
    /// `None` if it needs none.
    pub fn key(&self, secrets: &Secrets) -> Result<Option<SecretString>> {
        let variable = &*self.api_key_env;
        let unset = || {
            Error::invalid(format!("{variable}, the key of the provider {}, is not set", self.name))
                .hint(format!("Run `odinn config secret set {variable}`."))
        };
        (!variable.is_empty()).then(|| secrets.value(variable).ok_or_else(unset)).transpose()
    }
}

/// The way to one provider, for one call.
pub struct Line<'a> {
    provider: &'a Provider,
    key: Option<SecretString>,
    silence: Duration,
    /// There from the moment that the provider accepts the request, and so may bill for it.
    draft: Option<Draft>,
}

impl<'a> Line<'a> {
    pub fn to(provider: &'a Provider, key: Option<SecretString>) -> Self {
        Self {
            provider,
            key,
            silence: Duration::from_secs(provider.silence_seconds.get() as u64),
            draft: None,
        }
    }

    /// `tell` gets each piece of a streamed answer.
    pub async fn chat<F: Future<Output = ()>>(
        &mut self,
        settings: &Settings,
        model: &str,
        chat: &Chat,
        tell: impl Fn(String) -> F,
    ) -> Result<Reply> {
        let limit = chat.timeout_ms.map_or(Duration::MAX, |limit| Duration::from_millis(limit.get() as u64));
        if chat.timeout_ms.is_some() {
            self.silence = Duration::MAX;
        }
        let (model, names) = (Model { provider: self.provider, name: model }, Names::of(chat));
        let (route, body) = match self.provider.transport() {
            Transport::OpenaiChatCompletions => (openai::ROUTE, openai::request(model, chat, &names)),
            Transport::AnthropicMessages => (anthropic::ROUTE, anthropic::request(model, chat, &names)),
        };
        let (body, retries) =
            (body.to_string(), chat.retries.unwrap_or(settings.get::<Runtime>().model_retries).get());
        let asking = async {
            let post = || {
                Ok(self
                    .request(Method::POST, route)?
                    .header(CONTENT_TYPE, "application/json")
                    .body(body.clone()))
            };
            let response = self.send(post, retries).await?;
            self.read(response, chat.stream.then_some(&tell)).await
        };
        let outcome = tokio::time::timeout(limit, asking).await;
        outcome.map_err(|_| {
            self.late(format_args!("took more than {} ms", limit.as_millis()), "Raise `timeoutMs`.")
        })??;
        self.finish(model, &names)
    }

    /// What the call is taken to have used, however it ended. `None` if the provider never accepted it.
    pub fn used(&self, model: Model<'_>, estimated_input: u64) -> Option<Usage> {
        let draft = self.draft.as_ref()?;
        let estimate = Usage {
            input_tokens: estimated_input,
            output_tokens: (draft.bytes() / BYTES_PER_TOKEN) as u64,
            cost_usd: None,
        };
        Some(priced(model, draft.usage.unwrap_or(estimate)))
    }

    /// The names of the models that the provider serves.
    pub async fn served_models(mut self, patience: Duration) -> Result<Vec<String>> {
        self.silence = patience;
        let response = self.send(|| self.request(Method::GET, &["models"]), 0).await?;
        let list = self.parse(&self.whole(response).await?)?;
        let models = items(&list["data"]).filter_map(|model| model["id"].as_str());
        Ok(models.map(|model| self.masked(model)).collect())
    }

    fn request(&self, method: Method, route: &[&str]) -> Result<RequestBuilder> {
        let url =
            self.provider.url(route).ok_or_else(|| Error::invalid("the provider's base URL is not valid"))?;
        let mut request = net::to_configured(method, url)?;
        let is_anthropic = self.provider.transport() == Transport::AnthropicMessages;
        if is_anthropic {
            request = request.header("anthropic-version", anthropic::VERSION);
        }
        let Some(key) = self.key.as_ref().map(ExposeSecret::expose_secret) else { return Ok(request) };
        let (name, value) = if is_anthropic {
            ("x-api-key", key.into())
        } else {
            (AUTHORIZATION.as_str(), format!("Bearer {key}"))
        };
        let mut value = HeaderValue::try_from(value).map_err(|_| {
            let variable = &*self.provider.api_key_env;
            Error::invalid(format!("{variable} holds a control character"))
                .hint(format!("Run `odinn config secret set {variable}`."))
        })?;
        value.set_sensitive(true);
        Ok(request.header(name, value))
    }

    async fn send(&self, request: impl Fn() -> Result<RequestBuilder>, retries: usize) -> Result<Response> {
        let mut earlier = 0;
        loop {
            let sent = tokio::time::timeout(self.silence, request()?.send()).await;
            let response = sent.map_err(|_| self.silent())?.map_err(|error| self.broken(error))?;
            if response.status().is_success() {
                return Ok(response);
            }
            let (status, pause) = (response.status(), failure::pause(response.headers(), earlier));
            let refusal =
                Refusal { status, body: self.masked(&self.whole(response).await.unwrap_or_default()) };
            if earlier == retries || !refusal.is_transient() {
                return Err(refusal.into_error(&self.provider.name, &self.provider.api_key_env));
            }
            tokio::time::sleep(pause).await;
            earlier += 1;
        }
    }

    /// Some servers answer a request for a stream with one document.
    async fn read<F: Future<Output = ()>>(
        &mut self,
        response: Response,
        tell: Option<&impl Fn(String) -> F>,
    ) -> Result<()> {
        self.draft = Some(Draft::default());
        let kind =
            response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
        if !kind.starts_with("text/event-stream") {
            let whole = self.whole(response).await?;
            self.absorb(&whole, tell).await?;
            return self.absorb("[DONE]", tell).await;
        }
        let (twin, unparsed) = (Line { key: None, draft: None, ..*self }, AtomicUsize::new(0));
        // The last event may lack its blank line.
        let mut events =
            pin!(twin.pieces(response, &unparsed).chain(stream::iter([Ok(b"\n\n".into())])).eventsource());
        while let Some(event) = events.next().await {
            let event = event.map_err(|error| match error {
                EventStreamError::Transport(error) => error,
                _ => self.failed("sent an event stream that cannot be read"),
            })?;
            unparsed.store(0, Relaxed);
            self.absorb(&event.data, tell).await?;
            if self.draft.as_ref().is_some_and(|draft| draft.is_closed) {
                // A connection is used again only if its body was read to the end.
                tokio::time::timeout(Duration::from_millis(1), events.next()).await.ok();
                return Ok(());
            }
        }
        match self.draft.as_ref().and_then(|draft| draft.finish_reason.as_ref()) {
            Some(_) => self.absorb("[DONE]", tell).await,
            None => Err(self.failed("broke off in the middle of its answer")),
        }
    }

    async fn absorb<F: Future<Output = ()>>(
        &mut self,
        data: &str,
        tell: Option<&impl Fn(String) -> F>,
    ) -> Result<()> {
        let is_last = data.trim() == "[DONE]";
        let piece = if is_last || data.trim().is_empty() { Value::Null } else { self.parse(data)? };
        let draft = self.draft.get_or_insert_default();
        match self.provider.transport() {
            Transport::OpenaiChatCompletions => openai::absorb(draft, &piece),
            Transport::AnthropicMessages => anthropic::absorb(draft, &piece),
        }
        draft.is_closed |= is_last;
        if draft.bytes() + draft.reasoning.as_ref().and_then(Value::as_str).map_or(0, str::len)
            > MAX_ANSWER_BYTES
        {
            return Err(self.too_large());
        }
        let fresh = draft.fresh_text(maskable(&self.key));
        if let Some(tell) = tell.filter(|_| !fresh.is_empty()) {
            tell(fresh.into()).await;
        }
        Ok(())
    }

    fn parse(&self, data: &str) -> Result<Value> {
        let not_json = |_| {
            self.failed("sent something that is not JSON")
                .hint("Check its base URL, which often ends in /v1.")
        };
        let piece: Value = serde_json::from_str(data).map_err(not_json)?;
        if piece["error"].is_null() && piece["choices"][0]["finish_reason"] != "error" {
            return Ok(piece);
        }
        let code =
            piece["error"]["code"].as_u64().and_then(|code| StatusCode::from_u16(code.try_into().ok()?).ok());
        let refusal = Refusal { status: code.unwrap_or(StatusCode::OK), body: self.masked(data) };
        Err(refusal.into_error(&self.provider.name, &self.provider.api_key_env))
    }

    fn finish(&self, model: Model<'_>, names: &Names) -> Result<Reply> {
        let draft = self.draft.as_ref().ok_or_else(|| self.failed("sent nothing"))?;
        let hide =
            |text: &str| maskable(&self.key).map_or(text.into(), |key| text.replace(key, Redactor::MASK));
        // A call that the limit cut short must not run.
        let whole =
            draft.calls.iter().filter(|(_, call)| !draft.ran_out_of_tokens() && !call.name.is_empty());
        let tool_calls: Vec<_> = whole
            .map(|(_, ToolCall { id, name, arguments })| ToolCall {
                id: if id.is_empty() { new_id("call") } else { hide(id) },
                name: hide(names.off_wire(name)),
                arguments: if arguments.trim().is_empty() { "{}".into() } else { hide(arguments) },
            })
            .collect();
        if draft.text.trim().is_empty() && tool_calls.is_empty() {
            return Err(match draft.ran_out_of_tokens() {
                true => self.failed("ran out of tokens before it gave an answer").hint("Raise `maxTokens`."),
                false => self.failed("gave an empty answer").coded(EMPTY_ANSWER),
            });
        }
        let reasoning = draft.reasoning.as_ref().filter(|_| !tool_calls.is_empty());
        Ok(Reply {
            provider: self.provider.name.clone(),
            model: model.name.into(),
            id: hide(&draft.id),
            content: draft.text.clone(),
            finish_reason: draft.finish_reason.as_deref().map(hide),
            reasoning: reasoning
                .and_then(|reasoning| serde_json::from_str(&hide(&reasoning.to_string())).ok()),
            usage: draft.usage.map(|usage| priced(model, usage)),
            tool_calls,
        })
    }

    /// The body as it comes. It fails on silence, or once `held` counts more than an answer may have.
    fn pieces(&self, response: Response, held: &AtomicUsize) -> impl Stream<Item = Result<Vec<u8>>> {
        stream::try_unfold(response, move |mut response| async move {
            let piece =
                tokio::time::timeout(self.silence, response.chunk()).await.map_err(|_| self.silent())?;
            match piece.map_err(|error| self.broken(error))? {
                Some(piece) if held.fetch_add(piece.len(), Relaxed) + piece.len() > MAX_ANSWER_BYTES => {
                    Err(self.too_large())
                }
                piece => Ok(piece.map(|piece| (piece.into(), response))),
            }
        })
    }

    async fn whole(&self, response: Response) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.pieces(response, &AtomicUsize::new(0)).try_concat().await?).into())
    }

    /// Without the key, or any part of the base URL that is long enough to be one.
    fn masked(&self, text: &str) -> String {
        let parts = self.provider.base_url.split(['/', '?', '&', '=']).skip(3);
        Redactor::knowing(parts.chain(maskable(&self.key))).redact(text).into()
    }

    fn failed(&self, how: &str) -> Error {
        Error::new(Kind::Remote, format!("the provider {} {how}", self.provider.name))
            .hint("Try again, or use another model.")
    }

    fn too_large(&self) -> Error {
        self.failed("sent an answer of more than 8 MiB")
    }

    fn late(&self, how: impl std::fmt::Display, hint: &str) -> Error {
        Error::new(Kind::Timeout, format!("the provider {} {how}", self.provider.name)).hint(hint)
    }

    fn silent(&self) -> Error {
        let hint = format!("If it is merely slow, raise providers.{}.silenceSeconds.", self.provider.name);
        self.late(format_args!("was silent for {} s", self.silence.as_secs()), &hint)
    }

    fn broken(&self, error: reqwest::Error) -> Error {
        let place = error.url().map(|url| format!("{}: ", url.authority())).unwrap_or_default();
        let how = if error.is_connect() { "cannot be reached" } else { "dropped the connection" };
        let cause = format!("{place}{}", root_cause(&error.without_url()));
        self.failed(how).about(cause).hint("Check that it is running, and its base URL.")
    }
}

fn priced(model: Model<'_>, usage: Usage) -> Usage {
    Usage {
        cost_usd: usage.cost_usd.or_else(|| model.cost(usage.input_tokens, usage.output_tokens)),
        ..usage
    }
}

/// A placeholder such as `ollama` is a word that an answer may well hold.
fn maskable(key: &Option<SecretString>) -> Option<&str> {
    key.as_ref().map(ExposeSecret::expose_secret).filter(|key| key.len() >= Redactor::MIN_KNOWN_BYTES)
}
