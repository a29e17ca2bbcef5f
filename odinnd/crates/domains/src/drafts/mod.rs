//! Drafts: changes that a model makes in a private copy of a workspace, for the owner to review
//! once.
//!
//! At rest, a draft is a list of edits in the database. While a turn works in it, it is
//! [open](OpenDraft) in a [`WorkingCopy`]: the owner's files as they are then, with the edits laid
//! over them. A copy serves one draft after another, which keeps opening quick and builds warm.

mod open;
mod review;
pub mod table;
mod working_copy;

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use odinn_core::{
    audit::Audit,
    error::{Error, Result},
};
use odinn_proto::replies::Draft;
use schemars::JsonSchema;
use serde::Serialize;
use sqlx::SqlitePool;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

pub use self::{open::OpenDraft, review::HeldDraft, table::NewDraft, working_copy::WorkingCopy};
use crate::files::{
    changes::copy::CopyRules,
    workspace::{self, Scope, Site},
};

pub static RULES: CopyRules = CopyRules {
    scope: Scope {
        heeds_ignore_files: true,
        // Programs make these by themselves, also in folders that nobody has told what to ignore.
        ignores_name: |name| {
            matches!(name, "__pycache__" | "node_modules") || name.starts_with(".odinn-")
        },
    },
    copies_links: true,
    max_paths: 200_000,
    max_bytes: 4 << 30,
    max_edited_file_bytes: 8 << 20,
    max_edits: 5000,
    max_edited_bytes: 64 << 20,
};
const MAX_IDLE_COPIES: usize = 8;

pub struct Drafts {
    readers: SqlitePool,
    /// Holds the working copies.
    folder: PathBuf,
    open: Mutex<Vec<Weak<OpenDraft>>>,
    /// Held while a copy changes hands, or a draft is read or settled.
    turn: Arc<AsyncMutex<()>>,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cleaned {
    removed_copies: usize,
    freed_bytes: u64,
    /// Those that a turn or a command is using, and that stay.
    busy_copies: usize,
}

impl Drafts {
    pub fn new(readers: SqlitePool, folder: PathBuf) -> Self {
        Self {
            readers,
            folder,
            open: Mutex::default(),
            turn: Arc::default(),
        }
    }

    /// Its copy is made first, so that a workspace which cannot be copied leaves no draft.
    pub async fn begin(&self, audit: &Audit, site: &Site, new: NewDraft) -> Result<Arc<OpenDraft>> {
        let _turn = self.catch_up(audit, site).await?;
        table::refuse_when_full(&mut *self.readers.acquire().await?).await?;
        let draft = self
            .open_in_free_copy(audit, site, Some(new.id.clone()))
            .await?;
        let key = audit.private_key();
        let workspace = draft.site.root.clone();
        audit
            .change(move |db| Box::pin(async move { new.insert(db, &key, &workspace).await }))
            .await?;
        Ok(draft)
    }

    /// For a call that a turn makes in its draft.
    pub async fn enter(&self, audit: &Audit, site: &Site, id: &str) -> Result<Arc<OpenDraft>> {
        if let Some(draft) = self.find_open(id) {
            return Ok(draft);
        }
        let _turn = self.catch_up(audit, site).await?;
        match self.find_open(id) {
            Some(draft) => Ok(draft),
            None => self.reopen(audit, site, id).await,
        }
    }

    /// For a turn, which has it to itself.
    pub async fn take_up(&self, audit: &Audit, site: &Site, id: &str) -> Result<Arc<OpenDraft>> {
        let _turn = self.catch_up(audit, site).await?;
        self.refuse_busy(id)?;
        self.reopen(audit, site, id).await
    }

    /// A copy whose changes are kept nowhere.
    pub async fn scratch(&self, audit: &Audit, site: &Site) -> Result<Arc<OpenDraft>> {
        let _turn = self.catch_up(audit, site).await?;
        self.open_in_free_copy(audit, site, None).await
    }

    /// Saves it. Unless its turn `is_over`, its copy stays as it is for when that goes on.
    pub async fn leave(&self, audit: &Audit, draft: &OpenDraft, is_over: bool) -> Result<()> {
        let _turn = self.turn.lock().await;
        self.all_open()
            .retain(|open| !std::ptr::eq(open.as_ptr(), draft));
        draft.save(audit, is_over).await
    }

    /// Those that hold changes or are being worked in, latest first.
    pub async fn list(&self, audit: &Audit, site: &Site) -> Result<Vec<Draft>> {
        let _turn = self.catch_up(audit, site).await?;
        let mut drafts =
            table::all(&mut *self.readers.acquire().await?, &audit.private_key()).await?;
        for draft in &mut drafts {
            draft.busy = self.find_open(&draft.id).is_some();
        }
        drafts.retain(|draft| draft.paths > 0 || draft.busy);
        Ok(drafts)
    }

    /// Removes the idle copies, and with them what builds have left there. No draft is lost.
    pub async fn clean(&self, audit: &Audit, site: &Site) -> Result<Cleaned> {
        let _turn = self.catch_up(audit, site).await?;
        let mut idle = self.idle_copies();
        // Saving fails while the disk is full, which is when people clean.
        idle.retain(|copy| !copy.about().is_unsaved);
        let busy_copies = WorkingCopy::all_in(&self.folder).len() - idle.len();
        let removing = tokio::task::spawn_blocking(move || {
            let mut cleaned = Cleaned {
                busy_copies,
                ..Cleaned::default()
            };
            for copy in idle {
                cleaned.freed_bytes += copy.bytes();
                cleaned.removed_copies += 1;
                copy.remove()?;
            }
            Ok(cleaned)
        });
        removing.await?
    }

    /// Takes the turn, and saves what is in a copy only, as after a crash.
    async fn catch_up(&self, audit: &Audit, site: &Site) -> Result<OwnedMutexGuard<()>> {
        let turn = self.turn.clone().lock_owned().await;
        for copy in self
            .idle_copies()
            .into_iter()
            .filter(|copy| copy.about().is_unsaved)
        {
            let saving = async {
                OpenDraft::as_it_lies(copy, site)
                    .await?
                    .save(audit, false)
                    .await
            };
            // One whose workspace is gone must not hold up all others.
            if let Err(error) = saving.await {
                tracing::error!("a draft's latest changes could not be saved: {error}");
            }
        }
        Ok(turn)
    }

    async fn reopen(&self, audit: &Audit, site: &Site, id: &str) -> Result<Arc<OpenDraft>> {
        let stored = table::get(
            &mut *self.readers.acquire().await?,
            &audit.private_key(),
            id,
        )
        .await?;
        let site = &Site {
            root: stored.workspace.into(),
            ..site.clone()
        };
        let Some(copy) = self.copy_holding(id) else {
            return self.open_in_free_copy(audit, site, Some(id.into())).await;
        };
        let draft = OpenDraft::as_it_lies(copy, site).await?;
        draft.copy.hold(id)?;
        Ok(self.register(draft))
    }

    async fn open_in_free_copy(
        &self,
        audit: &Audit,
        site: &Site,
        id: Option<String>,
    ) -> Result<Arc<OpenDraft>> {
        let root = workspace::real_folder(&site.root)?;
        let mut idle = self.idle_copies();
        idle.retain(|copy| !copy.about().is_unsaved);
        // A paused turn gives its copy up only if there is no other.
        let own = idle
            .iter()
            .enumerate()
            .filter(|(_, copy)| copy.about().workspace == root);
        let copy = match own.min_by_key(|(_, copy)| copy.about().draft.is_some()) {
            Some((place, _)) => idle.remove(place),
            None => WorkingCopy::make_in(&self.folder, &root)?,
        };
        let pruning = tokio::task::spawn_blocking(move || {
            let is_spare = |(place, copy): &(usize, WorkingCopy)| {
                place + 1 >= MAX_IDLE_COPIES || !copy.about().workspace.is_dir()
            };
            idle.into_iter()
                .enumerate()
                .filter(is_spare)
                .try_for_each(|(_, copy)| copy.remove())
        });
        if let Err(error) = pruning.await? {
            tracing::error!("an old copy of a workspace stays: {error}");
        }
        let draft = OpenDraft::new(
            id,
            Site {
                root,
                ..site.clone()
            },
            copy,
        );
        draft.fill(audit, &self.readers).await?;
        Ok(self.register(draft))
    }

    fn register(&self, draft: OpenDraft) -> Arc<OpenDraft> {
        let draft = Arc::new(draft);
        let mut open = self.all_open();
        open.retain(|other| other.strong_count() > 0);
        open.push(Arc::downgrade(&draft));
        draft
    }

    /// The latest used first.
    fn idle_copies(&self) -> Vec<WorkingCopy> {
        let open: Vec<_> = self.all_open().iter().filter_map(Weak::upgrade).collect();
        let mut copies = WorkingCopy::all_in(&self.folder);
        copies.retain(|copy| open.iter().all(|draft| draft.copy != *copy));
        copies
    }

    fn copy_holding(&self, id: &str) -> Option<WorkingCopy> {
        self.idle_copies()
            .into_iter()
            .find(|copy| copy.about().draft.as_deref() == Some(id))
    }

    fn find_open(&self, id: &str) -> Option<Arc<OpenDraft>> {
        self.all_open()
            .iter()
            .filter_map(Weak::upgrade)
            .find(|draft| draft.id.as_deref() == Some(id))
    }

    fn refuse_busy(&self, id: &str) -> Result<()> {
        self.find_open(id).map_or(Ok(()), |_| {
            Err(Error::conflict("a turn is at work in the draft").hint("Wait for it, or stop it."))
        })
    }

    fn all_open(&self) -> MutexGuard<'_, Vec<Weak<OpenDraft>>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
