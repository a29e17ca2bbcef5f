use odinn_core::{
    clock::Time,
    error::Result,
    json::{self, Text},
    paging::{More, PageSize, Place},
    store::decode,
    text::{self, words},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::{FromRow, SqliteConnection};

use super::{
    Label, ShortText,
    fields::{Author, LOCAL},
    new_id, owners,
    sessions::{self, Session},
};

const MAX_CHARS: usize = 1_000_000;

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, sqlx::Type)]
#[serde(rename_all = "lowercase")]
#[sqlx(rename_all = "lowercase")]
pub enum Role {
    System,
    #[default]
    User,
    Assistant,
    Tool,
    Note,
}

#[derive(Serialize, Deserialize, JsonSchema, FromRow)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    #[serde(skip_serializing)]
    pub seq: i64,
    id: String,
    #[serde(deserialize_with = "Time::from_column")]
    at: Time,
    role: Role,
    pub content: String,
    actor: String,
    source: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    provider: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    external_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Append {
    session_id: Label,
    content: Text<MAX_CHARS>,
    #[serde(default)]
    role: Role,
    provider: Option<Label>,
    model: Option<Label>,
    /// Repeating one within a session adds nothing, and gives the first message.
    external_id: Option<Label>,
    #[serde(flatten)]
    author: Author,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Appended {
    #[serde(flatten)]
    pub message: Message,
    #[serde(rename = "type")]
    kind: &'static str,
    schema_version: u8,
    session_id: Label,
}

pub async fn append(db: &mut SqliteConnection, input: Append) -> Result<Appended> {
    let Append {
        session_id,
        content,
        role,
        provider,
        model,
        external_id,
        author,
    } = input;
    let session = sessions::get(db, &session_id).await?;
    let event = |message| Appended {
        message,
        kind: "message.appended",
        schema_version: 1,
        session_id,
    };
    if let Some(external_id) = external_id.as_deref() {
        let first =
            sqlx::query_as("SELECT * FROM messages WHERE session_seq = ? AND external_id = ?");
        if let Some(first) = first
            .bind(session.seq)
            .bind(external_id)
            .fetch_optional(&mut *db)
            .await?
        {
            return Ok(event(first));
        }
    }

    let insert = sqlx::query_as(
        "INSERT INTO messages (session_seq, id, at, role, actor, source, provider, model,
         external_id,
             content)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING *",
    )
    .bind(session.seq)
    .bind(new_id("msg"))
    .bind(Time::now())
    .bind(role)
    .bind(Text::or(author.actor, LOCAL))
    .bind(Text::or(author.source, LOCAL))
    .bind(provider.as_deref())
    .bind(model.as_deref())
    .bind(external_id.as_deref())
    .bind(&*content);
    let message: Message = insert.fetch_one(&mut *db).await?;

    let mut terms = words::terms(&content);
    terms.sort_unstable();
    terms.dedup();
    sqlx::query(
        "INSERT INTO message_words (rowid, terms) VALUES (?1, ?2);
         UPDATE sessions SET message_count = message_count + 1, last_message_role = ?3,
         updated_at = ?4 WHERE seq = ?5",
    )
    .bind(message.seq)
    .bind(terms.join(" "))
    .bind(role)
    .bind(message.at)
    .bind(session.seq)
    .execute(db)
    .await?;
    Ok(event(message))
}

/// A message that the assistant adds, for itself or for its user.
pub struct Utterance<'a> {
    pub role: Role,
    pub actor: &'a str,
    pub content: &'a str,
    /// The `provider:model` that wrote it.
    pub model: Option<&'a str>,
}

impl Utterance<'_> {
    /// Gives the message's number. A blank one is not added, and a long one is cut.
    pub async fn add_to(&self, db: &mut SqliteConnection, session_id: &str) -> Result<Option<i64>> {
        if self.content.trim().is_empty() {
            return Ok(None);
        }
        let (provider, model) = self.model.and_then(|id| id.split_once(':')).unzip();
        let fields = json!({
            "sessionId": session_id,
            "role": self.role,
            "actor": self.actor,
            "source": owners::SOURCE,
            "content": within_limit(self.content),
            "provider": provider,
            "model": model,
        });
        let appended = append(db, json::decode_field("message", &fields)?).await?;
        Ok(Some(appended.message.seq))
    }
}

fn within_limit(content: &str) -> String {
    const REMARK_CHARS: usize = 200;
    let whole = content.chars().count();
    if whole <= MAX_CHARS {
        return content.into();
    }
    let kept = MAX_CHARS - REMARK_CHARS;
    format!(
        "{}\n\n(The last {} characters are not kept, as a session's message holds {MAX_CHARS}.)",
        text::first_chars(content, kept),
        whole - kept
    )
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Read {
    session_id: Label,
    #[serde(default)]
    limit: PageSize<100>,
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Transcript {
    session: Session,
    messages: Vec<Message>,
    #[serde(flatten)]
    more: More,
}

/// One value for each of a session's next messages, gathered into a list.
macro_rules! page_of {
    ($each:literal) => {
        concat!(
            "SELECT json_group_array(",
            $each,
            ")
             FROM (SELECT * FROM messages WHERE session_seq = ? AND seq > ? ORDER BY seq LIMIT ?)"
        )
    };
}

pub async fn read(
    db: &mut SqliteConnection,
    Read {
        session_id,
        limit,
        cursor,
    }: Read,
) -> Result<Transcript> {
    let session = sessions::get(db, &session_id).await?;
    let place = Place::new(("messages", &session_id), limit, cursor.as_deref())?;
    let gather = |sql: &'static str, count: i64| {
        sqlx::query_scalar(sql)
            .bind(session.seq)
            .bind(place.after(0))
            .bind(count)
    };
    let sizes: Vec<usize> = decode(
        gather(page_of!("octet_length(content)"), place.wanted())
            .fetch_one(&mut *db)
            .await?,
    )?;
    let fields = page_of!(
        "json_array(seq, id, at, role, content, actor, source, provider, model, external_id)"
    );
    let rows = gather(fields, Place::wanted_of(&sizes))
        .fetch_one(db)
        .await?;
    let (messages, more) = place
        .fill_gathered(rows, |row: &Message| (row.seq, row.content.len()))
        .await?;
    Ok(Transcript {
        session,
        messages,
        more,
    })
}

#[derive(Deserialize, JsonSchema, FromRow)]
pub struct Turn {
    pub role: Role,
    pub content: String,
}

/// The last `count` messages of the user and the assistant, newest first.
pub async fn last_turns(
    db: &mut SqliteConnection,
    session: &Session,
    count: u32,
) -> Result<Vec<Turn>> {
    let rows = sqlx::query_as(
        "SELECT role, content FROM messages WHERE session_seq = ? AND role IN ('user', 'assistant')
         ORDER BY seq DESC LIMIT ?",
    );
    Ok(rows.bind(session.seq).bind(count).fetch_all(db).await?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Search {
    /// Plain text, with no operators.
    pub query: ShortText,
    pub project_id: Option<Label>,
    pub session_id: Option<Label>,
    #[serde(default)]
    pub limit: PageSize<20>,
    pub cursor: Option<String>,
}

#[derive(Serialize, JsonSchema, FromRow)]
#[serde(rename_all = "camelCase")]
pub struct Hit {
    session_id: String,
    session_title: String,
    #[serde(flatten)]
    #[sqlx(flatten)]
    pub message: Message,
    /// It lacks some of the words, and was found by its meaning or its time.
    #[sqlx(default)]
    #[serde(skip_serializing_if = "json::is_false")]
    related: bool,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Hits {
    pub messages: Vec<Hit>,
    #[serde(flatten)]
    more: More,
}

impl Hits {
    pub fn session_ids(&self) -> Vec<String> {
        self.messages
            .iter()
            .map(|hit| hit.session_id.clone())
            .collect()
    }
}

pub async fn search(db: &mut SqliteConnection, input: &Search) -> Result<Hits> {
    let Search {
        query,
        project_id,
        session_id,
        limit,
        cursor,
    } = input;
    let place = Place::new(
        ("search", &query, &project_id, &session_id),
        *limit,
        cursor.as_deref(),
    )?;
    let all_terms = holding_all_of(query);
    if all_terms.is_empty() {
        return Ok(Hits::default());
    }
    let rows = sqlx::query_as(
        "SELECT messages.*, sessions.id AS session_id, title AS session_title
         FROM message_words CROSS JOIN messages ON messages.seq = message_words.rowid
         CROSS JOIN sessions ON sessions.seq = session_seq
         WHERE message_words MATCH ?1 AND message_words.rowid < ?2
           AND (?3 IS NULL OR project_id = ?3) AND (?4 IS NULL OR sessions.id = ?4)
         ORDER BY message_words.rowid DESC LIMIT ?5",
    )
    .bind(all_terms)
    .bind(place.after(i64::MAX))
    .bind(project_id.as_deref())
    .bind(session_id.as_deref());
    let measure = |hit: &Hit| (hit.message.seq, hit.message.content.len());
    let (messages, more) = place
        .fill(rows.bind(place.wanted()).fetch(db), measure)
        .await?;
    Ok(Hits { messages, more })
}

/// A query for `message_words`. A term holds no quote, so within quotes it cannot be an operator.
pub fn holding_all_of(text: &str) -> String {
    let terms = words::query(text).into_iter().flat_map(|word| word.terms);
    terms.map(|term| format!("\"{term}\" ")).collect()
}
