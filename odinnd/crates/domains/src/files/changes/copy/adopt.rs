//! Making in the workspace the changes that were made in a copy, and no others.

use std::collections::HashSet;

use odinn_core::error::Result;

use super::{CopyRules, Edit, edit::Rebased};
use crate::files::{
    changes::{
        Applied, Proposal,
        plan::{self, ChangePlan, Planner},
        report::{Ceilings, Report},
    },
    git::{Committer, NewFile},
};

pub struct Adopt {
    pub rules: &'static CopyRules,
    /// Sorted by path.
    pub edits: Vec<Edit>,
    /// Otherwise a path that has changed in the workspace too is a conflict.
    pub merges: bool,
    pub apply: bool,
    /// With one, the files are committed as they will then be.
    pub commit_message: Option<String>,
}

impl Proposal for Adopt {
    type Report = Report;

    fn applies(&self) -> bool {
        self.apply
    }

    fn plan(&self, planner: &Planner<'_>) -> Result<ChangePlan> {
        let workspace = planner.workspace;
        let mut plan = ChangePlan::default();
        let mut going = HashSet::new();
        for edit in self.edits.iter().rev() {
            let path = edit.entry.path.as_str();
            workspace.refuse_protected(path)?;
            let Rebased {
                entry,
                content,
                conflict,
            } = edit.rebase(workspace, self.merges)?;
            // It may hold what is ignored or sensitive, which the copy never had.
            let is_removal = self.merges && !entry.after.exists() && conflict.is_none();
            if is_removal && plan::holds_more(workspace, path, |child| going.contains(child))? {
                continue;
            }
            going.extend(entry.clears().then_some(path));
            plan.conflicts.extend(conflict.map(|code| code.at(path)));
            plan.contents
                .extend(entry.after.digest().map(|_| (path.into(), content)));
            plan.entries.push(entry);
        }
        plan.entries.reverse();
        plan.conflicts.reverse();
        if plan.conflicts.is_empty() {
            planner.check_folders(&mut plan)?;
        }
        if let Some(message) = self
            .commit_message
            .as_ref()
            .filter(|_| plan.conflicts.is_empty())
        {
            let files = plan.entries.iter().map(|entry| NewFile {
                path: &entry.path,
                content: plan
                    .contents
                    .get(&entry.path)
                    .map(Vec::as_slice)
                    .zip(entry.after.mode()),
            });
            plan.commit = Some(Committer::open(workspace)?.plan_of(message, files)?);
        }
        Ok(plan)
    }

    fn report(
        &self,
        _: &Planner<'_>,
        plan: ChangePlan,
        applied: Option<Applied>,
    ) -> Result<Report> {
        let ceilings = Ceilings {
            max_bytes: self.rules.max_edited_bytes,
            max_files: self.rules.max_edits,
        };
        let mut report = Report::new("adopt".into(), ceilings, self.apply, plan, applied.as_ref());
        report
            .entries
            .iter_mut()
            .for_each(|entry| entry.name_action());
        Ok(report)
    }
}
