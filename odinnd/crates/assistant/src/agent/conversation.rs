//! `session.conversation`: the end of a session as a chat shows it, with the calls between the
//! messages.

use odinn_core::{
    error::Result,
    paging::{More, PageSize, Place},
    text,
};
use odinn_domains::{
    memory::{self, SUMMARY_CHARS},
    models::{Message, Role},
    records::{
        Label, messages,
        sessions::{self, Session},
    },
};
use odinn_engine::runs::Call;
use odinn_proto::replies::GivenMemory;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::{FromRow, SqliteConnection};

use super::{
    compaction::Compaction,
    exchange::{EndingKind, Exchange, TurnEnding},
    note::Note,
};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Read {
    session_id: Label,
    #[serde(default)]
    limit: PageSize<40>,
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Conversation {
    session: Session,
    /// Latest first.
    messages: Vec<Entry>,
    /// What a model is shown in place of the earliest messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    summary: Option<String>,
    /// How many of its messages are in the inbox.
    unread: u32,
    #[serde(flatten)]
    more: More,
}

#[derive(Serialize, JsonSchema, FromRow)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "ConversationEntry")]
struct Entry {
    #[serde(flatten)]
    #[sqlx(flatten)]
    message: messages::Message,
    /// The run that answered this message.
    #[serde(skip_serializing_if = "Option::is_none")]
    run_id: Option<String>,
    /// What that run's model said and called before its answer.
    #[sqlx(skip)]
    steps: Vec<Step>,
    /// The memories that its model was given, of those that are still there.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[sqlx(skip)]
    memories: Vec<GivenMemory>,
    /// How that run has ended, if not with a whole answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[sqlx(skip)]
    ending: Option<TurnEnding>,
    #[serde(skip)]
    sealed: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "ConversationStep")]
enum Step {
    Said {
        text: String,
    },
    /// What the owner said while the model worked.
    Heard {
        heard: String,
    },
    /// `result` is null for a call that has not ended.
    Called {
        tool: String,
        input: Value,
        result: Value,
    },
}

pub async fn read(
    call: Call,
    Read {
        session_id,
        limit,
        cursor,
    }: Read,
) -> Result<Conversation> {
    let db = &mut *call.executor.readers.acquire().await?;
    let session = sessions::get(db, &session_id).await?;
    let summary = Compaction::of(db, &session_id)
        .await?
        .summary(&call.key, &session_id);
    let place = Place::new(("conversation", &session_id), limit, cursor.as_deref())?;
    let rows = sqlx::query_as(
        "SELECT messages.*, run_id, sealed FROM messages LEFT JOIN exchanges ON message_seq = seq
         WHERE messages.session_seq = ? AND seq < ? ORDER BY seq DESC LIMIT ?",
    )
    .bind(session.seq)
    .bind(place.after(i64::MAX))
    .bind(place.wanted())
    .fetch(&mut *db);
    let size =
        |entry: &Entry| entry.message.content.len() + entry.sealed.as_ref().map_or(0, String::len);
    let (mut messages, more) = place
        .fill(rows, |entry: &Entry| (entry.message.seq, size(entry)))
        .await?;
    for entry in &mut messages {
        let exchange = Exchange::unseal(&call.key, entry.message.seq, entry.sealed.as_deref());
        let exchange = exchange.unwrap_or_default();
        entry.steps = steps(&exchange.steps);
        if call.may_use("memory.recall") {
            entry.memories = given(db, exchange.note.as_ref()).await?;
        }
        entry.ending = match (exchange.ending, &entry.run_id) {
            (None, Some(run_id)) => recorded_ending(db, run_id).await?,
            (ending, _) => ending,
        };
    }
    let unread = sqlx::query_scalar(
        "SELECT count(*) FROM unread CROSS JOIN messages ON seq = message_seq WHERE session_seq = ?",
    );
    Ok(Conversation {
        unread: unread.bind(session.seq).fetch_one(db).await?,
        session,
        messages,
        summary,
        more,
    })
}

async fn given(db: &mut SqliteConnection, note: Option<&Note>) -> Result<Vec<GivenMemory>> {
    let ids = Vec::from_iter(note.into_iter().flat_map(Note::given_ids));
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let texts = memory::texts_by_id(db, &ids).await?;
    let given = |id: &String| {
        Some(GivenMemory {
            id: id.clone(),
            summary: text::first_chars(texts.get(id)?, SUMMARY_CHARS).into(),
        })
    };
    Ok(ids.into_iter().filter_map(given).collect())
}

/// For a run that could not say so itself, as it was killed, or was stopped while it waited.
async fn recorded_ending(db: &mut SqliteConnection, run_id: &str) -> Result<Option<TurnEnding>> {
    let last = sqlx::query_as::<_, (bool, Option<String>)>(
        "SELECT status = 'cancelled', body ->> 'message' FROM runs CROSS JOIN audit_events ON seq = last_seq
         WHERE id = ? AND status IN ('cancelled', 'failed', 'needs-review')",
    );
    let last = last.bind(run_id).fetch_optional(db).await?;
    Ok(last.map(|(was_cancelled, cause)| {
        let kind = match was_cancelled {
            true => EndingKind::Stopped,
            false => EndingKind::Failed,
        };
        TurnEnding::new(kind, cause.unwrap_or_default())
    }))
}

fn steps(exchange: &[Message]) -> Vec<Step> {
    let parsed = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| text.into());
    let mut steps = Vec::new();
    for (place, message) in exchange.iter().enumerate() {
        let text = Some(message.text()).filter(|text| !text.is_empty());
        if message.role == Role::User {
            steps.extend(text.map(|heard| Step::Heard { heard }));
        } else if message.calls().next().is_some() {
            steps.extend(text.map(|text| Step::Said { text }));
        }
        // They are in the order of the calls, whose ids may all be the same.
        let mut results = exchange[place + 1..].iter().map_while(Message::result);
        steps.extend(message.calls().map(|made| {
            let result = results
                .next()
                .map_or(Value::Null, |result| parsed(&result.content));
            Step::Called {
                tool: made.name.clone(),
                input: parsed(&made.arguments),
                result,
            }
        }));
    }
    steps
}
