//! Runs as their events tell them. The `runs` table only says where to look.

use std::sync::Arc;

use futures_util::Stream;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    Audit,
    event::{Recorded, RunStatus, Subject},
};
use crate::{
    clock::Time,
    error::{Context, Error, Result},
    json,
    store::scan,
};

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunSummary {
    pub id: String,
    pub status: RunStatus,
    pub tool: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capability: Option<String>,
    pub actor: String,
    pub event_count: i64,
    pub started_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completed_at: Option<Time>,
    pub last_event_at: Time,
    /// Why it did not complete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct RunDetail {
    #[serde(flatten)]
    pub summary: RunSummary,
    /// Oldest first.
    #[schemars(with = "Vec<Recorded<'static>>")]
    pub events: Vec<Box<RawValue>>,
}

impl RunSummary {
    /// For a further event of this run.
    pub fn subject(self) -> Arc<Subject> {
        Arc::new(Subject {
            run_id: self.id,
            actor: self.actor,
            tool: Some(self.tool),
            capability: self.capability,
        })
    }

    fn between(first: &str, last: &str, event_count: i64) -> Result<Self> {
        let first = Recorded::parse(first)?;
        let last = Recorded::parse(last)?;
        let status = last.run_status.unwrap_or(RunStatus::Running);
        Ok(Self {
            id: first.run_id.into(),
            status,
            tool: first.tool.unwrap_or_default().into(),
            capability: first.capability.map(Into::into),
            actor: first.actor.into(),
            event_count,
            started_at: first.at,
            completed_at: status.is_final().then_some(last.at),
            last_event_at: last.at,
            message: last.message.map(Into::into),
        })
    }
}

impl RunDetail {
    pub fn events(&self) -> Result<Vec<Recorded<'_>>> {
        self.events
            .iter()
            .map(|body| Recorded::parse(body.get()))
            .collect()
    }
}

impl Audit {
    pub async fn find_run(&self, id: &str) -> Result<Option<RunDetail>> {
        let bodies =
            sqlx::query_scalar("SELECT body FROM audit_events WHERE run_id = ? ORDER BY seq")
                .bind(id);
        let bodies: Vec<String> = bodies.fetch_all(&self.readers).await?;
        let (Some(first), Some(last)) = (bodies.first(), bodies.last()) else {
            return Ok(None);
        };
        let summary = RunSummary::between(first, last, bodies.len() as i64)?;
        let events = bodies
            .into_iter()
            .map(RawValue::from_string)
            .collect::<Result<_, _>>();
        Ok(Some(RunDetail {
            summary,
            events: events.context("read a stored event")?,
        }))
    }

    pub async fn run(&self, id: &str) -> Result<RunDetail> {
        self.find_run(id)
            .await?
            .ok_or_else(|| Error::not_found("run", id).hint("`odinn runs` lists the runs."))
    }

    /// Summaries as a JSON array, latest event first.
    pub fn runs(&self, limit: Option<u32>) -> impl Stream<Item = Result<String>> + Send + use<> {
        let readers = self.readers.clone();
        scan::json_array(i64::MAX, limit, move |before| {
            let readers = readers.clone();
            async move {
                let rows = sqlx::query_as::<_, (i64, String, String, i64)>(
                    "SELECT last_seq, first.body, last.body, events FROM runs
                     JOIN audit_events first ON first.seq = first_seq JOIN audit_events last ON last.seq = last_seq
                     WHERE last_seq < ? ORDER BY last_seq DESC LIMIT ?",
                )
                    .bind(before)
                    .bind(limit.map_or(-1, i64::from))
                    .fetch(&readers);
                let rows =
                    scan::batch(rows, |(_, first, last, _)| first.len() + last.len()).await?;
                let summarise = |(seq, first, last, events): (i64, String, String, i64)| {
                    Ok((
                        seq,
                        json::to_string(&RunSummary::between(&first, &last, events)?),
                    ))
                };
                rows.into_iter().map(summarise).collect()
            }
        })
    }

    /// The first 500 runs that this one made. Their ids start with its own, which anyone's may, so
    /// each is checked.
    pub async fn children(&self, id: &str) -> Result<Vec<RunSummary>> {
        let rows = sqlx::query_as::<_, (String, String, i64)>(
            "SELECT first.body, last.body, events FROM runs
             CROSS JOIN audit_events first ON first.seq = first_seq
             CROSS JOIN audit_events last ON last.seq = last_seq
             WHERE id > ?1 || ':' AND id < ?1 || ';' AND first.body ->> '$.data.parentRunId' = ?1
             ORDER BY first_seq LIMIT 500",
        )
        .bind(id)
        .fetch_all(&self.readers)
        .await?;
        rows.iter()
            .map(|(first, last, events)| RunSummary::between(first, last, *events))
            .collect()
    }

    /// The first 100,000 events of a run and of all that it led to, oldest first.
    pub async fn family_events(&self, id: &str) -> Result<Vec<String>> {
        let bodies = sqlx::query_scalar(
            "WITH RECURSIVE family (member) AS (
                SELECT ? UNION SELECT id FROM family CROSS JOIN runs ON id > member || ':'
                AND id < member || ';'
                CROSS JOIN audit_events ON seq = first_seq
                WHERE body ->> '$.data.parentRunId' = member)
             SELECT body FROM family CROSS JOIN audit_events ON run_id = member
             ORDER BY seq LIMIT 100000",
        );
        Ok(bodies.bind(id).fetch_all(&self.readers).await?)
    }

    pub async fn running_ids(&self) -> Result<Vec<String>> {
        Ok(
            sqlx::query_scalar("SELECT id FROM runs WHERE status = 'running'")
                .fetch_all(&self.readers)
                .await?,
        )
    }
}
