//! An agent's side of a session.
//!
//! What was said is in the session's own messages. The calls and results in between are sealed beside
//! the user's message that led to them, so runs that overlap in one session cannot tangle them.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::{SqliteConnection, SqlitePool};

use crate::error::Result;
use crate::providers::{Message, Role};
use crate::records::{messages, sessions};
use crate::runs::pauses::CHILD_ACTOR;
use crate::runs::{Call, Exposure, Schedule};
use crate::secrets::PrivateKey;
use crate::{json, store, text, workspace};

/// No model is shown more of a session than this.
const MAX_BYTES: u32 = 4 << 20;
const MAX_MESSAGE_CHARS: usize = 1_000_000;

/// Where one run writes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Thread {
    pub session_id: String,
    /// The user's message that is being answered.
    message_seq: i64,
    run_id: Option<String>,
}

pub struct Answer {
    pub text: String,
    pub model: String,
    /// The run to name in the inbox, if it belongs there.
    pub unread_in: Option<String>,
}

/// Which session a run writes to.
pub enum Destination {
    Session(String),
    Schedule(Schedule),
    /// A new one, with this title.
    Own(String),
}

/// Who asks, from where.
pub struct Asker {
    actor: String,
    run_id: String,
    /// The key under which the session becomes its workspace's latest.
    owner: Option<String>,
}

impl Asker {
    pub fn of(call: &Call) -> Self {
        Self {
            actor: call.caller.actor.clone(),
            run_id: call.id.to_string(),
            owner: (!call.caller.is_in_background()).then(|| owner_in(&call.site.root)),
        }
    }
}

fn owner_in(root: &Path) -> String {
    format!("workspace:{}", workspace::real_folder(root).unwrap_or_else(|_| root.into()).display())
}

/// The one that was last talked in, in this workspace.
pub async fn latest_session(readers: &SqlitePool, root: &Path) -> Result<Option<String>> {
    owned_by(&mut *readers.acquire().await?, &owner_in(root)).await
}

async fn owned_by(db: &mut SqliteConnection, owner: &str) -> Result<Option<String>> {
    Ok(sqlx::query_scalar("SELECT session_id FROM session_owners WHERE owner = ?")
        .bind(owner)
        .fetch_optional(db)
        .await?)
}

/// The session that a schedule or a chat writes to, made if it has none.
pub async fn session_of(db: &mut SqliteConnection, owner: &str, title: &str, actor: &str) -> Result<String> {
    if let Some(session_id) = owned_by(db, owner).await? {
        return Ok(session_id);
    }
    let session_id = create(db, title, actor).await?;
    give(db, owner, &session_id).await.map(|()| session_id)
}

async fn give(db: &mut SqliteConnection, owner: &str, session_id: &str) -> Result<()> {
    Ok(sqlx::query("REPLACE INTO session_owners VALUES (?, ?)")
        .bind(owner)
        .bind(session_id)
        .execute(db)
        .await
        .map(drop)?)
}

async fn create(db: &mut SqliteConnection, title: &str, actor: &str) -> Result<String> {
    let title = text::first_chars(title, 80).split_whitespace().collect::<Vec<_>>().join(" ");
    let new = json::decode_field("session", &json!({"title": title, "actor": actor, "source": CHILD_ACTOR}))?;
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
            Destination::Schedule(Schedule { id, name }) => {
                (session_of(db, &format!("schedule:{id}"), &name, &asker.actor).await?, None)
            }
        };
        if let Some(owner) = owner {
            give(db, &owner, &session_id).await?;
        }
        let mut thread = Self { session_id, message_seq: 0, run_id: Some(asker.run_id) };
        for message in said.iter().filter(|message| matches!(message.role, Role::User | Role::Assistant)) {
            let fields = json!({"role": message.role, "actor": asker.actor});
            thread.message_seq =
                thread.append(db, &message.content, fields).await?.unwrap_or(thread.message_seq);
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
        (fields["sessionId"], fields["source"]) = (json!(self.session_id), CHILD_ACTOR.into());
        fields["content"] = text::first_chars(content, MAX_MESSAGE_CHARS).into();
        Ok(Some(messages::append(db, json::decode_field("message", &fields)?).await?.message.seq))
    }

    pub fn seal(&self, key: &PrivateKey, steps: &[Message]) -> String {
        key.seal_value(&format!("exchange:{}", self.message_seq), &steps)
    }

    /// False if the session has been deleted meanwhile.
    pub async fn save(&self, db: &mut SqliteConnection, sealed: &str, exposure: Exposure) -> Result<bool> {
        let save = sqlx::query(
            "REPLACE INTO exchanges SELECT seq, session_seq, ?, ?, ? FROM messages WHERE seq = ?",
        );
        Ok(save
            .bind(exposure)
            .bind(sealed)
            .bind(&self.run_id)
            .bind(self.message_seq)
            .execute(db)
            .await?
            .rows_affected()
            > 0)
    }

    pub async fn answer(
        &self,
        db: &mut SqliteConnection,
        Answer { text, model, unread_in }: &Answer,
    ) -> Result<()> {
        let (provider, model) = model.split_once(':').unwrap_or_default();
        let fields =
            json!({"role": Role::Assistant, "actor": CHILD_ACTOR, "provider": provider, "model": model});
        if let Some((seq, run_id)) = self.append(db, text, fields).await?.zip(unread_in.as_ref()) {
            sqlx::query("INSERT INTO unread VALUES (?, ?)").bind(seq).bind(run_id).execute(db).await?;
        }
        Ok(())
    }
}

/// The latest of a session's messages, oldest first, with the calls that went between them.
pub async fn history(
    db: &mut SqliteConnection,
    key: &PrivateKey,
    session_seq: i64,
    count: usize,
) -> Result<Vec<Message>> {
    let rows = sqlx::query_scalar(
        "SELECT json_group_array(json_array(seq, role, content, sealed) ORDER BY seq) FROM (
             SELECT seq, total(bytes) OVER (ORDER BY seq DESC) AS so_far FROM (
                 SELECT seq, octet_length(content) + coalesce(octet_length(sealed), 0) AS bytes
                 FROM messages LEFT JOIN exchanges ON message_seq = seq
                 WHERE messages.session_seq = ? AND role IN ('system', 'user', 'assistant') ORDER BY seq DESC LIMIT ?))
         CROSS JOIN messages USING (seq) LEFT JOIN exchanges ON message_seq = seq WHERE so_far <= ?",
    );
    let rows = rows.bind(session_seq).bind(count as i64).bind(MAX_BYTES).fetch_one(db).await?;
    let mut history = Vec::new();
    for (seq, role, content, sealed) in store::decode::<Vec<(i64, Role, String, Option<String>)>>(rows)? {
        history.push(Message::new(role, content));
        history.extend(unseal(key, seq, sealed.as_deref()));
    }
    Ok(history)
}

/// The calls and results that followed a message. A conversation can go on without those that cannot be read.
pub fn unseal(key: &PrivateKey, message_seq: i64, sealed: Option<&str>) -> Vec<Message> {
    sealed
        .and_then(|sealed| key.unseal_value(&format!("exchange:{message_seq}"), sealed).ok())
        .unwrap_or_default()
}

/// The provider that last answered in a session. It is empty if none has.
pub async fn last_provider(db: &mut SqliteConnection, session_seq: i64) -> Result<String> {
    let last = sqlx::query_scalar(
        "SELECT coalesce(provider, '') FROM messages WHERE session_seq = ? AND role = 'assistant' ORDER BY seq DESC LIMIT 1",
    );
    Ok(last.bind(session_seq).fetch_optional(db).await?.unwrap_or_default())
}

/// All that any of these sessions has been exposed to.
pub async fn exposure_of(db: &mut SqliteConnection, session_ids: &[&str]) -> Result<Exposure> {
    let worst = sqlx::query_scalar(
        "SELECT coalesce(max(exposure & 1) | max(exposure & 2), 0) FROM sessions CROSS JOIN exchanges ON session_seq = seq
         WHERE id IN (SELECT value FROM json_each(?))",
    );
    Ok(worst.bind(json::to_string(&session_ids)).fetch_one(db).await?)
}
