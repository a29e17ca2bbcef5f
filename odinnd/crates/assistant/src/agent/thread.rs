//! An agent's side of a session.
//!
//! What was said is in the session's own messages. The calls and results in between are sealed
//! beside the user's message that led to them, so runs that overlap in one session cannot tangle
//! them.

use std::path::Path;

use odinn_core::{error::Result, json, secrets::PrivateKey, text};
use odinn_domains::{
    channels::queue::ReplyTo,
    files::workspace,
    models::{Message, Role},
    records::{messages, sessions},
};
use odinn_engine::runs::{CHILD_ACTOR, Call, Exposure, ScheduleRef};
use odinn_proto::replies::Assessment;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::{SqliteConnection, SqlitePool};

use super::exchange::Exchange;

const MAX_MESSAGE_CHARS: usize = 1_000_000;

/// Where one run writes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Thread {
    pub session_id: String,
    /// The user's message that is being answered.
    pub message_seq: i64,
    /// The first of the messages that the caller has brought.
    #[serde(skip)]
    pub first_seq: Option<i64>,
    run_id: Option<String>,
    /// How many memories and sessions had been erased before the run read anything.
    erasures: Option<i64>,
}

pub struct SealedExchange {
    lasting: String,
    /// With the results that `lasting` leaves out, and what stands for the process that can open
    /// it.
    fleeting: Option<(String, String)>,
    exposure: Exposure,
}

pub struct Answer {
    pub text: String,
    /// As the provider gave it, if it wants some state back.
    pub with_state: Option<Message>,
    pub model: String,
    /// The run to name in the inbox, if it belongs there.
    pub unread_in: Option<String>,
    /// The chat that gets it, if it is unread.
    pub reply_to: Option<ReplyTo>,
}

/// Which session a run writes to.
pub enum Destination {
    Session(String),
    Schedule(ScheduleRef),
    /// A new one, with this title.
    Own(String),
}

/// Who asks, from where.
pub struct Asker {
    actor: String,
    run_id: String,
    /// The key under which the session becomes its workspace's latest.
    owner: Option<String>,
    erasures: Option<i64>,
}

impl Asker {
    pub fn of(call: &Call, erasures: Option<i64>) -> Self {
        Self {
            actor: call.caller.actor.clone(),
            run_id: call.id.to_string(),
            owner: (!call.caller.is_in_background()).then(|| owner_in(&call.site.root)),
            erasures,
        }
    }
}

fn owner_in(root: &Path) -> String {
    format!(
        "workspace:{}",
        workspace::real_folder(root)
            .unwrap_or_else(|_| root.into())
            .display()
    )
}

/// The one that was last talked in, in this workspace.
pub async fn latest_session(readers: &SqlitePool, root: &Path) -> Result<Option<String>> {
    owned_by(&mut *readers.acquire().await?, &owner_in(root)).await
}

async fn owned_by(db: &mut SqliteConnection, owner: &str) -> Result<Option<String>> {
    Ok(
        sqlx::query_scalar("SELECT session_id FROM session_owners WHERE owner = ?")
            .bind(owner)
            .fetch_optional(db)
            .await?,
    )
}

/// The session that a schedule or a chat writes to, made if it has none.
pub async fn session_of(
    db: &mut SqliteConnection,
    owner: &str,
    title: &str,
    actor: &str,
) -> Result<String> {
    if let Some(session_id) = owned_by(db, owner).await? {
        return Ok(session_id);
    }
    let session_id = create(db, title, actor).await?;
    give(db, owner, &session_id).await.map(|()| session_id)
}

async fn give(db: &mut SqliteConnection, owner: &str, session_id: &str) -> Result<()> {
    Ok(sqlx::query(
        "REPLACE INTO session_owners (owner, session_id)
     VALUES (?, ?)",
    )
    .bind(owner)
    .bind(session_id)
    .execute(db)
    .await
    .map(drop)?)
}

async fn create(db: &mut SqliteConnection, title: &str, actor: &str) -> Result<String> {
    let title = text::first_chars(title, 80)
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    let new = json::decode_field(
        "session",
        &json!({"title": title, "actor": actor, "source": CHILD_ACTOR}),
    )?;
    Ok(sessions::create(db, new).await?.stamp.id)
}

impl Thread {
    /// Adds what the user has said to the session.
    pub async fn open(
        db: &mut SqliteConnection,
        to: Destination,
        asker: Asker,
        said: Vec<Message>,
    ) -> Result<Self> {
        let (session_id, owner) = match to {
            Destination::Session(id) => (id, asker.owner),
            Destination::Own(title) => (create(db, &title, &asker.actor).await?, None),
            Destination::Schedule(ScheduleRef { id, name }) => (
                session_of(db, &format!("schedule:{id}"), &name, &asker.actor).await?,
                None,
            ),
        };
        if let Some(owner) = owner {
            give(db, &owner, &session_id).await?;
        }
        let mut thread = Self {
            session_id,
            message_seq: 0,
            first_seq: None,
            run_id: Some(asker.run_id),
            erasures: asker.erasures,
        };
        for message in said
            .iter()
            .filter(|message| matches!(message.role, Role::User | Role::Assistant))
        {
            let fields = json!({"role": message.role, "actor": asker.actor});
            if let Some(seq) = thread.append(db, &message.text(), fields).await? {
                thread.message_seq = seq;
                thread.first_seq.get_or_insert(seq);
            }
        }
        Ok(thread)
    }

    async fn append(
        &self,
        db: &mut SqliteConnection,
        content: &str,
        mut fields: serde_json::Value,
    ) -> Result<Option<i64>> {
        if content.trim().is_empty() {
            return Ok(None);
        }
        fields["sessionId"] = json!(self.session_id);
        fields["source"] = CHILD_ACTOR.into();
        fields["content"] = within_limit(content).into();
        Ok(Some(
            messages::append(db, json::decode_field("message", &fields)?)
                .await?
                .message
                .seq,
        ))
    }

    pub fn seal(
        &self,
        key: &PrivateKey,
        exchange: &Exchange,
        exposure: Exposure,
    ) -> SealedExchange {
        SealedExchange {
            lasting: exchange.seal(key, self.message_seq),
            fleeting: None,
            exposure,
        }
    }

    /// Adds `whole`, the exchange with the results that the session may not keep.
    pub fn seal_fleeting(&self, key: &PrivateKey, whole: &Exchange, sealed: &mut SealedExchange) {
        sealed.fleeting = Some((whole.seal(key, self.message_seq), key.digest("process")));
    }

    /// False if the session has been deleted meanwhile.
    pub async fn save(&self, db: &mut SqliteConnection, exchange: &SealedExchange) -> Result<bool> {
        let SealedExchange {
            lasting,
            fleeting,
            exposure,
        } = exchange;
        let is_saved = save_beside(
            db,
            self.message_seq,
            lasting,
            *exposure,
            self.run_id.as_deref(),
        )
        .await?;
        if let Some((sealed, process)) = fleeting.as_ref().filter(|_| is_saved) {
            // What was erased while the run went on may be among its results.
            sqlx::query(
                "DELETE FROM fleeting_steps WHERE process < ?2 OR process > ?2;
                 REPLACE INTO fleeting_steps (message_seq, process, sealed) SELECT ?1, ?2, ?3
                 FROM deletions WHERE count = ?4",
            )
            .bind(self.message_seq)
            .bind(process)
            .bind(sealed)
            .bind(self.erasures)
            .execute(db)
            .await?;
        }
        Ok(is_saved)
    }

    pub async fn answer(
        &self,
        db: &mut SqliteConnection,
        answer: &Answer,
        key: &PrivateKey,
    ) -> Result<()> {
        let (provider, model) = answer.model.split_once(':').unwrap_or_default();
        let fields = json!({
            "role": Role::Assistant,
            "actor": CHILD_ACTOR,
            "provider": provider,
            "model": model,
        });
        let Some(seq) = self.append(db, &answer.text, fields).await? else {
            return Ok(());
        };
        if answer.with_state.is_some() {
            let sealed = Exchange {
                answer: answer.with_state.clone(),
                ..Exchange::default()
            }
            .seal(key, seq);
            save_beside(db, seq, &sealed, Exposure::NONE, None).await?;
        }
        if let Some(run_id) = &answer.unread_in {
            sqlx::query("INSERT INTO unread (message_seq, run_id) VALUES (?, ?)")
                .bind(seq)
                .bind(run_id)
                .execute(&mut *db)
                .await?;
            if let Some(chat) = &answer.reply_to {
                chat.queue_answer(db, seq).await?;
            }
        }
        Ok(())
    }
}

fn within_limit(content: &str) -> String {
    const NOTICE_CHARS: usize = 200;
    let whole = content.chars().count();
    if whole <= MAX_MESSAGE_CHARS {
        return content.into();
    }
    let kept = MAX_MESSAGE_CHARS - NOTICE_CHARS;
    let start = text::first_chars(content, kept);
    format!(
        "{start}\n\n(The last {} characters are not kept, as a session's message holds {MAX_MESSAGE_CHARS}.)",
        whole - kept
    )
}

/// False if there is no such message.
async fn save_beside(
    db: &mut SqliteConnection,
    message_seq: i64,
    sealed: &str,
    exposure: Exposure,
    run_id: Option<&str>,
) -> Result<bool> {
    let save = sqlx::query(
        "REPLACE INTO exchanges (message_seq, session_seq, exposure, sealed, run_id)
         SELECT seq, session_seq, ?, ?, ? FROM messages WHERE seq = ?",
    );
    Ok(save
        .bind(exposure)
        .bind(sealed)
        .bind(run_id)
        .bind(message_seq)
        .execute(db)
        .await?
        .rows_affected()
        > 0)
}

/// How many memories and sessions have ever been erased.
pub async fn erasures(db: &mut SqliteConnection) -> Result<i64> {
    Ok(sqlx::query_scalar("SELECT count FROM deletions")
        .fetch_one(db)
        .await?)
}

/// The provider that last answered in a session. It is empty if none has.
pub async fn last_provider(db: &mut SqliteConnection, session_seq: i64) -> Result<String> {
    let last = sqlx::query_scalar(
        "SELECT coalesce(provider, '') FROM messages WHERE session_seq = ? AND role = 'assistant'
         ORDER BY seq DESC LIMIT 1",
    );
    Ok(last
        .bind(session_seq)
        .fetch_optional(db)
        .await?
        .unwrap_or_default())
}

pub async fn is_deleted(readers: &SqlitePool, session_id: &str) -> bool {
    sqlx::query_scalar("SELECT ? NOT IN (SELECT id FROM sessions)")
        .bind(session_id)
        .fetch_one(readers)
        .await
        .unwrap_or(false)
}

/// What a tool's output brings along from the texts and the sessions that it quotes.
pub async fn exposure_in(readers: &SqlitePool, assessment: &Assessment) -> Result<Exposure> {
    let marks = [
        (assessment.quotes_private, Exposure::PRIVATE),
        (assessment.quotes_untrusted, Exposure::UNTRUSTED),
    ];
    let marked = marks
        .into_iter()
        .filter(|(is_set, _)| *is_set)
        .fold(Exposure::NONE, |all, (_, mark)| all | mark);
    let sessions = Vec::from_iter(assessment.quoted_sessions.iter().map(String::as_str));
    if sessions.is_empty() {
        return Ok(marked);
    }
    Ok(marked | exposure_of(&mut *readers.acquire().await?, &sessions).await?)
}

/// All that any of these sessions has been exposed to.
pub async fn exposure_of(db: &mut SqliteConnection, session_ids: &[&str]) -> Result<Exposure> {
    let worst = sqlx::query_scalar(
        "SELECT coalesce(max(exposure & 1) | max(exposure & 2), 0) FROM sessions
         CROSS JOIN exchanges ON session_seq = seq
         WHERE id IN (SELECT value FROM json_each(?))",
    );
    Ok(worst
        .bind(json::to_string(&session_ids))
        .fetch_one(db)
        .await?)
}
