use odinn_core::{
    clock::Time,
    error::{Error, Result},
    paging::{More, PageSize, Place},
    text,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, SqliteConnection};

use super::{Label, Prose, ShortText, Stamp, Tags, fields::Listed, new_id};

pub const DEFAULT: &str = "project_default";

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, sqlx::Type)]
#[serde(rename_all = "lowercase")]
#[sqlx(rename_all = "lowercase")]
pub enum Status {
    Active,
    Archived,
}

#[derive(Serialize, JsonSchema, FromRow)]
#[serde(rename_all = "camelCase")]
struct Project {
    #[serde(skip)]
    seq: i64,
    id: String,
    name: String,
    description: String,
    status: Status,
    #[sqlx(try_from = "String")]
    tags: Listed<String>,
    created_at: Time,
    updated_at: Time,
    session_count: i64,
    goal_count: i64,
    active_goal_count: i64,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct List {
    include_archived: bool,
    limit: PageSize<100>,
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Projects {
    projects: Vec<Project>,
    default_project_id: &'static str,
    #[serde(flatten)]
    more: More,
}

pub async fn list(db: &mut SqliteConnection, input: List) -> Result<Projects> {
    let place = Place::new(
        ("projects", input.include_archived),
        input.limit,
        input.cursor.as_deref(),
    )?;
    let rows = sqlx::query_as(
        "SELECT *, (SELECT count(*) FROM sessions WHERE project_id = projects.id) AS session_count,
            (SELECT count(*) FROM goals WHERE project_id = projects.id) AS goal_count,
            (SELECT count(*) FROM goals WHERE project_id = projects.id
            AND status = 'active') AS active_goal_count
         FROM projects WHERE (? OR status = 'active') AND seq > ? ORDER BY seq LIMIT ?",
    )
    .bind(input.include_archived)
    .bind(place.after(0))
    .bind(place.wanted())
    .fetch(db);
    let (projects, more) = place
        .fill(rows, |row: &Project| (row.seq, row.description.len()))
        .await?;
    Ok(Projects {
        projects,
        default_project_id: DEFAULT,
        more,
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct Create {
    name: ShortText,
    #[serde(default)]
    description: Prose,
    #[serde(default)]
    tags: Tags,
    /// A letter or digit, then 1 to 119 letters, digits and `. _ -`.
    id: Option<String>,
    source: Option<Label>,
}

#[derive(Serialize, JsonSchema)]
pub struct Created {
    #[serde(flatten)]
    stamp: Stamp,
    name: ShortText,
    description: Prose,
    tags: Tags,
    status: Status,
}

pub async fn create(
    db: &mut SqliteConnection,
    Create {
        name,
        description,
        tags,
        id,
        source,
    }: Create,
) -> Result<Created> {
    let stamp = Stamp::new(
        "project.created",
        id.unwrap_or_else(|| new_id("project")),
        source,
    );
    if !text::is_name(&stamp.id, "._-", 2..=120) {
        return Err(Error::invalid_field(
            "id",
            "expected a letter or digit, then 1 to 119 letters, digits and . _ -",
        ));
    }
    let insert = sqlx::query(
        "INSERT INTO projects (id, name, description, status, tags, created_at, updated_at)
         VALUES (?1, ?2, ?3, 'active', ?4, ?5, ?5) ON CONFLICT DO NOTHING",
    )
    .bind(&stamp.id)
    .bind(&*name)
    .bind(&*description)
    .bind(tags.column())
    .bind(stamp.at);
    if insert.execute(db).await?.rows_affected() == 0 {
        return Err(Error::conflict("there is a project with this id already")
            .about(stamp.id)
            .hint("Choose another id."));
    }
    Ok(Created {
        stamp,
        name,
        description,
        tags,
        status: Status::Active,
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Update {
    project_id: Label,
    name: Option<ShortText>,
    description: Option<Prose>,
    status: Option<Status>,
    source: Option<Label>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Updated {
    #[serde(flatten)]
    stamp: Stamp,
    project_id: Label,
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<ShortText>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<Prose>,
}

pub async fn update(db: &mut SqliteConnection, input: Update) -> Result<Updated> {
    let Update {
        project_id,
        name,
        description,
        status,
        source,
    } = input;
    if &*project_id == DEFAULT && status == Some(Status::Archived) {
        return Err(Error::conflict("the default project cannot be archived")
            .hint("Archive another project."));
    }
    let stamp = Stamp::change("project.updated", source);
    let update = sqlx::query_scalar(
        "UPDATE projects SET name = coalesce(?, name), description = coalesce(?, description),
            status = coalesce(?, status), updated_at = ? WHERE id = ? RETURNING status",
    )
    .bind(name.as_deref())
    .bind(description.as_deref())
    .bind(status)
    .bind(stamp.at);
    let status = update
        .bind(&*project_id)
        .fetch_optional(db)
        .await?
        .ok_or_else(|| not_found(&project_id))?;
    Ok(Updated {
        stamp,
        project_id,
        status,
        name,
        description,
    })
}

pub async fn status(db: &mut SqliteConnection, id: &str) -> Result<Status> {
    let status = sqlx::query_scalar("SELECT status FROM projects WHERE id = ?").bind(id);
    status
        .fetch_optional(db)
        .await?
        .ok_or_else(|| not_found(id))
}

/// Fails unless the project takes new work.
pub(super) async fn check_open(db: &mut SqliteConnection, id: &str) -> Result<()> {
    match status(db, id).await? {
        Status::Active => Ok(()),
        Status::Archived => Err(Error::conflict("the project is archived")
            .about(id)
            .hint("Choose another, or reopen it with `odinn project update --status active`.")),
    }
}

fn not_found(id: &str) -> Error {
    Error::not_found("project", id)
        .hint("`odinn project list --include-archived` lists the projects.")
}
