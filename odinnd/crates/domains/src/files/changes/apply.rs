//! Carrying a plan out: first on the record, then on the disk.

use odinn_core::{
    clock::Time,
    digest,
    error::{Error, Kind, Result},
    json,
};
use sqlx::types::Json;
use tokio::{runtime::Handle, sync::OwnedMutexGuard};

use super::{
    Applied, ChangeContext,
    alter::Applier,
    plan::{self, ChangePlan, Planner, Snapshot},
    state::State,
    table::{self, Checkpoint, CheckpointKind},
};
use crate::{drafts, files::git::Committer, records::new_id};

impl ChangeContext {
    /// Blocks on the disk.
    pub(super) fn apply(
        &self,
        planner: &Planner<'_>,
        plan: &mut ChangePlan,
        turn: OwnedMutexGuard<()>,
    ) -> Result<Applied> {
        if planner.workspace.is_stand_in() {
            return apply_in_draft(planner, plan);
        }
        let mut applied = Applied {
            checkpoint_id: new_id("chk"),
            manifest_digest: plan.digest(),
            snapshot_id: new_id("snap"),
            commit_id: None,
        };
        if let Some(commit) = &plan.commit {
            let tip_move = Committer::open(planner.workspace)?.write(commit)?;
            applied.commit_id = tip_move.to.clone();
            plan.tip_moves.push(tip_move);
        }
        self.journal(planner, plan, &applied)?;

        let applier = Applier {
            workspace: planner.workspace,
            saved: planner.saved,
            id: &applied.checkpoint_id,
        };
        let outcome = applier.carry_out(plan);
        if let Err(cause) = &outcome {
            applier
                .roll_back(&plan.entries, &plan.tip_moves)
                .map_err(|stuck| {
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
            tip_moves: Json::default(),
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
        if !plan.entries.is_empty() || !plan.tip_moves.is_empty() {
            let committed = plan
                .tip_moves
                .iter()
                .map(|tip_move| tip_move.path_count())
                .sum();
            let row = checkpoint(
                &ids.checkpoint_id,
                CheckpointKind::Change,
                plan.alterations().count().max(committed),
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
            let row = Checkpoint {
                digest: ids.manifest_digest.clone(),
                tip_moves: Json(plan.tip_moves.clone()),
                ..row
            };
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

/// Nothing of the owner's changes, so there is no checkpoint.
fn apply_in_draft(planner: &Planner<'_>, plan: &mut ChangePlan) -> Result<Applied> {
    let mut moved = Vec::new();
    for entry in plan.alterations().filter(|entry| entry.after.exists()) {
        if planner
            .workspace
            .ignores(drafts::RULES.scope, &entry.path, entry.after.is_folder())
        {
            return Err(
                Error::invalid("the path is ignored, so a draft would not keep it")
                    .about(&entry.path)
                    .hint("Use another path."),
            );
        }
        if !plan.contents.contains_key(&entry.path) {
            moved.push((entry.path.clone(), planner.content_after(plan, entry)?));
        }
    }
    plan.contents.extend(moved);
    let applier = Applier {
        workspace: planner.workspace,
        saved: planner.saved,
        id: &new_id("edit"),
    };
    applier.carry_out(plan).map(|()| Applied::default())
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
