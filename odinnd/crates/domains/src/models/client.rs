//! One call of a model: sending, retrying, and reading the answer within its limits.

use std::{
    fmt::Display,
    pin::pin,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use odinn_core::{
    error::{Error, Kind, Result},
    json,
    net::{self, Outbound},
    secrets::Redactor,
};
use reqwest::{
    Method, RequestBuilder, Response, Url,
    header::{CONTENT_TYPE, HeaderValue},
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::{
    BYTES_PER_TOKEN, Chat, Message, Model, Provider, Reply, Shortfall, Usage,
    events::Events,
    partial::PartialReply,
    quirk::Quirk,
    quotes,
    refusal::{self, Cause, Refusal, code},
    request::{OwnState, Request},
    wire::WireFormat,
};

const MAX_ANSWER_BYTES: usize = 8 << 20;
/// Measuring a draft walks all of it, so that waits until so much more has come.
const MEASURED_EVERY_BYTES: usize = 1 << 20;
const FIRST_BACK_OFF: Duration = Duration::from_millis(500);
const END_OF_STREAM: &str = "[DONE]";

/// The way to one provider, for one call.
pub struct Client<'a> {
    pub(super) provider: &'a Provider,
    key: Option<SecretString>,
    outbound: &'a Outbound,
    silence: Duration,
}

/// How far a call has come. It outlives a call that is given up on, which may be billed all the
/// same.
#[derive(Default)]
pub struct Progress {
    /// There from the moment that the provider accepts the request.
    partial: Option<PartialReply>,
    unmeasured_bytes: usize,
}

/// Why one attempt gave no answer.
enum Setback {
    /// With the pause that the provider asks for.
    Refused(Box<Refusal>, Option<Duration>),
    /// The way to the provider failed, as it may not the next time.
    Dropped(Error),
    Failed(Error),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Progress {
    /// What the call is taken to have used, however it ended. `None` if the provider never accepted
    /// it.
    pub fn used(&self, model: Model<'_>, estimated_input: u64) -> Option<Usage> {
        let partial = self.partial.as_ref()?;
        let estimate = Usage {
            input_tokens: estimated_input,
            output_tokens: (partial.written_bytes() / BYTES_PER_TOKEN) as u64,
            cost_usd: None,
        };
        Some(model.priced(partial.usage.unwrap_or(estimate)))
    }

    fn has_begun(&self) -> bool {
        self.partial.as_ref().is_some_and(PartialReply::has_begun)
    }
}

impl<'a> Client<'a> {
    pub fn new(provider: &'a Provider, key: Option<SecretString>, outbound: &'a Outbound) -> Self {
        let silence = Duration::from_secs(provider.entry.silence_seconds.get() as u64);
        Self {
            provider,
            key,
            outbound,
            silence,
        }
    }

    /// `tell` gets each piece of a streamed answer.
    pub async fn chat<F: Future<Output = ()>>(
        &self,
        model: &str,
        chat: &Chat,
        progress: &mut Progress,
        tell: impl Fn(String) -> F,
    ) -> Result<Reply> {
        let model = Model {
            provider: self.provider,
            name: model,
        };
        let outcome = match chat.timeout_ms.map(|limit| limit.get()) {
            None => self.persist(model, chat, progress, &tell).await,
            Some(limit_ms) => {
                let patient = Self {
                    silence: Duration::MAX,
                    key: self.key.clone(),
                    ..*self
                };
                let asking = patient.persist(model, chat, progress, &tell);
                let outcome =
                    tokio::time::timeout(Duration::from_millis(limit_ms as u64), asking).await;
                outcome.unwrap_or_else(|_| {
                    Err(self.late(
                        format_args!("took more than {limit_ms} ms"),
                        "Raise `timeoutMs`.",
                    ))
                })
            }
        };
        outcome.map_err(|mut error| {
            // Another try would follow on from half an answer.
            if progress.has_begun()
                && error.code != Some(code::REFUSED)
                && error.code != Some(code::EMPTY_ANSWER)
            {
                error.code = None;
            }
            error
        })
    }

    /// Asks again for as long as that may help.
    async fn persist<F: Future<Output = ()>>(
        &self,
        model: Model<'_>,
        chat: &Chat,
        progress: &mut Progress,
        tell: &impl Fn(String) -> F,
    ) -> Result<Reply> {
        let mut request = Request::new(model, chat, OwnState::Returned);
        let mut back_offs = (0..chat.retries.unwrap_or_default().get())
            .map(|earlier| FIRST_BACK_OFF * (1 << earlier));
        loop {
            let Err(setback) = self.attempt(&request, progress, tell).await else {
                return self.finish(&request, progress);
            };
            let asked_pause = match &setback {
                _ if progress.has_begun() => break Err(self.explain(setback, &chat.messages)),
                // A new key, say, cannot read what the old one was given. The conversation can do
                // without.
                Setback::Refused(refusal, _)
                    if refusal.cause == Cause::StaleState && request.has_state() =>
                {
                    request = Request::new(model, chat, OwnState::Withheld);
                    continue;
                }
                Setback::Refused(refusal, _) if refusal.cause == Cause::NoModel => {
                    let words = self.words_of(refusal, &chat.messages);
                    let missing = self.missing(model, &words).await;
                    break Err(missing.unwrap_or_else(|| self.explain(setback, &chat.messages)));
                }
                Setback::Refused(refusal, asked_pause) if refusal.is_passing() => *asked_pause,
                Setback::Dropped(_) => None,
                _ => break Err(self.explain(setback, &chat.messages)),
            };
            match back_offs.next() {
                Some(back_off) => tokio::time::sleep(asked_pause.unwrap_or(back_off)).await,
                None => break Err(self.explain(setback, &chat.messages)),
            }
        }
    }

    async fn attempt<F: Future<Output = ()>>(
        &self,
        request: &Request<'_>,
        progress: &mut Progress,
        tell: &impl Fn(String) -> F,
    ) -> Result<(), Setback> {
        let format = request.model.format();
        let post = self
            .request(Method::POST, self.provider.url(format.route()), format)
            .await?;
        let post = post
            .header(CONTENT_TYPE, "application/json")
            .body(format.encode(request).to_string());
        let response = self.send(post).await?;
        *progress = Progress {
            partial: Some(PartialReply::default()),
            unmeasured_bytes: 0,
        };
        let tell = request.stream.then_some(tell);
        // Some servers answer a request for a stream with one document.
        if is_event_stream(&response) {
            self.read_events(response, format, progress, tell).await?;
        } else {
            self.take_in(&self.whole(response).await?, format, progress, tell)
                .await?;
        }
        self.take_in(END_OF_STREAM, format, progress, tell).await
    }

    /// The JSON at an address of the provider's.
    pub(super) async fn document(
        &self,
        method: Method,
        url: Url,
        format: &dyn WireFormat,
    ) -> Result<Value> {
        let fetching = async {
            let response = self.send(self.request(method, url, format).await?).await?;
            self.parse(&self.whole(response).await?, format)
        };
        fetching.await.map_err(|setback| self.explain(setback, &[]))
    }

    async fn request(
        &self,
        method: Method,
        mut url: Url,
        format: &dyn WireFormat,
    ) -> Result<RequestBuilder> {
        let mut key = self.key.as_ref().map(ExposeSecret::expose_secret);
        if let Some(parameter) = &self.provider.entry.key_parameter {
            url.query_pairs_mut()
                .extend_pairs(key.take().map(|key| (parameter, key)));
        }
        let mut headers = format.headers(key);
        headers.extend(
            key.filter(|_| self.provider.has(Quirk::Deployments))
                .map(|key| ("api-key", key.into())),
        );
        let mut request = self
            .outbound
            .client_for_configured(&url)
            .await?
            .request(method, url);
        for (name, value) in headers {
            let mut value = HeaderValue::try_from(value).map_err(|_| {
                let variable = &*self.provider.api_key_env;
                Error::invalid(format!("{variable} holds a control character"))
                    .hint(format!("Run `odinn config secret set {variable}`."))
            })?;
            value.set_sensitive(true);
            request = request.header(name, value);
        }
        Ok(request)
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, Setback> {
        let sent = tokio::time::timeout(self.silence, request.send()).await;
        let response = sent
            .map_err(|_| self.silent())?
            .map_err(|error| self.broken(error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let status = response.status().as_u16();
        let asked_pause = refusal::asked_pause(response.headers());
        let body = self.whole(response).await.unwrap_or_default();
        Err(Setback::Refused(
            Box::new(Refusal::new(status, &body)),
            asked_pause,
        ))
    }

    async fn read_events<F: Future<Output = ()>>(
        &self,
        response: Response,
        format: &dyn WireFormat,
        progress: &mut Progress,
        tell: Option<&impl Fn(String) -> F>,
    ) -> Result<(), Setback> {
        let unparsed = AtomicUsize::new(0);
        // The last event may lack its blank line.
        let pieces = self
            .pieces(response, &unparsed)
            .chain(stream::iter([Ok(b"\n\n".into())]));
        let mut pieces = pin!(pieces);
        let mut events = Events::default();
        while let Some(piece) = pieces.try_next().await? {
            for data in events.push(&piece) {
                unparsed.store(0, Relaxed);
                self.take_in(&data, format, progress, tell).await?;
                if progress
                    .partial
                    .as_ref()
                    .is_some_and(|partial| partial.is_closed)
                {
                    // A connection is used again only if its body was read to the end.
                    tokio::time::timeout(Duration::from_millis(1), pieces.next())
                        .await
                        .ok();
                    return Ok(());
                }
            }
        }
        match progress
            .partial
            .as_ref()
            .and_then(|partial| partial.finish_reason.as_ref())
        {
            Some(_) => Ok(()),
            None => Err(Setback::Dropped(
                self.failed("broke off in the middle of its answer"),
            )),
        }
    }

    async fn take_in<F: Future<Output = ()>>(
        &self,
        data: &str,
        format: &dyn WireFormat,
        progress: &mut Progress,
        tell: Option<&impl Fn(String) -> F>,
    ) -> Result<(), Setback> {
        let partial = progress.partial.get_or_insert_default();
        match data.trim() {
            "" => {}
            END_OF_STREAM => partial.is_closed = true,
            data => format.decode(partial, &self.parse(data, format)?),
        }
        progress.unmeasured_bytes += data.len();
        if partial.is_closed || progress.unmeasured_bytes > MEASURED_EVERY_BYTES {
            progress.unmeasured_bytes = 0;
            if partial.bytes() > MAX_ANSWER_BYTES {
                return Err(self.too_large().into());
            }
        }
        let fresh = partial.fresh_text(self.maskable_key());
        if let Some(tell) = tell.filter(|_| !fresh.is_empty()) {
            tell(fresh.into()).await;
        }
        Ok(())
    }

    fn parse(&self, data: &str, format: &dyn WireFormat) -> Result<Value, Setback> {
        json::check_shape(data.as_bytes())
            .map_err(|error| self.failed("sent too much at once").explained(error))?;
        let event: Value = serde_json::from_str(data).map_err(|_| {
            self.failed("sent something that is not JSON")
                .hint("Check its base URL, which often ends in /v1.")
        })?;
        match format.failure_in(&event) {
            Some(failure) => Err(Setback::Refused(
                Box::new(Refusal::new(200, &failure.to_string())),
                None,
            )),
            None => Ok(event),
        }
    }

    fn finish(&self, request: &Request<'_>, progress: &Progress) -> Result<Reply> {
        let partial = progress
            .partial
            .as_ref()
            .ok_or_else(|| self.failed("sent nothing"))?;
        let reply = partial.finish(request, self.maskable_key());
        if !reply.content.trim().is_empty() || !reply.tool_calls.is_empty() {
            return Ok(reply);
        }
        Err(match reply.incomplete {
            Some(Shortfall::Length) => self
                .failed("ran out of tokens before it gave an answer")
                .hint("Raise `--max-tokens`, or lower `--reasoning-effort`."),
            Some(Shortfall::Refused) => self
                .failed("refused to answer")
                .hint("Ask in other words, or use another model.")
                .coded(code::REFUSED),
            None => self
                .failed("gave an empty answer")
                .coded(code::EMPTY_ANSWER),
        })
    }

    /// The body as it comes. It fails on silence, or once `held` counts more than an answer may
    /// have.
    fn pieces(
        &self,
        response: Response,
        held: &AtomicUsize,
    ) -> impl Stream<Item = Result<Vec<u8>, Setback>> {
        stream::try_unfold(response, move |mut response| async move {
            let piece = tokio::time::timeout(self.silence, response.chunk())
                .await
                .map_err(|_| self.silent())?;
            match piece.map_err(|error| self.broken(error))? {
                Some(piece)
                    if held.fetch_add(piece.len(), Relaxed) + piece.len() > MAX_ANSWER_BYTES =>
                {
                    Err(self.too_large().into())
                }
                piece => Ok(piece.map(|piece| (piece.into(), response))),
            }
        })
    }

    async fn whole(&self, response: Response) -> Result<String, Setback> {
        Ok(String::from_utf8_lossy(
            &self
                .pieces(response, &AtomicUsize::new(0))
                .try_concat()
                .await?,
        )
        .into())
    }

    /// The owner gets the provider's own words, less any that repeat `conversation`.
    fn explain(&self, setback: Setback, conversation: &[Message]) -> Error {
        match setback {
            Setback::Refused(refusal, _) => match self.words_of(&refusal, conversation) {
                words if words.is_empty() => refusal.error(self.provider),
                words => refusal.error(self.provider).explained(words),
            },
            Setback::Dropped(error) => error.coded(code::MODEL_DOWN),
            Setback::Failed(error) => error,
        }
    }

    fn words_of(&self, refusal: &Refusal, conversation: &[Message]) -> String {
        quotes::masked(&refusal.words(|words| self.masked(words)), conversation)
    }

    /// Without the key, or any part of the base URL that is long enough to be one.
    pub(super) fn masked(&self, text: &str) -> String {
        let is_own_path = !self.provider.preset.is_at(&self.provider.base_url);
        let parts = self
            .provider
            .entry
            .base_url
            .split(['/', '?', '&', '='])
            .skip(3)
            .filter(|_| is_own_path);
        Redactor::knowing(parts.chain(self.maskable_key()))
            .redact(text)
            .into()
    }

    /// A placeholder such as `ollama` is a word that an answer may well hold.
    fn maskable_key(&self) -> Option<&str> {
        self.key
            .as_ref()
            .map(ExposeSecret::expose_secret)
            .filter(|key| key.len() >= Redactor::MIN_KNOWN_BYTES)
    }

    fn failed(&self, how: &str) -> Error {
        Error::new(
            Kind::Remote,
            format!("the provider {} {how}", self.provider.name),
        )
        .hint("Try again, or use another model.")
    }

    fn too_large(&self) -> Error {
        self.failed("sent an answer of more than 8 MiB")
    }

    pub(super) fn late(&self, how: impl Display, hint: &str) -> Error {
        let cause = format!("the provider {} {how}", self.provider.name);
        Error::new(Kind::Timeout, cause)
            .hint(hint)
            .coded(code::MODEL_DOWN)
    }

    fn silent(&self) -> Error {
        let hint = format!(
            "If it is merely slow, raise providers.{}.silenceSeconds.",
            self.provider.name
        );
        self.late(
            format_args!("was silent for {} s", self.silence.as_secs()),
            &hint,
        )
    }

    fn broken(&self, error: reqwest::Error) -> Setback {
        let how = if error.is_connect() {
            "cannot be reached"
        } else {
            "dropped the connection"
        };
        let net::Breakdown { cause, hint } = self.outbound.diagnose(error);
        let hint = hint.unwrap_or("Check that it is running, and its base URL.");
        Setback::Dropped(self.failed(how).explained(cause).hint(hint))
    }
}

fn is_event_stream(response: &Response) -> bool {
    response
        .headers()
        .get(CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
}
