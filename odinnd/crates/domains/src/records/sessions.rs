use odinn_core::{
    clock::Time,
    error::{Error, Result, check_version},
    json::{Nothing, Text},
    paging::{More, PageSize, Place},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, FromRow, SqliteConnection};

use super::{
    Label, ShortText, Stamp, Tags,
    fields::{Author, LOCAL, Listed},
    new_id, projects,
};

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Status {
    #[default]
    Open,
}

#[derive(Serialize, Deserialize, JsonSchema, FromRow)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    #[serde(skip_serializing)]
    pub seq: i64,
    id: String,
    title: String,
    #[sqlx(skip)]
    status: Status,
    project_id: String,
    #[sqlx(try_from = "String")]
    tags: Listed<String>,
    actor: String,
    source: String,
    #[serde(deserialize_with = "Time::from_column")]
    created_at: Time,
    #[serde(deserialize_with = "Time::from_column")]
    updated_at: Time,
    #[sqlx(rename = "updated_at")]
    #[serde(deserialize_with = "Time::from_column")]
    last_event_at: Time,
    pub message_count: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_message_role: Option<String>,
}

pub async fn get(db: &mut SqliteConnection, id: &str) -> Result<Session> {
    let session = sqlx::query_as("SELECT * FROM sessions WHERE id = ?")
        .bind(id)
        .fetch_optional(db)
        .await?;
    session.ok_or_else(|| not_found(id))
}

/// The session's project. Fails if the caller `claimed` that it is another.
pub async fn project_of(
    db: &mut SqliteConnection,
    id: &str,
    claimed: Option<&str>,
) -> Result<String> {
    get(db, id).await?.project(claimed)
}

impl Session {
    pub fn project(self, claimed: Option<&str>) -> Result<String> {
        if claimed.is_some_and(|claimed| claimed != self.project_id) {
            return Err(Error::invalid_field(
                "projectId",
                format_args!("the session is in {}", self.project_id),
            ));
        }
        Ok(self.project_id)
    }
}

fn not_found(id: &str) -> Error {
    Error::not_found("session", id).hint("`odinn session list` lists the sessions.")
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct List {
    project_id: Option<Label>,
    /// Order by the latest change, latest first.
    recent: bool,
    limit: PageSize<20>,
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Sessions {
    sessions: Vec<Session>,
    #[serde(flatten)]
    more: More,
}

/// Among the recent, a position is the time of the last change, and below that these bits of `seq`.
const TIE_BITS: i64 = 21;

pub async fn list(
    db: &mut SqliteConnection,
    List {
        project_id,
        recent,
        limit,
        cursor,
    }: List,
) -> Result<Sessions> {
    let place = Place::new(
        (if recent { "recent" } else { "sessions" }, &project_id),
        limit,
        cursor.as_deref(),
    )?;
    // One statement for all of these would use no index.
    let scope = if project_id.is_some() {
        "project_id = ?3"
    } else {
        "?3 IS NULL"
    };
    let (start, onwards) = match recent {
        true => (
            i64::MAX,
            "updated_at <= ?1 >> ?4 AND (updated_at << ?4) + seq % (1 << ?4) < ?1
             ORDER BY updated_at DESC, seq DESC",
        ),
        false => (0, "?4 AND seq > ?1 ORDER BY seq"),
    };
    let rows = sqlx::query_scalar(AssertSqlSafe(format!(
        "SELECT json_group_array(json_array(seq, id, title, 'open', project_id, json(tags), actor,
         source,
            created_at, updated_at, updated_at, message_count, last_message_role))
         FROM (SELECT * FROM sessions WHERE {scope} AND {onwards} LIMIT ?2)"
    )))
    .bind(place.after(start))
    .bind(place.wanted())
    .bind(project_id.as_deref())
    .bind(TIE_BITS);
    let position = |row: &Session| {
        if recent {
            (row.updated_at.0 << TIE_BITS) + row.seq % (1 << TIE_BITS)
        } else {
            row.seq
        }
    };
    let (sessions, more) = place
        .fill_gathered(rows.fetch_one(db).await?, |row| {
            (position(row), row.title.len())
        })
        .await?;
    Ok(Sessions { sessions, more })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Create {
    /// `Untitled session` by default.
    title: Option<ShortText>,
    /// `project_default` by default.
    project_id: Option<Label>,
    #[serde(default)]
    tags: Tags,
    #[serde(flatten)]
    author: Author,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Created {
    #[serde(flatten)]
    pub stamp: Stamp,
    actor: String,
    title: String,
    project_id: String,
    tags: Tags,
    status: Status,
}

pub async fn create(
    db: &mut SqliteConnection,
    Create {
        title,
        project_id,
        tags,
        author,
    }: Create,
) -> Result<Created> {
    let title = Text::or(title, "Untitled session");
    let project_id = Text::or(project_id, projects::DEFAULT);
    projects::check_open(db, &project_id).await?;
    let stamp = Stamp::new("session.created", new_id("sess"), author.source);
    let actor = Text::or(author.actor, LOCAL);
    sqlx::query(
        "INSERT INTO sessions (id, title, project_id, tags, actor, source, created_at, updated_at)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?7)",
    )
    .bind(&stamp.id)
    .bind(&title)
    .bind(&project_id)
    .bind(tags.column())
    .bind(&actor)
    .bind(&stamp.source)
    .bind(stamp.at)
    .execute(db)
    .await?;
    Ok(Created {
        stamp,
        actor,
        title,
        project_id,
        tags,
        status: Status::Open,
    })
}

/// A change to one session.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Edit<T> {
    session_id: Label,
    /// The `updatedAt` that was read. If the session has changed since, an edit is refused.
    version: Option<Time>,
    #[serde(flatten)]
    fields: T,
    #[serde(flatten)]
    author: Author,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Fields {
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<ShortText>,
    #[serde(skip_serializing_if = "Option::is_none")]
    project_id: Option<Label>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Title {
    title: ShortText,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Destination {
    project_id: Label,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Edited {
    #[serde(flatten)]
    stamp: Stamp,
    actor: String,
    session_id: Label,
    #[serde(skip)]
    version: Option<Time>,
    #[serde(flatten)]
    fields: Fields,
    /// As it now is. Absent after a deletion.
    #[serde(skip_serializing_if = "Option::is_none")]
    session: Option<Session>,
}

impl<T> Edit<T> {
    fn into_event(self, kind: &'static str, fields: impl FnOnce(T) -> Fields) -> Edited {
        let stamp = Stamp::change(kind, self.author.source);
        let actor = Text::or(self.author.actor, LOCAL);
        let Self {
            session_id,
            version,
            ..
        } = self;
        Edited {
            stamp,
            actor,
            session_id,
            version,
            fields: fields(self.fields),
            session: None,
        }
    }
}

pub async fn update(db: &mut SqliteConnection, input: Edit<Fields>) -> Result<Edited> {
    if input.fields.title.is_none() && input.fields.project_id.is_none() {
        return Err(
            Error::invalid("there is nothing to change").hint("Give `title`, `projectId` or both.")
        );
    }
    apply(db, input.into_event("session.updated", |fields| fields)).await
}

pub async fn rename(db: &mut SqliteConnection, input: Edit<Title>) -> Result<Edited> {
    apply(
        db,
        input.into_event("session.renamed", |new| Fields {
            title: Some(new.title),
            project_id: None,
        }),
    )
    .await
}

pub async fn assign(db: &mut SqliteConnection, input: Edit<Destination>) -> Result<Edited> {
    apply(
        db,
        input.into_event("session.assigned", |new| Fields {
            title: None,
            project_id: Some(new.project_id),
        }),
    )
    .await
}

/// Triggers move the session's goals and memories along with it.
async fn apply(db: &mut SqliteConnection, event: Edited) -> Result<Edited> {
    let Fields { title, project_id } = &event.fields;
    let before = get(db, &event.session_id).await?;
    check_version("session", event.version, before.updated_at)?;
    if let Some(destination) = project_id.as_deref().filter(|id| *id != before.project_id) {
        projects::check_open(db, destination).await?;
    }
    let update = sqlx::query_as(
        "UPDATE sessions SET title = coalesce(?, title), project_id = coalesce(?, project_id),
         updated_at = ?
         WHERE seq = ? RETURNING *",
    )
    .bind(title.as_deref())
    .bind(project_id.as_deref())
    .bind(event.stamp.at)
    .bind(before.seq);
    Ok(Edited {
        session: Some(update.fetch_one(db).await?),
        ..event
    })
}

/// Triggers delete its messages and its summary.
pub async fn delete(db: &mut SqliteConnection, input: Edit<Nothing>) -> Result<Edited> {
    let event = input.into_event("session.deleted", |_| Fields::default());
    let deleted = sqlx::query("DELETE FROM sessions WHERE id = ?")
        .bind(&*event.session_id)
        .execute(db)
        .await?;
    if deleted.rows_affected() == 0 {
        Err(not_found(&event.session_id))
    } else {
        Ok(event)
    }
}
