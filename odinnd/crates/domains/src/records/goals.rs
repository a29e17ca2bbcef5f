use odinn_core::{
    clock::Time,
    error::{Error, Result, check_version},
    json::{self, Text},
    paging::{More, PageSize, Place},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, SqliteConnection};

use super::{Label, Prose, ShortText, Stamp, Tags, fields::Listed, new_id, projects, sessions};

const MAX_NOTE_BYTES_IN_ALL: i64 = 8 << 20;

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema, sqlx::Type)]
#[serde(rename_all = "lowercase")]
#[sqlx(rename_all = "lowercase")]
pub enum Status {
    Active,
    Completed,
    Blocked,
    Paused,
    Cancelled,
}

#[derive(Serialize, JsonSchema, FromRow)]
#[serde(rename_all = "camelCase")]
struct Goal {
    #[serde(skip)]
    seq: i64,
    id: String,
    title: String,
    description: String,
    status: Status,
    #[sqlx(try_from = "String")]
    tags: Listed<String>,
    #[serde(flatten)]
    #[sqlx(flatten)]
    scope: Scope,
    created_at: Time,
    updated_at: Time,
    #[sqlx(try_from = "String")]
    notes: Listed<Note>,
}

#[derive(Serialize, JsonSchema, FromRow)]
#[serde(rename_all = "camelCase")]
struct Scope {
    /// `project` or `session`.
    scope_type: String,
    scope_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    session_id: Option<String>,
    project_id: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Note {
    at: Time,
    note: String,
    status: Status,
}

macro_rules! goal_columns {
    () => {
        "*, iif(session_id IS NULL, 'project', 'session') AS scope_type,
         coalesce(session_id, project_id) AS scope_id"
    };
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct List {
    project_id: Option<Label>,
    session_id: Option<Label>,
    status: Option<Label>,
    limit: PageSize<20>,
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Goals {
    goals: Vec<Goal>,
    #[serde(flatten)]
    more: More,
}

pub async fn list(
    db: &mut SqliteConnection,
    List {
        project_id,
        session_id,
        status,
        limit,
        cursor,
    }: List,
) -> Result<Goals> {
    let place = Place::new(
        ("goals", &project_id, &session_id, &status),
        limit,
        cursor.as_deref(),
    )?;
    let rows = sqlx::query_as(concat!(
        "SELECT ",
        goal_columns!(),
        " FROM goals WHERE (?1 IS NULL OR project_id = ?1) AND (?2 IS NULL OR session_id = ?2)
          AND (?3 IS NULL OR status = ?3) AND seq > ?4 ORDER BY seq LIMIT ?5"
    ))
    .bind(project_id.as_deref())
    .bind(session_id.as_deref())
    .bind(status.as_deref())
    .bind(place.after(0))
    .bind(place.wanted())
    .fetch(db);
    let (goals, more) = place
        .fill(rows, |goal: &Goal| (goal.seq, json::size(goal)))
        .await?;
    Ok(Goals { goals, more })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Create {
    title: ShortText,
    #[serde(default)]
    description: Prose,
    #[serde(default)]
    tags: Tags,
    /// The session's project, else `project_default`, by default.
    project_id: Option<Label>,
    /// The goal then moves with this session.
    session_id: Option<Label>,
    source: Option<Label>,
}

#[derive(Serialize, JsonSchema)]
pub struct Created {
    #[serde(flatten)]
    stamp: Stamp,
    title: ShortText,
    description: Prose,
    tags: Tags,
    status: Status,
    #[serde(flatten)]
    scope: Scope,
}

pub async fn create(db: &mut SqliteConnection, input: Create) -> Result<Created> {
    let Create {
        title,
        description,
        tags,
        project_id,
        session_id,
        source,
    } = input;
    let project_id = match &session_id {
        Some(session_id) => sessions::project_of(db, session_id, project_id.as_deref()).await?,
        None => Text::or(project_id, projects::DEFAULT),
    };
    projects::check_open(db, &project_id).await?;
    let stamp = Stamp::new("goal.created", new_id("goal"), source);
    let insert = sqlx::query_as(concat!(
        "INSERT INTO goals (id, title, description, status, tags, project_id, session_id,
             created_at, updated_at, notes)
         VALUES (?1, ?2, ?3, 'active', ?4, ?5, ?6, ?7, ?7, '[]') RETURNING ",
        goal_columns!()
    ))
    .bind(&stamp.id)
    .bind(&*title)
    .bind(&*description)
    .bind(tags.column())
    .bind(project_id);
    let scope = insert
        .bind(session_id.as_deref())
        .bind(stamp.at)
        .fetch_one(db)
        .await?;
    Ok(Created {
        stamp,
        title,
        description,
        tags,
        status: Status::Active,
        scope,
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Update {
    goal_id: Label,
    /// The `updatedAt` that was read. If the goal has changed since, the update is refused.
    version: Option<Time>,
    status: Option<Status>,
    title: Option<ShortText>,
    description: Option<Prose>,
    #[serde(default)]
    note: Prose,
    source: Option<Label>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Updated {
    #[serde(flatten)]
    stamp: Stamp,
    goal_id: Label,
    status: Status,
    note: Prose,
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<ShortText>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<Prose>,
}

pub async fn update(db: &mut SqliteConnection, input: Update) -> Result<Updated> {
    let Update {
        goal_id,
        version,
        status,
        title,
        description,
        note,
        source,
    } = input;
    let present = sqlx::query_scalar("SELECT updated_at FROM goals WHERE id = ?").bind(&*goal_id);
    let absent = || Error::not_found("goal", &*goal_id).hint("`odinn goal list` lists the goals.");
    check_version(
        "goal",
        version,
        present.fetch_optional(&mut *db).await?.ok_or_else(absent)?,
    )?;
    let stamp = Stamp::change("goal.updated", source);
    let update = sqlx::query_as(
        "UPDATE goals SET status = coalesce(?1, status), title = coalesce(?2, title),
            description = coalesce(?3, description), updated_at = ?4,
            notes = iif(?5 = '', notes,
                json_insert(notes, '$[#]',
                json_object('at', ?6, 'note', ?5, 'status', coalesce(?1, status))))
         WHERE id = ?7 RETURNING status, octet_length(notes)",
    )
    .bind(status)
    .bind(title.as_deref())
    .bind(description.as_deref())
    .bind(stamp.at)
    .bind(&*note)
    .bind(stamp.at.to_string())
    .bind(&*goal_id);
    let (status, note_bytes): (Status, i64) = update.fetch_one(db).await?;
    if note_bytes > MAX_NOTE_BYTES_IN_ALL {
        return Err(
            Error::conflict("a goal's notes may come to 8 MiB in all").hint("Go on in a new goal.")
        );
    }
    Ok(Updated {
        stamp,
        goal_id,
        status,
        note,
        title,
        description,
    })
}
