//! A run that drives other runs, and waits while one of them waits for approval.
//!
//! The child's approval and the parent's state are one commit, so neither exists without the other.

use std::sync::Arc;

use odinn_core::{
    audit::{Event, Subject},
    error::{Error, Result},
    json,
    secrets::PrivateKey,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::{FromRow, SqliteConnection};

use super::{Approval, Question};
use crate::runs::{CHILD_ACTOR, Product, Request, TaskResult};

/// A child that needs approval, and is not on the record yet.
pub struct HeldCall {
    pub question: Question,
    pub(crate) events: Vec<Event>,
}

/// How far a driving tool has come.
pub enum Driven<O> {
    Done(O),
    /// `state` comes back in [`Resumed`]. `so_far` is for a caller who does not stay.
    Waits {
        child: Box<HeldCall>,
        state: Value,
        so_far: O,
    },
}

#[derive(Clone)]
pub struct Resumed {
    pub state: Value,
    pub child_id: String,
    /// The child's output, or why it has none.
    pub answer: Result<Product>,
}

#[derive(Clone)]
pub struct Pause {
    pub question: Question,
    so_far: TaskResult,
    row: PauseRow,
}

#[derive(Clone, FromRow)]
pub struct PauseRow {
    pub run_id: String,
    tool: String,
    actor: String,
    pub child_id: String,
    child_tool: String,
    sealed: String,
}

/// All that a run needs to go on.
#[derive(Serialize, Deserialize)]
pub struct PausedRun {
    pub request: Request,
    pub state: Value,
}

impl Pause {
    pub(crate) fn new(
        parent: &Subject,
        paused: &PausedRun,
        so_far: TaskResult,
        question: Question,
        key: &PrivateKey,
    ) -> Self {
        let row = PauseRow::new(parent, &question.approval, paused, key);
        Self {
            question,
            so_far,
            row,
        }
    }

    pub(crate) async fn store(&self, db: &mut SqliteConnection) -> Result<()> {
        self.question.store(db).await?;
        self.row.insert(db).await
    }

    /// For a caller who does not stay for the answer.
    pub(crate) fn into_pending(self) -> Error {
        let mut reply = json::to_value(&self.so_far);
        reply["output"]["pendingApproval"] = json!(self.question.approval);
        reply["pendingApproval"] = json!(self.question.approval);
        self.question.pending_with(reply)
    }
}

impl PauseRow {
    fn new(parent: &Subject, child: &Approval, sealed: &PausedRun, key: &PrivateKey) -> Self {
        Self {
            run_id: parent.run_id.clone(),
            tool: sealed.request.tool.clone(),
            actor: parent.actor.clone(),
            child_id: child.run_id.clone(),
            child_tool: child.tool.clone(),
            sealed: key.seal_value(&child.run_id, sealed),
        }
    }

    pub fn open(&self, key: &PrivateKey) -> Result<PausedRun> {
        key.unseal_value(&self.child_id, &self.sealed)
    }

    /// For events of the parent, and of the child.
    pub fn subjects(&self) -> [Arc<Subject>; 2] {
        [
            Subject::of_run(&self.run_id, &self.actor, &self.tool),
            Subject::of_run(&self.child_id, CHILD_ACTOR, &self.child_tool),
        ]
    }

    async fn insert(&self, db: &mut SqliteConnection) -> Result<()> {
        sqlx::query(
            "INSERT INTO pauses (run_id, tool, actor, child_id, child_tool, sealed)
         VALUES (?, ?, ?, ?, ?, ?)",
        )
        .bind(&self.run_id)
        .bind(&self.tool)
        .bind(&self.actor)
        .bind(&self.child_id)
        .bind(&self.child_tool)
        .bind(&self.sealed)
        .execute(db)
        .await?;
        Ok(())
    }
}

pub async fn is_awaited(db: &mut SqliteConnection, child_id: &str) -> Result<bool> {
    Ok(
        sqlx::query_scalar("SELECT ? IN (SELECT child_id FROM pauses)")
            .bind(child_id)
            .fetch_one(db)
            .await?,
    )
}

pub async fn take_by_child(db: &mut SqliteConnection, child_id: &str) -> Result<Option<PauseRow>> {
    Ok(
        sqlx::query_as("DELETE FROM pauses WHERE child_id = ? RETURNING *")
            .bind(child_id)
            .fetch_optional(db)
            .await?,
    )
}

pub async fn take_by_parent(db: &mut SqliteConnection, run_id: &str) -> Result<Option<PauseRow>> {
    Ok(
        sqlx::query_as("DELETE FROM pauses WHERE run_id = ? RETURNING *")
            .bind(run_id)
            .fetch_optional(db)
            .await?,
    )
}

/// The children that have ended without their parents hearing of it.
pub async fn unheard(db: &mut SqliteConnection) -> Result<Vec<String>> {
    let ids = sqlx::query_scalar(
        "SELECT child_id FROM pauses WHERE child_id NOT IN (SELECT run_id FROM approvals)",
    );
    Ok(ids.fetch_all(db).await?)
}
