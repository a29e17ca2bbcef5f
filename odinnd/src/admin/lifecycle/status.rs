//! `odinn state status`. It reads every page of the database, and writes nothing.

use std::path::PathBuf;

use odinn_core::{
    audit::Totals,
    config,
    error::{Error, Result},
    state::{self, StateDir},
    store::offline,
};
use odinn_engine::jobs::JobCounts;
use odinn_proto::VERSION;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    backup, entry,
    formats::{self, CONFIG, DATABASE},
    migration, read_audit,
};

/// The first version that reads today's formats.
pub const MINIMUM_APPLICATION_VERSION: &str = "1.0.0";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub ok: bool,
    state_directory: Directory,
    schemas: Vec<Schema>,
    compatibility: Value,
    pending_migration: bool,
    last_migration: Option<Value>,
    backups: Backups,
    #[serde(flatten)]
    contents: Contents,
    warnings: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Directory {
    exists: bool,
    owner_only: bool,
    healthy: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Schema {
    surface: &'static str,
    /// Null if it cannot be read.
    current_version: Option<i64>,
    target_version: i64,
    present: bool,
    healthy: bool,
    detail: String,
}

#[derive(Serialize)]
struct Backups {
    available: usize,
    latest: Option<PathBuf>,
}

#[derive(Default, Serialize)]
struct Contents {
    audit: Totals,
    approvals: Approvals,
    jobs: JobCounts,
}

#[derive(Default, Serialize)]
struct Approvals {
    pending: i64,
}

impl Status {
    pub async fn of(
        state: &StateDir,
        check_config: impl AsyncFnOnce(&StateDir) -> Result<()>,
    ) -> Result<Self> {
        let exists = state.root().is_dir();
        let owner_only = state::is_owner_only(state.root());
        let has_config = state.config().exists();
        let has_database = state.database().exists();
        let _turn = if has_database {
            Some(entry::enter(state).await?)
        } else {
            None
        };
        let stored = formats::stored_versions(state)
            .await
            .unwrap_or_else(|_| [(CONFIG.into(), config::VERSION as i64)].into());
        let target = formats::target_versions();
        let mut config_problem = None;
        if has_config {
            config_problem = check_config(state).await.err();
        }
        let mut database_problem = None;
        let mut contents = Ok(Contents::of_no_database());
        if has_database {
            database_problem = offline::check(&state.database()).await.err();
            contents = Contents::of(state).await;
        }
        let schema = |surface: &'static str, present, problem| {
            Schema::new(
                surface,
                stored.get(surface).copied(),
                target[surface],
                present,
                problem,
            )
        };
        let schemas = vec![
            schema(CONFIG, has_config, config_problem),
            schema(DATABASE, has_database, database_problem),
        ];
        let warnings = warnings(&schemas, &contents, owner_only);
        let mut backups = backup::available(state);
        Ok(Self {
            ok: warnings.is_empty(),
            state_directory: Directory {
                exists,
                owner_only,
                healthy: owner_only && schemas.iter().all(|schema| schema.healthy),
            },
            compatibility: json!({
                "stateApplicationVersion": last_served_by(state),
                "minimumApplicationVersion": MINIMUM_APPLICATION_VERSION,
            }),
            pending_migration: stored
                .iter()
                .any(|(surface, version)| *version < target[surface]),
            last_migration: migration::last(state),
            backups: Backups {
                available: backups.len(),
                latest: backups.pop(),
            },
            contents: contents.unwrap_or_default(),
            schemas,
            warnings,
        })
    }
}

fn last_served_by(state: &StateDir) -> String {
    state
        .paths()
        .tenant()
        .map_or(VERSION.into(), |tenant| tenant.version)
}

impl Contents {
    fn of_no_database() -> Self {
        let audit = Totals {
            valid: true,
            ..Totals::default()
        };
        Self {
            audit,
            ..Self::default()
        }
    }

    async fn of(state: &StateDir) -> Result<Self> {
        let (audit, readers) = read_audit(state).await?;
        let pending = sqlx::query_scalar("SELECT count(*) FROM approvals WHERE NOT claimed")
            .fetch_one(&readers)
            .await?;
        Ok(Self {
            audit: audit.health().await?.totals(),
            approvals: Approvals { pending },
            jobs: JobCounts::read(&readers).await?,
        })
    }
}

impl Schema {
    fn new(
        surface: &'static str,
        current_version: Option<i64>,
        target_version: i64,
        present: bool,
        problem: Option<Error>,
    ) -> Self {
        let detail = match (problem, current_version) {
            (_, Some(newer)) if newer > target_version => {
                Err("a newer version of Odinn wrote it. Run that version.".into())
            }
            (Some(problem), _) => Err(format!("{problem}. {}", problem.next_action())),
            (_, Some(older)) if older < target_version => {
                Ok("the next start backs it up and migrates it")
            }
            _ if present => Ok("current"),
            _ => Ok("the first start makes it"),
        };
        Self {
            surface,
            current_version,
            target_version,
            present,
            healthy: detail.is_ok(),
            detail: detail.map_or_else(|problem| problem, Into::into),
        }
    }
}

fn warnings(schemas: &[Schema], contents: &Result<Contents>, is_owner_only: bool) -> Vec<String> {
    let unhealthy = schemas.iter().filter(|schema| !schema.healthy);
    let mut warnings: Vec<_> = unhealthy
        .map(|schema| format!("{}: {}", schema.surface, schema.detail))
        .collect();
    match contents {
        Ok(contents) if !contents.audit.valid => {
            warnings.push("the audit is not valid. Run `odinn audit verify`.".into());
        }
        Err(error) if warnings.is_empty() => {
            warnings.push(format!("the audit and the jobs cannot be read: {error}"));
        }
        _ => {}
    }
    if !is_owner_only {
        warnings.push("the folder is open to other users. Run `chmod go-rwx` on it.".into());
    }
    warnings
}
