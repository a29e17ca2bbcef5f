//! A run that drives other runs, and waits while some of them wait for approval.
//!
//! The children's approvals and the parent's state are one commit, so neither exists without the
//! other.

use std::{collections::HashMap, sync::Arc};

use odinn_core::{
    audit::{Event, Subject},
    error::{Error, Result},
    json,
    secrets::PrivateKey,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::{FromRow, SqliteConnection};

use super::Question;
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
        /// Never empty.
        children: Vec<HeldCall>,
        state: Value,
        so_far: O,
    },
}

#[derive(Clone)]
pub struct Resumed {
    pub state: Value,
    /// The first of those that it waited for.
    pub child_id: String,
    /// By each child's id: its output, or why it has none. Those from before a restart are missing.
    pub outcomes: HashMap<String, Result<Product>>,
}

#[derive(Clone)]
pub struct Pause {
    /// Never empty.
    pub questions: Vec<Question>,
    so_far: TaskResult,
    row: PauseRow,
}

#[derive(Clone, FromRow)]
pub struct PauseRow {
    pub run_id: String,
    tool: String,
    actor: String,
    /// The first of its children.
    pub child_id: String,
    sealed: String,
}

/// All that a run needs to go on.
#[derive(Serialize, Deserialize)]
pub struct PausedRun {
    pub request: Request,
    pub state: Value,
}

/// A child of a paused run.
#[derive(FromRow)]
pub struct HeldRow {
    pub child_id: String,
    tool: String,
}

impl Pause {
    pub(crate) fn new(
        parent: &Subject,
        paused: &PausedRun,
        so_far: TaskResult,
        children: Vec<HeldCall>,
        key: &PrivateKey,
    ) -> Self {
        let questions = Vec::from_iter(children.into_iter().map(|child| child.question));
        let child_id = questions[0].approval.run_id.clone();
        let row = PauseRow {
            run_id: parent.run_id.clone(),
            tool: paused.request.tool.clone(),
            actor: parent.actor.clone(),
            sealed: key.seal_value(&child_id, paused),
            child_id,
        };
        Self {
            questions,
            so_far,
            row,
        }
    }

    pub(crate) async fn store(&self, db: &mut SqliteConnection) -> Result<()> {
        for question in &self.questions {
            question.store(db).await?;
            sqlx::query("INSERT INTO held_calls (child_id, run_id, tool) VALUES (?, ?, ?)")
                .bind(&question.approval.run_id)
                .bind(&self.row.run_id)
                .bind(&question.approval.tool)
                .execute(&mut *db)
                .await?;
        }
        self.row.insert(db).await
    }

    /// For a caller who does not stay for the answer.
    pub(crate) fn into_pending(self) -> Error {
        let first = &self.questions[0];
        let mut reply = json::to_value(&self.so_far);
        reply["output"]["pendingApproval"] = json!(first.approval);
        reply["pendingApproval"] = json!(first.approval);
        first.pending_with(reply)
    }
}

impl PauseRow {
    pub fn open(&self, key: &PrivateKey) -> Result<PausedRun> {
        key.unseal_value(&self.child_id, &self.sealed)
    }

    pub fn subject(&self) -> Arc<Subject> {
        Subject::of_run(&self.run_id, &self.actor, &self.tool)
    }

    async fn insert(&self, db: &mut SqliteConnection) -> Result<()> {
        sqlx::query(
            "INSERT INTO pauses (run_id, tool, actor, child_id, sealed) VALUES (?, ?, ?, ?, ?)",
        )
        .bind(&self.run_id)
        .bind(&self.tool)
        .bind(&self.actor)
        .bind(&self.child_id)
        .bind(&self.sealed)
        .execute(db)
        .await?;
        Ok(())
    }
}

impl HeldRow {
    pub fn subject(&self) -> Arc<Subject> {
        Subject::of_run(&self.child_id, CHILD_ACTOR, &self.tool)
    }
}

pub async fn is_awaited(db: &mut SqliteConnection, child_id: &str) -> Result<bool> {
    let is_held = sqlx::query_scalar("SELECT ? IN (SELECT child_id FROM held_calls)");
    Ok(is_held.bind(child_id).fetch_one(db).await?)
}

/// The children that have ended, and whose parents still wait for others.
pub async fn heard(db: &mut SqliteConnection) -> Result<Vec<String>> {
    let ids = sqlx::query_scalar("SELECT child_id FROM held_calls WHERE is_heard");
    Ok(ids.fetch_all(db).await?)
}

/// Notes that a child has ended. Gives its parent's id, if that waits for no other.
pub async fn hear(db: &mut SqliteConnection, child_id: &str) -> Result<Option<String>> {
    let hearing = sqlx::query_scalar(
        "UPDATE held_calls SET is_heard = 1 WHERE child_id = ?1;
         SELECT run_id FROM held_calls WHERE run_id = (SELECT run_id FROM held_calls WHERE child_id = ?1)
         GROUP BY run_id HAVING min(is_heard)",
    );
    Ok(hearing.bind(child_id).fetch_all(db).await?.pop())
}

/// Ends the pause of a run, if it has one.
pub async fn take(
    db: &mut SqliteConnection,
    run_id: &str,
) -> Result<Option<(PauseRow, Vec<HeldRow>)>> {
    let children =
        sqlx::query_as("SELECT child_id, tool FROM held_calls WHERE run_id = ? ORDER BY rowid");
    let children = children.bind(run_id).fetch_all(&mut *db).await?;
    let pause = sqlx::query_as("DELETE FROM pauses WHERE run_id = ? RETURNING *");
    let pause = pause.bind(run_id).fetch_optional(db).await?;
    Ok(pause.map(|pause| (pause, children)))
}

/// The children that have ended without their parents hearing of it.
pub async fn unheard(db: &mut SqliteConnection) -> Result<Vec<String>> {
    let ids = sqlx::query_scalar(
        "SELECT child_id FROM held_calls WHERE NOT is_heard AND child_id NOT IN (SELECT run_id FROM approvals)",
    );
    Ok(ids.fetch_all(db).await?)
}
