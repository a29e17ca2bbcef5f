//! A model provider on loopback that follows a script, and refuses what the real services refuse.

mod rules;
mod wire;

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use serde_json::{Value, json};

use crate::{Client, Home};

/// One answer. Each that is accepted uses 30 tokens in and 10 out.
#[derive(Clone)]
pub enum Step {
    Say(String),
    /// Tools by their own names, each with its arguments as text.
    Call(Vec<(String, String)>),
    Refuse(u16, Value),
    /// The data of a stream's events, after which the connection closes.
    Stream(Vec<Value>),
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

#[derive(Clone)]
pub struct Received {
    pub path: String,
    pub key: String,
    pub body: Value,
    pub at: Instant,
    /// When its answer was ready to be sent.
    pub answered_at: Instant,
}

#[derive(Default)]
struct Books {
    script: VecDeque<Step>,
    /// For when the script has run out.
    standing: Option<Step>,
    received: Vec<Received>,
    faults: Vec<String>,
    context_bytes: Option<usize>,
}

/// Dropping it fails the test if a request broke a rule, or found the script at its end.
pub struct Provider {
    pub url: String,
    books: Arc<Mutex<Books>>,
}

impl Provider {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let provider = Self {
            url: format!("http://{}/v1", listener.local_addr().expect("its address")),
            books: Arc::default(),
        };
        let books = provider.books.clone();
        std::thread::spawn(move || {
            for (stream, books) in listener.incoming().flatten().zip(std::iter::repeat(books)) {
                std::thread::spawn(move || serve(&stream, &books));
            }
        });
        provider
    }

    /// A new user whose default model, `local:small`, is this provider's.
    pub fn serving() -> (Home, Client, Self) {
        let ((home, http), provider) = (Home::serving(), Self::start());
        provider.add_to(&home, "local", &[]);
        (home, http, provider)
    }

    pub fn add_to(&self, home: &Home, name: &str, flags: &[&str]) {
        home.json(
            &[&["config", "provider", "add", name, "--base-url", &self.url, "--model", "small"], flags]
                .concat(),
        );
    }

    /// Replaces the script, and forgets what was received.
    pub fn play(&self, steps: impl IntoIterator<Item = Step>) {
        let mut books = lock(&self.books);
        (books.script, books.received) = (steps.into_iter().collect(), Vec::new());
    }

    pub fn always(&self, step: Step) {
        lock(&self.books).standing = Some(step);
    }

    /// A longer request is refused, and uses up no step.
    pub fn limit_context(&self, tokens: usize) {
        lock(&self.books).context_bytes = Some(tokens * 4);
    }

    pub fn received(&self) -> Vec<Received> {
        lock(&self.books).received.clone()
    }

    pub fn wait_for_requests(&self, count: usize) {
        crate::wait_for("the model to be asked", || {
            (lock(&self.books).received.len() >= count).then_some(())
        });
    }

    pub fn last(&self) -> Value {
        self.received().pop().expect("a request").body
    }

    /// The tool results in the last request.
    pub fn results(&self) -> Vec<Value> {
        let last = self.last();
        let results = rules::list(&last["messages"]).filter(|message| message["role"] == "tool");
        results
            .map(|result| serde_json::from_str(rules::text(&result["content"])).expect("a result is JSON"))
            .collect()
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        let faults = &lock(&self.books).faults;
        assert!(std::thread::panicking() || faults.is_empty(), "{faults:?}");
    }
}

fn lock(books: &Mutex<Books>) -> MutexGuard<'_, Books> {
    books.lock().unwrap_or_else(PoisonError::into_inner)
}

fn serve(mut stream: &TcpStream, books: &Mutex<Books>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream);
    loop {
        let head: Vec<String> =
            reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(()) };
        let header = |name: &str| {
            head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap_or_default()
        };
        let mut body = vec![0; header("content-length").parse().unwrap_or(0)];
        reader.read_exact(&mut body)?;
        if path.ends_with("/models") {
            stream.write_all(
                wire::document(200, &json!({"data": [{"id": "large"}, {"id": "small"}]})).as_bytes(),
            )?;
            continue;
        }
        let (at, request) = (Instant::now(), serde_json::from_slice::<Value>(&body)?);
        let is_anthropic = path.ends_with("/messages");
        let verdict = if is_anthropic {
            rules::anthropic(&request, header("anthropic-version"))
        } else {
            rules::openai(&request)
        };
        let step = lock(books).next_step(verdict, body.len());
        let answer = wire::answer(&step, &request, is_anthropic);
        let key = header(if is_anthropic { "x-api-key" } else { "authorization" }).into();
        lock(books).received.push(Received {
            path: path.into(),
            key,
            body: request,
            at,
            answered_at: Instant::now(),
        });
        stream.write_all(answer.as_bytes())?;
        match step {
            Step::Stall(_) => return reader.read_to_end(&mut body).map(drop),
            Step::Stream(_) | Step::HangUp => return Ok(()),
            _ => {}
        }
    }
}

impl Books {
    fn next_step(&mut self, verdict: Result<(), &str>, bytes: usize) -> Step {
        if self.context_bytes.is_some_and(|limit| bytes > limit) {
            return Step::Refuse(
                400,
                json!({"error": {"type": "exceed_context_size_error", "message": "too long"}}),
            );
        }
        verdict
            .and_then(|()| self.script.pop_front().or(self.standing.clone()).ok_or("the script has run out"))
            .unwrap_or_else(|fault| {
                self.faults.push(fault.into());
                Step::Refuse(400, json!({"error": {"message": fault}}))
            })
    }
}
