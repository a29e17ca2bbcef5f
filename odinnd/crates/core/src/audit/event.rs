use std::{borrow::Cow, collections::HashMap, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use uuid::Uuid;

use crate::{
    clock::Time,
    digest,
    error::{Context, Result},
    json,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum EventType {
    #[serde(rename = "task.policy")]
    Policy,
    #[serde(rename = "task.blocked")]
    Blocked,
    #[serde(rename = "execution.admitted")]
    Admitted,
    #[serde(rename = "execution.readmitted")]
    Readmitted,
    #[serde(rename = "task.approval_required")]
    ApprovalRequired,
    #[serde(rename = "operator.approval_granted")]
    ApprovalGranted,
    #[serde(rename = "operator.approval_denied")]
    ApprovalDenied,
    #[serde(rename = "grant.used")]
    GrantUsed,
    #[serde(rename = "task.started")]
    Started,
    #[serde(rename = "task.resumed")]
    Resumed,
    #[serde(rename = "task.completed")]
    Completed,
    #[serde(rename = "task.failed")]
    Failed,
    #[serde(rename = "task.cancelled")]
    Cancelled,
    #[serde(rename = "task.interrupted")]
    Interrupted,
    #[serde(rename = "task.needs_review")]
    NeedsReview,
    #[serde(rename = "operator.job_resolved")]
    JobResolved,
    #[serde(rename = "task.judged")]
    Judged,
    #[serde(rename = "task.event_copied")]
    Copied,
    #[serde(rename = "agent.graph.cancellation.requested")]
    GraphCancelRequested,
    #[serde(rename = "agent.graph.cancellation.completed")]
    GraphCancelled,
    #[serde(rename = "agent.graph.reassignment.requested")]
    GraphReassignRequested,
    #[serde(rename = "agent.graph.reassigned")]
    GraphReassigned,
    #[serde(rename = "agent.graph.checkpoint.requested")]
    GraphCheckpointRequested,
    #[serde(rename = "agent.graph.checkpoint")]
    GraphCheckpointed,
    #[serde(rename = "plan.started")]
    PlanStarted,
    #[serde(rename = "plan.completed")]
    PlanCompleted,
    #[serde(rename = "plan.failed")]
    PlanFailed,
    #[serde(rename = "change.rolled_back")]
    ChangeRolledBack,
    #[serde(rename = "sandbox.reconciled")]
    SandboxReconciled,
    #[serde(rename = "config.changed")]
    ConfigChanged,
    #[serde(rename = "config.secret_set")]
    SecretSet,
    #[serde(rename = "provider.tried")]
    ProviderTried,
    #[serde(rename = "memory.model_installed")]
    ModelInstalled,
    #[serde(rename = "memory.model_removed")]
    ModelRemoved,
    #[serde(rename = "mcp.changed")]
    McpChanged,
    #[serde(rename = "skill.changed")]
    SkillChanged,
    #[serde(rename = "grant.added")]
    GrantAdded,
    #[serde(rename = "grant.revoked")]
    GrantRevoked,
    #[serde(rename = "cron.created")]
    CronCreated,
    #[serde(rename = "cron.updated")]
    CronUpdated,
    #[serde(rename = "cron.removed")]
    CronRemoved,
    #[serde(rename = "cron.missed")]
    CronMissed,
    #[serde(rename = "cron.skipped")]
    CronSkipped,
    #[serde(rename = "cron.reminded")]
    CronReminded,
    #[serde(rename = "cron.triggered")]
    CronTriggered,
    #[serde(rename = "notice.sent")]
    NoticeSent,
    #[serde(rename = "notice.failed")]
    NoticeFailed,
    #[serde(rename = "state.backup")]
    BackedUp,
    #[serde(rename = "state.restore")]
    Restored,
    #[serde(rename = "state.migrated")]
    Migrated,
    #[serde(rename = "application.updated")]
    Updated,
    #[serde(rename = "application.rolled_back")]
    RolledBack,
    #[serde(rename = "audit.exported")]
    Exported,
    #[serde(rename = "audit.pruned")]
    Pruned,
    #[serde(rename = "audit.key_rotated")]
    KeyRotated,
    #[serde(rename = "audit.head_reset")]
    HeadReset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Allow,
    Deny,
    Pending,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RunStatus {
    Running,
    #[serde(rename = "awaiting_approval")]
    AwaitingApproval,
    Completed,
    Failed,
    Denied,
    Blocked,
    Cancelled,
    #[serde(rename = "needs-review")]
    NeedsReview,
}

impl RunStatus {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Running | Self::AwaitingApproval)
    }
}

impl EventType {
    /// The word by which queries group events.
    fn outcome(self, decision: Decision) -> &'static str {
        match self {
            _ if decision == Decision::Deny => "denied",
            Self::Started | Self::PlanStarted => "running",
            Self::Completed | Self::PlanCompleted => "completed",
            Self::Failed | Self::PlanFailed | Self::NeedsReview => "failed",
            Self::ApprovalRequired => "approval",
            _ => "recorded",
        }
    }

    /// The status in which such an event leaves its run.
    fn run_status(self, decision: Decision) -> RunStatus {
        match self {
            Self::Blocked => RunStatus::Blocked,
            _ if decision == Decision::Deny => RunStatus::Denied,
            Self::Completed | Self::PlanCompleted => RunStatus::Completed,
            Self::Failed | Self::PlanFailed => RunStatus::Failed,
            Self::Cancelled => RunStatus::Cancelled,
            Self::ApprovalRequired => RunStatus::AwaitingApproval,
            Self::NeedsReview => RunStatus::NeedsReview,
            _ => RunStatus::Running,
        }
    }
}

/// What the events of one run have in common.
#[derive(Debug)]
pub struct Subject {
    pub run_id: String,
    pub actor: String,
    /// Absent for an event that belongs to no run.
    pub tool: Option<String>,
    pub capability: Option<String>,
}

impl Subject {
    pub fn of_run(run_id: &str, actor: &str, tool: &str) -> Arc<Self> {
        Arc::new(Self {
            run_id: run_id.into(),
            actor: actor.into(),
            tool: Some(tool.into()),
            capability: None,
        })
    }
}

/// An event that is yet to be signed. Its text must already be fit for the record.
#[derive(Clone, Debug)]
pub struct Event {
    pub(super) at: Time,
    pub(super) subject: Arc<Subject>,
    kind: EventType,
    decision: Decision,
    /// Where the type alone does not tell the run's status.
    status: Option<RunStatus>,
    message: Option<String>,
    data: Box<RawValue>,
}

impl Event {
    pub fn new(kind: EventType, subject: &Arc<Subject>, data: &impl Serialize) -> Self {
        let data = serde_json::value::to_raw_value(data).expect("event data has string keys");
        let decision = if kind == EventType::ApprovalRequired {
            Decision::Pending
        } else {
            Decision::Allow
        };
        Self {
            at: Time::now(),
            subject: subject.clone(),
            kind,
            decision,
            status: None,
            message: None,
            data,
        }
    }

    /// An event that belongs to no run, and so has an id of its own.
    pub fn standalone(kind: EventType, actor: &str, data: &impl Serialize) -> Self {
        let run_id = format!("event_{}", Uuid::now_v7());
        Self::new(
            kind,
            &Arc::new(Subject {
                run_id,
                actor: actor.into(),
                tool: None,
                capability: None,
            }),
            data,
        )
    }

    pub fn denying(self) -> Self {
        Self {
            decision: Decision::Deny,
            ..self
        }
    }

    pub fn leaving(self, status: RunStatus) -> Self {
        Self {
            status: Some(status),
            ..self
        }
    }

    pub fn saying(self, message: String) -> Self {
        Self {
            message: Some(message),
            ..self
        }
    }

    pub(super) fn recorded<'a>(&'a self, seq: i64, key_id: &'a str) -> Recorded<'a> {
        let Subject {
            run_id,
            actor,
            tool,
            capability,
        } = &*self.subject;
        Recorded {
            schema_version: 1,
            seq,
            key_id: key_id.into(),
            at: self.at,
            run_id: run_id.into(),
            kind: self.kind,
            actor: actor.into(),
            tool: tool.as_ref().map(Cow::from),
            capability: capability.as_ref().map(Cow::from),
            decision: self.decision,
            run_status: tool
                .is_some()
                .then(|| self.status.unwrap_or(self.kind.run_status(self.decision))),
            message: self.message.as_ref().map(Cow::from),
            data: &self.data,
        }
    }
}

/// An event as it is signed, stored and served.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "AuditEvent")]
pub struct Recorded<'a> {
    schema_version: u8,
    /// Its place in the chain, from 1.
    pub seq: i64,
    #[serde(borrow)]
    pub key_id: Cow<'a, str>,
    pub at: Time,
    #[serde(borrow)]
    pub run_id: Cow<'a, str>,
    #[serde(rename = "type")]
    pub kind: EventType,
    #[serde(borrow)]
    pub actor: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capability: Option<Cow<'a, str>>,
    pub decision: Decision,
    /// The status of the run after this event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_status: Option<RunStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<Cow<'a, str>>,
    #[serde(borrow)]
    #[schemars(with = "json::Object")]
    pub data: &'a RawValue,
}

impl<'a> Recorded<'a> {
    pub fn parse(body: &'a str) -> Result<Self> {
        serde_json::from_str(body)
            .context("read a stored event")
            .map_err(|error| error.hint("Run `odinn audit verify`."))
    }

    pub fn data<T: Deserialize<'a>>(&self) -> Result<T> {
        serde_json::from_str(self.data.get()).context("read a stored event's data")
    }

    /// What a model used, if this is the end of a call to one.
    pub(super) fn tokens(&self) -> i64 {
        if self.kind != EventType::Completed || self.tool.as_deref() != Some("model.chat") {
            return 0;
        }
        let data = self.data::<serde_json::Value>().unwrap_or_default();
        // Totals must not overflow, whatever a provider claims.
        data["output"]["usage"]["totalTokens"]
            .as_i64()
            .unwrap_or(0)
            .clamp(0, u32::MAX.into())
    }

    /// The run that it belongs to, if any.
    pub(super) fn run(&self) -> Option<&str> {
        self.run_status.map(|_| &*self.run_id)
    }

    pub(super) fn label(&self) -> Label<'_> {
        Label(
            self.kind,
            self.tool.as_deref(),
            &self.actor,
            self.kind.outcome(self.decision),
        )
    }
}

/// An event's type, tool, actor and outcome: the fields that queries filter on.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Label<'a>(EventType, Option<&'a str>, &'a str, &'static str);

impl Label<'_> {
    /// A digest, so that the writer need not look it up and verification can recompute it.
    pub fn id(&self) -> i64 {
        Self::id_of(&json::to_string(self))
    }

    pub fn id_of(label_as_json: &str) -> i64 {
        digest::short(label_as_json)
    }
}

/// The ids of the last few labels. A run's events differ only in type, so most labels come again at
/// once.
#[derive(Default)]
pub(super) struct LabelIds(HashMap<(EventType, &'static str), (Option<String>, String, i64)>);

impl LabelIds {
    pub fn of(&mut self, label: Label<'_>) -> i64 {
        let Label(kind, tool, actor, outcome) = label;
        match self.0.get(&(kind, outcome)) {
            Some((last_tool, last_actor, id))
                if (last_tool.as_deref(), &**last_actor) == (tool, actor) =>
            {
                *id
            }
            _ => {
                let id = label.id();
                self.0
                    .insert((kind, outcome), (tool.map(Into::into), actor.into(), id));
                id
            }
        }
    }
}
