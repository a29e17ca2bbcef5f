//! Keeping the board supplied, through restarts of the daemon.

use std::time::Duration;

use odinn_proto::{
    AuditRequest, Chunk, Connection, Document, Empty, JobFilter,
    replies::{Approval, ApprovalStatus, GatewayStatus, Installation, ScheduleList},
};
use serde::de::DeserializeOwned;
use tokio::sync::mpsc::Sender;
use tonic::{Response, Streaming};

use super::{
    board::{Input, Snapshot},
    rows::Row,
};
use crate::{daemon::Daemon, failure::Result, output};

/// More than any terminal shows.
const ROWS: u32 = 100;

/// However busy the daemon is, it is read no more often than this.
const PACE: Duration = Duration::from_millis(100);
const RECONNECT: Duration = Duration::from_millis(500);

/// A daemon that was stopped is waited for, not started.
pub async fn follow(daemon: &Daemon, input: &Sender<Input>) -> Result {
    loop {
        if let Some(connection) = daemon.find().await? {
            until_lost(connection, input).await.ok();
        }
        input.send(Input::Lost).await.ok();
        tokio::time::sleep(RECONNECT).await;
    }
}

async fn until_lost(connection: Connection, input: &Sender<Input>) -> Result {
    let mut events = connection
        .clone()
        .control()
        .follow_audit(AuditRequest::default())
        .await?
        .into_inner();
    let moved = tokio::sync::Notify::new();
    let listening = async {
        while events.message().await?.is_some() {
            moved.notify_one();
        }
        Ok(())
    };
    let reading = async {
        loop {
            input
                .send(Input::Read(Box::new(read(connection.clone()).await?)))
                .await
                .ok();
            tokio::time::sleep(PACE).await;
            moved.notified().await;
        }
    };
    tokio::select! {
        ended = listening => ended,
        failed = reading => failed,
    }
}

async fn read(connection: Connection) -> Result<Snapshot> {
    let mut control = connection.clone().control();
    let mut work = connection.work();
    let facts = facts(&control.status(Empty {}).await?)?;
    let mut approvals: Vec<Approval> = list(work.list_approvals(Empty {}).await?).await?;
    approvals.retain(|approval| approval.status == ApprovalStatus::Pending);
    let latest_jobs = JobFilter {
        status: None,
        limit: Some(ROWS),
    };
    let jobs = list(work.list_jobs(latest_jobs).await?).await?;
    let schedules: ScheduleList = output::read(&work.list_schedules(Empty {}).await?)?;
    let latest_events = AuditRequest {
        limit: Some(ROWS),
        ..AuditRequest::default()
    };
    let events = list(control.list_audit(latest_events).await?).await?;
    Ok(Snapshot {
        facts,
        approvals: approvals.into_iter().map(Row::of_approval).collect(),
        jobs: jobs.into_iter().map(Row::of_job).collect::<Result<_>>()?,
        schedules: schedules
            .jobs
            .into_iter()
            .map(Row::of_schedule)
            .collect::<Result<_>>()?,
        events: events
            .into_iter()
            .rev()
            .map(Row::of_event)
            .collect::<Result<_>>()?,
    })
}

fn facts(status: &Response<Document>) -> Result<String> {
    let Installation {
        version, models, ..
    } = output::read(status)?;
    let GatewayStatus { gateway } = output::read(status)?;
    let model = match models.default_model.as_str() {
        "" => "no model",
        model => model,
    };
    let gateway = gateway.as_deref().unwrap_or("gateway closed");
    Ok(format!(" {version}  {model}  {gateway}"))
}

async fn list<T: DeserializeOwned>(reply: Response<Streaming<Chunk>>) -> Result<Vec<T>> {
    let mut whole = Vec::new();
    output::copy(reply, &mut whole).await?;
    Ok(serde_json::from_slice(&whole)?)
}
