//! Writing, making, removing and moving.

use odinn_core::{
    error::{Error, Result},
    json::{self, Bounded},
};
use odinn_proto::replies::ConflictCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Applied, Proposal,
    plan::{self, Budget, ChangePlan, Planner, Tree},
    report::{Ceilings, Report},
    state::{Expected, Mode, State},
};
use crate::files::workspace::{Seen, WorkspacePath};

const MAX_PATH_BYTES: usize = 1024;

#[derive(Deserialize, JsonSchema)]
pub struct Mutate {
    /// `write` makes a file in a folder that exists, and `mkdir` a folder. `move` also renames.
    operation: Operation,
    /// For all but `move`.
    path: Option<ChangePath>,
    /// For `write`: all the text of the file.
    content: Option<String>,
    /// For `write` and `mkdir`. By default a file keeps its mode, or gets 0o644; a folder gets
    /// 0o755.
    mode: Option<Mode>,
    /// For `move`: the old path.
    from: Option<ChangePath>,
    /// For `move`: the new path. Nothing may be there.
    to: Option<ChangePath>,
    /// For `remove`; true by default.
    recursive: Option<bool>,
    #[serde(flatten)]
    terms: Terms,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Operation {
    Write,
    Mkdir,
    Remove,
    Move,
}

/// What every change takes.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    /// Without it, the reply is a preview.
    apply: Option<bool>,
    expected: Option<Expected>,
    /// Bounds a file before and after, or a folder's files in all.
    #[serde(default)]
    pub max_bytes: Bounded<1, 2_000_000, 1_000_000>,
    #[serde(default)]
    pub max_files: Bounded<1, 10_000, 256>,
}

/// Relative to the workspace's root; up to 1,024 bytes.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("minLength" = 1))]
pub struct ChangePath(pub String);

impl TryFrom<String> for ChangePath {
    type Error = &'static str;

    fn try_from(given: String) -> Result<Self, Self::Error> {
        match WorkspacePath::try_from(given.clone())? {
            _ if given.len() > MAX_PATH_BYTES => Err("a path to change has at most 1,024 bytes"),
            _ if given.split('/').any(str::is_empty) => {
                Err("a path to change has no `//`, and no `/` at its end")
            }
            path if path.is_root() => Err("the workspace's root cannot be changed"),
            path => Ok(Self(path.to_string())),
        }
    }
}

pub fn required<'a, T>(name: &str, field: &'a Option<T>) -> Result<&'a T> {
    field
        .as_ref()
        .ok_or_else(|| Error::invalid_field(name, "this operation needs it"))
}

impl Terms {
    pub fn expects_a_state(&self) -> bool {
        self.expected.is_some()
    }

    pub fn applies(&self) -> bool {
        self.apply == Some(true)
    }

    /// Surveys `path`, with all that is in it if `deep`, and lets `decide` make a plan of that.
    pub fn plan(
        &self,
        planner: &Planner<'_>,
        path: &str,
        deep: bool,
        decide: impl FnOnce(&Tree) -> Result<ChangePlan>,
    ) -> Result<ChangePlan> {
        planner.workspace.refuse_protected(path)?;
        let mut budget = Budget {
            files: self.max_files.get(),
            bytes: self.max_bytes.get(),
        };
        let admits = |child: &str| {
            if deep {
                planner.workspace.refuse_protected(child).map(|()| true)
            } else {
                Ok(false)
            }
        };
        let Some(before) = planner.survey(path, &mut budget, admits)? else {
            return Ok(ChangePlan::conflicting(ConflictCode::BudgetExceeded, path));
        };
        let mut plan = decide(&before)?;
        if plan
            .contents
            .values()
            .any(|content| content.len() > self.max_bytes.get())
        {
            plan.conflicts.push(ConflictCode::BudgetExceeded.at(path));
        }
        let unmet = self
            .expected
            .iter()
            .flat_map(|expected| expected.unmet_by(&before[path]));
        plan.conflicts.splice(..0, unmet.map(|code| code.at(path)));
        planner.check_folders(&mut plan)?;
        Ok(plan)
    }

    pub fn report(
        &self,
        operation: &impl Serialize,
        plan: ChangePlan,
        applied: Option<Applied>,
    ) -> Report {
        let ceilings = Ceilings {
            max_bytes: self.max_bytes.get(),
            max_files: self.max_files.get(),
        };
        Report::new(
            format!("workspace.{}", json::word(operation)),
            ceilings,
            self.applies(),
            plan,
            applied.as_ref(),
        )
    }
}

/// The plan that gives the file at `path` this content.
pub fn rewrite(before: &Tree, path: &str, content: Vec<u8>, mode: Option<u32>) -> ChangePlan {
    if before[path].is_folder() {
        return ChangePlan::conflicting(ConflictCode::TypeMismatch, path);
    }
    let after = State::file(&content, mode.or(before[path].mode()).unwrap_or(0o644));
    ChangePlan {
        contents: [(path.into(), content)].into(),
        ..ChangePlan::between(before, &[(path.into(), after)].into())
    }
}

impl Proposal for Mutate {
    type Report = Report;

    fn applies(&self) -> bool {
        self.terms.applies()
    }

    fn plan(&self, planner: &Planner<'_>) -> Result<ChangePlan> {
        let moves = self.operation == Operation::Move;
        let ChangePath(path) = if moves {
            required("from", &self.from)?
        } else {
            required("path", &self.path)?
        };
        let mode = self.mode.map(|mode| mode.get() as u32);
        match self.operation {
            Operation::Write => {
                let content = required("content", &self.content)?;
                self.terms.plan(planner, path, false, |before| {
                    Ok(rewrite(before, path, content.clone().into(), mode))
                })
            }
            Operation::Mkdir => self.terms.plan(planner, path, false, |before| {
                Ok(match before[path] {
                    State::File { .. } => ChangePlan::conflicting(ConflictCode::TypeMismatch, path),
                    State::Directory { .. } => ChangePlan::between(before, before),
                    State::Missing => {
                        let folder = State::Directory {
                            mode: mode.unwrap_or(0o755),
                        };
                        ChangePlan::between(before, &[(path.clone(), folder)].into())
                    }
                })
            }),
            Operation::Remove => {
                let deep = self.recursive != Some(false);
                self.terms.plan(planner, path, deep, |before| {
                    Ok(ChangePlan::between(before, &Tree::new()))
                })
            }
            Operation::Move => {
                let ChangePath(to) = required("to", &self.to)?;
                planner.workspace.refuse_protected(to)?;
                self.terms.plan(planner, path, true, |before| {
                    relocate(planner, before, path, to)
                })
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

fn relocate(planner: &Planner<'_>, before: &Tree, from: &str, to: &str) -> Result<ChangePlan> {
    if !before[from].exists() {
        return Ok(ChangePlan::conflicting(ConflictCode::StateMissing, from));
    }
    if plan::overlap(from, to) {
        return Ok(ChangePlan::conflicting(ConflictCode::PathOverlap, to));
    }
    if !matches!(planner.workspace.look(to)?, Seen::Missing) {
        return Ok(ChangePlan::conflicting(ConflictCode::DestinationExists, to));
    }
    let moved = |(path, state): (&String, &State)| {
        let path = format!("{to}{}", &path[from.len()..]);
        planner
            .workspace
            .refuse_protected(&path)
            .map(|()| (path, state.clone()))
    };
    Ok(ChangePlan::between(
        before,
        &before.iter().map(moved).collect::<Result<_>>()?,
    ))
}
