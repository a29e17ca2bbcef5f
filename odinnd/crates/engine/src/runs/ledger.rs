//! A run retold as a short ledger with a hash chain of its own. It is derived from the signed
//! events each time, so there is no second store to keep in step.

use odinn_core::{
    audit::{Audit, EventType, Recorded, RunDetail, RunStatus},
    clock::Time,
    digest,
    error::Result,
    json,
};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    id: String,
    status: LedgerStatus,
    objective: String,
    workspace_root: Option<String>,
    created_at: Time,
    started_at: Time,
    completed_at: Option<Time>,
    steps: Vec<Step>,
    pub events: Vec<Entry>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum LedgerStatus {
    /// It ran to its end; nothing has checked what it did.
    CompletedUnverified,
    /// The assertions last made of it held.
    Verified,
    #[serde(untagged)]
    Other(RunStatus),
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "LedgerStep")]
struct Step {
    id: String,
    tool: String,
    status: RunStatus,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "LedgerEntry")]
pub struct Entry {
    id: String,
    run_id: String,
    sequence: usize,
    #[serde(rename = "type")]
    kind: &'static str,
    timestamp: Time,
    payload: Value,
    previous_hash: Option<String>,
    hash: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LedgerCheck {
    run_id: String,
    pub valid: bool,
    event_count: usize,
}

impl Ledger {
    pub async fn of(audit: &Audit, id: &str) -> Result<Self> {
        Self::retell(&audit.run(id).await?)
    }

    pub fn retell(run: &RunDetail) -> Result<Self> {
        let events = run.events()?;
        let summary = &run.summary;
        let field = |kind, name: &str| -> Result<Value> {
            let data = events
                .iter()
                .find(|event| event.kind == kind)
                .map(Recorded::data::<Value>)
                .transpose()?;
            Ok(data.map(|mut data| data[name].take()).unwrap_or_default())
        };
        let roots = [
            field(EventType::Admitted, "workspaceRoot")?,
            field(EventType::Readmitted, "workspaceRoot")?,
        ];
        let verdict = events
            .iter()
            .rfind(|event| event.kind == EventType::Judged)
            .map(Recorded::data::<Value>)
            .transpose()?;
        let mut ledger = Self {
            id: summary.id.clone(),
            status: match (
                verdict.map(|verdict| verdict["passed"] == true),
                summary.status,
            ) {
                (Some(true), RunStatus::Completed) => LedgerStatus::Verified,
                (Some(false), RunStatus::Completed) => LedgerStatus::Other(RunStatus::Failed),
                (None, RunStatus::Completed) => LedgerStatus::CompletedUnverified,
                (_, other) => LedgerStatus::Other(other),
            },
            objective: field(EventType::Policy, "reason")?
                .as_str()
                .unwrap_or(&summary.tool)
                .into(),
            workspace_root: roots.iter().find_map(Value::as_str).map(Into::into),
            created_at: summary.started_at,
            started_at: summary.started_at,
            completed_at: summary.completed_at,
            steps: vec![Step {
                id: summary.id.clone(),
                tool: summary.tool.clone(),
                status: summary.status,
            }],
            events: Vec::new(),
        };
        let request = json!({
            "tool": summary.tool,
            "actor": summary.actor,
            "input": field(EventType::Started, "input")?,
        });
        ledger.append("tool-request", summary.started_at, request);
        for event in &events {
            let kind = match event.kind {
                EventType::Started => continue,
                EventType::Judged => "verification",
                EventType::Policy
                | EventType::Blocked
                | EventType::ApprovalRequired
                | EventType::ApprovalGranted
                | EventType::GrantUsed => "policy-check",
                _ if event.run_status.is_some_and(RunStatus::is_final) => "tool-result",
                _ => "execution-admitted",
            };
            let mut payload = event.data::<json::Object>()?;
            payload.insert("decision".into(), json::to_value(&event.decision));
            payload.extend(
                event
                    .message
                    .as_deref()
                    .map(|message| ("message".into(), message.into())),
            );
            ledger.append(kind, event.at, payload.into());
        }
        Ok(ledger)
    }

    /// Checks the signed events that the ledger derives from.
    pub async fn check(audit: &Audit, id: &str) -> Result<LedgerCheck> {
        let Self {
            id: run_id, events, ..
        } = Self::of(audit, id).await?;
        Ok(LedgerCheck {
            valid: audit.verify_run(&run_id).await?,
            run_id,
            event_count: events.len(),
        })
    }

    fn append(&mut self, kind: &'static str, timestamp: Time, payload: Value) {
        let sequence = self.events.len() + 1;
        let previous_hash = self.events.last().map(|previous| previous.hash.clone());
        let hash = digest::bare(json::canonical(&(
            &self.id,
            sequence,
            kind,
            timestamp,
            &payload,
            &previous_hash,
        )));
        let id = format!("{}:{sequence}", self.id);
        let run_id = self.id.clone();
        self.events.push(Entry {
            id,
            run_id,
            sequence,
            kind,
            timestamp,
            payload,
            previous_hash,
            hash,
        });
    }
}
