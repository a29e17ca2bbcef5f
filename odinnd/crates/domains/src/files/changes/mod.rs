//! Changing files so that it can be undone.
//!
//! Every operation, going back included, is worked out as a plan: each path's state before and
//! after. The bytes that it replaces are saved, the plan is committed as a pending checkpoint, the
//! files are altered, and the run's outcome marks the checkpoint as applied. One that stays pending
//! is rolled back.

mod alter;
mod apply;
mod commit;
pub mod copy;
mod diff;
mod edit;
mod mutate;
mod nearest;
mod patch;
mod plan;
mod recovery;
mod report;
mod restore;
mod saved;
mod snapshot;
mod state;
mod swap;
mod table;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use odinn_core::{audit::Intent, error::Result};
use odinn_proto::replies::ConflictCode;
use sqlx::SqlitePool;
use tokio::sync::Mutex;

pub use self::{
    commit::Commit,
    diff::Diff,
    mutate::Mutate,
    patch::Patch,
    report::{ChangeReport, Report},
    restore::{Restore, Undo},
    snapshot::{Rewind, TakeSnapshot},
    table::{Checkpoints, Listing, Retention, paths_changed_by},
};
pub(crate) use self::{plan::lies_in, state::Entry};
use self::{
    plan::{ChangePlan, Planner},
    saved::Saved,
    table::Wanted,
};
use crate::files::workspace::{self, Site};

pub struct Changes {
    readers: SqlitePool,
    saved: Saved,
    /// Held from the planning of a change until its outcome is durable.
    turn: Arc<Mutex<()>>,
}

/// The input of a tool that changes files.
pub trait Proposal: Send + 'static {
    type Report: ChangeReport;

    /// Otherwise it only asks what would happen.
    fn applies(&self) -> bool;

    fn basis(&self) -> Option<Wanted<'_>> {
        None
    }

    fn plan(&self, planner: &Planner<'_>) -> Result<ChangePlan>;

    fn report(
        &self,
        planner: &Planner<'_>,
        plan: ChangePlan,
        applied: Option<Applied>,
    ) -> Result<Self::Report>;
}

/// The run on whose behalf a change is made.
pub struct ChangeContext {
    pub run_id: String,
    /// The plan or agent run that it is part of, or else the same.
    pub root_run_id: String,
    pub site: Site,
    pub intent: Intent,
    pub retention: Retention,
    /// The digest of the plan that the operator was shown. No other plan is applied.
    pub approved: Option<String>,
    /// The caller may read files, so a conflict may quote one.
    pub may_quote: bool,
}

#[derive(Default)]
pub struct Applied {
    /// Empty in a draft.
    checkpoint_id: String,
    manifest_digest: String,
    /// Names nothing unless the plan had a snapshot.
    snapshot_id: String,
    commit_id: Option<String>,
}

/// What a proposal would do, for the operator to judge.
pub struct Forecast {
    pub digest: String,
    /// None, for a preview or a conflict.
    pub altered: Vec<String>,
    pub diff: Diff,
    pub warning: Option<String>,
}

impl Changes {
    pub fn new(readers: SqlitePool, saved: PathBuf) -> Self {
        Self {
            readers,
            saved: Saved(saved),
            turn: Arc::default(),
        }
    }

    pub async fn propose<P: Proposal>(
        &self,
        context: ChangeContext,
        proposal: P,
    ) -> Result<P::Report> {
        let turn = self.turn.clone().lock_owned().await;
        self.with_plan(
            &context.site.clone(),
            proposal,
            move |planner, proposal, mut plan| {
                if plan.conflicts.is_empty()
                    && context
                        .approved
                        .as_ref()
                        .is_some_and(|shown| *shown != plan.digest())
                {
                    plan.conflicts.push(ConflictCode::ApprovalStale.at("."));
                }
                if !context.may_quote {
                    plan.conflicts
                        .iter_mut()
                        .for_each(|conflict| conflict.nearest = None);
                }
                let applies = proposal.applies() && plan.conflicts.is_empty() && plan.has_object();
                let applied = applies
                    .then(|| context.apply(planner, &mut plan, turn))
                    .transpose()?;
                proposal.report(planner, plan, applied)
            },
        )
        .await
    }

    pub async fn foresee(&self, site: &Site, proposal: impl Proposal) -> Result<Forecast> {
        let _turn = self.turn.lock().await;
        self.with_plan(site, proposal, |planner, proposal, plan| {
            let mut forecast = Forecast {
                digest: plan.digest(),
                altered: Vec::new(),
                diff: Diff::default(),
                warning: None,
            };
            match (proposal.applies(), plan.conflicts.is_empty()) {
                (true, true) if let Some(commit) = &plan.commit => {
                    forecast.altered = commit.paths();
                    forecast.diff = Diff::of(&commit.patch);
                    forecast.warning = commit.warning.clone();
                }
                (true, true) => {
                    forecast.altered = plan.alterations().map(|entry| entry.path.clone()).collect();
                    forecast.diff = planner.diff(&plan)?;
                }
                // No diff is shown, so the plan must not be applied even if its conflict goes away.
                (true, false) => forecast.digest.clear(),
                (false, _) => {}
            }
            Ok(forecast)
        })
        .await
    }

    pub async fn list(&self, root: &Path, listing: Listing) -> Result<Checkpoints> {
        table::list(
            &mut *self.readers.acquire().await?,
            &name_of(root)?,
            listing,
        )
        .await
    }

    /// The workspace that someone who stands in `folder` means by undoing `run`, or else the last
    /// change.
    pub async fn workspace_to_undo_in(&self, run: Option<&str>, folder: &Path) -> Result<String> {
        let folder = name_of(folder)?;
        Ok(
            table::workspace_of(&mut *self.readers.acquire().await?, run, &folder)
                .await?
                .unwrap_or(folder),
        )
    }

    async fn with_plan<P: Proposal, T: Send + 'static>(
        &self,
        site: &Site,
        proposal: P,
        work: impl FnOnce(&Planner<'_>, P, ChangePlan) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (basis, other_workspaces) = match proposal.basis() {
            Some(wanted) => {
                table::find(
                    &mut *self.readers.acquire().await?,
                    wanted,
                    &name_of(&site.root)?,
                )
                .await?
            }
            None => Default::default(),
        };
        let saved = self.saved.clone();
        site.work(move |workspace| {
            let planner = Planner {
                workspace,
                saved: &saved,
                basis: &basis,
                other_workspaces: &other_workspaces,
            };
            let plan = proposal.plan(&planner)?;
            work(&planner, proposal, plan)
        })
        .await
    }
}

fn name_of(root: &Path) -> Result<String> {
    Ok(workspace::real_folder(root)?.to_string_lossy().into())
}
