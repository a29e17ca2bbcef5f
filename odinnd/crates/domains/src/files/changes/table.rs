//! Checkpoints in the database, and how long they stay.

use std::collections::BTreeSet;

use odinn_core::{
    clock::Time,
    config::Section,
    error::{Error, Kind, Result},
    json::{self, Bounded},
    store,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sqlx::{FromRow, SqliteConnection, types::Json};

use crate::files::git::TipMove;

const DAY_MILLISECONDS: i64 = 86_400_000;
/// A smaller file still takes this much of the disk.
const BLOCK_BYTES: i64 = 4096;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Retention {
    max_age_days: Bounded<1, 36_500, 30>,
    max_bytes: Bounded<{ 1 << 20 }, { 1 << 40 }, { 1 << 30 }>,
}

impl Section for Retention {
    const KEY: &str = "checkpoints";
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema, sqlx::Type)]
#[serde(rename_all = "lowercase")]
#[sqlx(rename_all = "lowercase")]
pub enum CheckpointKind {
    Change,
    Snapshot,
}

#[derive(Serialize, JsonSchema, FromRow)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    pub id: String,
    /// A change can be restored, and a snapshot rewound to.
    pub kind: CheckpointKind,
    pub run_id: String,
    pub workspace: String,
    pub created_at: Time,
    /// How many a change altered, or a snapshot holds.
    pub paths: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    #[serde(rename = "manifestDigest")]
    pub digest: String,
    #[serde(skip)]
    #[sqlx(default)]
    pub manifest: String,
    #[serde(skip)]
    #[sqlx(default)]
    pub root_run_id: String,
    #[serde(skip)]
    #[sqlx(default)]
    pub tip_moves: Json<Vec<TipMove>>,
}

/// Which checkpoints a plan is based on.
pub enum Wanted<'a> {
    Change(&'a str),
    Snapshot(&'a str),
    /// The changes of a run, and of the runs that it gave rise to.
    OfRun(&'a str),
    Latest(usize),
}

impl Checkpoint {
    pub fn manifest<T: DeserializeOwned>(&self) -> Result<T> {
        store::decode(self.manifest.clone())
    }

    /// A change is pending until [`mark_applied`]. `needs` are the digests and sizes of the bytes
    /// saved for it.
    pub async fn insert(&self, db: &mut SqliteConnection, needs: &[(String, usize)]) -> Result<()> {
        sqlx::query(
            "INSERT INTO checkpoints (id, kind, run_id, workspace, created_at, pending, paths,
             label, digest,
                 manifest, root_run_id, tip_moves)
             VALUES (?1, ?2, ?3, ?4, ?5, ?2 = 'change', ?6, ?7, ?8, ?9, ?12, ?13);
             REPLACE INTO saved_files (digest, bytes, last_needed)
             SELECT value ->> 0, max(value ->> 1, ?10), (SELECT max(seq) FROM checkpoints)
             FROM json_each(?11)",
        )
        .bind(&self.id)
        .bind(self.kind)
        .bind(&self.run_id)
        .bind(&self.workspace)
        .bind(self.created_at)
        .bind(self.paths)
        .bind(&self.label)
        .bind(&self.digest)
        .bind(&self.manifest)
        .bind(BLOCK_BYTES)
        .bind(json::to_string(&needs))
        .bind(&self.root_run_id)
        .bind(&self.tip_moves)
        .execute(db)
        .await?;
        Ok(())
    }
}

pub async fn mark_applied(db: &mut SqliteConnection, id: String) -> Result<()> {
    sqlx::query("UPDATE checkpoints SET pending = false WHERE id = ?")
        .bind(id)
        .execute(db)
        .await?;
    Ok(())
}

pub async fn delete(db: &mut SqliteConnection, id: String) -> Result<()> {
    sqlx::query("DELETE FROM checkpoints WHERE id = ?")
        .bind(id)
        .execute(db)
        .await?;
    Ok(())
}

/// Latest first.
pub async fn pending(db: &mut SqliteConnection) -> Result<Vec<Checkpoint>> {
    Ok(
        sqlx::query_as("SELECT * FROM checkpoints WHERE pending ORDER BY seq DESC")
            .fetch_all(db)
            .await?,
    )
}

/// The run `?1`, and those that it gave rise to. A caller's own id may hold a colon too.
macro_rules! of_run {
    () => {
        "(run_id = ?1 OR run_id > ?1 || ':' AND run_id < ?1 || ';'
         AND length(root_run_id) <= length(?1))"
    };
}

/// At least one, oldest first, and all of `workspace`; and the other workspaces that have some.
pub async fn find(
    db: &mut SqliteConnection,
    wanted: Wanted<'_>,
    workspace: &str,
) -> Result<(Vec<Checkpoint>, Vec<String>)> {
    let by_id =
        |id| sqlx::query_as("SELECT * FROM checkpoints WHERE id = ? AND NOT pending").bind(id);
    let found: Vec<Checkpoint> = match wanted {
        Wanted::Change(id) | Wanted::Snapshot(id) => by_id(id),
        Wanted::OfRun(run) => sqlx::query_as(concat!(
            "SELECT * FROM checkpoints WHERE ",
            of_run!(),
            " AND kind = 'change' AND paths > 0 AND NOT pending ORDER BY seq"
        ))
        .bind(run),
        Wanted::Latest(count) => sqlx::query_as(
            "SELECT * FROM (SELECT * FROM checkpoints WHERE workspace = ?
             AND kind = 'change' AND paths > 0 AND NOT pending ORDER BY seq DESC LIMIT ?)
             ORDER BY seq",
        )
        .bind(workspace)
        .bind(count as i64),
    }
    .fetch_all(db)
    .await?;

    let listed = "`odinn checkpoint list` lists what is kept.";
    let (found, foreign): (Vec<_>, Vec<_>) = found
        .into_iter()
        .partition(|checkpoint| checkpoint.workspace == workspace);
    let others: BTreeSet<_> = foreign
        .into_iter()
        .map(|checkpoint| checkpoint.workspace)
        .collect();
    if let Some(other) = others.first().filter(|_| found.is_empty()) {
        return Err(Error::invalid("that was done in another workspace")
            .about(other)
            .hint("Work there."));
    }
    match (wanted, found.first().map(|first| first.kind)) {
        (Wanted::Change(id), None) => Err(Error::not_found("checkpoint", id).hint(listed)),
        (Wanted::Snapshot(id), None) => Err(Error::not_found("snapshot", id).hint(listed)),
        (Wanted::Change(id), Some(CheckpointKind::Snapshot)) => {
            Err(Error::not_found("change", id).hint("It is a snapshot: rewind to it."))
        }
        (Wanted::Snapshot(id), Some(CheckpointKind::Change)) => {
            Err(Error::not_found("snapshot", id).hint("It is a change: restore it."))
        }
        (Wanted::OfRun(run), None) => {
            Err(Error::new(Kind::NotFound, "no change of this run is kept")
                .about(run)
                .hint(listed))
        }
        (_, None) => Err(Error::new(Kind::NotFound, "there is no change to undo")
            .about(workspace)
            .hint(listed)),
        _ => Ok((found, others.into_iter().collect())),
    }
}

/// Where `run` made its changes. Without one: where the latest was made, of `folder` and the
/// folders above it.
pub async fn workspace_of(
    db: &mut SqliteConnection,
    run: Option<&str>,
    folder: &str,
) -> Result<Option<String>> {
    let query = match run {
        Some(run) => sqlx::query_scalar(concat!(
            "SELECT workspace FROM checkpoints WHERE ",
            of_run!(),
            " ORDER BY workspace = ?2 DESC LIMIT 1"
        ))
        .bind(run)
        .bind(folder),
        None => sqlx::query_scalar(
            "SELECT workspace FROM checkpoints WHERE instr(? || '/', workspace || '/') = 1
             AND kind = 'change'
             AND paths > 0 AND NOT pending ORDER BY seq DESC LIMIT 1",
        )
        .bind(folder),
    };
    Ok(query.fetch_optional(db).await?)
}

/// By a run that is part of no other, and the calls that it made.
pub async fn paths_changed_by(db: &mut SqliteConnection, root_run_id: &str) -> Result<Vec<String>> {
    let paths = sqlx::query_scalar(
        "SELECT DISTINCT entry.value ->> 'path' FROM checkpoints, json_each(manifest) entry
         WHERE root_run_id = ? AND kind = 'change' AND NOT pending
         AND entry.value -> 'before' != entry.value -> 'after'",
    );
    Ok(paths.bind(root_run_id).fetch_all(db).await?)
}

#[derive(Deserialize, JsonSchema)]
pub struct Listing {
    #[serde(default)]
    limit: Bounded<1, 1000, 20>,
}

#[derive(Serialize, JsonSchema)]
pub struct Checkpoints {
    /// Latest first.
    checkpoints: Vec<Checkpoint>,
}

pub async fn list(
    db: &mut SqliteConnection,
    workspace: &str,
    Listing { limit }: Listing,
) -> Result<Checkpoints> {
    let rows = sqlx::query_as(
        "SELECT id, kind, run_id, workspace, created_at, paths, label, digest FROM checkpoints
         WHERE workspace = ? AND NOT pending ORDER BY seq DESC LIMIT ?",
    );
    Ok(Checkpoints {
        checkpoints: rows
            .bind(workspace)
            .bind(limit.get() as i64)
            .fetch_all(db)
            .await?,
    })
}

impl Retention {
    /// The last checkpoint that has to go, if any does. Size never takes one that is pending, or is
    /// the latest run's.
    pub async fn cutoff(self, db: &mut SqliteConnection) -> Result<Option<i64>> {
        let cutoff = sqlx::query_scalar(
            "SELECT max(seq) FROM (
                SELECT max(seq) AS seq FROM checkpoints INDEXED BY checkpoints_by_age
                WHERE created_at < ?1
                UNION ALL
                SELECT min(
                    (SELECT max(last_needed) FROM (
                        SELECT last_needed, sum(bytes) OVER (ORDER BY last_needed DESC) AS kept
                        FROM saved_files
                    ) WHERE kept > ?2),
                    (SELECT min(seq) - 1 FROM checkpoints
                     WHERE pending OR root_run_id = (SELECT root_run_id FROM checkpoints
                     ORDER BY seq DESC LIMIT 1))
                ) WHERE (SELECT total(bytes) FROM saved_files) > ?2)",
        );
        let oldest = Time::now().0 - self.max_age_days.get() as i64 * DAY_MILLISECONDS;
        Ok(cutoff
            .bind(oldest)
            .bind(self.max_bytes.get() as i64)
            .fetch_one(db)
            .await?)
    }

    /// A run's checkpoints go together, so that it is never undone by half.
    /// Gives the digests of the saved bytes that nothing needs any more.
    pub async fn expire(self, db: &mut SqliteConnection) -> Result<Vec<String>> {
        let Some(cutoff) = self.cutoff(db).await? else {
            return Ok(Vec::new());
        };
        let expire = sqlx::query_scalar(
            "DELETE FROM checkpoints
             WHERE root_run_id IN (SELECT root_run_id FROM checkpoints WHERE seq <= ?1)
             AND NOT pending;
             DELETE FROM saved_files WHERE last_needed <= ?1 RETURNING digest",
        );
        Ok(expire.bind(cutoff).fetch_all(db).await?)
    }
}
