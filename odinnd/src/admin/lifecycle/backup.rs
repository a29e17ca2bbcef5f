//! A consistent copy of a state, taken while it is in use.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use odinn_core::{
    audit::EventType,
    clock::Time,
    error::{Context, Error, Result},
    json,
    state::{self, StateDir},
    store::offline,
};
use odinn_proto::{COMMIT, VERSION};
use serde::Serialize;
use serde_json::json;
use sqlx::{Connection, SqliteConnection};

use super::{
    formats,
    manifest::{self, Application, Manifest},
    note, progress,
    staging::Staging,
};

const EXCLUDED: [&str; 8] = [
    "gateway.token",
    ".env",
    "logs",
    "models",
    "sandbox",
    "copies",
    "capsules",
    "chat.history",
];
const WAITING: [&str; 2] = ["pending approvals", "sealed input of jobs"];

/// What is left out of the database. An older format may lack a table.
const STRIPPED: [(&str, &str); 6] = [
    (
        "asides",
        "DELETE FROM asides WHERE session_id IS NULL OR is_fleeting",
    ),
    ("approvals", "DELETE FROM approvals"),
    ("pauses", "DELETE FROM pauses"),
    ("channel_questions", "DELETE FROM channel_questions"),
    (
        "channel_inbox",
        "DELETE FROM channel_inbox; DELETE FROM channel_outbox",
    ),
    (
        "jobs",
        "UPDATE jobs SET sealed = NULL WHERE completed_at IS NULL",
    ),
];

#[derive(Serialize)]
pub struct Made {
    ok: bool,
    operation: &'static str,
    pub destination: PathBuf,
    manifest: Manifest,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Care {
    /// A damaged database fails the backup.
    Checked,
    /// The files as they are, for a state that is about to be replaced.
    Raw,
}

pub async fn on_request(state: &StateDir, output: Option<PathBuf>) -> Result<Made> {
    if !state.database().exists() {
        return Err(
            Error::invalid(format!("there is no state in {}", state.root().display()))
                .hint("Name its folder with --state."),
        );
    }
    let made = {
        let _turn = super::entry::enter(state).await?;
        take(
            state,
            output.unwrap_or_else(|| place(state, "manual")),
            Care::Checked,
        )
        .await?
    };
    note(
        state,
        EventType::BackedUp,
        json!({"destination": made.destination}),
    )
    .await;
    Ok(made)
}

pub fn place(state: &StateDir, occasion: &str) -> PathBuf {
    state.backups().join(format!(
        "{occasion}-{}",
        Time::now().to_string().replace([':', '.'], "-")
    ))
}

/// Those in the usual place, oldest first.
pub fn available(state: &StateDir) -> Vec<PathBuf> {
    let folders = fs::read_dir(state.backups())
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let mut dated: Vec<_> = folders
        .filter_map(|folder| {
            Some((
                folder
                    .join(manifest::FILE_NAME)
                    .metadata()
                    .ok()?
                    .modified()
                    .ok()?,
                folder,
            ))
        })
        .collect();
    dated.sort();
    dated.into_iter().map(|(_, folder)| folder).collect()
}

/// The caller has a turn at the state.
pub async fn take(state: &StateDir, destination: PathBuf, care: Care) -> Result<Made> {
    let real = state::real_path(&destination);
    let real_state = state::real_path(state.root());
    let unfit = |cause: &str| {
        Error::invalid(format!("{} {cause}", destination.display()))
            .hint("Name a new folder elsewhere with --output.")
    };
    if destination.symlink_metadata().is_ok() {
        return Err(unfit("exists already"));
    }
    let parent = real
        .parent()
        .filter(|_| !real.starts_with(&real_state))
        .ok_or_else(|| unfit("lies in the state folder"))?;
    progress(format_args!("Backing up to {}", destination.display()));
    let staging = Staging::within(parent)?;
    let copy = StateDir::named(staging.path())?;
    // The head must be no newer than the database, and the keys no older.
    copy_if_there(&state.audit_head(), &copy.audit_head())?;
    let saved = match care {
        Care::Checked => {
            strip(offline::snapshot(&state.database(), &copy.database()).await?).await?
        }
        Care::Raw => offline::copy_files(&state.database(), &copy.database())
            .map(|_| names_in(&state.saved()))?,
    };
    copy_if_there(&state.audit_keys(), &copy.audit_keys())?;
    copy_if_there(&state.config(), &copy.config())?;
    copy_if_there(&state.guide(), &copy.guide())?;
    for name in saved {
        fs::create_dir_all(copy.saved()).context("write the backup")?;
        copy_if_there(&state.saved().join(&name), &copy.saved().join(name))?;
    }

    let root = staging.path();
    let database = copy.database();
    let listing = tokio::task::spawn_blocking(move || manifest::list(&root));
    let syncing = tokio::task::spawn_blocking(move || fs::File::open(database)?.sync_all());
    if care == Care::Checked {
        offline::check(&copy.database()).await?;
    }
    // Publishing syncs again, and reports a failure.
    syncing.await?.ok();
    let manifest = Manifest {
        schema_version: 1,
        kind: manifest::KIND.into(),
        created_at: Time::now(),
        source_application: Application {
            version: VERSION.into(),
            commit: COMMIT.into(),
        },
        state_schemas: formats::stored_versions(state).await.unwrap_or_default(),
        includes_sensitive_state: false,
        excluded: EXCLUDED
            .iter()
            .chain(if care == Care::Checked {
                &WAITING[..]
            } else {
                &[]
            })
            .map(|&name| name.into())
            .collect(),
        files: listing.await??,
    };
    fs::write(
        staging.path().join(manifest::FILE_NAME),
        format!("{:#}\n", json::to_value(&manifest)),
    )
    .context("write the backup")?;
    staging.publish(&real)?;
    let is_sound = care == Care::Checked && super::has_valid_audit(state).await;
    let warning = (!is_sound).then_some(
        "Its audit is not valid, so `restore` will refuse this backup. See `odinn doctor`.",
    );
    warning.inspect(|warning| progress(warning));
    Ok(Made {
        ok: true,
        operation: "backup",
        destination,
        manifest,
        warning,
    })
}

/// Gives the names of the saved files that the copy needs.
async fn strip(mut copy: SqliteConnection) -> Result<Vec<String>> {
    let tables: Vec<String> = sqlx::query_scalar("SELECT name FROM sqlite_schema")
        .fetch_all(&mut copy)
        .await?;
    let has = |table: &str| tables.iter().any(|name| name == table);
    for (_, statement) in STRIPPED.into_iter().filter(|(table, _)| has(table)) {
        sqlx::query(statement).execute(&mut copy).await?;
    }
    let needed = sqlx::query_scalar("SELECT digest FROM saved_files");
    let saved = if has("saved_files") {
        needed.fetch_all(&mut copy).await?
    } else {
        Vec::new()
    };
    copy.close().await?;
    Ok(saved)
}

fn names_in(folder: &Path) -> Vec<String> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect()
}

/// A saved file may expire at any moment. The copy is owner-only, whatever its source's mode.
fn copy_if_there(from: &Path, to: &Path) -> Result<()> {
    match fs::File::open(from) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        opened => opened
            .and_then(|mut from| io::copy(&mut from, &mut fs::File::create_new(to)?))
            .map(drop)
            .context(format_args!("copy {}", from.display())),
    }
}
