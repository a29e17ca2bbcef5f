//! From a message to a job. A message is durable before the service is told that it has arrived.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use odinn_core::{
    clock::Time,
    error::{Kind, Result},
    json::{self, Object},
};
use odinn_domains::{
    channels::{
        config::{Address, ChannelConfig},
        queue::{self, ReplyTo},
    },
    records::owners,
};
use odinn_engine::{
    jobs::{
        table::{self, NewJob},
        {self},
    },
    runs::{Caller, Executor, Request, RunId, TaskResult},
};
use odinn_proto::MAX_ATTACHED_BYTES;
use serde_json::{Value, json};
use sqlx::{FromRow, SqliteConnection};
use tokio::sync::Notify;

use super::{
    questions,
    service::{Incoming, Press, Service},
};
use crate::services::Services;

const MAX_PER_CONVERSATION: i64 = 8;
const MAX_PENDING: i64 = 100;
const MAX_PER_MINUTE: i64 = 30;

const TOO_MANY: &str =
    "Too many messages are waiting, so I have left the latest out. Send it again later.";

/// A service gives up on a message after one day.
const REMEMBERED_MS: i64 = 2 * 86_400_000;

/// Whoever is not on the allowlist gets no answer, and leaves no trace.
pub async fn accept(
    executor: &Executor,
    config: &ChannelConfig,
    service: &impl Service,
    message: &Incoming,
) -> Result<()> {
    if !config.admits(message.address.chat, Some(message.from))
        || !message.is_addressed && config.require_mention != Some(false)
    {
        return Ok(());
    }
    let job_id = format!("channel:{}:{}", config.name, message.id);
    let task = task_in(message, service).await;
    let sealed = task.map(|task| executor.audit.private_key().seal_value(&job_id, &task));
    let accepted = Accepted {
        job_id,
        address: message.address.to_string(),
        from: message.from,
        at: executor.clock.now(),
        sealed,
    };
    executor
        .audit
        .change(move |db| Box::pin(accepted.queue(db)))
        .await
}

/// Or else what to tell its sender.
async fn task_in(message: &Incoming, service: &impl Service) -> Result<Value, &'static str> {
    // In a group, a command carries the bot's name.
    let is_compact = |text: &str| text.trim().split('@').next() == Some("/compact");
    let mut task = match message.text.as_deref() {
        // Those are somebody else's words.
        Some(text) if message.is_forwarded => {
            json!({"prompt": "I am forwarding this message to you.", "attachment": text})
        }
        Some(text) if is_compact(text) => return Ok(json!({"compact": true})),
        Some(text) => json!({"prompt": text}),
        None if message.file.is_some() => json!({"prompt": "Respond to the attachment."}),
        None => return Err("I can read only text, pictures and documents."),
    };
    if let Some(file) = &message.file {
        if file.bytes > MAX_ATTACHED_BYTES {
            return Err("That file is larger than the 11 MiB that I take.");
        }
        let bytes = service
            .download(file)
            .await
            .map_err(|_| "I could not fetch that file. Send it again.")?;
        task["files"] = json!([{"name": file.name, "data": STANDARD.encode(bytes)}]);
    }
    Ok(task)
}

/// A message from somebody who may write.
struct Accepted {
    job_id: String,
    address: String,
    from: i64,
    at: Time,
    /// The task, or why the message is none.
    sealed: Result<String, &'static str>,
}

impl Accepted {
    async fn queue(self, db: &mut SqliteConnection) -> Result<()> {
        if !self.is_new(db).await? {
            return Ok(());
        }
        let sealed = match &self.sealed {
            Ok(sealed) => sealed,
            Err(notice) => return notify(db, &self.address, Some(self.from), notice).await,
        };
        if self.is_one_too_many(db).await? {
            return notify(db, &self.address, Some(self.from), TOO_MANY).await;
        }
        sqlx::query(
            "INSERT INTO channel_inbox (address, job_id, sealed, sender) VALUES (?, ?, ?, ?)",
        )
        .bind(&self.address)
        .bind(&self.job_id)
        .bind(sealed)
        .bind(self.from)
        .execute(db)
        .await?;
        Ok(())
    }

    /// From now on, it is not.
    async fn is_new(&self, db: &mut SqliteConnection) -> Result<bool> {
        let noted = sqlx::query(
            "DELETE FROM channel_seen WHERE at < ?3 - ?4;
             INSERT OR IGNORE INTO channel_seen (job_id, sender, at) VALUES (?1, ?2, ?3)
             RETURNING at",
        )
        .bind(&self.job_id)
        .bind(self.from.to_string())
        .bind(self.at)
        .bind(REMEMBERED_MS)
        .fetch_all(db)
        .await?;
        Ok(!noted.is_empty())
    }

    async fn is_one_too_many(&self, db: &mut SqliteConnection) -> Result<bool> {
        let (all, here, lately) = sqlx::query_as::<_, (i64, i64, i64)>(
            "SELECT count(*), count(*) FILTER (WHERE address = ?),
                 (SELECT count(*) FROM channel_seen WHERE at > ? - 60000 AND sender = ?)
             FROM channel_inbox",
        )
        .bind(&self.address)
        .bind(self.at)
        .bind(self.from.to_string())
        .fetch_one(db)
        .await?;
        Ok(all >= MAX_PENDING || here >= MAX_PER_CONVERSATION || lately > MAX_PER_MINUTE)
    }
}

/// Unless the same is waiting to be sent there already.
async fn notify(
    db: &mut SqliteConnection,
    address: &str,
    sender: Option<i64>,
    notice: &str,
) -> Result<()> {
    let queue = sqlx::query(
        "INSERT INTO channel_outbox (address, sender, notice) SELECT ?, ?, ?
         EXCEPT SELECT address, sender, notice FROM channel_outbox",
    );
    Ok(queue
        .bind(address)
        .bind(sender)
        .bind(notice)
        .execute(db)
        .await
        .map(drop)?)
}

/// A conversation's oldest message.
#[derive(Clone, FromRow)]
struct Waiting {
    address: String,
    sender: Option<i64>,
    job_id: String,
    /// `None` once it is a job.
    sealed: Option<String>,
}

/// Makes a job of each conversation's oldest message, if it is none yet. The end of the job takes
/// the message away. Says whether any was dropped, which makes another the oldest.
pub async fn start_jobs(services: &Services, config: &ChannelConfig) -> Result<bool> {
    let oldest = sqlx::query_as::<_, Waiting>(
        "SELECT address, sender, job_id, sealed FROM channel_inbox
         WHERE seq IN (SELECT min(seq) FROM channel_inbox GROUP BY address)
         AND instr(address, ? || ':') = 1",
    );
    let mut has_dropped = false;
    for message in oldest
        .bind(&config.name)
        .fetch_all(&services.executor.readers)
        .await?
    {
        let is_admitted = Address::parse(&message.address)
            .is_some_and(|from| config.admits(from.chat, message.sender));
        let notice = match (is_admitted, message.sealed.clone()) {
            (true, None) => continue,
            (false, None) => {
                services.jobs.cancel(message.job_id).await?;
                continue;
            }
            (false, Some(_)) => None,
            (true, Some(sealed)) => {
                match submit(services, config.clone(), message.clone(), sealed).await {
                    Ok(()) => continue,
                    Err(error) if matches!(error.kind, Kind::Unavailable | Kind::Busy) => {
                        return Err(error);
                    }
                    Err(error) => Some(format!("I could not start on that: {}.", error.message)),
                }
            }
        };
        drop_message(&services.executor, message, notice).await?;
        has_dropped = true;
    }
    Ok(has_dropped)
}

async fn submit(
    services: &Services,
    config: ChannelConfig,
    message: Waiting,
    sealed: String,
) -> Result<()> {
    let executor = services.executor.clone();
    let jobs = services.jobs.clone();
    let starting = services.audit.change(move |db| {
        Box::pin(async move {
            start_job(db, &executor, &config, message, &sealed).await?;
            jobs.wake();
            Ok(())
        })
    });
    starting.await
}

async fn drop_message(executor: &Executor, message: Waiting, notice: Option<String>) -> Result<()> {
    let dropping = executor.audit.change(move |db| {
        Box::pin(async move {
            if let Some(notice) = notice {
                notify(db, &message.address, message.sender, &notice).await?;
            }
            queue::close_message(db, &message.job_id).await?;
            Ok(())
        })
    });
    dropping.await
}

async fn start_job(
    db: &mut SqliteConnection,
    executor: &Executor,
    config: &ChannelConfig,
    message: Waiting,
    sealed: &str,
) -> Result<()> {
    let Waiting {
        address,
        sender,
        job_id,
        ..
    } = message;
    let actor = format!("channel:{}", config.name);
    let session_id =
        owners::session_of(db, &format!("channel:{address}"), &address, &actor).await?;
    let mut input: Object = executor.audit.private_key().unseal_value(&job_id, sealed)?;
    let terms = json!({
        "sessionId": session_id,
        "converse": true,
    "draft": config.draft,
        "model": config.default_model,
        "historyLimit": config.history_limit,
    });
    input.extend(json::to_object(&terms));
    let caller = Caller {
        submitted: true,
        reply_to: Some(ReplyTo { address, sender }),
        ..Caller::named(&actor).composed()
    };
    let id = Some(RunId::made_here(job_id.clone()));
    let timeout_ms = jobs::usual_timeout(executor, "agent.run", &input);
    let job = NewJob::new(
        executor,
        Request {
            id,
            tool: "agent.run".into(),
            input,
            caller,
            reason: None,
        },
        timeout_ms,
    );
    let settle = match table::insert(db, &job).await? {
        Some(_) => "UPDATE channel_inbox SET sealed = NULL WHERE job_id = ?",
        None => "DELETE FROM channel_inbox WHERE job_id = ?",
    };
    Ok(sqlx::query(settle)
        .bind(job_id)
        .execute(db)
        .await
        .map(drop)?)
}

/// Gives what to tell whoever pressed. A chat on the allowlist does not make its members operators.
pub async fn answer(
    services: &Arc<Services>,
    config: &ChannelConfig,
    operator: &'static str,
    press: &Press,
    news: Arc<Notify>,
) -> Result<&'static str> {
    if !config.allows(press.from) {
        return Ok("Only a user on the allowlist can answer this.");
    }
    let jobs = services.jobs.clone();
    let id = press.approval_id.clone();
    let executor = services.executor.clone();
    let address = press.address.clone();
    let from = press.from;
    let hear = move |outcome| async move {
        if let Some(address) = address {
            tell_if_failed(&executor, address.to_string(), from, outcome)
                .await
                .ok();
            news.notify_waiters();
        }
    };
    let answered = match press.approves {
        true => jobs
            .approve_unwatched(id, operator, hear)
            .await
            .map(|()| "Approved"),
        false => jobs.deny(id, operator, None).await.map(|_| "Denied"),
    };
    match answered {
        Err(error) if matches!(error.kind, Kind::NotFound | Kind::Conflict) => {
            Ok("That has been answered, or has expired.")
        }
        answered => answered,
    }
}

/// For `/deny` and some words, in reply to a question. False for any other message.
pub async fn deny_with_reason(
    services: &Services,
    config: &ChannelConfig,
    operator: &'static str,
    message: &Incoming,
) -> Result<bool> {
    let words = message.text.as_deref().unwrap_or_default();
    let (command, reason) = words.split_once(char::is_whitespace).unwrap_or((words, ""));
    let is_denial = command.split('@').next() == Some("/deny")
        && !message.is_forwarded
        && config.allows(message.from);
    let Some(question) = message.replies_to.filter(|_| is_denial) else {
        return Ok(false);
    };
    let Some(id) = questions::asked_by(&services.executor, &message.address, question).await?
    else {
        return Ok(false);
    };
    let reason = json::decode_field("reason", &reason.into()).ok();
    match services.jobs.deny(id, operator, reason).await {
        Err(error) if !matches!(error.kind, Kind::NotFound | Kind::Conflict) => Err(error),
        _ => Ok(true),
    }
}

async fn tell_if_failed(
    executor: &Executor,
    address: String,
    sender: i64,
    outcome: Result<TaskResult>,
) -> Result<()> {
    let Some(cause) = outcome.map_or_else(
        |error| Some(error.message),
        |result| {
            result
                .assessment
                .conflict
                .map(|cause| format!("nothing was written: {cause}"))
        },
    ) else {
        return Ok(());
    };
    let notice = format!("That was approved, but {cause}.");
    let telling = executor.audit.change(move |db| {
        Box::pin(async move { notify(db, &address, Some(sender), &notice).await })
    });
    telling.await
}
