//! Work that another program starts. Its secret opens that one hook, and nothing else.

use std::sync::Arc;

use odinn_core::{
    digest,
    error::{Error, Result},
};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Cron, job_id, new_occasion, table, trigger::HOOK};
use crate::{jobs, runs::RunId};

pub const MAX_HOOK_BYTES: usize = 256 << 10;

/// Only the right secret makes one.
pub struct HookCall {
    cron: Arc<Cron>,
    name: String,
    schedule_id: String,
}

/// Its caller learns nothing of the work.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hooked {
    ok: bool,
    job_id: String,
    /// That `Idempotency-Key` had come before, so nothing was started.
    pub replayed: bool,
}

impl Cron {
    /// `None` for a wrong secret and for a wrong name alike.
    pub async fn open_hook(self: &Arc<Self>, name: &str, secret: &str) -> Result<Option<HookCall>> {
        let schedule_id = sqlx::query_scalar(
            "SELECT id FROM schedules WHERE schedule = ? AND target = ? AND secret_digest = ?",
        )
        .bind(HOOK)
        .bind(name)
        .bind(self.executor.audit.private_key().digest(secret))
        .fetch_optional(&self.executor.readers)
        .await?;
        Ok(schedule_id.map(|schedule_id| HookCall {
            cron: self.clone(),
            name: name.into(),
            schedule_id,
        }))
    }
}

impl HookCall {
    /// Returns once the job is durable.
    pub async fn start(self, body: &str, key: Option<RunId>) -> Result<Hooked> {
        let Self {
            cron,
            name,
            schedule_id,
        } = self;
        let news = match body.trim() {
            "" => format!("The hook {name} was called, with no body."),
            _ => format!("The hook {name} was called with this body:\n{body}"),
        };
        let occasion = key.map_or_else(new_occasion, |key| digest::bare(key.as_str())[..32].into());
        let audit = cron.executor.audit.clone();
        let starting = audit.transact(move |db| {
            Box::pin(async move {
                let row = table::get(db, &schedule_id).await?;
                let job_id = job_id(&row, &occasion).to_string();
                let replayed = jobs::table::find(db, &job_id).await?.is_some();
                let events = match (replayed, row.enabled) {
                    (true, _) => Vec::new(),
                    (false, true) => cron.submit_event(db, row, &occasion, &news).await?,
                    (false, false) => {
                        return Err(Error::conflict("the hook is paused").hint(
                            "Its owner can resume it with `odinn cron edit --enabled true`.",
                        ));
                    }
                };
                Ok((
                    Hooked {
                        ok: true,
                        job_id,
                        replayed,
                    },
                    events,
                ))
            })
        });
        starting.await
    }
}
