//! Which memories a request is about.

use odinn_core::{
    clock::Time,
    error::Result,
    paging::{More, Place},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::{QueryBuilder, Sqlite, SqliteConnection};

use super::{
    record::{self, ScopeFields, ScopeType},
    table::{self, Row},
};
use crate::records::{Label, ShortText};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Filter {
    kind: Option<Label>,
    /// Part of the subject, in any case.
    subject: Option<ShortText>,
    /// This namespace and those below it.
    pub namespace: Option<ShortText>,
    #[serde(flatten)]
    scope: ScopeFields,
}

impl Filter {
    pub fn within(namespace: Option<ShortText>) -> Self {
        Self {
            namespace,
            ..Self::default()
        }
    }

    /// `SELECT columns` from the active memories that pass.
    pub fn select(&self, columns: &str) -> QueryBuilder<Sqlite> {
        let mut sql = self.select_with_expired(columns);
        // The `+` keeps SQLite from choosing the index on expiry, which nearly every row passes.
        sql.push(" AND +expires_at > ").push_bind(Time::now());
        sql
    }

    pub fn select_with_expired(&self, columns: &str) -> QueryBuilder<Sqlite> {
        self.select_from(columns, "memories")
    }

    pub fn select_from(&self, columns: &str, table: &str) -> QueryBuilder<Sqlite> {
        let mut sql = QueryBuilder::new(format!("SELECT {columns} FROM {table} WHERE true"));
        if let Some(kind) = &self.kind {
            sql.push(" AND kind = ").push_bind(&**kind);
        }
        if let Some(subject) = &self.subject {
            sql.push(" AND instr(subject, ")
                .push_bind(record::caseless(subject))
                .push(")");
        }
        self.push_namespace(&mut sql);
        self.push_scope(&mut sql);
        sql
    }

    pub fn push_namespace(&self, sql: &mut QueryBuilder<Sqlite>) {
        if let Some(namespace) = self
            .namespace
            .as_deref()
            .filter(|typed| !matches!(*typed, "/" | "memory://"))
            .map(record::namespace)
        {
            // `0` is the character after `/`.
            sql.push(" AND namespace >= ")
                .push_bind(&namespace)
                .push(" AND namespace < ")
                .push_bind(format!("{namespace}0"));
            sql.push(" AND (namespace = ")
                .push_bind(&namespace)
                .push(" OR namespace > ")
                .push_bind(format!("{namespace}/"))
                .push(")");
        }
    }

    fn push_scope(&self, sql: &mut QueryBuilder<Sqlite>) {
        let ScopeFields {
            scope_type,
            scope_id,
            project_id,
            session_id,
        } = &self.scope;
        let keys = |project: Option<&str>, session: Option<&str>| {
            [
                ScopeType::Project.key(project),
                ScopeType::Session.key(session),
            ]
        };
        let own_id = match scope_type {
            Some(ScopeType::Project) => scope_id.as_ref().or(project_id.as_ref()),
            Some(ScopeType::Session) => scope_id.as_ref().or(session_id.as_ref()),
            _ => None,
        };
        let chosen = match (scope_type, own_id, scope_id.as_deref()) {
            (Some(kind), None, _) => {
                sql.push(" AND scope GLOB ").push_bind(kind.key(Some("*")));
                return;
            }
            (Some(kind), Some(id), _) => vec![kind.key(Some(id))],
            (None, _, Some(id)) => keys(Some(id), Some(id)).into(),
            (None, _, None) if project_id.is_none() && session_id.is_none() => return,
            (None, _, None) => [
                &keys(project_id.as_deref(), session_id.as_deref())[..],
                &[ScopeType::Global.key(None)],
            ]
            .concat(),
        };
        let mut list = sql.push(" AND scope IN (").separated(", ");
        for key in chosen {
            list.push_bind(key);
        }
        sql.push(")");
    }

    /// A page of them, newest first.
    pub async fn newest(
        &self,
        db: &mut SqliteConnection,
        place: &Place,
    ) -> Result<(Vec<Row>, More)> {
        // Numbers are sorted from an index, and only the page's own bodies are read.
        let mut sql = self.select("seq");
        sql.push(" AND seq < ")
            .push_bind(place.after(i64::MAX))
            .push(" ORDER BY seq DESC LIMIT ")
            .push_bind(place.wanted());
        let seqs: Vec<i64> = sql.build_query_scalar().fetch_all(&mut *db).await?;
        place.fill(table::in_order(db, &seqs), Row::measure).await
    }
}
