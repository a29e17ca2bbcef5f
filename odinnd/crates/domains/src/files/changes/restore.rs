//! Undoing changes, without ever overwriting later work.

use std::collections::{
    BTreeMap,
    btree_map::Entry::{Occupied, Vacant},
};

use odinn_core::{error::Result, json::Bounded};
use odinn_proto::replies::{Conflict, ConflictCode, UndoScope};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Applied, Proposal,
    plan::{self, ChangePlan, Planner, Snapshot},
    report::{ChangeReport, Report, ShownEntry},
    snapshot::CEILINGS,
    state::Entry,
    table::Wanted,
};
use crate::files::git::{Committer, TipMove};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Restore<const APPLY: bool> {
    /// What the change returned.
    checkpoint_id: String,
    /// The `manifestDigest` of the change or of a preview. To apply, it is required.
    checkpoint_manifest_digest: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Undo {
    /// A run or a plan: all that it changed is undone.
    run_id: Option<String>,
    /// Without `runId`: how many of the workspace's latest changes to undo.
    #[serde(default)]
    last: Bounded<1, 1000, 1>,
    /// Without it, the reply is a preview.
    apply: Option<bool>,
    /// From a preview. If the files have moved on since, nothing changes.
    manifest_digest: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Restored {
    #[serde(flatten)]
    report: Report,
    /// Always false: only files are put back.
    external_effects: bool,
    /// A snapshot of what was replaced, to rewind to.
    #[serde(skip_serializing_if = "Option::is_none")]
    recovery_checkpoint_id: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Undone {
    #[serde(flatten)]
    restored: Restored,
    #[serde(flatten)]
    scope: UndoScope,
}

impl ChangeReport for Restored {
    fn conflicts(&self) -> &[Conflict] {
        self.report.conflicts()
    }

    fn checkpoint_id(&self) -> Option<&str> {
        self.report.checkpoint_id()
    }
}

impl ChangeReport for Undone {
    fn conflicts(&self) -> &[Conflict] {
        self.restored.conflicts()
    }

    fn checkpoint_id(&self) -> Option<&str> {
        self.restored.checkpoint_id()
    }
}

/// The plan that takes back every change in the planner's basis.
fn reversal(planner: &Planner<'_>) -> Result<ChangePlan> {
    let mut plan = ChangePlan::default();
    let mut net = BTreeMap::<String, Entry>::new();
    for checkpoint in planner.basis {
        for entry in checkpoint
            .manifest::<Vec<Entry>>()?
            .into_iter()
            .filter(Entry::alters)
        {
            match net.entry(entry.path.clone()) {
                Vacant(first) => drop(first.insert(entry)),
                Occupied(mut earlier) => {
                    // Work that somebody did between two of these changes would be lost with them.
                    plan.conflicts.extend(
                        earlier
                            .get()
                            .after
                            .mismatch(&entry.before)
                            .map(|code| code.at(&entry.path)),
                    );
                    earlier.get_mut().after = entry.after;
                }
            }
        }
    }
    for Entry {
        path,
        before,
        after,
    } in net.into_values().filter(Entry::alters)
    {
        planner.workspace.refuse_sensitive(&path)?;
        plan.conflicts
            .extend(plan::mismatch(planner.workspace, &path, &after)?.map(|code| code.at(&path)));
        plan.entries.push(Entry {
            path,
            before: after,
            after: before,
        });
    }
    planner.check_folders(&mut plan)?;
    planner.check_saved(&mut plan);
    reverse_commits(planner, &mut plan)?;
    // A folder that stays is left out, or rewinding would empty it of all that the change did not
    // touch.
    let replaced = plan
        .entries
        .iter()
        .filter(|entry| !(entry.before.is_folder() && entry.after.is_folder()));
    let tree = replaced
        .map(|entry| (entry.path.clone(), entry.before.clone()))
        .collect();
    Ok(ChangePlan {
        snapshot: Some(Snapshot {
            tree,
            left_out: Vec::new(),
            label: None,
        }),
        ..plan
    })
}

/// A commit is taken back only while it is the tip of the branch that is checked out.
fn reverse_commits(planner: &Planner<'_>, plan: &mut ChangePlan) -> Result<()> {
    let made = planner
        .basis
        .iter()
        .flat_map(|checkpoint| checkpoint.tip_moves.iter());
    plan.tip_moves = made.rev().map(TipMove::reversed).collect();
    if plan.tip_moves.is_empty() {
        return Ok(());
    }
    let committer = Committer::open(planner.workspace)?;
    let reference = committer.checked_out()?;
    let mut tip = committer.tip_of(&reference)?;
    for back in &plan.tip_moves {
        if back.reference != reference || back.from != tip {
            plan.conflicts.push(ConflictCode::TipMoved.at("."));
            break;
        }
        tip = back.to.clone();
    }
    Ok(())
}

impl Restored {
    fn new(apply: bool, plan: ChangePlan, applied: Option<Applied>) -> Self {
        let mut report = Report::new(
            "checkpoint.restore".into(),
            CEILINGS,
            apply,
            plan,
            applied.as_ref(),
        );
        report.entries.iter_mut().for_each(ShownEntry::name_action);
        Self {
            report,
            external_effects: false,
            recovery_checkpoint_id: applied.map(|applied| applied.snapshot_id),
        }
    }
}

impl<const APPLY: bool> Proposal for Restore<APPLY> {
    type Report = Restored;

    fn applies(&self) -> bool {
        APPLY
    }

    fn basis(&self) -> Option<Wanted<'_>> {
        Some(Wanted::Change(&self.checkpoint_id))
    }

    fn plan(&self, planner: &Planner<'_>) -> Result<ChangePlan> {
        let mut plan = reversal(planner)?;
        let fault = match self.checkpoint_manifest_digest.as_deref().map(str::trim) {
            None | Some("") => APPLY.then_some(ConflictCode::ManifestDigestRequired),
            Some(given) => {
                (given != planner.basis[0].digest).then_some(ConflictCode::TargetDigestMismatch)
            }
        };
        plan.conflicts.splice(..0, fault.map(|code| code.at(".")));
        Ok(plan)
    }

    fn report(
        &self,
        planner: &Planner<'_>,
        plan: ChangePlan,
        applied: Option<Applied>,
    ) -> Result<Restored> {
        let mut restored = Restored::new(APPLY, plan, applied);
        restored
            .report
            .outcome
            .checkpoint_id
            .get_or_insert_with(|| self.checkpoint_id.clone());
        restored
            .report
            .outcome
            .manifest_digest
            .get_or_insert_with(|| planner.basis[0].digest.clone());
        Ok(restored)
    }
}

impl Proposal for Undo {
    type Report = Undone;

    fn applies(&self) -> bool {
        self.apply == Some(true)
    }

    fn basis(&self) -> Option<Wanted<'_>> {
        Some(
            self.run_id
                .as_deref()
                .map_or(Wanted::Latest(self.last.get()), Wanted::OfRun),
        )
    }

    fn plan(&self, planner: &Planner<'_>) -> Result<ChangePlan> {
        let mut plan = reversal(planner)?;
        if self
            .manifest_digest
            .as_ref()
            .is_some_and(|previewed| *previewed != plan.digest())
        {
            plan.conflicts
                .push(ConflictCode::TargetDigestMismatch.at("."));
        }
        Ok(plan)
    }

    fn report(
        &self,
        planner: &Planner<'_>,
        plan: ChangePlan,
        applied: Option<Applied>,
    ) -> Result<Undone> {
        let diff = (!self.applies() && plan.conflicts.is_empty())
            .then(|| planner.diff(&plan))
            .transpose()?;
        let diff = diff.map(|diff| diff.text);
        let digest = plan.digest();
        let mut restored = Restored::new(self.applies(), plan, applied);
        restored.report.outcome.manifest_digest = Some(digest);
        Ok(Undone {
            restored,
            scope: UndoScope {
                workspace: planner.workspace.path().to_string_lossy().into(),
                run_ids: planner
                    .basis
                    .iter()
                    .map(|change| change.run_id.clone())
                    .collect(),
                other_workspaces: planner.other_workspaces.into(),
                diff,
            },
        })
    }
}
