//! A draft in its working copy.

use std::{
    path::Path,
    sync::{Arc, Mutex, PoisonError},
};

use odinn_core::{
    audit::Audit,
    digest,
    error::{Error, Result},
};
use sqlx::SqlitePool;

use super::{WorkingCopy, table};
use crate::files::{
    changes::copy::{self, Baseline, Differences},
    workspace::Site,
};

pub struct OpenDraft {
    /// `None` for a scratch copy.
    pub id: Option<String>,
    /// The owner's own files.
    pub(super) site: Site,
    pub copy: WorkingCopy,
    baseline: Mutex<Arc<Baseline>>,
}

impl OpenDraft {
    /// It is yet to be filled.
    pub(super) fn new(id: Option<String>, site: Site, copy: WorkingCopy) -> Self {
        Self {
            id,
            site: Site {
                stand_in: None,
                ..site
            },
            copy,
            baseline: Mutex::default(),
        }
    }

    /// The one that `copy` holds.
    pub(super) async fn as_it_lies(copy: WorkingCopy, site: &Site) -> Result<Self> {
        let about = copy.about();
        let draft = Self::new(
            about.draft,
            Site {
                root: about.workspace,
                ..site.clone()
            },
            copy.clone(),
        );
        let Some(baseline) = tokio::task::spawn_blocking(move || copy.baseline()).await? else {
            draft.copy.release()?;
            return Err(Error::conflict("the draft's copy is damaged")
                .hint("Try again, from what was saved of it."));
        };
        draft.set_baseline(baseline);
        Ok(draft)
    }

    /// Its real path.
    pub fn workspace(&self) -> &Path {
        &self.site.root
    }

    /// The place for the calls that are made in it, under the rules of `site`.
    pub fn place(&self, site: &Site) -> Site {
        Site {
            root: self.site.root.clone(),
            stand_in: Some(self.copy.files()),
            ..site.clone()
        }
    }

    pub async fn differences(&self) -> Result<Differences> {
        let copy = self.copy.clone();
        let baseline = self.baseline();
        self.site
            .work(move |source| copy.paired_with(source, |pair| baseline.differences(pair)))
            .await
    }

    /// Of the owner's files whose names `matter`. `None` if the workspace has no file at all.
    pub fn digest_of(&self, matter: fn(&str) -> bool) -> Option<String> {
        let baseline = self.baseline();
        baseline.digests().next()?;
        let files = baseline
            .digests()
            .filter(|(path, _)| path.rsplit('/').next().is_some_and(matter));
        Some(digest::bare(String::from_iter(
            files.flat_map(|(path, digest)| [path, digest]),
        )))
    }

    /// Does `work` while the copy holds the owner's files and nothing else.
    pub async fn while_pristine<T>(
        &self,
        audit: &Audit,
        readers: &SqlitePool,
        work: impl Future<Output = T>,
    ) -> Result<T> {
        self.save(audit, true).await?;
        let copy = self.copy.clone();
        let renewing = self.site.work(move |source| {
            copy.wipe()?;
            copy.keep(&copy.mirror(source)?.0)
        });
        let outcome = match renewing.await {
            Ok(()) => Ok(work.await),
            Err(error) => Err(error),
        };
        self.fill(audit, readers).await.and(outcome)
    }

    /// Gives the copy the owner's files as they are now, with the draft's edits laid over them.
    pub(super) async fn fill(&self, audit: &Audit, readers: &SqlitePool) -> Result<()> {
        let edits = match &self.id {
            Some(id) => {
                table::edits(&mut *readers.acquire().await?, &audit.private_key(), id).await?
            }
            None => Vec::new(),
        };
        let copy = self.copy.clone();
        let id = self.id.clone();
        let filling = self.site.work(move |source| {
            copy.release()?;
            let (mut baseline, has_changed) = copy.mirror(source)?;
            edits
                .iter()
                .for_each(|edit| baseline.distrust(&edit.entry.path));
            if has_changed || !edits.is_empty() {
                copy.keep(&baseline)?;
            }
            let conflicts = copy.paired_with(source, |pair| copy::lay_over(pair.copy, &edits))?;
            id.map_or(Ok(()), |id| copy.hold(&id))?;
            Ok((baseline, conflicts))
        });
        let (baseline, conflicts) = filling.await?;
        self.set_baseline(baseline);
        match self.id.clone().filter(|_| !conflicts.is_empty()) {
            Some(id) => {
                audit
                    .change(move |db| {
                        Box::pin(async move { table::add_conflicts(db, &id, &conflicts).await })
                    })
                    .await
            }
            None => Ok(()),
        }
    }

    /// Does nothing unless the copy holds the draft.
    pub(super) async fn save(&self, audit: &Audit, releases_copy: bool) -> Result<()> {
        let Some(id) = self.copy.about().draft else {
            return Ok(());
        };
        let differences = self.differences().await?;
        let key = audit.private_key();
        let sealed = tokio::task::spawn_blocking(move || {
            table::SealedDifferences::new(&key, id, differences)
        })
        .await?;
        audit.change(move |db| Box::pin(sealed.replace(db))).await?;
        self.copy.change_about(|about| {
            about.is_unsaved = false;
            about.draft.take_if(|_| releases_copy);
        })
    }

    fn baseline(&self) -> Arc<Baseline> {
        self.baseline
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    fn set_baseline(&self, baseline: Baseline) {
        *self.baseline.lock().unwrap_or_else(PoisonError::into_inner) = Arc::new(baseline);
    }
}
