//! Approval given in advance: for one tool, in one place, until a set time. A grant adds no
//! capability.

use std::path::{Path, PathBuf};

use jiff::{Span, SpanRelativeTo};
use odinn_core::{
    audit::{Event, EventType},
    clock::Time,
    error::{Error, Result},
    json::Object,
};
use odinn_domains::{
    files::workspace::{self, WorkspacePath},
    records::new_id,
};
use schemars::JsonSchema;
use serde::Serialize;
use sqlx::FromRow;

use super::Approval;
use crate::{gate::Declaration, runs::Executor};

const MAX_GRANTS: i64 = 500;
const MAX_DAYS: i64 = 366;

#[derive(Clone, Serialize, JsonSchema, FromRow)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    id: String,
    tool: String,
    workspace: String,
    /// Only calls that name a path, and only paths in this folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<String>,
    created_at: Time,
    expires_at: Time,
}

pub struct NewGrant {
    pub tool: String,
    pub workspace: PathBuf,
    pub path: Option<String>,
    /// Such as `90m` or `2d`.
    pub expires_in: String,
}

impl Executor {
    /// For more calls like this one, in the folder that it works in.
    pub(super) async fn add_grant_like(
        &self,
        actor: &'static str,
        approval: &Approval,
        expires_in: String,
    ) -> Result<Grant> {
        let tool = self.registry.get(&approval.tool)?;
        let folder = tool.declaration.arguments.main_folder(&approval.input);
        let tool = approval.tool.clone();
        let workspace = approval.workspace.clone().into();
        self.add_grant(
            actor,
            NewGrant {
                tool,
                workspace,
                path: folder.map(Into::into),
                expires_in,
            },
        )
        .await
    }

    pub async fn add_grant(&self, actor: &'static str, new: NewGrant) -> Result<Grant> {
        let tool = self.registry.get(&new.tool)?;
        if !tool.declaration.safety.is_grantable {
            return Err(
                Error::invalid(format!("no grant covers {}", new.tool)).hint("Approve each call.")
            );
        }
        if new.path.is_some() && !tool.declaration.arguments.has_paths() {
            return Err(
                Error::invalid(format!("{} takes no path", new.tool)).hint("Leave out --path.")
            );
        }
        let path = new
            .path
            .map(WorkspacePath::try_from)
            .transpose()
            .map_err(|error| Error::invalid_field("path", error))?;
        let created_at = self.clock.now();
        let grant = Grant {
            id: new_id("grant"),
            tool: new.tool,
            workspace: workspace::real_folder(&new.workspace)?
                .to_string_lossy()
                .into(),
            path: path
                .filter(|path| !path.is_root())
                .map(|path| path.as_str().into()),
            created_at,
            expires_at: Time(created_at.0 + milliseconds(&new.expires_in)?),
        };
        let adding = self.audit.transact(move |db| {
            Box::pin(async move {
                let insert = sqlx::query(
                    "DELETE FROM grants WHERE expires_at <= ?5;
                     INSERT INTO grants (id, tool, workspace, path, created_at, expires_at)
                     SELECT ?1, ?2, ?3, ?4, ?5, ?6 WHERE (SELECT count(*) FROM grants) < ?7
                     RETURNING id",
                )
                .bind(&grant.id)
                .bind(&grant.tool)
                .bind(&grant.workspace)
                .bind(&grant.path);
                let added = insert
                    .bind(grant.created_at)
                    .bind(grant.expires_at)
                    .bind(MAX_GRANTS)
                    .fetch_all(db)
                    .await?;
                if added.is_empty() {
                    return Err(
                        Error::conflict(format!("there are {MAX_GRANTS} grants already"))
                            .hint("Revoke some."),
                    );
                }
                let event = Event::standalone(EventType::GrantAdded, actor, &grant);
                Ok((grant, vec![event]))
            })
        });
        adding.await
    }

    pub async fn revoke_grant(&self, actor: &'static str, id: String) -> Result<Grant> {
        let revoking = self.audit.transact(move |db| {
            Box::pin(async move {
                let grant =
                    sqlx::query_as::<_, Grant>("DELETE FROM grants WHERE id = ? RETURNING *")
                        .bind(&id);
                let absent =
                    || Error::not_found("grant", &id).hint("`odinn grant list` lists the grants.");
                let grant = grant.fetch_optional(db).await?.ok_or_else(absent)?;
                let event = Event::standalone(EventType::GrantRevoked, actor, &grant);
                Ok((grant, vec![event]))
            })
        });
        revoking.await
    }

    /// Those in force, oldest first.
    pub async fn grants(&self) -> Result<Vec<Grant>> {
        let grants = sqlx::query_as("SELECT * FROM grants WHERE expires_at > ? ORDER BY rowid");
        Ok(grants
            .bind(self.clock.now())
            .fetch_all(&self.readers)
            .await?)
    }

    pub(super) async fn covering_grant(
        &self,
        tool: &Declaration,
        root: &Path,
        input: &Object,
    ) -> Result<Option<String>> {
        let Some(root) = workspace::real_folder(root)
            .ok()
            .filter(|_| tool.safety.is_grantable)
        else {
            return Ok(None);
        };
        let covers = |grant: &Grant| {
            grant.tool == tool.name
                && root == Path::new(&grant.workspace)
                && grant
                    .path
                    .as_ref()
                    .is_none_or(|folder| tool.arguments.name_only_paths_in(input, folder))
        };
        Ok(self
            .grants()
            .await?
            .into_iter()
            .find(covers)
            .map(|grant| grant.id))
    }
}

fn milliseconds(duration: &str) -> Result<i64> {
    let span = duration
        .parse::<Span>()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let length = span
        .ok()
        .and_then(|length| i64::try_from(length.as_millis()).ok());
    length
        .filter(|length| (1..=MAX_DAYS * 86_400_000).contains(length))
        .ok_or_else(|| {
            Error::invalid_field(
                "expires-in",
                format_args!("expected a length such as 90m, 8h or 2d, up to {MAX_DAYS} days"),
            )
        })
}
