//! Work that changes to files start. Changes that cannot start it yet are held, and go with the
//! next run.

use std::{collections::HashMap, sync::Arc, time::Duration};

use odinn_core::error::{Error, Kind, Result};
use odinn_domains::files::workspace::{FolderChanges, FolderWatch, WorkspacePath};
use sqlx::FromRow;
use tokio_util::task::AbortOnDropHandle;

use super::{Cron, new_occasion, table, trigger::WATCH};
use crate::runs::RETRY;

/// Between tries, while the schedule is over its rate or the disk is full.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq, Eq, Hash, FromRow)]
struct Watched {
    id: String,
    workspace: String,
    folder: String,
}

enum Start {
    Made,
    /// The job with this id must end first.
    After(String),
    /// The schedule is paused or gone.
    Never,
}

impl Cron {
    /// The background task.
    pub async fn keep_watch(self: Arc<Self>) {
        let mut running = HashMap::<Watched, AbortOnDropHandle<()>>::new();
        loop {
            let wanted = sqlx::query_as::<_, Watched>(
                "SELECT id, workspace, target AS folder FROM schedules WHERE enabled AND schedule = ?",
            );
            let Ok(wanted) = wanted.bind(WATCH).fetch_all(&self.executor.readers).await else {
                tokio::time::sleep(RETRY).await;
                continue;
            };
            running.retain(|watched, task| wanted.contains(watched) && !task.is_finished());
            for watched in wanted {
                running.entry(watched).or_insert_with_key(|watched| {
                    AbortOnDropHandle::new(tokio::spawn(self.clone().watch(watched.clone())))
                });
            }
            self.changes.watches.notified().await;
        }
    }

    async fn watch(self: Arc<Self>, watched: Watched) {
        let Err(error) = self.follow(&watched).await else {
            return;
        };
        let error = error.within("the folder cannot be watched");
        if !self.jobs.stop.is_cancelled()
            && let Err(failure) = self.pause(watched.id, &error).await
        {
            tracing::error!("{error}, and its schedule cannot be paused: {failure}");
        }
    }

    async fn follow(self: &Arc<Self>, watched: &Watched) -> Result<()> {
        let mut watch = self.listen(watched).await?;
        loop {
            watch.until_settled().await;
            let mut changes = watch.take();
            while changes.has_news() {
                match self.start_for(watched, &changes).await {
                    Ok(Start::Made) => break,
                    Ok(Start::Never) => return Ok(()),
                    Ok(Start::After(job_id)) => drop(self.jobs.wait(&job_id).await?),
                    Err(error) if matches!(error.kind, Kind::Busy | Kind::Unavailable) => {
                        tokio::time::sleep(PATIENCE).await
                    }
                    Err(error) => return Err(error),
                }
                changes.absorb(watch.take());
            }
            if changes.is_lost {
                watch = self.listen(watched).await?;
            }
        }
    }

    async fn listen(&self, watched: &Watched) -> Result<FolderWatch> {
        let folder = WorkspacePath::try_from(watched.folder.clone()).map_err(Error::invalid)?;
        let settings = self.executor.config.settings();
        let site = self
            .executor
            .site(settings.get(), Some(watched.workspace.clone().into()));
        site.work(move |workspace| workspace.watch(&folder)).await
    }

    async fn start_for(
        self: &Arc<Self>,
        watched: &Watched,
        changes: &FolderChanges,
    ) -> Result<Start> {
        let cron = self.clone();
        let id = watched.id.clone();
        let news = changes.in_words();
        let starting = self.executor.audit.transact(move |db| {
            Box::pin(async move {
                let Some(row) = table::find(db, &id).await?.filter(|row| row.enabled) else {
                    return Ok((Start::Never, Vec::new()));
                };
                if let Some(job) = row.active_job(db).await? {
                    return Ok((Start::After(job.id), Vec::new()));
                }
                Ok((
                    Start::Made,
                    cron.submit_event(db, row, &new_occasion(), &news).await?,
                ))
            })
        });
        starting.await
    }
}
