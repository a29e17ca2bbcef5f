//! Changing files so that it can be undone.
//!
//! Every operation, going back included, is worked out as a plan: each path's state before and
//! after. The bytes that it replaces are saved, the plan is committed as a pending checkpoint, the
//! files are altered, and the run's outcome marks the checkpoint as applied. One that stays pending
//! is rolled back.

mod alter;
mod copy;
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

use odinn_core::{
    audit::Intent,
    clock::Time,
    digest,
    error::{Error, Kind, Result},
    json,
};
use odinn_proto::replies::ConflictCode;
use sqlx::SqlitePool;
use tokio::{
    runtime::Handle,
    sync::{Mutex, OwnedMutexGuard},
};

use self::{
    alter::Applier,
    diff::Diff,
    plan::{ChangePlan, Planner, Snapshot},
    saved::Saved,
    state::State,
    table::{Checkpoint, CheckpointKind, Wanted},
};
pub use self::{
    copy::{Adopt, Baseline},
    mutate::Mutate,
    patch::Patch,
    report::ChangeReport,
    restore::{Restore, Undo},
    snapshot::{Rewind, TakeSnapshot},
    table::{Checkpoints, Listing, Retention, paths_changed_by},
};
use crate::{
    files::workspace::{self, Site},
    records::new_id,
};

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

pub struct Applied {
    checkpoint_id: String,
    manifest_digest: String,
    /// Names nothing unless the plan had a snapshot.
    snapshot_id: String,
}

/// What a proposal would do, for the operator to judge.
pub struct Forecast {
    pub digest: String,
    /// None, for a preview or a conflict.
    pub altered: Vec<String>,
    pub diff: Diff,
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
                let has_object = plan.snapshot.is_some()
                    || plan
                        .entries
                        .iter()
                        .any(|entry| entry.alters() || entry.after.exists());
                let applies = proposal.applies() && plan.conflicts.is_empty() && has_object;
                let applied = applies
                    .then(|| context.apply(planner, &plan, turn))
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
            };
            match (proposal.applies(), plan.conflicts.is_empty()) {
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

impl ChangeContext {
    /// Blocks on the disk.
    fn apply(
        &self,
        planner: &Planner<'_>,
        plan: &ChangePlan,
        turn: OwnedMutexGuard<()>,
    ) -> Result<Applied> {
        let applied = Applied {
            checkpoint_id: new_id("chk"),
            manifest_digest: plan.digest(),
            snapshot_id: new_id("snap"),
        };
        self.journal(planner, plan, &applied)?;

        let applier = Applier {
            workspace: planner.workspace,
            saved: planner.saved,
            id: &applied.checkpoint_id,
        };
        let outcome = applier.carry_out(plan);
        if let Err(cause) = &outcome {
            applier.roll_back(&plan.entries).map_err(|stuck| {
                Error::new(
                    Kind::Uncertain,
                    "the change failed and could not be taken back",
                )
                .about(format_args!("{cause}; then {stuck}"))
                .hint("Remove the cause and run `odinn restart`, which takes it back.")
            })?;
        }
        let id = applied.checkpoint_id.clone();
        let succeeded = outcome.is_ok();
        self.intent.write_with_outcome(move |db| {
            let _held = &turn;
            if succeeded {
                Box::pin(table::mark_applied(db, id.clone()))
            } else {
                Box::pin(table::delete(db, id.clone()))
            }
        });
        outcome.map(|()| applied)
    }

    /// Makes durable all that it takes to go back.
    fn journal(&self, planner: &Planner<'_>, plan: &ChangePlan, ids: &Applied) -> Result<()> {
        let checkpoint = |id: &str, kind, paths: usize, manifest: String| Checkpoint {
            id: id.into(),
            kind,
            run_id: self.run_id.clone(),
            root_run_id: self.root_run_id.clone(),
            workspace: planner.workspace.path().to_string_lossy().into(),
            created_at: Time::now(),
            paths: paths as i64,
            label: None,
            digest: digest::bare(&manifest),
            manifest,
        };
        let mut rows = Vec::new();
        if let Some(snapshot @ Snapshot { tree, label, .. }) = &plan.snapshot {
            let row = checkpoint(
                &ids.snapshot_id,
                CheckpointKind::Snapshot,
                tree.len(),
                json::to_string(snapshot),
            );
            rows.push((
                Checkpoint {
                    label: label.clone(),
                    ..row
                },
                save(planner, tree.iter())?,
            ));
        }
        if !plan.entries.is_empty() {
            let row = checkpoint(
                &ids.checkpoint_id,
                CheckpointKind::Change,
                plan.alterations().count(),
                json::to_string(&plan.entries),
            );
            let mut needs = save(
                planner,
                plan.alterations().map(|entry| (&entry.path, &entry.before)),
            )?;
            // What it brings back must not expire in the very commit that lets it begin.
            let brought_back = plan.alterations().filter(|_| plan.contents.is_empty());
            needs.extend(brought_back.filter_map(|entry| {
                Some((entry.after.digest()?.to_owned(), entry.after.bytes()?))
            }));
            rows.push((row, needs));
        }
        let retention = self.retention;
        let declaring = self.intent.declare(move |db| {
            Box::pin(async move {
                for (row, needs) in &rows {
                    row.insert(db, needs).await?;
                }
                retention.expire(db).await
            })
        });
        planner
            .saved
            .discard(&Handle::current().block_on(declaring)?);
        Ok(())
    }
}

/// Gives the digest and size of each file among `states`.
fn save<'a>(
    planner: &Planner<'_>,
    states: impl Iterator<Item = (&'a String, &'a State)>,
) -> Result<Vec<(String, usize)>> {
    let mut saved = Vec::new();
    for (path, state) in states {
        if let State::File { digest, bytes, .. } = state {
            planner
                .saved
                .keep(digest, || plan::content(planner.workspace, path, state))?;
            saved.push((digest.clone(), *bytes));
        }
    }
    Ok(saved)
}
