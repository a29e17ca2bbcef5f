//! An agent's side of a session.
//!
//! What was said is in the session's own messages. The calls and results in between are sealed
//! beside the user's message that led to them, so runs that overlap in one session cannot tangle
//! them.

use std::{path::Path, sync::Arc};

use odinn_core::{error::Result, json, secrets::PrivateKey};
use odinn_domains::{
    files::workspace,
    models::{Message, Role},
    records::{
        messages::{self, Utterance},
        owners,
    },
};
use odinn_engine::runs::{CHILD_ACTOR, Call, Exposure, ScheduleRef};
use odinn_proto::replies::Assessment;
use serde::{Deserialize, Serialize};
use sqlx::{SqliteConnection, SqlitePool};

use super::{exchange::Exchange, unseen::Unseen};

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
    pub unseen: Option<Unseen>,
}

/// Which session a run writes to.
pub enum Destination {
    Session(String),
    Schedule(Arc<ScheduleRef>),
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
    let db = &mut *readers.acquire().await?;
    match owners::owned_by(db, &owner_in(root)).await? {
        Some(id) if !is_unattended(db, &id).await? => Ok(Some(id)),
        _ => Ok(None),
    }
}

/// It is a schedule's own, a channel's or that of the reminders, and so no workspace's chat.
async fn is_unattended(db: &mut SqliteConnection, session_id: &str) -> Result<bool> {
    let is_owned = sqlx::query_scalar(
        "SELECT count(*) > 0 FROM session_owners
         WHERE session_id = ? AND owner NOT LIKE 'workspace:%'",
    );
    Ok(is_owned.bind(session_id).fetch_one(db).await?)
}

impl Thread {
    /// Adds what the user has said to the session.
    pub async fn open(
        db: &mut SqliteConnection,
        to: Destination,
        asker: Asker,
        said: Vec<Message>,
    ) -> Result<Self> {
        let session_id = match to {
            Destination::Session(id) => {
                if let Some(owner) = &asker.owner
                    && !is_unattended(db, &id).await?
                {
                    owners::give(db, owner, &id).await?;
                }
                id
            }
            Destination::Own(words) => owners::create_session(db, &words, &asker.actor).await?,
            Destination::Schedule(schedule) => schedule.own_session(db, &asker.actor).await?,
        };
        let mut thread = Self {
            session_id,
            message_seq: 0,
            first_seq: None,
            run_id: Some(asker.run_id),
            erasures: asker.erasures,
        };
        for message in &said {
            let role = match message.role {
                Role::User => messages::Role::User,
                Role::Assistant => messages::Role::Assistant,
                _ => continue,
            };
            let utterance = Utterance {
                role,
                actor: &asker.actor,
                content: &message.text(),
                model: None,
            };
            if let Some(seq) = utterance.add_to(db, &thread.session_id).await? {
                thread.message_seq = seq;
                thread.first_seq.get_or_insert(seq);
            }
        }
        Ok(thread)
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
        let utterance = Utterance {
            role: messages::Role::Assistant,
            actor: CHILD_ACTOR,
            content: &answer.text,
            model: Some(&answer.model),
        };
        let Some(seq) = utterance.add_to(db, &self.session_id).await? else {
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
        match &answer.unseen {
            Some(unseen) => unseen.post(db, &self.session_id, seq, &answer.text).await,
            None => Ok(()),
        }
    }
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
