//! The events that one run leaves, and the shape of their data.

use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};

use super::projection::Projector;
use super::{Call, Projection, Request, RunId};
use crate::audit::{Event, EventType, Subject};
use crate::error::Error;
use crate::gate::{Content, Decision, Declaration, Denial};
use crate::json::{self, Object};
use crate::secrets::{PrivateKey, Redactor};

#[derive(Clone)]
pub struct Trail {
    subject: Arc<Subject>,
    content: Content,
    key: PrivateKey,
    redactor: Arc<Redactor>,
    began: Instant,
    events: Vec<Event>,
}

impl Trail {
    pub fn new(
        id: &RunId,
        request: &Request,
        tool: Option<&Declaration>,
        key: PrivateKey,
        redactor: Arc<Redactor>,
    ) -> Self {
        let subject = Arc::new(Subject {
            run_id: id.to_string(),
            actor: redactor.redact(&request.caller.actor).into(),
            tool: Some(redactor.redact(&request.tool).into()),
            capability: tool.map(|tool| tool.main_capability().id().into()),
        });
        let content = tool.map_or(Content::Plain, |tool| tool.content);
        Self { subject, content, key, redactor, began: Instant::now(), events: Vec::new() }
    }

    /// Records the decision. A denial by an invariant is `blocked`, and any other `denied`.
    pub fn decided(&mut self, request: &Request, request_digest: &str, decision: &Decision) {
        let mut data = json!({
            "declaredCapabilities": decision.declared,
            "effectiveCapabilities": decision.effective(),
            "requestDigest": request_digest,
        });
        if let Some(reason) = &request.reason {
            data["reason"] = self.projector().text(reason).into();
        }
        let violated: Vec<_> = decision.invariants.iter().filter(|evaluation| evaluation.violated).collect();
        if !violated.is_empty() {
            data["invariants"] = json::to_value(&violated);
        }
        match &decision.verdict {
            Ok(_) => self.push(EventType::Policy, &data),
            Err(denial @ Denial::PolicyInvariantBlocked { .. }) => {
                self.push(EventType::Policy, &data);
                self.blocked(denial, denial.reason(&request.tool));
            }
            Err(denial) => {
                if let (Value::Object(data), Value::Object(details)) = (&mut data, json::to_value(denial)) {
                    data.extend(details);
                }
                let reason = self.projector().text(&denial.reason(&request.tool));
                self.events
                    .push(Event::new(EventType::Policy, &self.subject, &data).denying().saying(reason));
            }
        }
    }

    pub fn blocked(&mut self, denial: &Denial, reason: String) {
        self.events.push(Event::new(EventType::Blocked, &self.subject, denial).denying().saying(reason));
    }

    pub fn started(&mut self, tool: &Declaration, record: &Projection, call: &Call, input: &Object) {
        let workspace_root = call.workspace_root.to_string_lossy();
        let admitted =
            json!({"attemptNumber": 1, "capabilities": tool.capabilities, "workspaceRoot": workspace_root});
        self.push(EventType::Admitted, &admitted);
        let recorded = self.projector().project(&record.input, input);
        self.push(EventType::Started, &json!({"inputComplete": recorded == *input, "input": recorded}));
    }

    pub fn completed(&mut self, record: &Projection, output: &Value) {
        let recorded = output.as_object().map(|output| self.projector().project(&record.output, output));
        self.push(EventType::Completed, &json!({"output": recorded, "durationMs": self.duration_ms()}));
    }

    /// `kind` is `Failed` or `Cancelled`.
    pub fn stopped(&mut self, kind: EventType, error: &Error) {
        let cause = match self.content {
            Content::Plain => error.to_string(),
            Content::Private => error.message.clone(),
        };
        let event = Event::new(kind, &self.subject, &json!({"durationMs": self.duration_ms()}));
        self.events.push(event.saying(self.projector().text(&cause)));
    }

    pub fn into_events(self) -> Vec<Event> {
        self.events
    }

    fn push(&mut self, kind: EventType, data: &Value) {
        self.events.push(Event::new(kind, &self.subject, data));
    }

    fn projector(&self) -> Projector<'_> {
        Projector { key: &self.key, redactor: &self.redactor }
    }

    fn duration_ms(&self) -> u64 {
        self.began.elapsed().as_millis() as u64
    }
}
