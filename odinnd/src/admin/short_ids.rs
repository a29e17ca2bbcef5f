//! Finding a record by the start of its id, or a schedule by its name.

use odinn_core::error::{Error, Result};
use odinn_proto::{IdKind, ShortId};
use sqlx::{AssertSqlSafe, SqlitePool};

const MAX_LISTED: usize = 10;
/// No id that Odinn makes has fewer after its prefix.
const MIN_MADE_CHARS: usize = 16;

/// Where the ids of one kind are.
struct Source {
    table: &'static str,
    column: &'static str,
    /// SQL for the words that tell one row from another.
    label: &'static str,
}

const fn source(table: &'static str, label: &'static str) -> Source {
    Source {
        table,
        column: "id",
        label,
    }
}

/// With the prefixes of the ids that Odinn makes, which need not be typed.
fn sources(kind: IdKind) -> (Vec<Source>, &'static [&'static str]) {
    const JOBS: Source = source("jobs", "tool");
    const RUNS: Source = source(
        "runs",
        "(SELECT tool FROM audit_labels WHERE audit_labels.id = runs.label)",
    );
    const GRAPHS: Source = Source {
        column: "graph_run_id",
        ..source("graphs", "status")
    };
    match kind {
        IdKind::Run => (vec![RUNS, JOBS], &["run_", "job_"]),
        IdKind::Job => (vec![JOBS], &["job_"]),
        IdKind::Approval => (vec![source("approvals", "run_id")], &["approval_"]),
        IdKind::Grant => (vec![source("grants", "tool")], &["grant_"]),
        IdKind::Schedule => (vec![source("schedules", "name")], &["cron_"]),
        IdKind::Session => (vec![source("sessions", "title")], &["sess_"]),
        IdKind::Project => (vec![source("projects", "name")], &["project_"]),
        IdKind::Goal => (vec![source("goals", "title")], &["goal_"]),
        IdKind::Memory => (vec![source("memories", "kind")], &["mem_"]),
        IdKind::Suggestion => (vec![source("memory_suggestions", "''")], &["sug_"]),
        IdKind::Draft => (vec![source("drafts", "workspace")], &["draft_"]),
        IdKind::Checkpoint => (vec![source("checkpoints", "kind")], &["chk_", "snap_"]),
        IdKind::Graph => (vec![GRAPHS], &[]),
    }
}

/// An id and its label.
type Candidate = (String, String);

pub async fn find(readers: &SqlitePool, short: &ShortId) -> Result<String> {
    let typed = &short.typed;
    let (sources, prefixes) = sources(short.kind());
    let mut candidates = Vec::new();
    for source in &sources {
        for prefix in [""].iter().chain(prefixes) {
            candidates.extend(
                source
                    .starting(readers, &format!("{prefix}{typed}"))
                    .await?,
            );
        }
    }
    if typed.is_empty() || candidates.iter().any(|(id, _)| id == typed) {
        return Ok(typed.clone());
    }
    candidates.retain(|(id, _)| {
        is_made(id, prefixes) || short.may_be_chosen && !is_other_number(typed, id)
    });
    if short.kind() == IdKind::Schedule {
        let named = sqlx::query_as("SELECT id, name FROM schedules WHERE name = ? COLLATE NOCASE");
        let named = named.bind(typed).fetch_all(readers).await?;
        if !named.is_empty() {
            candidates = named;
        }
    }
    candidates.sort();
    candidates.dedup_by(|(later, _), (earlier, _)| later == earlier);
    match &candidates[..] {
        [] => Ok(typed.clone()),
        [(only, _)] => Ok(only.clone()),
        several => Err(ambiguous(typed, several)),
    }
}

impl Source {
    /// A run's id is the start of its children's, so those are left out unless `start` reaches them.
    async fn starting(&self, readers: &SqlitePool, start: &str) -> Result<Vec<Candidate>> {
        let Self {
            table,
            column,
            label,
        } = self;
        let rows = sqlx::query_as(AssertSqlSafe(format!(
            "SELECT {column}, coalesce({label}, '') FROM {table}
             WHERE {column} >= ?1 AND {column} < ?1 || char(0x10ffff)
                 AND NOT instr(substr({column}, length(?1) + 1), ':')
             ORDER BY {column} LIMIT ?2"
        )));
        let rows = rows.bind(start).bind(MAX_LISTED as i64 + 1);
        Ok(rows.fetch_all(readers).await?)
    }
}

fn is_made(id: &str, prefixes: &[&str]) -> bool {
    let mut rests = prefixes.iter().filter_map(|prefix| id.strip_prefix(prefix));
    rests.any(|rest| {
        let start = rest.get(..MIN_MADE_CHARS);
        start.is_some_and(|start| start.chars().all(|c| c.is_ascii_hexdigit() || c == '-'))
    })
}

/// Whoever asks for `build-1` does not mean `build-10`.
fn is_other_number(typed: &str, id: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let rest = id.strip_prefix(typed);
    typed.ends_with(is_digit) && rest.is_some_and(|rest| rest.starts_with(is_digit))
}

fn ambiguous(typed: &str, candidates: &[Candidate]) -> Error {
    let mut hint = String::from("Type more of the one that you mean:");
    for (id, label) in candidates.iter().take(MAX_LISTED) {
        hint += &format!("\n  {id}  {label:.60}");
    }
    if candidates.len() > MAX_LISTED {
        hint += "\n  and more";
    }
    Error::invalid(format!("`{typed}` is ambiguous")).hint(hint)
}
