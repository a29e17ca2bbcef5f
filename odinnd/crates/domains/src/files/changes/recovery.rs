//! What a start does about the changes that the last daemon left behind.

use std::sync::Arc;

use odinn_core::{
    audit::{Audit, Event, EventType},
    error::{Error, Result},
};
use serde_json::json;

use super::{
    Changes, Retention,
    alter::Applier,
    state::Entry,
    table::{self, Checkpoint},
};
use crate::files::workspace::Site;

impl Changes {
    /// Takes back each change whose outcome was never recorded. One that cannot be stays pending.
    pub async fn roll_back_pending(
        &self,
        audit: &Audit,
        site_at: impl Fn(&str) -> Site,
    ) -> Result<()> {
        let pending = table::pending(&mut *self.readers.acquire().await?).await?;
        for checkpoint in pending {
            let entries = checkpoint.manifest::<Vec<Entry>>()?;
            let tip_moves = checkpoint.tip_moves.0.clone();
            let saved = self.saved.clone();
            let id = checkpoint.id.clone();
            let site = site_at(&checkpoint.workspace);
            let rolling_back = site.work(move |workspace| {
                Applier {
                    workspace,
                    saved: &saved,
                    id: &id,
                }
                .roll_back(&entries, &tip_moves)
            });
            let Checkpoint { id, run_id, .. } = checkpoint;
            if let Err(error) = rolling_back.await {
                tracing::error!("the change of {run_id} could not be rolled back: {error}");
                continue;
            }
            let event = Event::standalone(
                EventType::ChangeRolledBack,
                "daemon",
                &json!({"checkpointId": id, "runId": run_id}),
            );
            audit
                .transact(|db| Box::pin(async { Ok((table::delete(db, id).await?, vec![event])) }))
                .await?;
        }
        Ok(())
    }

    /// Applies the bounds, and removes the saved bytes that nothing needs.
    pub async fn tidy(self: Arc<Self>, audit: Arc<Audit>, retention: Retention) -> Result<()> {
        let _turn = self.turn.lock().await;
        if retention
            .cutoff(&mut *self.readers.acquire().await?)
            .await?
            .is_some()
        {
            audit
                .change(move |db| Box::pin(async move { retention.expire(db).await }))
                .await?;
        }
        let needed = sqlx::query_scalar("SELECT json_group_array(digest) FROM saved_files")
            .fetch_one(&self.readers);
        let needed = odinn_core::store::decode(needed.await?)?;
        let saved = self.saved.clone();
        Ok(tokio::task::spawn_blocking(move || saved.sweep(&needed)).await?)
    }

    /// A problem for each change that is half made.
    pub async fn stuck(&self) -> Result<Vec<Error>> {
        // While a change is under way, being pending is no fault.
        let Ok(_turn) = self.turn.try_lock() else {
            return Ok(Vec::new());
        };
        let problem = |Checkpoint {
                           run_id, workspace, ..
                       }| {
            Error::conflict(format!(
                "the change of {run_id} in {workspace} is half made"
            ))
            .hint(
                "`odinn logs` has the cause. Remove that and run `odinn restart`, which takes the \
                 change back.",
            )
        };
        Ok(table::pending(&mut *self.readers.acquire().await?)
            .await?
            .into_iter()
            .map(problem)
            .collect())
    }
}
