use std::{
    io::{BufRead, BufReader},
    time::Duration,
};

use serde_json::{Value, json};
use ureq::{
    Agent, Body,
    http::{HeaderMap, Request, Response},
};

/// Keeps its connection open between requests.
#[derive(Clone)]
pub struct Client {
    agent: Agent,
    pub port: u16,
    headers: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Client {
    /// Without credentials.
    pub fn new(port: u16) -> Self {
        let config = Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .max_redirects(0);
        let config = config.max_idle_age(Duration::from_secs(5)).build();
        Self {
            agent: config.into(),
            port,
            headers: Vec::new(),
        }
    }

    /// A client that also sends this header.
    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name.into(), value.into()));
        client
    }

    fn begin(
        &self,
        route: &str,
        body: impl ureq::AsSendBody,
    ) -> Result<Response<Body>, ureq::Error> {
        let (method, path) = route.split_once(' ').expect("a method and a path");
        let request = Request::builder()
            .method(method)
            .uri(format!("http://127.0.0.1:{}{path}", self.port));
        let request = self.headers.iter().fold(request, |request, (name, value)| {
            request.header(name, value)
        });
        self.agent.run(request.body(body)?)
    }

    /// The name and the data of each server-sent event, as it comes.
    pub fn events(&self, path: &str) -> impl Iterator<Item = (String, Value)> + use<> {
        Self::events_of(self.begin(&format!("GET {path}"), ()))
    }

    /// The same for a `POST`.
    pub fn post_for_events(
        &self,
        path: &str,
        body: Value,
    ) -> impl Iterator<Item = (String, Value)> + use<> {
        Self::events_of(self.begin(&format!("POST {path}"), body.to_string()))
    }

    fn events_of(
        reply: Result<Response<Body>, ureq::Error>,
    ) -> impl Iterator<Item = (String, Value)> + use<> {
        let reply = reply.expect("the daemon answers");
        assert_eq!(reply.status(), 200);
        let lines = BufReader::new(reply.into_body().into_reader()).lines();
        let mut name = String::new();
        lines.map_while(Result::ok).filter_map(move |line| {
            if let Some(next) = line.strip_prefix("event: ") {
                name = next.into();
            }
            let data = serde_json::from_str(line.strip_prefix("data: ")?);
            Some((name.clone(), data.expect("an event's data is JSON")))
        })
    }

    /// `route` is a method and a path. It fails if the daemon does not answer.
    pub fn try_send(&self, route: &str, body: impl ureq::AsSendBody) -> Result<Reply, ureq::Error> {
        let (head, body) = self.begin(route, body)?.into_parts();
        let text = body.into_with_config().read_to_string()?;
        Ok(Reply {
            status: head.status.as_u16(),
            headers: head.headers,
            text,
        })
    }

    #[track_caller]
    pub fn send(&self, route: &str, body: Value) -> Reply {
        self.try_send(route, body.to_string())
            .expect("the daemon answers")
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.try_send(&format!("GET {path}"), ())
            .expect("the daemon answers")
    }

    /// The reply to a `POST` that must succeed.
    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Value {
        self.send(&format!("POST {path}"), body).ok()
    }

    /// The inbox's list of this name, once it has so many entries.
    #[track_caller]
    pub fn inbox_with(&self, count: usize, list: &str) -> Value {
        crate::wait_for(list, || {
            let entries = self.get("/inbox").ok()[list].take();
            (entries.as_array()?.len() >= count).then_some(entries)
        })
    }

    /// Approves the oldest call, once there is one, and gives its approval.
    #[track_caller]
    pub fn approve_next(&self) -> Value {
        let approval = self.inbox_with(1, "approvals")[0].take();
        let id = approval["id"].as_str().expect("an id");
        self.post(&format!("/approvals/{id}/approve"), json!({}));
        approval
    }

    #[track_caller]
    pub fn run(&self, tool: &str, input: Value) -> Reply {
        self.send("POST /run", json!({"tool": tool, "input": input}))
    }

    /// The output of a run that must succeed.
    #[track_caller]
    pub fn output(&self, tool: &str, input: Value) -> Value {
        self.run(tool, input).ok()["output"].take()
    }
}

impl Reply {
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!(
            (200..300).contains(&self.status),
            "{} {}",
            self.status,
            self.text
        );
        serde_json::from_str(&self.text).expect("the reply is JSON")
    }

    /// Checks the failure envelope, and gives its `error`.
    #[track_caller]
    pub fn refused(&self, status: u16) -> String {
        assert_eq!(self.status, status, "{}", self.text);
        let envelope: Value = serde_json::from_str(&self.text).expect("the reply is JSON");
        assert_eq!(envelope["ok"], false);
        assert_eq!(
            envelope["requestId"].as_str(),
            self.header("x-odinn-request-id")
        );
        assert!(envelope["nextAction"].is_string());
        envelope["error"].as_str().expect("an error").into()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}
