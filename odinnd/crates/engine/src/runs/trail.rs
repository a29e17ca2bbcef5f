//! The events that one run leaves, and the shape of their data.

use std::{sync::Arc, time::Instant};

use odinn_core::{
    audit::{Event, EventType, Subject},
    error::{Error, Kind},
    json::{self, Object},
    secrets::{PrivateKey, Redactor},
};
use odinn_proto::replies::RecordedTask;
use serde_json::{Value, json};

use super::{
    Call, Ending, Executor, Keep, Projection, Request, RunId, Tool, projection::Projector,
};
use crate::{
    approvals::{Approval, Question, pause::HeldCall},
    gate::{Content, Decision, Denial},
};

#[derive(Clone)]
pub struct Trail {
    pub subject: Arc<Subject>,
    content: Content,
    key: PrivateKey,
    redactor: Arc<Redactor>,
    began: Instant,
    pub events: Vec<Event>,
}

impl Executor {
    pub fn subject(&self, run_id: &str, request: &Request) -> Arc<Subject> {
        let redactor = self.secrets.redactor();
        Arc::new(Subject {
            run_id: run_id.into(),
            actor: redactor.redact(&request.caller.actor).into(),
            tool: Some(redactor.redact(&request.tool).into()),
            capability: self
                .registry
                .declaration(&request.tool)
                .map(|tool| tool.main_capability().id().into()),
        })
    }

    pub fn recorded_task(&self, id: &RunId, request: &Request) -> RecordedTask {
        let trail = self.trail(id, request);
        let projector = trail.projector();
        let tool = self.registry.get(&request.tool);
        let keep = tool.map_or(Keep::Only(&[]), |tool| tool.record.input);
        RecordedTask {
            id: id.to_string(),
            tool: trail.subject.tool.clone().unwrap_or_default(),
            input: projector.project(&keep, &request.input),
            actor: trail.subject.actor.clone(),
            reason: request
                .reason
                .as_deref()
                .map(|reason| projector.text(reason)),
        }
    }

    /// An error as a job or a schedule keeps it, in the clear but off the record.
    pub fn kept_cause(&self, tool: &str, error: &Error) -> String {
        let content = if error.is_explained() {
            Content::Plain
        } else {
            self.content_of(tool)
        };
        cause(content, error, &self.secrets.redactor())
    }

    pub(super) fn trail(&self, id: &RunId, request: &Request) -> Trail {
        Trail {
            subject: self.subject(id.as_str(), request),
            content: self.content_of(&request.tool),
            key: self.audit.private_key(),
            redactor: self.secrets.redactor(),
            began: Instant::now(),
            events: Vec::new(),
        }
    }

    fn content_of(&self, tool: &str) -> Content {
        self.registry
            .declaration(tool)
            .map_or(Content::Plain, |tool| tool.content)
    }
}

fn cause(content: Content, error: &Error, redactor: &Redactor) -> String {
    match content {
        Content::Plain => redactor.describe(error),
        _ => redactor.redact(&error.message).into(),
    }
}

impl Trail {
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
        if let Some(parent) = request.caller.ancestors.last() {
            data["parentRunId"] = parent.as_str().into();
        }
        let violated: Vec<_> = decision
            .invariants
            .iter()
            .filter(|evaluation| evaluation.violated)
            .collect();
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
                if let (Value::Object(data), Value::Object(details)) =
                    (&mut data, json::to_value(denial))
                {
                    data.extend(details);
                }
                let reason = self.projector().text(&denial.reason(&request.tool));
                self.events.push(
                    Event::new(EventType::Policy, &self.subject, &data)
                        .denying()
                        .saying(reason),
                );
            }
        }
    }

    pub fn blocked(&mut self, denial: &impl serde::Serialize, reason: String) {
        self.events.push(
            Event::new(EventType::Blocked, &self.subject, denial)
                .denying()
                .saying(reason),
        );
    }

    pub fn granted(&mut self, grant_id: &str) {
        self.push(EventType::GrantUsed, &json!({"grantId": grant_id}));
    }

    pub fn awaiting(&mut self, question: &Question) {
        let data = json!({
            "approvalId": question.approval.id,
            "expiresInSeconds": question.seconds_to_answer(),
        });
        self.push(EventType::ApprovalRequired, &data);
    }

    /// The run waits for calls that it made, whose own events come first.
    pub fn paused(&mut self, children: &mut [HeldCall]) {
        for child in children {
            self.events.append(&mut child.events);
            let Approval { id, run_id, .. } = &child.question.approval;
            self.push(
                EventType::ApprovalRequired,
                &json!({"approvalId": id, "childRunId": run_id}),
            );
        }
    }

    /// A run is admitted `again` on a retry, or after its approval.
    pub fn started(&mut self, tool: &Tool, call: &Call, input: &Object, attempt: u32, again: bool) {
        let capabilities = tool.declaration.capabilities;
        let workspace_root = call.site.root.to_string_lossy();
        let admitted = json!({
            "attemptNumber": attempt,
            "capabilities": capabilities,
            "workspaceRoot": workspace_root,
        });
        self.push(
            if again {
                EventType::Readmitted
            } else {
                EventType::Admitted
            },
            &admitted,
        );
        let recorded = self.projector().project(&tool.record.input, input);
        self.push(
            EventType::Started,
            &json!({"inputComplete": recorded == *input, "input": recorded}),
        );
    }

    /// Gives the output in its recorded form.
    pub fn completed(&mut self, record: &Projection, output: &Value) -> Value {
        let recorded = output
            .as_object()
            .map(|output| self.projector().project(&record.output, output));
        let mut data = json!({"output": recorded, "durationMs": self.duration_ms()});
        self.push(EventType::Completed, &data);
        data["output"].take()
    }

    /// `kind` is `Failed`, `Cancelled` or `NeedsReview`.
    pub fn stopped(&mut self, kind: EventType, error: &Error) {
        let event = Event::new(
            kind,
            &self.subject,
            &json!({"durationMs": self.duration_ms()}),
        );
        self.events.push(event.saying(self.cause(error)));
    }

    /// Records the error, and gives the ending that it makes.
    pub fn end_with(&mut self, error: Error) -> Ending {
        let kind = match error.kind {
            Kind::Uncertain => EventType::NeedsReview,
            _ if error.is_orphaned() => EventType::Cancelled,
            _ => EventType::Failed,
        };
        self.stopped(kind, &error);
        Ending::Stopped {
            recorded: self.cause(&error),
            error,
        }
    }

    pub fn cause(&self, error: &Error) -> String {
        cause(self.content, error, &self.redactor)
    }

    fn push(&mut self, kind: EventType, data: &Value) {
        self.events.push(Event::new(kind, &self.subject, data));
    }

    fn projector(&self) -> Projector<'_> {
        Projector {
            key: &self.key,
            redactor: &self.redactor,
        }
    }

    fn duration_ms(&self) -> u64 {
        self.began.elapsed().as_millis() as u64
    }
}
