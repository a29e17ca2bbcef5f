//! A model provider on loopback that follows a script, and refuses what the real services refuse.

mod anthropic;
mod chat_completions;
mod pictures;
mod responses;
mod rules;
mod server;

use std::{
    collections::VecDeque,
    net::{SocketAddr, TcpListener},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use serde_json::Value;

use crate::{Client, Home};

/// Whose ways a provider has. The route of a request decides its wire format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Service {
    /// A local server with a strict chat template. It names the first call of every reply `call_0`.
    #[default]
    LlamaCpp,
    OpenAi,
    Azure,
    Anthropic,
    Gemini,
    OpenRouter,
    DeepSeek,
    Mistral,
    Groq,
}

/// One answer. Each that is accepted uses 30 tokens in and 10 out.
#[derive(Clone)]
pub enum Step {
    Say(String),
    /// Tools by their own names, each with its arguments as text.
    Call(Vec<(String, String)>),
    /// This text, which the limit on tokens ends.
    Cut(String),
    /// This text, which a refusal ends.
    Decline(String),
    Refuse(u16, Value),
    /// Status 200, and then an event that says the service is overloaded.
    Overload,
    /// The data of a stream's events, after which the connection closes.
    Stream(Vec<Value>),
    /// Streams this text, and then closes the connection.
    Break(String),
    /// Streams this text, and then nothing until the client leaves.
    Stall(String),
    HangUp,
}

pub fn say(text: &str) -> Step {
    Step::Say(text.into())
}

pub fn call(tool: &str, input: Value) -> Step {
    Step::Call(vec![(tool.into(), input.to_string())])
}

pub fn refuse(status: u16, message: &str) -> Step {
    Step::Refuse(status, serde_json::json!({"error": {"message": message}}))
}

#[derive(Clone)]
pub struct Received {
    pub path: String,
    pub key: String,
    pub body: Value,
    pub at: Instant,
    /// When its answer was ready to be sent.
    pub answered_at: Instant,
}

impl Received {
    pub fn asks_for_summary(&self) -> bool {
        asks_for_summary(&self.body)
    }
}

fn asks_for_summary(request: &Value) -> bool {
    request["tools"].is_null() && request.to_string().contains("You summarise a conversation")
}

/// Gives the answer to a request.
type Rule = dyn Fn(&Value) -> Step + Send;

#[derive(Default)]
struct MockState {
    service: Service,
    /// It is in all state that this provider makes, and in no other's.
    mark: String,
    script: VecDeque<Step>,
    /// For when the script has run out.
    standing: Option<Box<Rule>>,
    /// For each request for a summary, which then uses up no step.
    summary: Option<Step>,
    is_blind: bool,
    /// No request is answered while it is.
    is_held: bool,
    received: Vec<Received>,
    faults: Vec<String>,
    /// With the words in which a longer request is refused.
    context_bytes: Option<(usize, Value)>,
    /// Without a list, any name will do.
    models: Option<Vec<String>>,
    /// The state that went with the latest calls, which must come back with their results.
    owed: Option<String>,
}

/// Dropping it fails the test if a request broke a rule, or found the script at its end.
pub struct Provider {
    pub url: String,
    pub address: SocketAddr,
    state: Arc<Mutex<MockState>>,
}

impl Service {
    pub const ALL: [Self; 9] = [
        Self::LlamaCpp,
        Self::OpenAi,
        Self::Azure,
        Self::Anthropic,
        Self::Gemini,
        Self::OpenRouter,
        Self::DeepSeek,
        Self::Mistral,
        Self::Groq,
    ];

    /// The name of Odinn's preset for it.
    pub fn preset(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Provider {
    pub const KEY: &str = "plain-key-0123456789";

    pub fn start() -> Self {
        Self::of(Service::default())
    }

    pub fn of(service: Service) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let address = listener.local_addr().expect("its address");
        let path = if service == Service::Azure {
            "/openai/v1"
        } else {
            "/v1"
        };
        let state = MockState {
            service,
            mark: format!("state-of-{}-", address.port()),
            ..MockState::default()
        };
        let provider = Self {
            url: format!("http://{address}{path}"),
            address,
            state: Arc::new(Mutex::new(state)),
        };
        let state = provider.state.clone();
        std::thread::spawn(move || {
            for (stream, state) in listener.incoming().flatten().zip(std::iter::repeat(state)) {
                std::thread::spawn(move || server::serve(&stream, &state));
            }
        });
        provider
    }

    /// A new user whose default model, `local:small`, is this provider's.
    pub fn serving() -> (Home, Client, Self) {
        let (home, http) = Home::serving();
        let provider = Self::start();
        provider.add_to(&home, "local", &[]);
        (home, http, provider)
    }

    pub fn add_to(&self, home: &Home, name: &str, flags: &[&str]) {
        home.json(
            &[
                &[
                    "config",
                    "provider",
                    "add",
                    name,
                    "--base-url",
                    &self.url,
                    "--model",
                    "small",
                ],
                flags,
            ]
            .concat(),
        );
    }

    /// Sets it up by its preset, with a key and the preset's own model, as the default. Gives that
    /// model's id.
    pub fn onboard(&self, home: &Home, flags: &[&str]) -> String {
        let service = lock(&self.state).service;
        let preset = service.preset();
        let mut words = vec![
            "onboard",
            "--provider",
            &preset,
            "--base-url",
            &self.url,
            "--api-key-stdin",
            "--default",
        ];
        if matches!(service, Service::LlamaCpp | Service::Azure) {
            words.extend(["--model", "small"]);
        }
        crate::home::succeeded(home.piped(&[&words, flags].concat(), Self::KEY));
        rules::text(&home.json(&["config", "model", "list"])["defaultModel"]).into()
    }

    /// Replaces the script, and forgets what was received.
    pub fn play(&self, steps: impl IntoIterator<Item = Step>) {
        let mut state = lock(&self.state);
        state.script = steps.into_iter().collect();
        state.received.clear();
    }

    pub fn always(&self, step: Step) {
        self.answer_by(move |_| step.clone());
    }

    pub fn answer_by(&self, rule: impl Fn(&Value) -> Step + Send + 'static) {
        lock(&self.state).standing = Some(Box::new(rule));
    }

    pub fn summarise_with(&self, step: Step) {
        lock(&self.state).summary = Some(step);
    }

    /// While it is held, a request waits for its answer, as with a model that thinks.
    pub fn hold(&self, is_held: bool) {
        lock(&self.state).is_held = is_held;
    }

    pub fn refuse_pictures(&self) {
        lock(&self.state).is_blind = true;
    }

    /// The width and height of each in the last request.
    pub fn pictures(&self) -> Vec<(u32, u32)> {
        pictures::all_in(&self.last())
            .into_iter()
            .map(|picture| pictures::size(picture).expect("a picture"))
            .collect()
    }

    /// A longer request is refused, and uses up no step.
    pub fn limit_context(&self, tokens: usize) {
        self.limit_context_saying(
            tokens,
            serde_json::json!({"type": "exceed_context_size_error", "message": "too long"}),
        );
    }

    pub fn limit_context_saying(&self, tokens: usize, error: Value) {
        lock(&self.state).context_bytes = Some((tokens * 4, error));
    }

    /// From now on it lists these models, and knows no other.
    pub fn serve_only(&self, models: &[&str]) {
        lock(&self.state).models = Some(models.iter().map(|&model| model.into()).collect());
    }

    /// What all its state starts with.
    pub fn mark(&self) -> String {
        lock(&self.state).mark.clone()
    }

    pub fn received(&self) -> Vec<Received> {
        lock(&self.state).received.clone()
    }

    pub fn wait_for_requests(&self, count: usize) {
        crate::wait_for("the model to be asked", || {
            (lock(&self.state).received.len() >= count).then_some(())
        });
    }

    pub fn last(&self) -> Value {
        self.received().pop().expect("a request").body
    }

    /// The tool results in the last request, which went by chat completions. Each is a text, or a
    /// JSON object.
    pub fn results(&self) -> Vec<Value> {
        let last = self.last();
        let results = rules::list(&last["messages"]).filter(|message| message["role"] == "tool");
        results
            .map(|result| {
                let object = serde_json::from_str(rules::text(&result["content"]))
                    .ok()
                    .filter(Value::is_object);
                object.unwrap_or_else(|| result["content"].clone())
            })
            .collect()
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        let MockState {
            service, faults, ..
        } = &*lock(&self.state);
        assert!(
            std::thread::panicking() || faults.is_empty(),
            "{service:?}: {faults:?}"
        );
    }
}

fn lock(state: &Mutex<MockState>) -> MutexGuard<'_, MockState> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
