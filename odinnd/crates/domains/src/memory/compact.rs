//! A session's last turns as one memory. No model is called.

use odinn_core::{
    error::{Error, Result},
    json, text,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use sqlx::SqliteConnection;

use super::{
    record::NewMemory,
    table::{self, Row, StoredMemory},
};
use crate::records::{
    Label,
    messages::{self, Role, Turn},
    sessions,
};

pub const TURNS: u32 = 8;
pub const MAX_CHARS: usize = 1800;
const HEADING: &str = "Session summary";

pub const SOURCE: &str = "session.compaction";

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Compact {
    session_id: Label,
    /// To summarise in place of the session's own, oldest first.
    messages: Option<Vec<Turn>>,
}

pub async fn compact(
    db: &mut SqliteConnection,
    Compact {
        session_id,
        messages,
    }: Compact,
) -> Result<StoredMemory> {
    let session = sessions::get(db, &session_id).await?;
    let turns = match messages {
        Some(given) => given
            .into_iter()
            .rev()
            .filter(|turn| matches!(turn.role, Role::User | Role::Assistant))
            .take(TURNS as usize)
            .collect(),
        None => messages::last_turns(db, &session, TURNS).await?,
    };
    if turns.is_empty() {
        return Err(
            Error::conflict("the session has no user or assistant message")
                .hint("Add a message first."),
        );
    }
    let id = &*session_id;
    let new = json!({
        "text": summarise(&turns), "kind": "artifact", "tier": "l0", "sessionId": id, "confidence": 0.7,
        "subject": format!("session:{id}"), "namespace": format!("sessions/{id}"), "source": SOURCE,
        "tags": ["session-summary", "auto-compacted"], "authority": "agent-derived",
    });
    let mut summary = json::decode_field::<NewMemory>("summary", &new)?.finish()?;
    summary.scope.confirm(db).await?;

    // A correction of a summary keeps its subject, and so is one too.
    let previous = sqlx::query_as::<_, Row>(
        "SELECT seq, body FROM memories WHERE scope = ? AND subject = scope ORDER BY seq DESC",
    )
    .bind(summary.scope.key())
    .fetch_optional(&mut *db)
    .await?;
    if let Some(Row {
        memory: previous, ..
    }) = previous.filter(|row| row.memory.text != summary.text)
    {
        summary.supersedes = Some(table::remove(db, &previous.id).await?.id);
    }
    table::insert(db, summary).await
}

/// `turns` are newest first, and the newest get the room.
fn summarise(turns: &[Turn]) -> String {
    let mut lines = Vec::new();
    let mut room = MAX_CHARS - HEADING.len();
    for turn in turns {
        let speaker = if turn.role == Role::User {
            "User:"
        } else {
            "Odinn:"
        };
        if room < speaker.len() + 3 {
            break;
        }
        let line = [speaker]
            .into_iter()
            .chain(turn.content.split_whitespace())
            .take(room)
            .collect::<Vec<_>>()
            .join(" ");
        let line = text::first_chars(&line, room - 1).trim_end().to_owned();
        room -= line.chars().count() + 1;
        lines.push(line);
    }
    lines.push(HEADING.into());
    lines.reverse();
    lines.join("\n")
}
