//! Keeping the board supplied, through restarts of the daemon.

use std::time::Duration;

use odinn_proto::{AuditRequest, Chunk, Connection, Empty, JobFilter};
use serde_json::Value;
use tokio::sync::mpsc::Sender;
use tonic::{Response, Streaming};

use super::board::{News, Snapshot};
use crate::daemon::Daemon;
use crate::failure::Result;
use crate::output;

/// More than any terminal shows.
const ROWS: u32 = 100;

/// However busy the daemon is, it is read no more often than this.
const PACE: Duration = Duration::from_millis(100);
const RECONNECT: Duration = Duration::from_millis(500);

/// A daemon that was stopped is waited for, not started.
pub async fn follow(daemon: &Daemon, news: &Sender<News>) -> Result {
    loop {
        if let Some(connection) = daemon.find().await? {
            until_lost(connection, news).await.ok();
        }
        news.send(News::Lost).await.ok();
        tokio::time::sleep(RECONNECT).await;
    }
}

async fn until_lost(connection: Connection, news: &Sender<News>) -> Result {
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
            news.send(News::Read(Box::new(read(connection.clone()).await?)))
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
    let (mut control, mut work) = (connection.clone().control(), connection.work());
    Ok(Snapshot {
        status: output::value(&control.status(Empty {}).await?),
        approvals: list(work.list_approvals(Empty {}).await?).await?,
        jobs: list(
            work.list_jobs(JobFilter {
                status: None,
                limit: Some(ROWS),
            })
            .await?,
        )
        .await?,
        schedules: output::items(&output::value(&work.list_schedules(Empty {}).await?)["jobs"])
            .cloned()
            .collect(),
        events: list(
            control
                .list_audit(AuditRequest {
                    limit: Some(ROWS),
                    ..AuditRequest::default()
                })
                .await?,
        )
        .await?,
    })
}

async fn list(reply: Response<Streaming<Chunk>>) -> Result<Vec<Value>> {
    let mut whole = Vec::new();
    output::copy(reply, &mut whole).await?;
    Ok(serde_json::from_slice(&whole).map_err(std::io::Error::from)?)
}
