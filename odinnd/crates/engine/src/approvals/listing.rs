//! The calls that wait, as doors show them.

use std::sync::Arc;

use futures_util::Stream;
use odinn_core::{error::Result, json, store::scan};
use odinn_proto::replies::{Approval, ApprovalEffect, ApprovalStatus, Shown};
use schemars::JsonSchema;
use serde::Serialize;
use sqlx::FromRow;

use super::{
    grounds,
    table::{self, ApprovalRow, SealedCall},
};
use crate::{
    gate::Declaration,
    runs::{Executor, Request},
};

const MAX_LISTED: u32 = 500;

/// An approval without its input, for reports.
#[derive(Serialize, JsonSchema, FromRow)]
#[serde(rename_all = "camelCase")]
pub struct PendingApproval {
    pub id: String,
    pub run_id: String,
    /// In milliseconds since the epoch.
    expires_at: i64,
}

impl Executor {
    /// One that can still be answered.
    pub async fn pending_approval(&self, id: &str) -> Result<Approval> {
        let row = table::pending(&mut *self.readers.acquire().await?, id, self.clock.now()).await?;
        Ok(self.show(&row, row.open(&self.audit.private_key())?))
    }

    /// For a list, which one damaged row must not spoil. That one fails when it expires.
    pub fn show_if_readable(&self, row: &ApprovalRow) -> Option<Approval> {
        let call = row
            .open(&self.audit.private_key())
            .inspect_err(|error| tracing::error!("an approval cannot be read: {error}"));
        Some(self.show(row, call.ok()?))
    }

    /// A JSON array, oldest first.
    pub fn approvals(self: &Arc<Self>) -> impl Stream<Item = Result<String>> + Send + use<> {
        let executor = self.clone();
        scan::json_array(0, Some(MAX_LISTED), move |after| {
            let executor = executor.clone();
            async move { executor.approvals_after(after).await }
        })
    }

    async fn approvals_after(&self, seq: i64) -> Result<Vec<(i64, String)>> {
        let rows = sqlx::query_as(
            "SELECT * FROM approvals WHERE seq > ? AND (claimed OR expires_at > ?) ORDER BY seq",
        )
        .bind(seq)
        .bind(self.clock.now())
        .fetch(&self.readers);
        let rows = scan::batch(rows, |row: &ApprovalRow| row.sealed.len()).await?;
        let as_json =
            |row: &ApprovalRow| Some((row.seq, json::to_string(&self.show_if_readable(row)?)));
        Ok(rows.iter().filter_map(as_json).collect())
    }

    /// The oldest 500.
    pub async fn pending_approvals(&self) -> Result<Vec<PendingApproval>> {
        let rows = sqlx::query_as(
            "SELECT id, run_id, expires_at FROM approvals
             WHERE NOT claimed AND expires_at > ? ORDER BY seq LIMIT ?",
        );
        Ok(rows
            .bind(self.clock.now())
            .bind(MAX_LISTED)
            .fetch_all(&self.readers)
            .await?)
    }

    pub(super) fn show(&self, row: &ApprovalRow, call: SealedCall) -> Approval {
        let effect = self.effect_of(&call);
        let SealedCall {
            request,
            explanation,
            origin,
            grounds,
        } = call;
        let Request {
            tool,
            mut input,
            caller,
            ..
        } = request;
        let summary = format!("{} asks to {}", caller.actor, explanation.summary);
        let workspace = caller.workspace.clone().unwrap_or_default();
        let workspace = workspace.to_string_lossy().into_owned();
        let shown = Shown {
            grounds: grounds::in_lines(&origin, &grounds, &row.id),
            ..explanation.shown(&summary, &workspace, &input)
        };
        input.extend(explanation.diff.map(|diff| ("diff".into(), diff.into())));
        let declaration = self.registry.declaration(&tool);
        let grantable =
            declaration.filter(|tool| tool.safety.is_grantable && caller.heeds_grants());
        let grant_path = grantable.and_then(|tool| tool.arguments.main_folder(&input));
        Approval {
            id: row.id.clone(),
            r#type: "approval.required".into(),
            status: if row.claimed {
                ApprovalStatus::Claimed
            } else {
                ApprovalStatus::Pending
            },
            run_id: row.run_id.clone(),
            parent_run_id: caller.ancestors.last().cloned(),
            grantable: grantable.is_some(),
            grant_path: grant_path.map(Into::into),
            actor: caller.actor,
            warning: explanation.warning,
            created_at: row.created_at,
            expires_at: row.expires_at.0,
            tool,
            summary,
            effect,
            input,
            shown,
            workspace,
            origin,
            grounds,
        }
    }

    fn effect_of(
        &self,
        SealedCall {
            request,
            explanation,
            ..
        }: &SealedCall,
    ) -> ApprovalEffect {
        let tool = self.registry.declaration(&request.tool);
        let only_reads = tool.is_some_and(|tool| tool.safety.retry_safe);
        let is_reversible = only_reads || explanation.diff.is_some();
        let input = json::canonical(&request.input);
        ApprovalEffect {
            version: 1,
            tool: request.tool.clone(),
            capability: tool
                .map(Declaration::main_capability)
                .map(|capability| capability.id().into()),
            summary: tool.map_or("", |tool| tool.description).into(),
            input_digest: hex::encode(self.audit.private_key().sign("digest", &[input.as_bytes()])),
            reversible: if is_reversible { "yes" } else { "uncertain" }.into(),
            idempotency: if only_reads { "safe" } else { "unknown" }.into(),
            more: explanation.effect.clone(),
        }
    }
}
