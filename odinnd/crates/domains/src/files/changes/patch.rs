//! Replacing literal text in a file, or in all that a glob picks.

use odinn_core::error::{Error, Result};
use odinn_proto::replies::{Conflict, ConflictCode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Applied, Proposal,
    edit::Edit,
    mutate::{self, ChangePath, Terms, required},
    nearest,
    plan::{self, ChangePlan, Planner},
    report::Report,
};
use crate::files::workspace::{Glob, WorkspacePath};

const MAX_PATCHES: usize = 16;
/// For all the files of a glob, so that their diff can be shown whole.
const MAX_GLOB_BYTES: usize = 3 << 20;
const MAX_SCANNED_BYTES: usize = 32 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Patch {
    /// `edit` takes `find` and `replace`, and `applyPatch` takes `patches`.
    operation: Operation,
    /// The file; or with `glob`, the folder to look in.
    #[schemars(with = "WorkspacePath")]
    path: String,
    /// Edit each file that it picks and that has the text, as one change.
    glob: Option<Glob>,
    /// Pass over the text where it is part of a longer name.
    #[serde(default)]
    whole_word: bool,
    /// The old text, exactly as the file has it now. It must occur once.
    find: Option<String>,
    /// The new text.
    replace: Option<String>,
    /// Replace every occurrence.
    replace_all: Option<bool>,
    /// In place of `find` and `replace`, 1 to 16 edits. Each sees the result of the one before.
    patches: Option<Vec<Edit>>,
    #[serde(flatten)]
    terms: Terms,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
enum Operation {
    Edit,
    ApplyPatch,
}

impl Patch {
    fn edits(&self) -> Result<Vec<Edit>> {
        let (field, edits) = match self.operation {
            Operation::ApplyPatch => ("patches", required("patches", &self.patches)?.clone()),
            Operation::Edit => {
                let find = required("find", &self.find)?.clone();
                let replace = required("replace", &self.replace)?.clone();
                (
                    "find",
                    vec![Edit {
                        find,
                        replace,
                        replace_all: self.replace_all,
                        occurrence: None,
                    }],
                )
            }
        };
        let fault = if !(1..=MAX_PATCHES).contains(&edits.len()) {
            "expected 1 to 16 patches"
        } else if edits.iter().any(|edit| edit.find.is_empty()) {
            "the text to find may not be empty"
        } else if edits
            .iter()
            .any(|edit| edit.replace_all == Some(true) && edit.occurrence.is_some())
        {
            "give `replaceAll` or `occurrence`, not both"
        } else if edits
            .iter()
            .enumerate()
            .any(|(index, edit)| edits[..index].contains(edit))
        {
            "a patch is listed twice"
        } else {
            return Ok(edits);
        };
        Err(Error::invalid_field(field, fault))
    }

    fn edited(&self, path: &str, content: Vec<u8>, edits: &[Edit]) -> Result<String, Conflict> {
        let mut text =
            String::from_utf8(content).map_err(|_| ConflictCode::TypeMismatch.at(path))?;
        for edit in edits {
            text = self
                .apply(edit, &text)
                .map_err(|code| self.conflict(code, path, &text, edit))?;
        }
        Ok(text)
    }

    fn apply(&self, edit: &Edit, text: &str) -> Result<String, ConflictCode> {
        edit.apply(text, self.terms.max_bytes.get(), self.whole_word)
    }

    fn conflict(&self, code: ConflictCode, path: &str, text: &str, edit: &Edit) -> Conflict {
        let code = match (self.operation, code) {
            (Operation::Edit, ConflictCode::PatchMiss) => ConflictCode::EditNotFound,
            (Operation::Edit, ConflictCode::PatchAmbiguous) => ConflictCode::EditAmbiguous,
            _ => code,
        };
        let nearest =
            nearest::lines(text, &edit.find).filter(|_| code != ConflictCode::BudgetExceeded);
        Conflict {
            nearest,
            ..code.at(path)
        }
    }

    fn plan_for_file(
        &self,
        planner: &Planner<'_>,
        path: &str,
        edits: &[Edit],
    ) -> Result<ChangePlan> {
        self.terms.plan(planner, path, false, |before| {
            let edited = match &before[path] {
                state if state.is_folder() => Err(ConflictCode::TypeMismatch.at(path)),
                state if state.exists() => {
                    self.edited(path, plan::content(planner.workspace, path, state)?, edits)
                }
                _ => Err(ConflictCode::StateMissing.at(path)),
            };
            Ok(match edited {
                Ok(text) => mutate::rewrite(before, path, text.into(), None),
                Err(conflict) => ChangePlan {
                    conflicts: vec![conflict],
                    ..ChangePlan::default()
                },
            })
        })
    }

    /// A file that has the text and cannot be changed stops it all, so that none is missed in silence.
    fn plan_for_glob(
        &self,
        planner: &Planner<'_>,
        glob: &Glob,
        edits: &[Edit],
    ) -> Result<ChangePlan> {
        let [edit] = edits else {
            return Err(Error::invalid_field("glob", "it goes with one `find`"));
        };
        if self.terms.expects_a_state() {
            return Err(Error::invalid_field(
                "expected",
                "it does not go with `glob`",
            ));
        }
        let folder = WorkspacePath::try_from(self.path.clone())
            .map_err(|reason| Error::invalid_field("path", reason))?;
        let mut whole = ChangePlan::default();
        let mut bytes = 0;
        for path in planner.workspace.files_picked_by(glob, &folder)? {
            if !self.occurs_in(planner, &path, edit)? {
                continue;
            }
            let part = self.plan_for_file(planner, &path, edits)?;
            bytes += part.contents.values().map(Vec::len).sum::<usize>();
            whole.entries.extend(part.entries);
            whole.conflicts.extend(part.conflicts);
            whole.contents.extend(part.contents);
            if bytes > MAX_GLOB_BYTES
                || whole.entries.len() + whole.conflicts.len() > self.terms.max_files.get()
            {
                return Ok(ChangePlan::conflicting(
                    ConflictCode::BudgetExceeded,
                    folder.as_str(),
                ));
            }
        }
        if whole.entries.is_empty() && whole.conflicts.is_empty() {
            whole
                .conflicts
                .push(ConflictCode::EditNotFound.at(folder.as_str()));
        }
        whole
            .entries
            .sort_by(|one, other| one.path.cmp(&other.path));
        Ok(whole)
    }

    fn occurs_in(&self, planner: &Planner<'_>, path: &str, edit: &Edit) -> Result<bool> {
        let start = planner.workspace.start_of_walked(path, MAX_SCANNED_BYTES)?;
        let is_binary = memchr::memchr(0, &start).is_some();
        Ok(!is_binary
            && self.apply(edit, &String::from_utf8_lossy(&start)) != Err(ConflictCode::PatchMiss))
    }
}

impl Proposal for Patch {
    type Report = Report;

    fn applies(&self) -> bool {
        self.terms.applies()
    }

    fn plan(&self, planner: &Planner<'_>) -> Result<ChangePlan> {
        let edits = self.edits()?;
        match &self.glob {
            Some(glob) => self.plan_for_glob(planner, glob, &edits),
            None => {
                let ChangePath(path) = self
                    .path
                    .clone()
                    .try_into()
                    .map_err(|reason| Error::invalid_field("path", reason))?;
                self.plan_for_file(planner, &path, &edits)
            }
        }
    }

    fn report(
        &self,
        _: &Planner<'_>,
        plan: ChangePlan,
        applied: Option<Applied>,
    ) -> Result<Report> {
        Ok(self.terms.report(&self.operation, plan, applied))
    }
}
