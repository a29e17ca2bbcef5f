//! What has been waiting for the operator: answers, approvals, and work that went wrong.

use odinn_core::{clock::Time, error::Result, json, store::scan};
use odinn_domains::{
    memory::suggestions::{self, Suggestion},
    notices::progress::{self, Progress},
};
use odinn_proto::replies::{Draft, NoticeKind, Origin};
use schemars::JsonSchema;
use serde::Serialize;
use sqlx::{FromRow, SqlitePool};

use crate::{
    approvals::{self, Approval, origin},
    jobs::Jobs,
    runs::Executor,
};

const MAX_LISTED: u32 = 100;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Inbox {
    /// How many answers are unread in all.
    unread: i64,
    /// The latest of them, latest first.
    answers: Vec<Answer>,
    /// The oldest that wait.
    approvals: Vec<Approval>,
    /// Those that no question waits about: it has expired or was denied, or their turn failed.
    drafts: Vec<Draft>,
    /// Work that may or may not have taken effect.
    review: Vec<Doubt>,
    /// Jobs that had changed files when they failed or were cancelled. They stay until the inbox is
    /// marked as read.
    unfinished: Vec<Doubt>,
    /// Those whose last run failed.
    failing_schedules: Vec<Failing>,
    /// The targets of notices that keep failing.
    failing_targets: Vec<Progress>,
    /// The MCP servers that answer nothing until you run `odinn mcp login`.
    sign_ins: Vec<MissingSignIn>,
    /// What the learning pass would remember.
    suggestions: Vec<Suggestion>,
}

#[derive(Serialize, JsonSchema, FromRow)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "UnreadAnswer")]
struct Answer {
    #[serde(skip)]
    seq: i64,
    id: String,
    at: Time,
    session_id: String,
    session_title: String,
    /// For a reminder, the id of its schedule.
    run_id: String,
    /// `reminder`, `answer` for a schedule's, or `finished` for a job's or a chat's.
    kind: NoticeKind,
    late: bool,
    /// When it was due, if it is late.
    #[serde(skip_serializing_if = "Option::is_none")]
    due_at: Option<Time>,
    content: String,
}

#[derive(Serialize, JsonSchema, FromRow)]
struct Doubt {
    id: String,
    tool: String,
    message: Option<String>,
    #[sqlx(skip)]
    origin: Origin,
}

#[derive(Serialize, JsonSchema, FromRow)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "FailingSchedule")]
struct Failing {
    id: String,
    name: String,
    enabled: bool,
    /// In a row.
    failures: u32,
    last_error: String,
}

#[derive(Serialize, JsonSchema, FromRow)]
pub struct MissingSignIn {
    pub server: String,
    /// Otherwise there has been none, or the server wants a wider one.
    pub expired: bool,
}

impl MissingSignIn {
    pub async fn all(readers: &SqlitePool) -> Result<Vec<Self>> {
        let missing = sqlx::query_as(
            "SELECT name AS server, sign_in ->> 'status' = 'expired' AS expired FROM mcp_servers
             WHERE sign_in ->> 'status' IN ('needed', 'expired') ORDER BY name",
        );
        Ok(missing.fetch_all(readers).await?)
    }
}

impl Inbox {
    pub async fn of(executor: &Executor, jobs: &Jobs) -> Result<Self> {
        let readers = &executor.readers;
        let answers = sqlx::query_as(
            "SELECT messages.seq, messages.id, at, sessions.id AS session_id,
             title AS session_title, run_id, kind, due_at IS NOT NULL AS late, due_at, content
             FROM unread CROSS JOIN messages ON messages.seq = message_seq
             CROSS JOIN sessions ON sessions.seq = session_seq
             ORDER BY message_seq DESC LIMIT ?",
        );
        let answers = scan::batch(
            answers.bind(MAX_LISTED).fetch(readers),
            |answer: &Answer| answer.content.len(),
        )
        .await?;
        let waiting =
            approvals::table::unanswered(readers, executor.clock.now(), MAX_LISTED).await?;
        let site = executor.site(executor.config.settings().get(), None);
        let mut drafts = executor.drafts.list(&executor.audit, &site).await?;
        drafts.retain(|draft| draft.approval_id.is_none() && !draft.busy);
        let mut review = Vec::new();
        for id in jobs.for_review().await? {
            let run = executor.audit.run(&id).await?.summary;
            review.push(Doubt {
                origin: origin::of(&mut *readers.acquire().await?, &id).await?,
                id,
                tool: run.tool,
                message: run.message,
            });
        }
        Ok(Self {
            unread: sqlx::query_scalar("SELECT count(*) FROM unread")
                .fetch_one(readers)
                .await?,
            answers,
            approvals: waiting
                .into_iter()
                .filter_map(|row| executor.show_if_readable(&row))
                .collect(),
            drafts,
            review,
            unfinished: sqlx::query_as(
                "SELECT id, tool, error AS message FROM unfinished_jobs CROSS JOIN jobs USING (id)
                 WHERE status IN ('failed', 'cancelled') ORDER BY updated_at DESC LIMIT ?",
            )
            .bind(MAX_LISTED)
            .fetch_all(readers)
            .await?,
            failing_schedules: sqlx::query_as(
                "SELECT id, name, enabled, failures, last_error FROM schedules WHERE failures > 0",
            )
            .fetch_all(readers)
            .await?,
            failing_targets: progress::failing(readers).await?,
            sign_ins: MissingSignIn::all(readers).await?,
            suggestions: suggestions::list(&mut *readers.acquire().await?, json::Nothing {})
                .await?
                .suggestions,
        })
    }

    /// For a session that its owner has looked at.
    pub async fn mark_session_read(executor: &Executor, session_id: String) -> Result<()> {
        let marking = executor.audit.change(move |db| {
            Box::pin(async move {
                sqlx::query(
                    "DELETE FROM unread WHERE (SELECT session_seq FROM messages WHERE seq = message_seq)
                         = (SELECT seq FROM sessions WHERE id = ?)",
                )
                .bind(session_id)
                .execute(db)
                .await?;
                Ok(())
            })
        });
        marking.await
    }

    /// `id` is that of one of its answers, or of a job that has stopped half way.
    pub async fn dismiss(executor: &Executor, id: String) -> Result<()> {
        let marking = executor.audit.change(move |db| {
            Box::pin(async move {
                sqlx::query(
                    "DELETE FROM unread WHERE (SELECT id FROM messages WHERE seq = message_seq) = ?1;
                     DELETE FROM unfinished_jobs WHERE id = ?1",
                )
                .bind(id)
                .execute(db)
                .await?;
                Ok(())
            })
        });
        marking.await
    }

    /// Marks what it lists as read. Answers stay in their sessions.
    pub async fn mark_read(self, executor: &Executor) -> Result<Self> {
        let newest = self.answers.first().map(|answer| answer.seq);
        let oldest = self.answers.last().map(|answer| answer.seq);
        let unfinished =
            json::to_string(&Vec::from_iter(self.unfinished.iter().map(|job| &job.id)));
        let marking = executor.audit.change(move |db| {
            Box::pin(async move {
                sqlx::query(
                    "DELETE FROM unread WHERE message_seq BETWEEN ?1 AND ?2;
                     DELETE FROM unfinished_jobs WHERE id IN (SELECT value FROM json_each(?3))",
                )
                .bind(oldest)
                .bind(newest)
                .bind(unfinished)
                .execute(db)
                .await?;
                Ok(())
            })
        });
        marking.await.map(|()| self)
    }
}
