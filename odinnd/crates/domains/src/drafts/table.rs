//! Drafts in the database. What a model or a file says is sealed.

use std::path::Path;

use odinn_core::{
    clock::Time,
    error::{Error, Result},
    json,
    secrets::PrivateKey,
    text,
};
use odinn_proto::replies::{Draft, DraftCommand, LeftOut};
use sqlx::{FromRow, SqliteConnection, types::Json};

use crate::files::changes::{
    Entry,
    copy::{Differences, Edit},
};

const MAX_DRAFTS: i64 = 200;
const MAX_STORED_BYTES: i64 = 1 << 30;
const MAX_REQUEST_CHARS: usize = 2000;
const MAX_SUMMARY_CHARS: usize = 20_000;
const MAX_COMMAND_CHARS: usize = 2000;
const MAX_NAMED_LEFT_OUT: usize = 50;
const MAX_LISTED_COMMANDS: u32 = 200;
/// Longer than a turn can stay paused.
const EMPTY_DRAFT_MILLISECONDS: i64 = 31 * 86_400_000;

pub struct NewDraft {
    pub id: String,
    pub run_id: String,
    pub session_id: Option<String>,
    pub request: String,
}

#[derive(FromRow)]
struct Row {
    id: String,
    workspace: String,
    session_id: Option<String>,
    run_id: String,
    approval_id: Option<String>,
    created_at: Time,
    updated_at: Time,
    sealed_request: String,
    sealed_summary: Option<String>,
    paths: u32,
}

/// What a review tells of, besides the edits.
#[derive(FromRow)]
pub struct Remarks {
    pub left_out: Json<Vec<LeftOut>>,
    pub left_out_count: u32,
    pub conflicts: Json<Vec<String>>,
    pub command_count: u32,
}

/// All that a copy held, ready to be written.
pub struct SealedDifferences {
    id: String,
    edits: Vec<EditRow>,
    left_out: Vec<LeftOut>,
}

#[derive(FromRow)]
struct EditRow {
    entry: Json<Entry>,
    bytes: i64,
    sealed_original: Option<String>,
    sealed_content: String,
}

impl NewDraft {
    pub(super) async fn insert(
        &self,
        db: &mut SqliteConnection,
        key: &PrivateKey,
        workspace: &Path,
    ) -> Result<()> {
        let now = Time::now();
        let abandoned = sqlx::query_scalar::<_, String>(
            "SELECT id FROM drafts
             WHERE updated_at < ? AND id NOT IN (SELECT draft_id FROM draft_edits)",
        );
        for id in abandoned
            .bind(now.0 - EMPTY_DRAFT_MILLISECONDS)
            .fetch_all(&mut *db)
            .await?
        {
            delete(db, &id).await?;
        }
        let insert = sqlx::query(
            "INSERT INTO drafts (id, workspace, session_id, run_id, created_at, updated_at,
                                 sealed_request)
             VALUES (?1, ?2, ?3, ?4, ?5, ?5, ?6)",
        );
        let request = key.seal_value(&self.id, &start_of(&self.request, MAX_REQUEST_CHARS));
        let insert = insert
            .bind(&self.id)
            .bind(workspace.to_string_lossy())
            .bind(&self.session_id)
            .bind(&self.run_id);
        Ok(insert.bind(now).bind(request).execute(db).await.map(drop)?)
    }
}

fn start_of(whole: &str, chars: usize) -> String {
    let start = text::first_chars(whole, chars);
    match whole.len() - start.len() {
        0 => start.into(),
        more => format!("{start}… ({more} more bytes)"),
    }
}

pub(super) async fn refuse_when_full(db: &mut SqliteConnection) -> Result<()> {
    let totals =
        sqlx::query_as("SELECT count(DISTINCT draft_id), ifnull(sum(bytes), 0) FROM draft_edits");
    let (count, bytes): (i64, i64) = totals.fetch_one(db).await?;
    if count >= MAX_DRAFTS || bytes >= MAX_STORED_BYTES {
        return Err(
            Error::conflict("200 drafts, or 1 GiB of them, are waiting already")
                .hint("Apply or discard some: `odinn draft list`."),
        );
    }
    Ok(())
}

/// Latest first.
pub(super) async fn all(db: &mut SqliteConnection, key: &PrivateKey) -> Result<Vec<Draft>> {
    select(db, key, None).await
}

pub async fn get(db: &mut SqliteConnection, key: &PrivateKey, id: &str) -> Result<Draft> {
    let found = select(db, key, Some(id)).await?.pop();
    found.ok_or_else(|| {
        Error::not_found("draft", id)
            .hint("It may be applied or discarded. `odinn draft list` lists the rest.")
    })
}

async fn select(
    db: &mut SqliteConnection,
    key: &PrivateKey,
    id: Option<&str>,
) -> Result<Vec<Draft>> {
    let rows = sqlx::query_as::<_, Row>(
        "SELECT id, workspace, run_id, created_at, updated_at, sealed_request, sealed_summary,
                (SELECT id FROM sessions WHERE id = session_id) AS session_id,
                (SELECT id FROM approvals WHERE run_id = review_run_id) AS approval_id,
                (SELECT count(*) FROM draft_edits WHERE draft_id = drafts.id) AS paths
         FROM drafts WHERE ?1 IS NULL OR id = ?1 ORDER BY updated_at DESC",
    );
    let open = |row: Row| {
        Ok(Draft {
            request: match row.sealed_request.as_str() {
                // Its chat has been deleted.
                "" => String::new(),
                sealed => key.unseal_value(&row.id, sealed)?,
            },
            summary: row
                .sealed_summary
                .map(|sealed| key.unseal_value(&row.id, &sealed))
                .transpose()?,
            id: row.id,
            workspace: row.workspace,
            session_id: row.session_id,
            run_id: row.run_id,
            approval_id: row.approval_id,
            created_at: row.created_at,
            updated_at: row.updated_at,
            paths: row.paths,
            busy: false,
        })
    };
    rows.bind(id)
        .fetch_all(db)
        .await?
        .into_iter()
        .map(open)
        .collect()
}

/// The one that a conversation has open in a workspace.
pub async fn of_session(
    db: &mut SqliteConnection,
    session_id: &str,
    workspace: &Path,
) -> Result<Option<String>> {
    let latest = sqlx::query_scalar(
        "SELECT id FROM drafts WHERE session_id = ? AND workspace = ?
         ORDER BY updated_at DESC LIMIT 1",
    );
    Ok(latest
        .bind(session_id)
        .bind(workspace.to_string_lossy())
        .fetch_optional(db)
        .await?)
}

pub async fn remarks(db: &mut SqliteConnection, id: &str) -> Result<Remarks> {
    let remarks = sqlx::query_as(
        "SELECT left_out, left_out_count, conflicts,
                (SELECT count(*) FROM draft_commands WHERE draft_id = ?1) AS command_count
         FROM drafts WHERE id = ?1",
    );
    Ok(remarks.bind(id).fetch_one(db).await?)
}

/// What its last turn said no longer describes it.
pub async fn begin_turn(db: &mut SqliteConnection, id: &str, run_id: &str) -> Result<()> {
    let update = sqlx::query("UPDATE drafts SET run_id = ?, sealed_summary = NULL WHERE id = ?");
    Ok(update.bind(run_id).bind(id).execute(db).await.map(drop)?)
}

/// A draft without changes is deleted.
pub async fn end_turn(
    db: &mut SqliteConnection,
    key: &PrivateKey,
    id: &str,
    summary: Option<&str>,
    review_run_id: &str,
) -> Result<()> {
    let summary = summary.map(|summary| key.seal_value(id, &start_of(summary, MAX_SUMMARY_CHARS)));
    let update =
        sqlx::query("UPDATE drafts SET sealed_summary = ?, review_run_id = ? WHERE id = ?");
    update
        .bind(summary)
        .bind(review_run_id)
        .bind(id)
        .execute(&mut *db)
        .await?;
    delete_if_empty(db, id).await
}

pub async fn review_run_id(db: &mut SqliteConnection, id: &str) -> Result<Option<String>> {
    let found = sqlx::query_scalar("SELECT review_run_id FROM drafts WHERE id = ?").bind(id);
    Ok(found.fetch_optional(db).await?.flatten())
}

pub(super) async fn add_conflicts(
    db: &mut SqliteConnection,
    id: &str,
    paths: &[String],
) -> Result<()> {
    let update = sqlx::query(
        "UPDATE drafts SET conflicts = (SELECT json_group_array(value) FROM (
             SELECT value FROM json_each(conflicts) UNION SELECT value FROM json_each(?)))
         WHERE id = ?",
    );
    Ok(update
        .bind(json::to_string(&paths))
        .bind(id)
        .execute(db)
        .await
        .map(drop)?)
}

/// Notes a command under the id of its run, in the place of what was noted of it before.
pub async fn note_command(
    db: &mut SqliteConnection,
    key: &PrivateKey,
    id: &str,
    run_id: &str,
    mut command: DraftCommand,
) -> Result<()> {
    command.command = start_of(&command.command, MAX_COMMAND_CHARS);
    let replace = sqlx::query(
        "REPLACE INTO draft_commands (draft_id, run_id, sealed)
         SELECT id, ?, ? FROM drafts WHERE id = ?",
    );
    Ok(replace
        .bind(run_id)
        .bind(key.seal_value(id, &command))
        .bind(id)
        .execute(db)
        .await
        .map(drop)?)
}

pub(super) async fn commands(
    db: &mut SqliteConnection,
    key: &PrivateKey,
    id: &str,
) -> Result<Vec<DraftCommand>> {
    let latest = sqlx::query_scalar::<_, String>(
        "SELECT sealed FROM draft_commands WHERE draft_id = ? ORDER BY seq DESC LIMIT ?",
    );
    let latest = latest
        .bind(id)
        .bind(MAX_LISTED_COMMANDS)
        .fetch_all(db)
        .await?;
    latest
        .iter()
        .rev()
        .map(|sealed| key.unseal_value(id, sealed))
        .collect()
}

/// Sorted by path.
pub async fn edits(db: &mut SqliteConnection, key: &PrivateKey, id: &str) -> Result<Vec<Edit>> {
    let rows =
        sqlx::query_as::<_, EditRow>("SELECT * FROM draft_edits WHERE draft_id = ? ORDER BY path");
    let unseal = |sealed: &str| {
        let damaged = || Error::internal(format!("the draft {id} is damaged")).hint("Discard it.");
        key.unseal(id.as_bytes(), sealed).ok_or_else(damaged)
    };
    let open = |row: EditRow| {
        Ok(Edit {
            entry: row.entry.0,
            original: row.sealed_original.as_deref().map(unseal).transpose()?,
            content: unseal(&row.sealed_content)?,
        })
    };
    rows.bind(id)
        .fetch_all(db)
        .await?
        .into_iter()
        .map(open)
        .collect()
}

impl SealedDifferences {
    pub fn new(key: &PrivateKey, id: String, Differences { edits, left_out }: Differences) -> Self {
        let seal = |edit: Edit| EditRow {
            bytes: edit.bytes() as i64,
            sealed_original: edit
                .original
                .map(|original| key.seal(id.as_bytes(), &original)),
            sealed_content: key.seal(id.as_bytes(), &edit.content),
            entry: Json(edit.entry),
        };
        Self {
            edits: edits.into_iter().map(seal).collect(),
            id,
            left_out,
        }
    }

    pub async fn replace(self, db: &mut SqliteConnection) -> Result<()> {
        let named = &self.left_out[..self.left_out.len().min(MAX_NAMED_LEFT_OUT)];
        let update = sqlx::query(
            "UPDATE drafts SET left_out = ?, left_out_count = ?, updated_at = ? WHERE id = ?",
        );
        let update = update
            .bind(json::to_string(&named))
            .bind(self.left_out.len() as i64)
            .bind(Time::now())
            .bind(&self.id);
        if update.execute(&mut *db).await?.rows_affected() == 0 {
            return Ok(());
        }
        sqlx::query("DELETE FROM draft_edits WHERE draft_id = ?")
            .bind(&self.id)
            .execute(&mut *db)
            .await?;
        for edit in self.edits {
            let insert = sqlx::query(
                "INSERT INTO draft_edits (draft_id, path, entry, bytes, sealed_original,
                                          sealed_content)
                 VALUES (?, ?, ?, ?, ?, ?)",
            );
            let insert = insert
                .bind(&self.id)
                .bind(&edit.entry.path)
                .bind(&edit.entry)
                .bind(edit.bytes);
            insert
                .bind(edit.sealed_original)
                .bind(edit.sealed_content)
                .execute(&mut *db)
                .await?;
        }
        Ok(())
    }
}

/// Takes out the edits that have been applied. With the last of them, the draft goes.
pub async fn take_out(db: &mut SqliteConnection, id: &str, paths: &[String]) -> Result<()> {
    let delete = sqlx::query(
        "DELETE FROM draft_edits
         WHERE draft_id = ? AND path IN (SELECT value FROM json_each(?))",
    );
    delete
        .bind(id)
        .bind(json::to_string(&paths))
        .execute(&mut *db)
        .await?;
    delete_if_empty(db, id).await
}

pub async fn paths(db: &mut SqliteConnection, id: &str) -> Result<Vec<String>> {
    let paths = sqlx::query_scalar("SELECT path FROM draft_edits WHERE draft_id = ? ORDER BY path");
    Ok(paths.bind(id).fetch_all(db).await?)
}

pub async fn delete_if_empty(db: &mut SqliteConnection, id: &str) -> Result<()> {
    if paths(db, id).await?.is_empty() {
        delete(db, id).await
    } else {
        Ok(())
    }
}

pub async fn delete(db: &mut SqliteConnection, id: &str) -> Result<()> {
    let delete = sqlx::query(
        "DELETE FROM draft_edits WHERE draft_id = ?1;
         DELETE FROM draft_commands WHERE draft_id = ?1;
         DELETE FROM drafts WHERE id = ?1",
    );
    Ok(delete.bind(id).execute(db).await.map(drop)?)
}
